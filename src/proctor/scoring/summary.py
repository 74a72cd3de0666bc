"""The figures of a run that the terminal, the page, Markdown, CSV and JSON all draw."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from proctor.core.results import Outcome, Spend
from proctor.scoring.run_score import RunScore
from proctor.scoring.stats import Interval


@dataclass(frozen=True)
class Summary:
    """A run, or its repeats together. docs/reports.md defines each figure."""

    tasks: int
    """How many tasks the run chose."""
    dataset_tasks: int
    repeats: int
    done: int
    """The tasks that have every attempt, each counted once for each repeat."""
    is_final: bool
    """Whether no missing attempt could change the score."""
    is_live: bool
    score: float
    """The mean over all the tasks and repeats, done or not."""
    unit: str | None
    interval: Interval | None
    outcomes: Counter[Outcome]
    """Like `done`, this counts a task once for each repeat."""
    truncated: int
    tasks_run: int
    """The tasks that got a reply, each counted once for each repeat."""
    spend: Spend
    """What solving cost. This is the run's cost, and `grading` and `replaced` are beside it."""
    grading: Spend
    replaced: Spend

    @classmethod
    def of(cls, run: RunScore, tasks: int | None = None) -> Self:
        """Sum up a run. Give `tasks` if `run` leaves out those that have not begun."""
        tasks = tasks or len(run.tasks)
        outcomes = Counter(outcome for one in run.runs for outcome in one.outcomes)
        left_out = tasks - len(run.tasks)
        outcomes[Outcome.NOT_RUN] += left_out * len(run.runs)
        return cls(
            tasks=tasks,
            dataset_tasks=run.dataset_size,
            repeats=len(run.runs),
            done=run.done,
            is_final=not (left_out or any(one.unsettled for one in run.runs)),
            is_live=run.is_live,
            score=run.score / tasks,
            unit=run.benchmark.unit,
            interval=run.interval_with(left_out) if left_out else run.interval,
            outcomes=outcomes,
            truncated=run.truncated,
            tasks_run=run.tasks_run,
            spend=run.spend,
            grading=run.grading,
            replaced=run.replaced,
        )

    @property
    def to_do(self) -> int:
        """What `done` is out of."""
        return self.tasks * self.repeats

    @property
    def progress(self) -> str:
        """Say how far the run is, in words that follow its name and `is`."""
        state = "still running" if self.is_live else "unfinished"
        text = f"{state}: {self.done:,} of {self.to_do:,} done"
        if self.repeats > 1:
            text += f" over {self.repeats} repeats"
        return text

    @property
    def lost_calls(self) -> int:
        return self.spend.lost_calls + self.grading.lost_calls + self.replaced.lost_calls

    @property
    def cost_per_task(self) -> float | None:
        """The mean cost of a task in one repeat, or None if any reply's cost is unknown."""
        return None if self.spend.unpriced else self.per_task(self.spend.cost)

    def per_task(self, total: float) -> float | None:
        """Average over the tasks that got a reply, so that a partial run does not look cheap."""
        return total / self.tasks_run if self.tasks_run else None
