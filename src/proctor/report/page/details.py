"""A task and each run's attempts at it, as JSON for the page to draw."""

import json
import math
from collections import Counter
from collections.abc import Sequence

from proctor.core.errors import ProctorError, count
from proctor.core.exhibits import Cell, Curve, Exhibit, Listing, Passage, Picture, Playback, Section
from proctor.core.files import Json
from proctor.core.record import is_grading
from proctor.core.results import AttemptResult, Outcome
from proctor.core.transcript import Transcript, Turn
from proctor.core.units import number
from proctor.judge.stage import clipped
from proctor.report.drawing import around_mark, caption, differing
from proctor.report.leaderboard import LeaderboardRow
from proctor.report.page.frames import packed_frames
from proctor.scoring.run_score import RunScore

ROWS = 200
"""The most rows of a table that a static page holds."""

_DIGITS = bytes(ord("0") + cell % 10 for cell in range(256))


def label_of(entry: LeaderboardRow) -> str:
    """Return a run's name in URLs. Repeats use the first one's, so more repeats break no link."""
    return (entry.repeats or [entry])[0].label


class Detail:
    """One task's exhibits. If several runs share one, such as the prompt, it is stored once."""

    def __init__(self, index: int, entries: Sequence[LeaderboardRow]) -> None:
        self._exhibits: list[Json] = []
        self._places: dict[object, int] = {}
        self._task: list[Json] = []
        self._runs = {label_of(entry): self._row(entry, index) for entry in entries}
        self.shortened = 0

    def fit(self, room: int) -> None:
        """Shorten the longest texts to about `room` characters in all. Transcripts lose most."""
        passages = [exhibit for exhibit in self._exhibits if "text" in exhibit]
        passages += [reply for exhibit in self._exhibits for reply in exhibit.get("replies", ())]
        for is_talk in (False, True):
            group = [p for p in passages if (p["kind"] in ("transcript", "tool")) == is_talk]
            limit = _fair_share([len(passage["text"]) for passage in group], room)
            for passage in group:
                room -= min(len(passage["text"]), limit)
                if len(passage["text"]) > limit + 100:
                    passage["text"] = _abridged(passage["text"], limit)
                    passage["cut"] = True
                    self.shortened += 1
        for image in (image for passage in passages for image in passage.get("images", ())):
            if len(image["url"]) > room:
                del image["url"]
                self.shortened += 1
            else:
                room -= len(image["url"])
        for listing in (exhibit for exhibit in self._exhibits if exhibit["kind"] == "listing"):
            if (hidden := len(listing["rows"]) - ROWS) > 0:
                listing["label"] += f" (without its last {count(hidden, 'row')})"
                del listing["rows"][ROWS:]
                self.shortened += 1

    def as_json(self) -> str:
        whole = {"exhibits": self._exhibits, "task": self._task, "runs": self._runs}
        return json.dumps(whole, separators=(",", ":"))

    def _row(self, entry: LeaderboardRow, index: int) -> Json:
        """Join the repeats' attempts at a task, numbering them in one sequence as the grid does."""
        errors = []
        made = []
        before = 0
        for run in entry.run.runs:
            own = self._run(run, index)
            which = f"Repeat {run.repeat}: " if entry.repeats else ""
            errors += [(which + text, before + n) for text, n in own["errors"]]
            made += [
                s | {"title": which + s["title"], "attempt": s["attempt"] and before + s["attempt"]}
                for s in own["made"]
            ]
            before += len(run.tasks[index].attempts)
        return {"errors": errors, "made": made}

    def _run(self, run: RunScore, index: int) -> Json:
        result = run.tasks[index]
        try:
            task = run.dataset.load(result.id)
            sections = run.describe(task, result)
        except ProctorError:  # The message has local paths, so it goes to the terminal alone.
            problem = "A file could not be read. `proctor score` says why."
            return {"errors": [(problem, 1)], "made": []}
        about = [section for section in sections if section.exhibits and not section.outcome]
        self._task = self._task or [*map(self._section, about)]
        made = [section for section in sections if section.outcome]
        numbers = _attempt_numbers(made, result.attempts)
        uses = Counter(numbers)
        titles = {n: s.title for s, n in zip(made, numbers, strict=True) if uses[n] == 1}
        return {
            "errors": [
                (f"{titles.get(n, attempt.name)}: {attempt.reason}", n)
                for n, attempt in enumerate(result.attempts, 1)
                if attempt.outcome is Outcome.ERRORED and attempt.reason
            ],
            "made": [self._section(s) | {"attempt": n} for s, n in zip(made, numbers, strict=True)],
        }

    def _section(self, section: Section) -> Json:
        places = [*map(self._place, section.exhibits)]
        return {"title": section.title, "outcome": section.outcome, "exhibits": places}

    def _place(self, exhibit: Exhibit) -> int:
        if isinstance(exhibit, Transcript):
            turns = [self._turn(exhibit, turn) for turn in exhibit.turns]
            self._exhibits.append({"label": exhibit.label, "kind": "conversation", "turns": turns})
            return len(self._exhibits) - 1
        key: object = len(self._exhibits)  # A playback is too large to compare with others.
        if not isinstance(exhibit, Playback):
            key = exhibit if isinstance(exhibit, Passage) else repr(exhibit)
        if key not in self._places:
            self._places[key] = len(self._exhibits)
            self._exhibits.append({"label": exhibit.label} | _content(exhibit))
        return self._places[key]

    def _turn(self, transcript: Transcript, turn: Turn) -> Json:
        return {
            "role": turn.role,
            "place": transcript.place(turn),
            "grading": is_grading(turn.name),
            "figures": turn.figures,
            "events": turn.events,
            "passages": [*map(self._place, turn.passages)],
        }


def _attempt_numbers(made: list[Section], attempts: list[AttemptResult]) -> list[int | None]:
    """Number the sections by their attempts. If none is named, pair them by outcome, in order."""
    numbers = {attempt.name: n for n, attempt in enumerate(attempts, 1)}
    if any(section.attempt for section in made):
        return [numbers.get(section.attempt or "") for section in made]
    left = {o: iter([n for n, a in enumerate(attempts, 1) if a.outcome is o]) for o in Outcome}
    return [next(left[section.outcome], None) for section in made if section.outcome]


def _content(exhibit: Passage | Picture | Listing | Curve | Playback) -> Json:
    match exhibit:
        case Passage(mark=(_, _)):
            return {"kind": "marked", "parts": around_mark(exhibit)}
        case Passage():
            content: Json = {
                "kind": exhibit.kind,
                "text": exhibit.text,
                "length": len(exhibit.text),
            }
            if exhibit.is_error:
                content["error"] = True
            if exhibit.images:
                content["images"] = [{"url": one.url, "alt": one.summary} for one in exhibit.images]
            return content
        case Picture():
            return {"kind": "picture", "rows": _packed(exhibit), "caption": caption(exhibit)}
        case Listing():
            cells = [[*map(_cell, row)] for row in exhibit.rows]
            columns = zip(*exhibit.rows, strict=False)
            figures = [not any(isinstance(cell, str) for cell in column) for column in columns]
            table = {"columns": exhibit.columns, "rows": cells, "figures": figures}
            return {"kind": "listing", **table}
        case Curve():
            values = [v if v is not None and math.isfinite(v) else None for v in exhibit.values]
            points = {"values": values, "texts": [*map(number, values)]}
            return {"kind": "curve", "submitted": exhibit.submitted, **points}
        case Playback():
            return {"kind": "playback", **packed_frames(exhibit)}


def _packed(picture: Picture) -> list[str]:
    """Write each cell as a digit, or as a letter from `a` if it is wrong."""
    rows = [bytearray(row).translate(_DIGITS) for row in picture.rows]
    for y, x in differing(picture):
        rows[y][x] += ord("a") - ord("0")
    return [row.decode() for row in rows]


def _cell(cell: Cell) -> str:
    return cell if isinstance(cell, str) else number(cell)


def _fair_share(lengths: list[int], room: int) -> int:
    """Return the greatest length to cut the texts to so that they fit `room`, at least 200."""
    for done, length in enumerate(sorted(lengths)):
        if length > (share := room // (len(lengths) - done)):
            return max(share, 200)
        room -= length
    return max(lengths, default=0)


def _abridged(text: str, limit: int) -> str:
    """Cut out the middle of a text. More of the end is kept, since the answer is there."""
    return clipped(text, limit, head=limit // 3)
