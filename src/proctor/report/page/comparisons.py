"""The text of `proctor compare` for pairs of runs on a leaderboard, which the page shows."""

from itertools import permutations

from proctor.core.errors import ProctorError
from proctor.report.comparison import Comparison
from proctor.report.leaderboard import Board, LeaderboardRow

ROOM = 200_000
"""A static page's limit on pairs times tasks. All the pairs of 22 runs of 400 tasks fit."""
MOST_PAIRS = 2000


def comparison(a: LeaderboardRow, b: LeaderboardRow) -> list[str]:
    try:
        return [line.strip() for line in Comparison.of(a.run, b.run).lines() if line]
    except ProctorError:  # Its message has local paths, which must not be published.
        return ["There is no task that both runs have finished, or their tasks differ."]


def stored_comparisons(board: Board) -> dict[str, list[str]]:
    """Compare the pairs of runs, keyed by their places on the leaderboard.

    If not all pairs fit, prefer those with the leader and those of neighbouring runs.
    """
    pairs = permutations(range(len(board.entries)), 2)
    likely = sorted(pairs, key=lambda pair: min(*pair, abs(pair[0] - pair[1]) - 1))
    return {
        f"{a},{b}": comparison(board.entries[a], board.entries[b])
        for a, b in likely[: min(max(ROOM // len(board.ids), 2), MOST_PAIRS)]
    }
