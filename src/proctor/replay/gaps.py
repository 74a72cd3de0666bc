"""What an attempt's record lacked, and which branches of its code have heard of that."""

from collections import Counter

from proctor.core.scopes import scopes_of


class Gaps:
    """For each thing that the record lacked, the branch that got an error in its place.

    Every call asks about its branch, so the answer must not take longer as the gaps grow.
    """

    def __init__(self) -> None:
        self._branches: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        """For each branch, how many gaps it and the branches within it have."""

    def __contains__(self, gap: str) -> bool:
        return gap in self._branches

    def add(self, gap: str, branch: str) -> None:
        self.discard(gap)
        self._branches[gap] = branch
        self._counts.update(self._around(gap))

    def discard(self, gap: str) -> None:
        self._counts.subtract(self._around(gap))
        self._branches.pop(gap, None)

    def any_within(self, branch: str, but_for: str = "") -> bool:
        """Return whether a branch, or one within it, has any gap besides `but_for`."""
        ignored = int(branch in self._around(but_for))
        return self._counts[branch] > ignored

    def _around(self, gap: str) -> set[str]:
        """Return the gap's branch, and every branch that it is within."""
        if gap not in self._branches:
            return set()
        return set(scopes_of(self._branches[gap]))
