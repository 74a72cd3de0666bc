"""Finds each request's reply in the record, or buys it. This knows no HTTP server."""

import asyncio
import contextlib
import json
import traceback
from collections import Counter
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field

from proctor.calls.call import Call, TaskClock
from proctor.calls.log import TaskLog, log_context
from proctor.calls.stop import Switch
from proctor.config.models import ModelConfig
from proctor.core.context import NoReply
from proctor.core.conversation import examples_in
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.replies import Reply
from proctor.gateway.requests import Asked
from proctor.providers.base import ProviderError
from proctor.providers.relay import HandedBack, Relay
from proctor.store.journal import Journal


@dataclass
class Books:
    """Where a gateway's calls are recorded."""

    journal_of: Callable[[str], Journal]
    """Returns the journal that holds the calls of a request's hash."""
    log: TaskLog
    scope: str = ""
    """The calls are named `SCOPE/HASH/N`, for the Nth time that the request is sent."""
    labels: Json = field(default_factory=dict)
    clock: TaskClock = field(default_factory=lambda: TaskClock(None))
    on_reply: Callable[[str, Reply], None] = lambda name, reply: None
    """Called with the name of each call that is bought, and its reply."""
    on_replay: Callable[[], None] = lambda: None


@dataclass
class Purchase:
    """A call that is being bought. It goes on whether or not a client waits for it."""

    relay: Relay
    task: asyncio.Task[Reply | HandedBack | None]
    """Its result is None if there is no answer to give."""


@dataclass
class Claim:
    """One client's hold on a repetition of a request."""

    name: str
    is_delivered: bool = False


class Purchases:
    def __init__(self, books: Books) -> None:
        self.failed = Switch()
        """Thrown once a request cannot be answered."""
        self.reason: str | None = None
        self._books = books
        self._sent = Counter[str]()
        """For each request's hash, how many repetitions have been begun."""
        self._undelivered: dict[str, set[int]] = {}
        self._open: dict[str, Purchase] = {}
        self._bought: set[str] = set()
        """The calls that were bought here, and that no client has had yet."""
        self._given_up: set[str] = set()
        self._last_config: tuple[object, ModelConfig] | None = None

    @property
    def given_up(self) -> int:
        """How many calls lost their client, and were never asked for again."""
        return len(self._given_up)

    @property
    def has_begun(self) -> bool:
        """Whether any request has been taken on."""
        return bool(self._sent)

    @property
    def is_buying(self) -> bool:
        return bool(self._open)

    @contextlib.contextmanager
    def claim(self, asked: Asked) -> Generator[Claim]:
        """Name a request's call. One that was not delivered goes to the next same request."""
        if waiting := self._undelivered.get(asked.hash):
            number = min(waiting)
            waiting.remove(number)
        else:
            self._sent[asked.hash] += 1
            number = self._sent[asked.hash]
        claim = Claim(f"{self._books.scope}/{asked.hash}/{number}".lstrip("/"))
        self._given_up.discard(claim.name)
        try:
            yield claim
        except BaseException:
            self._given_up.add(claim.name)
            raise
        finally:
            if claim.is_delivered:
                self._bought.discard(claim.name)
            else:
                self._undelivered.setdefault(asked.hash, set()).add(number)

    def find(self, asked: Asked, name: str, headers: Mapping[str, str]) -> Reply | Purchase:
        """Return a call's recorded reply, or else its purchase, which this may begin."""
        if purchase := self._open.get(name):  # First, since its reply may not be synced yet.
            return purchase
        journal = self._books.journal_of(asked.hash)
        journal.reuse(name, asked.hash)
        if (call := journal.record.calls.get(name)) and call.reply:
            if name not in self._bought:
                self._books.on_replay()
            return call.reply
        relay = _relay(asked, headers)
        task = asyncio.create_task(self._buy(asked, self._call(asked, name, journal), relay))
        task.add_done_callback(lambda _: relay.changed.set())
        self._open[name] = Purchase(relay, task)
        return self._open[name]

    async def finish(self) -> None:
        """Wait for the replies that are being paid for, and drop the requests that are not."""
        while tasks := [purchase.task for purchase in self._open.values()]:
            for name, purchase in [*self._open.items()]:
                if purchase.task.done():
                    del self._open[name]
                elif not (purchase.relay.is_paid_for or purchase.task.cancelling()):
                    purchase.task.cancel()
            await asyncio.wait(tasks, timeout=0.05)

    def _call(self, asked: Asked, name: str, journal: Journal) -> Call:
        books = self._books
        config = self._config(asked)
        labels = books.labels | log_context(config)
        log = books.log
        if "task_id" not in log.context:
            log = log.with_context(log_context(config) | {"task_id": journal.task_id})
        call = Call(name, asked.messages(), labels, journal, log, books.clock, config)
        call.request_hash = asked.hash
        call.has_own_cap = True
        if books.scope:  # Otherwise a conversation's calls lie in several journals.
            call.examples = examples_in(call.messages, journal.record)
        if asked.role != "main":
            call.role = asked.role
        return call

    def _config(self, asked: Asked) -> ModelConfig:
        """Return a request's config. Most have the settings of the last, and so its prices."""
        settings = asked.settings()
        wanted = (asked.role, asked.route.path, settings)
        if not self._last_config or self._last_config[0] != wanted:
            self._last_config = (wanted, asked.config(settings))
        return self._last_config[1]

    async def _buy(self, asked: Asked, call: Call, relay: Relay) -> Reply | HandedBack | None:
        stop = asked.client.stop
        try:
            reply = await asked.client.ask_through(call, relay)
        except NoReply as error:
            cause = error.__cause__
            if isinstance(cause, HandedBack):
                return cause
            if isinstance(cause, ProviderError):
                self.fail(stop.reason or f"A request got no reply: {str(cause).rstrip('.')}.")
            else:
                self.fail(stop.reason or str(cause))
        except ProctorError as error:  # The cap cannot bound such a request.
            stop.because(str(error))
            self.fail(str(error))
        except Exception as error:
            self.crash(error)
        else:
            self._bought.add(call.name)
            self._books.on_reply(call.name, reply)
            return reply
        finally:
            del self._open[call.name]
        return None

    def fail(self, reason: str) -> None:
        """End the gateway's work, since a request will get no answer."""
        self.reason = self.reason or reason
        self.failed.throw()

    def crash(self, error: Exception) -> None:
        """Fail on a fault of Proctor's own, which a client must not take for an answer."""
        log = self._books.log
        reason = f"The gateway failed: {error!r}. See {log.path}."
        log.record("ERROR", reason, exception="".join(traceback.format_exception(error)))
        self.fail(reason)


def _relay(asked: Asked, headers: Mapping[str, str]) -> Relay:
    body = asked.body | asked.changes
    content = json.dumps(body).encode() if asked.changes else asked.content
    added = [key for key in asked.changes if key != "model"]
    return Relay(asked.route.wire_of(asked.client), body, content, headers, added, asked.choices)
