"""Keeps a reply out of the score when the server, and not the model, has shaped it."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from proctor.core.replies import Completion, Message
from proctor.providers.base import ProviderError, Rejected, Unusable

SMALLEST_CONTEXT = 500
SLACK = 4
"""A server that cuts a prompt keeps a few special tokens beyond its limit, or short of it."""
PROMPTS_AT_ONE_COUNT = 3
"""So many prompts of different lengths with one count of tokens show that count to be a limit."""

_IDEOGRAPH = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_DATE = re.compile(r"[-@_](\d{4}-\d\d-\d\d|\d{8}|\d{4})$")


class Screen:
    """Checks the replies of one model. A reply that fails is charged, and a resume asks again."""

    def __init__(self, first_model: Callable[[str], str]) -> None:
        """`first_model` is given the model that answered, and returns the one that should have."""
        self._first_model = first_model
        self._highest_count = 0
        self._lengths: dict[int, set[int]] = defaultdict(set)

    def check(self, messages: Sequence[Message], completion: Completion) -> None:
        if completion.model:
            expected = self._first_model(completion.model)
            if not is_same_model(expected, completion.model):
                raise _charged(_swapped(expected, completion.model), completion)
        if completion.usage and self._was_cut(messages, completion.usage.input):
            raise _charged(_cut(completion.usage.input), completion)

    def _was_cut(self, messages: Sequence[Message], counted: int) -> bool:
        """Return whether the server counted too few tokens, and stopped at a limit.

        A low count alone is no proof, since some servers leave cached tokens out of it.
        """
        self._highest_count = max(self._highest_count, counted)
        if counted < max(SMALLEST_CONTEXT, self._highest_count - SLACK):
            return False
        lengths = self._lengths[counted]
        if len(lengths) < PROMPTS_AT_ONE_COUNT:
            lengths.add(sum(len(message.content) for message in messages))
        is_limit = _is_round(counted) or len(lengths) == PROMPTS_AT_ONE_COUNT
        return is_limit and fewest_tokens(messages) > counted


def fewest_tokens(messages: Sequence[Message]) -> float:
    """Return a number of tokens that no usual tokenizer gets the messages below."""
    words = [word for message in messages for word in message.content.split()]
    text = "".join(words)
    ideographs = len(_IDEOGRAPH.findall(text))
    return max(0.9 * len(words), 0.45 * ideographs, len(text.encode(errors="replace")) / 12)


def is_same_model(one: str, other: str) -> bool:
    """Compare two served names. A name and the same name with a date are one model."""
    if one == other:
        return True
    shorter, longer = sorted((one.lower(), other.lower()), key=len)
    return shorter in (longer, _DATE.sub("", longer))


def _is_round(tokens: int) -> bool:
    return any((tokens + SLACK) % size <= 2 * SLACK for size in (512, 1000))


def _swapped(expected: str, served: str) -> ProviderError:
    return Unusable(
        f"The server now answers as {served}, and earlier replies came from {expected}. Put that "
        "model back and resume, or add --allow-mixed to score the two together."
    )


def _cut(counted: int) -> ProviderError:
    return Rejected(
        f"The server kept only {counted:,} tokens of the prompt. Raise its context length (for "
        "Ollama, num_ctx), then resume."
    )


def _charged(error: ProviderError, completion: Completion) -> ProviderError:
    error.maybe_billed = True
    error.usage = completion.usage
    error.billed = completion.billed
    error.tiers = completion.tiers
    error.details = {"reply": completion.model_dump(mode="json", exclude_defaults=True)}
    return error
