"""Repeats of a run, in reports and comparisons."""

import csv
import json
import random
import re
import shutil
from pathlib import Path
from statistics import fmean, stdev

import pytest
from scipy import stats

from proctor.scoring.stats import effective_size, interval
from tests.fake import Act, oracle
from tests.report.runs import IDS, amend_manifest, write_contest, write_manifest, write_run
from tests.support import PRICE, SAMPLES, finish


def write_repeats(work, config, solved, ids=IDS, first=1):
    for n, number in enumerate(solved, first):
        write_run(work, name := f"{config}/set/repeat-{n}", number, 0.5, ids)
        write_manifest(work, name, config=config)
        amend_manifest(work, name, repeat=n)
    return f"runs/{config}/set"


def runs(work, root="runs"):
    [board] = json.loads(work.proctor("report", root, "--json").out)["boards"]
    return board["runs"]


@pytest.mark.slow
def test_the_repeats_of_a_sweep_make_a_row_for_each_value(work):
    work.fake.script = oracle(SAMPLES)
    flags = ("--repeats", 2, "--sweep", "temperature=0,1", "--set", "top_p=0.9", "--limit", 1)
    assert work.run(*flags, "--datasets", f"v1/eval={SAMPLES}").code == 0
    found = runs(work, "submissions")
    assert [(run["config"], run["strategy"], run["dataset"]) for run in found] == [
        (f"fake,temperature={t}", "top_p=0.9, 2 repeats", "v1/eval") for t in (0, 1)
    ]
    assert sum(run["total_cost"] for run in found) == pytest.approx(len(work.fake.requests) * PRICE)
    assert [len(run["provenance"]["commands"]) for run in found] == [1, 1]


def test_score_takes_a_folder_of_repeats(work):
    work.out = write_repeats(work, "m", [2, 4, 6])
    figures, [run] = work.score(), runs(work)
    assert (figures["accuracy"], figures["repeats"], figures["run_sd"]) == (0.5, 3, 0.25)
    assert figures["interval_95"] == pytest.approx([run["interval_low"], run["interval_high"]])
    assert (figures["total_cost"], figures["avg_cost_per_task"]) == pytest.approx((12, 0.5))
    assert figures["outcomes"]["tasks"]["solved"] == run["solved"] == 12
    notes = work.score("--reprice", "fake")["amendments"]
    assert [note[:9] + note[-7:] for note in notes] == [f"Repeat {n}: $4.00." for n in (1, 2, 3)]
    assert "between the 3 repeats: 25.00%" in figures["printed"].out


@pytest.mark.slow
def test_a_run_ends_with_its_repeats_together(work):
    right, dice = oracle(SAMPLES), random.Random(0)
    work.fake.script = lambda seen: right(seen) if dice.random() < 0.4 else Act()
    flags = ("--repeats", 2, "--num_attempts", 1, "--json")
    assert json.loads(work.run(*flags, "--max-tasks-per-run", 3).out)["repeats"] == []
    result = work.run(*flags)
    [group], [run] = json.loads(result.out)["repeats"], runs(work, "submissions")
    assert (group["score"], group["run_sd"]) == pytest.approx((run["score"], run["run_sd"]))
    assert group["interval_95"] == pytest.approx([run["interval_low"], run["interval_high"]])
    assert re.search(rf"fake/tasks/repeat-\* +2 +{run['score']:.1%}", result.err)


def test_every_format_gives_the_variation_beside_the_interval(work):
    write_repeats(work, "vllm/smol", [2, 4, 6])
    [run] = runs(work)
    assert (run["config"], run["dataset"], run["score"]) == ("vllm/smol", "set", 0.5)
    assert (run["repeats"], run["run_sd"], run["run_min"], run["run_max"]) == (3, 0.25, 0.25, 0.75)
    assert (run["cost_per_task"], run["total_cost"]) == pytest.approx((0.5, 12))
    assert [one["score"] for one in run["each_repeat"]] == [0.25, 0.5, 0.75]
    assert run["task_results"][IDS[2]]["score"] == pytest.approx(2 / 3)
    files = ("--csv", "r.csv", "--markdown", "r.md", "--attempts-csv", "a.csv")
    printed = work.proctor("report", "runs", *files).out
    for text in (printed, Path("r.md").read_text()):
        assert re.search(r"interval\W+run sd.*smol \(3 repeats\)\W+50.0%.*%\W+25.0%", text, re.S)
        assert "The 3 repeats scored 25.0%, 50.0%, 75.0%." in text and "24/24" in text
    [row], attempts = ([*csv.DictReader(Path(n).read_text().splitlines())] for n in files[1::4])
    assert row["run_sd"] == "0.25" and {a["repeat"] for a in attempts} == {"1", "2", "3"}
    assert sum(float(a["cost"]) for a in attempts) == pytest.approx(12)


def test_repeats_that_agree_do_not_narrow_the_interval(work):
    write_repeats(work, "m", [4, 4, 4])
    [run] = runs(work)
    assert (run["interval_low"], run["interval_high"]) == pytest.approx(interval(4, 8))


def test_an_outage_in_a_repeat_is_neither_variation_nor_a_loss(work):
    a = write_repeats(work, "a", [8, 8])
    write_repeats(work, "a", [8], IDS[:2], first=3)
    [run] = runs(work)
    assert (run["complete"], run["score"], run["run_sd"]) == (False, pytest.approx(0.75), 0)
    assert (run["answered_score"], run["interval_high"], run["not_run"]) == (1, 1, 6)
    found = json.loads(work.proctor("compare", a, write_run(work, "b", 8, 0.5), "--json").out)
    assert (found["tasks"], found["difference"], found["cost_ratio"]) == (8, 0, pytest.approx(1))


def test_a_copy_or_another_experiment_is_no_repeat(work):
    folder = write_repeats(work, "m", [1, 2, 8])
    amend_manifest(work, "m/set/repeat-3", settings={"temperature": 1})
    shutil.copytree(f"{folder}/repeat-1", f"{folder}/kept")
    assert {run["run"]: run["repeats"] for run in runs(work)} == {
        "m/set/repeat-3": 1,
        "m/set/repeat-1..2": 2,
        "m/set/kept": 1,
    }
    assert "repeat-3 is not a repeat of" in work.proctor("compare", folder, f"{folder}/kept").err


def test_compare_pairs_the_tasks_means(work):
    a, b = write_repeats(work, "a", [5, 6, 7]), write_repeats(work, "b", [2, 4])
    result = work.proctor("compare", a, f"{b}/repeat-*", "--json")
    means = [
        [fmean(n < solved for solved in each) for n in range(8)] for each in ([5, 6, 7], [2, 4])
    ]
    found = json.loads(result.out)
    assert (found["tasks"], found["difference"], found["only_a"]) == (8, 0.375, IDS[2:5])
    assert found["p_value"] == pytest.approx(stats.ttest_rel(*means).pvalue)
    assert "A scores 75.0% (sd 12.5% between 3 runs)" in result.err


def test_repeats_in_a_unit(work, contest):
    scores = [[1200, 900, 50, 2400, 1500, 1, 2, 3], [1000, 950, 10, 2000, 1100, 7, 8, 9]]
    for n, own in enumerate(scores, 1):
        write_contest(work, f"m/repeat-{n}", own)
        amend_manifest(work, f"m/repeat-{n}", repeat=n, config="m")
    [run] = runs(work)
    expected = stats.ttest_1samp([*map(fmean, zip(*scores, strict=True))], 0).confidence_interval()
    assert (run["interval_low"], run["interval_high"]) == pytest.approx(tuple(expected))
    assert run["run_sd"] == pytest.approx(stdev(map(fmean, scores)))


def test_the_page_shows_each_repeats_attempts(work, page):
    write_repeats(work, "m", [0, 8])
    assert work.proctor("report", "runs", "--html", "r.html").code == 0
    page.goto(f"{Path('r.html').resolve().as_uri()}#task=mirror")
    page.get_by_text("Repeat 2: ").first.wait_for()
    assert page.get_by_text("Repeat 1: ").count() and "run sd 70.7%" in page.content()


@pytest.mark.parametrize(("a", "b"), [(0.1, 0.1), (1, 1), (50, 50), (0.3, 3)])
def test_the_interval_covers_however_much_tasks_differ(a, b):
    """Each task has a chance of being solved, drawn from the beta distribution."""
    dice, covered, trials = random.Random(0), 0, 1000
    for _ in range(trials):
        chances = [dice.betavariate(a, b) for _ in range(30)]
        means = [fmean(dice.random() < chance for _ in range(5)) for chance in chances]
        size = effective_size(means, 5)
        low, high = interval(fmean(means) * size, size)
        covered += low <= a / (a + b) <= high
    assert 0.93 < covered / trials < 0.99


def test_score_says_once_what_the_repeats_share_and_how_it_counts_their_tasks(work):
    work.write("sums.csv", "question,answer\n1 + 1?,2\n2 + 2?,4\n3 + 3?,6\n")
    work.fake.plays(Act("Answer: 2"))
    flags = ("--repeats", 2, "--max-tasks-per-run", 2, "--output_dir", work.out)
    finish(work.fork("run", "--config", "fake", "--data_dir", "sums.csv", *flags))
    printed = work.score()["printed"].out
    assert printed.count("Answers were compared with") == 1 and "Repeat 1" not in printed
    assert "the 4 tasks with a reply, counting a task once for each repeat." in printed
