"""The soak's plug-in: a tool loop, a second turn, and a model that grades."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from proctor.plugin import Context, Eval, Message, read_json_lines


def double(number: int) -> int:
    """Double a number."""
    return 2 * number


class Doubling(Eval):
    def tasks(self, path: Path) -> Iterator[tuple[str, str, str]]:
        for row in read_json_lines(path):
            yield row["id"], row["question"], row["answer"]

    async def solve(self, problem: str, ctx: Context) -> str:
        opening = Message(role="user", content=f"Use the tool. {problem}")
        first = await ctx.run_tools("work", [opening], [double])
        doubt = Message(role="user", content=f"You said {first.text}. Are you sure?")
        return (await ctx.ask("check", [opening, first.as_message(), doubt])).text

    async def grade(self, result: Any, answer: str, ctx: Context) -> bool:
        verdict = await ctx.ask("mark", f"Mark {result} against {answer}.", model="grader")
        return verdict.text == "PASS"
