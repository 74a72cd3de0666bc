"""Load, suspension and signals from outside never change a verdict."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path

import pytest

from proctor.benchmarks.ale import suite as ale
from proctor.core.cases import Allowance, CaseResult, JudgeFault, Program, Verdict
from proctor.core.files import MB
from proctor.judge import native, survey, toolchains
from proctor.judge.inside import limits
from proctor.judge.native import Native
from proctor.judge.stage import LocalStage
from tests.benchmarks.ale.test_judging import cases

pytestmark = pytest.mark.grid

ANSWER = "1 " * 10


@pytest.fixture(params=survey.NATIVE)
def stage(request):
    if trouble := survey.trouble(request.param):
        pytest.skip(trouble)
    with contextlib.closing(LocalStage(Native(request.param))) as stage:
        yield stage


@contextlib.contextmanager
def one_core(busy):
    """Pin this thread and what it starts to one core, beside so many busy processes."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    # Each has its own session, as programs do, since Linux may share a core out by session.
    loop = ["sh", "-c", "while kill -0 $PPID; do :; done"]
    loops = [subprocess.Popen(loop, start_new_session=True) for _ in range(busy)]
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
        for process in loops:
            process.kill()
            process.wait()


def run(stage, source, **limits):
    return stage.run(Program(source=source), b"", Allowance(**limits))


def disturbed(stage, disturb, times, seconds=0.5):
    """Run a program that sleeps, and call `disturb` with its pid on its first so many runs."""

    def sleep(mark):
        return run(stage, f"import os; os.execvp('sleep', ['sleep', '{mark}'])", wall=1)

    return signalled_sleep(sleep, disturb, times, seconds)


def signalled_sleep(sleep, disturb, times, seconds):
    """Call `sleep` with a number of seconds by which its processes can be told from all others."""
    mark, seen = f"{seconds:.3f}000{uuid.uuid4().int % 10**12}", set()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(sleep, mark)
        while not job.done() and len(seen) < times:
            for path in Path("/proc").glob("[0-9]*/cmdline"):
                with contextlib.suppress(OSError):
                    if path not in seen and path.read_bytes() == f"sleep\0{mark}\0".encode():
                        seen.add(path)
                        disturb(int(path.parent.name))
        return job.result()


@pytest.mark.slow
@pytest.mark.parametrize(
    "start",
    [
        "import threading; threading.Thread(target=work).start()",
        "import os; os.wait() if os.fork() else work()",
    ],
    ids=["thread", "child"],
)
def test_the_wait_of_threads_and_children_is_not_charged(stage, start):
    source = f"def work():\n    while time.process_time() < 0.12: pass\n{start}"
    with one_core(busy=5):
        result = run(stage, source, wall=0.45)
    assert result.verdict is Verdict.ACCEPTED
    assert result.waited > result.cpu


def test_a_program_killed_from_outside_has_no_verdict_from_that_run(stage):
    assert disturbed(stage, lambda pid: os.kill(pid, 15), 1).verdict is Verdict.ACCEPTED
    with pytest.raises(JudgeFault, match="keeps killing"):
        disturbed(stage, lambda pid: os.kill(pid, 9), 3, seconds=5)


def test_a_program_stopped_from_outside_is_run_again(stage):
    assert disturbed(stage, lambda pid: os.kill(pid, signal.SIGSTOP), 1).verdict is Verdict.ACCEPTED


def test_a_suspended_judge_is_a_fault(stage):
    def suspend(pid):
        supervisor = int(Path(f"/proc/{pid}/stat").read_text().split()[3])
        time.sleep(0.1)
        os.kill(supervisor, signal.SIGSTOP)
        time.sleep(limits.SUSPENDED + 0.2)
        os.kill(supervisor, signal.SIGCONT)

    with pytest.raises(JudgeFault, match="suspended"):
        disturbed(stage, suspend, 1, seconds=0.8)


@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ("os.kill(os.getpid(), 9)", Verdict.RUNTIME_ERROR),
        ("signal.raise_signal(15)", Verdict.RUNTIME_ERROR),
        ("os.wait() if os.fork() else os.kill(os.getppid(), 9)", Verdict.RUNTIME_ERROR),
        ("os._exit(137)", Verdict.RUNTIME_ERROR),
        ("signal.raise_signal(signal.SIGSTOP)", Verdict.TIME_LIMIT),
    ],
)
def test_a_program_that_signals_itself_has_failed(stage, source, verdict):
    assert run(stage, f"import os, signal\n{source}", wall=0.2).verdict is verdict


def test_the_supervisor_gets_bytecode_once_and_for_all(stage, tmp_path, monkeypatch):
    inside = tmp_path / "inside"
    shutil.copytree(native._INSIDE, inside, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(native, "_INSIDE", inside)
    source = "import sys\nopen(sys.modules['inside.supervisor'].__cached__).close()"
    assert run(stage, source).verdict is Verdict.ACCEPTED


def test_deleted_open_files_count_as_disk(stage):
    source = """
import os
held = [open(str(n), 'wb', 0) for n in range(5)]
for file in held:
    os.unlink(file.name)
    file.write(b'x' * 2**20)
time.sleep({})"""
    assert run(stage, source.format(3), disk=4 * MB).verdict is Verdict.OUTPUT_LIMIT
    assert run(stage, source.format(0.1), disk=6 * MB).verdict is Verdict.ACCEPTED


def test_threads_that_wait_for_each_other_are_not_starved(monkeypatch):
    def after_a_second(threads):
        monkeypatch.setattr(limits, "_now", lambda: now)
        now = 0.0
        clock = limits.Stopwatch()
        for step in range(1, 51):
            now = step / 50
            clock.read({n: (ran * now, wait * now) for n, (ran, wait) in enumerate(threads)})
        return pytest.approx((clock.wall, clock.starved), abs=0.03), clock.broke(0.09)

    assert after_a_second([(0.125, 0.875)] * 8) == ((1, 0), "wall")
    assert after_a_second([(0.1, 0.9)] * 5) == ((0.5, 0.5), "wall")
    assert after_a_second([(0, 0), (0.05, 0.95)]) == ((0.05, 0.95), "starved")


@pytest.mark.slow
def test_an_ale_program_that_watches_the_clock_is_unjudged_on_a_busy_machine(stage, monkeypatch):
    monkeypatch.setattr(ale, "PAUSES", (0, 0))
    source = f"end = time.time() + 0.3\nwhile time.time() < end: pass\nprint('{ANSWER}')"
    suite = cases("lanterns", 0.2)
    suite.verify_tools()
    with one_core(busy=5), pytest.raises(JudgeFault, match="too busy"):
        suite.judge(0, Program(source=source), stage)


def test_an_ale_program_cannot_make_its_failure_a_fault(stage):
    crowd = Program(source="import os\nfor _ in range(4): os.fork()\nwhile True: pass")
    with one_core(busy=0):
        assert cases("lanterns", 0.2).judge(0, crowd, stage).verdict is Verdict.TIME_LIMIT
        quits = Program(source="import os; os.kill(os.getpid(), 9)")
        assert cases("soundings").judge(0, quits, stage).verdict is Verdict.RUNTIME_ERROR


@pytest.mark.parametrize(
    ("runs", "verdict", "seconds"),
    [
        ([(1.98, 0.08)], Verdict.TIME_LIMIT, 2.06),
        ([(1.9, 0.104), (1.904, 0.1)], Verdict.ACCEPTED, 2.0),
        ([(1.4, 1.4), (1.0, 0.8), (1.812, 0)], Verdict.ACCEPTED, 1.81),
        ([(2.2, 3)], Verdict.TIME_LIMIT, 5.2),
        ([(0.05, 0.2), (0.05, 0.3)], Verdict.ACCEPTED, 0.35),
    ],
    ids=["by-the-clock", "rounded", "until-quiet", "slow-anyway", "quick-and-repeatable"],
)
def test_which_run_of_an_ale_case_counts(runs, verdict, seconds, monkeypatch):
    monkeypatch.setattr(ale, "PAUSES", (0,) * 4)
    left = iter(runs)

    class Scripted:
        def run(self, *_):
            wall, wait = next(left)
            times = {"wall": wall, "waited": wait, "starved": wait}
            return CaseResult(verdict=Verdict.ACCEPTED, output=ANSWER, **times)

    result = cases("lanterns", 2.0).judge(0, Program(source=""), Scripted())
    assert (result.verdict, result.wall, [*left]) == (verdict, seconds, [])


@pytest.mark.parametrize("writable", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_numpy_without_bytecode_is_compiled_once(tmp_path, monkeypatch, writable):
    if trouble := survey.trouble("landlock"):
        pytest.skip(trouble)
    for folder in Path(find_spec("numpy").origin).parents[1].glob("numpy*"):
        bare = shutil.ignore_patterns("__pycache__", "tests")
        shutil.copytree(folder, tmp_path / "site" / folder.name, ignore=bare)
    spec = ModuleSpec("numpy", None, origin=str(tmp_path / "site/numpy/__init__.py"))
    monkeypatch.setattr(toolchains.importlib.util, "find_spec", lambda _: spec)
    monkeypatch.setattr(toolchains.os, "access", lambda *_: writable)
    source = """
import importlib.machinery
importlib.machinery.SourceFileLoader.source_to_code = None
print(__import__('numpy').linalg.det([[2, 0], [0, 1]]))"""
    with contextlib.closing(LocalStage(Native("landlock"))) as stage:
        result = run(stage, source)
    assert result.output == "2.0\n", result.error
    assert any((tmp_path / "site").rglob(f"*.{sys.implementation.cache_tag}.pyc")) == writable
