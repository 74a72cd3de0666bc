"""Reads a submission in any shape that the ARC Prize harness has written, however sparse."""

import math
import re
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from proctor.benchmarks.arc.dataset import MAX_SIDE, Grid
from proctor.benchmarks.arc.parser import parse_grid
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.record import Submission

_COLOURS = {cell: colour for colour in range(10) for cell in (colour, str(colour))}
_ATTEMPT = re.compile(r"attempt_([1-9]\d{0,5})")
_NOT_ARC = "Not an ARC submission, which lists the attempts at each test pair."


def key(number: int) -> str:
    return f"attempt_{number}"


def entries(saved: Submission) -> list[Json]:
    """Return the submission's entries, each as an object with `attempt_N` keys."""
    if saved is None:
        return []
    if not isinstance(saved, list):
        raise ProctorError(_NOT_ARC)
    return [*map(_entry, saved)]


def _entry(entry: Any) -> Json:
    if isinstance(entry, dict) and isinstance(entry.get("attempts"), list):
        entry = entry["attempts"]
    if isinstance(entry, list):
        entry = {key(number): attempt for number, attempt in enumerate(entry, 1)}
    if not entry:
        return {}
    found = attempts(entry).values() if isinstance(entry, dict) else ()
    if found and all(
        "answer" in attempt if isinstance(attempt, dict) else isinstance(attempt, list | str | None)
        for attempt in found
    ):
        return dict(entry)
    raise ProctorError(_NOT_ARC)


def attempts(entry: Json) -> dict[int, Any]:
    """Return the attempts by number: null, a bare answer, or an `answer` with `metadata`."""
    return {number: entry[name] for number, name in _numbered(tuple(entry))}


@lru_cache(64)
def _numbered(names: tuple[str, ...]) -> list[tuple[int, str]]:
    return sorted((int(match[1]), match[0]) for match in map(_ATTEMPT.fullmatch, names) if match)


def metadata(attempt: Any) -> Json:
    return section(attempt, "metadata")


def section(parent: Any, name: str) -> Json:
    child = parent.get(name) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}


def place(saved: Submission, pairs: int) -> tuple[list[Json], list[Json]]:
    """Return one entry for each test pair, and the entries that are left over.

    Old writers left out a pair that failed, so an entry's own `pair_index` counts before its
    position in the list.
    """
    placed: dict[int, Json] = {}
    left_over = []
    found = [(_claimed(entry, pairs), n, entry) for n, entry in enumerate(entries(saved))]
    for claimed, position, entry in sorted(found, key=lambda item: item[0] is None):
        index = position if claimed is None else claimed
        if index < pairs and index not in placed:
            placed[index] = entry
        elif any(attempt is not None for attempt in attempts(entry).values()):
            left_over.append(entry)
    return [placed.get(index, {}) for index in range(pairs)], left_over


def _claimed(entry: Json, pairs: int) -> int | None:
    indices = (metadata(attempt).get("pair_index") for attempt in attempts(entry).values())
    return next((index for index in indices if type(index) is int and 0 <= index < pairs), None)


def answer(attempt: Any) -> Any:
    """Return the stored answer, which may be no grid at all. Text goes through the parser."""
    stored = attempt["answer"] if isinstance(attempt, dict) else attempt
    return parse_grid(stored) if isinstance(stored, str) else stored


def as_grid(rows: Any) -> Grid | None:
    """Return the rows as a valid grid, or None. As in the ARC Prize harness, "1" counts as 1."""
    if not isinstance(rows, list) or not all(isinstance(row, list) for row in rows):
        return None
    widths = {len(row) for row in rows}
    if len(widths) != 1 or 0 in widths or max(len(rows), *widths) > MAX_SIDE:
        return None
    try:
        return [[_COLOURS[cell] for cell in row] for row in rows]
    except (KeyError, TypeError):
        return None


def said(details: Json, role: str) -> str | None:
    """Return the last message with that role."""
    choices = details.get("choices")
    for choice in reversed(choices) if isinstance(choices, list) else ():
        if (message := section(choice, "message")).get("role") == role:
            return text(message, "content")
    return None


def matches(given: Any, expected: Grid | None) -> bool:
    if expected is None or given == expected:
        return expected is not None
    return b'"' in to_json(given) and as_grid(given) == expected  # Colours may be written as text.


def text(parent: Json, key: str) -> str | None:
    return value if isinstance(value := parent.get(key), str) else None


def number(parent: Json, key: str) -> float | None:
    if key not in parent:
        return None
    try:
        value = float(parent[key])
    except (TypeError, ValueError, OverflowError):
        return None
    return value if math.isfinite(value) else None


def tokens(parent: Json, key: str) -> int:
    value = parent.get(key, 0)
    return value if type(value) is int and 0 <= value < 2**53 else int(number(parent, key) or 0)
