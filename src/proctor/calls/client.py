"""Turns a call into a reply that is on disk: admitted, retried, priced and journalled."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from tenacity import (
    AsyncRetrying,
    retry_if_exception_type,
    stop_after_attempt,
    wait_random_exponential,
)

from proctor import providers
from proctor.calls.call import Call, TaskTimeout, Try
from proctor.calls.jobs.batcher import Batcher
from proctor.calls.limits.gate import Gate, Permit
from proctor.calls.screen import Screen
from proctor.calls.stop import Stop, Stopped
from proctor.config.models import ModelConfig
from proctor.core.context import NoReply, TooLong
from proctor.core.conversation import own_messages
from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.record import RecordedCall
from proctor.core.replies import Completion, Cost, Reply, Usage
from proctor.providers.base import (
    Hung,
    Overflow,
    Provider,
    ProviderError,
    RateLimited,
    Request,
    TryAgain,
    Unusable,
    refuse_blank,
)
from proctor.store.bill import PendingJob
from proctor.store.status import Status

# The longest back-off, in units of `retry_backoff`. It is short because the circuit breaker waits
# out a real outage.
MAX_BACKOFF = 16
MOST_VARIANTS = 32
"""How many connections are kept open for calls that have their own parameters or tools."""


@dataclass
class ModelClient:
    config: ModelConfig
    provider: Provider
    gate: Gate
    batcher: Batcher
    stop: Stop
    status: Status
    tries: int
    screen: Screen
    variants: dict[str, Provider] = field(default_factory=dict)

    async def ask(self, call: Call) -> Reply:
        """Return the call's reply, or raise NoReply."""
        if call.config is self.config:
            return await self._ask(call)
        config = call.config
        key = digest([repr((config.kwargs, config.function_tools, config.output_schema))])
        async with contextlib.AsyncExitStack() as once:
            if not (provider := self.variants.get(key)):
                providers.check(config)
                provider = providers.connect(config)
                if len(self.variants) < MOST_VARIANTS:
                    self.variants[key] = provider
                else:
                    once.push_async_callback(provider.aclose)
            return await replace(self, config=config, provider=provider)._ask(call)

    async def ask_through(self, call: Call, provider: Provider) -> Reply:
        """Like `ask`, for a call that brings its own provider."""
        return await replace(self, config=call.config, provider=provider)._ask(call)

    async def aclose(self) -> None:
        await self.batcher.aclose()
        for provider in self.variants.values():
            await provider.aclose()

    async def _ask(self, call: Call) -> Reply:
        try:
            if job := call.journal.bill.jobs.get(call.name):
                # If the job gave no reply, send a new request.
                with contextlib.suppress(TryAgain, RateLimited):
                    return await self._collect(call, job)
            try:
                return await self._past_rate_limits(call)
            except TryAgain as error:
                first_failure = error
            return await self._retry(call, first_failure)
        except ProviderError as error:
            if not self.stop.reason:
                call.log.record("ERROR", f"No reply to {call.name}: {error}", **call.labels)
            raise (TooLong if isinstance(error, Overflow) else NoReply) from error
        except OSError as error:
            self.stop.because(cannot_write(error))
            raise NoReply from error
        except (Stopped, TaskTimeout) as error:
            raise NoReply from error

    async def _retry(self, call: Call, first_failure: TryAgain) -> Reply:
        """Use the rest of a call's tries. Most calls need none, and are spared tenacity's cost."""
        backoff = self.config.endpoint.retry_backoff
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(TryAgain),
            stop=stop_after_attempt(self.tries),
            wait=wait_random_exponential(backoff, max=backoff * MAX_BACKOFF),
            sleep=self._sleep,
            reraise=True,
        ):
            with attempt:
                if attempt.retry_state.attempt_number == 1:
                    raise first_failure  # Again, so that tenacity counts it and waits.
                reply = await self._past_rate_limits(call)
        return reply

    async def _past_rate_limits(self, call: Call) -> Reply:
        """Retry a rate-limited request without using up a try.

        The gate waits out Retry-After, and the circuit breaker decides when to give up.
        """
        while True:
            with contextlib.suppress(RateLimited):
                return await self._try(call)

    async def _try(self, call: Call) -> Reply:
        call.clock.check()
        kind = self.config.job_kind
        admit = self.gate.admit_to_batch if kind == "batch" else self.gate.admit
        async with admit(call.messages, call.config) as permit:
            call.clock.check()
            attempt = Try(call, self.provider)
            payload = self.provider.payload(call.messages)
            if kind:
                answer = functools.partial(self.batcher.submit, attempt, payload, permit.ticket)
            else:
                attempt.started(payload)
                answer = functools.partial(self._complete, call, payload, permit)
            return await self._await(attempt, answer, permit, kind)

    async def _collect(self, call: Call, job: PendingJob) -> Reply:
        attempt = Try(call, self.provider, job.request_id, job.sent)
        answer = functools.partial(self.batcher.collect, attempt, job.tag)
        return await self._await(attempt, answer, Permit(), job.tag.partition("-")[0])

    async def _complete(self, call: Call, payload: Json, permit: Permit) -> tuple[Completion, Json]:
        request = Request(
            call.messages,
            # What looks like a hang may be a slow reply, and cutting it short costs money.
            timeout=self.config.timeout * 2 ** min(call.hangs, 2),
            on_send=functools.partial(self.gate.sent, permit),
            on_resend=functools.partial(self.gate.admit_again, call.messages, call.config, permit),
            on_refusal=self.gate.admit_unbilled,
            labels=call.log.context | call.labels,
            partial=call.partial,
            payload=payload,
        )
        async with self.stop.in_flight.guard():
            completion, response = await self.provider.complete(request)
        refuse_blank(completion)
        return completion, response

    async def _await(
        self,
        attempt: Try,
        answer: Callable[[], Awaitable[tuple[Completion, Json]]],
        permit: Permit,
        job_kind: str | None,
    ) -> Reply:
        """Wait for a try to end, and record its reply or its failure."""
        call = attempt.call
        permit.usage = permit.cost = None
        self.status.in_flight += 1
        try:
            async with call.clock.running():
                completion, response = await answer()
            self.screen.check(call.messages, completion)
        except ProviderError as error:
            error.args = (self.config.redact(str(error)),)  # It goes into several files.
            permit.usage = error.usage or (None if error.maybe_billed else Usage())
            permit.cost = self._cost(permit.usage, error, job_kind)
            self.status.errors += 1
            self.status.spent += permit.cost.total if permit.cost else 0
            call.hangs += isinstance(error, Hung)
            if isinstance(error, Unusable):
                self.stop.because(str(error))
            attempt.failed(error, permit.cost)
            raise
        except (Stopped, TaskTimeout) as error:
            if job_kind or isinstance(error, Stopped):
                attempt.abandoned()
            else:
                attempt.failed(error, None)
            raise
        finally:
            self.status.in_flight -= 1
        permit.usage = completion.usage
        permit.cost = self._cost(permit.usage, completion, job_kind)
        reply = attempt.reply(completion, permit.cost)
        await self._keep(call, reply)
        attempt.succeeded(reply, response)
        return reply

    def _cost(
        self, usage: Usage | None, outcome: Completion | ProviderError, job_kind: str | None
    ) -> Cost | None:
        """Price a try, failed or not. A cost that the provider states overrides the config's."""
        cost = self.config.cost(usage, job_kind, outcome.tiers)
        return cost if outcome.billed is None else (cost or Cost()).scaled_to(outcome.billed)

    async def _keep(self, call: Call, reply: Reply) -> None:
        self.status.replies += 1
        self.status.spent += reply.cost.total - reply.failed_cost if reply.cost else 0
        self.status.unpriced += reply.cost is None
        try:
            prompt = own_messages(call.messages)
            call.journal.answered(call.name, RecordedCall(reply, prompt, examples=call.examples))
            await call.journal.sync()
        except OSError as error:  # The reply may still reach the submission.
            self.stop.because(cannot_write(error))

    async def _sleep(self, seconds: float) -> None:
        async with self.stop.waiting.guard():
            await asyncio.sleep(seconds)


def cannot_write(error: OSError) -> str:
    place = error.filename or "the run's files"
    return f"Cannot write {place}: {error.strerror}. Free some space, or mend the permissions."
