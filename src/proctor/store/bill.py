"""What a task has paid, or may have paid, besides the replies that it uses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from typing import NamedTuple, Self

from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.record import RecordedCall, is_grading
from proctor.core.replies import Cost, Usage
from proctor.core.results import Spend
from proctor.core.scopes import ByName


class PendingJob(NamedTuple):
    """A request that is in a provider's hands, and whose result can still be fetched."""

    tag: str
    request_id: str
    sent: datetime
    request_hash: str | None = None


class Paid(NamedTuple):
    """A request that is on the bill, or may be."""

    name: str
    spend: Spend
    earlier_tries: Sequence[str] = ()
    """The ids of the failed tries that a reply's spend includes."""

    @property
    def certainty(self) -> tuple[bool, float]:
        """A sort key for two accounts of one request: a reply wins, and then the higher cost."""
        return bool(self.spend.replies), self.spend.cost

    @classmethod
    def from_json(cls, fields: Json) -> Self:
        return cls(fields["name"], Spend(**fields["spend"]), fields.get("earlier_tries", ()))

    def as_json(self) -> Json:
        return self._asdict() | {"spend": asdict(self.spend)}


def paid_for(calls: Mapping[str, RecordedCall]) -> dict[str, Paid]:
    """List the calls that cost something, by request id. One with no id is known by its content."""
    paid = {}
    for name, call in calls.items():
        if call.spend != Spend():
            reply = call.reply
            request_id = (reply and reply.request_id) or digest([name, repr(call)])
            paid[request_id] = Paid(name, call.spend, reply.earlier_tries if reply else ())
    return paid


class Bill:
    def __init__(self) -> None:
        self.jobs: dict[str, PendingJob] = ByName()
        """The calls that are in a job at the provider."""
        self.lost: dict[str, set[str]] = defaultdict(set)
        """For each call with no reply, the tries that went out and may be on the bill."""
        self.charged: dict[str, dict[str, tuple[Usage, Cost]]] = defaultdict(dict)
        """For each call with no reply, the tries whose usage the provider did report."""
        self.settled: dict[str, tuple[Usage, Cost]] = {}
        """The tries that were once in `charged`, and that a reply now accounts for."""
        self.agent_calls: dict[str, dict[str, RecordedCall]] = defaultdict(dict)
        """For each unfinished session of an agent, the calls that a resume may replay."""
        self.duplicates: dict[str, Paid] = {}
        """The requests that a merge found paid for in another copy of the task."""
        self.replaced: dict[str, Paid] = {}
        """The requests whose replies have been set aside."""

    @property
    def names(self) -> set[str]:
        """The calls that have been tried and have no reply."""
        return {*self.jobs, *self.lost, *self.charged}

    def tries(self, name: str) -> dict[str, Paid]:
        """Return a call's tries so far, by id. One with no known outcome counts as a lost call."""
        unknown = [*self.lost.get(name, ())]
        if job := self.jobs.get(name):
            unknown.append(job.request_id)
        tries = dict.fromkeys(unknown, Paid(name, Spend(lost_calls=1)))
        for request_id, (_, cost) in self.charged.get(name, {}).items():
            tries[request_id] = Paid(name, Spend(cost=cost.total))
        return tries

    def settle(self, name: str) -> None:
        """Forget a call's tries, since its reply now accounts for them."""
        self.jobs.pop(name, None)
        self.lost.pop(name, None)
        self.settled |= self.charged.pop(name, {})
        self.agent_calls.pop(name, None)

    def itemised(self, paid: Mapping[str, Paid]) -> dict[str, Paid]:
        """List each reply's earlier tries by their own ids, and take them out of its spend.

        An imported reply stays whole, since nothing says what each of its tries cost.
        """
        items = dict(paid)
        for request_id, one in paid.items():
            tries = {tried: self._spend_on(tried) for tried in one.earlier_tries}
            rest = one.spend - Spend.total([*tries.values()])
            if tries and rest.lost_calls == 0 and not rest.unpriced:
                items |= {i: Paid(one.name, spend) for i, spend in tries.items() if i not in paid}
                items[request_id] = Paid(one.name, rest)
        return items

    def _spend_on(self, earlier_try: str) -> Spend:
        if earlier_try not in self.settled:
            return Spend(lost_calls=1)
        usage, cost = self.settled[earlier_try]
        return Spend.of_usage(usage, cost.total)

    def unanswered(self, calls: Mapping[str, RecordedCall], *, grading: bool) -> Spend:
        """Add up what gave none of the `calls`, in solving or else in grading."""
        if not (self.lost or self.charged or self.duplicates):
            return Spend.total([])
        used = {call.reply.request_id for call in calls.values() if call.reply}
        jobs = {job.request_id for job in self.jobs.values()}
        paid = {i: one for name in self.names for i, one in self.tries(name).items()}
        paid = {request_id: one for request_id, one in paid.items() if request_id not in jobs}
        for request_id in self.duplicates.keys() - used:
            one = self.duplicates[request_id]
            paid[request_id] = one._replace(spend=replace(one.spend, duplicates=one.spend.replies))
        return Spend.total([one.spend for one in paid.values() if is_grading(one.name) == grading])
