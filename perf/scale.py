"""How soon Proctor starts, and how its time and memory grow at ten times the usual size."""

import statistics
import sys

from perf.bench import Measured, bench, report
from perf.throughput import REPLY
from tests.fake import Act
from tests.fake.provider import UNCUT

IN_FLIGHT = ("--parallel-attempts", "--max-concurrency", "20")


def growth(name: str, small: Measured, large: Measured, *, memory: bool = True) -> list[bool]:
    slower, larger = large.seconds / small.seconds, large.peak_megabytes / small.peak_megabytes
    time = f"{small.seconds:.1f} s to {large.seconds:.1f} s, {slower:.1f}x (10x at most)"
    size = f"{small.peak_megabytes:.0f} MB to {large.peak_megabytes:.0f} MB"
    return [
        report(name, time, met=slower <= 10),
        report("  its memory", size, met=larger <= 1.25 if memory else None),
    ]


def many_tasks() -> list[bool]:
    with bench(reply_seconds=0, text=REPLY) as b:
        b.configs(1)
        b.dataset("few", 400)
        b.dataset("many", 4000)
        helps = statistics.median(b.python("-m", "proctor", "--help").seconds for _ in range(5))
        small = b.run("few", *IN_FLIGHT)
        large = b.run("many", *IN_FLIGHT)
    return [
        report("proctor --help", f"{helps:.2f} s (0.3 wanted)", met=helps <= 0.3),
        *growth("400 to 4,000 tasks, 40 requests in flight", small, large),
    ]


def long_reply(kilobytes: int) -> Act:
    """A tenth of it is the answer's text, which is parsed, and the rest is reasoning."""
    prose = "Row 3 has a shape of 2 cells, so it moves. " * 25 * kilobytes
    return Act(prose[: 100 * kilobytes] + REPLY, reasoning=prose[: 900 * kilobytes], usage=UNCUT)


def long_replies() -> list[bool]:
    def run(tasks: int, kilobytes: int) -> Measured:
        with bench(reply_seconds=0) as b:
            b.fake.plays(long_reply(kilobytes))
            b.configs(1)
            b.dataset("tasks", tasks)
            return b.run("tasks", "--parallel-attempts", "--max-concurrency", "5")

    large = run(100, 1000)
    return [
        *growth(
            "200 replies, 100 kB to 1 MB each, 10 in flight", run(100, 100), large, memory=False
        ),
        *growth("20 to 200 replies of 1 MB, 10 in flight", run(10, 1000), large),
    ]


if __name__ == "__main__":
    sys.exit(not all(many_tasks() + long_replies()))
