"""Leaderboards for programs: CSV and JSON. What is unknown is empty or null, never zero."""

import csv
import io
from collections.abc import Iterator, Sequence

from proctor import __version__
from proctor.core.errors import printable
from proctor.core.files import Json
from proctor.core.results import AttemptResult, Spend, TaskResult
from proctor.report.leaderboard import Board, LeaderboardRow
from proctor.report.provenance import provenance
from proctor.report.tables import OUTCOME_STYLES

_FORMULA = ("=", "+", "-", "@")


def runs_csv(boards: Sequence[Board]) -> str:
    return _csv([_run(board, entry) for board in boards for entry in board.entries])


def attempts_csv(boards: Sequence[Board]) -> str:
    entries = (entry for board in boards for entry in board.entries)
    return _csv(
        [_names(e) | row for e in entries for task in e.run.tasks for row in attempt_rows(task)]
    )


def as_json(boards: Sequence[Board]) -> Json:
    listed = [
        {
            "title": board.title,
            "caveat": board.caveat,
            "runs": [_run(board, e) | _more(e) for e in board.entries],
        }
        for board in boards
    ]
    return {"proctor_version": __version__, "boards": listed}


def _names(entry: LeaderboardRow) -> Json:
    return {
        "benchmark": entry.run.benchmark.name,
        "dataset": entry.dataset,
        "run": entry.label,
        "config": entry.config,
        "strategy": entry.strategy,
    }


def _run(board: Board, entry: LeaderboardRow) -> Json:
    run, spend = entry.run, entry.run.spend
    low, high = run.interval or (None, None)
    return _names(entry) | {
        "score": run.mean,
        "unit": board.unit or "share",
        "interval_low": low,
        "interval_high": high,
        "tasks": len(run.tasks),
        "dataset_tasks": len(run.dataset.ids),
        "tasks_run": run.tasks_run,
        "complete": entry.is_complete,
        **{outcome.value: entry.outcomes[outcome] for outcome in OUTCOME_STYLES},
        "cost_per_task": entry.cost_per_task,
        "total_cost": spend.whole_cost,
        "known_cost": spend.known_cost,
        "replies_with_unknown_cost": spend.unpriced,
        "lost_calls": spend.lost_calls,
        "tokens_per_task": entry.per_task(spend.total_tokens) or None,
        "seconds_per_task": entry.per_task(spend.duration) or None,
        "on_frontier": entry in board.frontier,
        "stopped_early": run.stopped_early,
    }


def _more(entry: LeaderboardRow) -> Json:
    return {
        "figures": entry.run.totals.figures,
        "notes": entry.notes,
        "provenance": provenance(entry.run),
        "task_results": {
            task.id: {"score": task.score, "outcome": task.outcome, "cost": task.spend.whole_cost}
            for task in entry.run.tasks
        },
    }


def task_row(task: TaskResult) -> Json:
    spend = task.spend
    row: Json = {"task": task.id, "score": task.score, "outcome": task.outcome.value}
    row |= {"replies": spend.replies, "cost": spend.whole_cost, "seconds": spend.duration or None}
    row["total_tokens"] = spend.total_tokens or None
    return row | {k: v for k, v in task.facts.items() if not isinstance(v, list | dict)}


def attempt_rows(task: TaskResult) -> Iterator[Json]:
    """Yield a row for each attempt, and one for unsaved replies so that the costs add up."""
    for counted, attempts in ((True, task.attempts), (False, task.uncounted)):
        yield from (_attempt(task, attempt, counted) for attempt in attempts)
    if task.unsaved != Spend():
        yield _attempt(task, AttemptResult("unsaved", task.outcome, None, task.unsaved), False)


def _attempt(task: TaskResult, attempt: AttemptResult, counted: bool) -> Json:
    spend = attempt.spend
    kinds = ("prompt_tokens", "reasoning_tokens", "output_tokens", "total_tokens")
    return {
        "task": task.id,
        "task_score": task.score,
        "attempt": attempt.name,
        "counted": counted,
        "outcome": attempt.outcome.value,
        "reason": attempt.reason,
        "replies": spend.replies,
        "cost": spend.whole_cost if spend.replies or spend.cost else None,
        **{kind: getattr(spend, kind) if spend.total_tokens else None for kind in kinds},
        "seconds": spend.duration or None,
    }


def _csv(rows: list[Json]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(rows[0] if rows else ())
    writer.writerows(map(_escape_formula, row.values()) for row in rows)
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    return ("'" if cell.lstrip().startswith(_FORMULA) else "") + printable(cell)
