"""The three benchmarks. Each names its dataset and its rules, and APPS's code does the rest."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import ClassVar

from proctor.benchmarks.apps import metrics
from proctor.benchmarks.apps.benchmark import Apps
from proctor.benchmarks.apps.dataset import AppsTask
from proctor.benchmarks.apps.suite import AppsSuite
from proctor.benchmarks.apps.tests import Tests
from proctor.benchmarks.contests.dataset import (
    CodeContestsDataset,
    ContestDataset,
    ContestProblem,
    LiveDataset,
    TacoDataset,
)
from proctor.benchmarks.contests.options import ContestOptions, LiveOptions
from proctor.benchmarks.contests.suite import LimitedSuite, LiveSuite
from proctor.core.benchmark import Dataset, Totals
from proctor.core.cases import Allowance
from proctor.core.errors import ProctorError, UsageError, suggest
from proctor.core.files import MB
from proctor.core.results import TaskResult

LIVE_SECONDS = 6.0
LEAST_SECONDS, LEAST_MEMORY = 1.0, 256 * MB
"""Floors for CodeContests' limits, some of which are too small for Python to start in."""


class Contest(Apps):
    Options = ContestOptions
    reader: ClassVar[type[ContestDataset]]

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return cls.reader.recognises(path)

    def open(self, path: Path) -> ContestDataset:
        dataset = self.reader.open(path)
        self.checkers.match(dataset)
        levels = sorted({level for name in dataset.ids if (level := dataset.difficulty(name))})
        for level in {*map(str, self.options.difficulty)}.difference(levels):
            cure = suggest(level, levels) if levels else "Leave out --difficulty."
            raise UsageError(f"{path} has no problem of the difficulty {level}. {cure}")
        return dataset


class Taco(Contest):
    name = "taco"
    reader = TacoDataset


class CodeContests(Contest):
    name = "codecontests"
    reader = CodeContestsDataset

    def hidden_suite(self, task: AppsTask) -> AppsSuite:
        return self._suite(task, task.answer)

    def public_suite(self, task: AppsTask) -> AppsSuite | None:
        return self._suite(task, _problem(task).public) or None

    def _suite(self, task: AppsTask, tests: Tests) -> AppsSuite:
        seconds, memory = _problem(task).seconds, _problem(task).memory or Allowance.memory
        seconds = self.options.test_timeout or (seconds and max(seconds, LEAST_SECONDS))
        memory = min(max(memory, LEAST_MEMORY), Allowance.memory)
        return LimitedSuite(tests, "", self.checkers.get(task.id), seconds, memory=memory)


class LiveCodeBench(Contest):
    name = "livecodebench"
    reader = LiveDataset
    Options = LiveOptions
    options: LiveOptions

    def select(self, dataset: Dataset, ids: list[str]) -> list[str]:
        assert isinstance(dataset, LiveDataset)
        if self.options.comparison != "strict":
            raise UsageError("LiveCodeBench has its own comparison. Leave out --comparison.")
        first, last = self.options.start_date, self.options.end_date
        if first or last:
            days = {name: dataset.day(name) for name in ids}
            ids = [name for name in ids if (first or date.min) <= days[name] <= (last or date.max)]
            if not ids:
                raise ProctorError(
                    f"No problem of {dataset.path} is between --start_date and --end_date. "
                    f"Those chosen run from {min(days.values())} to {max(days.values())}."
                )
        return super().select(dataset, ids)

    def hidden_suite(self, task: AppsTask) -> AppsSuite:
        seconds, checker = self.options.test_timeout or LIVE_SECONDS, self.checkers.get(task.id)
        return LiveSuite(task.answer, task.problem.starter, checker, seconds, stop_at_failure=True)

    def public_suite(self, task: AppsTask) -> AppsSuite | None:
        tests = _problem(task).public
        if tests.function:  # Feedback takes each expected value from a list of one.
            tests = replace(tests, outputs=[[value] for value in tests.outputs], bare=False)
        suite = replace(self.hidden_suite(task), tests=tests, starter="", stop_at_failure=False)
        return suite or None

    def sum_up(self, tasks: Sequence[TaskResult]) -> Totals:
        """Total the run, without the legacy comparison or the share of tests passed.

        That share would mislead, since judging stops at a program's first failure.
        """
        rows = [metrics.Row.model_validate(task.facts) for task in tasks]
        unused = {*metrics.COMPARISONS, "comparison", "test_case_average"}
        figures = {k: v for k, v in metrics.extended(rows, "strict").items() if k not in unused}
        shown = {name: figures[name] for k in (1, 5, 10) if (name := f"pass@{k}") in figures}
        for level in ("easy", "medium", "hard"):
            if among := [row.shares("strict") for row in rows if row.difficulty == level]:
                figures[f"pass@1_{level}"] = rate = metrics.pass_rates(among)["pass@1"]
                shown[f"pass@1, {len(among):,} {level}"] = rate
        lines = [f"{label:28}{rate:>10.2%}" for label, rate in shown.items()]
        return Totals(figures, [*lines, "", *metrics.tally(rows)])


def _problem(task: AppsTask) -> ContestProblem:
    assert isinstance(task.problem, ContestProblem)
    return task.problem
