"""A strategy is a function from one `solve` to another. See docs/strategies.md."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from proctor.core.options import Options
from proctor.core.replies import Reply

if TYPE_CHECKING:
    from proctor.core.benchmark import Bound
    from proctor.core.context import Context

T = TypeVar("T")
Solve = Callable[[Any, "Context"], Awaitable[Any]]
Asker = Callable[..., Awaitable[Reply]]


def tally(votes: Iterable[tuple[str | None, T]]) -> list[list[T]]:
    """Group votes by their answers, the commonest first. One with no answer does not count."""
    groups: dict[str, list[T]] = {}
    for answer, vote in votes:
        if answer is not None:
            groups.setdefault(answer, []).append(vote)
    return sorted(groups.values(), key=len, reverse=True)


class StrategyOptions(Options):
    """The strategy"""


@dataclass(frozen=True)
class Strategy:
    """A strategy with the options that the user gave it."""

    name: str
    source: str
    """The name or file that the user gave."""
    identity: str
    labels: Sequence[str]
    options: StrategyOptions
    function: Callable[[Solve, Any], Solve]
    bound: Callable[["Bound", Any], "Bound"] | None = None
    """Given the bound of the `solve` that is wrapped, return the bound of the new one."""

    def wrap(self, solve: Solve) -> Solve:
        return self.function(solve, self.options)
