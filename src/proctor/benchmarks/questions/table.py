"""Reads a table's rows as questions, and refuses a row that could not be graded."""

import ast
import contextlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

from proctor.benchmarks.questions.options import COLUMNS
from proctor.core.errors import clip, some
from proctor.core.files import table_suffix
from proctor.core.hashing import digest
from proctor.datasets.tables import find_rows
from proctor.plugin import Image, ProctorError, as_image

SHEETS = {".csv", ".tsv", ".xlsx"}
Cells = dict[str, Any]
_NO_CELLS: Cells = {}
"""Shared by the rows that have no other column, and never changed."""


@dataclass(frozen=True, slots=True)
class Question:
    """What the model may see of a row."""

    text: str
    options: tuple[str, ...] = ()
    image: Image | None = None
    system: str = ""

    def __str__(self) -> str:
        lines = [f"{letter}. {text}" for letter, text in zip(LETTERS, self.options, strict=False)]
        return "\n".join([self.text, "", *lines]).rstrip()

    @property
    def digest(self) -> str:
        return _digest(self.text, self.options, self.image and self.image.data, self.system)


@lru_cache(1024)  # An example is hashed for each question that it goes with.
def _digest(*parts: object) -> str:
    return digest(parts)


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    id: str
    question: Question
    answer: str
    """For a question with options, a letter."""
    solution: str
    others: Cells


def first_cells(path: Path) -> Cells:
    """Return a table's first row under lower-case names, or nothing if it is no table."""
    with contextlib.suppress(ProctorError, OSError):
        for row in find_rows(path):
            return {_key(name): value for name, value in row.read().items()}
    return {}


def is_table(path: Path) -> bool:
    """Recognise questions, and any spreadsheet without tests, so as to say what its rows lack."""
    columns = first_cells(path).keys()
    is_sheet = table_suffix(path) in SHEETS
    return (is_sheet or columns >= {"question", "answer"}) and "input_output" not in columns


def read_table(
    path: Path, names: Mapping[str, str], convert: Callable[[Cells], Cells]
) -> list[Row]:
    """Read all the rows. `names` are the user's names for columns, and `convert` edits each row."""
    rows = []
    headings: dict[str, None] = {}
    for number, found in enumerate(find_rows(path, names.get("id", "id")), 1):
        cells = found.read()
        headings.update(dict.fromkeys(cells))
        try:
            rows.append(_row(convert(rename(cells, names)), str(found), number, found.file.parent))
        except KeyError as error:
            raise ProctorError(
                f"{found} has no column {error.args[0]}, only {some(list(cells), 12)}. "
                "Name yours with --columns question=NAME answer=NAME."
            ) from None
        except (ProctorError, ValueError) as error:
            raise ProctorError(f"{found}: {error}") from None
    for column, name in names.items():
        if rows and name and _key(name) not in map(_key, headings):
            raise ProctorError(
                f"{path} has no column {name}, only {some(list(headings), 12)}. "
                f"Correct --columns {column}={name}."
            )
    return list(_with_letters(rows))


def rename(cells: Cells, names: Mapping[str, str]) -> Cells:
    """Give the columns that Proctor reads their own names. The others keep theirs."""
    sources = {column: _key(names.get(column, column)) for column in COLUMNS}
    by_key = {_key(name): value for name, value in cells.items()}
    taken = {*COLUMNS, *sources.values()}
    others = {name: value for name, value in cells.items() if _key(name) not in taken}
    return others | {column: by_key[key] for column, key in sources.items() if key in by_key}


def _key(name: object) -> str:
    return str(name).strip().lower()


def _row(cells: Cells, place: str, number: int, folder: Path) -> Row:
    for column in ("question", "answer"):
        if not _text(cells[column], column):
            raise ValueError(f"the {column} is empty. Fill it in, or delete the row.")
    image = cells.get("image")
    question = Question(
        _text(cells["question"], "question"),
        _options(cells.get("options")),
        as_image(image, folder=folder) if image else None,
        _text(cells.get("system"), "system"),
    )
    return Row(
        place,
        _text(cells.get("id"), "id") or str(number),
        question,
        _text(cells["answer"], "answer"),
        _text(cells.get("solution"), "solution"),
        {name: value for name, value in cells.items() if name not in COLUMNS} or _NO_CELLS,
    )


def _text(value: object, column: str) -> str:
    """Return a cell as text, the same whichever format held it."""
    if isinstance(value, list | dict | bytes):
        raise ValueError(f"the {column} is {clip(repr(value), 40)}. Give one text or number.")
    if value is None or value != value:  # pandas writes an empty cell as NaN.
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).replace("\r\n", "\n").strip()


def _options(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else _split(_text(value, "options cell"))
    options = tuple(_text(item, "option") for item in items)
    if len(options) == 1 or len(options) > len(LETTERS):
        raise ValueError(
            f"a question takes 2 to {len(LETTERS)} options, not {len(options)}. Write them as a "
            "JSON list, one on each line, or with | between them."
        )
    return options


def _split(text: str) -> Sequence[object]:
    """Split a cell of options. pandas writes a list as Python prints it."""
    if text.startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError):
                if isinstance(items := parse(text), list):
                    return items
    return [item for item in text.split("\n" if "\n" in text else "|") if item.strip()]


def _with_letters(rows: Sequence[Row]) -> Iterator[Row]:
    """Write the answer of each question that has options as a letter.

    An answer such as `B` may also be an option's text. It is taken so if all the answers can be.
    """
    are_texts = all(row.answer in row.question.options for row in rows if row.question.options)
    for row in rows:
        options = row.question.options
        letter = row.answer.strip("().").upper()
        if not options:
            yield row
        elif not are_texts and letter in list(LETTERS[: len(options)]):
            yield replace(row, answer=letter)
        elif row.answer in options:
            yield replace(row, answer=LETTERS[options.index(row.answer)])
        else:
            raise ProctorError(
                f"{row.place}: the answer {clip(row.answer, 40)!r} is not one of the options. "
                f"Give an option's text, or its letter from A to {LETTERS[len(options) - 1]}."
            )
