"""Everything that a request waits for before it is sent, and the accounting once it has ended."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field

from proctor.calls.limits.breaker import Breaker
from proctor.calls.limits.disk import Disk
from proctor.calls.limits.ledger import Ledger, Ticket
from proctor.calls.limits.pace import Load
from proctor.calls.limits.spend import SpendReservations
from proctor.calls.stop import Stop, Stopped, wait_at_most
from proctor.calls.tokens import ASSUMED_OUTPUT, output_bound, prompt_tokens
from proctor.config.models import ModelConfig, is_loopback
from proctor.core.replies import Cost, Message, Usage
from proctor.providers.base import RateLimited

# The first request goes alone for this long, so that a bad key is tried once, not on every task.
FIRST_REQUEST_ALONE = 0.25
# New tasks are held back while this many requests queue, so that started tasks finish first.
MAX_QUEUED = 2
_NO_USAGE = Usage()
_NO_COST = Cost()


@dataclass
class Permit:
    """Permission to send one request. The holder fills in its usage and cost; None is unknown."""

    prompt_tokens: int = 0
    """The most tokens that the request can send."""
    ticket: Ticket | None = None
    usage: Usage | None = _NO_USAGE
    cost: Cost | None = _NO_COST
    reserved: list[float] = field(default_factory=list)


class Gate:
    """Admits a request once the circuit breaker, the disk, the spend cap and the ledger allow."""

    def __init__(
        self,
        config: ModelConfig,
        ledger: Ledger,
        spend: SpendReservations | None,
        disk: Disk,
        stop: Stop,
        in_flight: int,
    ) -> None:
        self.ledger = ledger
        self.disk = disk
        self._spend = spend
        self._needs_key = bool(config.api_key()) or not is_loopback(config.url or "")
        self._stop = stop
        self._breaker = Breaker(config.endpoint, stop)
        self._queue_lock = asyncio.Lock()
        self._in_flight = asyncio.Semaphore(in_flight)
        self._queued = 0
        self._shortened = asyncio.Event()
        self._first_ended: asyncio.Event | None = None
        self._longest_output = 0

    @property
    def keeps_up(self) -> bool:
        """Whether a request has been admitted and none is now waiting."""
        return bool(self._first_ended) and not self._queued

    @property
    def has_hard_cap(self) -> bool:
        """Whether each request's worst case must fit under --max-cost."""
        return bool(self._spend and self._spend.is_hard)

    async def room(self, *, at_once: bool) -> None:
        """Wait until a new task's request could be sent soon or, with `at_once`, straight away."""
        while self._queued >= (1 if at_once else MAX_QUEUED):
            self._shortened.clear()
            await self._shortened.wait()
        if at_once:
            await asyncio.sleep(await self.ledger.due_in())

    @contextlib.asynccontextmanager
    async def admit(
        self, messages: Sequence[Message], config: ModelConfig
    ) -> AsyncGenerator[Permit]:
        """Wait until a request may go, in order of arrival. Raises Stopped if the run is ending."""
        permit = Permit(prompt_tokens(messages, config))
        async with contextlib.AsyncExitStack() as held:
            async with self._in_queue():
                await held.enter_async_context(self._in_flight)
                await self._wait_for_first_request()
                await self._breaker.wait()
                await self._reserve(messages, config, permit, held)
                permit.ticket = ticket = await self._take_turn(permit.prompt_tokens, config)
            held.push_async_callback(self._settle, ticket, permit)
            if self._stop.waiting.thrown:
                raise Stopped
            probe = self._breaker.started()
            try:
                yield permit
            except BaseException as error:
                self._breaker.ended(error, probe=probe)
                if isinstance(error, RateLimited):
                    await self.ledger.slow_down(ticket, error.retry_after)
                raise
            self._breaker.ended(None, probe=probe)

    @contextlib.asynccontextmanager
    async def admit_to_batch(
        self, messages: Sequence[Message], config: ModelConfig
    ) -> AsyncGenerator[Permit]:
        """Reserve money and disk space for a batch item. Only its job's calls are rate limited."""
        permit = Permit(prompt_tokens(messages, config))
        async with contextlib.AsyncExitStack() as held:
            async with self._in_queue():
                await self._reserve(messages, config, permit, held)
            yield permit

    async def _reserve(
        self,
        messages: Sequence[Message],
        config: ModelConfig,
        permit: Permit,
        held: contextlib.AsyncExitStack,
    ) -> None:
        # A prompt is saved too, though it takes far less room than its bound in tokens would.
        most = permit.prompt_tokens // 4 + (config.max_output_tokens or ASSUMED_OUTPUT)
        await self.disk.reserve(most)
        held.callback(self.disk.give_back, most)
        if spend := self._spend:
            permit.reserved.append(await spend.reserve(messages, config))
            held.push_async_callback(lambda: spend.settle(permit.reserved, permit.cost))

    async def sent(self, permit: Permit) -> None:
        """Note that a request has left."""
        if permit.ticket:
            await self.ledger.sent(permit.ticket)

    async def admit_again(
        self, messages: Sequence[Message], config: ModelConfig, permit: Permit
    ) -> None:
        """Admit a further request for the same reply, such as Gemini's continuation."""
        if self._spend:
            permit.reserved.append(await self._spend.reserve(messages, config, wait=False))
        await self.admit_unbilled()

    async def admit_unbilled(self) -> None:
        """Wait for the rate limit to allow a further request, whose money is reserved already."""
        await self.ledger.sent(await self.ledger.turn(Load()))

    @contextlib.asynccontextmanager
    async def _in_queue(self) -> AsyncGenerator[None]:
        """Wait for the earlier requests to be admitted. Raises Stopped if the run is ending."""
        self._queued += 1
        try:
            async with self._stop.waiting.guard(), self._queue_lock:
                yield
        finally:
            self._queued -= 1
            self._shortened.set()

    async def _wait_for_first_request(self) -> None:
        if self._first_ended is None:
            self._first_ended = asyncio.Event()
        elif self._needs_key and not self._first_ended.is_set():
            await wait_at_most(FIRST_REQUEST_ALONE, self._first_ended)
            self._first_ended.set()

    async def _take_turn(self, prompt: int, config: ModelConfig) -> Ticket:
        """Book the request in the ledger at its worst case, since no earlier reply bounds it."""
        limit = config.limit
        bound = output_bound(config)
        likely = self._longest_output or config.max_output_tokens or ASSUMED_OUTPUT
        usual = Load(1, prompt, likely)
        if not (bound and limit.strict_tokens):
            return await self.ledger.turn(usual)
        worst = usual._replace(output=max(bound, likely))
        # Even an empty window cannot hold such a reply, so waiting for one would only waste time.
        never_fits = any(most and bound > most for most in (limit.tokens, limit.output_tokens))
        return await self.ledger.turn(worst, room_for=usual if never_fits else None)

    async def _settle(self, ticket: Ticket, permit: Permit) -> None:
        if self._first_ended:
            self._first_ended.set()
        if permit.usage and permit.usage.output:
            self._longest_output = max(self._longest_output, permit.usage.output)
        await self.ledger.settle(ticket, permit.usage)
