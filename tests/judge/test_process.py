"""The lasting Python process, in the real sandboxes."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from proctor.config.settings import Judging
from proctor.core.cases import JudgeFault
from proctor.core.errors import ProctorError
from proctor.core.files import MB
from proctor.judge import survey
from proctor.judge.local import cores
from proctor.judge.process import Execution, PythonProcess, check
from proctor.store.slots import Slots
from tests.support import KEY, needs_sandbox, until

pytestmark = [pytest.mark.grid, needs_sandbox]


@pytest.fixture(params=survey.NATIVE)
def settings(request):
    if trouble := survey.trouble(request.param):
        pytest.skip(trouble)
    return Judging(sandbox=request.param)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The folder in which a box makes its scratch space."""
    (folder := tmp_path / "boxes").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def cells(*codes, settings=None, memory=80 * MB, **limits):
    async def main():
        process = PythonProcess(settings or Judging(), memory=memory)
        try:
            return [await process.run(code, **limits) for code in codes]
        finally:
            await process.aclose()

    return asyncio.run(main())


def sleeper():
    """Return code that starts a child process, and a mark among that child's arguments."""
    mark = f"600.{uuid.uuid4().int % 10**12}"
    return f"import subprocess, time\nchild = subprocess.Popen(['sleep', '{mark}'])\n", mark


def states(mark):
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        try:
            if (path / "cmdline").read_bytes() == f"sleep\0{mark}\0".encode():
                found.append((path / "stat").read_text().rpartition(")")[2].split()[0])
        except OSError:
            continue
    return found


def test_cells_share_names_and_files_and_survive_an_exception(settings):
    first, raised, unparsed, last = cells(
        "x = 20\nopen('kept', 'w').write('é')\nNone",
        "x += 1\ndef f():\n    return 1 / 0\nf()",
        "x = (",
        "print(open('kept').read())\nstr(2 * x)",
        settings=settings,
    )
    assert first == Execution(output="")
    assert (raised.failed, raised.restarted) == (unparsed.failed, unparsed.restarted) == (1, 0)
    assert "line 3, in f\n    return 1 / 0" in raised.output
    assert raised.output.endswith("ZeroDivisionError: division by zero\n")
    assert "SyntaxError" in unparsed.output
    assert ".py" not in raised.output + unparsed.output
    assert last == Execution(output="é\n'42'\n")


def test_output_comes_in_order_from_both_streams_children_and_c():
    code = """import ctypes, os, sys
print('a', end=''); print('b', file=sys.stderr); os.system('echo c'); os.write(1, b'\\xff')
_ = ctypes.CDLL(None).printf(b'd')"""
    mixed, _, forked, read = cells(code, "sys.stdout.close()", "_ = os.fork()", "print(1); input()")
    assert mixed == Execution(output="ab\nc\n\ufffdd")
    assert forked == Execution(output="")
    assert read.output.startswith("1\n") and "EOFError" in read.output


def test_long_output_keeps_its_two_ends():
    flood = "print('start')\nfor _ in range(20): print('é' * 99_999)\n'end'"
    clipped, exact = cells(flood, "print('x' * 11)", characters=12)
    assert clipped == Execution(output="start\n\n[2,000,000 characters left out]\n'end'\n")
    assert exact.output == "x" * 11 + "\n"


@pytest.mark.parametrize(
    ("code", "seconds", "said"),
    [
        ("os.system('while :; do :; done')", 0.2, "time limit of 0.2 s of CPU"),
        ("import time; time.sleep(600)", 0.1, "time limit of 1.3 s of sleeping"),
        ("big = b'x' * 100 * 2**20", 10, "memory limit of 80 MB"),
        ("bytearray(2**40)", 10, "memory limit of 80 MB"),
        ("open('big', 'wb').write(bytes(70 * 2**20))", 10, "64 MB of files"),
        ("exit(3)", 10, "exit status 3"),
        ("os.abort()", 10, "signal (Aborted)"),
        ("os.close(3)", 10, "exit status 1"),
        ("while True: os.write(3, b'{garbage' * 999)", 10, "file descriptor"),
    ],
)
def test_a_limit_or_an_exit_is_explained_and_the_next_run_starts_afresh(code, seconds, said):
    start = "import os; x = open('kept', 'w'); print('before')\n"
    after = "import os; 'x' in globals(), os.listdir()"
    ended, fresh = cells(start + code, after, seconds=seconds)
    assert ended.failed and ended.restarted
    assert ended.output.startswith("before\n") and said in ended.output
    assert fresh == Execution(output="(False, [])\n")


def test_each_run_has_its_own_cpu_time_and_sleep_is_not_cpu_time():
    spin = "import time\nt = time.process_time()\nwhile time.process_time() < t + 0.15: pass"
    ran = cells(spin, spin, spin, "time.sleep(0.4)", seconds=0.3)
    assert ran == [Execution(output="")] * 4


def test_random_numbers_and_hashes_repeat():
    code = """import random, numpy as np
hash('a'), random.random(), np.random.rand(), np.random.default_rng().random()"""
    first, second = cells(code, code)
    assert not first.failed and first != second
    assert cells(code, code) == [first, second]


def test_it_sees_no_key_file_or_socket_of_the_host(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (secret := tmp_path / "secret").write_text("hidden")
    with socket.create_server(("127.0.0.1", 0)) as server:
        environment, read, connected = cells(
            "import os, socket; os.environ",
            f"open({str(secret)!r}).read()",
            f"socket.socket().connect({server.getsockname()})",
            settings=settings,
        )
    assert "PYTHONHASHSEED" in environment.output and KEY not in environment.output
    assert read.failed and connected.failed


def test_an_idle_process_is_stopped_and_only_a_running_one_needs_a_core(settings, folder):
    code, mark = sleeper()

    async def main():
        process = PythonProcess(settings)
        await process.run(code)
        await until(lambda: states(mark) == ["T"])
        slots = [await Slots("judge-cores", cores()).take() for _ in range(cores())]
        waiting = asyncio.create_task(process.run("child.poll() is None"))
        assert not (await asyncio.wait([waiting], timeout=0.2))[0]
        for slot in slots:
            slot.release()
        assert (await waiting).output == "True\n"
        await process.aclose()

    asyncio.run(main())
    assert not states(mark) and not any(folder.iterdir())


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_cancelling_a_run_leaves_nothing(sandbox, folder):
    code, mark = sleeper()

    async def main():
        process = PythonProcess(Judging(sandbox=sandbox))
        task = asyncio.create_task(process.run(code + "time.sleep(600)"))
        await until(lambda: states(mark))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not states(mark) and not any(folder.iterdir())

    asyncio.run(main())


def test_killing_the_host_leaves_nothing(settings, folder):
    (idle, idle_mark), (busy, busy_mark) = sleeper(), sleeper()
    host = f"""import asyncio
from proctor.judge.process import Judging, PythonProcess
async def main():
    one, two = (PythonProcess(Judging(sandbox={settings.sandbox!r})) for _ in range(2))
    await one.run({idle!r})
    await two.run({busy + "time.sleep(600)"!r})
asyncio.run(main())"""
    with subprocess.Popen([sys.executable, "-c", host]) as process:
        try:
            asyncio.run(until(lambda: states(idle_mark) and states(busy_mark)))
        finally:
            process.kill()
    asyncio.run(until(lambda: not [*states(idle_mark), *states(busy_mark), *folder.iterdir()]))


def test_a_process_killed_from_outside_while_idle_is_a_fault():
    async def main():
        process = PythonProcess(Judging(sandbox="none"))
        pid = int((await process.run("import os; os.getpid()")).output)
        os.kill(pid, signal.SIGKILL)
        await until(lambda: ") Z" in Path(f"/proc/{pid}/stat").read_text())
        with pytest.raises(JudgeFault, match="killed"):
            await process.run("1")
        assert await process.run("2") == Execution(output="2\n")
        await process.aclose()

    asyncio.run(main())


def test_containers_are_refused_and_a_cluster_is_not_used():
    with pytest.raises(ProctorError, match="--sandbox podman"):
        check(Judging(sandbox="podman"))
    with pytest.raises(JudgeFault, match="--sandbox docker"):
        cells("1", settings=Judging(sandbox="docker"))
    clustered = Judging(judge_cluster="tcp://127.0.0.1:1")
    check(clustered)
    assert cells("1", settings=clustered) == [Execution(output="1\n")]
