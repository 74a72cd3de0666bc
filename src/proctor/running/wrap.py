"""Runs another program behind a gateway, with a folder, a status, logs and a cap of its own."""

import asyncio
import contextlib
import signal
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from proctor.calls.client import ModelClient
from proctor.calls.connect import Connector
from proctor.calls.limits.disk import Disk
from proctor.calls.limits.spend import SpendCap, SpendReservations
from proctor.calls.log import TaskLog
from proctor.calls.screen import is_same_model
from proctor.calls.stop import Stop, on_interrupt
from proctor.config.models import ModelConfig
from proctor.config.settings import WrapSettings
from proctor.core.context import NoReply
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.keys import redact
from proctor.core.open_files import capacity
from proctor.core.redaction import public, public_command
from proctor.core.version import __version__
from proctor.gateway.purchases import Books
from proctor.gateway.server import Gateway
from proctor.running import wrapped_command
from proctor.running.full_disk import FullDisk
from proctor.running.runner import HEARTBEAT
from proctor.store.folder import Folder
from proctor.store.manifest import command_line, recorded_pricing
from proctor.store.record_files import RecordWriter
from proctor.store.status import State, Status
from proctor.store.wrapped import RequestJournals, WrapInvocation, WrapManifest

TRIES = 25
"""With the pauses between them, these last as long as the circuit breaker waits out an outage."""
FIRST_CALLS = 20
"""After so many calls, the user is told if few of them were in the record."""
FEWEST_CALLS = 4
INTERRUPTED = "Stopping the command, and keeping the replies in flight. Interrupt again to give up."


@dataclass
class Ended:
    status: Status
    exit_code: int
    replayed: int
    refused: int
    """Requests that the gateway itself answered with an error."""
    given_up: int
    """Requests whose client left without a reply, and never came back."""


class Wrap:
    def __init__(
        self,
        settings: WrapSettings,
        configs: Sequence[ModelConfig],
        environment: Mapping[str, str],
        cap: SpendCap | None,
        say: Callable[[str], None],
    ) -> None:
        """Prepare a run. `environment` is the command's, and holds no key."""
        self._settings = settings
        self._configs = configs
        self._environment = environment
        self._cap = cap
        self._say = say
        self._folder = Folder(settings.save_submission_dir)
        self._stop = Stop()
        self._full_disk = FullDisk(self._stop, say)
        self._writer = RecordWriter(self._folder.record, self._full_disk.wait_for_space)
        self._command: wrapped_command.Command | None = None
        self._replayed = 0
        self._has_compared = False
        self._status = Status(
            run_id=uuid.uuid4().hex,
            config=", ".join(config.name for config in configs),
            provider=configs[0].provider,
            total=0,
            done=0,
            queued=0,
            started=time.time(),
            updated=time.time(),
        )

    async def run(self) -> Ended:
        folder = self._folder
        if not folder.wrap_file.exists() and (folder.manifest_file.exists() or folder.has_work()):
            raise ProctorError(f"{folder.path} holds another run. Choose a new folder.")
        folder.create()
        if not (claim := folder.claim("wrap")):
            raise ProctorError(f"Another `proctor wrap` is using {folder.path}. Wait for it.")
        async with contextlib.AsyncExitStack() as resources:
            resources.enter_context(claim)
            resources.enter_context(on_interrupt(self._interrupt))
            self._manifest = WrapManifest.read(folder)
            self._manifest.invocations.append(self._invocation())
            self._manifest.write(folder)
            alive = resources.enter_context(folder.announce(self._status.run_id))
            resources.enter_context(contextlib.closing(self._writer))
            self._journals = RequestJournals(folder, self._writer)
            clients = self._connect(alive.path, resources)
            log = self._log()
            resources.enter_context(log.file)
            books = Books(self._journals.open, log)
            books.on_reply = lambda name, reply: self._compare_with_record()
            books.on_replay = self._count_replay
            gateway = Gateway(clients, books, self._say)
            beat = asyncio.create_task(self._beat(next(iter(clients.values()))))
            resources.callback(beat.cancel)
            state, exit_code = await self._serve(gateway)
            beat.cancel()
            self._publish(state)
        refused = gateway.refusals.total()
        return Ended(self._status, exit_code, self._replayed, refused, gateway.purchases.given_up)

    async def _serve(self, gateway: Gateway) -> tuple[State, int]:
        """Run the command to its end, and return the run's state and exit status."""
        settings = self._settings
        exit_code = 1
        try:
            async with gateway.open(settings.host, settings.port) as address:
                words = wrapped_command.filled_in(settings.command, address)
                environment = wrapped_command.pointed_at(address, self._environment, self._configs)
                async with wrapped_command.running(words, environment) as self._command:
                    if not self._stop.interrupted:
                        exit_code = await self._command.wait()
        except NoReply as error:
            if not self._stop.interrupted:
                self._status.reason = str(error)
                return "stopped", 1
        except ProctorError as error:
            self._status.reason = str(error)
            return "stopped", 1
        if self._stop.interrupted:
            return "interrupted", 130
        if self._stop.reason:
            self._status.reason = self._stop.reason
            return "stopped", 1
        if exit_code:
            self._status.reason = f"The command ended with status {exit_code}."
            return "incomplete", exit_code
        return "done", 0

    def _connect(self, alive: Path, resources: contextlib.AsyncExitStack) -> dict[str, ModelClient]:
        spend = None
        if self._cap:
            spend = SpendReservations(self._cap, alive, self._configs[0], self._stop)
            resources.callback(spend.close)
        disk = self._full_disk.disk = Disk(self._folder.own, self._stop)
        resources.callback(disk.release)
        connector = Connector(
            resources,
            self._folder,
            self._stop,
            self._status,
            spend,
            disk,
            TRIES,
            self._first_model,
            self._log(),
            self._settings.rate_limit_divisor,
        )
        clients: dict[str, ModelClient] = {}
        for config in self._configs:
            most = self._settings.max_concurrency or config.endpoint.max_concurrency or capacity()
            role = config.name if clients else "main"
            clients[role] = connector.client(config, min(most, capacity()))
        return clients

    def _invocation(self) -> WrapInvocation:
        configs = {
            config.name: {
                "provider": config.provider,
                "model_name": config.model_name,
                "base_url": public(config.url),
                "pricing": recorded_pricing(config),
            }
            for config in self._configs
        }
        return WrapInvocation(
            proctor_version=__version__,
            command=public_command(command_line.get() or self._settings.command),
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            configs=configs,
        )

    def _first_model(self, config: ModelConfig, served: str) -> str:
        """Return the model that should answer for a config: the first that did in this folder."""
        known = self._manifest.first_served
        asked = f"{config.name}: {config.model_name}"
        if asked not in known:
            known[asked] = served
            with contextlib.suppress(OSError):  # That must not cost the reply.
                self._manifest.write(self._folder)
        if self._settings.allow_mixed and not is_same_model(known[asked], served):
            return served
        return known[asked]

    def _count_replay(self) -> None:
        self._replayed += 1
        self._compare_with_record()

    def _compare_with_record(self) -> None:
        """Warn, once, if the folder has a record and the first requests are mostly not in it."""
        calls = self._replayed + self._status.replies
        enough = min(FIRST_CALLS, self._journals.recorded)
        if self._has_compared or enough < FEWEST_CALLS or calls < enough:
            return
        self._has_compared = True
        if self._replayed < calls / 2:
            self._say(
                f"Only {self._replayed} of the first {calls} requests are in the record, so the "
                "others are being bought. If this should be a resume, press Ctrl-C, and give the "
                "command a fixed seed and the same settings as before."
            )

    def _interrupt(self) -> None:
        give_up = self._stop.interrupted
        if not give_up:
            self._say(INTERRUPTED)
        self._stop.interrupt(give_up=give_up)
        if self._command:
            self._command.stop(signal.SIGKILL if give_up else signal.SIGINT)

    def _log(self) -> TaskLog:
        logs = self._settings.logs_base_dir or self._folder.path / "logs"
        return TaskLog(logs / "calls.jsonl", self._status.run_id, {}, redact, self._echo)

    def _echo(self, record: Json) -> None:
        if self._settings.verbose:
            self._say(f"{record['timestamp']} | {record['level']} | {record['message']}")

    async def _beat(self, client: ModelClient) -> None:
        while True:
            with contextlib.suppress(OSError):
                self._status.budget = await client.gate.ledger.budget()
            self._publish("stopping" if self._stop.waiting.thrown else "running")
            await asyncio.sleep(HEARTBEAT)

    def _publish(self, state: State) -> None:
        status = self._status
        status.state = state
        status.updated = time.time()
        status.done = self._replayed + status.replies
        status.total = status.done + status.in_flight
        self._folder.write_status(status)
