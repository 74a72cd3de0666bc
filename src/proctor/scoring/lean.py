"""Makes tasks' results small, since a command holds all of every run's at once."""

import json
import sys
from typing import Any, TypeVar

from proctor.core.results import TRUNCATED, AttemptResult, TaskResult

T = TypeVar("T")

MOST_SHARED = 4096
LONGEST_SHARED = 200

_NONE = TaskResult("", 0, [])
"""Its empty lists and dicts are shared, and never changed."""


class Slimmer:
    """Drops what only repricing needs, and has results share their small values that are equal."""

    def __init__(self) -> None:
        self._seen: dict[object, Any] = {}

    def slim(self, task: TaskResult) -> None:
        attempts = task.all_attempts
        for attempt in attempts:
            attempt.usages = ()
            attempt.tiers = ()
            if len(attempts) == 1:  # Ids are kept to tell apart attempts that share calls.
                attempt.request_ids = ()
            attempt.name = self._shared(attempt.name)
            attempt.reason = self._shared(attempt.reason)
            attempt.detail = self._shared(attempt.detail)
        task.facts = self._shared(task.facts)
        task.served_by = self._seen.setdefault((*task.served_by,), task.served_by)
        task.suspect = self._shared(task.suspect)
        task.parts = [part.copy() for part in task.parts].copy()  # A copy has no spare room.
        if not task.roles:
            task.roles = self._shared(task.roles)
        if not task.uncounted:
            task.uncounted = self._shared(task.uncounted)

    def _shared(self, value: T) -> T:
        known: T
        if value is None:
            return value
        if type(value) in (dict, list) and not value:
            known = self._seen.setdefault(type(value), value)
            return known
        try:
            key = json.dumps(value)
        except (TypeError, ValueError):  # It is a benchmark's own object.
            return value
        if key in self._seen and self._seen[key] == value:
            known = self._seen[key]
            return known
        if len(key) <= LONGEST_SHARED and len(self._seen) < MOST_SHARED:
            self._seen[key] = value
        return value


def totals_of(task: TaskResult) -> TaskResult:
    """Keep only a task's totals, which take a fifth of the memory of its attempts."""
    outcome = task.outcome
    attempts = [AttemptResult("", outcome, spend=task.spend)]
    if truncated := task.truncated:
        attempts += [AttemptResult("", outcome, TRUNCATED)] * truncated
    return TaskResult(
        sys.intern(task.id),
        task.score,
        [attempts],
        _NONE.uncounted,
        replaced=task.replaced,
        restarted=task.restarted,
        roles=task.roles or _NONE.roles,
        facts=_NONE.facts,
        complete=task.complete,
        served_by=_NONE.served_by,
        suspect=_NONE.suspect,
        grading=task.grading,
    )
