"""The files that commands write on request, where the name `-` means standard output.

For `--json`, a command's options have a `JsonOutput` group, which it passes to `save_json`. Any
other such flag is declared with `output_file`, and written with `save`.
"""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

from proctor.core.errors import UsageError
from proctor.core.files import RESULTS, jsonable, naming
from proctor.core.options import Options, flag_of, leaf_values, leaves, option
from proctor.report.console import say
from proctor.store.atomic import Content, pieces_of, write_atomic
from proctor.store.folder import Folder

STDOUT = Path("-")
TEXTS_AT_ONCE = 1000

_METAVAR = "FILE|-"
_reserved: ContextVar[BinaryIO] = ContextVar("reserved")
returned: ContextVar[list[Any] | None] = ContextVar("returned", default=None)
"""Where the Python API receives a command's figures."""


def output_file(description: str, spellings: str, default: Path | None = None, **flag: Any) -> Any:
    """Declare an option that names a file to write."""
    return option(default, description, spellings, metavar=_METAVAR, **flag)


class JsonOutput(Options):
    """Output"""

    json_file: Path | None = output_file(
        "write the figures as JSON; without a FILE, to standard output",
        "--json",
        const=STDOUT,
    )


@contextlib.contextmanager
def writing(settings: Options) -> Generator[None]:
    """Check a command's output files before it starts. If one is `-`, print to standard error."""
    paths = {name: v for name, v in leaf_values(settings).items() if isinstance(v, Path)}
    fields = {name: leaf.field for name, leaf in leaves(type(settings)).items()}
    outputs = {n: path for n, path in paths.items() if flag_of(fields[n]).metavar == _METAVAR}
    for name, path in outputs.items():
        if [other.resolve() for other in paths.values()].count(path.resolve()) > 1:
            flag = flag_of(fields[name]).spellings.split()[0]
            raise UsageError(f"{path} is named twice. Give {flag} a file of its own.")
        _check(path)
    with _reserving_stdout() if STDOUT in outputs.values() else contextlib.nullcontext():
        yield


def save(path: Path, text: Content, what: str = "") -> None:
    """Write a file atomically and say so. Bytes of a file name that are not UTF-8 are escaped."""
    data = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    if path == STDOUT:
        # A broken pipe means that the reader, such as `head`, has enough.
        with naming("Standard output"), contextlib.suppress(BrokenPipeError):
            stream = _reserved.get(sys.stdout.buffer)
            stream.writelines(pieces_of(data))
            stream.flush()
        return
    _check(path)  # A run may have started in its folder since.
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, data)
    say(f"Saved {what} to {path}" if what else f"Saved {path}")


def save_json(
    settings: JsonOutput,
    figures: Callable[[], object],
    content: Callable[[int], Content] | None = None,
) -> None:
    """Write what `figures` returns, if `--json` was given.

    `content` takes an indent, and gives the same JSON in less memory.
    """
    if (wanted := returned.get()) is not None:
        wanted.append(figures())
    if settings.json_file:
        save(settings.json_file, content(2) if content else json_pieces(figures(), 2))


def json_pieces(
    value: object, indent: int, default: Callable[[Any], object] = jsonable
) -> Iterator[bytes]:
    """Yield a JSON file's content. `default` converts what JSON cannot hold, as it is reached."""
    return in_pieces(
        chain(json.JSONEncoder(indent=indent, default=default).iterencode(value), "\n")
    )


def in_pieces(texts: Iterator[str]) -> Iterator[bytes]:
    """Join many small texts into pieces that are worth a write each."""
    while batch := [*islice(texts, TEXTS_AT_ONCE)]:
        yield "".join(batch).encode(errors="backslashreplace")


def _check(path: Path) -> None:
    if path == STDOUT:
        return
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} cannot be written. Name a file of its own, or - to print it.")
    is_in_run = Folder(path.parent).manifest_file.exists()
    if is_in_run and path.suffix == ".json" and path.stem != RESULTS:
        raise UsageError(f"{path} would be mistaken for a submission. Save it outside the run.")


@contextlib.contextmanager
def _reserving_stdout() -> Generator[None]:
    with contextlib.ExitStack() as stack:
        stream = sys.stdout.buffer
        with contextlib.suppress(OSError):  # Child processes write to the descriptor, if any.
            ours = stream.fileno()
            errors = sys.stderr.fileno()
            sys.stdout.flush()
            stream = os.fdopen(os.dup(ours), "wb")
            stack.callback(_close, stream)
            stack.callback(os.dup2, stream.fileno(), ours)
            os.dup2(errors, ours)
        stack.callback(_reserved.reset, _reserved.set(stream))
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield


def _close(stream: BinaryIO) -> None:
    with naming("Standard output"), contextlib.suppress(BrokenPipeError):
        stream.close()
