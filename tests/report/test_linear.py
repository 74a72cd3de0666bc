"""Resuming, scoring and reporting take steps in proportion to a run's size. No clock is read."""

import sys

import pytest

from tests.fake import Act
from tests.report import large

GRADED = """
from proctor.plugin import Eval, read_json_lines


class Graded(Eval):
    def tasks(self, path):
        return [(row["id"], row["question"], row["answer"]) for row in read_json_lines(path)]

    async def solve(self, problem, ctx):
        reply = await ctx.ask("answer", problem)
        return await ctx.step("length", lambda: len(reply.text))

    async def grade(self, result, answer, ctx):
        await ctx.ask("opinion", str(result))
        return await ctx.step("check", lambda: 0)
"""
MOST_GROWTH = 1.03
"""How much dearer a unit of size may become when the size is doubled."""


def lines_run(work, *arguments):
    """Count the lines of Proctor that a command runs."""
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    def enter(frame, event, argument):
        return count if frame.f_globals.get("__name__", "").startswith("proctor.") else None

    before = sys.gettrace()
    sys.settrace(enter)
    try:
        result = work.proctor(*arguments)
    finally:
        sys.settrace(before)
    assert result.code == 0, result.err
    return lines


def lines_of_commands(work, folder, run):
    """Count the lines of each command on a finished run. The first resume has no index to go by."""
    (work.path / folder / ".proctor/index.jsonl").unlink()
    commands = {
        "resume with no index": run,
        "resume": run,
        "score": ("score", "--submission_dir", folder),
        "report": ("report", folder, "--html", "page.html", "--card", "card.md"),
    }
    return {name: lines_run(work, *arguments) for name, arguments in commands.items()}


def assert_linear(_warming_up, small, middle, large):
    """Each size is twice the last. Differences leave out what every size costs."""
    growth = {name: (large[name] - middle[name]) / (middle[name] - small[name]) for name in small}
    assert {name: times for name, times in growth.items() if times > 2 * MOST_GROWTH} == {}


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--samples"], ["--strategy", "vote", "--votes"]])
def test_the_work_is_linear_in_the_calls_of_a_task(work, flags):
    large.write_questions(work.path / "q.jsonl", 1)
    work.write("graded.py", GRADED)
    work.fake.plays(Act(large.REPLY))
    counts = []
    for size in (2, 20, 40, 80):
        run = ("run", "--config", "fake", "--benchmark", "graded.py", "--data_dir", "q.jsonl")
        run += ("--save_submission_dir", f"run{size}", "--parallel-attempts", *flags, size)
        assert work.proctor(*run).code == 0
        counts.append(lines_of_commands(work, f"run{size}", run))
    assert_linear(*counts)


@pytest.mark.slow
def test_the_work_is_linear_in_the_tasks(work):
    work.fake.plays(Act(large.REPLY))
    counts = []
    for size in (8, 60, 120, 240):
        data = work.path / f"q{size}.jsonl"
        large.write_questions(data, large.SEEDS)
        run = ("run", "--config", "fake", "--benchmark", "questions", "--data_dir", data)
        run += ("--save_submission_dir", f"run{size}")
        assert work.proctor(*run).code == 0
        large.enlarge(work.path / f"run{size}", data, size)
        counts.append(lines_of_commands(work, f"run{size}", run))
    assert_linear(*counts)
