"""A disk that really is full: a small file system in a namespace of its own."""

import contextlib
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from proctor.core.files import MB
from tests.fake import Act
from tests.support import PRICE, finish


@pytest.fixture
def disk(work, request):
    mount = work.path / "disk"
    mount.mkdir()
    size = getattr(request, "param", 24 * MB)
    script = f'mount -t tmpfs -o size={size} small "$0" && echo mounted && cat'
    if not shutil.which("unshare"):
        pytest.skip("needs unshare")
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs user namespaces")
        path = Path(f"/proc/{holder.pid}/root{mount}")
        work.out = path / "submissions"
        yield path


def fill(file, leaving=0):
    with contextlib.suppress(OSError), file.open("ab", buffering=0) as litter:
        litter.write(bytes(shutil.disk_usage(file.parent).free - leaving))


def run_then_make_room_and_resume(work, disk):
    """Returns the first run, and how many replies it bought."""
    flags = ("--data_dir", work.tasks(6), "--output_dir", work.out, "--parallel-attempts")
    run = work.run(*flags)
    bought = len(work.fake.answered)
    (disk / "litter").unlink()
    work.fake.plays(Act())
    assert work.run(*flags).code == 0
    assert len(work.fake.answered) == 12
    assert work.score()["total_cost"] == pytest.approx(12 * PRICE)
    return run, bought


def test_a_disk_that_runs_low_stops_the_run_before_it_buys_more(work, disk):
    def script(seen):
        fill(disk / "litter", leaving=MB)
        return Act()

    work.fake.script = script
    run, bought = run_then_make_room_and_resume(work, disk)
    assert (run.code, "is full. Free some space" in run.err, bought < 12) == (1, True, True)


@pytest.mark.parametrize("flag", ["--html", "--csv", "--json", "--markdown"])
def test_a_report_on_a_full_disk_names_its_file(work, disk, flag):
    assert work.run("--limit", 1, "--output_dir", "runs").code == 0
    fill(disk / "litter")
    result = work.proctor("report", "runs", flag, disk / "out")
    assert result.code == 1 and f"{disk}/out: No space left on device. Free some" in result.err


def test_a_fetch_onto_a_full_disk_names_its_folder(work, disk):
    work.write("mirror/test.jsonl", " " * MB)
    fill(disk / "litter")
    result = work.proctor("data", "fetch", "apps", "--source", "mirror", "--dest", disk / "apps")
    assert result.code == 1 and f"{disk}/apps: No space left on device" in result.err


def test_replies_in_flight_are_saved_though_another_program_takes_the_last_byte(work, disk):
    full = threading.Event()

    def script(seen):
        if len(work.fake.requests) == 12:
            fill(disk / "litter")
            full.set()
        first = len(work.fake.requests) == 1
        return Act(reasoning="Hmm. " * 4000, hold=None if first else full)

    work.fake.script = script
    assert run_then_make_room_and_resume(work, disk)[1] == 12


def test_no_more_is_in_flight_than_there_is_room_for(work, disk):
    work.model(max_tokens=200_000)
    work.fake.plays(Act(delay=0.02))
    run = work.run("--data_dir", work.tasks(3), "--output_dir", work.out, "--parallel-attempts")
    assert run.code == 0 and work.fake.most_in_flight <= 2


@pytest.mark.slow
@pytest.mark.parametrize("disk", [128 * MB], indirect=True)
def test_large_replies_that_do_not_fit_are_held_until_there_is_room(work, disk):
    """Together they are larger than the spare file that a run keeps."""
    full = threading.Event()
    tasks = 150

    def script(seen):
        if len(work.fake.requests) == 1:
            return Act()
        return Act(reasoning="Hmm. " * 8000, hold=full)

    work.fake.script = script
    command = ("run", "--config", "fake", "--data_dir", work.tasks(tasks), "--parallel-attempts")
    command += ("--output_dir", work.out)
    process = work.fork(*command)
    work.fake.wait_for(lambda: len(work.fake.requests) == 2 * tasks)
    fill(disk / "litter")
    full.set()
    assert any("held in memory" in line for line in process.stdout)
    work.fake.wait_for(lambda: len(work.fake.answered) == 2 * tasks)
    assert process.poll() is None
    (disk / "litter").unlink()
    finish(process)
    assert work.proctor(*command).code == 0
    figures = work.score()
    assert (len(work.fake.requests), figures["lost_calls"]) == (2 * tasks, 0)
    assert figures["total_cost"] == pytest.approx(2 * tasks * PRICE)
