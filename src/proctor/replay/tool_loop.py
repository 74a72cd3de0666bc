"""Asks, runs the tools that the model wants, and asks again. Every turn and result is recorded."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from proctor.core.context import Context, NoReply, TooLong
from proctor.core.errors import ProctorError, clip
from proctor.core.files import Json
from proctor.core.outages import ToolUnavailable, is_outage
from proctor.core.record import is_grading, is_out_of_budget
from proctor.core.replies import Ending, Message, Reply, ToolRequest
from proctor.core.tools import BadCall, DescribedTool
from proctor.replay.scope import Scope
from proctor.replay.steps import Step

CUT_SHORT = "#cut_short"
"""The name of the step that says why a loop ended with no answer. It is under the last call."""


async def run_tools(
    ctx: Context,
    scope: Scope,
    payer: str,
    messages: Sequence[Message],
    tools: Mapping[str, DescribedTool],
    max_turns: int,
    **asking: Any,
) -> Reply:
    """Run the loop in the context's scope, and return its last reply.

    `payer` is the scope whose calls count towards --max-task-cost.
    """
    specs = [tool.spec for tool in tools.values()]
    added: list[Message] = []
    for turn in range(1, max_turns + 1):
        name = f"turn/{turn}" if turn > 1 else ""
        here = scope.within(name)
        try:
            reply: Reply = await ctx.ask(name, [*messages, *added], tools=specs, **asking)
        except TooLong:
            if turn == 1:
                raise
            # The model has filled its own context.
            reply = await _cut_short(here, reply, "truncated")
        if reply.tool_requests and turn == max_turns:
            reply = await _cut_short(here, reply, "out_of_turns")
        if reply.tool_requests and _ends_for_cost(here, payer):
            reply = await _cut_short(here, reply, "out_of_budget")
        if not reply.tool_requests:
            break
        added.append(reply.as_message())
        added += await _results(here, reply, tools)
    return reply.model_copy(update={"loop_turns": tuple(added)})


def _ends_for_cost(turn: Scope, payer: str) -> bool:
    """Return whether --max-task-cost ends the loop at this turn. It never ends a grader's.

    A replay finds later calls in the record too, so a turn that is decided stays as it was.
    """
    session = turn.session
    limit = session.experiment.benchmark.options.max_task_cost
    if limit is None or turn.graded:
        return False
    if turn.step_name("tool/1") in session.record.steps:
        return False
    if session.record.steps.get(turn.step_name(CUT_SHORT)) == "out_of_budget":
        return True
    calls = session.record.calls_in(payer)
    return is_out_of_budget((calls[name].spend for name in calls if not is_grading(name)), limit)


async def _results(scope: Scope, reply: Reply, tools: Mapping[str, DescribedTool]) -> list[Message]:
    """Run a reply's tool calls. They run in order, since tools may share state."""
    results = []
    for number, request in enumerate(reply.tool_requests, 1):
        work = partial(_answer, tools, request, reply.bad_call)
        step = Step(scope, scope.step_name(f"tool/{number}"), work)
        if tool := tools.get(request.name):
            step.function = tool.function
            step.title = f"The tool {request.name}"
            step.stateful = tool.is_stateful
        result = await step.value()
        results.append(Message(role="tool", answers=request, **result))
    return results


async def _cut_short(scope: Scope, last: Reply, ending: Ending) -> Reply:
    """Record why the loop ended without an answer. Drop the last text, which is only a draft."""
    await Step(scope, scope.step_name(CUT_SHORT), lambda: ending, pure=True, derived=True).value()
    return last.model_copy(update={"ending": ending, "text": "", "tool_requests": ()})


async def _answer(
    tools: Mapping[str, DescribedTool], request: ToolRequest, bad_call: str | None
) -> Json:
    try:
        if bad_call:
            raise BadCall(f"Your tool call was not valid, so nothing was run. {bad_call}")
        if request.name not in tools:
            raise BadCall(f"There is no tool {clip(request.name, 80)}. Use {', '.join(tools)}.")
        return {"content": await tools[request.name].call(request.arguments)}
    except ToolUnavailable as error:
        raise _unavailable(request, error) from error
    except (NoReply, ProctorError):  # An outage is no result, and the model must not hear of it.
        raise
    except BadCall as error:
        return {"content": str(error), "is_error": True}
    except Exception as error:
        if is_outage(error):
            raise _unavailable(request, error) from error
        return {"content": f"{type(error).__name__}: {error}", "is_error": True}


def _unavailable(request: ToolRequest, error: Exception) -> ToolUnavailable:
    cause = f"{type(error).__name__}: {error}".rstrip(":. ")
    return ToolUnavailable(
        f"The tool {request.name} is unavailable ({cause}). Resume the run to call it again."
    )
