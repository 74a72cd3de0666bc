"""Plug-ins and the Python API, with the examples that the docs show."""

import asyncio
import json
import shutil

import pytest

import proctor
from proctor.benchmarks.arc.benchmark import Arc
from proctor.config.benchmarks import make_experiment, register
from proctor.plugin import Eval
from tests.fake import Act, error
from tests.manual import blocks, saved_files
from tests.support import PRICE, ROOT, SAMPLES, finish

EXAMPLE = ROOT / "docs/examples/arithmetic.py"
DATA = EXAMPLE.with_suffix(".jsonl")
REPLIES = {"eggs": "3 x 360 = 1,080.", "dusk": "It is 7.", "rope": "No idea."}
ECHO = saved_files("docs/providers.md")["echo.py"]


@pytest.fixture
def pupil(work):
    work.fake.script = lambda seen: Act(next(v for k, v in REPLIES.items() if k in seen.prompt))


def test_the_example_gets_the_resume_scorer_and_report(work, pupil):
    assert len(EXAMPLE.read_text().splitlines()) <= 60
    command = ("run", "--configs", "fake", "--datasets", f"sums={DATA}", "--benchmark", EXAMPLE)
    assert "33.3%" in finish(work.fork(*command)).out
    assert finish(work.fork(*command, "--samples", 2)).code == 0
    assert len(work.fake.requests) == 6
    assert not any("1080" in seen.prompt for seen in work.fake.requests)
    work.out = work.out / "fake/sums"
    results = work.score()
    assert results["outcomes"]["tasks"] | {"errored": 0} == {
        "solved": 1, "wrong": 1, "unparsed": 1, "errored": 0, "not_run": 0
    }  # fmt: skip
    assert results["total_cost"] == pytest.approx(6 * PRICE)
    assert work.proctor("report", "submissions", "--html", "page.html").code == 0
    assert "33.3%" in work.proctor("report", "--datasets", f"sums={DATA}").out
    assert "rope" in (work.path / "page.html").read_text()


def test_a_changed_prompt_is_refused_after_finished_tasks(work, pupil):
    work.write("mine.py", EXAMPLE.read_text())
    flags = ("--data_dir", DATA, "--benchmark", "mine.py")
    assert work.run(*flags, "--limit", 1).code == 0
    work.write("mine.py", EXAMPLE.read_text().replace("plain number", "bare number"))
    refused = work.run(*flags)
    assert (refused.code, len(work.fake.requests)) == (1, 1)
    assert "holds replies to other requests" in refused.err


def test_a_manifest_from_elsewhere_runs_no_code(work, pupil, monkeypatch):
    work.run("--data_dir", DATA, "--benchmark", EXAMPLE)
    monkeypatch.setenv("PROCTOR_STATE_DIR", str(work.path / "another user"))
    assert "If you trust that file" in work.proctor("score", "--submission_dir", work.out).err
    assert work.score("--benchmark", EXAMPLE)["score"] == work.score()["score"] == 1


def test_entry_points(work, pupil, monkeypatch):
    shutil.copy(EXAMPLE, work.write("site/sums_plugin.py", ""))
    work.write("site/echo_plugin.py", ECHO)
    work.write("site/sums-1.dist-info/METADATA", "Name: sums\nVersion: 1\n")
    work.write(
        "site/sums-1.dist-info/entry_points.txt",
        "[proctor.benchmarks]\nsums = sums_plugin:Arithmetic\n"
        "[proctor.providers]\necho = echo_plugin:Echo\n",
    )
    monkeypatch.syspath_prepend(work.path / "site")
    work.write("provider_config.yml", "mine: {api: echo}")
    work.model(provider="mine", base_url=None, api_key_env=None)
    assert work.run("--data_dir", DATA, "--benchmark", "Sums").code == 0
    assert work.score()["replies"] == 3


def test_a_provider_in_a_file(work):
    work.write("My Echo.py", ECHO)
    work.write("provider_config.yml", "mine: {api: My Echo.py}")
    work.model(provider="mine", base_url=None, api_key_env=None)
    command = ("run", "--configs", "fake", "--datasets", f"arc={SAMPLES}", "--limit", 1)
    assert finish(work.fork(*command)).code == 0
    attempts = work.attempts(work.out / "fake/arc")
    assert len(attempts) == 2 and attempts[0]["metadata"]["cost"]["total_cost"] > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("import re", "import re re"), "mine.py, line 3: SyntaxError"),
        (('row["id"]', 'row["name"]'), "mine.py, line 11: KeyError: 'name'"),
        (("def grade", "def mark"), "Arithmetic lacks grade"),
        (("(Eval)", ""), "should define one Eval"),
        (('row["id"]', "1"), "two tasks have the id 1"),
        (("def tasks", "def rows"), "Arithmetic lacks tasks"),
    ],
)
def test_a_mistake_in_a_plug_in_is_named(work, change, message):
    work.write("mine.py", EXAMPLE.read_text().replace(*change))
    result = work.run("--data_dir", DATA, "--benchmark", "mine.py")
    assert result.code == 1 and message in result.err


def test_a_plug_in_imports_its_neighbours_and_may_give_plain_values(work):
    work.write("own/plugin_neighbour.py", "TURNS = [{'role': 'user', 'content': '1080'}]")
    source = EXAMPLE.read_text().replace('"answer", f"', '"answer", TURNS or f"')
    work.write("own/mine.py", f"from plugin_neighbour import TURNS\n{source}")
    work.write("echo.py", ECHO.replace("return Completion", "return text\n        Completion"))
    work.write("provider_config.yml", "mine: {api: echo.py}")
    work.model(provider="mine", base_url=None, api_key_env=None)
    assert work.run("--data_dir", DATA, "--benchmark", "own/mine.py").code == 0
    assert work.score()["score"] == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("async def", "def"), "an `async def`"),
        (("    async", "    def __init__(self, _): {}['key']\n    async"), "line 5: KeyError"),
    ],
)
def test_a_mistake_in_a_provider_is_named_before_any_request(work, change, message):
    work.write("echo.py", ECHO.replace(*change))
    work.write("provider_config.yml", "mine: {api: echo.py}")
    work.model(provider="mine", base_url=None, api_key_env=None)
    assert message in work.run("--dry-run").err


def test_a_class_never_stands_for_another_benchmark():
    class Mine(Arc):
        pass

    assert type(make_experiment(register(Mine), {}, SAMPLES).benchmark) is Mine
    with pytest.raises(proctor.ProctorError, match="another `name`"):
        register(type("Apps", (Mine,), {}))


def test_the_api_example_runs_inside_an_event_loop(work):
    names = {}

    async def notebook():
        exec(blocks("docs/python.md")[0].text, names)

    asyncio.run(notebook())
    scores = names["scores"]
    assert scores.complete and scores.interval[0] < scores.score < scores.interval[1]
    assert sum(row["score"] for row in scores.rows()) == scores.figures["score"] > 0
    assert len(scores.attempt_rows()) >= 16 and repr(scores).startswith("Final Score")


def test_the_api_with_a_class_and_an_outage(work):
    class Parrot(Eval):
        def tasks(self, path):
            return [(n, n, "hello") for n in range(2)]

        async def solve(self, problem, ctx):
            return (await ctx.ask("only", f"Say hello {problem}")).text

        async def grade(self, reply, answer, ctx):
            return 0.5 * (answer in reply)

    work.fake.plays(Act("hello"), error(500), Act("hello"))
    run = proctor.run("fake", ".", "out", benchmark=Parrot, retry_attempts=1)
    scores = run.score()
    assert (run.state, scores.complete, scores.interval, scores.score) == (
        "incomplete",
        False,
        None,
        0.25,
    )
    assert proctor.run("fake", ".", "out", benchmark=Parrot).spent == pytest.approx(PRICE)
    scores = proctor.score("out", results_dir="r")
    assert scores.score == 0.5 and not scores.problems
    assert json.loads((work.path / "r/results.json").read_text())["score"] == 1
    for options, message in (({"limt": 1}, "Did you mean limit"), ({"limit": 0}, "from 1 up")):
        with pytest.raises(proctor.ProctorError, match=message):
            proctor.run("fake", SAMPLES, "other", **options)
