"""How a result was made, in results.json and `proctor report --json`."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

import proctor
from proctor.core.hashing import digest, digest_pieces
from proctor.core.redaction import public, public_command
from tests.fake import error
from tests.report.runs import amend_manifest, write_manifest, write_run
from tests.support import KEY, PRICING, SAMPLES

SECRET = "hunter2-hunter2"
ASKING = """
from pydantic import Field
from proctor.plugin import Eval

class Asking(Eval):
    class Options(Eval.Options):
        note: list[str] = Field([], description="anything")
        words: str = Field("Say it.", description="the prompt")

    def tasks(self, path):
        yield "one", "", ""

    async def solve(self, problem, ctx):
        return (await ctx.ask("it", self.options.words)).text

    async def grade(self, result, answer, ctx):
        return True
"""


def test_a_resumed_run_has_each_command_with_its_prices(work):
    began = datetime.now(UTC).isoformat(timespec="seconds")
    work.model(temperature=0.3)
    work.run("--limit", 1)
    work.model(temperature=0.3, pricing=PRICING | {"output": 20.0})
    for _ in range(2):
        work.run("--max-tasks-per-run", 1)
    work.run("--limit", 2)  # It has nothing to do.
    proctor.run("fake", SAMPLES, work.out, limit=4)
    made = work.score()["provenance"]
    assert [(one["command"], one["pricing"]["output"]) for one in made["commands"]] == [
        ("proctor run --config fake --limit 1", 10),
        ("proctor run --config fake --max-tasks-per-run 1", 20),
        (None, 20),
    ]
    assert made["proctor_versions"] == [made["scored_with"]] == [proctor.__version__]
    assert made["parameters"] == {"max_tokens": 500, "temperature": 0.3}
    assert (made["model"], made["pricing"]["date"]) == ("fake-1", PRICING["date"])
    assert made["served_by"] and made["options"]["num_attempts"] == 2
    assert began <= made["commands"][0]["started"] <= made["first_request"] <= made["last_reply"]
    [board] = json.loads(work.proctor("report", "--json").out)["boards"]
    assert board["runs"][0]["provenance"] == made
    work.model(pricing=PRICING | {"output": 30.0})
    assert work.score("--reprice")["provenance"]["pricing"]["output"] == 30


def test_the_datasets_hash_follows_its_tasks_and_not_its_place(work):
    work.out = write_run(work, "theirs", 4, model="m", kwargs={"seed": 1, "api_key": SECRET})
    copy = shutil.copytree(SAMPLES, work.path / "copy")
    here, there = (work.score("--task_dir", data)["provenance"] for data in (SAMPLES, copy))
    assert here == there and here["dataset_hash"]
    assert (here["model"], here["commands"], here["first_request"]) == ("m", [], None)
    assert here["parameters"] == {"seed": 1, "api_key": "[key]"}
    task = json.loads((copy / "mirror.json").read_text())
    work.write("copy/mirror.json", task | {"train": task["train"][1:]})
    assert work.score("--task_dir", copy)["provenance"]["dataset_hash"] != here["dataset_hash"]


def test_a_plug_ins_prompt_is_hashed_as_it_was_sent(work):
    hashes = []
    for work.out, words in (("a", "One."), ("b", "One."), ("c", "Two.")):
        flags = ("--words", words, "--save_submission_dir", work.out)
        work.run("--benchmark", work.write("asking.py", ASKING), *flags)
        hashes.append(work.score()["provenance"]["prompt_hash"])
    assert hashes[0] == hashes[1] != hashes[2]


def test_no_key_is_in_a_result(work):
    hidden = {"extra_headers": {"X-Own": SECRET}, "extra_query": {"q": SECRET}}
    work.model(extra_body={"auth": {"apiKey": SECRET}}, **hidden)
    notes = (f"https://me:{SECRET}@127.0.0.1/v1", f"https://127.0.0.1/v1?k={SECRET}")
    assert work.run("--benchmark", work.write("asking.py", ASKING), "--note", *notes).code == 0
    files = ("--html", "r.html", "--json", "r.json", "--csv", "r.csv", "--markdown", "r.md")
    work.proctor("report", *files)
    texts = [json.dumps(work.score()["provenance"]), *(Path(n).read_text() for n in files[1::2])]
    assert not any(SECRET in text or KEY in text for text in texts)
    assert "--note https://127.0.0.1/v1" in texts[0]


GUARDED = """
from pydantic import Field
from proctor.plugin import Eval

class Guarded(Eval):
    class Options(Eval.Options):
        password: str = Field("", description="what the reply must hold")
        answer_key: str = Field("", description="the column of the answer")

    def tasks(self, path):
        for name in ("one", "two"):
            yield name, name, {"reference_answer": True}[self.options.answer_key]

    async def solve(self, problem, ctx):
        return (await ctx.ask("it", problem)).text

    async def grade(self, result, answer, ctx):
        await ctx.ask("mark", result, model="grader")
        return self.options.password == "hunter2-" * 2
"""


@pytest.mark.parametrize("was_stored_raw", [False, True])
def test_no_key_is_in_a_runs_files_and_the_run_resumes(work, monkeypatch, was_stored_raw):
    work.model(extra_body={"api_key": SECRET, "eos_token": "</s>"})
    flags = ("--benchmark", work.write("guarded.py", GUARDED), "--role", "grader=fake")
    flags += ("--password", "hunter2-" * 2, "--answer-key", "reference_answer")
    with monkeypatch.context() as older:
        if was_stored_raw:
            older.setattr("proctor.core.redaction._is_key", lambda *_: False)
        assert work.run(*flags, "--limit", 1).code == 0
    [first_record] = (work.out / ".proctor/record").glob("*.jsonl")
    assert work.run(*flags).code == work.run(*flags).code == 0
    assert [seen.body["api_key"] for seen in work.fake.requests] == [SECRET] * 4
    written = [f for root in (work.out, work.path / "logs") for f in root.rglob("*") if f.is_file()]
    holding = {file.stem for file in written if b"hunter2" in file.read_bytes()}
    assert holding == ({"one", first_record.stem} if was_stored_raw else set())
    assert work.submission("two")["params"]["extra_body"]["eos_token"] == "</s>"
    figures = work.score()
    assert figures["score"] == 2 and "password was not stored" in figures["amendments"][0]
    refused = work.run(*flags, "--set", "extra_body.api_key=hunter2-other").err
    assert "another experiment: extra_body" in refused and "hunter2" not in refused


def test_a_graders_key_is_not_needed_to_find_its_replies(work):
    work.model(extra_body={"api_key": SECRET})
    flags = ("--benchmark", work.write("guarded.py", GUARDED), "--role", "grader=fake")
    assert work.run(*flags, "--answer-key", "reference_answer").code == 0
    assert work.score()["answered_tasks"] == 2


def test_a_key_in_the_address_is_in_no_error_message(work):
    work.fake.plays(error(404))
    result = work.run("--limit", 1, "--base-url", f"{work.fake.url}?key={SECRET}")
    assert result.code == 1 and SECRET not in result.out + result.err
    assert not [f for f in work.path.parent.rglob("*.json*") if SECRET in f.read_text()]


def test_no_key_is_in_a_label(work):
    write_run(work, "m", 4)
    write_manifest(work, "m")
    amend_manifest(work, "m", overrides={"extra_headers.X-Own": SECRET})
    result = work.proctor("report", "runs", "--json")
    assert "extra_headers.X-Own=[key]" in result.err and SECRET not in result.err + result.out


@pytest.mark.parametrize(
    "words",
    [
        ["--set", f"api_key={SECRET}"],
        [f"--set=API-KEY={SECRET}"],
        ["--api-key", SECRET],
        ["--set", f"extra_headers.X-Own={SECRET}"],
        ["--set", f'extra_body={{"accessToken": "{SECRET}"}}'],
        ["--set", f"extra_headers={{Authorization: Bearer {SECRET}}}"],
        ["--sweep", f"password=a,{SECRET}"],
        ["--base-url", f"http://me:p@ss{SECRET}@127.0.0.1/v1"],
        [f"--base-url=http://127.0.0.1/v1?code={SECRET}"],
        ["--set", f"user=sk-proj-{SECRET}-{SECRET}"],
        ["--set", f"user={KEY}"],
    ],
)
def test_a_key_is_taken_out_of_a_command(words):
    shown = public_command(["proctor", "run", *words, "--limit", "1"])
    assert SECRET not in shown and KEY not in shown and shown.endswith(" --limit 1")


def test_what_is_no_key_stays():
    command = "proctor run --set max_tokens=9 api_key_env=MINE --base-url http://127.0.0.1:8000/v1"
    assert public_command(command.split()) == command
    settings = {"max_tokens": 9, "thinking": {"budget_tokens": 5}, "stop": ["a@b"]}
    assert public(settings) == settings


def test_a_digest_of_pieces_is_that_of_the_whole():
    assert digest_pieces([]) == digest([])
    assert digest_pieces(['"a"', "[1, 2]"]) == digest(["a", [1, 2]])
    assert digest_pieces(['"a": "x"', '"b": "y"'], "{}") == digest({"b": "y", "a": "x"})
