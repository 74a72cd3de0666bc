"""The games that tests play, and a scripted model to play them."""

import json
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from proctor.benchmarks.arc3.actions import name_of
from proctor.judge.survey import NATIVE, trouble
from tests.fake import Act
from tests.support import ROOT

GAMES = ROOT / "data/sample/arc3"
PUBLISHED = ROOT.parent / "shared/data/arc3"
REAL = os.environ.get("ARC3_GAMES")

# `make test-arc3` sets REQUIRE_ARC3, so that these tests fail where they would be skipped.
needs_engine = pytest.mark.skipif(
    not os.environ.get("REQUIRE_ARC3")
    and (not find_spec("arcengine") or all(map(trouble, NATIVE))),
    reason="games need Python 3.12 and a sandbox: run `make test-arc3`",
)
needs_published = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="../shared is not here")
needs_real = pytest.mark.skipif(not REAL, reason="ARC3_GAMES does not name the real games' folder")

MAZE = [[4, 4, 4, 2, 2, 4, 4], [2, 2, 4, 4, 4, 1, 1, 4, 4, 2, 2, 2, 2, *[3] * 5]]
MAZE += [[3, 3, 3, 2, 2, 4, 4, 4, 2, 2, *[3] * 5, *[1] * 4]]
LAMP = [[[6, 5, 9]], [[6, 20, 20], [6, 50, 40]], [[6, 0, 0], [6, 40, 20], [6, 20, 63]]]
WINS = {"maze-1": [a for level in MAZE for a in level], "lamp-1": [a for v in LAMP for a in v]}


def script(work, actions, then=lambda seen, number: None):
    """Play the list. The model keeps count in its own replies, unless all have been dropped."""
    number = 0

    def reply(seen):
        nonlocal number
        said = [m["content"] for m in seen.body["messages"] if m["role"] == "assistant"]
        number = (
            int(said[-1].split()[1]) + 1 if said else number + 1 if "- RESET" in seen.prompt else 1
        )
        return then(seen, number) or move(number, actions[(number - 1) % len(actions)])

    work.fake.script = reply


def move(number, action, **more):
    return Act(f"Move {number} is not ACTION1 or a reset. {name_of(action)}", usage=None, **more)


def run(work, *flags, game="maze-1", data=GAMES):
    return work.run("--data_dir", data, "--task_id", game, "--retry_attempts", 1, *flags)


def played(work, game="maze-1"):
    card = work.score("--task_id", game)["scorecard"]
    return card["environments"][0]["runs"][0]


def judge(work, plays, *flags, data=GAMES):
    """Return the command's result, and the card if it wrote one."""
    rows = (json.dumps({"task_id": game, "actions": actions}) for game, actions in plays)
    file, card = work.write("plays.jsonl", "\n".join(rows)), Path("card.json")
    done = work.proctor("judge", file, "--data_dir", data, "--output", card, *flags)
    return done, json.loads(card.read_text()) if card.exists() else None


def copy(work, folder="games/maze/1", edit=("", ""), **metadata):
    """Copy the maze, with a change to its source or its metadata."""
    place = Path(shutil.copytree(GAMES / "maze/1", work.path / folder))
    code, about = place / "maze.py", place / "metadata.json"
    code.write_text(code.read_text().replace(*edit))
    about.write_text(json.dumps(json.loads(about.read_text()) | metadata))
    return work.path / Path(folder).parts[0]
