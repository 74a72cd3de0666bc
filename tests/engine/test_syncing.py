import asyncio
import contextlib
import os
import threading
from pathlib import Path

import pytest

from proctor.store.atomic import write_atomic
from proctor.store.folder import Folder
from proctor.store.record_files import RecordWriter
from proctor.store.syncing import GroupSync


@pytest.fixture
def writer():
    with contextlib.closing(RecordWriter(Path())) as made:
        yield made


async def write_durably(writer, line):
    writer.append(line)
    await writer.sync()


def test_lines_written_together_share_one_sync(writer, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))

    async def write():
        await asyncio.gather(*(write_durably(writer, b"line\n") for _ in range(20)))
        await writer.sync()

    asyncio.run(write())
    folder, file = synced
    assert folder.st_ino == Path().stat().st_ino
    assert (file.st_ino, file.st_size) == (writer.path.stat().st_ino, 100)


def test_a_failure_reaches_its_whole_group_and_no_later_one():
    failures = [OSError(5, "Input/output error")]

    async def sync():
        if failures:
            raise failures.pop()

    async def together():
        group = GroupSync(sync)
        first = await asyncio.gather(group.wait(), group.wait(), return_exceptions=True)
        return [*map(type, first)], await group.wait()

    assert asyncio.run(together()) == ([OSError, OSError], None)


def test_a_file_that_cannot_be_synced_leaves_the_old_one(monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Path("file").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_atomic(Path("file"), "new")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"file": "old"}


def test_what_comes_while_a_group_is_syncing_waits_for_its_own_sync(writer, monkeypatch):
    events = []
    begun = threading.Event()
    may_end = threading.Event()

    def fsync(descriptor):
        begun.set()
        may_end.wait(20)
        events.append("synced")

    async def save(name):
        await write_durably(writer, b"line\n")
        events.append(name)

    async def write():
        first = asyncio.create_task(save("first"))
        await asyncio.to_thread(begun.wait)
        late = asyncio.create_task(save("late"))
        await asyncio.sleep(0)
        may_end.set()
        await asyncio.gather(first, late)

    writer.append(b"The file is open.\n")
    monkeypatch.setattr(os, "fsync", fsync)
    asyncio.run(write())
    assert events[: events.index("late")].count("synced") == 2


def test_a_cancelled_wait_leaves_the_group_to_the_others(writer):
    async def cancel():
        tasks = [asyncio.create_task(write_durably(writer, line)) for line in (b"a\n", b"b\n")]
        await asyncio.sleep(0)
        tasks[0].cancel()
        await tasks[1]

    asyncio.run(cancel())
    assert writer.path.read_text() == "a\nb\n"


def test_an_atomic_write_syncs_the_file_before_its_rename_and_the_folder_after(monkeypatch):
    synced, file = [], Path("file")
    monkeypatch.setattr(os, "fsync", lambda d: synced.append((os.fstat(d).st_ino, file.exists())))
    write_atomic(file, "new")
    assert synced == [(file.stat().st_ino, False), (Path().stat().st_ino, True)]


def test_a_sync_does_not_wait_for_the_threads_that_a_plug_in_has_taken(writer):
    released = threading.Event()

    async def write():
        busy = asyncio.gather(*(asyncio.to_thread(released.wait, 20) for _ in range(32)))
        await asyncio.sleep(0)
        await write_durably(writer, b"line\n")
        released.set()
        return await busy

    assert all(asyncio.run(write()))


def test_a_kept_copy_has_its_name_only_once_it_is_whole(monkeypatch):
    folder = Folder(Path("out"))
    folder.create()
    folder.file("t").write_text("A paid reply")
    write = os.write
    seen = []

    def write_a_byte(descriptor, data):
        seen.append([*folder.own.glob("replaced/*.json")])
        return write(descriptor, data[:1])

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_a_byte)
        copy = folder.keep_copy(folder.file("t"))
    assert copy.read_text() == "A paid reply"
    assert seen == [[]] * len("A paid reply")
