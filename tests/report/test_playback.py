"""A playback, in the page and in the terminal."""

import json
import random

import pytest
from rich.console import Console

from proctor.core.exhibits import Frame, Playback, Section
from proctor.core.results import Outcome
from proctor.report.drawing import drawing
from proctor.report.page.frames import packed_frames
from tests.report.runs import HOSTILE, IDS, Contest, write_contest
from tests.report.test_page import publish

PALETTE = [f"#{n * 17:02x}0000" for n in range(16)]
CELLS = """() => {
    const canvas = document.querySelector(".playback canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return [...data].filter((_, at) => at % 4 === 0).map((red) => red / 17);
}"""


def game(length, resize_at=None):
    """A few cells change at each step."""
    dice, frames, rows = random.Random(0), [], []
    for n in range(length):
        if n in (0, resize_at):
            width, height = (32, 128) if n else (64, 64)
            rows = [dice.choices(range(16), k=width) for _ in range(height)]
        rows = [*rows]
        for y in dice.sample(range(len(rows)), dice.randrange(4)):
            rows[y] = [*rows[y]]
            rows[y][dice.choice((0, -1, 5, 20))] = dice.randrange(16)
        frames.append(Frame(rows, f"Action {n}", f"{n} {HOSTILE}", (n % 32, 7) if n % 2 else None))
    return Playback("Game", PALETTE, frames)


def test_any_frame_can_be_reached_and_is_the_grid_that_was_given(work, page, contest, monkeypatch):
    played = game(300, resize_at=200)
    sections = [Section("Play", [played, Playback("Empty", PALETTE, [])], Outcome.WRONG)]
    monkeypatch.setattr(Contest, "describe", lambda *_: sections)
    write_contest(work, "c", [1], problem_ids=IDS[:2])
    page.goto(publish(work) + f"#task={IDS[0]}")
    keys = {"End": 299, "ArrowLeft": 298, "PageDown": 288, "Home": 0, "ArrowRight": 1}
    for key, n in [*keys.items(), *((None, n) for n in (200, 199, 64, 63, 129))]:
        page.press(".playback input", key) if key else page.fill(".playback input", str(n))
        frame = played.frames[n]
        assert page.evaluate(CELLS) == [cell for row in frame.rows for cell in row]
        assert page.text_content(".story").endswith(frame.caption + frame.text)
        assert page.is_visible(".marker") == bool(frame.marker)
    ring, grid = (page.locator(name).bounding_box() for name in (".marker", "canvas"))
    centre = [(ring[axis] + ring["width"] / 2 - grid[axis]) / grid["width"] * 64 for axis in "xy"]
    assert centre == pytest.approx([1.5, 7.5], abs=0.1)
    assert page.text_content("#task-title") == IDS[0]


def test_a_frame_takes_the_room_of_its_changes():
    assert len(json.dumps(packed_frames(game(2000))["frames"])) < 2000 * 80


@pytest.mark.parametrize(("colour", "line"), [(False, "0f"), (True, "▀▀")])
def test_the_terminal_shows_the_last_frame(colour, line):
    frames = [Frame([[1]], "Start"), Frame([[0, 15], [1, 1], [2, 2]], "Won", "Up.")]
    console = Console(color_system=None)
    with console.capture() as shown:
        section = Section("Play", [Playback("Game", PALETTE, frames)])
        console.print(drawing(section, colour=colour, full=False))
    assert {"Won", "Up.", line} <= set(shown.get().split()) and "Start" not in shown.get()


@pytest.mark.parametrize("palette", [[], ["red"], [*PALETTE, "#000000"]])
def test_a_bad_palette_is_refused(palette):
    with pytest.raises(ValueError, match="#rrggbb"):
        Playback("Game", palette, [])
