"""Fills in the page's template. Tables and plots are drawn here; the script draws the rest."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from jinja2.utils import htmlsafe_json_dumps

from proctor.core.units import words
from proctor.core.version import __version__
from proctor.report.leaderboard import Board, LeaderboardRow, cells
from proctor.report.output import in_pieces
from proctor.report.page import plot
from proctor.report.page.card import page_card
from proctor.report.page.comparisons import stored_comparisons
from proctor.report.page.details import label_of
from proctor.report.page.grid import KINDS, grid_data
from proctor.report.page.packs import Packs
from proctor.report.tables import OUTCOME_STYLES
from proctor.scoring.provenance import provenance

ASSETS = Path(__file__).with_name("assets")
STYLES = ("page.css", "tasks.css", "transcript.css")
SCRIPTS = (
    "dom.js",
    "address.js",
    "transcript.js",
    "playback.js",
    "exhibits.js",
    "grid.js",
    "compare.js",
    "task.js",
    "app.js",
)

TEXT_ROOM = 24_000_000
"""Characters of prompts, replies and programs that one file holds, shared evenly among tasks."""
PAGE_ROOM = 24_000_000
"""Bytes of data that one file holds. The script and the tables add under a megabyte."""

PHONE_COLUMNS = 4


def static_page(boards: Sequence[Board], *, details: bool = True) -> Iterator[bytes]:
    """Build a page that needs no server. Each task is compressed, and unpacked when opened."""
    mode = "whole" if details else "private"
    data = _data(boards, mode)
    pairs = [*map(stored_comparisons, boards)]
    packs = Packs()
    if details:
        packs.fill(boards, TEXT_ROOM, PAGE_ROOM - len(data) - len(json.dumps(pairs)))
    return _render(boards, mode, data=data, packs=packs, pairs=pairs, problems=())


def live_page(boards: Sequence[Board], problems: Sequence[str]) -> bytes:
    data = _data(boards, "live")
    return b"".join(_render(boards, "live", data=data, packs=Packs(), pairs=(), problems=problems))


def _data(boards: Sequence[Board], mode: str) -> str:
    """Return what the script reads, as JSON that is safe inside a script element."""
    data = {"mode": mode, "kinds": KINDS, "boards": [*map(grid_data, boards)]}
    return htmlsafe_json_dumps(data, separators=(",", ":"))


def _render(boards: Sequence[Board], mode: str, **more: object) -> Iterator[bytes]:
    style = _joined(STYLES)
    script = _joined(SCRIPTS)
    policy = f"default-src 'none'; img-src data:; style-src {_hash(style)}; "
    policy += f"script-src {_hash(script)}" + ("; connect-src 'self'" if mode == "live" else "")
    texts = _template().generate(
        boards=boards, mode=mode, style=style, script=script, policy=policy, **more
    )
    return in_pieces(texts)


def _provenance(entry: LeaderboardRow) -> Iterator[tuple[str, list[str]]]:
    """Yield each fact that is known of how a run was made, with a line for each of its items."""
    for name, fact in provenance(entry.run).items():
        if fact not in (None, {}, []):
            yield words(name).capitalize(), _lines(fact)


def _lines(fact: object) -> list[str]:
    if isinstance(fact, list):
        return [line for item in fact for line in _lines(item)]
    if not isinstance(fact, dict):
        return [str(fact)]
    return [
        f"{name}: {item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)}"
        for name, item in fact.items()
        if item not in (None, {})
    ]


def _tables(lines: Sequence[str]) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Split a benchmark's printed totals into tables for a phone, each as headings and rows.

    Only a table too broad for a phone has headings, which then label each figure in its rows.
    """
    split = (re.split(" {2,}", line) for line in lines)
    for _, group in groupby(split, lambda texts: len(texts) > 1):
        first, *rest = group
        yield (first, rest) if rest and len(first) > PHONE_COLUMNS else ([], [first, *rest])


def _joined(names: Sequence[str]) -> str:
    return "\n".join((ASSETS / name).read_text(encoding="utf-8") for name in names)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@cache
def _template() -> Template:
    jinja = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(words=words, tables=_tables, query=partial(urlencode, errors="replace"))
    jinja.globals.update(version=__version__, outcomes=[*OUTCOME_STYLES], cells=cells)
    jinja.globals.update(plot=plot, label_of=label_of, provenance=_provenance)
    jinja.globals.update(page_card=page_card)
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return jinja.get_template("page.html")
