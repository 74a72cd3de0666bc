"""What a game shows after an action, and how that is written for a model."""

import base64
import functools
import zlib
from array import array
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, NonNegativeInt, ValidationError

from proctor.benchmarks.arc3.actions import CLICK, SIZE, Action, name_of
from proctor.core.errors import ProctorError

MOST_GRIDS = 7
LONGEST_TEXT = MOST_GRIDS * SIZE * (4 * SIZE + 3) + 1000
"""Characters in a view whose every cell has two digits."""
CHOICES = "You can play:"
LOST = "That try is lost, so the level has been reset."


class View(BaseModel, defer_build=True):
    """What `driver.py` prints."""

    action: Action | None
    """The action that led to this view, or None at the start."""
    state: Literal["NOT_FINISHED", "GAME_OVER", "WIN"]
    levels_completed: NonNegativeInt
    level_actions: list[NonNegativeInt]
    resets: int
    ignored: int
    """How many actions came after the win, or after a loss and before its reset."""
    available: list[int]
    checksum: int
    """A checksum of every settled grid so far."""
    packed: str

    @classmethod
    def read(cls, output: str) -> Self:
        try:
            return cls.model_validate_json(output.rstrip().rpartition("\n")[2])
        except ValidationError:
            raise ProctorError("The game gave no readable state. Get its files again.") from None

    @property
    def grids(self) -> list[list[bytes]]:
        """Evenly spaced grids of the animation, as rows. The last is the settled board."""
        cells = zlib.decompressobj().decompress(base64.b64decode(self.packed), MOST_GRIDS * SIZE**2)
        rows = [cells[start : start + SIZE] for start in range(0, len(cells), SIZE)]
        return [rows[start : start + SIZE] for start in range(0, len(rows), SIZE)]

    def text(self, *, is_new_level: bool) -> str:
        parts = [
            f"Grid {number}:\n" + "\n".join(map(_row_text, rows))
            for number, rows in enumerate(self.grids, 1)
        ]
        if is_new_level:
            parts.insert(-1, "A new level begins.")
        head = f"State: {self.state}\nLevels completed: {self.levels_completed}"
        return "\n\n".join([head, *parts])


def choices(available: Sequence[int]) -> str:
    click = f" x y (x is a column and y a row, each from 0 to {SIZE - 1})"
    lines = (f"- {name_of(number)}{click if number == CLICK else ''}" for number in available)
    return "\n".join([CHOICES, *lines])


def cells(row: bytes) -> list[int]:
    return array("b", row).tolist()


@functools.lru_cache(4096)
def _row_text(row: bytes) -> str:
    return f"  {cells(row)}"
