"""Decides when to ask for the prompt cache of Claude or Bedrock, which is used only on request.

Writing to the cache costs a quarter more than plain input, and reading it a tenth or less. So it
is asked for only where the prompt is likely to be sent again before the cache forgets it.
"""

import time
from collections import OrderedDict
from collections.abc import Sequence

from proctor.config.models import ModelConfig
from proctor.core.files import Json
from proctor.core.replies import Message

LIFETIME = 300
"""The seconds for which the cache keeps a prompt after its last use."""
MOST_REMEMBERED = 20_000
CACHE_POINT = {"cachePoint": {"type": "default"}}

_sent_at: OrderedDict[int, float] = OrderedDict()
"""When each recent prompt was last sent, by its hash."""


def is_worthwhile(messages: Sequence[Message], config: ModelConfig) -> bool:
    """Note that a prompt is being sent, and return whether to cache it.

    A prompt that extends a recent one is a conversation, and will probably be extended again. One
    whose turns outlast the cache, or which drops its oldest turn each time, would never read what
    it wrote. With no earlier prompt to go by, only a tool loop is expected to go on.
    """
    if not config.endpoint.prompt_cache or config.job_kind:
        return False
    now = time.monotonic()
    key = _key(messages, config)
    _sent_at[key] = now
    _sent_at.move_to_end(key)
    if len(_sent_at) > MOST_REMEMBERED:
        _sent_at.popitem(last=False)
    replies = [place for place, message in enumerate(messages) if message.role == "assistant"]
    if replies and (earlier := _sent_at.get(_key(messages[: replies[-1]], config))):
        return now - earlier < LIFETIME
    return bool(config.function_tools)


def is_routed_to_claude(config: ModelConfig) -> bool:
    """Return whether a config reaches Claude through OpenRouter, which takes Anthropic's mark."""
    if "claude" not in config.model_name.lower():
        return False
    return config.provider == "openrouter" or "://openrouter.ai/" in (config.url or "")


def marked(payload: Json, messages: Sequence[Message], config: ModelConfig) -> Json:
    """Add Anthropic's request for the cache where it is worthwhile. A config's own is kept."""
    if "cache_control" in payload or not is_worthwhile(messages, config):
        return payload
    return payload | {"cache_control": {"type": "ephemeral"}}


def unmarked(payload: Json) -> Json:
    """Return a payload in either API's format, without its request for the cache."""
    plain = {name: value for name, value in payload.items() if name != "cache_control"}
    if "inferenceConfig" in payload:
        plain["messages"] = [
            turn | {"content": [block for block in turn["content"] if block != CACHE_POINT]}
            for turn in payload["messages"]
        ]
    return plain


def _key(messages: Sequence[Message], config: ModelConfig) -> int:
    turns = tuple((m.role, m.content, m.answers and m.answers.id) for m in messages)
    return hash((config.base_url, config.model_name, turns))
