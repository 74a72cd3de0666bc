"""The terminal's tables of runs: their progress while they go, and their scores at the end."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from proctor.core.errors import count, printable
from proctor.core.files import Json
from proctor.core.results import Outcome, Spend
from proctor.core.units import duration, figure, provisional, span, spent, total_cost
from proctor.report.forecast import forecast, projected
from proctor.report.names import RunName
from proctor.scoring.run_score import RunScore
from proctor.scoring.stats import Interval
from proctor.scoring.summary import Summary
from proctor.store.status import Budget, Status
from proctor.store.wrapped import Wrapped

STATE_STYLES = {"starting": "dim", "running": "cyan", "done": "green"}
STATE_STYLES |= dict.fromkeys(("stopping", "interrupted"), "yellow")
OUTCOME_STYLES = {
    Outcome.SOLVED: "green",
    Outcome.WRONG: "red",
    Outcome.UNPARSED: "yellow",
    Outcome.ERRORED: "magenta",
    Outcome.NOT_RUN: "dim",
}
"""In the order in which outcomes are listed."""
BAR_WIDTH = 20


def new_table(words: Sequence[str], figures: Sequence[str]) -> Table:
    """Make a table of text columns, then figures. Only the first wraps on a narrow screen."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in words:
        table.add_column(heading, overflow="fold", no_wrap=heading != words[0])
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def scope(tasks: int, whole: int) -> str:
    """Say how many tasks a score is over, as in `100 of 1,319 tasks`."""
    if tasks < whole:
        return f"{tasks:,} of {count(whole, 'task')}"
    return count(tasks, "task")


def score_text(summary: Summary) -> str:
    """Format a run's score, marked if it is not final."""
    show = figure if summary.is_final else provisional
    return show(summary.score, summary.unit)


def state_cell(state: str) -> Text:
    return Text(state, STATE_STYLES.get(state, "red"))


def progress_line(status: Status) -> str:
    parts = [f"{status.done}/{status.total} tasks"]
    parts += [f"{status.in_flight} in flight"] if status.is_live else []
    parts += [count(status.errors, "failed call")] if status.errors else []
    parts.append(f"spent {total_spent([status])}")
    if status.seconds_left is not None:
        parts.append(f"{duration(status.seconds_left)} left")
    if status.is_live and status.projection:
        parts.append(f"projected {forecast([status.projection])} more")
    if status.is_live and status.budget and status.budget.paused >= 1:
        parts.append(f"paused by a 429 for {duration(status.budget.paused)}")
    return f"{status.state}: {', '.join(parts)}"


def progress(runs: Mapping[str, Status], height: int = 10_000) -> Group:
    """Draw the runs and their rate budgets. To fit, shorten labels and leave idle runs out."""
    budgets = _budgets(runs.values())
    busy_first = sorted(runs, key=lambda name: (not runs[name].in_flight, not runs[name].is_live))
    shown = set(busy_first[: max(height - budgets.row_count - 6, 1)])
    table = new_table(["run", "state"], ["done", "in flight", "errors", "spend", "left"])
    labels = tuple(runs)
    for label, status in runs.items():
        if label not in shown:
            continue
        left = status.seconds_left
        table.add_row(
            RunName(label, labels),
            state_cell(status.state),
            f"{status.done}/{status.total}",
            str(status.in_flight),
            Text(str(status.errors), "yellow" if status.errors else ""),
            total_spent([status]),
            "" if left is None else duration(left),
        )
    if len(runs) > 1:
        done, total, in_flight, errors = (
            sum(getattr(status, name) for status in runs.values())
            for name in ("done", "total", "in_flight", "errors")
        )
        figures = (f"{done}/{total}", str(in_flight), str(errors), total_spent(runs.values()))
        table.add_row(f"all {len(runs)}", "", *figures, style="bold")
    projections = [status.projection for status in runs.values() if status.is_live]
    return Group(table, budgets, *map(Text, projected(projections)))


def total_spent(runs: Iterable[Status]) -> str:
    amounts, unpriced, replies = zip(*((s.spent, s.unpriced, s.replies) for s in runs), strict=True)
    return spent(sum(amounts), sum(unpriced), sum(replies))


def _budgets(runs: Iterable[Status]) -> Table:
    freshest_last = sorted((run for run in runs if run.is_live), key=lambda run: run.updated)
    budgets = {run.budget.key: run.budget for run in freshest_last if run.budget}
    table = Table.grid(padding=(0, 1))
    for _, budget in sorted(budgets.items()):
        table.add_row(Text(printable(budget.name)), _bar(budget), ", ".join(_use(budget)))
    return table


def _bar(budget: Budget) -> Text:
    if budget.period <= 0:
        return Text()
    share = min(max(budget.requests / budget.rate, budget.token_share or 0), 1)
    filled = round(share * BAR_WIDTH)
    return Text.assemble("[", ("#" * filled, "cyan"), ("." * (BAR_WIDTH - filled), "dim"), "]")


def _use(budget: Budget) -> Iterable[str]:
    if budget.period > 0:
        yield f"{budget.requests} of {budget.rate:g} requests per {budget.period:g} s"
    else:
        yield "no rate limit"
    if budget.token_share is not None:
        yield f"{budget.token_share:.0%} of its tokens"
    if budget.slowed_to:
        yield f"slowed by 429s to {budget.slowed_to * 60:,.0f} a minute"
    if budget.paused >= 1:
        yield f"paused for {duration(budget.paused)}"


@dataclass(frozen=True)
class StatusRow:
    """A run's state, score and cost so far: one row of the table that ends a command."""

    state: str
    total: int = 0
    done: int = 0
    spend: Spend = field(default_factory=Spend)
    score: float | None = None
    """The mean over all the tasks, done or not. None if the run cannot be scored."""
    interval: Interval | None = None
    unit: str | None = None
    grading: Spend = field(default_factory=Spend)
    """This is not part of `spend`."""
    truncated: int = 0
    replaced: Spend = field(default_factory=Spend)
    """What was paid for replies that no longer count. This is not part of `spend`."""
    dataset_size: int | None = None
    is_final: bool = False
    outdated: int = 0
    note: str | None = None
    problems: Sequence[str] = ()

    @classmethod
    def of(cls, status: Status, total: int, run: RunScore | None) -> Self:
        """Sum up a run of `total` tasks. A task that `run` leaves out scores zero."""
        if not (run and total):
            spend = Spend(status.replies, status.spent, status.unpriced)
            return cls(status.state, status.total, status.done, spend)
        summary = Summary.of(run, total)
        state = status.state
        if state == "done" and summary.done < total:  # The command did only a part of the run.
            state = "incomplete"
        return cls(
            state,
            total,
            summary.done,
            summary.spend,
            summary.score,
            summary.interval if summary.is_final else None,
            summary.unit,
            summary.grading,
            summary.truncated,
            summary.replaced,
            summary.dataset_tasks,
            summary.is_final,
            run.outdated,
            run.outdated_note,
            run.problems,
        )

    def as_json(self) -> Json:
        """Return the figures for --json. `score` is the mean over all the tasks, done or not."""
        return {
            "state": self.state,
            "tasks": self.total,
            "dataset_tasks": self.dataset_size,
            "done": self.done,
            "score": self.score,
            "unit": self.unit or "share",
            "interval_95": self.interval,
            "total_cost": self.spend.whole_cost,
            "known_cost": self.spend.known_cost,
            "grading_cost": self.grading.known_cost,
            "lost_calls": self.spend.lost_calls
            + self.grading.lost_calls
            + self.replaced.lost_calls,
            "replaced_cost": self.replaced.known_cost,
            "truncated_attempts": self.truncated,
            "outdated_tasks": self.outdated,
        }


def status_table(rows: Mapping[str, StatusRow]) -> Table:
    columns = ["done", "score", "95% interval", "cost"]
    if any(row.truncated for row in rows.values()):
        columns.append("truncated")
    table = new_table(["run", "state"], columns)
    for label, row in rows.items():
        figures = [
            _done(row),
            *_score(row),
            total_bill([row]),
            str(row.truncated),
        ]
        shown = figures[: len(columns)] if row.total else []
        table.add_row(RunName(label, tuple(rows)), state_cell(row.state), *shown)
    if len(rows) > 1:
        table.add_row("all", "", "", "", "", total_bill([*rows.values()]), style="bold")
    return table


def _done(row: StatusRow) -> str:
    done = f"{row.done}/{row.total}"
    if row.dataset_size and row.total < row.dataset_size:
        return f"{done} of {row.dataset_size:,}"
    return done


def repeats_table(groups: Mapping[str, RunScore]) -> Table:
    """Tabulate each group's mean score, and the standard deviation between its runs."""
    table = new_table(["repeats together"], ["runs", "score", "95% interval", "run sd"])
    for label, run in groups.items():
        unit = run.benchmark.unit
        spread = run.between_runs
        summary = Summary.of(run)
        figures = (str(summary.repeats), score_text(summary), span(summary.interval, unit))
        sd = "-" if spread is None else figure(spread, unit)
        table.add_row(RunName(label, tuple(groups)), *figures, sd)
    return table


def score_line(row: StatusRow) -> str:
    """Give one run's result in a line."""
    cost = f"Cost: {total_bill([row])}."
    if row.score is None:
        return f"There is no score, as the dataset has no answers. {cost}"
    line = f"Score: {_score_in_words(row)} on {scope(row.total, row.dataset_size or 0)}. {cost}"
    return f"{line} {truncation(row.truncated)}" if row.truncated else line


def pilot_line(row: StatusRow) -> str:
    return f"Over the pilot's {count(row.total, 'task')} alone: {_score_in_words(row)}."


def _score_in_words(row: StatusRow) -> str:
    score, interval = _score(row)
    score += f" {row.unit}" if row.unit and row.is_final else ""
    score += f" (95% interval {interval})" if row.interval else ""
    return score


def truncation(attempts: int) -> str:
    return f"{count(attempts, 'attempt')} truncated: a reply was cut off at the output cap."


def wrapped_table(folders: Sequence[Wrapped]) -> Table:
    """Tabulate folders of `proctor wrap`. Their scores are the wrapped programs' to give."""
    table = new_table(["wrapped", "state", "config"], ["calls", "score", "cost"])
    labels = tuple(one.label for one in folders)
    for one in folders:
        configs = Text(printable(", ".join(one.configs)))
        figures = (f"{one.spend.replies:,}", "-", bill_text(one.spend, Spend()))
        table.add_row(RunName(one.label, labels), state_cell(one.state), configs, *figures)
    return table


def total_bill(runs: Sequence[Summary | StatusRow]) -> str:
    """Format what the runs cost together, and what they paid beside that."""
    spend = Spend.total([run.spend for run in runs])
    grading = Spend.total([run.grading for run in runs])
    replaced = Spend.total([run.replaced for run in runs])
    text = bill_text(spend + Spend(lost_calls=grading.lost_calls), replaced)
    if grading.cost or grading.unpriced:
        text += f" + {total_cost(grading)} grading"
    return text


def bill_text(bill: Spend, replaced: Spend) -> str:
    """Format a bill, with the calls that were cut off, since those may be on it too."""
    calls = bill.lost_calls + replaced.lost_calls
    lost = f" + {count(calls, 'lost call')}" if calls else ""
    beside = f" + {total_cost(replaced)} replaced" if replaced != Spend() else ""
    return total_cost(bill) + lost + beside


def _score(row: StatusRow) -> tuple[str, str]:
    """Format the score and its interval. An unfinished run's score is marked as not final."""
    if row.score is None:
        return "-", "-"
    show = figure if row.is_final else provisional
    return show(row.score, row.unit), span(row.interval, row.unit)
