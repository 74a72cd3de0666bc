"""The summary of a scored run: its tasks' results, and the figures that follow from them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple, Self

from proctor.config.plugins import own_code
from proctor.core.errors import ProctorError, clip, count
from proctor.core.files import Json
from proctor.core.results import MISSING, AttemptResult, Outcome, Spend, TaskResult, Totals
from proctor.core.tasks import curated
from proctor.datasets.columns import cell_of, columns_of, grouped, has_column
from proctor.replay.signs import warnings
from proctor.scoring.evidence import Evidence
from proctor.scoring.runs import Run
from proctor.scoring.stats import Interval, interval, pass_all, pass_at, t_interval
from proctor.store.manifest import Manifest


class TaskMean(NamedTuple):
    """A task's figures over the repeats that finished it."""

    score: float
    outcome: Outcome
    """Solved only if each of those repeats solved it."""
    cost: float
    replies: int
    """The total over the repeats, as is `unpriced`."""
    unpriced: int
    repeats: int
    tokens: float
    seconds: float

    @classmethod
    def of(cls, results: Sequence[TaskResult]) -> Self:
        spend = Spend.total([result.spend for result in results])
        score = fmean(result.score for result in results)
        outcome = Outcome.of_whole([result.outcome for result in results])
        repeats = len(results)
        return cls(
            score,
            outcome,
            cost=spend.cost / repeats,
            replies=spend.replies,
            unpriced=spend.unpriced,
            repeats=repeats,
            tokens=spend.total_tokens / repeats,
            seconds=spend.duration / repeats,
        )


class _Summed(NamedTuple):
    """What the benchmark's `sum_up` gave."""

    totals: Totals
    error: str | None = None
    """Why it failed. This may name paths, so it stays out of `totals`, which the page shows."""


@dataclass
class RunScore(Run):
    manifest: Manifest | None = None
    tasks: list[TaskResult] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Files that could not be scored."""
    amendments: list[str] = field(default_factory=list)
    """How the figures depart from what is stored."""
    configs: dict[tuple[str | None, str | None], list[str]] = field(default_factory=dict)
    """The tasks by the config and model that their files name."""
    evidence: Evidence = field(default_factory=Evidence)
    new_pricing: Json | None = None
    """The prices of `--reprice`."""
    unexported: set[str] = field(default_factory=set)
    """The tasks whose submissions lack some of what is recorded, as after a kill."""
    stale: list[str] = field(default_factory=list)
    """The tasks whose verdicts, or steps of `grade`, were made by other rules than today's."""
    outdated: int = 0
    """How many tasks today's benchmark would ask otherwise than they were asked."""
    left_out: Spend = field(default_factory=Spend)
    """What was paid for the tasks that have since been deleted from the dataset."""
    columns: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    """The columns of the tasks that scoring has loaded, so that grouping need not load them."""

    def columns_of(self, task_id: str) -> Mapping[str, Any]:
        if task_id not in self.columns:
            self.columns[task_id] = columns_of(self.dataset, task_id)
        return self.columns[task_id]

    @property
    def group_column(self) -> str | None:
        """The column named for this command, or else for the run, or else by the dataset."""
        recorded = self.manifest.group_by if self.manifest else None
        return self.group_by or recorded or curated(self.dataset).group_by

    @cached_property
    def groups(self) -> dict[str, "RunScore"]:
        """The run on the tasks of each value of `group_column`. Empty if no task has it."""
        column = self.group_column
        if not column or not any(has_column(self.columns_of(t.id), column) for t in self.tasks):
            return {}
        cells = {task.id: cell_of(self.columns_of(task.id), column) for task in self.tasks}
        return {value: self.only(ids) for value, ids in grouped(cells).items()}

    def only(self, ids: Sequence[str]) -> Self:
        """Return the run as if it had only these of its tasks."""
        return replace(self, ids=ids, tasks=[self._by_id[task_id] for task_id in ids])

    @cached_property
    def _by_id(self) -> dict[str, TaskResult]:
        return {task.id: task for task in self.tasks}

    @property
    def errors(self) -> list[str]:
        """The `problems`, and why `sum_up` failed if it did."""
        failures = (run._summed.error for run in self.runs if run._summed.error)
        return [*self.problems, *dict.fromkeys(failures)]

    @property
    def labels(self) -> list[str]:
        return [*(self.manifest.override_labels if self.manifest else ()), *super().labels]

    @property
    def runs(self) -> Sequence["RunScore"]:
        """The run itself, or each of its repeats."""
        return [self]

    @property
    def is_live(self) -> bool:
        """Whether a process is at work on the run, or on any of its repeats."""
        return any(run.live_since is not None for run in self.runs)

    @property
    def outdated_note(self) -> str | None:
        if not self.outdated:
            return None
        return (
            f"Today's benchmark would ask otherwise in {count(self.outdated, 'task')}. The "
            "score is that of the requests that were sent. `proctor run --update` asks again."
        )

    @cached_property
    def done(self) -> int:
        """How many tasks have every attempt, counting each once for each repeat."""
        if self.manifest:
            return sum(task.complete for run in self.runs for task in run.tasks)
        return len(self.answered)  # Another tool may have meant to stop at a success.

    @cached_property
    def shared_tasks(self) -> set[str]:
        """The tasks that every repeat has finished."""
        return {i for i, results in self._finished() if len(results) == len(self.runs)}

    @property
    def repeat(self) -> int | None:
        return self.manifest.spec.repeat if self.manifest else None

    @cached_property
    def between_runs(self) -> float | None:
        """The standard deviation of the repeats' scores."""
        return None

    @property
    def stopped_early(self) -> str | None:
        return self.manifest.stopped_early if self.manifest else None

    @cached_property
    def score(self) -> float:
        return sum(task.score for task in self.tasks)

    @property
    def mean(self) -> float:
        return self.score / len(self.tasks)

    @cached_property
    def interval(self) -> Interval | None:
        """The 95% interval. For an unfinished run, its top assumes every open task is solved."""
        return self.interval_with(0)

    def interval_with(self, not_begun: int) -> Interval | None:
        """Return the interval of a run that has this many more tasks, which have not begun."""
        if self.benchmark.unit:
            is_open = self.unsettled or not_begun
            return None if is_open else t_interval([task.score for task in self.tasks])
        tasks = len(self.tasks) + not_begun
        unearned = fmean(sum(1 - task.score for task in run.unsettled) for run in self.runs)
        best = self.score + unearned + not_begun
        return interval(self.score, tasks)[0], interval(best, tasks)[1]

    def finished_at(self, index: int) -> list[TaskResult]:
        """Return a task's final results, one for each repeat that has finished it.

        While a run has unsettled tasks, one that lacks an attempt is left out even if it is solved,
        since it would have been left out had it been wrong. A run that stops at its first success
        keeps such tasks, since it never meant to make the other attempts.
        """
        found = []
        for run in self.runs:
            task = run.tasks[index]
            if run.outcomes[index] not in MISSING and (task.complete or run._keeps_incomplete):
                found.append(task)
        return found

    @cached_property
    def _keeps_incomplete(self) -> bool:
        return not self.unsettled or _stops_at_success(self.tasks)

    def _finished(self) -> Iterator[tuple[str, list[TaskResult]]]:
        for index, task in enumerate(self.tasks):
            if results := self.finished_at(index):
                yield task.id, results

    @cached_property
    def solved(self) -> set[str]:
        """The tasks that were solved in every repeat that finished them."""
        return {i for i, mean in self.task_means.items() if mean.outcome is Outcome.SOLVED}

    @cached_property
    def task_means(self) -> dict[str, TaskMean]:
        """The finished tasks' figures, cached since the page compares every pair of runs."""
        return {task_id: TaskMean.of(results) for task_id, results in self._finished()}

    @cached_property
    def answered(self) -> dict[str, float]:
        """The scores of the finished tasks."""
        return {i: fmean([task.score for task in tasks]) for i, tasks in self._finished()}

    @property
    def answered_mean(self) -> float | None:
        return fmean(self.answered.values()) if self.answered else None

    @cached_property
    def totals(self) -> Totals:
        """The benchmark's own figures."""
        return self._summed.totals

    @cached_property
    def _summed(self) -> _Summed:
        try:
            with own_code():
                totals = self.benchmark.sum_up(self.tasks)
            if not isinstance(totals, Totals):
                raise ProctorError(f"It gave {clip(repr(totals), 40)}. Return a `Totals`.")
        except ProctorError as error:
            missing = "The benchmark's own figures are missing, since `sum_up` failed."
            return _Summed(Totals({}, [missing]), f"`sum_up` failed. {error}")
        return _Summed(totals)

    @cached_property
    def _spends(self) -> list[Spend]:
        return [task.spend for task in self.tasks]

    @cached_property
    def spend(self) -> Spend:
        return Spend.total(self._spends)

    @cached_property
    def grading(self) -> Spend:
        return Spend.total([task.grading for task in self.tasks])

    @cached_property
    def replaced(self) -> Spend:
        """What was paid for replies that no longer count. This is not part of `spend`."""
        return Spend.total([self.left_out, *(task.replaced for task in self.tasks)])

    @cached_property
    def restarted(self) -> int:
        return sum(task.restarted for task in self.tasks)

    @cached_property
    def roles(self) -> dict[str, Spend]:
        """What each role cost, in solving and in grading, if any but the main one was asked."""
        spends = defaultdict(list)
        for task in self.tasks:
            for role, spend in task.roles.items():
                spends[role].append(spend)
        if not spends:
            return {}
        others = {role: Spend.total(spends[role]) for role in sorted(spends)}
        return {"main": self.spend + self.grading - Spend.total([*others.values()])} | others

    @cached_property
    def attempts_per_part(self) -> int:
        return max((len(part) for task in self.tasks for part in task.parts), default=1)

    @property
    def lost_calls(self) -> int:
        """The calls that were cut off and may have been billed, also in replaced work."""
        return self.spend.lost_calls + self.grading.lost_calls + self.replaced.lost_calls

    @cached_property
    def sampling(self) -> dict[str, float]:
        """With several samples a task: their mean, pass@k, pass^k and a majority vote's score."""
        samples = max(len(task.parts) for task in self.tasks)
        if self.benchmark.part != "sample" or samples < 2:
            return {}
        figures = {"mean": self.mean}
        tasks = len(self.tasks)
        solved = [task.outcomes.count(Outcome.SOLVED) for task in self.tasks]
        for k in sorted({*(k for k in (1, 2, 5, 10, 100) if k < samples), samples}):
            if not self.benchmark.unit:
                figures[f"pass@{k}"] = sum(pass_at(k, samples, n) for n in solved) / tasks
                figures[f"pass^{k}"] = sum(pass_all(k, samples, n) for n in solved) / tasks
        if any(task.majority is not None for task in self.tasks):
            # Where no two samples agree, a vote is a random pick among those that answered.
            picks = (_mean_of_answers(t) if t.majority is None else t.majority for t in self.tasks)
            figures["majority"] = sum(picks) / tasks
        return figures

    @cached_property
    def attempts(self) -> list[AttemptResult]:
        return [attempt for task in self.tasks for attempt in task.attempts]

    @cached_property
    def truncated(self) -> int:
        """How many attempts failed on a reply that was cut off."""
        return sum(task.truncated for task in self.tasks)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return [task.outcome for task in self.tasks]

    @cached_property
    def parts(self) -> Counter[Outcome]:
        return Counter(outcome for task in self.tasks for outcome in task.outcomes)

    @cached_property
    def tasks_run(self) -> int:
        return sum(spend.replies > 0 for run in self.runs for spend in run._spends)

    @cached_property
    def served_by(self) -> list[str]:
        named = {name for task in self.tasks for name in task.served_by}
        return sorted(named or (self.manifest.served_by if self.manifest else ()))

    @cached_property
    def warnings(self) -> list[str]:
        counts = (Counter(task.suspect) for task in self.tasks if task.suspect)
        return [*warnings(self.served_by, sum(counts, Counter[str]()))]

    @cached_property
    def unsettled(self) -> list[TaskResult]:
        """The tasks whose score a missing attempt could still change."""
        pairs = zip(self.tasks, self.outcomes, strict=True)
        return [task for task, outcome in pairs if outcome in MISSING]


def _stops_at_success(tasks: Sequence[TaskResult]) -> bool:
    """Return whether further attempts were made after failures, and never after a success."""
    pairs = (pair for task in tasks for part in task.parts for pair in pairwise(part))
    followed = {first.outcome for first, then in pairs if then.outcome is not Outcome.NOT_RUN}
    return Outcome.SOLVED not in followed and bool(followed.difference(MISSING))


def _mean_of_answers(task: TaskResult) -> float:
    scores = [a.score for a in task.attempts if a.outcome in (Outcome.SOLVED, Outcome.WRONG)]
    return sum(scores) / len(scores) if scores and task.complete else 0.0
