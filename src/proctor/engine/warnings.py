"""Signs that a server, and not the model, has shaped a score."""

from collections.abc import Iterator, Mapping, Sequence

from proctor.core.errors import count, some
from proctor.core.record import RecordedCall
from proctor.core.replies import Message, Reply, Usage

MIN_WORDS = 500
"""A prompt with fewer words than this fits any context."""
SIGNS = {
    "prompt_cut": "counted far too few prompt tokens, so the server may have cut the prompt. "
    "Raise its context length (for Ollama, num_ctx)",
    "reasoning_only": "had all the text in the reasoning field, and so no answer. Check the "
    "server's reasoning parser and the output cap",
}


def was_cut(messages: Sequence[Message], usage: Usage | None) -> bool:
    """Return whether the server counted too few tokens to have read the whole prompt.

    Every tokenizer needs about one token a word or more, so half as many is far too few.
    """
    if not usage or not usage.input:
        return False
    most = max(2 * usage.input, MIN_WORDS)
    if sum(len(message.content) for message in messages) <= most:
        return False
    # The gaps between words, where a run of spaces counts once at most.
    words = sum(m.content.count(" ") - 2 * m.content.count("  ") for m in messages)
    return words > most


def signs(call: RecordedCall) -> Iterator[str]:
    """Yield the keys of `SIGNS` that a call's reply shows."""
    if reply := call.reply:
        if reply.prompt_was_cut if reply.request_hash else was_cut(call.prompt, reply.usage):
            yield "prompt_cut"
        said = reply.text.strip() or reply.tool_requests
        if reply.reasoning and reply.ending == "complete" and not said:
            yield "reasoning_only"


def server(reply: Reply | None) -> str | None:
    """Name the model and the build that the server says answered for the main model."""
    if not reply or reply.role or not (reply.model or reply.fingerprint):
        return None
    return " ".join(filter(None, (reply.model, reply.fingerprint and f"({reply.fingerprint})")))


def warnings(served_by: Sequence[str], suspect: Mapping[str, int]) -> Iterator[str]:
    if len(served_by) > 1:
        names = some(served_by, 6)
        yield f"Warning: {len(served_by)} models or builds gave the replies: {names}."
    for sign, text in SIGNS.items():
        if number := suspect.get(sign):
            yield f"Warning: {count(number, 'reply')} {text}."
