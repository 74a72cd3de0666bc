"""Leaderboards, with the same cells in a terminal, in Markdown and on the page.

Runs share a leaderboard only if they are on the same tasks of one benchmark and dataset.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, get_args

from rich.console import Group
from rich.table import Table
from rich.text import Text

from proctor.core.errors import count, printable, some
from proctor.core.options import flag_of
from proctor.core.replies import Ending
from proctor.core.results import Outcome
from proctor.core.units import duration, figure, span, spent, total_cost, words
from proctor.report.breakdown import Breakdown, breakdowns
from proctor.report.summary import costs_beside, notes
from proctor.report.tables import OUTCOME_STYLES, new_table, scope, score_text
from proctor.scoring.card import told_apart
from proctor.scoring.repeats import Repeats, are_repeats
from proctor.scoring.run_score import RunScore
from proctor.scoring.summary import Summary
from proctor.store.wrapped import Wrapped

FAILURES = [outcome for outcome in OUTCOME_STYLES if outcome is not Outcome.SOLVED]
OCCASIONAL = ("run sd", "answered", "truncated")

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


@dataclass(frozen=True, eq=False)
class LeaderboardRow:
    """A run on a leaderboard."""

    label: str
    """Its path from the root, which no other run has."""
    config: str
    dataset: str
    run: RunScore
    live: bool = False
    repeats: tuple["LeaderboardRow", ...] = ()
    """Each repeat's own row, if `run` is a group of repeats."""

    @cached_property
    def summary(self) -> Summary:
        return Summary.of(self.run)

    @property
    def is_complete(self) -> bool:
        return self.summary.is_final

    @property
    def cost_per_task(self) -> float | None:
        return self.summary.cost_per_task

    @property
    def outcomes(self) -> Counter[Outcome]:
        return self.summary.outcomes

    @cached_property
    def strategy(self) -> str:
        return strategy(self.run)

    @cached_property
    def notes(self) -> list[str]:
        run = self.run
        found = list(notes(self.run))
        chosen = run.manifest and run.manifest.selection
        if chosen and len(chosen) < len(run.tasks) and run.unsettled and not run.stopped_early:
            found.append(
                f"It was last run on {len(chosen):,} of the {len(run.tasks):,} tasks. To rank on "
                "those alone, give the flags that chose them. "
                f"For a pilot, those are --limit {len(chosen)} --shuffle."
            )
        if run.grading.replies:
            found.append(f"Grading cost a further {total_cost(run.grading)} in all.")
        found += costs_beside(run)
        if run.problems:  # Only count them: they name paths, which must not be published.
            found.append(f"{count(len(run.problems), 'problem')} with its files.")
        return found


@dataclass(frozen=True)
class Board:
    title: str
    entries: list[LeaderboardRow]
    """Best first."""

    @property
    def unit(self) -> str | None:
        return self.entries[0].run.benchmark.unit

    @cached_property
    def ids(self) -> list[str]:
        return [task.id for task in self.entries[0].run.tasks]

    @property
    def scope(self) -> str:
        return scope(len(self.ids), self.entries[0].run.dataset_size)

    @cached_property
    def breakdowns(self) -> list[Breakdown]:
        return [*breakdowns({self.full_name(entry): entry.run for entry in self.entries})]

    @property
    def caveat(self) -> str:
        return caveat(entry.run for entry in self.entries)

    @cached_property
    def columns(self) -> list[str]:
        """The columns of `cells`, leaving out an OCCASIONAL one if no run has a figure for it."""
        rows = [*map(cells, self.entries)]
        return [n for n in rows[0] if n not in OCCASIONAL or any(row[n] != "-" for row in rows)]

    def name(self, entry: LeaderboardRow) -> str:
        """Return the config's name, with the run's folder if two runs would have the same name."""
        own = (entry.config, entry.strategy)
        twins = [other.label for other in self.entries if (other.config, other.strategy) == own]
        return told_apart(entry.config, entry.label, twins)

    def full_name(self, entry: LeaderboardRow) -> str:
        return self.name(entry) + (f" ({entry.strategy})" if entry.strategy else "")

    @cached_property
    def frontier(self) -> list[LeaderboardRow]:
        """The complete runs on the Pareto frontier of cost and score, cheapest first."""
        priced = [e for e in self.entries if e.is_complete and e.cost_per_task is not None]
        best: list[LeaderboardRow] = []
        for entry in sorted(priced, key=lambda e: (_point(e).cost, -_point(e).score)):
            point = _point(entry)
            if not best or point.score > _point(best[-1]).score or point == _point(best[-1]):
                best.append(entry)
        return best


@dataclass
class Found:
    """What a folder of runs holds."""

    boards: list[Board] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    """Paths with JSON files that record no dataset and match none of --datasets."""
    wrapped: list[Wrapped] = field(default_factory=list)
    """The folders of `proctor wrap`, which have a cost and no score."""

    @property
    def hint(self) -> str:
        if not self.unmatched:
            return ""
        return (
            f"Passed over {count(len(self.unmatched), 'place')} with JSON files of no known "
            f"dataset: {some(self.unmatched)}. For runs by other tools, give --datasets NAME=PATH."
        )


def groups(entries: Iterable[LeaderboardRow]) -> list[tuple[LeaderboardRow, ...]]:
    """Put together the runs that repeat each other. Any other run is alone in its group."""
    found: list[list[LeaderboardRow]] = []
    for entry in sorted(entries, key=lambda entry: entry.run.repeat or 0):
        if group := next((one for one in found if are_repeats(one[0].run, entry.run)), None):
            group.append(entry)
        else:
            found.append([entry])
    return [*map(tuple, found)]


def joined(group: tuple[LeaderboardRow, ...]) -> LeaderboardRow:
    first, *others = group
    if not others:
        return first
    label = f"{first.label}..{others[-1].run.repeat}"
    run = Repeats.of([entry.run for entry in group])
    live = any(entry.live for entry in group)
    return replace(first, label=label, run=run, live=live, repeats=group)


def boards(entries: Iterable[LeaderboardRow]) -> list[Board]:
    """Group runs into leaderboards. Whole datasets come first, then those with the most runs."""
    alike: dict[tuple[str, Path, tuple[str, ...]], list[LeaderboardRow]] = defaultdict(list)
    for entry in entries:
        run = entry.run
        ids = tuple(task.id for task in run.tasks)
        alike[run.benchmark.name, run.dataset.path.resolve(), ids].append(entry)
    found = []
    titles = Counter[str]()
    for group in sorted(alike.values(), key=_board_order):
        benchmark = group[0].run.benchmark.name
        dataset = Counter(entry.dataset for entry in group).most_common(1)[0][0]
        title = benchmark.upper() + (f": {dataset}" if dataset.lower() != benchmark.lower() else "")
        title = printable(title)  # A path's bytes need not be text in this locale.
        titles[title] += 1
        title += f" ({titles[title]})" if titles[title] > 1 else ""
        found.append(Board(title, sorted(group, key=lambda e: (-e.run.mean, e.label))))
    return found


def _board_order(entries: list[LeaderboardRow]) -> tuple[bool, int, str, Path]:
    run = entries[0].run
    is_part = len(run.tasks) < run.dataset_size
    return is_part, -len(entries), run.benchmark.name, run.dataset.path.resolve()


def strategy(run: RunScore) -> str:
    return ", ".join(run.labels)


def caveat(runs: Iterable[RunScore]) -> str:
    """Name the options that differ between the runs, unless the runs' labels show them."""
    first, *others = (run.benchmark.options for run in runs)
    flags = {name: flag_of(field) for name, field in type(first).model_fields.items()}
    names = ", ".join(
        name
        for name, value in first
        if not (flags[name].label or flags[name].quiet)
        and any(getattr(other, name, value) != value for other in others)
    )
    return f"The runs also differ in these options: {names}." if names else ""


def withhold_reasons(found: Iterable[Board]) -> None:
    """Remove the attempts' error messages, which may quote a task."""
    for task in (task for board in found for entry in board.entries for task in entry.run.tasks):
        for attempt in task.all_attempts:
            attempt.reason = attempt.reason if attempt.reason in get_args(Ending) else None


class _Point(NamedTuple):
    cost: float
    score: float


def _point(entry: LeaderboardRow) -> _Point:
    """Place a run on the plot. Equal means of unequal numbers of floats differ until rounded."""
    return _Point(round(entry.cost_per_task or 0, 10), round(entry.run.mean, 10))


def cells(entry: LeaderboardRow) -> dict[str, str]:
    run = entry.run
    summary = entry.summary
    spend = summary.spend
    unit = summary.unit
    cost = summary.per_task(spend.cost)
    tokens = summary.per_task(spend.total_tokens)
    seconds = summary.per_task(spend.duration)
    spread = run.between_runs
    answered = None if entry.is_complete else run.answered_mean
    figures = {
        "score": score_text(summary),
        "95% interval": span(summary.interval, unit),
        "run sd": "-" if spread is None else figure(spread, unit),
        "answered": "-" if answered is None else f"{figure(answered, unit)} of {len(run.answered)}",
        "cost/task": "-" if cost is None else spent(cost, spend.unpriced, spend.replies),
        "tokens/task": f"{tokens:,.0f}" if tokens else "-",
        "time/task": duration(seconds) if seconds else "-",
        "done": f"{summary.done}/{summary.to_do}",
    }
    failures = {words(outcome): str(entry.outcomes[outcome]) for outcome in FAILURES}
    return figures | failures | {"truncated": str(summary.truncated or "-")}


def heading(board: Board) -> str:
    return f"{board.title}, {board.scope}" + (f", mean {board.unit}" if board.unit else "")


def leaderboard(board: Board, width: int) -> Group:
    """Draw a leaderboard for a terminal, as several tables if one would squeeze the names."""
    rows = [*map(cells, board.entries)]
    longest = max(len(board.full_name(entry)) for entry in board.entries)
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) + 2 for name in board.columns}
    if longest + sum(widths.values()) > width:  # First drop the columns that are all empty.
        empty = [n for n in board.columns[2:] if all(row[n] in ("0", "-") for row in rows)]
        widths = {name: needed for name, needed in widths.items() if name not in empty}
    parts = list[list[str]]()
    left = 0
    for column, needed in widths.items():
        if needed > left:
            parts.append([])
            left = width - min(longest + 1, width * 2 // 5)
        parts[-1].append(column)
        left -= needed
    tables = (drawn for part in parts for drawn in (Text(), _table(board, part)))
    below = (Text("\n".join(["", *table.lines()])) for table in board.breakdowns)
    return Group(Text(printable(heading(board)), "bold"), *tables, *below)


def _table(board: Board, columns: Sequence[str]) -> Table:
    table = new_table(["run"], columns)
    for entry in board.entries:
        row = cells(entry)
        table.add_row(Text(printable(board.full_name(entry))), *(row[name] for name in columns))
    return table


def markdown(boards: Sequence[Board]) -> str:
    return "\n".join(line for board in boards for line in _markdown(board))


def _markdown(board: Board) -> Iterator[str]:
    columns = board.columns
    yield f"## {escaped(heading(board))}\n"
    yield f"| run | {' | '.join(columns)} |"
    yield "|---|" + "--:|" * len(columns)
    for entry in board.entries:
        own = cells(entry)
        row = (board.full_name(entry), *(own[name].replace(">=", "≥") for name in columns))
        yield f"| {' | '.join(map(escaped, row))} |"
    yield ""
    for table in board.breakdowns:
        yield from _markdown_breakdown(table)
    if board.caveat:
        yield f"{escaped(board.caveat)}\n"
    if noted := [entry for entry in board.entries if entry.notes]:
        yield from (f"- **{escaped(board.full_name(e))}**: {escaped(*e.notes)}" for e in noted)
        yield ""


def _markdown_breakdown(table: Breakdown) -> Iterator[str]:
    yield f"| {' | '.join(map(_escaped_heading, table.headings))} |"
    yield "|" + "---|" * table.names + "--:|" * (len(table.headings) - table.names)
    for row in table.rows:
        figures = [text.replace(">=", "≥") for text in row[table.names :]]
        yield f"| {' | '.join(map(escaped, row[: table.names] + figures))} |"
    yield ""


def _escaped_heading(text: str) -> str:
    return text if re.fullmatch(r"pass@\d+", text) else escaped(text)


def escaped(*texts: str) -> str:
    """Join texts into one line of Markdown in which nothing is markup."""
    sentences = (text if len(texts) == 1 else f"{text.removesuffix('.')}." for text in texts)
    return _MARKUP.sub(r"\\\g<0>", " ".join(printable(" ".join(sentences)).split()))
