"""How a benchmark describes a task and its attempts, for a page or a terminal to draw."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from proctor.core.record import GRADING, Record
from proctor.core.replies import Reply
from proctor.core.results import Outcome

Cell = str | int | float | None


@dataclass(frozen=True)
class Passage:
    label: str
    text: str
    kind: Literal["prose", "code", "transcript"] = "prose"
    """A transcript is a prompt, reasoning or a reply: long, and the first thing to leave out."""


@dataclass(frozen=True)
class Picture:
    """A grid of colours 0 to 9."""

    label: str
    rows: Sequence[Sequence[int]]
    expected: Sequence[Sequence[int]] | None = None
    """Cells that differ from this are marked."""


@dataclass(frozen=True)
class Listing:
    label: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Curve:
    """A value for each step from 0. None is a step that failed."""

    label: str
    values: Sequence[float | None]


@dataclass(frozen=True)
class Frame:
    """One state of a playback. Each cell is an index into the palette."""

    rows: Sequence[Sequence[int]]
    caption: str
    text: str = ""
    """What led to this state, such as the reply that chose the action."""
    marker: tuple[int, int] | None = None
    """The column and row of a cell to point out, such as a click."""


@dataclass(frozen=True)
class Playback:
    """Grids to step through, such as a game. The palette is 1 to 16 colours, each `#rrggbb`."""

    label: str
    palette: Sequence[str]
    frames: Sequence[Frame]

    def __post_init__(self) -> None:
        if not re.fullmatch("(#[0-9a-fA-F]{6}){1,16}", "".join(self.palette)):
            raise ValueError("A playback's palette is 1 to 16 colours, each written as #rrggbb.")


Exhibit = Passage | Picture | Listing | Curve | Playback


@dataclass(frozen=True)
class Section:
    title: str
    exhibits: Sequence[Exhibit]
    outcome: Outcome | None = None
    """None for a section about the task itself, which is the same in every run."""


def transcript(prompt: str | None, reply: Reply | None, note: str = "") -> list[Exhibit]:
    """Show a call. `note` tells it from the other calls of a section."""
    texts = {
        "Prompt": prompt,
        "Reasoning": reply and (reply.reasoning or reply.reasoning_summary),
        "Reply": reply and reply.text,
    }
    suffix = f", {note}" if note else ""
    return [Passage(label + suffix, text, "transcript") for label, text in texts.items() if text]


def transcripts(record: Record, scope: str) -> list[Exhibit]:
    """Show every call in a scope, with its role and its tool calls."""
    exhibits: list[Exhibit] = []
    for name, call in record.calls_in(scope).items():
        words = name.removeprefix(scope).partition("@")[0].replace(GRADING, "grade").strip("/")
        role = call.reply and call.reply.role
        note = f"{words} ({role})" if role else words
        prompt = "\n\n".join(
            f"{turn.answers.name} gave: {turn.content}" if turn.answers else turn.content
            for turn in call.prompt
        )
        exhibits += transcript(prompt, call.reply, note)
        for request in call.reply.tool_requests if call.reply else ():
            exhibits.append(Passage(f"Call of {request.name}", request.arguments, "transcript"))
    return exhibits
