"""Reads a scope of a task's record as numbered turns, whatever made the calls."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.passages import Passage, agent_tools, tool_call, tool_result
from proctor.core.record import GRADING, Record, RecordedCall, is_grading
from proctor.core.replies import Message, Reply
from proctor.core.results import Spend
from proctor.core.scopes import is_within, within
from proctor.core.units import duration, total_cost, words

_ROLE_LABELS = {"system": "System", "user": "Prompt"}
_ENDINGS = {"truncated": "cut off", "refused": "refused"}


class Event(NamedTuple):
    """Something in a turn or a frame that the reader can step to."""

    text: str
    tone: Literal["bad", "good", "neutral"] = "neutral"


@dataclass
class Turn:
    """One call of a model with the tools that it ran, or one command of a verifier."""

    name: str
    """Its name in the record."""
    role: str
    passages: list[Passage]
    events: list[Event] = field(default_factory=list)
    figures: str = ""
    """How long it took, and the time and cost so far."""


@dataclass(frozen=True)
class Transcript:
    """A conversation. Its turns are numbered from 1."""

    label: str
    turns: Sequence[Turn]
    scope: str = ""

    def place(self, turn: Turn) -> str:
        """Return a turn's name as it is shown. Hashes and the words that a number says are cut."""
        name = turn.name.removeprefix(self.scope).partition("@")[0].replace(GRADING, "grade")
        return re.sub(r"/(turn/\d+|#run/\w+|[0-9a-f]{16,}/\d+)$", "", name).strip("/")


def read_transcript(record: Record, scope: str, replaced: Sequence[str] = ()) -> Transcript:
    """Return a scope's turns. `replaced` names the calls of graders that no longer count."""
    calls = record.calls_in(scope)
    reader = _Reader(record, scope)
    turns = [reader.turn(name, calls[name]) for name in _in_reading_order([*calls])]
    for turn in turns:
        if turn.name in replaced:
            turn.events.append(Event("replaced"))
    _mark_breaks(record, scope, turns)
    for name, error in within(record.errors, scope).items():
        if name not in calls:
            failure = Passage("Error", error, "tool", is_error=True)
            turns.append(Turn(name, _role(name, None), [failure], [Event("no reply", "bad")]))
    turns += _verifier_turns(record, scope)
    return Transcript("Transcript", turns, scope)


class _Reader:
    """Turns calls into turns, in order, and keeps the totals so far."""

    def __init__(self, record: Record, scope: str) -> None:
        self._steps = record.steps
        self._answered: set[str] = set()
        """The ids of the tool calls whose results have been shown."""
        self._solving = Spend()
        self._grading = Spend()
        failed = [action for _, action in _actions(record, scope) if _has_failed(action)]
        self._failed_steps = {step for action in failed for step in action["within"]}
        """The hash of each step in which a workspace's code or a container's command failed."""

    def turn(self, name: str, call: RecordedCall) -> Turn:
        passages = [_example(message) for message in call.examples]
        for message in call.prompt:
            passages += self._sent(message)
        if call.reply:
            passages += self._received(name, call.reply)
        turn = Turn(name, _role(name, call.reply), passages, figures=self._figures(name, call))
        if any(passage.is_error for passage in passages):
            turn.events.append(Event("tool error", "bad"))
        if call.overflow is not None:
            turn.events.append(Event("too long for the context", "bad"))
        if call.reply and call.reply.ending in _ENDINGS:
            turn.events.append(Event(_ENDINGS[call.reply.ending], "bad"))
        if call.reply and (ending := self._steps.get(f"{name}/#cut_short")):
            turn.events.append(Event(words(ending), "bad"))
        return turn

    def _sent(self, message: Message) -> Iterator[Passage]:
        if message.role == "tool":
            # A benchmark or another program may run tools by itself, and record no step.
            if not message.answers:
                yield tool_result("a tool", message.content, message.is_error)
            elif message.answers.id not in self._answered:
                yield tool_result(message.answers.name, message.content, message.is_error)
        elif message.content or message.images:
            label = _ROLE_LABELS.get(message.role, "Prompt")
            yield Passage(label, message.content, "transcript", images=message.images)

    def _received(self, name: str, reply: Reply) -> Iterator[Passage]:
        if reasoning := reply.reasoning or reply.reasoning_summary:
            yield Passage("Reasoning", reasoning, "transcript")
        yield from agent_tools(reply.tool_calls or ())
        if reply.text:
            yield Passage("Reply", reply.text, "transcript")
        self._answered.clear()  # Ids are unique only within a conversation.
        for number, request in enumerate(reply.tool_requests, 1):
            yield tool_call(request.name, request.arguments)
            step = f"{name}/tool/{number}"
            match self._steps.get(step):
                case {"content": str(text), **more}:
                    has_failed = "is_error" in more or digest(step) in self._failed_steps
                    yield tool_result(request.name, text, has_failed)
                    self._answered.add(request.id)

    def _figures(self, name: str, call: RecordedCall) -> str:
        """Add a call to the totals. Grading has its own, since a task's cost leaves it out."""
        spend = call.spend
        if not spend.replies:
            return ""
        if is_grading(name):
            self._grading += spend
            total = self._grading
            heading = "grading so far"
        else:
            self._solving += spend
            total = self._solving
            heading = "so far"
        so_far = f"{_time(total.duration)}, cost {total_cost(total)}"
        return f"{_time(spend.duration)} · {heading} {so_far}"


def _time(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 10 else duration(seconds)


def _role(name: str, reply: Reply | None) -> str:
    if reply and reply.role:
        return reply.role
    return "grader" if is_grading(name) else "model"


def _example(message: Message) -> Passage:
    label = "System" if message.role == "system" else f"Example ({message.role})"
    calls = [f"{request.name}({request.arguments})" for request in message.tool_requests]
    text = "\n".join(filter(None, [message.content, *calls]))
    return Passage(label, text, "transcript", images=message.images)


def _in_reading_order(names: list[str]) -> list[str]:
    """Calls are recorded as they arrive. Keep each vote, and each tool loop's turns, together."""
    loops = {name: re.sub(r"/turn/\d+$", "", name) for name in names}
    starts = {loop: n for n, loop in enumerate(dict.fromkeys(loops.values()))}

    def place(name: str) -> tuple[bool, list[int], int]:
        votes = [*map(int, re.findall(r"/vote/(\d+)", name))]
        return GRADING in name, votes, starts[loops[name]]

    return sorted(names, key=place)


def _mark_breaks(record: Record, scope: str, turns: Sequence[Turn]) -> None:
    """Mark the first turn that was bought after each resume or restart."""
    replies = [(turn, reply) for turn in turns if (reply := record.calls[turn.name].reply)]
    for pause in record.breaks:
        later = [turn for turn, reply in replies if reply.request_id not in pause.replies_before]
        if pause.kind == "resumed":
            applies = len(later) < len(replies)  # Otherwise the attempt had not begun.
        else:
            applies = is_within(pause.scope, scope) or is_within(scope, pause.scope)
        event = Event(pause.kind)
        if applies and later and event not in later[0].events:
            later[0].events.insert(0, event)


def _actions(record: Record, scope: str) -> Iterator[tuple[str, Json]]:
    """Yield each action that was taken in a workspace or a container, with its step's name."""
    for name, step in within(record.steps, scope).items():
        if "/#run/" in name and isinstance(step, dict) and {"ran", "within"} <= step.keys():
            yield name, step


def _has_failed(action: Json) -> bool:
    ran = action["ran"]
    if "run" in action:
        return bool(ran["status"] or ran.get("timed_out"))
    return bool(ran.get("failed"))


def _verifier_turns(record: Record, scope: str) -> Iterator[Turn]:
    """Yield what `grade` ran in a container or a workspace, and what that printed."""
    for name, action in _actions(record, scope):
        command = action.get("run") or action.get("code")
        if not (command and is_grading(name)):
            continue
        ran = action["ran"]
        has_failed = _has_failed(action)
        output = Passage("Output", ran["output"], "tool", is_error=has_failed)
        turn = Turn(name, "verifier", [Passage("Command", command, "tool"), output])
        if ran.get("timed_out"):
            turn.events.append(Event("timed out", "bad"))
        elif ran.get("status"):
            turn.events.append(Event(f"exit status {ran['status']}", "bad"))
        elif has_failed:
            turn.events.append(Event("failed", "bad"))
        yield turn
