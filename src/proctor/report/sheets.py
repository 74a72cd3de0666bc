"""Leaderboards as CSV and JSON. What is unknown is empty or null, never zero."""

import contextlib
import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from proctor.config.plugins import own_code
from proctor.core.errors import ProctorError, printable
from proctor.core.files import Json
from proctor.core.record import Record, is_grading
from proctor.core.results import AttemptResult, Spend, TaskResult
from proctor.core.scopes import scopes_of
from proctor.core.version import __version__
from proctor.report.breakdown import flat_figures, group_figures
from proctor.report.leaderboard import Board, LeaderboardRow
from proctor.report.tables import OUTCOME_STYLES
from proctor.scoring.provenance import provenance
from proctor.scoring.run_score import RunScore

_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
"""The characters that start a formula, and their full-width forms, which some programs accept."""
_LONGEST_CELL = 32_000
"""Excel spills a cell of more than 32,767 UTF-16 units into the next row."""


def runs_csv(boards: Sequence[Board]) -> str:
    return _csv([_run(board, e) | flat_figures(e.run) for board in boards for e in board.entries])


def attempts_csv(boards: Sequence[Board], *, with_replies: bool = False) -> str:
    entries = (one for board in boards for e in board.entries for one in e.repeats or [e])
    rows = [
        _names(e) | row | {"repeat": e.run.repeat}
        for e in entries
        for task in e.run.tasks
        for row in (attempts_with_replies(e.run, task) if with_replies else attempt_rows(task))
    ]
    return _csv(rows)


def as_json(boards: Sequence[Board]) -> Json:
    listed = [
        {
            "title": board.title,
            "caveat": board.caveat,
            "runs": [_run(board, e) | _more(board, e) for e in board.entries],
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
    run = entry.run
    summary = entry.summary
    spend = summary.spend
    low, high = summary.interval or (None, None)
    return _names(entry) | {
        "score": summary.score,
        "unit": board.unit or "share",
        "interval_low": low,
        "interval_high": high,
        "tasks": summary.tasks,
        "dataset_tasks": summary.dataset_tasks,
        "tasks_run": summary.tasks_run,
        "complete": entry.is_complete,
        **{outcome.value: entry.outcomes[outcome] for outcome in OUTCOME_STYLES},
        "cost_per_task": entry.cost_per_task,
        "total_cost": spend.whole_cost,
        "known_cost": spend.known_cost,
        "replies_with_unknown_cost": spend.unpriced,
        "lost_calls": summary.lost_calls,
        "tokens_per_task": summary.per_task(spend.total_tokens) or None,
        "seconds_per_task": summary.per_task(spend.duration) or None,
        "on_frontier": entry in board.frontier,
        "stopped_early": run.stopped_early,
        "answered_tasks": len(run.answered),
        "answered_score": run.answered_mean,
        "repeats": len(run.runs),
        "run_sd": run.between_runs,
        "run_min": min(one.mean for one in run.runs),
        "run_max": max(one.mean for one in run.runs),
        "grading_cost": summary.grading.known_cost,
        "truncated_attempts": summary.truncated,
        "replaced_cost": summary.replaced.known_cost,
        "restarted_attempts": run.restarted,
        "done": summary.done,
        "running": summary.is_live,
    }


def _more(board: Board, entry: LeaderboardRow) -> Json:
    return {
        "figures": entry.run.totals.figures,
        "over_samples": entry.run.sampling,
        **group_figures(entry.run),
        "notes": entry.notes,
        "cost_by_role": {role: spend.known_cost for role, spend in entry.run.roles.items()},
        "provenance": provenance(entry.run),
        "task_results": {task.id: _task_result(entry, task) for task in entry.run.tasks},
        "each_repeat": [
            {"repeat": one.run.repeat} | _run(board, one) | _more(board, one)
            for one in entry.repeats
        ],
    }


def _task_result(entry: LeaderboardRow, task: TaskResult) -> Json:
    """Return a task's share of the run's score and cost, and with repeats what the grid shows."""
    figures: Json = {"score": task.score, "outcome": task.outcome, "cost": task.spend.whole_cost}
    if entry.repeats and (mean := entry.run.task_means.get(task.id)):
        figures["mean_of_finished"] = {
            "repeats": mean.repeats,
            "score": mean.score,
            "outcome": mean.outcome,
            "cost": None if mean.unpriced else mean.cost,
        }
    return figures


def attempts_with_replies(run: RunScore, task: TaskResult) -> Iterator[Json]:
    """Add each attempt's answer and last reply to `attempt_rows`."""
    benchmark = run.benchmark
    record = Record()
    with contextlib.suppress(ProctorError):  # The scorer has reported the file.
        record = run.record(run.dataset.load(task.id))
    said = {n: c.reply for n, c in record.calls.items() if c.reply and not is_grading(n)}
    by_id = {reply.request_id: reply for reply in said.values() if reply.request_id}
    by_scope = defaultdict(list)
    for name, reply in said.items():
        for scope in scopes_of(name):
            by_scope[scope].append(reply)
    attempts = task.all_attempts
    for row, attempt in zip_longest(attempt_rows(task), attempts):
        answer = None
        replies = []
        if attempt and (result := record.results.get(attempt.name)) is not None:
            with own_code():
                answer = benchmark.answer_key(result)
        if attempt:  # Attempts that share calls have them under another name.
            shared = [by_id[one] for one in attempt.request_ids if one in by_id]
            if len(attempts) == 1:
                shared = [*said.values()]
            replies = by_scope.get(attempt.name) or shared
        last = max(reversed(replies), key=lambda r: (not r.role, r.ended), default=None)
        yield row | {"answer": answer, "reply": last and last.text}


def question_cells(run: RunScore, task_id: str) -> Json:
    """Return a task's `question`, and the dataset's answer as `expected`."""
    try:
        task = run.dataset.load(task_id)
    except ProctorError:  # The scorer has reported it.
        return {"question": None, "expected": None}
    question = _member(task.problem, "question", "text")
    return {"question": _plain(question), "expected": _plain(_member(task.answer, "answer"))}


def _member(value: Any, *names: str) -> Any:
    """Return the value's first key or attribute of these names, or else the value itself."""
    for name in names:
        if isinstance(value, Mapping) and name in value:
            return value[name]
        if hasattr(value, name):
            return getattr(value, name)
    return value


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | list | tuple | dict):
        return value
    return str(value)


def with_columns(row: Json, columns: Mapping[str, Any]) -> Json:
    """Add a task's own columns to a row. One whose name is taken gets the prefix `column_`."""
    row = dict(row)
    for name, value in columns.items():
        free = name
        while free in row or (free != name and free in columns):
            free = f"column_{free}"
        row[free] = value
    return row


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
    if task.unanswered != Spend():
        yield _attempt(task, AttemptResult("unsaved", task.outcome, None, task.unanswered), False)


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
    names = [*dict.fromkeys(name for row in rows for name in row)]
    writer.writerow(map(_as_cell, names))
    writer.writerows([_as_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _as_cell(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Cut it to fit."""
    if not isinstance(cell, str | list | dict):
        return cell
    text = cell if isinstance(cell, str) else json.dumps(cell, separators=(",", ":"))
    text = ("'" if text.lstrip().startswith(_FORMULA) else "") + printable(text)
    if len(units := text.encode("utf-16-le", "backslashreplace")) <= 2 * _LONGEST_CELL:
        return text
    ends = (
        end.decode("utf-16-le", "ignore") for end in (units[:_LONGEST_CELL], units[-_LONGEST_CELL:])
    )
    return "[... cut to fit a cell ...]".join(ends)
