"""Asks, runs the tools that the model wants, and asks again. Every turn and result is recorded."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from proctor.core.context import Context, NoReply, TooLong
from proctor.core.errors import ProctorError, clip
from proctor.core.files import Json
from proctor.core.replies import Ending, Message, Reply, ToolRequest
from proctor.core.tools import BadCall, TypedTool

CUT_SHORT = "#cut_short"
"""The name of the step that says why a loop ended with no answer. It is under the last call."""


async def run_tools(
    ctx: Context,
    messages: Sequence[Message],
    tools: Mapping[str, TypedTool],
    max_turns: int,
    **asking: Any,
) -> Reply:
    """Run the loop, and return its last reply.

    The first call has the context's own name, so that `has_bought` finds the loop under that name.
    """
    messages, specs = [*messages], [tool.spec for tool in tools.values()]
    for turn in range(1, max_turns + 1):
        here = ctx.scope(f"turn/{turn}") if turn > 1 else ctx
        try:
            reply = await here.ask("", messages, tools=specs, **asking)
        except TooLong:
            if turn == 1:
                raise
            return _cut_short(here, reply, "truncated")  # The model has filled its own context.
        if not reply.tool_requests:
            return reply
        if turn == max_turns:
            break
        messages.append(reply.as_message())
        for n, request in enumerate(reply.tool_requests, 1):  # In order, as tools may share state.
            stateful = request.name in tools and tools[request.name].is_stateful
            work = partial(_answer, tools, request)
            result = await here.step(f"tool/{n}", work, stateful=stateful)
            messages.append(Message(role="tool", answers=request, **result))
    return _cut_short(here, reply, "out_of_turns")


def _cut_short(ctx: Context, last: Reply, ending: Ending) -> Reply:
    """Record why the loop ended without an answer. Drop the last text, which is only a draft."""
    ctx.parse(CUT_SHORT, lambda: ending)
    return last.model_copy(update={"ending": ending, "text": "", "tool_requests": ()})


async def _answer(tools: Mapping[str, TypedTool], request: ToolRequest) -> Json:
    try:
        if request.name not in tools:
            raise BadCall(f"There is no tool {clip(request.name, 80)}. Use {', '.join(tools)}.")
        return {"content": await tools[request.name].call(request.arguments)}
    except (NoReply, ProctorError):  # An outage is no result, and the model must not hear of it.
        raise
    except BadCall as error:
        return {"content": str(error), "is_error": True}
    except Exception as error:
        return {"content": f"{type(error).__name__}: {error}", "is_error": True}
