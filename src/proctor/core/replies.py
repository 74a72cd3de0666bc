"""What is sent to a model and what comes back, in no vendor's terms."""

import contextlib
import operator
from collections.abc import Mapping
from datetime import datetime
from os import PathLike
from typing import Any, Literal

from pydantic import BaseModel, Field, JsonValue, TypeAdapter, ValidationError, field_validator

from proctor.core.errors import ProctorError, clip
from proctor.core.images import Image as Image
from proctor.core.images import as_image

Ending = Literal["complete", "truncated", "refused", "out_of_turns", "out_of_budget"]

NO_REPLY = "(no reply)"
"""Stands for a blank reply in a later request, since most APIs refuse a blank turn."""


class Thought(BaseModel, frozen=True):
    """A piece of a reply that its API wants back in later turns. See also `thought_parts.py`."""

    kind: Literal["thinking", "text"] = "thinking"
    """A `text` with no content holds the id and details that the API gave the reply's own text."""
    content: str = ""
    signature: str | None = None
    """The API's signature of the reasoning, or the reasoning itself in encrypted form."""
    id: str | None = None
    details: dict[str, JsonValue] = {}


class ToolSpec(BaseModel, frozen=True):
    """A function that the model may ask to have called."""

    name: str
    description: str
    parameters: dict[str, JsonValue]
    """A JSON Schema of an object."""


class ToolRequest(BaseModel, frozen=True):
    """The model's request to call a tool."""

    id: str
    name: str
    arguments: str
    """As the model wrote them, so perhaps not valid JSON."""
    details: dict[str, JsonValue] = {}
    """What the API wants back with it in later turns, such as a signature."""


class Message(BaseModel, frozen=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    images: tuple[Image, ...] = ()
    """In a user's turn only. Each may be given in any form that `as_image` takes."""
    thoughts: tuple[Thought, ...] = ()
    """In an assistant's turn only."""
    tool_requests: tuple[ToolRequest, ...] = ()
    """In an assistant's turn only. One `tool` turn for each follows it, in the same order."""
    answers: ToolRequest | None = None
    """In a `tool` turn, the request whose result `content` is."""
    is_error: bool = False
    """In a `tool` turn, whether the call failed."""
    repeats: tuple[str, str] | None = Field(None, exclude=True, repr=False)
    """The id and text of the recorded reply that this turn was made from."""
    follows: int | None = Field(None, exclude=True, repr=False)
    """The `follows` of the reply that this turn was made from."""

    @field_validator("images", mode="before")
    @classmethod
    def _take_any_form(cls, images: Any) -> list[Any]:
        if isinstance(images, str | bytes | PathLike | Mapping | Image):
            images = [images]
        return [image if _is_saved(image) else as_image(image) for image in images or ()]

    @property
    def plain(self) -> dict[str, str]:
        return {"role": self.role, "content": self.content}

    @property
    def parts(self) -> list[str | Image]:
        """The text and images in order. APIs refuse a blank part, so none is beside an image."""
        parts: list[str | Image] = []
        start = 0
        for image in sorted(self.images, key=lambda image: image.at):
            parts += [self.content[start : image.at], image]
            start = image.at
        parts.append(self.content[start:])
        return [part for part in parts if isinstance(part, Image) or part.strip()] or parts


def _is_saved(image: object) -> bool:
    """Whether this is an `Image` as JSON holds it."""
    return isinstance(image, Mapping) and "data" in image


class Usage(BaseModel, frozen=True):
    """Token counts. Cached tokens are part of the input, and reasoning is part of the output."""

    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: tokens + getattr(other, name) for name, tokens in self})


class Cost(BaseModel, frozen=True):
    """US dollars. `output` is for the visible text alone."""

    input: float = 0.0
    output: float = 0.0
    reasoning: float = 0.0

    @property
    def total(self) -> float:
        return self.input + self.output + self.reasoning

    def scaled_to(self, total: float) -> "Cost":
        if not self.total:
            return Cost(output=total)
        return Cost(**{name: dollars * total / self.total for name, dollars in self})

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(**{name: dollars + getattr(other, name) for name, dollars in self})


class ToolCall(BaseModel, frozen=True):
    """A tool call that an agent made and ran by itself."""

    tool_name: str
    tool_use_id: str
    input: dict[str, JsonValue]
    output: str | None = None
    is_error: bool = False


class Completion(BaseModel, frozen=True):
    """A model's reply, as a provider reports it."""

    text: str
    reasoning: str | None = None
    reasoning_summary: str | None = None
    ending: Ending = "complete"
    finish_reason: str | None = None
    """The provider's own word for the ending."""
    usage: Usage | None = None
    """None when the provider did not say, which is not the same as zero."""
    billed: float | None = None
    """The cost in dollars, if the provider states it. This overrides the config's prices."""
    fees: float = Field(0.0, exclude_if=operator.not_)
    """What Proctor added in `billed` to the price of the tokens, such as for web searches."""
    tool_calls: tuple[ToolCall, ...] | None = None
    """What an agent ran by itself."""
    tool_requests: tuple[ToolRequest, ...] = ()
    """The tools that the model asks Proctor to run. Such a reply's `ending` is `complete`."""
    bad_call: str | None = Field(None, exclude_if=operator.not_)
    """Why the model's tool call could not be read. The loop tells the model, and runs nothing."""
    turns: int | None = None
    thoughts: tuple[Thought, ...] = ()
    model: str | None = None
    """The model that the server says answered."""
    fingerprint: str | None = None
    """The server's mark for the build that answered, such as OpenAI's `system_fingerprint`."""
    tiers: tuple[str, ...] = ()
    """The tiers that the server applied and that affect the price, like `priority` or `us`."""
    raw: str | None = Field(None, exclude_if=operator.not_, repr=False)
    """The response's body, if the gateway passed it on to another program."""

    @property
    def is_blank(self) -> bool:
        """Whether the server sent nothing at all. That is a failed call, and never an answer."""
        texts = (self.text, self.reasoning, self.reasoning_summary, self.raw)
        said = any(text and text.strip() for text in texts)
        said = said or bool(self.tool_calls or self.tool_requests or self.bad_call)
        reasoned = any(thought.kind == "thinking" for thought in self.thoughts)
        if said or reasoned or self.ending == "refused" or (self.usage and self.usage.output):
            return False
        # Hidden reasoning may have used up the cap, unless the server counted no output.
        return self.ending == "complete" or bool(self.usage and self.usage.input)

    def as_message(self) -> Message:
        """Return the reply as an assistant's turn, to continue the conversation from."""
        if self.tool_requests:
            asked = {"thoughts": self.thoughts, "tool_requests": self.tool_requests}
            return Message.model_validate({"role": "assistant", "content": self.text} | asked)
        if not self.text.strip() or self.ending == "refused":
            # The thoughts are dropped: their signature also covers an answer, and there is none.
            return Message(role="assistant", content=self.text if self.text.strip() else NO_REPLY)
        return Message(role="assistant", content=self.text, thoughts=self.thoughts)


class Reply(Completion, frozen=True):
    """A completion that the engine has timed, priced and put on disk."""

    request_id: str
    started: datetime
    ended: datetime
    cost: Cost | None = None
    failed_cost: float = 0.0
    """The part of `cost` that went on earlier tries which failed and reported their usage."""
    lost_calls: int = 0
    """Earlier tries that broke off after they were sent. The provider may have billed them."""
    earlier_tries: tuple[str, ...] = ()
    """The request ids of those failed and lost tries, so that a merge does not count them again."""
    request_hash: str | None = None
    """The hash of the request that this answers. An imported reply may have none."""
    prompt_was_cut: bool = False
    """Whether the server cut the prompt. Only a reply that was imported can have this."""
    has_own_cap: bool = Field(False, exclude_if=operator.not_)
    """Whether the call set an output cap of its own, so that being cut off is no failure."""
    role: str | None = None
    """The role whose model answered, unless that was the main one."""
    parsed: Any = Field(None, exclude=True)
    """The instance of the `output` class that was asked for. None if the text does not fit it."""
    loop_turns: tuple[Message, ...] = Field((), exclude=True, repr=False)
    """The tool calls and results that led to this reply, if it ended a tool loop."""
    follows: int | None = Field(None, exclude=True, repr=False)
    """A hash of all that came before the reply's thinking. It holds in this process only."""

    def as_message(self) -> Message:
        """Return the reply alone as an assistant's turn, to continue the conversation from.

        The last reply of a tool loop loses its thinking, which is valid only after those turns.
        """
        turn = self._own_turn()
        if self.loop_turns:
            return turn.model_copy(update={"thoughts": ()})
        return turn

    def as_messages(self) -> list[Message]:
        """Return the turns that the reply adds: a tool loop's calls and results, then itself."""
        return [*self.loop_turns, self._own_turn()]

    def _own_turn(self) -> Message:
        turn = super().as_message()
        origin = {"repeats": (self.request_id, turn.content), "follows": self.follows}
        return turn.model_copy(update=origin)


_MESSAGES = TypeAdapter(list[Message], config={"defer_build": True})


def as_messages(prompt: object) -> list[Message]:
    """Accept text, or a list of `Message` or of dictionaries with `role` and `content`."""
    if isinstance(prompt, str):
        return [Message(role="user", content=prompt)]
    with contextlib.suppress(ValidationError):
        if messages := _MESSAGES.validate_python(prompt):
            return messages
    raise ProctorError(f"{clip(repr(prompt), 60)} is not a prompt. Give text or messages.")
