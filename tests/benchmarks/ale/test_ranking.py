"""ALE-Bench's arithmetic, against figures worked out from its published rules."""

import pytest

from proctor.benchmarks.ale.benchmark import Ale, extract
from proctor.benchmarks.ale.options import AleOptions, checkpoints
from proctor.benchmarks.ale.standings import (
    RatingTable,
    Relative,
    Standings,
    performance,
    placement,
    rating,
)
from proctor.config.pricing import Pricing
from proctor.core.errors import ProctorError
from proctor.core.replies import Usage
from proctor.judge.languages import keys_for
from proctor.strategies.refine import select
from tests.support import ROOT

AHC039 = ROOT.parent / "shared/data/ale/ahc039"
LITE_RUN = [(1189, 1155, 1), (1652, 1056, 1), (2446, 909, 1), (1457, 888, 1), (1980, 580, 1)]
LITE_RUN += [(1331, 552, 1), (1965, 538, 1), (1740, 503, 1), (2880, 167, 1), (2153, 0, 0.5)]


def test_performance_follows_the_lines_between_knots():
    for rows, expected in (
        ({1: 3200, 2: 200}, {1: 3200, 1.5: 1700, 2: 200}),
        ({1: 3200, 99: 2800, 100: 200}, {1: 3592, 49.5: 3200, 99: 2800, 99.5: 1500}),
        ({1: 3000, 3: 2400, 4: 200}, {1: 3200, 1.5: 3000, 3.5: 1300}),
        (
            {1: 3200, 2: 2800, 4: 2400, 8: 2000, 16: 200},
            {1.5: 3067, 2: 2933, 4: 2600, 6: 2367, 8: 2233, 12: 1800},
        ),
    ):
        assert {rank: performance([*rows.items()], rank) for rank in expected} == expected
    with pytest.raises(ProctorError, match="rank"):
        performance([(1, 3200), (2, 200)], 2.01)


def test_an_absolute_total_finds_its_rank():
    wide = Standings([(1, 100), (99, 99), (100, 0)], [(1, 3200), (100, 200)])
    assert [wide.place([total])[:2] for total in (101, 100)] == [(1, 1), (1, 49.5)]
    small = Standings(
        [(1, 100), (2, 98), (4, 96), (8, 0)], [(1, 3200), (2, 2800), (4, 2000), (8, 200)]
    )
    expected = {100: (1, 1, 3200), 99: (2, 2, 2933), 98: (2, 2.5, 2800), 97: (4, 4, 2400)}
    expected |= {96: (4, 5.5, 2000), 1: (8, 8, 200), 0: (8, 8, 200)}
    assert {total: small.place([total])[:3] for total in expected} == expected


@pytest.mark.skipif(not AHC039.is_dir(), reason="../shared is not here")
def test_the_real_standings_of_ahc039():
    standings = Ale(AleOptions()).open(AHC039.parent).load("ahc039").answer.standings
    expected = {567062: (1, 1, 3390), 566997: (1, 1, 3390), 560000: (2, 2, 3140)}
    expected |= {500000: (23, 23, 2451), 400000: (79, 79, 2035), 300000: (183, 183, 1681)}
    expected |= {151: (640, 640, 706), 150: (640, 659.5, 639), 149: (680, 681, 555)}
    expected |= {100: (683, 683, 265)}
    assert {total: standings.place([total])[:3] for total in expected} == expected
    assert standings.place([3000] * 148 + [None] * 2, counts=False)[:3] == (683, 683, 265)


def relative(kind, top, cases):
    return Standings([(1, 1), (9, 0)], [(1, 3000), (9, 0)], Relative(kind, top, cases))


@pytest.mark.parametrize(
    ("kind", "new", "mine", "humans", "rank"),
    [
        ("max", [400, 300], [1000, 750], [750, 1500, 0, 1000, 250], 1),
        ("min", [400, 50], [250, 1000], [1250, 625, 0, 833, 500], 1),
        ("min", [None, 50], [0, 1000], [1250, 625, 0, 833, 500], 2),
        ("rank_max", [400, 300], [1000, 833], [1167, 1667, 0, 1250, 417], 1),
        ("rank_min", [400, 50], [500, 1000], [1500, 1166, 0, 1417, 750], 1),
        ("rank_min", [100, 100], [917, 833], [1417, 1000, 0, 1333, 833], 1),
    ],
)
def test_a_newcomer_rescores_everyone(kind, new, mine, humans, rank):
    standings = relative(kind, 1000, [[100, 200, -1, 300, -1], [200, 400, -1, 100, 100]])
    assert standings.relative.rescore(new) == (mine, humans)
    assert standings.place(new)[:2] == (rank, rank)


def test_relative_ties_rounding_and_huge_scores():
    four = relative("max", 100, [[4, 3, 2, 1], [2, 3, 1, 4]])
    for new, mine, rank in (([2, 6], [50, 100], 1), ([1, 5], [25, 100], 3), ([1, 6], [25, 100], 2)):
        placing = four.place(new)
        assert (placing.relative, placing.rank, placing.fraction) == (mine, rank, rank)
    assert four.place([None, None])[:2] == (9, 9)
    assert relative("max", 100, [[10, 10, 5]]).place([10])[:2] == (1, 1.5)
    assert relative("max", 100, [[8]]).place([1]).relative == [13]
    assert relative("max", 10**9, [[3 * 10**17]]).place([10**17]).relative == [333333333]


def test_rating_and_placement(work):
    runs = [[(1900, 0, 1)], [(1900, 0, 0.5)], [(500, 0, 1)], [(2000, 365, 1), (1500, 0, 0.5)]]
    assert [*map(rating, [*runs, LITE_RUN])] == [1050, 634, 61, 1167, 2222]
    for place, percent in ((150, 6.8), (191, 8.6)):
        found = placement(1, [2] * (place - 1) + [1] * (2221 - place))
        assert (found["place"], round(found["top_percent"], 1)) == (place, percent)

    ends = {"old": "2024-04-25 15:30:00+00:00", "ahc046": "2025-04-26 19:00:00+09:00"}
    rows = [f"old,,{ends['old']},1", f"ahc046,,{ends['ahc046']},0.5", "late,,2026-01-01,1"]
    league = RatingTable.read(
        work.write("schedule.csv", "\n".join(["problem_id,start_at,end_at,weight", *rows])),
        work.write("ranking.csv", "competitions,avg_perf,rating\n5,1,1200\n4,9999,9999\n9,1,9"),
    )
    standing = league.standing({"old": 2000, "ahc046": 1500, "late": 3000})
    assert (standing["rating"], standing["placement_by_rating"]["place"]) == (1167, 2)
    assert league.standing({"unknown": 1}) == {}
    with pytest.raises(ProctorError, match="line 2: 'NaN' is not a number"):
        RatingTable.read(
            work.write("schedule.csv", "problem_id,end_at,weight\na,2025-01-01,NaN"), None
        )


def test_selection_checkpoints_and_cost():
    big = 10**18
    samples = [[10, 30, 20], [40, 10, 30, 20], [-1, -1, 500], [-1, 700, -1, 500]]
    samples += [[big, 7, 5], [big, 5, 7, big]]
    for sign in (1, -1):
        medians = [select({n: sign * s for n, s in enumerate(row)}, "median") for row in samples]
        assert medians == [2, 2, 0, 0, 1, 0]
    assert [*map(checkpoints, (1, 6, 16))] == [[1], [1, 2, 4, 6], [1, 2, 4, 8, 16]]

    cached = Pricing(input=5, cached_input=0.5, cache_write=6.25, output=25)
    usage = Usage(input=10000, cache_read=4000, cache_write=1000, output=2000)
    tiered = Pricing(input=3, output=15, tiers=[{"above": 200000, "input": 6, "output": 22.5}])
    costs = [
        cached.cost(usage),
        *(tiered.cost(Usage(input=n, output=1000)) for n in (200000, 200001)),
    ]
    assert [cost.total for cost in costs] == pytest.approx([0.08325, 0.615, 1.222506])


@pytest.mark.parametrize(
    ("language", "text", "found"),
    [
        ("cpp23", "```C++\nint main() {}\n```\n```cpp\nf(1);\n```", ("cpp23", "int main() {}")),
        ("cpp23", "```\nint main() {}\n```", ("cpp23", "int main() {}")),
        ("cpp23", "```python\ninput()\n```", None),
        ("any", "```rs\nfn main() {}\n```\n```bash\ncargo run\n```", ("rust", "fn main() {}")),
        ("any", "```python\ninput()\n```", ("python", "input()")),
        ("any", "```py\ninput()\n```", ("python", "input()")),
        ("any", "```pypy\ninput()\n```", ("pypy", "input()")),
        ("pypy", "```python\ninput()\n```", ("pypy", "input()")),
    ],
)
def test_the_last_complete_program_is_taken(language, text, found):
    program = extract(text, keys_for("202510", language))
    assert (program and (program.language.removeprefix("202510/"), program.source)) == found
