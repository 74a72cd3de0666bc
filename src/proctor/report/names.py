"""Shortens runs' names for a narrow table, without making two of them look alike."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.text import Text

from proctor.core.errors import printable

_WORD = re.compile(r"[/,:=_ -]?[^/,:=_ -]*")


@dataclass(frozen=True)
class RunName:
    """A table's cell that fits the name to whatever width its column gets."""

    name: str
    among: tuple[str, ...]

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(1, cell_len(printable(self.name)))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(shortened(self.among, options.max_width)[self.name])


@lru_cache(16)
def shortened(names: tuple[str, ...], room: int) -> dict[str, str]:
    """Leave out words until each name fits, keeping the words that tell the names apart."""
    words = {name: tuple(filter(None, _WORD.findall(printable(name)))) for name in names}
    following: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)
    for own in words.values():
        for n in range(len(own) + 1):
            following[own[:n]].add(own[n : n + 1])
    shown = {}
    for name, own in words.items():
        kept = [n for n in range(len(own)) if not n or len(following[own[:n]]) > 1]
        shown[name] = _fitted(own, kept, room)
    return shown if len({*shown.values()}) == len(shown) else {n: printable(n) for n in names}


def _fitted(words: tuple[str, ...], kept: list[int], room: int) -> str:
    """Drop words until the name fits. A word before a kept one, as in `repeat-2`, goes last."""
    parts = [*words]
    spare = [n for n in reversed(range(len(words))) if n not in kept]
    spare.sort(key=lambda n: n + 1 in kept)
    while cell_len(text := re.sub("\0+[,:_ -]?", "..", "".join(parts))) > room and spare:
        parts[spare.pop(0)] = "\0"
    return text
