"""Whole commands beside those of an earlier commit, taken in turn. It needs the git history."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from perf.bench import Bench, Measured, bench, report
from perf.report import TASKS, write_runs
from perf.scale import IN_FLIGHT, long_reply
from perf.throughput import REPLY, ROOT, dataset

RELEASE_1 = "f00c06e"
NOISE = 1.03
"""A ratio up to this counts as level. Noise can exceed it, so confirm a miss with more rounds."""

Command = Callable[[Bench], Measured]
Case = Iterator[tuple[str, Bench, Command]]


def throughput() -> Case:
    with bench(reply_seconds=2, text=REPLY) as b:
        b.configs(1)
        data = dataset(b)
        yield "838 requests of 2 s", b, lambda b: b.run(data, "--parallel-attempts")


def scale() -> Case:
    with bench(reply_seconds=0, text=REPLY) as b:
        b.configs(1)
        b.dataset("few", 400)
        b.dataset("many", 4000)
        yield "400 tasks", b, lambda b: b.run("few", *IN_FLIGHT)
        yield "4,000 tasks", b, lambda b: b.run("many", *IN_FLIGHT)


def replies() -> Case:
    with bench(reply_seconds=0) as b:
        b.fake.plays(long_reply(1000))
        b.configs(1)
        b.dataset("tasks", 100)
        flags = ("--parallel-attempts", "--max-concurrency", "5")
        yield "200 replies of 1 MB", b, lambda b: b.run("tasks", *flags)


def launcher() -> Case:
    with bench(reply_seconds=0.1) as b:
        datasets = [b.dataset(f"d{n}", 10) for n in range(4)]
        flags = ["--configs", *b.configs(5), "--datasets", *datasets, "--max-concurrency", "8"]

        def run(b: Bench) -> Measured:
            root = tempfile.mkdtemp(dir=b.path)
            places = ("--save_submission_root", root, "--logs-base-dir", f"{root}-logs")
            return b.python("-m", "proctor", "run", *flags, *places)

        yield "5 configs x 4 datasets", b, run


def reports() -> Case:
    with bench(reply_seconds=0) as b:
        command = ("-m", "proctor", "report", "runs", "--datasets", b.dataset("set", TASKS))
        write_runs(b.path / "runs", b.path / "set")
        yield "The leaderboard of 20 runs", b, lambda b: b.python(*command)
        yield "The same with the page", b, lambda b: b.python(*command, "--html", "page.html")


CASES = {case.__name__: case for case in (throughput, scale, replies, launcher, reports)}


def unpack(commit: str, folder: Path) -> Path:
    """Return the commit's `src`, with bytecode, so that no start is slowed by compiling."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(f"This checkout lacks the commit {commit}. Try `git fetch --unshallow`.")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "src", ROOT / "src"])
    return folder / "src"


def compare(name: str, b: Bench, command: Command, earlier: Path, rounds: int) -> bool:
    """The two take turns to go first, since the machine's speed drifts."""
    old, new = list[Measured](), list[Measured]()
    sides = [(old, replace(b, source=earlier)), (new, b)]
    for _ in range(rounds):
        for runs, side in sides:
            b.fake.requests.clear()
            runs.append(command(side))
        sides.reverse()
    met = []
    for label, figure, unit in ((name, "seconds", "s"), ("  its memory", "peak_megabytes", "MB")):
        was, now = ([getattr(run, figure) for run in runs] for runs in (old, new))
        ratio = median(after / before for before, after in zip(was, now, strict=True))
        text = f"{median(was):.1f} {unit} then, {median(now):.1f} {unit} now, {ratio:.2f}x"
        met.append(report(label, text, met=ratio <= NOISE))
    return all(met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default=RELEASE_1, help="by default, release 1")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        earlier = unpack(options.commit, Path(folder))
        met = [compare(*one, earlier, options.rounds) for c in options.only for one in CASES[c]()]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
