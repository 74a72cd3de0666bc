"""Tools as typed functions, the loop that runs them, and workspaces."""

import asyncio
import json
import signal
import threading
import time
from typing import Literal
from unittest.mock import Mock

import pytest
from pydantic import BaseModel, create_model

from proctor.calls.stop import ECHO
from proctor.core.concurrency import PLUG_IN_THREADS
from proctor.core.tools import TypedTool
from proctor.judge import workspaces
from proctor.plugin import ProctorError, python_tool, stateful
from tests.engine.test_record import benchmark, result, run
from tests.fake import Act, error
from tests.support import PRICE, ROOT, WIRES, every_wire, finish, needs_sandbox, plain_and_streamed

pytestmark = pytest.mark.grid

WAREHOUSE = ROOT / "docs/examples/warehouse.py"
FLAGS = ("--benchmark", WAREHOUSE, "--data_dir", WAREHOUSE.with_suffix(".jsonl"))


class Point(BaseModel):
    x: int


def calls(*requests):
    return Act("", tools=[*requests])


def python(*pieces):
    return calls(*(("python", {"code": code}) for code in pieces))


def test_a_schema_comes_from_the_signature_and_the_docstring():
    def move(to: Point, json: Literal["fast", "slow"] = "slow", *, title: bool = False):
        """Move the piece.

        Args:
            to: Where it goes.
        """

    spec = TypedTool(move).spec
    assert (spec.name, spec.description) == ("move", "Move the piece.")
    properties = spec.parameters["properties"]
    assert ([*properties], spec.parameters["required"]) == (["to", "json", "title"], ["to"])
    assert properties["to"]["description"] == "Where it goes."
    assert properties["json"] == {"type": "string", "enum": ["fast", "slow"], "default": "slow"}


def test_tools_share_a_description_only_if_they_are_written_alike():
    def tool(kind, default, docstring="Pick."):
        def pick(choice: kind = default):
            return choice

        pick.__doc__ = docstring
        return TypedTool(pick)

    def choice(*written):
        return json.dumps(tool(*written).spec.parameters["properties"]["choice"])

    assert tool(int, 1).spec is tool(int, 1).spec
    assert tool(int, 1, "Take.").spec.description == "Take."
    assert choice(int, 1) != choice(int, True)
    assert choice(Literal["a", "b"], "a") != choice(Literal["b", "a"], "a")
    assert '"default": [2]' in choice(list[int], [2])
    others = [create_model("Point", **{axis: int}) for axis in "xy"]
    assert tool(others[0], None).spec != tool(others[1], None).spec


def untyped(x): ...
def starred(*x: int): ...
def opaque(x: type(json)): ...


@pytest.mark.parametrize("function", [untyped, starred, opaque, lambda: 1, "text"])
def test_what_cannot_be_a_tool_is_refused(function):
    with pytest.raises(ProctorError, match=r"has no schema|cannot be a tool"):
        TypedTool(function)


@every_wire
@plain_and_streamed
def test_the_example_runs_parallel_calls(work, wire, stream):
    def script(seen):
        if seen.tool_results:
            return Act(f"That makes {sum(map(int, seen.tool_results))}.")
        return calls(*(("in_stock", {"item": item}) for item in ("Bolts", "nuts")))

    work.model(wire=wire, stream=stream)
    work.fake.script = script
    assert work.run(*FLAGS, "--task_id", "fixings").code == 0
    figures = work.score("--task_id", "fixings")
    assert (figures["score"], figures["total_cost"]) == (1, pytest.approx(2 * PRICE))
    shown = work.proctor("show", work.out, "--full", "--task_id", "fixings").out
    assert "Call of in_stock" in shown and "Result of in_stock 85" in " ".join(shown.split())


def test_bad_calls_and_exceptions_go_back_to_the_model_as_text(work):
    wrong = [("in_stock", {"thing": 1}), ("in_stock", {"item": "ghosts"}), ("in_store", {})]
    work.fake.plays(calls(*wrong), Act("37"))
    assert work.run(*FLAGS, "--task_id", "hinges").code == 0
    assert work.fake.requests[1].tool_results == [
        "Bad arguments. item: Field required; thing: Extra inputs are not permitted.",
        "KeyError: 'ghosts'",
        "There is no tool in_store. Use in_stock.",
    ]


def test_running_out_of_turns_is_no_wrong_answer_and_a_draft_is_not_graded(work):
    work.fake.plays(Act("Perhaps 37", tools=[("in_stock", {"item": "hinges"})]))
    assert work.run(*FLAGS, "--task_id", "hinges").code == 0
    figures = work.score("--task_id", "hinges")
    assert (len(work.fake.requests), figures["reasons"]) == (5, {"out_of_turns": 1})
    assert "1 attempt unparsed: the model ran out of turns" in figures["printed"].out


@pytest.mark.parametrize(
    ("wire", "kind"), [*((wire, "batch") for wire in WIRES), ("responses", "background")]
)
def test_tool_calls_come_back_from_jobs(work, wire, kind, monkeypatch):
    monkeypatch.setattr("proctor.calls.jobs.batcher.LINGER", 0.01)
    work.model(wire=wire, **{kind: True})
    count = calls(("in_stock", {"item": "hinges"}))
    work.fake.script = lambda seen: Act(seen.tool_results[0]) if seen.tool_results else count
    assert "reasoning field" not in work.run(*FLAGS, "--task_id", "hinges").out
    assert work.score()["score"] == 1


def test_a_loop_that_fills_the_context_has_ended(work):
    full = error(400, "Over the maximum context length.", code="context_length_exceeded")
    work.fake.plays(calls(("in_stock", {"item": "hinges"})), full)
    assert [work.run(*FLAGS, "--task_id", "hinges").code for _ in range(2)] == [0, 0]
    assert (len(work.fake.requests), work.score()["reasons"]) == (2, {"truncated": 1})


def test_a_finished_call_never_runs_again_and_an_outage_in_a_tool_is_no_result(work):
    ran = Mock()

    async def solve(self, problem, ctx):
        def count() -> dict:
            ran()
            return {"times": ran.call_count}

        async def consult(question: str) -> str:
            try:
                return (await ctx.ask("friend", question)).text
            except Exception:
                return "The friend is out."

        return (await ctx.run_tools("loop", "Go.", [count, consult])).text

    work.fake.plays(calls(("count", {}), ("consult", {"question": "Well?"})), error(500))
    assert run(benchmark(solve)).state == "incomplete"
    work.fake.plays(Act("Yes."), Act("Done."))
    assert run(benchmark(solve)).state == "done"
    assert (ran.call_count, work.fake.requests[-1].tool_results) == (1, ['{"times":1}', "Yes."])


@pytest.mark.parametrize(
    ("text", "parsed"), [('{"x": 3}', {"x": 3}), ('```json\n{"x": 3}\n```', {"x": 3}), ("3", None)]
)
def test_structured_output(work, text, parsed):
    async def solve(self, problem, ctx):
        return (await ctx.ask("point", "Where?", output=Point)).parsed

    work.fake.plays(Act(text))
    assert (run(benchmark(solve)).state, result()) == ("done", parsed)
    assert work.fake.requests[0].body["response_format"]["type"] == "json_schema"


def test_a_calls_tools_count_against_the_cap(work):
    def long(text: str): ...

    async def solve(self, problem, ctx):
        return (await ctx.run_tools("loop", "Go.", [long])).text

    long.__doc__ = "Words. " * 10_000
    assert "--max-cost" in run(benchmark(solve), max_cost=0.05).reason
    assert not work.fake.requests


@needs_sandbox
def test_a_workspace_is_rebuilt_from_what_ran_since_its_last_restart(work):
    async def solve(self, problem, ctx):
        space = ctx.workspace("notes")
        await space.run("import os; seen = ['lost']")
        assert (await space.run("while True: pass", seconds=0.2)).restarted
        await space.run("seen = ['direct']")
        await ctx.run_tools("loop", "Go.", [python_tool(space, characters=200)])
        return (await space.run("seen, 'os' in dir()")).output.strip()

    work.fake.plays(python("seen += ['a']", "seen += ['a']", "print('x' * 9999)"), error(500))
    assert run(benchmark(solve)).state == "incomplete"
    assert len(work.fake.requests[-1].tool_results[2]) < 400
    work.fake.plays(python("seen += ['b']"), Act("Done."))
    assert run(benchmark(solve)).state == "done"
    assert result() == "(['direct', 'a', 'a', 'b'], False)"


@needs_sandbox
def test_a_restart_buys_only_the_replies_after_the_output_that_differs(work):
    async def solve(self, problem, ctx):
        return (await ctx.run_tools("loop", "Go.", [python_tool(ctx.workspace("notes"))])).text

    work.fake.plays(python("import time; print(time.time())"), python("1"), error(500))
    assert run(benchmark(solve)).state == "incomplete"
    work.fake.plays(python("1 + 1"), Act("Done."))
    assert run(benchmark(solve)).state == "done"
    turns = [len(seen.body["messages"]) for seen in work.fake.answered]
    assert (turns.count(1), turns.count(3)) == (1, 2)


@needs_sandbox
def test_a_step_that_a_replay_skips_changes_no_later_name(work):
    async def solve(self, problem, ctx):
        space = ctx.workspace("counter")

        async def both():
            await ctx.gather(space.run("n = globals().get('n', 0) + 1"), space.run("pass"))

        await ctx.step("inner", both)
        await both()
        await ctx.ask("pause", "Go on?")
        return (await space.run("n")).output.strip()

    work.fake.plays(error(500), Act())
    assert [run(benchmark(solve)).state for _ in range(2)] == ["incomplete", "done"]
    assert result() == "2"


@needs_sandbox
def test_a_workspace_that_was_ended_for_room_comes_back_whole(work, monkeypatch):
    async def solve(self, problem, ctx):
        for name in "ab":
            await ctx.workspace(name).run(f"name = {name!r}")
        return [(await ctx.workspace(name).run("print(name)")).output.strip() for name in "ab"]

    monkeypatch.setattr(workspaces, "MOST_ALIVE", 1)
    run(benchmark(solve))
    assert result() == ["a", "b"]


@needs_sandbox
@pytest.mark.slow
def test_a_workspace_with_packages_and_a_setup_that_outlasts_a_restart(work):
    async def solve(self, problem, ctx):
        space = ctx.workspace("own", packages=["yaml"], setup="import yaml; secret = 'unlisted'")
        assert (await space.run("import jinja2")).failed
        assert (await space.run("import os; os._exit(0)")).restarted
        return (await space.run("yaml.safe_load('[1]'), len(secret)")).output.strip()

    run(benchmark(solve))
    assert result() == "([1], 8)"
    assert "unlisted" not in (work.path / "out/t.json").read_text()


def test_slow_plain_tools_run_together_and_hold_up_no_other_task(work):
    """They take every thread that tools may have. The last task must be saved and summed up."""
    slow, released, waited = PLUG_IN_THREADS, threading.Event(), []
    all_began = threading.Barrier(slow + 1, timeout=20)

    def wait() -> str:
        all_began.wait()
        waited.append(released.wait(20))
        return "done"

    async def solve(self, problem, ctx):
        if problem != "last":
            return (await ctx.run_tools("work", "Use the tool.", [wait])).text
        await ctx.step("begun", lambda: asyncio.to_thread(all_began.wait))
        return (await ctx.ask("only", "Just answer.")).text

    def summarise(self, task, record, result):
        if task.id == "last" and result.complete:
            released.set()
        return result

    work.fake.script = lambda seen: (
        calls(("wait", {})) if "tools" in seen.body and len(seen.body["messages"]) == 1 else Act()
    )
    assert run(benchmark(solve, ids=[*range(slow), "last"], summarise=summarise)).state == "done"
    assert waited == [True] * slow


def shop(mark, receipt=object):
    async def solve(self, problem, ctx):
        cart = []

        @mark
        def put(item: str) -> str:
            cart.append(item)
            return f"Put in. Receipt: {receipt()}."

        await ctx.run_tools("shop", "Buy tea and milk.", [put])
        return cart

    return benchmark(solve)


def test_a_stateful_tool_is_run_again_on_replay_and_the_model_hears_the_recorded_result(
    work, capsys
):
    work.fake.plays(
        calls(("put", {"item": "tea"})), error(500), calls(("put", {"item": "milk"})), Act()
    )
    assert run(shop(stateful)).state == "incomplete"
    done = run(shop(stateful))
    assert (done.state, result()) == ("done", ["tea", "milk"])
    assert work.fake.requests[1].tool_results == work.fake.requests[2].tool_results
    assert done.score(reparse=True).score == 1
    assert "Warning" not in capsys.readouterr().out


def test_an_unmarked_tools_effect_is_never_skipped_and_marking_it_buys_nothing_again(work, capsys):
    work.fake.plays(calls(("put", {"item": "tea"})), error(500), Act())
    assert [run(shop(lambda tool: tool)).state for _ in range(2)] == ["incomplete"] * 2
    assert "mark it as stateful" in capsys.readouterr().out
    assert (run(shop(stateful)).state, result(), len(work.fake.answered)) == ("done", ["tea"], 2)


def test_a_stateful_tool_that_gives_another_result_on_replay_is_named(work, capsys):
    work.fake.plays(calls(("put", {"item": "tea"})), error(500), Act())
    assert [run(shop(stateful, time.time)).state for _ in range(2)] == ["incomplete"] * 2
    assert "The tool put gave another result" in capsys.readouterr().out
    assert len(work.fake.answered) == 1


def test_a_plain_tool_that_raises_stop_iteration_does_not_hang(work):
    def find() -> str:
        return next(iter(()))

    async def solve(self, problem, ctx):
        return (await ctx.run_tools("work", "Find it.", [find])).text

    work.fake.plays(calls(("find", {})), Act())
    assert run(benchmark(solve)).state == "done"
    assert "StopIteration" in work.fake.requests[1].tool_results[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "wait", ["def {}: time.sleep(600)", "async def {}: await asyncio.sleep(600)"]
)
def test_a_second_interrupt_gives_up_on_a_stuck_tool(work, wait):
    source = WAREHOUSE.read_text().replace("[in_stock]", "[stuck]")
    work.write("stuck.py", f"import asyncio, time\n{wait.format('stuck()')}\n{source}")
    work.fake.plays(calls(("stuck", {})))
    flags = ("--benchmark", "stuck.py", *FLAGS[2:], "--task_id", "hinges")
    process = work.spawn("run", "--config", "fake", *flags)
    work.fake.wait_for(lambda: work.fake.answered)
    process.send_signal(signal.SIGINT)
    assert any("Interrupt again" in line for line in process.stdout)
    time.sleep(2 * ECHO)
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    assert len(work.submission("hinges")["calls"]) == 1
