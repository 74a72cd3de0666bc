"""The test behind --until-decided, by simulation."""

import csv
import random
from statistics import fmean

import pytest

from perf.savings import stops
from tests.support import SHARED, needs_shared


@pytest.mark.parametrize(
    ("gaps", "weights"),
    [
        ([1, 0, -1], [1, 8, 1]),
        ([1, -1], [1, 1]),
        ([0.25, -1], [4, 1]),  # Many small wins, and a few large losses.
        ([1, 0, None], [1, 2, 1]),  # Every loss is hidden by an outage.
    ],
)
def test_equal_models_are_called_different_at_most_one_time_in_twenty(gaps, weights):
    dice = random.Random(0)
    assert fmean(stops(dice.choices(gaps, weights, k=880))[1] != 0 for _ in range(500)) <= 0.05


@needs_shared
def test_the_saving_on_livecodebench():
    with (SHARED.parent / "paired/livecodebench.csv").open() as file:
        gaps = [int(row["o1_mini"]) - int(row["o1_preview"]) for row in csv.DictReader(file)]
    dice = random.Random(0)
    sizes, signs = zip(*(stops(dice.sample(gaps, len(gaps))) for _ in range(200)), strict=True)
    assert set(signs) == {1} and fmean(sizes) < 0.3 * len(gaps)
