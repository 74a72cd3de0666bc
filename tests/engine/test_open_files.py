"""A run fits itself to the limit on open files."""

import pytest

from tests.engine.test_tool_loop import python
from tests.fake import Act
from tests.support import finish, needs_sandbox

MANY = """
from proctor.plugin import Eval

class Many(Eval):
    def tasks(self, path):
        return [(f"q{n}", f"Question {n}", "42") for n in range(18)]

    async def solve(self, problem, ctx):
        return (await ctx.ask("it", problem)).text

    async def grade(self, result, answer, ctx):
        return result == answer
"""


@pytest.mark.slow
@needs_sandbox
def test_many_workspaces_finish_under_a_low_limit_on_open_files(work):
    def script(seen):
        if seen.tool_results == ["41\n"]:
            return python("kept + 1")
        if seen.tool_results:  # The delay leaves many workspaces idle at once.
            return Act(seen.tool_results[0].strip(), delay=0.3)
        return python("kept = 41; kept")

    work.write("many.py", MANY)
    work.fake.script = script
    limited = (
        "import resource, runpy; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)); "
        "runpy.run_module('proctor', run_name='__main__')"
    )
    flags = ("--benchmark", "many.py", "--strategy", "tools", "--samples", 5)
    ran = finish(work.spawn("run", "--config", "fake", *flags, program=("-c", limited)))
    assert ran.code == 0, ran.out
    assert work.score()["score"] == 18
    assert len(work.fake.requests) == 18 * 5 * 3
