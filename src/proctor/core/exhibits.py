"""How a benchmark describes a task and its attempts, for a page or a terminal to draw."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from proctor.core.images import Image
from proctor.core.passages import Passage as Passage
from proctor.core.passages import agent_tools as agent_tools
from proctor.core.passages import value_passage as value_passage
from proctor.core.record import Record
from proctor.core.replies import Reply
from proctor.core.results import MISSING, AttemptResult, Outcome
from proctor.core.scopes import within
from proctor.core.transcript import Event as Event
from proctor.core.transcript import Transcript as Transcript
from proctor.core.transcript import read_transcript

Cell = str | int | float | None

BALLOT = "ballot"
"""The step in which a vote notes each answer, who gave it and whether it was chosen."""
BALLOT_RESULTS = "ballot_results"
"""The step beside it that holds a whole result for each of those answers."""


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
    submitted: int | None = None
    """The step whose work was handed in."""


@dataclass(frozen=True)
class Frame:
    """One state of a playback. Each cell is an index into the palette."""

    rows: Sequence[Sequence[int]]
    caption: str
    text: str = ""
    """What led to this state, such as the reply that chose the action."""
    marker: tuple[int, int] | None = None
    """The column and row of a cell to point out, such as a click."""
    events: Sequence[Event] = ()
    """What happened here that the reader may want to step to, such as a loss."""
    turns: Sequence[int] = ()
    """The turns that led to this state, by their numbers in the section's transcript."""


@dataclass(frozen=True)
class Playback:
    """Grids to step through, such as a game. The palette is 1 to 16 colours, each `#rrggbb`."""

    label: str
    palette: Sequence[str]
    frames: Sequence[Frame]

    def __post_init__(self) -> None:
        if not re.fullmatch("(#[0-9a-fA-F]{6}){1,16}", "".join(self.palette)):
            raise ValueError("A playback's palette is 1 to 16 colours, each written as #rrggbb.")


Exhibit = Passage | Picture | Listing | Curve | Playback | Transcript
DrawResult = Callable[[str, Any], Exhibit]
"""Shows one of a benchmark's results under a label."""


@dataclass(frozen=True)
class Section:
    title: str
    exhibits: Sequence[Exhibit]
    outcome: Outcome | None = None
    """None for a section about the task itself, which is the same in every run."""
    attempt: str | None = None
    """The name of the attempt that it shows, so that the page's filters can lead to it."""


def transcript(
    prompt: str | None, reply: Reply | None, note: str = "", images: Sequence[Image] = ()
) -> list[Exhibit]:
    """Show a call. `note` tells it from the other calls of a section."""
    suffix = f", {note}" if note else ""

    def said(label: str, text: str | None) -> list[Exhibit]:
        return [Passage(label + suffix, text, "transcript")] if text else []

    exhibits: list[Exhibit] = []
    if prompt or images:
        exhibits.append(Passage(f"Prompt{suffix}", prompt or "", "transcript", images=(*images,)))
    if reply:
        exhibits += said("Reasoning", reply.reasoning or reply.reasoning_summary)
        exhibits += agent_tools(reply.tool_calls or ())
        exhibits += said("Reply", reply.text)
    return exhibits


def transcripts(
    record: Record, scope: str, replaced: Sequence[str] = (), draw: DrawResult = value_passage
) -> list[Exhibit]:
    """Show a scope's votes, each answer through `draw`, and then its calls as one transcript."""
    exhibits = [*_ballots(record, scope, draw)]
    conversation = read_transcript(record, scope, replaced)
    if conversation.turns:
        exhibits.append(conversation)
    return exhibits


def attempt_sections(
    record: Record, attempts: Sequence[AttemptResult], answer: Passage | None = None
) -> Iterator[Section]:
    """Show attempts from the record alone, for a benchmark that has no `describe` of its own.

    `answer` follows each wrong result.
    """
    for made in attempts:
        exhibits: list[Exhibit] = []
        if made.name in record.results:
            exhibits.append(value_passage("Result", record.results[made.name]))
            if answer and made.outcome is Outcome.WRONG:
                exhibits.append(answer)
        if made.outcome not in MISSING and (made.reason or made.score not in (0, 1)):
            exhibits.append(Passage(f"Graded {made.score:g}", made.reason or "No reason is given."))
        if exhibits := exhibits + transcripts(record, made.name, made.replaced):
            title = made.name.replace("/", " ").capitalize()
            yield Section(title, exhibits, made.outcome, made.name)


def _ballots(record: Record, scope: str, draw: DrawResult) -> Iterator[Exhibit]:
    for name, rows in within(record.steps, scope).items():
        if name.endswith(f"/{BALLOT}"):
            results = record.steps.get(name.removesuffix(BALLOT) + BALLOT_RESULTS)
            with contextlib.suppress(TypeError, LookupError):  # It is a benchmark's own step.
                yield from _ballot(rows, results, draw)


def _ballot(rows: Sequence[Any], results: Sequence[Any] | None, draw: DrawResult) -> list[Exhibit]:
    """Show a vote's table, and its answers. Without `results`, only the start of each is known."""
    table: list[list[Cell]] = []
    answers = []
    for number, row in enumerate(rows, 1):
        answer = row["answer"] or "no answer"
        if results and row["answer"]:
            answer = f"Answer {number}"
            answers.append(draw(answer, results[number - 1]))
        voters = ", ".join(map(str, row["voters"]))
        table.append([answer, len(row["voters"]), voters, "chosen" if row["chosen"] else ""])
    return [Listing("Votes", ("answer", "votes", "cast by", ""), table), *answers]
