"""One run in a process of its own, which reports to the launcher and does not outlive it."""

import asyncio
import contextlib
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from proctor.calls.client import cannot_write
from proctor.calls.stop import interrupts, on_interrupt
from proctor.config.plugins import import_file
from proctor.core.collector import collecting_rarely, frozen
from proctor.core.errors import ProctorError
from proctor.core.private import keep_private
from proctor.running.runner import Runner
from proctor.store.status import Status

ORPHAN_SECONDS = 1.0
"""How long a child has to save its submissions once the launcher is gone."""


class Pipe(Protocol):
    """A child sends lines and statuses. The launcher sends interrupts, where True means give up."""

    def send_bytes(self, data: bytes, /) -> None: ...

    def recv_bytes(self) -> bytes: ...

    def close(self) -> None: ...


def send(pipe: Pipe, message: object) -> None:
    with contextlib.suppress(OSError):  # The listener at this end deals with a dead peer.
        pipe.send_bytes(pickle.dumps(message))


def listen(pipe: Pipe, on_message: Callable[[Any], None], on_close: Callable[[], None]) -> None:
    """Read a pipe in a thread, and pass each message to `on_message` in this event loop.

    `on_close` is called in the thread, so that it runs even if the event loop is stuck.
    """
    loop = asyncio.get_running_loop()

    def read() -> None:
        with contextlib.suppress(EOFError, OSError, RuntimeError):
            while True:
                loop.call_soon_threadsafe(on_message, pickle.loads(pipe.recv_bytes()))
        with contextlib.suppress(RuntimeError):  # The loop has ended.
            on_close()

    threading.Thread(target=read, daemon=True).start()


def main(pipe: Pipe, job: bytes, environment: dict[str, str]) -> None:
    # The fork server may be older than the launcher's environment.
    os.environ.clear()
    os.environ.update(environment)
    with collecting_rarely():
        asyncio.run(_run(pipe, job))


async def _run(pipe: Pipe, job: bytes) -> None:
    plugin_files, private, work = pickle.loads(job)
    keep_private(*private)  # The datasets, and the folders of all the command's runs.
    for file in plugin_files:
        import_file(file)
    plan, cap = pickle.loads(work)
    loop = asyncio.get_running_loop()
    status: Status = plan.first_status()

    def orphaned() -> None:
        loop.call_soon_threadsafe(lambda: runner.stop.interrupt(give_up=True))
        time.sleep(ORPHAN_SECONDS)
        os._exit(1)

    try:
        runner = Runner(plan, cap, lambda line: send(pipe, line), lambda now: send(pipe, now))
        status = runner.status
        listen(pipe, lambda give_up: runner.stop.interrupt(give_up=give_up), orphaned)
        # Ctrl-C also reaches the launcher, which alone decides whether it is the second one.
        with on_interrupt(runner.stop.interrupt), frozen():
            block_interrupts(False)
            await runner.run()
            block_interrupts(True)
    except (ProctorError, OSError) as error:
        status.state = "stopped"
        status.reason = cannot_write(error) if isinstance(error, OSError) else str(error)
        send(pipe, status)


def block_interrupts(blocked: bool) -> None:
    """Block or unblock interrupts. A child starts with them blocked, until it can handle them."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK if blocked else signal.SIG_UNBLOCK, interrupts())
