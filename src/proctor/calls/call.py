"""One named request of a task, and what each try at it writes to the journal and the log."""

import contextlib
import os
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from proctor.calls.log import TaskLog
from proctor.calls.repeated_text import without_repeats
from proctor.config.models import ModelConfig
from proctor.core.files import Json
from proctor.core.images import Image
from proctor.core.replies import Completion, Cost, Message, Reply
from proctor.providers import awake
from proctor.providers.base import Provider, ProviderError
from proctor.store.bill import PendingJob
from proctor.store.journal import Journal


class TaskTimeout(Exception):
    pass


class TaskClock:
    """Counts the time in which the task has a request in flight and the process is awake."""

    def __init__(self, limit: float | None) -> None:
        self.limit = limit if limit and limit > 0 else None
        self.expired = False
        self._banked = 0.0
        self._since = 0.0
        self._running = 0

    @property
    def elapsed(self) -> float:
        return self._banked + (awake.now() - self._since if self._running else 0)

    def check(self) -> None:
        self.expired = self.expired or bool(self.limit and self.elapsed >= self.limit)
        if self.expired:
            raise TaskTimeout(f"The task passed --max-task-timeout ({self.limit:g} s)")

    def running(self) -> AbstractAsyncContextManager[None]:
        """Count a block's time against the limit, if there is one. Raise TaskTimeout at it."""
        return self._timed(self.limit) if self.limit else contextlib.nullcontext()

    @contextlib.asynccontextmanager
    async def _timed(self, limit: float) -> AsyncGenerator[None]:
        self._tick(+1)
        try:
            async with awake.Timeout(limit - self.elapsed):
                yield
        except TimeoutError:
            self.expired = True
            self.check()
        finally:
            self._tick(-1)

    def _tick(self, change: int) -> None:
        self._banked = self.elapsed
        self._since = awake.now()
        self._running += change


@dataclass
class Call:
    name: str
    messages: Sequence[Message]
    labels: Json
    journal: Journal
    log: TaskLog
    clock: TaskClock
    config: ModelConfig
    """The model's config, with the call's own parameters applied."""
    request_hash: str | None = None
    role: str | None = None
    has_own_cap: bool = False
    examples: Sequence[Message] = ()
    """See `RecordedCall.examples`."""
    tries: int = 0
    hangs: int = 0
    partial: list[Json] = field(default_factory=list)


@dataclass
class Try:
    """One try at a call. Each event goes first to the journal, which is what a resume reads."""

    call: Call
    provider: Provider
    id: str = field(default_factory=lambda: os.urandom(16).hex())
    began: datetime = field(default_factory=lambda: datetime.now(UTC))

    def __post_init__(self) -> None:
        self.operation = self.provider.operation
        waited = max((datetime.now(UTC) - self.began).total_seconds(), 0)  # A job may be days old.
        self._started = time.monotonic() - waited

    @property
    def now(self) -> datetime:
        """The time by a monotonic clock, so that a duration is right if the system's is set."""
        return self.began + timedelta(seconds=time.monotonic() - self._started)

    def started(self, payload: Json, job: str | None = None) -> None:
        self.call.tries += 1
        if job:
            self.call.journal.sent_in_job(
                self.call.name, PendingJob(job, self.id, self.began, self.call.request_hash)
            )
        else:
            self.call.journal.sent(self.call.name, self.id)
        payload = without_repeats(payload, self.call.messages, self.call.log.logged)
        if images := [image for message in self.call.messages for image in message.images]:
            payload = _without(images, payload)
        self._event("request_started", request={"args": [], "kwargs": payload})

    def failed(self, error: Exception, cost: Cost | None) -> None:
        message = str(error)
        details: Json = {"type": f"{type(error).__module__}.{type(error).__qualname__}"}
        maybe_billed = True
        if isinstance(error, ProviderError):
            error.task = self.call.journal.task_id
            details = details | error.details
            maybe_billed = error.maybe_billed
            if error.usage and cost:
                self.call.journal.charge(self.call.name, self.id, error.usage, cost)
                maybe_billed = False
        self.call.journal.failed(self.call.name, self.id, message, maybe_billed=maybe_billed)
        self._ended("request_failed", error=details | {"message": message})
        text = f"{self.call.name}, try {self.call.tries}: {message}"
        self.call.log.record("WARNING", text, **self.call.labels, error_type=type(error).__name__)

    def abandoned(self) -> None:
        """Log that the run stopped waiting. The journal keeps the request as lost or pending."""
        if self.call.tries:
            error = {"type": "proctor.calls.stop.Stopped", "message": "The run stopped waiting"}
            self._ended("request_failed", error=error)

    def reply(self, completion: Completion, cost: Cost | None) -> Reply:
        bill = self.call.journal.bill
        charged = bill.charged.get(self.call.name, {}).values()
        usage = completion.usage and sum((usage for usage, _ in charged), completion.usage)
        job = bill.jobs.get(self.call.name)  # It may hold an earlier run's request.
        failed_cost = sum((cost for _, cost in charged), Cost())
        return Reply(
            **vars(completion) | {"usage": usage},
            request_id=self.id,
            started=self.began,
            ended=self.now,
            cost=cost + failed_cost if cost and charged else cost,
            failed_cost=failed_cost.total,
            lost_calls=len(bill.lost.get(self.call.name, set()) - {self.id}),
            earlier_tries=tuple(sorted(bill.tries(self.call.name).keys() - {self.id})),
            request_hash=job.request_hash if job else self.call.request_hash,
            role=self.call.role,
            has_own_cap=self.call.has_own_cap,
        )

    def succeeded(self, reply: Reply, response: Json) -> None:
        duration_ms = self._ended("request_succeeded", reply.ended, response=response)
        self.call.log.record(
            "INFO",
            f"{self.call.name}: {reply.ending} reply",
            **self.call.labels,
            duration_ms=duration_ms,
            tokens_used=reply.usage and reply.usage.input + reply.usage.output,
            cost_usd=reply.cost and reply.cost.total,
        )

    def _ended(self, event: str, at: datetime | None = None, **fields: Json) -> float:
        duration_ms = round(((at or self.now) - self.began).total_seconds() * 1000, 3)
        self._event(event, duration_ms=duration_ms, **fields)
        return duration_ms

    def _event(self, event: str, **fields: object) -> None:
        context = self.call.labels | {"retry": self.call.tries, "orchestrator_attempt": 1}
        head = {"operation": self.operation, "request_id": self.id, "name": self.call.name}
        self.call.log.event(event, context, **head, **fields)


def _without(images: list[Image], value: Any) -> Any:
    """Replace each image with a short note. Repeating it in every turn would swamp the log."""
    if isinstance(value, dict):
        return {key: _without(images, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(images, item) for item in value]
    if isinstance(value, str):
        for image in images:
            if value.endswith(image.data):
                return f"{value.removesuffix(image.data)}[{image.summary}]"
    return value
