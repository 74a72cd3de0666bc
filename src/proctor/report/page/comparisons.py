"""What `proctor compare` says of two runs on a leaderboard, for the page to show."""

from itertools import permutations

from proctor.core.errors import ProctorError
from proctor.report.comparison import Comparison
from proctor.report.leaderboard import Board, LeaderboardRow

ROOM = 200_000
"""The most pairs of runs times tasks that one file compares: 22 runs of 400 tasks."""
MOST_PAIRS = 2000


def comparison(a: LeaderboardRow, b: LeaderboardRow) -> list[str]:
    try:
        return [line.strip() for line in Comparison.of(a.run, b.run).lines() if line]
    except ProctorError:  # The message has local paths.
        return ["There is no task that both runs have finished, or their tasks differ."]


def stored_comparisons(board: Board) -> dict[str, list[str]]:
    """Compare every pair, by their places. If too many, start with the leader and neighbours."""
    pairs = permutations(range(len(board.entries)), 2)
    likely = sorted(pairs, key=lambda pair: min(*pair, abs(pair[0] - pair[1]) - 1))
    return {
        f"{a},{b}": comparison(board.entries[a], board.entries[b])
        for a, b in likely[: min(max(ROOM // len(board.ids), 2), MOST_PAIRS)]
    }
