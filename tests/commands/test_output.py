"""`--json`, and `-` for standard output."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fake import Act, oracle
from tests.report.runs import DATASET, IDS, write_manifest, write_run
from tests.support import PRICE, SAMPLES

NOISY = """
import os
from proctor.plugin import Eval

print("imported")

class Noisy(Eval):
    def tasks(self, path):
        yield "one", "Say it.", ""

    async def solve(self, problem, ctx):
        return (await ctx.ask("it", problem)).text

    async def grade(self, result, answer, ctx):
        print("printed")
        os.write(1, b"written")
        return True
"""


def figures(work, *arguments, code=0):
    result = work.proctor(*arguments, "--json")
    assert result.code == code, result.err
    assert result.err and not Path("-").exists()
    return json.loads(result.out)


def test_each_command_prints_its_figures_and_nothing_else(work):
    work.fake.script = oracle(SAMPLES)
    work.run()
    cost = pytest.approx(len(work.fake.requests) * PRICE)
    scored = figures(work, "score", "--submission_dir", work.out)
    assert scored | {"printed": None} == work.score() | {"printed": None}
    [run] = figures(work, "status")["runs"]
    assert (run["state"], run["score"], run["total_cost"]) == ("done", 1, cost)
    assert run["interval_95"] == scored["interval_95"]
    assert figures(work, "report")["boards"][0]["runs"][0]["total_cost"] == cost
    other = write_run(work, "other", 5, ids=IDS[:7])
    found = figures(work, "compare", work.out, other)
    assert (found["only_a"], found["only_b"], found["left_out"]) == (IDS[5:7], [], 1)
    assert (found["difference"], found["cost_ratio"]) == (pytest.approx(2 / 7), None)
    checked = figures(work, "validate", other, "--task_dir", SAMPLES, code=1)
    assert (checked["complete"], checked["incomplete"]) == (7, IDS[7:])
    [config] = figures(work, "models", "fake")["configs"]
    assert (config["key"], config["pricing"]["output"]) == ("set", 10)
    work.fake.plays(Act("Yes."))
    assert figures(work, "models", "check", "fake")["cost"] == pytest.approx(PRICE)


@pytest.mark.parametrize("flag", ["--csv", "--attempts-csv", "--markdown", "--json", "--html"])
def test_a_dash_prints_what_the_file_would_hold(work, flag):
    write_run(work, "é", 4)
    printed = work.proctor("report", "runs", *DATASET, flag, "-")
    assert "Saved" in work.proctor("report", "runs", *DATASET, flag, "file").out
    assert printed.out == Path("file").read_bytes().decode() and "50.0%" in printed.err


def test_export_prints_the_submission(work):
    run = write_run(work, "m", 4)
    assert [
        *json.loads(work.proctor("export", run, "--task_dir", SAMPLES, "--output", "-").out)
    ] == IDS


def test_judge_prints_its_metrics_or_its_verdicts(work):
    results = work.write("results.jsonl", '{"task_id": "one", "result": "it"}')
    command = ("judge", results, "--benchmark", work.write("noisy.py", NOISY))
    command += ("--data_dir", SAMPLES)
    assert figures(work, *command) == {"score": 1}
    verdicts = json.loads(work.proctor(*command, "--output", "-").out)
    assert verdicts == [{"task_id": "one", "score": 1, "scores": [1]}]
    assert not [*Path().glob("-*")]
    assert work.proctor(*command, "--json", results).code == 2


def test_a_plug_in_cannot_write_among_the_figures(work):
    plug_in = work.write("noisy.py", NOISY)
    assert work.run("--benchmark", plug_in).code == 0
    work.write("noisy.py", NOISY.replace("return True", "return 1"))  # So that it grades again.
    command = [sys.executable, "-m", "proctor", "score", "--submission_dir", work.out]
    done = subprocess.run(
        [*command, "--benchmark", plug_in, "--json"], capture_output=True, check=True
    )
    assert json.loads(done.stdout)["score"] == 1
    assert all(word in done.stderr for word in (b"imported", b"printed", b"written"))


@pytest.mark.slow
def test_a_reader_that_stops_early_is_no_error(work):
    write_run(work, "m", 4)
    process = work.fork("report", "runs", *DATASET, "--html", "-")
    process.stdout.close()
    assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["report", "runs", "--csv", "-", "--json"], "a file of its own"),
        (["status", "--json=runs"], "or - to print it"),
        (["compare", "k.json", "runs/m", "--json", "k.json"], "named twice"),
        (["validate", "runs/m", "--json", "runs/m/mirror.json"], "outside the run"),
    ],
)
def test_an_output_that_would_do_harm_is_refused(work, arguments, cure):
    write_manifest(work, "m")
    result = work.proctor(*arguments)
    assert (result.code, result.out, cure in result.err) == (2, "", True)


def test_a_bare_json_flag_may_come_before_an_argument(work):
    for name in "ab":
        write_run(work, name, 4)
        write_manifest(work, name)
    for line in ("report --json runs", "compare --json runs/a runs/b", "models --json fake"):
        assert json.loads(work.proctor(*line.split()).out)
    for line in ("report --json out runs", "models --json out.txt fake"):
        assert work.proctor(*line.split()).code == 0
        assert json.loads(Path(line.split()[2]).read_text())


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_output_that_does_not_fit_on_the_disk_is_an_error(work):
    def on_a_full_disk(*arguments):
        command = [sys.executable, "-m", "proctor", *map(str, arguments)]
        with Path("/dev/full").open("w") as full:
            ended = subprocess.run(
                command, stdout=full, stderr=subprocess.PIPE, text=True, check=False
            )
        assert ended.returncode == 1
        assert ended.stderr.startswith("error: Standard output: No space left")

    place = ("--data_dir", work.tasks(1), "--save_submission_dir", work.out)
    on_a_full_disk("run", "--config", "fake", *place)
    assert work.score()["replies"] == 2
    on_a_full_disk("report", work.out)
