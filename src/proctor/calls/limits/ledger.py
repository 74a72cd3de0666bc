"""One rate budget for every Proctor process on the machine, kept in a shared file.

A process locks the file, books its request, and unlocks the file before it sleeps.
"""

import asyncio
import contextlib
import math
import time
import uuid
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace

from pydantic import ConfigDict, TypeAdapter, ValidationError

from proctor.calls.limits.pace import Load, Pace, window
from proctor.calls.limits.shared import CorruptFile, SharedFile
from proctor.calls.stop import wait_at_most
from proctor.config.models import ModelConfig
from proctor.config.state import state_dir
from proctor.core.files import as_file_name
from proctor.core.hashing import digest
from proctor.core.replies import Usage
from proctor.store.status import Budget

_CODEC = TypeAdapter(list[Pace], config=ConfigDict(ser_json_inf_nan="constants"))
UNLIMITED_SECONDS = 0.02
"""With no limit, the file tells only of others' 429s. It is then read this often at most."""


@dataclass
class Ticket:
    """A request's booking in the ledger."""

    load: Load
    slot: float
    started: float
    sent: bool = False


def budget_name(config: ModelConfig) -> str:
    """Name a config's budget. Configs that get the same name share it."""
    own = config.name if config.rate_limit else None
    return f"{as_file_name(config.provider)}-{digest([config.url, own])}"


class Ledger:
    def __init__(self, config: ModelConfig, divisor: int | None = None) -> None:
        self._limit = config.limit
        self._divisor = divisor or 1
        self._label = config.name if config.rate_limit else config.provider
        self._key = budget_name(config)
        self._not_before = 0.0
        self._unlimited_until = 0.0
        self._one_waiter = asyncio.Lock()
        self._refunded = asyncio.Event()
        self._longest_pause = config.endpoint.rate_limit_patience
        self._name = uuid.uuid4().hex[:8]
        self._file = SharedFile(state_dir("ledger-1") / self._key)
        # A waiter looks again this often, since others give back tokens and lift pauses.
        self._poll = min(max(self._limit.period / 20, 0.02), 0.25)

    async def turn(self, load: Load, room_for: Load | None = None) -> Ticket:
        """Wait until the budget has room for `load`, or for `room_for`, and book `load`."""
        now = time.monotonic()
        if now < self._unlimited_until:
            return Ticket(load, now, now)
        need = room_for or load
        async with self._one_waiter:
            if self._divisor > 1:
                await asyncio.sleep(self._not_before - time.monotonic())
            while True:
                async with self._pace() as pace:
                    delay = min(pace.wait(self._name, need, self._limit), self._poll)
                    if delay <= 0:
                        self._not_before = pace.clock + pace.interval(self._limit) * self._divisor
                        return Ticket(load, pace.start(self._name, load, self._limit), pace.clock)
                    pace.enqueue(self._name, need, delay, self._limit)
                self._refunded.clear()
                await wait_at_most(delay, self._refunded)

    async def sent(self, ticket: Ticket) -> None:
        """Move a booking to now, when the request has left, since the server counts from then."""
        if not ticket.sent and self._limit.period > 0:
            async with self._pace() as pace:
                ticket.slot = pace.move(ticket.slot, ticket.load, self._limit)
                ticket.sent = True

    async def due_in(self) -> float:
        """Return the seconds until any process may start its next request."""
        async with self._pace() as pace:
            return replace(pace, queue={}).wait(self._name, Load(), self._limit)

    async def settle(self, ticket: Ticket, usage: Usage | None) -> None:
        """Replace the estimate with the real usage; without one, the estimate stands."""
        if self._limit.period <= 0:  # Without a limit, nothing was booked.
            return
        async with self._pace() as pace:
            if not ticket.sent:
                ticket.slot = pace.move(ticket.slot, ticket.load, self._limit)
            if usage:
                over = Load(0, usage.input - ticket.load.input, usage.output - ticket.load.output)
                pace.refund(ticket.slot, Load(*(max(-tokens, 0) for tokens in over)))
                pace.book(pace.clock, Load(*(max(tokens, 0) for tokens in over)), self._limit)
                if self._limit.tokens or self._limit.input_tokens or self._limit.output_tokens:
                    self._refunded.set()

    async def slow_down(self, ticket: Ticket, retry_after: float | None) -> None:
        # A Retry-After that is too long stops this run. It must not also pause a run that has
        # another key.
        pause = 0 if (retry_after or 0) > self._longest_pause else retry_after
        async with self._pace() as pace:
            pace.slow_down(ticket.started, pause, self._limit)

    async def budget(self) -> Budget:
        """Report how much of the budget all the processes together are using."""
        limit = self._limit
        async with self._pace() as pace:
            used = pace.used(limit)
            tokens = (
                (used.input + used.output, limit.tokens),
                (used.input, limit.input_tokens),
                (used.output, limit.output_tokens),
            )
            return Budget(
                key=self._key,
                name=self._label,
                rate=limit.rate,
                period=limit.period,
                requests=used.requests,
                token_share=max((n / most for n, most in tokens if most), default=None),
                slowed_to=pace.rate(limit) if pace.slowdown else None,
                paused=max(pace.paused_until - pace.clock, 0),
            )

    def close(self) -> None:
        self._file.close()

    @contextlib.asynccontextmanager
    async def _pace(self) -> AsyncGenerator[Pace]:
        async with self._file.locked():
            now = time.monotonic()  # Shared by all processes, and unaffected by the date.
            try:
                data = self._file.read()
                pace = _CODEC.validate_json(data)[0] if data else Pace()
            except (CorruptFile, ValidationError):
                # What was sent lately is unknown, so take the window as full.
                pace = Pace(paused_until=now + window(self._limit))
            pace.advance(now, self._limit)
            yield pace
            is_unlimited = pace.rate(self._limit) == math.inf and pace.paused_until <= now
            self._unlimited_until = now + UNLIMITED_SECONDS if is_unlimited else 0
            self._file.write(_CODEC.dump_json([pace]))
