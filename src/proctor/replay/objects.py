"""Notices a step or tool that changes the objects which it holds, as a replay would not."""

import functools
import inspect
import itertools
import operator
from collections import deque
from collections.abc import Collection, Iterable
from types import FunctionType, ModuleType, SimpleNamespace

from proctor.core.benchmark import Eval
from proctor.core.code import enclosed, is_users

MOST_OBJECTS = 100_000
"""How far a snapshot goes. What lies deeper in a large object is not compared."""

_CONTAINERS = (list, tuple, set, deque)
_PLAIN = {str, bytes, int, float, bool, type(None)}


class Snapshot:
    """The contents of all that a function holds through its closure, its instance or `partial`."""

    def __init__(self, function: object) -> None:
        self._layers: list[_Layer] = []
        seen: set[int] = set()
        found = [function]
        room = MOST_OBJECTS
        while found and room > 0:
            holders = {id(v): v for v in found if type(v) not in _PLAIN and id(v) not in seen}
            seen.update(holders)
            self._layers.append(_Layer(holders.values(), room))
            found = self._layers[-1].contents
            room -= len(found)

    def has_changed(self) -> bool:
        return any(layer.has_changed() for layer in self._layers)


class _Layer:
    """The objects at one depth. They are sorted by kind, so that each kind is read in one call."""

    def __init__(self, holders: Iterable[object], room: int) -> None:
        self._room = room
        self._dicts: list[dict[object, object]] = []
        self._collections: list[Collection[object]] = []
        self._others: list[object] = []
        for holder in holders:
            if isinstance(holder, dict):
                self._dicts.append(holder)
            elif isinstance(holder, _CONTAINERS):
                self._collections.append(holder)
            else:
                self._others.append(holder)
        self.contents = self._read()
        self._sizes = self._measure()

    def has_changed(self) -> bool:
        now = self._read()
        if len(now) != len(self.contents) or self._measure() != self._sizes:
            return True
        return not all(map(operator.is_, now, self.contents))

    def _read(self) -> list[object]:
        kinds: list[Iterable[Iterable[object]]] = [self._dicts, map(dict.values, self._dicts)]
        kinds += [self._collections, map(_inside, self._others)]
        contents: list[object] = []
        for kind in kinds:
            contents += itertools.islice(itertools.chain.from_iterable(kind), self._room)
        return contents

    def _measure(self) -> list[int]:
        return [*map(len, self._dicts), *map(len, self._collections)]


def _inside(value: object) -> Iterable[object]:
    if isinstance(value, FunctionType):
        return enclosed(value).values()
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):  # A library's environment, say, whose methods are the tools.
        return _attributes(value.__self__)
    is_own = isinstance(value, SimpleNamespace) or is_users(type(value))
    return _attributes(value) if is_own else ()


def _attributes(value: object) -> Iterable[object]:
    """List an object's attributes. The benchmark's are shared by all tasks, and are left out."""
    if isinstance(value, Eval | type | ModuleType) or type(value).__module__.startswith("proctor."):
        return ()
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ())]
    in_slots = [getattr(value, name, None) for name in slots if not name.startswith("__")]
    return [*getattr(value, "__dict__", {}).values(), *in_slots]
