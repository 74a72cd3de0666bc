import gc
import json
import random
import tracemalloc

import pytest

import proctor
from proctor.core.files import MB, read_json
from proctor.scoring.stats import interval
from tests.engine.test_record import benchmark, run
from tests.support import SAMPLES, finish

WRONG = [[0]]


def right(task_id, pair=0):
    return json.loads((SAMPLES / f"{task_id}.json").read_text())["test"][pair]["output"]


def paid(answer, pair_index=0):
    return {"answer": answer, "metadata": {"pair_index": pair_index, "cost": {"total_cost": 1}}}


def save(work, task_id, *pairs):
    entries = [{f"attempt_{n}": attempt for n, attempt in enumerate(p, 1)} for p in pairs]
    work.write(f"submissions/{task_id}.json", entries)


def score(work, *flags):
    return work.score("--task_dir", SAMPLES, *flags)


def test_the_dataset_is_the_denominator(work):
    save(work, "mirror", [paid(right("mirror"))])
    results = score(work)
    assert results["printed"].out.startswith("Final Score: 12.50% (1.00/8)\n95% interval: ")
    assert "lower bound" in results["printed"].out
    assert (results["total_tasks"], results["avg_cost_per_task"]) == (8, 1)
    listed = work.write("list.txt", "\ufeffmirror.json\r\n\r\n# later\r\n GRAVITY\r\nmirror\r\n")
    assert score(work, "--task_list_file", listed)["accuracy"] == 0.5


def test_each_outcome_is_shown_apart(work):
    save(work, "mirror", [WRONG, right("mirror")])
    save(work, "gravity", [WRONG, []])
    save(work, "join_dots", [[], "no grid here"])
    save(work, "swap_colours", [WRONG, None])
    save(work, "double_size", [f"It is {right('double_size')}", None])
    results = score(work, "--print_logs")
    assert results["outcomes"]["pairs"] == {
        "solved": 2,
        "wrong": 1,
        "unparsed": 1,
        "errored": 1,
        "not_run": 4,
    }
    assert results["score"] == 1.5
    assert "double_size  0.50  solved, not run" in results["printed"].out


def test_a_third_attempt_is_charged_but_counts_only_when_asked(work):
    save(work, "mirror", [paid(WRONG), paid(WRONG), paid(right("mirror"))])
    results = score(work)
    assert (results["score"], results["total_cost"]) == (0, 3)
    assert "not counted" in results["printed"].out
    assert score(work, "--num_attempts", 3)["score"] == 1


def test_no_pair_counts_twice(work):
    save(work, "double_size", *[[paid(right("double_size"), 0)]] * 3)
    results = score(work)
    assert (results["score"], results["total_cost"]) == (0.5, 3)


def test_pair_index_counts_before_position_and_correct_is_ignored(work):
    save(work, "double_size", [paid(right("double_size", 1), 1) | {"correct": False}])
    save(work, "mirror", [paid(WRONG) | {"correct": True}])
    assert score(work)["task_results"]["double_size"]["pairs"] == ["not_run", "solved"]
    assert score(work)["score"] == 0.5


def test_broken_and_foreign_files_are_named_and_the_rest_is_scored(work):
    save(work, "mirror", [right("mirror")])
    work.write("submissions/gravity.json", '[{"attempt_1": ')
    work.write("submissions/join_dots.json", (SAMPLES / "join_dots.json").read_text())
    work.write("submissions/\x1b[31mstranger.json", [])
    work.write("submissions/.proctor/manifest.json", "{")
    work.write("submissions/results.json", {"score": 8})
    results = score(work)
    printed = results["printed"]
    assert (printed.code, results["score"], results["outcomes"]["tasks"]["errored"]) == (1, 1, 2)
    assert all(printed.err.count(f"{n}.json") == 1 for n in ("gravity", "join_dots", "stranger"))
    assert "results.json" not in printed.err
    assert "\x1b" not in printed.err


def test_a_mistyped_or_empty_folder_is_an_error(work):
    flags = ("score", "--task_dir", SAMPLES, "--submission_dir")
    assert work.proctor(*flags, "typo").code == 1
    work.write("all/a/mirror.json", [])
    result = work.proctor(*flags, "all")
    assert (result.code, result.out) == (1, "")
    assert "Try all/a" in result.err


def test_a_kaggle_submission(work):
    pairs = [{"attempt_1": WRONG, "attempt_2": right("double_size", n)} for n in (0, 1)]
    work.write("submissions/submission.json", {"double_size": pairs, "mirror": pairs[:1]})
    assert score(work)["score"] == 1


@pytest.mark.slow
def test_no_mangled_submission_crashes_the_scorer_or_earns_extra_credit(work):
    work.run(config="search-baseline")
    whole = {path: path.read_text() for path in work.out.glob("*.json")}
    junk = [None, True, -1, 1e308, 10**400, "x", [], {}, [[]], [None], {"answer": 3}, float("nan")]
    dice = random.Random(0)

    def mangle(value):
        if dice.random() < 0.04:
            return dice.choice(junk)
        if isinstance(value, dict):
            return {key: mangle(child) for key, child in value.items()}
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return [mangle(child) for child in value] * dice.randint(1, 2)
        return value

    for _ in range(40):
        for path, text in whole.items():
            path.write_text(json.dumps(mangle(json.loads(text))))
        results = work.score()
        assert results["total_tasks"] == 8
        assert results["score"] <= 5


def test_scoring_imports_no_sdk(work):
    save(work, "mirror", [WRONG])
    flags = ("score", "--task_dir", SAMPLES, "--submission_dir", work.out)
    result = finish(work.spawn(*flags, program=("-X", "importtime", "-m", "proctor")))
    imported = {line.split("|")[-1].strip().split(".")[0] for line in result.out.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"openai", "anthropic", "google", "httpx2"}


def test_the_python_api_imports_no_sdk(work):
    result = finish(work.spawn(program=("-X", "importtime", "-c", "import proctor.api")))
    imported = {line.split("|")[-1].strip().split(".")[0] for line in result.out.splitlines()}
    assert "pydantic" in imported
    assert not imported & {"openai", "anthropic", "google", "httpx2"}


def test_the_interval_is_wilsons():
    # As scipy.stats.binomtest(k, n).proportion_ci(method="wilson") gives them.
    assert interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=5e-5)
    assert interval(0, 20) == pytest.approx((0, 0.1611), abs=5e-5)
    dice = random.Random(0)
    for _ in range(500):
        tasks = dice.randint(1, 1000)
        solved = dice.choice([0, tasks, dice.uniform(0, tasks)])
        low, high = interval(solved, tasks)
        assert 0 <= low <= solved / tasks <= high <= 1
        assert interval(tasks - solved, tasks) == pytest.approx((1 - high, 1 - low))


def test_a_submission_of_any_size_is_scored(work, monkeypatch):
    save(work, "mirror", [paid(right("mirror")) | {"notes": "x" * 100_000}])
    monkeypatch.setattr(read_json, "__defaults__", (50_000,))
    results = work.score("--task_dir", SAMPLES)
    assert (results["score"], results["problems"]) == (1, [])


@pytest.mark.slow
def test_a_score_does_not_hold_the_results_in_memory(work):
    async def solve(self, problem, ctx):
        return "long " * MB

    kind = benchmark(solve, ids=range(4))
    run(kind)
    tracemalloc.start()
    try:
        scores = proctor.score("out", benchmark=kind)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert scores.score == 1 and held < 4 * MB
