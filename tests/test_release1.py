"""What release 1 stored, and what was written against it, keeps working. See release1/README.md."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.release1.cases import COMMANDS, model
from tests.support import PRICE, needs_sandbox

FROZEN = Path(__file__).with_name("release1")
RUNS = sorted(path.stem for path in FROZEN.glob("runs/*.json"))
BLANK_PRICE = 0.002
# Their classes are gone, so these runs are only opened.
RETIRED = [name for name in RUNS if name.startswith(("simple", "full"))]
BUILT_IN = [name for name in RUNS if name not in RETIRED]
BILL = ("total_cost", "replies", "lost_calls", "total_tasks")
PORTED = """
from proctor.plugin import Eval, read_json_lines

class Quiz(Eval):
    def tasks(self, path):
        return [(row["id"], row["question"], row["answer"]) for row in read_json_lines(path)]

    async def solve(self, problem, ctx):
        return (await ctx.ask("", problem)).text

    async def grade(self, result, answer, ctx):
        return str(answer) in result
"""

pytestmark = [pytest.mark.grid, needs_sandbox]


def thaw(work, name):
    """Lay a frozen run out in the working directory, and return release 1's figures for it."""
    shutil.copytree(FROZEN / "data", work.path, dirs_exist_ok=True)
    for file in (FROZEN / "runs" / name).rglob("*"):
        if file.is_file():
            text = file.read_text().replace("@WORK@", str(work.path))
            work.write(Path("out", file.relative_to(FROZEN / "runs" / name)), text)
    work.out = work.path / "out/submissions"
    work.model("batched", wire="messages", batch=True)
    work.fake.script = model
    frozen = json.loads((FROZEN / f"runs/{name}.json").read_text())
    if job := frozen.get("job"):
        work.fake.create_anthropic(
            SimpleNamespace(content=json.dumps(job), at=0, path="", headers={})
        )
        work.fake.requests.clear()
    return frozen


def rounded(figures):
    return json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 9))


@pytest.mark.parametrize("name", [name for name in BUILT_IN if not name.endswith("blank")])
def test_a_run_scores_alike_and_resumes_with_nothing_bought_twice(work, name):
    frozen, kind = thaw(work, name), name.partition("-")[0]
    now = work.score()
    if name == "program-outage":  # Release 1 missed the second attempt of a task with no reply.
        assert now["outcomes"]["attempts"]["errored"] == now["total_attempts"] == 6
        for key in (
            "total_attempts",
            "avg_cost_per_attempt",
            "outcomes",
            "reasons",
            "task_results",
        ):
            del frozen["results"][key]
    if name.endswith("killed"):  # The replies in its journals were charged, and today they count.
        assert now["score"] >= frozen["results"]["score"]
        frozen["results"] = {key: frozen["results"][key] for key in BILL}
    assert rounded({key: now[key] for key in frozen["results"]}) == rounded(frozen["results"])
    assert work.proctor("report", work.out, "--html", "page.html").code == 0
    made = now["provenance"]
    assert (made["proctor_versions"], made["commands"][0]["command"]) == (["0.1.0"], None)
    assert made["dataset_hash"] and made["pricing"]["output"] == 10
    assert made["parameters"]["max_tokens"] == 500
    if name.endswith("finished"):
        assert made["prompt_hash"] and made["last_reply"]

    for _ in range(2):
        result = work.proctor(*COMMANDS[kind])
        assert (result.code, len(work.fake.requests)) == (0, frozen["left"]), result
    now = work.score()
    assert rounded({key: now[key] for key in frozen["resumed"]}) == rounded(frozen["resumed"])
    assert (
        work.proctor(
            "validate", work.out, *(COMMANDS[kind][-2:] if kind == "resampled" else ())
        ).code
        == 0
    )
    assert not [*work.out.glob(".proctor/journal/*")]


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name.endswith("blank")])
def test_an_empty_reply_is_errored_stays_on_the_bill_and_is_asked_again(work, name):
    before, kind = thaw(work, name)["results"], name.partition("-")[0]
    now = work.score()
    assert now["outcomes"]["attempts"]["errored"] and "empty reply" in now["printed"].out
    assert now["total_cost"] == pytest.approx(before["total_cost"])
    assert work.proctor("validate", work.out).code == 1

    assert work.proctor(*COMMANDS[kind]).code == 0
    now, finished = work.score(), json.loads((FROZEN / f"runs/{kind}-finished.json").read_text())
    assert (len(work.fake.requests), now["score"]) == (1, finished["results"]["score"])
    assert now["total_cost"] == pytest.approx(before["total_cost"] + PRICE)
    assert now["total_cost"] == pytest.approx(now["replies"] * PRICE + BLANK_PRICE)


@pytest.mark.parametrize("kind", ["program", "apps", "ale"])
def test_a_finished_run_is_reparsed_and_rejudged_to_the_same_figures(work, kind):
    frozen = thaw(work, f"{kind}-finished")["results"]
    for flag in ("--reparse", "--rejudge", "--print_logs"):
        now = work.score(flag)
        assert (now["score"], now["problems"]) == (frozen["score"], [])
        assert now["total_cost"] == pytest.approx(frozen["total_cost"])


def test_an_empty_reply_in_both_a_file_and_its_journal_is_charged_once(work):
    before = thaw(work, "apps-blank")["results"]["total_cost"]
    for file in work.out.glob("*.json"):
        reply = json.loads(file.read_text())["samples"]["1"]["search"]["samples"]["0"]["reply"]
        entry = {"kind": "reply", "name": "sample/1/sample/0", "reply": reply}
        work.write(f"out/submissions/.proctor/journal/{file.stem}.jsonl", entry)
    assert work.proctor(*COMMANDS["apps"]).code == 0
    assert work.score()["total_cost"] == pytest.approx(before + PRICE)


@pytest.mark.parametrize("name", RETIRED)
def test_the_run_of_a_retired_class_opens_with_its_cost_and_replies(work, name):
    frozen = thaw(work, name)["results"]
    assert work.score()["total_cost"] == pytest.approx(frozen["total_cost"])
    shown = work.proctor("show", work.out, "--full")
    assert "It is 4" in shown.out
    refused = work.proctor(*COMMANDS[name.partition("-")[0]])
    assert refused.code == 1 and "CHANGELOG.md says how to port it" in refused.err


@pytest.mark.parametrize("name", ["simple-finished", "simple-killed"])
def test_a_ported_class_resumes_its_old_run(work, name):
    frozen = thaw(work, name)
    work.write("simple.py", PORTED)
    assert work.proctor(*COMMANDS["simple"]).code == 0
    assert len(work.fake.requests) == frozen["left"]
    now = work.score()
    assert rounded({key: now[key] for key in frozen["resumed"]}) == rounded(frozen["resumed"])


def test_its_logs_are_read(work):
    thaw(work, "arc-outage")
    assert "Down" in work.proctor("logs", "out/logs", "--level", "error").out
