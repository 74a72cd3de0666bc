"""What release 2 stored, and what was written against it, keeps working. See release2/README.md."""

import json
import re
import runpy
import shutil
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.fake import Act
from tests.release2 import cases
from tests.release2.cases import CASES
from tests.support import PRICE, ROOT, finish, needs_sandbox

FROZEN = Path(__file__).with_name("release2")
MANUAL = FROZEN / "manual"
FLAGS = json.loads((FROZEN / "flags.json").read_text())
REQUIRED = ("--config", "--task_id", "--into", "--submission_dir")
# These start a process for each run.
MATRICES = ("vllm", "hosted", "repeats")
# Their judges' rules differ from release 2's, so `proctor score` judges their programs again.
REJUDGED = ("humaneval", "livecodebench")
BILL = ("total_cost", "known_cost", "grading_cost", "replies", "lost_calls", "total_tasks", "tasks")
SLOW_TO_READ = ("ale", *REJUDGED)
SLOW_TO_RESUME = (*SLOW_TO_READ, *MATRICES, "batch", "apps", "program", "finished")

pytestmark = [pytest.mark.grid, needs_sandbox]


def kind_of(name):
    return name.partition("-")[0]


def frozen_runs(slow):
    """List the runs, and mark those whose kind or state is in `slow`.

    ARC-AGI-3's and the SimpleBenchmark's have tests of their own.
    """
    runs = []
    for path in sorted(FROZEN.glob("runs/*.json")):
        kind, state = path.stem.split("-")
        if kind in ("arc3", "simple"):
            continue
        if kind in slow or state in slow:
            runs.append(pytest.param(path.stem, marks=pytest.mark.slow))
        else:
            runs.append(path.stem)
    return runs


def set_up(work):
    shutil.copytree(FROZEN / "data", work.path, dirs_exist_ok=True)
    cases.configure(work)


def thaw(work, name):
    """Lay a frozen run out in `out`, and return release 2's figures for it."""
    set_up(work)
    for path, content in contents(FROZEN / "runs" / name).items():
        text = content.decode().replace("@WORK@", str(work.path))
        work.write(Path("out", path), text.replace("@PORT@", cases.port(work)))
    work.out = work.path / CASES[kind_of(name)].folder
    frozen = json.loads((FROZEN / f"runs/{name}.json").read_text())
    if job := frozen.get("job"):
        request = SimpleNamespace(content=json.dumps(job), at=0, path="", headers={})
        work.fake.create_anthropic(request)
        work.fake.requests.clear()
    return frozen


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def rounded(figures):
    return json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 9))


def assert_alike(today, frozen):
    """Today's figures may have keys that release 2's lack, at any depth."""
    assert rounded(narrowed(today, frozen)) == rounded(frozen)


def narrowed(today, frozen):
    if not isinstance(today, dict) or not isinstance(frozen, dict):
        return today
    return {key: narrowed(today[key], frozen[key]) for key in frozen if key in today}


def score(work, *flags):
    figures = work.score(*flags)
    assert (figures["printed"].code, figures["problems"]) == (0, []), figures["printed"]
    return figures


def report(work):
    result = work.proctor("report", "out", "--html", "page.html", "--json", "report.json")
    assert result.code == 0, result
    [board] = json.loads((work.path / "report.json").read_text())["boards"]
    [run] = board["runs"]
    assert "</html>" in (work.path / "page.html").read_text("utf-8")
    return run


def run(work, kind):
    words = cases.words(work, CASES[kind].command)
    result = finish(work.fork(*words)) if kind in MATRICES else work.proctor(*words)
    assert result.code == 0, result


def assert_as_stored(today, frozen, name):
    """Release 2 charged for the replies in a killed run's journals, and today they count too."""
    if name.endswith("killed"):
        assert today["score"] >= frozen["score"]
        frozen = {key: frozen[key] for key in BILL if key in frozen}
    assert_alike(today, frozen)


def check_reading(work, name):
    frozen = thaw(work, name)
    plugin = CASES[kind_of(name)].plugin
    before = contents(work.path / "out")
    # A plug-in's file is not trusted until a command names it.
    assert_as_stored(report(work), frozen.get("report_without_plugin", frozen["report"]), name)
    assert contents(work.path / "out") == before

    assert_as_stored(score(work, *plugin), frozen["score"], name)
    assert_as_stored(report(work), frozen["report"], name)
    assert not work.fake.requests
    assert (contents(work.path / "out") == before) == (kind_of(name) not in REJUDGED)


def check_resuming(work, name):
    frozen = thaw(work, name)
    kind = kind_of(name)
    finished = {}
    if "arc" in CASES[kind].command.split():
        finished = {path: Path(path).read_bytes() for path in frozen["finished"]}

    run(work, kind)
    assert cases.digests(work.fake.requests) == frozen["left"]
    assert_alike(score(work, *CASES[kind].plugin), frozen["resumed"])
    assert {path: Path(path).read_bytes() for path in finished} == finished

    if kind != "overwriting":  # Once an overwrite has ended, its command starts another.
        run(work, kind)
        assert cases.digests(work.fake.requests) == frozen["left"]
        assert_alike(score(work, *CASES[kind].plugin), frozen["resumed"])


def test_every_case_has_a_frozen_run():
    assert {kind_of(path.stem) for path in FROZEN.glob("runs/*.json")} == set(CASES)


@pytest.mark.parametrize("name", frozen_runs(slow=SLOW_TO_READ))
def test_a_run_is_scored_and_reported_alike_and_only_new_verdicts_are_written(work, name):
    check_reading(work, name)


@pytest.mark.parametrize("name", frozen_runs(slow=SLOW_TO_RESUME))
def test_a_run_resumes_with_exactly_the_requests_that_were_left(work, name):
    check_resuming(work, name)


@pytest.mark.parametrize("name", ["simple-finished", "simple-killed"])
def test_a_simple_benchmarks_run_opens_without_its_class(work, name):
    frozen = thaw(work, name)
    before = contents(work.path / "out")
    assert_alike(report(work), frozen["report_without_plugin"])
    assert contents(work.path / "out") == before


def test_going_back_to_the_first_grader_is_free(work):
    frozen = thaw(work, "regraded-finished")["score"]
    first = json.loads((FROZEN / "runs/graded-finished.json").read_text())["score"]
    run(work, "graded")
    assert not work.fake.requests
    assert_alike(score(work), first | {"grading_cost": frozen["grading_cost"]})


def steady_object(fields):
    """Sort a vote's calls, which are saved in the order in which their replies came."""
    if "calls" in fields:
        fields["calls"] = dict(sorted(fields["calls"].items()))
    return fields


def hashes_of_refinements(pairs):
    """List the hashes that vary because they cover the request id of an earlier reply."""
    search = pairs[0]["attempt_1"]["metadata"].get("search", {})
    return [step["reply"]["request_hash"] for step in search.get("refinements", [])]


def steady(submission):
    """Replace the request ids, the times and what the judge measured."""
    text = submission.decode()
    assert json.dumps(json.loads(text), indent=4) + "\n" == text
    text = json.dumps(json.loads(text, object_hook=steady_object), indent=4)
    for hashed in hashes_of_refinements(json.loads(text)):
        text = text.replace(hashed, "HASH")
    text = re.sub(r'"request_id": "\w+"', '"request_id": "ID"', text)
    text = re.sub(r'"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)"', '"TIME"', text)
    text = re.sub(r'"stations": \[[^\]]*\]', '"stations": []', text)
    # A measurement of zero is left out of the file, so each is removed with its key.
    return re.sub(r',\s*"(cpu|wall|waited|starved|memory|seconds)": [\d.e-]+', "", text)


@pytest.mark.parametrize("kind", ["arc", "resampled", "program", "vote"])
def test_a_fresh_arc_run_writes_the_same_submissions(work, kind):
    set_up(work)
    run(work, kind)
    written = sorted(work.path.glob("out/submissions/*.json"))
    assert [path.name for path in written] == ["a.json", "b.json", "c.json"]
    for path in written:
        frozen = FROZEN / f"runs/{kind}-finished/submissions" / path.name
        assert steady(path.read_bytes()) == steady(frozen.read_bytes())


@pytest.mark.parametrize("command", FLAGS)
def test_every_flag_is_accepted(work, command):
    """An unknown flag at the end stops the command, and must be all that it complains of."""
    flags = dict(FLAGS[command]["flags"])
    # Either of these may narrow the flags on offer, so they are tried apart from the rest.
    apart = {flag: flags.pop(flag) for flag in ("--benchmark", "--strategy") if flag in flags}
    required = {flag: flags[flag] for flag in REQUIRED if flag in flags}
    for chosen in (flags, apart | required):
        words = [*FLAGS[command]["arguments"]]
        for flag, value in chosen.items():
            words.append(flag)
            if value is not None:
                words.append(value)
        words.append("--no-such-flag")
        if command.endswith(".py"):
            result = finish(work.fork(*words, program=(ROOT / command,)))
        else:
            result = work.proctor(*command.split(), *words)
        complaint = (result.out + result.err).strip().splitlines()[-1]
        assert (result.code, re.findall(r"(?<!\S)-[\w-]+", complaint)) == (2, ["--no-such-flag"])


def example(work, benchmark, data, *flags):
    """Run one of the manual's benchmarks, and return its score and its number of replies."""
    shutil.copytree(MANUAL, work.path, dirs_exist_ok=True)
    result = work.run("--benchmark", benchmark, "--data_dir", data, *flags)
    assert result.code == 0, result
    figures = score(work)
    return figures["score"], figures["replies"]


@pytest.mark.parametrize(
    ("benchmark", "flags", "replies"),
    [
        ("sums.py", (), 3),
        ("examples/arithmetic.py", (), 3),
        ("examples/second_thoughts.py", ("--doubts", 3), 12),
    ],
)
def test_the_manuals_plain_benchmarks(work, benchmark, flags, replies):
    work.fake.plays(Act("1080"))
    assert example(work, benchmark, "examples/arithmetic.jsonl", *flags) == (1, replies)


def test_the_manuals_csv_reader(work):
    method = (MANUAL / "csv_tasks.txt").read_text()
    work.write("table.py", f"{(MANUAL / 'sums.py').read_text()}\n{method}")
    work.write("table.csv", "id,question,answer\none,2 + 2?,4\ntwo,3 + 3?,6\n")
    work.fake.plays(Act("4"))
    assert example(work, "table.py", "table.csv") == (1, 2)


def test_the_manuals_grader(work):
    cases.configure(work)
    work.fake.script = lambda seen: Act('{"reasons": "Half of it.", "points_made": 1}')
    flags = ("--role", "grader=fake")
    assert example(work, "examples/essays.py", "examples/essays.jsonl", *flags) == (1, 2)
    assert score(work)["grading_cost"] == pytest.approx(2 * PRICE)


def calls_once(tool, **arguments):
    """Make a script that calls a tool, and answers with its result."""

    def script(seen):
        if seen.tool_results:
            return Act(seen.tool_results[0])
        return Act("", tools=[(tool, arguments)])

    return script


def test_the_manuals_tool(work):
    work.fake.script = calls_once("in_stock", item="Hinges")
    assert example(work, "examples/warehouse.py", "examples/warehouse.jsonl") == (1, 4)


def test_the_manuals_workspace(work):
    lines = textwrap.indent((MANUAL / "workspace.txt").read_text(), " " * 8)
    solve = f"    async def solve(self, problem, ctx):\n{lines}        return reply.text\n"
    imports = "from proctor.plugin import python_tool"
    work.write("notebook.py", f"{imports}\n{(MANUAL / 'sums.py').read_text()}\n{solve}")
    work.fake.script = calls_once("python", code="print(sum(prices) * 135)")
    assert example(work, "notebook.py", "examples/arithmetic.jsonl") == (1, 6)


def test_the_manuals_strategy(work):
    def script(seen):
        if seen.prompt.startswith("Review"):
            return Act('{"advice": "Look again.", "marks_out_of_ten": 5}')
        return Act("1080")

    work.fake.script = script
    flags = ("--strategy", "examples/tree_search.py", "--role", "critic=fake", "--width", 3)
    figures = example(work, "sums.py", "examples/arithmetic.jsonl", *flags, "--limit", 1)
    assert figures == (1, 18)


def test_the_manuals_provider(work):
    work.write("provider_config.yml", "mine: {api: echo.py, rate: 60, period: 60}")
    work.model(provider="mine", base_url=None, api_key_env=None)
    work.write("echoes.jsonl", {"id": 1, "question": "Say 7.", "answer": 7})
    assert example(work, "examples/arithmetic.py", "echoes.jsonl") == (1, 1)


def test_the_manuals_judging_of_results(work):
    work.write("results.jsonl", {"task_id": "eggs", "result": 1080})
    benchmark = MANUAL / "examples/arithmetic.py"
    flags = ("--benchmark", benchmark, "--data_dir", benchmark.with_suffix(".jsonl"))
    result = work.proctor("judge", "results.jsonl", *flags)
    assert result.code == 0, result
    assert "0.3333" in result.out


def test_the_manuals_run_from_python():
    scores = runpy.run_path(MANUAL / "one_run.py")["scores"]
    assert scores.complete
    assert sum(row["score"] for row in scores.rows()) == 5


@pytest.mark.slow
def test_the_manuals_matrix_from_python(work):
    shutil.copytree(FROZEN / "data/arc", work.path / "data/arc-agi-1/evaluation")
    work.write("provider_config.yml", {"vllm": {"base_url": work.fake.url}})
    work.fake.script = cases.model
    program = work.write("matrix.py", "import proctor\n" + (MANUAL / "matrix.txt").read_text())
    names = runpy.run_path(program)
    assert [run.score().score for run in names["runs"].values()] == [0.5] * 6
    [board] = names["figures"]["boards"]
    assert [run["repeats"] for run in board["runs"]] == [3, 3]
    assert len(work.fake.requests) == 6 * 8
