import asyncio
import os
import threading
from pathlib import Path

import pytest

from proctor.store.atomic import write_atomic
from proctor.store.syncing import sync, write_durably


def test_files_written_together_are_each_synced_and_their_folder_once(monkeypatch):
    synced, paths = [], [Path(f"{n}.json") for n in range(20)]
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))

    async def write():
        await asyncio.gather(*(write_durably(path, path.name) for path in paths))

    asyncio.run(write())
    assert [path.read_text() for path in paths] == [path.name for path in paths]
    assert sorted(synced[:-1]) == sorted(path.stat().st_ino for path in paths)
    assert synced[-1] == Path().stat().st_ino


def test_a_failure_or_a_cancellation_reaches_no_other_file_of_the_batch():
    Path("there").touch()

    async def together():
        tasks = [asyncio.create_task(sync(Path(name))) for name in ("there", "gone", "there")]
        await asyncio.sleep(0)
        tasks[0].cancel()
        return await asyncio.gather(*tasks, return_exceptions=True)

    kinds = [type(outcome) for outcome in asyncio.run(together())]
    assert kinds == [asyncio.CancelledError, FileNotFoundError, type(None)]


def test_a_file_that_cannot_be_synced_leaves_the_old_one(monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Path("file").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        asyncio.run(write_durably(Path("file"), "new"))
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"file": "old"}


def test_a_file_that_comes_while_a_batch_is_syncing_waits_for_its_own_sync(monkeypatch):
    synced, begun, may_end = [], threading.Event(), threading.Event()

    def fsync(descriptor):
        begun.set()
        may_end.wait()
        synced.append(os.fstat(descriptor).st_ino)

    async def write():
        first = asyncio.create_task(write_durably(Path("first"), ""))
        await asyncio.to_thread(begun.wait)
        asyncio.get_running_loop().call_soon(may_end.set)
        await asyncio.gather(first, sync(late))

    (late := Path("late")).touch()
    monkeypatch.setattr(os, "fsync", fsync)
    asyncio.run(write())
    assert late.stat().st_ino in synced


def test_a_cancelled_write_leaves_no_file():
    async def cancel():
        writing = asyncio.create_task(write_durably(Path("file"), "new"))
        await asyncio.sleep(0)
        writing.cancel()
        await asyncio.wait([writing])

    asyncio.run(cancel())
    assert not [*Path().iterdir()]


def test_an_atomic_write_syncs_the_file_before_its_rename_and_the_folder_after(monkeypatch):
    synced, file = [], Path("file")
    monkeypatch.setattr(os, "fsync", lambda d: synced.append((os.fstat(d).st_ino, file.exists())))
    write_atomic(file, "new")
    assert synced == [(file.stat().st_ino, False), (Path().stat().st_ino, True)]


def test_a_sync_does_not_wait_for_the_threads_that_a_plug_in_has_taken():
    released = threading.Event()

    async def write():
        busy = asyncio.gather(*(asyncio.to_thread(released.wait, 20) for _ in range(32)))
        await asyncio.sleep(0)
        await write_durably(Path("file"), "new")
        released.set()
        return await busy

    assert all(asyncio.run(write()))
