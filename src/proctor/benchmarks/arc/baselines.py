"""Baselines that need no model. Like a model, they see the prompt and nothing else.

The search baseline tries small programs. A program cuts the grid down (up to two steps), turns it,
enlarges it and recolours it, in that order, and may leave out any stage. Colour 0 is background.
"""

import asyncio
import functools
import json
import random
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from proctor.benchmarks.arc.dataset import Grid
from proctor.config.models import ModelConfig
from proctor.core.files import Json
from proctor.core.replies import Completion, Message, Usage
from proctor.providers.base import Request

_ROW = r"\[\d(?:, \d)*\]"
_GRID = re.compile(rf"\[{_ROW}(?:, {_ROW})*\]")
_EXAMPLE = re.compile(rf"INPUT: \n\n({_GRID.pattern})\n\nOUTPUT: \n\n({_GRID.pattern})")

_Step = Callable[[Grid], Grid]  # returns [] where it does not apply


class Baseline(ABC):
    operation = "baseline.answer"

    def __init__(self, config: ModelConfig) -> None:
        self._model = config.model_name

    @abstractmethod
    async def answer(self, prompt: str) -> Grid | None: ...

    def payload(self, messages: Sequence[Message]) -> Json:
        return {"model": self._model, "messages": [message.plain for message in messages]}

    async def complete(self, request: Request) -> tuple[Completion, Json]:
        await request.on_send()
        grid = await self.answer(request.messages[-1].content)
        text = json.dumps(grid) if grid else "This prompt holds no grid puzzle."
        return Completion(text=text, finish_reason="stop", usage=Usage()), {"text": text}

    async def aclose(self) -> None:  # noqa: B027
        """There is no connection to close."""


class RandomBaseline(Baseline):
    """Answers with random colours, in the shape of the test input."""

    async def answer(self, prompt: str) -> Grid:
        return [[random.randrange(10) for _ in row] for row in _test_input(prompt)]


class SearchBaseline(Baseline):
    """Applies the shortest program that fits the examples. If none fits, it copies the input."""

    async def answer(self, prompt: str) -> Grid:
        return await asyncio.to_thread(_search, prompt)


@functools.lru_cache(maxsize=1024)
def _search(prompt: str) -> Grid:
    train = [(json.loads(given), json.loads(wanted)) for given, wanted in _EXAMPLE.findall(prompt)]
    test = _test_input(prompt)
    return (solve(train, test) if train and test else None) or test


def _test_input(prompt: str) -> Grid:
    """Return the largest grid outside the examples. A template may show a small one too."""
    grid: Grid = json.loads(max(_GRID.findall(_EXAMPLE.sub("", prompt)), key=len, default="[]"))
    return grid


def solve(train: Sequence[tuple[Grid, Grid]], test_input: Grid) -> Grid | None:
    """Apply the shortest program that fits every training pair, or return None if none does."""
    grids = [test_input, *(grid for pair in train for grid in pair)]
    if not train or not all(len(set(map(len, grid))) == 1 and grid[0] for grid in grids):
        return None
    fits = []
    for steps in _programs(*min(train, key=lambda pair: _area(pair[0]))):
        colours = _fit_colours(steps, train)
        if colours is not None and (result := _run(steps, test_input)):
            recolours = any(old != new for old, new in colours.items())
            answer = [[colours.get(cell, cell) for cell in row] for row in result]
            fits.append(((len(steps) + recolours, recolours), answer))
    return min(fits, key=lambda fit: fit[0])[1] if fits else None


def _programs(given: Grid, wanted: Grid) -> Iterator[list[_Step]]:
    """Yield the programs that turn one example's input into its output, colours aside."""
    for cuts, piece in _pieces(given, _area(wanted)):
        if _area(wanted) % _area(piece):
            continue  # no turn or enlargement can reach the right area
        for turn in [[], *([step] for step in _TURNS)]:
            turned = _run(turn, piece)
            for growth in _enlargements(turned, wanted):
                if _fit_colours(growth, [(turned, wanted)]) is not None:
                    yield [*cuts, *turn, *growth]


def _pieces(grid: Grid, wanted_area: int) -> Iterator[tuple[list[_Step], Grid]]:
    yield [], grid
    for first in [*_CUTS, *_OBJECT_CROPS]:  # Finding objects is slow, so only a first cut does it.
        if piece := first(grid):
            yield [first], piece
        if _area(piece) > wanted_area:
            yield from (([first, second], part) for second in _CUTS if (part := second(piece)))


def _enlargements(grid: Grid, wanted: Grid) -> list[list[_Step]]:
    down, spare_rows = divmod(len(wanted), len(grid))
    across, spare_columns = divmod(len(wanted[0]), len(grid[0]))
    if spare_rows or spare_columns:
        return []
    if down == across == 1:
        return [[]]
    ways = [(_stretch, _stretch), *((a, b) for a in (_tile, _mirror) for b in (_tile, _mirror))]
    return [[_both(partial(a, down), _sideways(partial(b, across)))] for a, b in ways]


def _fit_colours(steps: list[_Step], pairs: Sequence[tuple[Grid, Grid]]) -> dict[int, int] | None:
    colours: dict[int, int] = {}
    for given, wanted in pairs:
        result = _run(steps, given)
        if len(result) != len(wanted) or len(result[0]) != len(wanted[0]):
            return None
        for row, wanted_row in zip(result, wanted, strict=True):
            for old, new in zip(row, wanted_row, strict=True):
                if colours.setdefault(old, new) != new:
                    return None
    return colours


def _area(grid: Grid) -> int:
    return sum(map(len, grid))


def _run(steps: list[_Step], grid: Grid) -> Grid:
    for step in steps:
        grid = step(grid)
    return grid


def _both(first: _Step, second: _Step) -> _Step:
    return lambda grid: second(first(grid))


def _sideways(step: _Step) -> _Step:
    """Make a step that works on rows work on columns."""
    return lambda grid: _transpose(step(_transpose(grid)))


def _transpose(grid: Grid) -> Grid:
    return list(map(list, zip(*grid, strict=True)))


def _flip(grid: Grid) -> Grid:
    return grid[::-1]


def _stretch(times: int, grid: Grid) -> Grid:
    return [row for row in grid for _ in range(times)]


def _tile(times: int, grid: Grid) -> Grid:
    return grid * times


def _mirror(times: int, grid: Grid) -> Grid:
    return ((grid + _flip(grid)) * times)[: len(grid) * times]


def _top(grid: Grid) -> Grid:
    return grid[: len(grid) // 2]


def _bottom(grid: Grid) -> Grid:
    return grid[(len(grid) + 1) // 2 :]  # an odd middle row is a divider, in neither half


def _overlay(merge: Callable[[int, int], int], grid: Grid) -> Grid:
    return [list(map(merge, a, b)) for a, b in zip(_top(grid), _bottom(grid), strict=True)]


def _trim(grid: Grid) -> Grid:
    filled = [y for y, row in enumerate(grid) if any(row)]
    return grid[filled[0] : filled[-1] + 1] if filled else []


def _crop_to_object(grid: Grid, *, largest: bool) -> Grid:
    cells = {(y, x) for y, row in enumerate(grid) for x, cell in enumerate(row) if cell}
    objects = []
    while cells:
        found = [cells.pop()]
        for y, x in found:  # The list grows during the loop, which makes this a flood fill.
            touching = cells & {(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)}
            cells -= touching
            found += touching
        objects.append(found)
    if not objects:
        return []
    ys, xs = zip(*(max if largest else min)(objects, key=len), strict=True)
    return [row[min(xs) : max(xs) + 1] for row in grid[min(ys) : max(ys) + 1]]


_FLIPS = [_flip, _sideways(_flip), _both(_flip, _sideways(_flip))]
_TURNS = [*_FLIPS, _transpose, *(_both(_transpose, flip) for flip in _FLIPS)]
_HALVES: list[_Step] = [
    _top,
    _bottom,
    partial(_overlay, lambda a, b: a or b),
    partial(_overlay, lambda a, b: b or a),
    partial(_overlay, lambda a, b: a and b),
    partial(_overlay, lambda a, b: 0 if a and b else a or b),
]
_CUTS = [_both(_trim, _sideways(_trim)), *_HALVES, *map(_sideways, _HALVES)]
_OBJECT_CROPS: list[_Step] = [partial(_crop_to_object, largest=flag) for flag in (True, False)]
