"""Short hashes of values. They are saved in runs, so the way to compute them must not change."""

import contextlib
import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

canonical_json = json.JSONEncoder(sort_keys=True).encode
"""Return the JSON that a value is hashed by."""
LARGE_FILE = 2**20
_large_files: dict[tuple[int, ...], str] = {}


def fingerprint(value: object) -> str:
    """Hash a value of any type. A path to a file is hashed by the file's content."""
    return digest(_plain(value))


def _plain(item: Any) -> Any:
    if isinstance(item, str | int | float | None):
        return item
    if isinstance(item, Path):
        return _hash_file(item) if item.is_file() else item.name
    if isinstance(item, Mapping):
        return {str(key): _plain(inner) for key, inner in item.items()}
    if isinstance(item, list | tuple):
        return [*map(_plain, item)]
    if isinstance(item, set | frozenset):
        return sorted(map(fingerprint, item))
    if hasattr(item, "tobytes"):  # An array or an image.
        return hashlib.sha256(item.tobytes()).hexdigest()
    if isinstance(item, BaseModel):
        return _plain(dict(item))
    if is_dataclass(item):
        return {field.name: _plain(getattr(item, field.name)) for field in fields(item)}
    text = repr(item)
    return _plain(getattr(item, "__dict__", None)) if " at 0x" in text else text


def _hash_file(path: Path) -> str:
    """Hash a file's content. A large one is read again only if its size or its times change."""
    with path.open("rb") as file:
        stat = path.stat()
        if stat.st_size < LARGE_FILE:
            return hashlib.sha256(file.read()).hexdigest()
        stamp = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if stamp not in _large_files:
            _large_files[stamp] = hashlib.file_digest(file, "sha256").hexdigest()
        return _large_files[stamp]


def _hashed(item: object) -> str:
    return getattr(item, "content_hash", None) or fingerprint(item)


_HASHING = json.JSONEncoder(default=_hashed)


def content_hash(value: object) -> str:
    """Hash a value quickly. An object that is large or lazy may offer its own `content_hash`."""
    try:
        return digest_text(_HASHING.encode(value))
    except (TypeError, ValueError):  # JSON cannot hold one of its keys, or a very long integer.
        with contextlib.suppress(ValueError):  # Python will not print such an integer either.
            return digest_text(ascii(value))
    except (RecursionError, OSError):
        pass
    return uuid.uuid4().hex  # It equals no other, so nothing is reused.


def digest(value: object) -> str:
    """Hash a value that JSON can hold."""
    return digest_text(canonical_json(value))


def digest_pieces(pieces: Iterable[str], brackets: str = "[]") -> str:
    """Give the `digest` of a long list or object from the JSON of its items, one at a time."""
    hashed = hashlib.sha256(brackets[0].encode())
    for number, piece in enumerate(pieces):
        hashed.update(f"{', ' if number else ''}{piece}".encode())
    hashed.update(brackets[1].encode())
    return hashed.hexdigest()[:16]


def digest_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
