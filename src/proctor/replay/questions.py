"""What identifies a question in the record, and whether a reply gives what it asked for."""

import contextlib
import functools
from collections.abc import Sequence

from pydantic import BaseModel, RootModel, ValidationError

from proctor.config.kwargs import OUTPUT_CAPS
from proctor.core.attempts import Question
from proctor.core.conversation import once_per_message, own_messages
from proctor.core.hashing import canonical_json, digest, digest_pieces
from proctor.core.json_text import json_in
from proctor.core.keys import redact
from proctor.core.replies import Message, Reply

LONG_TURN = 2000
"""An earlier turn with more characters than this is hashed by itself. See `request_hash`."""

_digest_once = functools.lru_cache(1024)(digest)


def parsed(output: type[BaseModel], text: str) -> BaseModel | None:
    """Return the last whole JSON value in the text that fits `output`, or None."""
    with contextlib.suppress(ValidationError):
        return output.model_validate_json(text)
    found = json_in(text, lists=issubclass(output, RootModel))
    # An empty object counts only as a last resort, since LaTeX and code are full of them.
    outer_braces = text[text.find("{") : text.rfind("}") + 1]
    for candidate in [*reversed(found), outer_braces]:
        with contextlib.suppress(ValidationError):
            return output.model_validate_json(candidate)
    return None


def has_own_cap(question: Question) -> bool:
    """Return whether a call sets an output cap of its own, and so may expect to be cut off."""
    return not (question.params or {}).keys().isdisjoint(OUTPUT_CAPS)


def grader_failure(question: Question, reply: Reply) -> str | None:
    """Say why a grader's reply cannot be used, and the cure. Return None if it can be used."""
    if reply.ending == "truncated" and not has_own_cap(question):
        return "the grader's reply was cut off. Raise its output cap, and resume"
    if reply.ending == "refused":
        return "the grader refused. A resume asks it again"
    if not reply.tool_requests and not reply.text.strip():
        return "the grader's reply has only reasoning. A resume asks it again"
    if question.output_schema and not reply.tool_requests and reply.parsed is None:
        return "the grader's reply does not fit its schema. A resume asks it again"
    return None


def request_hash(question: Question, *, in_full: bool = False) -> str:
    """Hash everything that a question sends.

    An earlier reply is hashed by its id, so that an improved reply reader changes no hash. A long
    earlier turn is replaced by its own cached hash, so that a replay reads it only once. `in_full`
    turns that off. A grader's calls are named by such a hash.
    """
    earlier = 0 if in_full else len(question.messages) - len(own_messages(question.messages))
    turns = [*map(_earlier_turn, question.messages[:earlier])]
    turns += map(_turn, question.messages[earlier:])
    rest: list[object] = [question.params or {}]
    tools = [tool.model_dump() for tool in question.tools]
    more = (question.role, tools, question.output_schema)
    if more != ("main", [], None):
        rest += more
    # This is `digest([turns, *rest])`, without encoding the earlier turns again.
    return digest_pieces([f"[{', '.join(turns)}]", *map(canonical_json, rest)])


def _turn(message: Message, *, shortens: bool = False) -> str:
    """Return the JSON that stands for a message in a request's hash."""
    content = message.content
    if message.repeats and message.repeats[1] == content:
        content = message.repeats[0]
    elif shortens and len(content) > LONG_TURN:
        content = _digest_once(content)
    calls = [[request.name, request.arguments] for request in message.tool_requests]
    return canonical_json([message.role, content, [*map(dict, message.images)], *calls])


@once_per_message
def _earlier_turn(message: Message) -> str:
    return _turn(message, shortens=True)


def without_keys(messages: Sequence[Message]) -> list[Message]:
    """Return the messages as they may be sent and stored. A request's hash is of the originals."""
    cleaned = []
    for message in messages:
        content = redact(message.content)
        if content != message.content:
            message = message.model_copy(update={"content": content})
        cleaned.append(message)
    return cleaned
