"""Read text and JSON files however they were saved, and name files safely."""

import codecs
import contextlib
import errno
import functools
import gzip
import io
import json
import math
import os
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from proctor.core.errors import ProctorError, clip
from proctor.core.hashing import digest

Json = dict[str, Any]

RESULTS = "results"
"""The scorer's file has this name, so no submission may."""

MB = 2**20
MAX_TEXT_BYTES = 8 * MB
MAX_JSON_BYTES = 512 * MB
MAX_JSON_DEPTH = 200
"""Hashing, copying and saving a value all recurse, and fail not far beyond this."""

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The errors of a write to a full disk, or beyond a quota."""

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the repository's samples inside the package.
BUILTIN = _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parents[1]

_CONTAINERS = {list, tuple, dict}
_GZIP = b"\x1f\x8b"
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_STRING_OR_BRACE = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?|[{}]')
_NOT_JSON = {
    "": "it ends too soon",
    "/": "it may hold no comments",
    "#": "it may hold no comments",
    "'": "text goes in double quotes",
    ",": "there is a comma too many",
    "`": "take off the code fence",
}
_UNSAFE_NAME = re.compile(r'^\.|^$|[/\\:*?"<>|\x00-\x1f\ud800-\udfff]')


def read_text(path: Path, limit: float = MAX_TEXT_BYTES) -> str:
    """Read UTF-8, or UTF-16 with a byte-order mark, gzipped or not. Line ends become line feeds."""
    with _open(path) as file:
        return _read_all(file, path, limit)


def read_bytes(path: Path, limit: float) -> bytes:
    """Read a file, gzipped or not, of at most `limit` bytes."""
    with _open(path) as file:
        return _all_bytes(file, path, limit)


def read_json(path: Path, limit: float = MAX_JSON_BYTES) -> Any:
    """Read a JSON file, and refuse one that gives a key two values."""
    return parse_json(read_text(path, limit), str(path))


def read_json_lines(path: Path) -> Iterator[Any]:
    """Yield the value on each line of a JSONL file, which may be gzipped. Skip blank lines."""
    for number, _, line in numbered_lines(path, MAX_JSON_BYTES):
        yield parse_json(line, f"{path}, line {number}")


def numbered_lines(path: Path, limit: float = math.inf) -> Iterator[tuple[int, int, bytes]]:
    """Stream the lines of any file that `read_text` takes. See `split_lines`."""
    with _open(path) as file:
        if file.peek(2).startswith(_UTF16):
            text = _read_all(file, path, min(limit, MAX_JSON_BYTES))
            yield from split_lines(io.BytesIO(text.encode()), path)
        else:
            yield from split_lines(file, path, limit)


def split_lines(
    file: io.BufferedIOBase, path: Path, limit: float = math.inf
) -> Iterator[tuple[int, int, bytes]]:
    """Yield the number, byte offset and content of each line that is not blank."""
    number = end = 0
    while chunk := file.readline(MAX_JSON_BYTES + 1):
        if end + len(chunk) > limit:
            raise _too_large(path, limit)
        if len(chunk) > MAX_JSON_BYTES:
            raise _too_large(f"{path}, line {number + 1}", MAX_JSON_BYTES)
        if not end and b"\0" in chunk[:4]:
            raise ProctorError(f"{path} is not UTF-8 text. Save it as UTF-8.")
        for line in chunk.splitlines(keepends=True) if b"\r" in chunk else (chunk,):
            number = number + 1
            end = end + len(line)
            if (content := line.removeprefix(codecs.BOM_UTF8)) and not content.isspace():
                yield number, end - len(content), content


def is_seekable(path: Path) -> bool:
    """Whether the offsets from `numbered_lines` point into the file as it is on disk."""
    with _open(path) as file:
        return not (isinstance(file, gzip.GzipFile) or file.peek(2).startswith(_UTF16))


def parse_json(
    source: str | bytes,
    place: str,
    *,
    check_keys: bool = True,
    check_depth: bool = True,
    parse_int: Callable[[str], int] | None = None,
) -> Any:
    """Parse a whole document (`str`) or one line of JSONL (`bytes`). Errors name `place`."""

    def at(position: int) -> str:
        if isinstance(source, bytes):
            return place
        found = json.JSONDecodeError("", source, position)
        return f"{place}, line {found.lineno}, column {found.colno}"

    try:
        text = source.decode() if isinstance(source, bytes) else source
    except UnicodeDecodeError:
        raise ProctorError(f"{place}: not UTF-8 text. Save it as UTF-8.") from None
    try:
        value = _decoder(check_keys, parse_int).decode(text)
        if check_depth and is_deeper(value, MAX_JSON_DEPTH):
            raise RecursionError
        return value
    except _RepeatedKey as error:
        (key,) = error.args
        raise ProctorError(
            f"{at(_second_use(key, text))}: the key {clip(key, 60)!r} appears twice. Keep one."
        ) from None
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + 1]
        cause = (
            _NOT_JSON.get(found, error.msg)
            if "Expecting" in error.msg or found == ","
            else error.msg
        )
        if found in ("}", "]") and text[: error.pos].rstrip().endswith(","):
            cause = _NOT_JSON[","]
        elif isinstance(source, bytes) and text.strip() in ("[", "{"):
            cause = "JSONL has one whole object on each line"
        place = at(error.pos)
    except RecursionError:
        cause = f"it is nested beyond the limit of {MAX_JSON_DEPTH} levels"
    except ValueError:
        cause = "a number is too long"
    raise ProctorError(f"{place}: not valid JSON ({cause}). Mend or replace it.")


def is_deeper(value: Any, limit: int) -> bool:
    """Whether a value has more than `limit` levels of lists and dicts."""
    level = [value]
    for _ in range(limit + 1):
        if _CONTAINERS.isdisjoint(map(type, level)):  # The last level is often most of the value.
            return False
        containers = [item for item in level if type(item) in _CONTAINERS]
        level = []
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    return True


def jsonable(value: Any) -> Any:
    """Convert what `json.dumps` refuses, such as a dataclass, a date or a NumPy number."""
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)


@functools.cache
def _decoder(check_keys: bool, parse_int: Callable[[str], int] | None) -> json.JSONDecoder:
    """Return a shared decoder, since making one takes longer than parsing a short line."""
    hook = _unique_keys if check_keys else None
    return json.JSONDecoder(object_pairs_hook=hook, parse_int=parse_int)


class _RepeatedKey(Exception):
    pass


def _unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    """Build a JSON object. A key that is repeated with the same value does no harm."""
    built = dict(pairs)
    if len(built) < len(pairs):
        for key, value in pairs:
            if built[key] is not value and built[key] != value:
                raise _RepeatedKey(key)
    return built


def _second_use(key: str, text: str) -> int:
    """Find where an object repeats `key`, which the JSON parser does not say."""
    seen: list[bool] = []
    for token in _STRING_OR_BRACE.finditer(text):
        if token[0] == "{":
            seen.append(False)
        elif token[0] == "}":
            seen.pop()
        elif token[2] and json.loads(token[1]) == key:
            if seen[-1]:
                return token.start()
            seen[-1] = True
    return 0


@contextlib.contextmanager
def _open(path: Path) -> Generator[io.BufferedReader | gzip.GzipFile]:
    """Open a file for reading, and decompress it on the way if its content is gzip."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ProctorError(f"{path} is a damaged or incomplete gzip file. Get it again.") from None
    except OSError as error:
        raise ProctorError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _all_bytes(file: io.BufferedReader | gzip.GzipFile, path: Path, limit: float) -> bytes:
    # A plain file is read in one call. A gzip file or a pipe shows its size only as it is read.
    size = path.stat().st_size
    if size > limit:
        raise _too_large(path, limit)
    chunks = [file.read(size)]
    while file.peek(1):
        chunks.append(file.read(MB))
        if (size := size + len(chunks[-1])) > limit:
            raise _too_large(path, limit)
    return b"".join(chunks)


def _read_all(file: io.BufferedReader | gzip.GzipFile, path: Path, limit: float) -> str:
    data = _all_bytes(file, path, limit)
    try:
        text = data.decode("utf-16" if data.startswith(_UTF16) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ProctorError(f"{path}, line {line}: not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise ProctorError(f"{path} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _too_large(place: Path | str, limit: float) -> ProctorError:
    return ProctorError(f"{place} is over the limit of {limit // MB} MB. Is it the right file?")


@contextlib.contextmanager
def naming(place: Path | str) -> Generator[None]:
    """Add the file's name to an OSError that has none, as one from a write to a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(place)
        raise


def is_hub_address(path: Path | str) -> bool:
    """Whether a dataset's path is an address such as hf://datasets/OWNER/NAME."""
    return str(path).startswith("hf:/")


def table_suffix(path: Path) -> str:
    """Return the file's suffix in lower case. The `.gz` after a text format is left out."""
    name = path.name.lower()
    if name.endswith((".json.gz", ".jsonl.gz", ".ndjson.gz", ".csv.gz", ".tsv.gz")):
        name = name.removesuffix(".gz")
    return Path(name).suffix


def json_names(folder: Path) -> dict[str, str]:
    """Return the names of a folder's JSON files by stem, sorted, without hidden ones like `._*`."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208
    return {name[:-5]: name for name in names if name.lower().endswith(".json") and name[0] != "."}


def json_files(folder: Path) -> dict[str, Path]:
    return {stem: folder / name for stem, name in json_names(folder).items()}


def is_safe_name(name: str) -> bool:
    """Whether `name` can be one file's name on every system."""
    return not _UNSAFE_NAME.search(name) and len(name.encode()) <= 200


def as_file_name(name: str) -> str:
    return _UNSAFE_NAME.sub("_", name)


@functools.lru_cache(2048)  # Each of a task's files asks.
def file_stem(task_id: str) -> str:
    """Return the stem of a task's files: its id, or a safe form of the id with a hash added."""
    if is_safe_name(task_id) and task_id != RESULTS:
        return task_id
    return f"{as_file_name(task_id[:40])}~{digest(task_id)}"


def long_integer(digits: str) -> int:
    """Convert an integer of up to a million digits. APPS has some that `int` refuses."""
    if len(digits) > 1_000_000:
        raise ValueError("a number has over a million digits")
    return int(digits) if len(digits) < 600 else int(Decimal(digits))


@contextlib.contextmanager
def long_integers() -> Generator[None]:
    """Lift Python's limit on the digits of an integer for a while, to write test cases as JSON."""
    limit = sys.get_int_max_str_digits()
    sys.set_int_max_str_digits(0)
    try:
        yield
    finally:
        sys.set_int_max_str_digits(limit)
