"""Measuring the memory of real processes that end while they are being measured."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from proctor.core.files import MB
from proctor.judge.inside import watch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

FORKS = """
import os, time
shared = b'x' * 100_000_000
for _ in range(3):
    if not (child := os.fork()):
        break
    print(child, flush=True)
time.sleep(100)
"""


@pytest.fixture
def family():
    """Three forks and then their parent, which all share 100 MB."""
    command = [sys.executable, "-S", "-c", FORKS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as parent:
        yield [*(int(parent.stdout.readline()) for _ in range(3)), parent.pid]
        os.killpg(parent.pid, signal.SIGKILL)


def end(pid):
    os.kill(pid, signal.SIGKILL)
    while ") Z " not in Path(f"/proc/{pid}/stat").read_text():
        time.sleep(0.001)


@pytest.mark.parametrize("ends", ["before its share is read", "after its share is read"])
def test_a_fork_that_ends_does_not_make_shared_memory_count_twice(family, monkeypatch, ends):
    real_share, forks = watch._share, family[:-1]

    def share(pid):
        if pid in forks and ends.startswith("before"):
            end(pid)
        amount = real_share(pid)
        if pid in forks:
            end(pid)
        return amount

    monkeypatch.setattr(watch, "_share", share)
    assert 90 * MB < watch._measure(family)["memory"] < 130 * MB


def test_a_process_that_hides_its_share_counts_in_full(family, monkeypatch):
    monkeypatch.setattr(watch, "_share", lambda pid: 0)
    assert watch._measure(family)["memory"] > 4 * 90 * MB
