"""One task's entries in the record, and the state that they add up to.

Every change is an entry, so reading the entries again gives the same state. Nothing is ever taken
out of the files: a later entry sets an earlier value aside. docs/formats.md lists the entries.
"""

import contextlib
import copy
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from proctor.core.cases import Judgement
from proctor.core.files import Json
from proctor.core.record import Break, Origin, Record, RecordedCall, grading_names
from proctor.core.replies import Cost, Usage
from proctor.core.results import Grade, Outcome
from proctor.core.scopes import ByName
from proctor.store.bill import Bill, Paid, PendingJob, paid_for
from proctor.store.record_files import RecordWriter, as_line

_CALL = TypeAdapter(RecordedCall)


class Made(NamedTuple):
    """What a recorded result, step or verdict was made from. It is stale once that changes."""

    inputs: str | None = None
    code: str | None = None
    version: str | None = None
    """The version of the installed benchmark that made it, or a word for where it came from."""


class StepNote(NamedTuple):
    made: Made = Made()
    is_pure: bool = False
    changes_objects: bool = False
    """Whether the work changed objects that `solve` holds, as a replay would not."""
    inner: Sequence[str] = ()
    """The calls and steps that the work made itself."""


class RecordedGrade(NamedTuple):
    key: str
    grade: Grade
    calls: Sequence[str]
    """The graders' calls that it rests on."""


class Journal:
    def __init__(self, task_id: str, entries: Iterable[Json] = ()) -> None:
        self.task_id = task_id
        self.length = 0
        """How many entries there are, written or not."""
        self.unwritten: list[Json] = []
        self.known_files: set[str | None] = set()
        """The hash of every submission that was ever exported or imported."""
        self.request_ids: set[str] = set()
        """The id of every reply that was ever recorded."""
        self.is_finished = False
        """Set by a run once the task is complete, and so will ask nothing more."""
        self._writer: RecordWriter | None = None
        self._last = 0
        self._clear()
        for entry in entries:
            self.length += 1
            self._last = entry["n"]
            with contextlib.suppress(ValueError, KeyError, TypeError):  # It was damaged on disk.
                self._apply(entry)

    def _clear(self) -> None:
        self.record = Record()
        self.bill = Bill()
        self.problem: str | None = None
        """The digest of the problem that the task was last run on, if that is known."""
        self.code: str | None = None
        """The benchmark's code key at that time."""
        self.results: dict[str, Made] = {}
        self.steps: dict[str, StepNote] = ByName()
        self.verdicts: dict[str, Made] = {}
        self.grades: dict[str, RecordedGrade] = {}
        self.reusable: dict[tuple[str, str], RecordedCall] = {}
        """Replaced calls by name and request, in case that request is made again."""
        self.restarts = 0
        self.exported: str | None = None
        """The hash of the submission file that was last written."""
        self.is_exported = False
        """Whether that file has all that is recorded."""

    @property
    def has_paid(self) -> bool:
        return bool(self.record.calls or self.record.results or self.bill.jobs)

    @property
    def paid(self) -> dict[str, Paid]:
        """All the task's own requests by id, whether answered, replaced or neither."""
        tries = {i: one for name in self.bill.names for i, one in self.bill.tries(name).items()}
        return tries | self.bill.replaced | paid_for(self.record.calls)

    def write_to(self, writer: RecordWriter) -> None:
        """Write the entries that are not on disk yet, and each later one as it is added."""
        self._writer = writer
        for entry in self.unwritten:
            writer.append(as_line(self.task_id, entry))
        self.unwritten = []

    async def sync(self) -> None:
        """Return once all that was added would survive a power cut."""
        if self._writer:
            await self._writer.sync()

    def extend(self, entries: Iterable[Json]) -> None:
        """Add entries that were made for another journal of this task."""
        for entry in entries:
            self.add(**{key: entry[key] for key in entry if key not in ("task", "n")})

    def add(self, kind: str, **fields: Any) -> None:
        self._apply({"kind": kind} | fields)
        self._write(kind, fields)

    def begin(self, problem: str | None, code: str | None, origin: Origin | None = None) -> None:
        """Say what the entries that follow are made from, unless that is as it was."""
        has_new_origin = origin and self.record.origins[-1:] != [origin]
        if has_new_origin or (problem, code) != (self.problem, self.code):
            origins = [vars(origin)] if origin and has_new_origin else []
            self.add("begin", problem=problem, code=code, origins=origins)

    def sent(self, name: str, request_id: str) -> None:
        self.add("sent", name=name, request_id=request_id)

    def sent_in_job(self, name: str, job: PendingJob) -> None:
        self.add("job", name=name, **job._asdict() | {"sent": job.sent.isoformat()})

    def failed(self, name: str, request_id: str, error: str, *, maybe_billed: bool) -> None:
        self.add("failed", name=name, request_id=request_id, error=error, maybe_billed=maybe_billed)

    def charge(self, name: str, request_id: str, usage: Usage, cost: Cost) -> None:
        self.add("charged", name=name, request_id=request_id, usage=dict(usage), cost=dict(cost))

    def answered(self, name: str, call: RecordedCall) -> None:
        self._keep(name, call)
        plain = _CALL.dump_python(call, mode="json", exclude_defaults=True)
        self._write("call", {"name": name, "call": plain})

    def reuse(self, name: str, request_hash: str) -> None:
        """Take back a replaced reply, if one answers this very request."""
        if (name, request_hash) in self.reusable:
            self.add("reused", name=name, request_hash=request_hash)

    def stepped(self, name: str, value: Any, note: StepNote) -> None:
        self.add("step", name=name, value=value, note=note)

    def judged(self, judgement: Judgement, made: Made) -> None:
        plain = judgement.model_dump(mode="json", exclude_defaults=True)
        self.add("verdict", judgement=plain, made=made)

    def solved(self, name: str, result: Any, made: Made) -> None:
        self.add("result", name=name, value=result, made=made)

    def graded(self, name: str, recorded: RecordedGrade) -> None:
        detail = copy.deepcopy(recorded.grade.detail)  # `summarise` may change it.
        plain = vars(recorded.grade) | {"detail": detail}
        self.add("grade", name=name, key=recorded.key, grade=plain, calls=recorded.calls)

    def set_aside(self, names: Collection[str], *, reusable: bool = True) -> None:
        """Stop using the calls, steps and results of these names. Their cost is kept apart."""
        self.add("set_aside", names=sorted(names), reusable=reusable)

    def start_afresh(self, *, reusable: bool = False) -> None:
        """Set everything aside."""
        self.add("afresh", reusable=reusable)

    def names(self) -> set[str]:
        """Return the name of every call, step and result that is in use."""
        record = self.record
        return {*record.calls, *record.steps, *record.results, *record.errors, *self.bill.names}

    def _write(self, kind: str, fields: Json) -> None:
        self.length += 1
        self._last += 1
        entry = {"n": self._last, "kind": kind} | fields
        if self._writer:
            self._writer.append(as_line(self.task_id, entry))
        else:
            self.unwritten.append(entry)

    def _apply(self, entry: Json) -> None:
        record = self.record
        name = entry.get("name", "")
        if entry["kind"] not in ("begin", "grade", "resumed"):  # A submission holds none.
            self.is_exported = False
        match entry["kind"]:
            case "begin":
                self.problem = entry["problem"]
                self.code = entry["code"]
                if entry["origins"] and not self.has_paid:  # The earlier models gave nothing.
                    record.origins = []
                record.origins += [Origin(**origin) for origin in entry["origins"]]
            case "sent" | "job" | "failed" | "charged":
                self._apply_try(name, entry)
            case "call":
                self._keep(name, _CALL.validate_python(entry["call"]))
            case "agent_call":
                self._keep_agent_call(name, entry["key"], _CALL.validate_python(entry["call"]))
            case "agent_failed":
                self.bill.agent_calls.pop(name, None)
            case "reused":
                self._keep(name, self.reusable.pop((name, entry["request_hash"])))
            case "step":
                made, *rest = entry["note"]
                record.steps[name] = entry["value"]
                self.steps[name] = StepNote(Made(*made), *rest)
            case "verdict":
                judgement = Judgement.model_validate(entry["judgement"])
                record.verdicts[judgement.key] = judgement
                self.verdicts[judgement.key] = Made(*entry["made"])
            case "result":
                record.results[name] = entry["value"]
                self.results[name] = Made(*entry["made"])
            case "grade":
                grade = entry["grade"] | {"outcome": Outcome(entry["grade"]["outcome"])}
                self.grades[name] = RecordedGrade(entry["key"], Grade(**grade), entry["calls"])
            case "finished":
                record.seconds.append(entry["seconds"])
            case "set_aside":
                self._set_aside(entry["names"], entry["reusable"])
            case "afresh":
                self._start_afresh(entry["reusable"])
            case "reopened":  # An overflow that `solve` did not catch is asked again.
                record.calls.pop(name, None)
            case "restarted":
                self.restarts += 1
                record.breaks.append(Break("restarted", name, self._replies_in_use()))
            case "resumed":
                record.breaks.append(Break("resumed", "", self._replies_in_use()))
            case "file":
                record.file = entry["submission"]
            case "exported":
                self.exported = entry["hash"]
                self.is_exported = entry["is_whole"]
                self.known_files.add(entry["hash"])
            case "duplicates":
                self.bill.duplicates = {i: Paid.from_json(one) for i, one in entry["paid"].items()}
            case "merged":  # Another folder's copy follows, and `duplicates` has this one's cost.
                self._clear()

    def _replies_in_use(self) -> frozenset[str]:
        return frozenset(call.reply.request_id for call in self.record.calls.values() if call.reply)

    def _apply_try(self, name: str, entry: Json) -> None:
        bill = self.bill
        request_id = entry["request_id"]
        match entry["kind"]:
            case "sent":
                bill.lost[name].add(request_id)
                self.record.errors.pop(name, None)
            case "job":
                sent = datetime.fromisoformat(entry["sent"])
                bill.jobs[name] = PendingJob(entry["tag"], request_id, sent, entry["request_hash"])
                self.record.errors.pop(name, None)
            case "failed":
                bill.jobs.pop(name, None)
                self.record.errors[name] = entry["error"]
                bill.lost[name].add(request_id)
                if not entry["maybe_billed"]:
                    bill.lost[name].remove(request_id)
            case "charged":
                bill.charged[name][request_id] = Usage(**entry["usage"]), Cost(**entry["cost"])

    def _keep(self, name: str, call: RecordedCall) -> None:
        self.is_exported = False
        self.record.calls[name] = call
        if call.reply:
            self.request_ids.add(call.reply.request_id)
        if call.overflow is None:
            self.record.errors.pop(name, None)
            self.bill.settle(name)
        if self.bill.replaced:
            for request_id in paid_for({name: call}):
                self.bill.replaced.pop(request_id, None)

    def _keep_agent_call(self, session: str, key: str, call: RecordedCall) -> None:
        """Charge a call to its session. One that reported no usage stays a lost call."""
        self.bill.agent_calls[session][key] = call
        reply = call.reply
        if reply and reply.usage:
            self.bill.lost[session].discard(reply.request_id)
            self.bill.charged[session][reply.request_id] = reply.usage, reply.cost or Cost()

    def _set_aside(self, names: Iterable[str], reusable: bool) -> None:
        record = self.record
        for name in names:
            if name in record.results or name in self.grades:
                self._forget_grade(name)
            if call := record.calls.pop(name, None):
                self.bill.replaced |= paid_for({name: call})
                if reusable and call.reply and call.request_hash:
                    self.reusable[name, call.request_hash] = call
            self.bill.replaced |= self.bill.tries(name)
            self.bill.settle(name)
            for values in (record.steps, record.results, record.errors, self.steps, self.results):
                values.pop(name, None)
        record.file = None

    def _forget_grade(self, attempt: str) -> None:
        """Drop a grade and its steps. The next result may be equal, and leave another workspace."""
        self.grades.pop(attempt, None)
        for name in grading_names(self.steps, attempt):
            del self.steps[name]
            self.record.steps.pop(name, None)

    def _start_afresh(self, reusable: bool) -> None:
        self._set_aside(self.names(), reusable)
        self.bill.replaced = self.bill.duplicates | self.bill.replaced
        self.bill.duplicates = {}
        self.grades = {}
        self.restarts = 0
        self.exported = None
        self.record.seconds = []
        self.record.origins = []
        self.record.breaks = []
        if not reusable:
            self.reusable = {}
            self.record.verdicts = {}
