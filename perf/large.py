"""How resuming, scoring and reporting a finished run grow with its tasks and with its samples."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from perf.bench import Bench, Measured, bench, report
from proctor.config.settings import OnDataset
from proctor.scoring.runs import open_run
from proctor.store.index import Index
from tests.report import large

MOST_MEGABYTES = 400
MOST_PAGE_MEGABYTES = 25
SLACK = 1.15
"""How much dearer a task or a sample may be in the larger run, for the time to count as linear."""
LEFT = 5
SAMPLED_TASKS = 20
RUN = "runs/m"
DATA = "questions.jsonl"


def run(b: Bench, samples: int) -> Measured:
    return b.run(DATA, "--benchmark", "questions", "--samples", str(samples), into=RUN)


def start(b: Bench, samples: int) -> None:
    """Run the few questions that the others are copies of."""
    b.configs(1)
    large.write_questions(b.path / DATA, large.SEEDS)
    run(b, samples)


def index_copies(folder: Path) -> None:
    """Add the copied tasks to the index, as the run would have if it had asked them."""
    opened = open_run(folder, OnDataset())
    index = Index(opened.records, opened.dataset)
    known = {result.id: result for result in index.results()}
    for n, task_id in enumerate(opened.ids):
        if task_id not in known:
            result = replace(known[opened.ids[n % large.SEEDS]], id=task_id)
            index.add(result, opened.records.files.length(task_id))


def measure(b: Bench, tasks: int, samples: int) -> dict[str, Measured]:
    """Grow the run to nearly this many tasks, finish it, and measure each command on it."""
    large.enlarge(b.path / RUN, b.path / DATA, tasks - LEFT)
    index_copies(b.path / RUN)
    large.write_questions(b.path / DATA, tasks)
    b.fake.requests.clear()
    proctor = ("-m", "proctor")
    measured = {
        f"resume, {LEFT} tasks left": run(b, samples),
        "resume, none left": run(b, samples),
        "score --json": b.python(
            *proctor, "score", "--submission_dir", RUN, "--json", "score.json"
        ),
        "report --card": b.python(*proctor, "report", "runs", "--card", "card.md"),
        "report --html": b.python(*proctor, "report", "runs", "--html", "page.html"),
    }
    if len(b.fake.answered) != LEFT * samples:
        raise SystemExit(f"The resumes got {len(b.fake.answered)} replies, not {LEFT * samples}")
    return measured


def compare(small: dict[str, Measured], big: dict[str, Measured], times: float) -> list[bool]:
    met = []
    for name, before in small.items():
        after = big[name]
        ratio = after.cpu_seconds / before.cpu_seconds
        figure = f"{before.cpu_seconds:.1f} s to {after.cpu_seconds:.1f} s of CPU, {ratio:.1f}x; "
        figure += f"{before.peak_megabytes:.0f} MB to {after.peak_megabytes:.0f} MB"
        is_met = ratio <= times * SLACK and after.peak_megabytes < MOST_MEGABYTES
        met.append(report(f"  {name}", figure, met=is_met))
    return met


def more_tasks(tasks: int) -> list[bool]:
    with bench(reply_seconds=0, text=large.REPLY) as b:
        start(b, 1)
        small = measure(b, tasks // 10, 1)
        big = measure(b, tasks, 1)
        page = (b.path / "page.html").stat().st_size / 1e6
    report(f"{tasks // 10:,} to {tasks:,} tasks", "10x the size")
    met = compare(small, big, 10)
    return [*met, report("  the page", f"{page:.1f} MB", met=page < MOST_PAGE_MEGABYTES)]


def more_samples(samples: int) -> list[bool]:
    measured = []
    for number in (samples // 4, samples):
        with bench(reply_seconds=0, text=large.REPLY) as b:
            start(b, number)
            measured.append(measure(b, SAMPLED_TASKS, number))
    report(f"{samples // 4} to {samples} samples of {SAMPLED_TASKS} tasks", "4x the size")
    return compare(measured[0], measured[1], 4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=140_000, help="in the larger run")
    parser.add_argument("--samples", type=int, default=1000, help="in the larger run")
    options = parser.parse_args()
    sys.exit(not all(more_tasks(options.tasks) + more_samples(options.samples)))
