"""The record of a task, and how it is exported as the task's submission file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, Field

from proctor.core.cases import Judgement
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.replies import Message, Reply, Usage
from proctor.core.results import Spend
from proctor.core.schema import validate
from proctor.core.scopes import ByName, within
from proctor.core.tasks import Task

Submission = Any
"""One task's file, as JSON. Only its layout knows the shape."""


class ForeignFile(ProctorError):
    """The file is whole, but another benchmark wrote it."""


@dataclass(frozen=True)
class Origin:
    """How a submission was made, as far as is known."""

    config: str | None = None
    model: str | None = None
    prompt: str | None = None
    params: Json = field(default_factory=dict)
    provider: str | None = None


@dataclass
class RecordedCall:
    """A call that is settled: it has a reply, or a failure that asking again cannot cure."""

    reply: Reply | None = None
    prompt: Sequence[Message] = ()
    """The messages after the last assistant's turn. The earlier ones belong to earlier calls."""
    overflow: str | None = None
    """For a request that did not fit the context, its hash, or "" if that is not known."""
    reported: Spend | None = None
    """The cost and tokens that the file states, if `reply` is absent or disagrees with them."""
    usage: Usage | None = None
    """The token counts, for a call whose reply another tool did not keep."""
    examples: Sequence[Message] = ()
    """The messages before `prompt` that no earlier call holds, such as a few-shot opening."""

    @property
    def request_hash(self) -> str | None:
        return self.reply.request_hash if self.reply else self.overflow

    @property
    def spend(self) -> Spend:
        return self.reported or (Spend.of(self.reply) if self.reply else Spend())


class Break(NamedTuple):
    """A moment at which a task was resumed, or an attempt was restarted."""

    kind: Literal["resumed", "restarted"]
    scope: str
    replies_before: frozenset[str]
    """The request ids of the replies that were in use then."""


@dataclass
class Record:
    """All that is known of one task. Names are paths, such as `sample/1/essay`."""

    calls: dict[str, RecordedCall] = field(default_factory=ByName)
    steps: Json = field(default_factory=ByName)
    verdicts: dict[str, Judgement] = field(default_factory=dict)
    """Judgements by their `judgement_key`."""
    results: Json = field(default_factory=ByName)
    """What `solve` returned, by attempt."""
    errors: dict[str, str] = field(default_factory=ByName)
    """For each call that has no reply yet, why its last try failed."""
    origins: list[Origin] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    """The duration of each run that finished the task."""
    file: Submission = None
    """A submission that the layout could not write again from the rest, such as an import."""
    breaks: list[Break] = field(default_factory=list, compare=False)
    """No submission holds these."""

    @property
    def origin(self) -> Origin:
        return self.origins[-1] if self.origins else Origin()

    @property
    def spend(self) -> Spend:
        return Spend.total([call.spend for call in self.calls.values()])

    def calls_in(self, scope: str) -> dict[str, RecordedCall]:
        return within(self.calls, scope)

    def numbers(self, scope: str) -> set[int]:
        """Return each N for which the record has something under `scope/N`."""
        names = within(self.calls, scope) | within(self.results, scope)
        words = (name[len(scope) + 1 :].partition("/")[0] for name in names)
        return {int(word) for word in words if word.isdecimal()}


GRADING = "#grade"
"""The scope inside an attempt that holds the calls and steps of `grade`."""


def is_grading(name: str) -> bool:
    return f"/{GRADING}" in name


def grading_names(values: Mapping[str, Any], attempt: str) -> list[str]:
    """List the names that an attempt's `grade` gave."""
    return [name for name in within(values, attempt) if name.startswith(f"{attempt}/{GRADING}")]


def is_out_of_budget(spends: Iterable[Spend], max_task_cost: float | None) -> bool:
    """Return whether an attempt's replies have cost as much as --max-task-cost."""
    if max_task_cost is None:
        return False
    cost = sum(spend.cost for spend in spends)
    return round(cost, 9) >= max_task_cost  # A sum of floats may fall just short.


class Signed(BaseModel, defer_build=True):
    """The header of a submission file. It says how the file was made, even if copied elsewhere."""

    task_id: str
    config: str | None = None
    model: str | None = None
    params: Json = Field(default_factory=dict)
    prompt: str | None = None

    @classmethod
    def read(cls, saved: Submission, task_id: str = "") -> Self:
        if saved is None:
            return cls(task_id=task_id)
        file = validate(cls, saved, "The submission")
        if (body := saved.keys() - Signed.model_fields) and body.isdisjoint(cls.model_fields):
            raise ForeignFile("The submission is another benchmark's.")
        return file

    @classmethod
    def made_by(cls, origin: Origin, task_id: str, **body: Any) -> Self:
        head = {"config": origin.config, "model": origin.model, "params": origin.params}
        return cls(task_id=task_id, **head, **body)

    def write(self) -> Submission:
        return self.model_dump(mode="json", exclude_defaults=True)

    @property
    def origin(self) -> Origin:
        return Origin(self.config, self.model, self.prompt, self.params)


class _RecordFile(Signed):
    results: Json = Field(default_factory=dict)
    calls: dict[str, RecordedCall] = {}
    steps: Json = Field(default_factory=dict)
    verdicts: list[Judgement] = []
    seconds: list[float] = []


class Layout:
    """Exports a record as a submission file, and imports one. This default keeps it whole."""

    def for_strategy(self) -> "Layout":
        """Return the layout to use under a strategy, whose calls may have any names."""
        return Layout()

    def read(self, saved: Submission, task: Task[Any, Any] | None) -> Record:
        """Return the record in a submission. Raise ProctorError if the file has the wrong shape.

        `task` is None if the dataset lacks the task.
        """
        file = _RecordFile.read(saved)
        verdicts = {judgement.key: judgement for judgement in file.verdicts}
        record = Record(ByName(file.calls), ByName(file.steps), verdicts, ByName(file.results))
        record.seconds = file.seconds
        record.origins = [file.origin] if file.calls or file.results else []
        return record

    def write(self, record: Record, task: Task[Any, Any]) -> Submission:
        body = {"calls": record.calls, "verdicts": [*record.verdicts.values()]}
        file = _RecordFile.made_by(record.origin, task.id, seconds=record.seconds, **body).write()
        # These are JSON already, and pydantic would change an infinity or refuse an odd key.
        return file | {"results": record.results, "steps": record.steps}
