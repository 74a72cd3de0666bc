"""Names are paths, such as `sample/1/essay`. This finds the names within a scope."""

import itertools
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")

FEW = 16
"""Up to this many names, testing each is quicker than an index."""


def is_within(name: str, scope: str) -> bool:
    return not scope or name == scope or name.startswith(f"{scope}/")


def scopes_of(name: str) -> list[str]:
    """List every scope that a name is within, the outermost first."""
    return ["", *itertools.accumulate(name.split("/"), "{}/{}".format)]


def within(values: Mapping[str, T], scope: str) -> dict[str, T]:
    """Return the values whose names are within a scope, in their order."""
    if isinstance(values, ByName) and len(values) > FEW:
        return {name: values[name] for name in values.names_in(scope)}
    return {name: value for name, value in values.items() if is_within(name, scope)}


class ByName(dict[str, T]):
    """A dict that can list a scope's names without looking at the others.

    The index is made on first use. A dict keeps its order, so the names that were added since then
    are its last ones, and adding a name costs nothing extra.
    """

    _index: dict[str, dict[str, None]] | None = None
    """The names in each scope, as an ordered set."""

    def names_in(self, scope: str) -> list[str]:
        if self._index is None:
            self._index = {"": {}}
        added = itertools.islice(reversed(self), len(self) - len(self._index[""]))
        for name in reversed([*added]):
            for outer in scopes_of(name):
                self._index.setdefault(outer, {})[name] = None
        return [*self._index.get(scope, ())]

    def __delitem__(self, name: str) -> None:
        self._forget(name)
        super().__delitem__(name)

    def pop(self, name: str, /, *default: Any) -> Any:
        self._forget(name)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, T]:
        self._index = None
        return super().popitem()

    def clear(self) -> None:
        self._index = None
        super().clear()

    def __getstate__(self) -> None:
        """Leave the index out of a copy, which makes its own."""

    def _forget(self, name: str) -> None:
        if self._index:
            for outer in scopes_of(name):
                self._index.get(outer, {}).pop(name, None)
