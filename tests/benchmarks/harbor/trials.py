"""What the tests that run trials have in common. They need Python 3.12: see `make test-harbor`."""

from importlib.util import find_spec

import pytest

from tests.benchmarks.harbor.support import IS_REQUIRED, turn_of, typing, write_task
from tests.engine.test_kills import journals
from tests.fake import error

MARKS = [
    pytest.mark.skipif(not (find_spec("harbor") or IS_REQUIRED), reason="Harbor is not installed"),
    pytest.mark.timeout(900),
    pytest.mark.usefixtures("podman"),
]
FLAGS = ("--data_dir", "tasks", "--retry_attempts", 1)
RANDOM = "cat /proc/sys/kernel/random/uuid"


def counting(work, turns, first="true", **files):
    """Write a task that passes only if each of the model's commands ran exactly once."""
    wanted = "".join(f"{turn}," for turn in range(turns))
    write_task(work.path / "tasks/t", f"[[ $(</log) == {wanted} ]]", **files)
    commands = [f"printf {turn}, >> /log" for turn in range(turns)]
    work.fake.script = typing([f"{first}; {commands[0]}", *commands[1:]])


def run_into_an_outage(work, turn):
    script = work.fake.script
    work.fake.script = lambda seen: error(500) if turn_of(seen) >= turn else script(seen)
    ran = work.run(*FLAGS)
    assert ran.code != 0 and not results(work)
    work.fake.script = script
    return ran


def results(work):
    return [result for journal in journals(work) for result in journal.record.results.values()]


def completes(work, *flags):
    ran = work.run(*FLAGS, *flags)
    assert ran.code == 0, ran.out + ran.err
    return work.score()


def saved(work):
    """Return all that a run has written."""
    return b"".join(file.read_bytes() for file in work.out.rglob("*") if file.is_file())
