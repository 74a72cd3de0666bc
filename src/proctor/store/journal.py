"""An unfinished task's append-only record of what was sent and what came back."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from proctor.core.cases import Judgement
from proctor.core.files import Json
from proctor.core.record import Record, RecordedCall, is_grading
from proctor.core.replies import Cost, Message, Reply, Usage
from proctor.core.results import Spend
from proctor.store.atomic import Appender, append_line
from proctor.store.syncing import sync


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


class Journal:
    """A task's journal file, and what it holds so far.

    Verdicts go in a second file, since they are large and scoring never needs them.
    """

    def __init__(self, path: Path, verdicts: Path) -> None:
        self.path = path
        self.calls: dict[str, RecordedCall] = {}
        self.steps: Json = {}
        self.jobs: dict[str, PendingJob] = {}
        self.errors: dict[str, str] = {}
        """Why the last try under each name failed."""
        self.lost: dict[str, set[str]] = defaultdict(set)
        """Requests that went out and gave no reply, yet may be on the bill."""
        self.charged: dict[str, list[tuple[Usage, Cost]]] = defaultdict(list)
        """Requests that gave no reply, and whose usage the provider did report."""
        self.duplicates: dict[str, Paid] = {}
        """The requests that a merge found paid for in another copy of the task, by their ids."""
        self._charged_tries: dict[str, dict[str, Paid]] = defaultdict(dict)
        self._last_try: dict[str, str] = {}
        self._file, self._verdicts = Appender(path), verdicts
        self._listed = False
        """Whether the file's entry in its folder has been synced."""
        for line in _lines(path):
            with contextlib.suppress(ValueError, KeyError, TypeError):  # A line torn by a kill.
                self._apply(json.loads(line))

    @property
    def replies(self) -> dict[str, Reply]:
        return {name: call.reply for name, call in self.calls.items() if call.reply}

    @property
    def pending(self) -> dict[str, str | None]:
        return {name: job.request_hash for name, job in self.jobs.items()}

    @property
    def paid(self) -> dict[str, Paid]:
        """The task's own requests, by id. One with no known outcome counts as a lost call."""
        unknown = [(name, i) for name, ids in self.lost.items() for i in ids]
        unknown += [(name, job.request_id) for name, job in self.jobs.items()]
        return (
            {i: Paid(name, Spend(lost_calls=1)) for name, i in unknown}
            | {i: one for tries in self._charged_tries.values() for i, one in tries.items()}
            | {r.request_id: Paid(n, Spend.of(r), r.earlier_tries) for n, r in self.replies.items()}
        )

    def tries(self, name: str) -> set[str]:
        """Return the ids of a call's tries so far that are on the bill, or may be."""
        return {*self.lost[name], *self._charged_tries[name]}

    def add_to(self, record: Record) -> None:
        """Add what the submission file does not have yet."""
        for name, call in self.calls.items():
            if name not in record.calls or (record.calls[name].is_blank and not call.is_blank):
                record.calls[name] = call
        record.steps = self.steps | record.steps
        record.errors, record.pending = self.errors, self.pending
        for line in _lines(self._verdicts):
            with contextlib.suppress(ValueError):
                judgement = Judgement.model_validate_json(line)
                record.verdicts.setdefault(judgement.key, judgement)

    def unsaved(self, saved: Collection[str], *, grading: bool = False) -> Spend:
        """Add up what was paid, or may have been, besides the replies whose ids are `saved`.

        This counts the calls of `solve` or, with `grading`, those of `grade`.
        """
        ours = {*saved, *(reply.request_id for reply in self.replies.values())}
        extra = {i: one for i, one in self.duplicates.items() if i not in ours}
        spends = [
            *((n, replace(spend, duplicates=spend.replies)) for n, spend, _ in extra.values()),
            *((name, Spend(cost=c.total)) for name, own in self.charged.items() for _, c in own),
            *((name, Spend(lost_calls=len(ids - extra.keys()))) for name, ids in self.lost.items()),
            *((name, Spend.of(r)) for name, r in self.replies.items() if r.request_id not in saved),
        ]
        return sum((spend for name, spend in spends if is_grading(name) == grading), Spend())

    def sent(self, name: str, request_id: str) -> None:
        self._add("sent", name, request_id=request_id)

    def sent_in_job(self, name: str, job: PendingJob) -> None:
        self._add("job", name, **job._asdict() | {"sent": job.sent.isoformat()})

    def failed(self, name: str, request_id: str, error: str, *, maybe_billed: bool) -> None:
        self._add("failed", name, request_id=request_id, error=error, maybe_billed=maybe_billed)

    def charge(self, name: str, usage: Usage, cost: Cost) -> None:
        self._add("charged", name, usage=dict(usage), cost=dict(cost))

    def replied(self, name: str, reply: Reply, prompt: Sequence[Message]) -> None:
        self._keep(name, RecordedCall(reply, prompt))
        self._write("reply", name, reply=reply.model_dump(mode="json"), prompt=_plain(prompt))

    def overflowed(self, name: str, request_hash: str, prompt: Sequence[Message]) -> None:
        self._add("overflow", name, request_hash=request_hash, prompt=_plain(prompt))

    def reopen(self, name: str) -> None:
        """Forget a context overflow that was not handled, so that a later run asks again."""
        self._add("reopened", name)

    def stepped(self, name: str, value: Any) -> None:
        self._add("step", name, value=value)

    async def judged(self, judgement: Judgement) -> None:
        append_line(self._verdicts, judgement.model_dump_json(exclude_defaults=True))
        await sync(self._verdicts)

    async def sync(self) -> None:
        """Return once all that was added would survive a power cut."""
        await sync(self.path, None if self._listed else self.path.parent)
        self._listed = True

    def _add(self, kind: str, name: str, **fields: Any) -> None:
        self._apply({"kind": kind, "name": name} | fields)
        self._write(kind, name, **fields)

    def _write(self, kind: str, name: str, **fields: Any) -> None:
        self._file.append(json.dumps({"kind": kind, "name": name} | fields))

    def _apply(self, entry: Json) -> None:
        name = entry["name"]
        prompt = [*map(Message.model_validate, entry.get("prompt", ()))]
        if entry["kind"] in ("sent", "job"):
            self._last_try[name] = entry["request_id"]
        match entry["kind"]:
            case "sent":
                self.lost[name].add(entry["request_id"])
                self.errors.pop(name, None)
            case "job":
                sent, request = datetime.fromisoformat(entry["sent"]), entry.get("request_hash")
                self.jobs[name] = PendingJob(entry["tag"], entry["request_id"], sent, request)
                self.errors.pop(name, None)
            case "failed":
                self.jobs.pop(name, None)
                self.errors[name] = entry["error"]
                self.lost[name].add(entry["request_id"])
                if not entry["maybe_billed"]:
                    self.lost[name].remove(entry["request_id"])
            case "charged":
                self.charged[name].append((Usage(**entry["usage"]), cost := Cost(**entry["cost"])))
                tried = Paid(name, Spend(cost=cost.total))
                self._charged_tries[name][self._last_try.get(name, str(name))] = tried
            case "duplicate":
                paid = Paid(name, Spend(**entry["spend"]), entry.get("earlier_tries", ()))
                self.duplicates[entry["request_id"]] = paid
            case "reply":
                self._keep(name, RecordedCall(Reply.model_validate(entry["reply"]), prompt))
            case "overflow":
                self.calls[name] = RecordedCall(None, prompt, entry["request_hash"])
            case "reopened":
                self.calls.pop(name, None)
            case "step":
                self.steps[name] = entry["value"]

    def _keep(self, name: str, call: RecordedCall) -> None:
        self.calls[name] = call
        self.lost.pop(name, None)
        self.charged.pop(name, None)
        self._charged_tries.pop(name, None)
        self.jobs.pop(name, None)


def with_duplicates(journal: str, duplicates: Mapping[str, Paid]) -> str:
    """Return a journal's text with these duplicates in place of the ones that it had."""
    lines = [line for line in journal.split("\n") if not line.startswith('{"kind": "duplicate"')]
    for request_id, paid in duplicates.items():
        entry = {"kind": "duplicate", "request_id": request_id} | paid._asdict()
        lines.append(json.dumps(entry | {"spend": vars(paid.spend)}))
    return "".join(f"{line}\n" for line in lines if line)


def _plain(messages: Sequence[Message]) -> list[Json]:
    return [message.model_dump(exclude_defaults=True) for message in messages]


def _lines(path: Path) -> Iterator[bytes]:
    with contextlib.suppress(FileNotFoundError):
        yield from filter(None, path.read_bytes().split(b"\n"))
