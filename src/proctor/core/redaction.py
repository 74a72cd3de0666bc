"""Takes keys out of what is recorded or published. In doubt, it hides too much."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

HIDDEN = "[key]"

_NAME = (
    r"(?:(?:key|token|auth|sig)(?![\w-])|secret|passw|credential|authorization|signature|cookie"
    r"|headers|extra[_-]query)"
)
_SECRET_NAME = re.compile(_NAME, re.IGNORECASE)
_ASSIGNMENT = re.compile(rf"""({_NAME}[\w.-]{{0,99}}["']?\s*[=:]).*""", re.IGNORECASE | re.DOTALL)
_USER = re.compile(r"(?<=://)[^\s/]*@")
_QUERY = re.compile(r"(://[^\s?#]{0,2000}[?#])\S+")
_VENDORS_KEY = re.compile(r"\b(?:sk-|xai-|gsk_|hf_|AIza)[\w-]{20,}")


def public(value: Any) -> Any:
    """Copy JSON without the values whose names suggest a key, or a URL's password and query."""
    if isinstance(value, dict):
        return {
            name: HIDDEN if _is_secret(name, item) else public(item) for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [*map(public, value)]
    if not isinstance(value, str):
        return value
    return _VENDORS_KEY.sub(HIDDEN, _QUERY.sub(rf"\1{HIDDEN}", _USER.sub("", value)))


def public_command(words: Sequence[str]) -> str:
    """Join a command line for a shell, without the keys in it."""
    # A key from the environment may have been given under any name.
    known = [text for name, text in os.environ.items() if _is_secret(name, text) and len(text) >= 8]
    shown = []
    for before, word in pairwise(["", *words]):
        is_value = before.startswith("--") and "=" not in before and not word.startswith("--")
        text = HIDDEN if is_value and _is_secret(before, word) else word
        for key in known:
            text = text.replace(key, HIDDEN)
        shown.append(_ASSIGNMENT.sub(rf"\1{HIDDEN}", public(text)))
    return shlex.join(shown)


def _is_secret(name: object, value: object) -> bool:
    return not isinstance(value, bool | None) and bool(_SECRET_NAME.search(str(name)))
