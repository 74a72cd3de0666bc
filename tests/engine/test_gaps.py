"""Which code has heard of a gap in the record, however many gaps there are."""

import cProfile
import pstats

from hypothesis import given
from hypothesis import strategies as st

from proctor.core.scopes import is_within
from proctor.replay.gaps import Gaps
from tests.engine.test_record import benchmark, run

NAMES = st.sampled_from("abc")
BRANCHES = st.sampled_from(["", "/g.1", "/g.10", "/g.1/g.0", "/g.1/g.1"])


@given(st.lists(st.tuples(NAMES, st.none() | BRANCHES)), BRANCHES, NAMES)
def test_a_branch_has_the_gaps_of_all_that_is_within_it(changes, running, but_for):
    gaps = Gaps()
    for name, branch in changes:
        if branch is None:
            gaps.discard(name)
        else:
            gaps.add(name, branch)
    left = [branch for name, branch in dict(changes).items() if name != but_for]
    expected = any(branch is not None and is_within(branch, running) for branch in left)
    assert gaps.any_within(running, but_for) == expected


def test_planning_is_linear_in_a_tasks_parallel_calls(work):
    async def solve(self, problem, ctx):
        return await ctx.gather(ctx.ask("one", "One"), ctx.ask("two", "Two"))

    def function_calls(votes):
        with cProfile.Profile() as profile:
            run(benchmark(solve), strategy="vote", votes=votes, dry_run=True)
        return pstats.Stats(profile).total_calls

    function_calls(1)  # This one pays for the imports.
    assert function_calls(1000) < 4.2 * function_calls(250)
