"""Several benchmarks in one command, the card that sums them up, and the checks for CI."""

import json
import os
import pkgutil
import re

import pytest

import proctor
from proctor.commands.arguments import parse
from proctor.commands.options import Run
from proctor.config import registry
from proctor.plugin import Eval
from tests.fake import Act
from tests.fake.provider import error, oracle
from tests.support import PRICE, finish

ECHO = '''
from proctor.plugin import Eval, option, read_json_lines


class Echo(Eval):
    """The reply must repeat a word | exactly.

    This paragraph is for programmers.
    """

    class Options(Eval.Options):
        verb: str = option("Say", "how to ask", label="verb {}")

    def tasks(self, path):
        return [(row["id"], row["word"], row["word"]) for row in read_json_lines(path)]

    async def solve(self, problem, ctx):
        return (await ctx.ask("answer", f"{self.options.verb} {problem}")).text

    async def grade(self, result, answer, ctx):
        return result == answer
'''
SUITE = """
- dataset: words.jsonl
  benchmark: echo.py
  verb: Shout
- dataset: tasks
  name: grids
  num-attempts: 1
"""
BOTH = ("--configs", "fake", "weak")
WORDS = ("--benchmark", "evals/echo.py", "--data_dir", "evals/words.jsonl")


@pytest.fixture(autouse=True)
def suite(work):
    """`fake` gets everything right, and `weak` only the first two of ten words."""
    work.write("evals/echo.py", ECHO)
    rows = (json.dumps({"id": n, "word": f"w{n}"}) for n in range(10))
    work.write("evals/words.jsonl", "\n".join(rows))
    work.write("evals/suite.yml", SUITE)
    work.model("weak", model_name="weak-1")
    grids = oracle(work.tasks(3, "evals/tasks"))

    def answer(seen):
        word = seen.prompt.split()[-1]
        if seen.body["model"] == "weak-1" and word not in ("w0", "w1"):
            return Act()
        return grids(seen) if "[[" in seen.prompt else Act(word)

    work.fake.script = answer


def run(work, *flags):
    return work.proctor("run", "--suite", "evals/suite.yml", *flags)


def line(text, start):
    [found] = [one for one in text.splitlines() if one.startswith(start)]
    return " ".join(found.split())


def card(work):
    assert work.proctor("report", "--card", "card.md").code == 0
    return (work.path / "card.md").read_text("utf-8")


def test_each_dataset_runs_with_its_own_benchmark_and_options(work):
    ended = run(work, *BOTH)
    assert ended.code == 0, ended.err
    assert sum(seen.prompt.startswith("Shout w") for seen in work.fake.requests) == 20
    assert len(work.fake.requests) == 20 + 6
    assert line(ended.out, "benchmark") == "benchmark fake weak"
    figures = "100.0% (72.2-100.0%), $0.0440 20.0% (5.7-51.0%), $0.0440"
    assert line(ended.out, "words") == f"words {figures}"
    assert line(ended.out, "total cost") == "total cost $0.0572 $0.0572"

    written = card(work)
    assert "| words | 10 | 100.0% (72.2-100.0%), \\$0.0440 | 20.0% (5.7-51.0%)" in written
    note = "- **words**: The reply must repeat a word \\| exactly. Run with verb Shout."
    assert line(written, "- **words") == note
    assert line(written, "- **grids").startswith("- **grids**: ARC-AGI: a test pair")
    assert run(work, *BOTH).code == 0 and len(work.fake.requests) == 26


def test_a_flag_reaches_the_benchmarks_that_have_it_and_overrides_the_file(work):
    assert run(work, "--config", "fake", "--verb", "Sing", "--num_attempts", 2).code == 0
    assert sum(seen.prompt.startswith("Sing w") for seen in work.fake.requests) == 10
    assert len(work.fake.requests) == 10 + 6
    refused = run(work, "--config", "fake", "--n_self_refine", 2, "--save_submission_root", "new")
    assert refused.code == 2 and "does nothing for echo or arc" in refused.err
    entries = [{"dataset": "evals/tasks", "benchmark": "arc"}]
    with pytest.raises(proctor.ProctorError, match="--benchmark does nothing"):
        proctor.run_matrix(["fake"], suite=entries, benchmark="apps")


def test_one_cap_covers_the_suite_and_an_unfinished_run_is_marked(work):
    ended = run(work, *BOTH, "--max-cost", 0.05, "--fail-under", 0)
    assert ended.code == 1
    assert 0 < len(work.fake.requests) * PRICE <= 0.05
    assert re.search(r"unfinished: \d of 10 done", ended.out)
    assert re.search(r"≥ [\d.]+% \([\d.]+-[\d.]+%\), [^|]*; unfinished: \d of 10 done", card(work))


def test_a_capped_suite_prints_one_table_and_each_reason_once(work):
    ended = run(work, *BOTH, "--max-cost", 0.001)
    assert len(re.findall(r"^─+$", ended.out, re.MULTILINE)) == 1
    assert "unfinished: 0 of 10 done" in ended.out
    stopped = re.findall(r"\[(.*)\] Stopped by --max-cost", ended.err)
    assert stopped == ["fake/words, weak/words", "fake/grids, weak/grids"]


def test_one_pilot_covers_the_suite_and_is_marked_as_partial(work):
    ended = run(work, "--config", "fake", "--pilot", 2)
    assert len(work.fake.requests) == 4
    assert "partial: 2 of 10 tasks" in ended.out and "partial: 2 of 3 tasks" in ended.out
    assert run(work, "--config", "fake").code == 0 and len(work.fake.requests) == 13


def test_repeats_share_a_cell_and_a_sweep_gets_a_column_for_each_value(work):
    flags = ("--config", "fake", "--limit", 2, "--repeats", 2, "--sweep", "verb=A,B")
    ended = run(work, *flags, "--json", "-")
    figures = json.loads(ended.out)["card"]
    assert figures["models"] == ["fake,verb=A", "fake,verb=B"]
    assert figures["rows"][0]["results"]["fake,verb=B"]["cost"] == pytest.approx(4 * PRICE)
    assert line(card(work), "| Benchmark") == "| Benchmark | Tasks | fake,verb=A | fake,verb=B |"


def test_the_python_api_takes_a_file_or_entries(work):
    class Polite(Eval):
        def tasks(self, path):
            return [("a", "w0", "w0"), ("b", "w5", "w5")]

        async def solve(self, problem, ctx):
            return (await ctx.ask("answer", f"Please say {problem}")).text

        async def grade(self, result, answer, ctx):
            return result == answer

    entries = ["evals/suite.yml", {"dataset": "evals", "name": "polite", "benchmark": Polite}]
    runs = proctor.run_matrix(["weak"], suite=entries, verb="Hum")
    scores = {row["dataset"]: row["results"]["weak"]["score"] for row in runs.figures["rows"]}
    assert scores == {"words": 0.2, "grids": 0, "polite": 0.5}
    assert line(runs.card, "| words") == line(card(work), "| words")
    assert "Run with verb Hum." in runs.card and "Scored by the benchmark polite." in runs.card


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "s.yml should be a list"),
        ("dataset: tasks", "s.yml should be a list"),
        ("- tasks", "entry 1 should be a mapping"),
        ("- name: x", "entry 1 needs one path or name"),
        ("- dataset: nowhere", "entry 1: "),
        ("- {dataset: tasks, num_attempt: 1}", "Did you mean num_attempts"),
        ("- {dataset: tasks, num_attempts: 0}", "entry 1: --num_attempts cannot be 0"),
        ("- {dataset: tasks, num_attempts: 1, num-attempts: 2}", "num_attempts is given twice"),
        ("- {dataset: tasks, n_self_refine: 2}", "n_self_refine does nothing for arc"),
        ("- {dataset: tasks, max_cost: 2}", "max_cost is for the whole command"),
        ("- {dataset: tasks, benchmark: ark}", "entry 1: There is no benchmark ark"),
        ("- {dataset: tasks, name: ../up}", "entry 1: A run's name is a relative path"),
        ("- dataset: tasks\n- dataset: tasks", "entry 2: Another dataset is called tasks"),
    ],
)
def test_a_bad_suite_is_refused_with_its_place(work, text, message):
    work.write("evals/s.yml", text)
    refused = work.proctor("run", "--config", "fake", "--suite", "evals/s.yml")
    assert refused.code == 2 and message in refused.err and "evals/s.yml" in refused.err
    assert not work.fake.requests


def test_every_built_in_benchmark_describes_its_method():
    classes = [pkgutil.resolve_name(entry.benchmark) for entry in registry.benchmarks().values()]
    assert [kind.name for kind in classes if not kind.__doc__] == []


def test_a_name_that_the_locale_cannot_hold_is_refused(work):
    work.write("s.yml", "- {dataset: evals/tasks, name: r\u00e9bus}")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    refused = finish(work.spawn("run", "--config", "fake", "--suite", "s.yml", env=ascii_only))
    assert refused.code == 2 and "Set PYTHONUTF8=1" in refused.out


def test_fail_under(work):
    assert run(work, *BOTH, "--fail-under", 80).code == 2
    assert run(work, *BOTH, "--fail-under", 0.5, "--pilot", 2).code == 2
    assert not work.fake.requests
    failed = run(work, *BOTH, "--fail-under", 0.2)
    assert failed.code == 3 and "weak/grids scored 0," in failed.err and "words" not in failed.err
    assert run(work, "--config", "fake", "--fail-under", 1).code == 0
    scoring = ("score", "--submission_dir", "submissions/weak/words", "--fail-under")
    assert [work.proctor(*scoring, bar).code for bar in (0.2, 0.21)] == [0, 3]


def test_an_unfinished_run_never_passes(work):
    assert work.run(*WORDS, "--max-tasks-per-run", 9, "--fail-under", 0.5).code == 1
    assert work.score("--fail-under", 0.5)["printed"].code == 1
    assert work.run(*WORDS, "--fail-under", 0.5).code == 0


def test_fail_if_worse(work):
    run(work, *BOTH)

    def status(baseline, candidate, dataset):
        folders = (f"submissions/{model}/{dataset}" for model in (baseline, candidate))
        return work.proctor("compare", *folders, "--fail-if-worse").code

    assert status("fake", "weak", "words") == 3
    assert status("weak", "fake", "words") == 0
    assert status("fake", "weak", "grids") == 0  # Three tasks are too few to tell.
    work.model("down")
    work.fake.script = lambda seen: Act("w0") if "w0" in seen.prompt else error(500)
    run(work, "--config", "down", "--retry_attempts", 1)
    assert status("fake", "down", "words") == 1


def test_a_list_given_twice_accumulates_and_one_value_may_be_repeated():
    words = "--configs a --limit 3 --datasets x y --configs b --datasets z --limit=3"
    given = parse(Run, words.split(), "proctor run", "")
    assert given.matrix.configs == ("a", "b") and given.matrix.datasets == ("x", "y", "z")
    assert given.run.selection.limit == 3


@pytest.mark.parametrize(
    "words",
    [
        "run --benchmark arc --benchmark apps",
        "run --save_submission_dir a --output_dir b",
        "run --shuffle --shuffle 3",
        "score --submission_dir a --submission-dir b",
        "report --html a --html b",
        "ale -j 202301 --judge_version 202510",
    ],
)
def test_two_values_of_one_flag_are_refused(work, words):
    refused = work.proctor(*words.split())
    assert refused.code == 2 and "is given twice, with different values" in refused.err
