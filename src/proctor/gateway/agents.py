"""Runs each session of Proctor's own agents behind a gateway of its own.

A benchmark asks once and gets one reply. So the record has one call for the session, and the calls
that the program makes are charged to it, each as soon as it ends.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from proctor.calls.call import Call, TaskTimeout, Try
from proctor.calls.client import ModelClient
from proctor.calls.connect import Connector
from proctor.calls.stop import Stop, Stopped
from proctor.config.catalog import packaged_row
from proctor.config.models import ModelConfig, RateLimit
from proctor.core.context import NoReply
from proctor.core.conversation import own_messages
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.record import RecordedCall
from proctor.core.replies import Completion, Cost, Reply, Usage
from proctor.gateway.purchases import Books
from proctor.gateway.routes import with_kwargs
from proctor.gateway.server import Gateway
from proctor.providers.base import ProviderError, Request, Unusable, refuse_blank
from proctor.store.journal import Journal

VENDORS = {"claude-agent": "anthropic", "codex": "openai"}
"""For each agent's `api`, the provider and API that its program calls."""


def connect(connector: Connector, config: ModelConfig, in_flight: int) -> ModelClient:
    """Make an agent's client. The rate limit is for its sessions, and the cap for their calls."""
    sessions = replace(connector, spend=None).client(config, in_flight)
    calls = replace(connector, stop=CallsStop(connector.stop))
    return AgentClient(**vars(sessions), model=calls.client(model_config(config), in_flight))


def model_config(agent: ModelConfig) -> ModelConfig:
    """Return the config of the model that an agent's program calls."""
    vendor = VENDORS[agent.endpoint.api]
    row = packaged_row(vendor)
    endpoint = {
        "api": vendor,
        "base_url": agent.url or row["base_url"],
        "base_url_env": None,
        "base_path": "",
        "multipliers": row.get("multipliers", {}) | agent.endpoint.multipliers,
        "account_tiers": row["account_tiers"] | agent.endpoint.account_tiers,
    }
    update = {
        "provider": vendor,
        "endpoint": agent.endpoint.model_copy(update=endpoint),
        "rate_limit": RateLimit(period=0),
    }
    config = with_kwargs(agent, {}).model_copy(update=update)
    if config.is_federated:  # That is for the vendor's own configs. An agent has its key.
        return config.with_key(agent.api_key() or "none")
    return config


class CallsStop(Stop):
    """Stops the calls of sessions. The run's first Ctrl-C does not, so that sessions can finish."""

    def __init__(self, run: Stop) -> None:
        super().__init__()
        self.in_flight = run.in_flight
        self._run = run

    def because(self, reason: str) -> None:
        self._run.because(reason)
        super().because(reason)


class SessionJournal(Journal):
    """What the gateway records of a session. It goes to the task's journal, under the session."""

    def __init__(self, task: Journal, session: str) -> None:
        super().__init__(task.task_id)
        self.record.calls.update(task.bill.agent_calls.get(session, {}))
        self._task = task
        self._session = session

    @property
    def replies(self) -> list[Reply]:
        return [call.reply for call in self.record.calls.values() if call.reply]

    def add(self, kind: str, **fields: Any) -> None:
        self._task.add(kind, **fields | {"name": self._session})

    async def sync(self) -> None:
        await self._task.sync()

    def _write(self, kind: str, fields: Json) -> None:
        """Only `answered` comes here, since `add` passes every other entry on."""
        self.add("agent_call", key=fields["name"], call=fields["call"])


@dataclass(kw_only=True)
class AgentClient(ModelClient):
    """A client whose every try is a session."""

    model: ModelClient
    """Buys the calls that the program makes."""

    async def _try(self, call: Call) -> Reply:
        call.clock.check()
        async with self.gate.admit(call.messages, call.config) as permit:
            # A session costs nothing but its calls, so it is logged, and is never a lost call.
            logged = Try(replace(call, journal=Journal(call.journal.task_id)), self.provider)
            logged.started(self.provider.payload(call.messages))
            call.tries += 1
            on_send = partial(self.gate.sent, permit)
            request = Request(call.messages, self.config.timeout, on_send)
            journal = SessionJournal(call.journal, call.name)
            try:
                async with call.clock.running(), self.stop.in_flight.guard():
                    completion, events = await self._converse(call, request, journal)
                refuse_blank(completion.model_copy(update={"usage": _usage(journal)}))
            except ProviderError as error:
                self._note_failure(call, logged, error)
                raise
            except TaskTimeout as error:
                logged.failed(error, None)
                call.journal.failed(call.name, logged.id, str(error), maybe_billed=False)
                raise
            except (NoReply, Stopped):
                logged.abandoned()
                raise
            finally:
                permit.usage = _usage(journal)
            reply = _reply(replace(logged, call=call), completion, journal.replies)
            call.journal.answered(call.name, RecordedCall(reply, own_messages(call.messages)))
            await call.journal.sync()
            logged.succeeded(reply, events)
            return reply

    async def _converse(
        self, call: Call, request: Request, journal: Journal
    ) -> tuple[Completion, Json]:
        books = Books(lambda _: journal, call.log, call.name, call.labels)
        gateway = Gateway({"main": self.model}, books, partial(call.log.record, "WARNING"))
        answered = len(journal.record.calls)

        def was_calling() -> bool:
            nonlocal answered
            before = answered
            answered = len(journal.record.calls)
            return gateway.purchases.is_buying or answered > before

        try:
            async with gateway.open() as address:
                request = replace(request, gateway=address, was_calling=was_calling)
                return await self.provider.complete(request)
        except ProctorError as error:  # As when it refused every call. So would the next gateway.
            raise Unusable(str(error)) from None

    def _note_failure(self, call: Call, logged: Try, error: ProviderError) -> None:
        error.args = (self.config.redact(str(error)),)
        error.usage = None
        self.status.errors += 1
        if isinstance(error, Unusable):
            self.stop.because(str(error))
        logged.failed(error, None)
        call.journal.failed(call.name, logged.id, str(error), maybe_billed=False)
        # The same replies would lead the next session to the same failure.
        call.journal.add("agent_failed", name=call.name)


def _usage(journal: SessionJournal) -> Usage:
    return sum((reply.usage for reply in journal.replies if reply.usage), Usage())


def _reply(session: Try, completion: Completion, calls: list[Reply]) -> Reply:
    """Return a session's reply, with the usage and cost of all that was charged to it."""
    update: Json = {}
    if any(call.usage for call in calls):
        update["usage"] = Usage()
    if calls:
        update["model"] = calls[-1].model
        update["tiers"] = calls[-1].tiers
    costs = [call.cost for call in calls if call.cost]
    is_priced = costs and all(call.cost for call in calls if call.usage)
    reply = session.reply(completion.model_copy(update=update), Cost() if is_priced else None)
    failed_cost = max(reply.failed_cost - sum(costs, Cost()).total, 0.0)
    return reply.model_copy(update={"failed_cost": round(failed_cost, 12)})
