"""What a cluster and a container add to judging, against the local judge in the same run."""

import asyncio
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from perf.bench import report
from proctor.config.settings import Judging
from proctor.core.cases import Allowance, CaseResult, Program, Stage, Verdict
from proctor.core.files import MB
from proctor.judge.judge import BATCH, Judge
from tests.judge.clusters import Cluster
from tests.judge.images import Unavailable, private_podman

PYTHON = Program(source="print(input())")
BASH = Program(source="read -r line; echo $line", language="202510/bash")


@dataclass(frozen=True)
class Echoes:
    key: str
    size: int
    ballast: bytes = b""

    def __len__(self) -> int:
        return self.size

    def judge(self, index: int, program: Program, stage: Stage) -> CaseResult:
        result = stage.run(program, b"1\n", Allowance())
        assert result.verdict is Verdict.ACCEPTED, result
        return result


def seconds(judge: Judge, program: Program, suites: list[Echoes]) -> float:
    """One at a time, so that this is the cost to one core."""

    async def work() -> None:
        for suite in suites:
            await judge.judge(program, suite)

    began = time.monotonic()
    asyncio.run(work())
    return time.monotonic() - began


def per_test(judge: Judge, program: Program, size: int, repeats: int) -> float:
    suite = Echoes(str(size), size)
    seconds(judge, program, [suite])
    return 1000 * seconds(judge, program, [suite] * repeats) / (size * repeats)


def on_a_cluster(folder: Path) -> None:
    with Judge(Judging()) as judge:
        local = per_test(judge, PYTHON, BATCH, 40)
    report("T: a Python test, locally", f"{local:.1f} ms")
    with Cluster(folder) as cluster:
        cluster.add_workers(1)
        with Judge(Judging(judge_cluster=cluster.address)) as judge:
            remote = per_test(judge, PYTHON, BATCH, 40)
            report("W: the same on a worker", f"{remote:.1f} ms, {remote / local:.2f}x local")
            launcher, scheduler = cpu_a_batch(judge, cluster.processes[0].pid)
            report("L: launcher CPU a batch", f"{launcher:.1f} ms")
            report("S: scheduler CPU a batch", f"{scheduler:.1f} ms")
            ballast = os.urandom(20 * MB)
            rate = 100 / seconds(judge, PYTHON, [Echoes(f"big {n}", 1, ballast) for n in range(5)])
            report("R: sending suites of 20 MB", f"{rate:.0f} MB/s")
    work_out(remote, max(launcher, scheduler), rate)


def cpu_a_batch(judge: Judge, scheduler: int) -> list[float]:
    """Of the two processes that every batch passes through, less what they use when idle."""
    batches, processes = 200, [psutil.Process(), psutil.Process(scheduler)]

    def used() -> list[float]:
        return [sum(process.cpu_times()[:2]) for process in processes]

    before = used()
    took = seconds(judge, PYTHON, [Echoes(str(BATCH), BATCH)] * batches)
    after = used()
    time.sleep(took)
    readings = zip(before, after, used(), strict=True)
    return [1000 * ((b - a) - (c - b)) / batches for a, b, c in readings]


def work_out(test: float, batch: float, rate: float) -> None:
    """Work out how many cores a cluster keeps busy. An APPS program's 20 tests make two batches."""
    report("batches a second", f"{1000 / batch:.0f}")
    report("cores busy: APPS, trivial tests", f"{10 * test / batch:.0f}")
    report("cores busy: APPS, tests of 100 ms", f"{10 * 100 / batch:.0f}")
    report("cores busy: ALE-Bench, a 2 s case a batch", f"{2000 / batch:.0f}")
    report("ten million APPS tests, at the least", f"{1e6 * batch / 3.6e6:.1f} h")
    report("1 GB of tests to ten workers", f"{10_000 / rate / 60:.1f} min")


def in_containers() -> None:
    with Judge(Judging()) as judge:
        local = per_test(judge, BASH, BATCH, 10)
    report("a Bash case, locally", f"{local:.1f} ms")
    with private_podman() as podman:
        os.environ["PATH"] = f"{podman.bin}{os.pathsep}{os.environ['PATH']}"
        image = podman.build("localhost/small")
        for name, reuse, repeats in (("a container each", False, 3), ("reused", True, 20)):
            settings = Judging(sandbox="podman", judge_image=image, reuse_containers=reuse)
            with Judge(settings) as judge:
                took = per_test(judge, BASH, 4, repeats)
            report(f"in Podman, {name}", f"{took:.0f} ms, {took / local:.0f}x local")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PROCTOR_STATE_DIR"] = scratch
        on_a_cluster(Path(scratch))
        try:
            in_containers()
        except Unavailable as reason:
            report("containers", f"not measured: {reason}")
