"""Long ARC-AGI-3 games: disk, resuming and the page, by the number of actions and the context."""

import contextlib
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from perf.bench import Bench, bench, report
from tests.fake import Act, error

GAME = Path(__file__).resolve().parents[1] / "data/sample/arc3/maze"
FIRST_BASELINE = 7
SHORT, LONG = 700, 7000
OFFICIAL, LARGE = 175_000, 700_000


class Figures(NamedTuple):
    kilobytes: float
    """For each action, in the submissions and the logs."""
    playing: float
    resuming: float
    page: float
    """These three are CPU seconds."""


def measure(place: Bench, actions: int, context: int) -> Figures:
    """Pace up and down until an outage just before the last action, and then resume."""
    folder, asked = place.path / f"run-{actions}-{context}", 0

    def reply(_: Any) -> Any:
        nonlocal asked
        asked += 1
        place.fake.requests.clear()
        return error(400) if asked == actions else Act(f"ACTION{3 + asked % 2}", usage=None)

    place.fake.script = reply
    flags = ["--action-budget", str(actions // FIRST_BASELINE), "--drop-turns", "single"]
    flags += ["--context-characters", str(context)]
    before = os.times()
    with contextlib.suppress(SystemExit):  # It ends unfinished.
        place.run(GAME, *flags, into=str(folder))
    playing = sum(os.times()[2:4]) - sum(before[2:4])
    resuming = place.run(GAME, *flags, into=str(folder)).cpu_seconds
    if asked != actions + 1:
        raise SystemExit(f"{asked:,} requests were made for {actions:,} actions.")
    files = [*folder.rglob("*"), *Path(f"{folder}-logs").rglob("*")]
    size = sum(file.stat().st_size for file in files if file.is_file())
    page = place.python("-m", "proctor", "report", str(folder), "--html", "page.html")
    figures = Figures(size / actions / 1000, playing, resuming, page.cpu_seconds)
    words = "{:.0f} kB an action; CPU: playing {:.1f} s, resuming {:.1f} s, the page {:.1f} s"
    report(f"{actions:,} actions, {context:,} characters", words.format(*figures))
    return figures


def main() -> None:
    if not find_spec("arcengine"):
        print("Skipped: run `make arc3`, and then .venv-arc3/bin/python -m perf.arc3.")
        return
    with bench(0) as place:
        place.configs(1, rate=10**6, period=1)
        sizes = (SHORT, OFFICIAL), (LONG, OFFICIAL), (SHORT, LARGE)
        short, long, large = (measure(place, *size) for size in sizes)
    ratios = [
        ("10 times the actions: disk an action", long.kilobytes / short.kilobytes, 1.1),
        ("10 times the actions: playing", long.playing / short.playing, 11),
        ("10 times the actions: resuming", long.resuming / short.resuming, 11),
        ("4 times the context: disk", large.kilobytes / short.kilobytes, 1.2),
        ("4 times the context: resuming", large.resuming / short.resuming, 1.2),
    ]
    met = [report(f"{name}, at most {most}", f"{r:.2f}", met=r <= most) for name, r, most in ratios]
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
