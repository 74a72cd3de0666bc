"""Indexes the rows of a JSONL, Parquet or Arrow file, without keeping them in memory."""

import contextlib
import functools
import mmap
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from proctor.benchmarks.apps.tests import long_integer
from proctor.core.errors import ProctorError, clip, missing_extra
from proctor.core.files import MB, Json, is_seekable, numbered_lines, parse_json, table_suffix

SUFFIXES = (".jsonl", ".parquet", ".arrow")
IDS = ("problem_id", "id")
MAX_UNPACKED_BYTES = 4096 * MB

_LEADING_ID = re.compile(rb'\s*\{\s*"(?:problem_)?id"\s*:\s*(\d{1,20})\s*,')


class Place(NamedTuple):
    file: Path
    number: int
    """The number of the line or row, from 1."""
    start: int
    """The line's offset in bytes or, in Parquet and Arrow, the index of the row group."""
    row: int = 0
    size: int = 0
    """The line's length in bytes."""
    copy: mmap.mmap | None = None
    """The file's lines as plain UTF-8, if it is gzipped or UTF-16."""

    def __str__(self) -> str:
        return f"{self.file}, {'line' if _is_text(self.file) else 'row'} {self.number}"


def index(file: Path, names: Sequence[str] = IDS) -> Iterator[tuple[Json, Place]]:
    """Yield each row's place, and those of the named fields that it has."""
    if _is_text(file):
        yield from (_index_in_place if is_seekable(file) else _index_a_copy)(file, names)
        return
    number = 0
    for group, heads in enumerate(_columnar(file, None, names)):
        for row, head in enumerate(heads.to_pylist()):
            number += 1
            yield head, Place(file, number, group, row)


def first(files: Sequence[Path], names: Sequence[str]) -> Json:
    """Return the named fields of the first row, or nothing if it cannot be read."""
    with contextlib.suppress(ProctorError, StopIteration):
        file = next(iter(files))
        return next((_index_in_place if _is_text(file) else index)(file, names))[0]
    return {}


def read(place: Place) -> Json:
    if not _is_text(place.file):
        group = _group(place.file, place.start, place.file.stat().st_mtime_ns)
        return dict(group.slice(place.row, 1).to_pylist()[0])
    if place.copy:
        return _parse(place.copy[place.start : place.start + place.size], place)
    with place.file.open("rb") as file:
        file.seek(place.start)
        return _parse(file.read(place.size), place)


def _index_in_place(file: Path, names: Sequence[str]) -> Iterator[tuple[Json, Place]]:
    for number, offset, line in numbered_lines(file):
        yield _entry(line, Place(file, number, offset, size=len(line)), names)


def _index_a_copy(file: Path, names: Sequence[str]) -> list[tuple[Json, Place]]:
    """Unpack the file once into a temporary one, since a seek in gzip rereads it from the start."""
    entries: list[tuple[Json, Place]] = []
    try:
        with tempfile.TemporaryFile() as unpacked:
            for number, _, line in numbered_lines(file, MAX_UNPACKED_BYTES):
                place = Place(file, number, unpacked.tell(), size=len(line))
                entries.append(_entry(line, place, names))
                unpacked.write(line)
            unpacked.flush()
            copy = mmap.mmap(unpacked.fileno(), 0, access=mmap.ACCESS_READ) if entries else None
    except OSError as error:
        raise ProctorError(
            f"Cannot unpack {file}: {error.strerror}. Set TMPDIR to a folder with room for it."
        ) from None
    return [(head, place._replace(copy=copy)) for head, place in entries]


def _entry(line: bytes, place: Place, names: Sequence[str]) -> tuple[Json, Place]:
    # A leading `id` counts even if a `problem_id` follows, since stored runs are named by it.
    if names == IDS and (leading := _LEADING_ID.match(line)):
        return {"id": int(leading[1])}, place
    row = _parse(line, place)
    return {name: row[name] for name in names if name in row}, place


def _is_text(file: Path) -> bool:
    return table_suffix(file) == ".jsonl"


def _parse(line: bytes, place: Place) -> Json:
    row = parse_json(line, str(place), parse_int=long_integer)
    if not isinstance(row, dict):
        raise ProctorError(f"{place} is not an object. Write one problem a line.")
    return row


@functools.lru_cache(1)
def _group(file: Path, group: int, version: int) -> Any:
    return next(_columnar(file, group))


def _columnar(file: Path, group: int | None, names: Sequence[str] = ()) -> Iterator[Any]:
    """Read one group of rows or, if `group` is None, the named fields of every group."""
    try:
        import pyarrow
        from pyarrow import ipc, parquet
    except ImportError:
        raise missing_extra(f"Reading {file.name}", "parquet") from None
    try:
        if file.suffix.lower() == ".parquet":
            table = parquet.ParquetFile(file)
            if group is not None:
                yield table.read_row_group(group)
                return
            present = [name for name in names if name in table.schema_arrow.names]
            yield from (table.read_row_group(n, present) for n in range(table.num_row_groups))
            return
        mapped = pyarrow.memory_map(str(file))  # Mapping reads nothing until it is used.
        reader = ipc.open_file if mapped.read_at(6, 0) == b"ARROW1" else ipc.open_stream
        batches = reader(mapped).read_all().to_batches()
        if group is not None:
            yield batches[group]
            return
        yield from (b.select([n for n in names if n in b.schema.names]) for b in batches)
    except (pyarrow.ArrowException, OSError) as error:
        raise ProctorError(f"{file} is damaged ({clip(str(error))}). Fetch it again.") from None
