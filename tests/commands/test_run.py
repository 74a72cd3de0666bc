"""The commands and their flags, as a user types them."""

import csv
import re
import threading

import pytest

from proctor.core.replies import Usage
from tests.fake import Act, error
from tests.support import ROOT, SAMPLES, finish


def done(work):
    return {path.stem for path in work.out.glob("*.json")}


@pytest.mark.slow
def test_the_old_scripts_take_their_old_flags_from_any_directory(work):
    def script(path, flags):
        result = finish(work.spawn(*flags.split(), program=[ROOT / path]))
        assert result.code == 0, result.out
        return result.out

    common = "--config random-baseline --data_dir data/sample/tasks --num_attempts 2 "
    common += "--retry_attempts 2 --overwrite_submission --print_submission --enable-metrics "
    out = script("main.py", common + "--task_id mirror --task_set public_eval --verbose")
    assert '"attempt_2": {' in out
    assert " | INFO | " in out
    assert (work.path / "submissions/random-baseline/mirror.json").exists()
    assert (work.path / "logs/random-baseline/mirror/openai.jsonl").exists()

    work.write("list.txt", "mirror\ngravity\njoin_dots\n")
    script(
        "cli/run_all.py",
        common + "--task_list_file list.txt --submissions-root all --skip-preflight --no-resume "
        "--logs-base-dir there --cost-limit 1 --max-task-timeout 0 --circuit-breaker-threshold 3 "
        "--max_tasks_per_run 2 --max-concurrency 2 --rate-limit-divisor 2",
    )
    assert {path.name for path in (work.path / "there").iterdir()} == {
        "mirror.jsonl",
        "gravity.jsonl",
    }

    for path in ("cli/scoring.py", "src/arc_agi_benchmarking/scoring/scoring.py"):
        out = script(
            path, f"--task_dir {SAMPLES} --submission_dir all --results_dir r --print_logs"
        )
        assert "Final Score: 0.00% (0.00/8)" in out

    one, many = sorted((work.path / "metrics_output").iterdir())
    assert re.fullmatch(r"\d{8}_\d{6}_default_timing\.csv", one.name)
    assert re.fullmatch(r"random_random-baseline_\d{8}_\d{6}_timing\.csv", many.name)
    rows = list(csv.DictReader(many.read_text().splitlines()))
    assert [row["function_name"] for row in rows] == ["generate_task_solution"] * 2


def test_one_task_overwrites_with_one_flag(work):
    command = ("task", "--config", "fake", "--task_id", "mirror")
    for flags, requests in [((), 2), ((), 2), (("--overwrite_submission",), 4)]:
        assert work.proctor(*command, *flags).code == 0
        assert len(work.fake.requests) == requests


@pytest.mark.parametrize(
    ("line", "code", "complaint"),
    [
        ("run", 2, "--config"),
        ("runn", 2, "Did you mean run"),
        ("run --config fake --max-concurrency 0", 2, "from 1 up"),
        ("run --config fake --cost-limit nan", 2, "finite number"),
        ("run --config fake --log-level INFO", 2, "--log-level"),
        ("run --config search-basline", 1, "Did you mean search-baseline"),
        ("run --config a,b", 1, "--configs A B"),
        ("run --config gpt-4o-2024-11-20", 1, "Set OPENAI_API_KEY"),
        ("run --config fake --task_id miror", 1, "Did you mean mirror"),
        ("run --config fake --task_list_file none.txt", 1, "Cannot read none.txt"),
        ("run --config fake --output_dir models.yml/x", 1, "not a writable folder"),
    ],
)
def test_a_mistake_gets_a_short_error_and_leaves_nothing(work, line, code, complaint):
    result = work.proctor(*line.split())
    assert (result.code, work.fake.requests, work.out.exists()) == (code, [], False)
    assert complaint in result.err


def test_a_flag_may_be_spelled_with_either_dash_or_cut_short(work):
    assert work.run("--task-id=mirror", "--num_att", 1, "--skip_preflight").code == 0
    assert len(work.fake.requests) == 1


def test_limit_is_a_fixed_subset_and_max_tasks_moves_on(work):
    flags = ("--data_dir", work.tasks(30))
    for _ in range(2):
        work.run(*flags, "--limit", 3)
    assert done(work) == {"t000", "t001", "t002"}
    work.run(*flags, "--max-tasks-per-run", 2)
    assert done(work) == {"t000", "t001", "t002", "t003", "t004"}


def test_a_shuffle_is_fixed_by_its_seed_and_the_scorer_knows_it(work):
    samples = []
    for n, seed in enumerate([["7"], ["7"], []]):
        work.out = work.path / f"out{n}"
        flags = ("--limit", 5, "--shuffle", *seed)
        work.run("--data_dir", work.tasks(30), "--save_submission_dir", work.out, *flags)
        samples.append(done(work))
        assert set(work.score(*flags)["task_results"]) == done(work)
    assert samples[0] == samples[1] != samples[2] != {f"t00{n}" for n in range(5)}


def estimate(run):
    low, high = re.search(r"cost: \$([\d.]+) .* to \$([\d.]+)", run.out).groups()
    return float(low), float(high)


def test_a_dry_run_brackets_the_bill_of_what_is_left(work):
    work.fake.script = lambda seen: Act(usage=Usage(input=len(seen.prompt) * 3 // 4, output=200))
    before = work.run("--dry-run")
    assert (before.code, work.fake.requests, work.out.exists()) == (0, [], False)
    assert "18 requests" in before.out
    work.run("--num_attempts", 1)
    after = work.run("--dry-run")
    assert "9 requests" in after.out
    assert estimate(after) == pytest.approx([end / 2 for end in estimate(before)], abs=1e-4)
    low, high = estimate(after)
    assert low < work.score()["total_cost"] < high


def test_cost_limit_refuses_to_start(work):
    _, high = estimate(work.run("--dry-run"))
    run = work.run("--cost-limit", high * 0.9)
    assert (run.code, work.fake.requests) == (1, [])
    assert "--cost-limit" in run.err
    assert work.run("--cost-limit", 0, "--skip-preflight", "--limit", 1).code == 0
    assert work.run("--cost-limit", high).code == 0


def test_cost_limit_also_stops_a_run_that_outgrows_its_estimate(work):
    work.fake.plays(Act(usage=Usage(input=10, output=1_000_000)))
    run = work.run("--cost-limit", 5, "--max-concurrency", 1, "--num_attempts", 1)
    assert (run.code, len(work.fake.requests)) == (1, 1)
    assert "--cost-limit" in run.err


@pytest.mark.parametrize(("flags", "width"), [((), 60), (("--parallel-attempts",), 120)])
def test_tasks_run_together_and_a_tasks_requests_only_when_asked(work, flags, width):
    """120 is more than the 100 connections that an HTTP client allows by default."""
    hold = threading.Event()

    def script(seen):
        if len(work.fake.requests) == width:
            threading.Timer(0.2, hold.set).start()
        return Act(hold=hold)

    work.fake.script = script
    assert work.run("--data_dir", work.tasks(60), *flags).code == 0
    assert work.fake.most_in_flight == width


def test_the_requests_in_flight_have_a_ceiling(work, monkeypatch):
    monkeypatch.setattr("proctor.core.open_files.MAX_IN_FLIGHT", 5)
    work.fake.plays(Act(delay=0.05))
    assert work.run("--parallel-attempts").code == 0
    assert 1 < work.fake.most_in_flight <= 5


def test_the_log_has_records_and_paired_events(work):
    work.fake.plays(error(500, "Oops \x1b[2J", {"x-request-id": "req_9"}), Act())
    assert "\x1b" not in work.run("--task_id", "mirror", "--num_attempts", 1, "--verbose").out
    work.run("--task_id", "mirror")
    log = work.log("mirror")
    events = [entry for entry in log if "event" in entry]
    kinds = ["started", "failed", "started", "succeeded", "started", "succeeded"]
    assert [event["event"] for event in events] == [f"request_{kind}" for kind in kinds]
    ids = [event["request_id"] for event in events]
    assert ids[::2] == ids[1::2]
    assert (len(set(ids)), len({event["run_id"] for event in events})) == (3, 2)
    assert events[3]["context"] == {
        "config": "fake",
        "provider": "openai",
        "model": "fake-1",
        "task_id": "mirror",
        "pair_index": 0,
        "attempt": 1,
        "retry": 2,
        "orchestrator_attempt": 1,
    }
    assert {(e["schema_version"], e["operation"]) for e in events} == {
        (1, "chat.completions.create")
    }
    assert events[0]["request"]["kwargs"] == work.fake.requests[0].body
    failure = events[1]["error"]
    assert (failure["type"], failure["status_code"]) == ("openai.InternalServerError", 500)
    assert failure["request_id"] == "req_9"
    assert events[3]["response"]["usage"]["prompt_tokens"] == 1000
    records = [entry for entry in log if "event" not in entry]
    assert all({"timestamp", "level", "logger", "message"} <= entry.keys() for entry in records)
    assert {"WARNING", "INFO"} == {entry["level"] for entry in records}


@pytest.mark.slow
def test_the_demo_runs_scores_and_says_what_next(work):
    demo = work.proctor("demo", "--output", "here")
    assert demo.code == 0
    assert re.search(r"search-baseline/arc +done +8/8 +62.5%", demo.out)
    assert re.search(r"random-baseline/arc +done +8/8 +0.0%", demo.out)
    assert "proctor data fetch" in demo.out
    assert "search-baseline" in (work.path / "here/report.html").read_text()


@pytest.mark.parametrize("option", [("--difficulty", "interview"), ("--n_self_refine", 2)])
def test_an_option_that_would_do_nothing_is_refused(work, option):
    result = work.run(*option)
    assert (result.code, work.fake.requests) == (2, [])
    assert f"{option[0]} does nothing for arc" in result.err
