"""Runs a release 1 `Benchmark` as an `Eval`. Its whole task is one attempt."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from proctor.benchmarks.ale.options import AleOptions
from proctor.benchmarks.apps.dataset import by_difficulty
from proctor.benchmarks.apps.options import AppsOptions
from proctor.benchmarks.arc.options import DirectOptions
from proctor.config.models import ModelConfig
from proctor.core.benchmark import (
    Attempt,
    BenchmarkOptions,
    Bound,
    Dataset,
    Eval,
    NoReply,
    Question,
    Task,
    TooLong,
    Totals,
)
from proctor.core.cases import Judgement, Program, Suite, Toolchain
from proctor.core.exhibits import Section
from proctor.core.files import Json
from proctor.core.options import flag_of, option
from proctor.core.record import Layout, Record, Submission
from proctor.core.replies import Message, Reply
from proctor.core.results import TaskResult
from proctor.engine.context import TaskContext

if TYPE_CHECKING:
    from proctor.compat.benchmark import Benchmark


def _built_in_options() -> dict[str, Any]:
    """Return every built-in option, as release 1 showed them to a plug-in: unset unless given."""
    built_in = DirectOptions.model_fields | AleOptions.model_fields | AppsOptions.model_fields
    fields = {}
    for name, field in built_in.items():
        if name in BenchmarkOptions.model_fields:
            continue
        default = field.default if field.default is False or field.default == () else None
        flag = vars(replace(flag_of(field), identity=False))
        fields[name] = (field.rebuild_annotation() | None, option(default, "", **flag))
    return fields


if TYPE_CHECKING:

    class _Options(BenchmarkOptions):
        samples: int | None
        num_attempts: int | None
else:
    _Options = create_model("_Options", __base__=BenchmarkOptions, **_built_in_options())


class Method(_Options):
    benchmark: str | None = option(None, "", identity=False, quiet=True)

    @property
    def samples_wanted(self) -> int:
        return self.samples or self.num_attempts or 1


@dataclass
class _OwnFile(Layout):
    old: "Benchmark"
    keeps_results = False

    def read(self, saved: Submission, task: Task[Any, Any] | None) -> Record:
        return Record(origins=self.old.origins(saved), steps={"begun": True})

    def write(self, record: Record, task: Task[Any, Any]) -> Submission:
        return record.file


@dataclass(frozen=True)
class Context:
    """The `ctx` of release 1. It returns replies unchanged, with any reasoning left in the text."""

    ctx: TaskContext

    @property
    def config(self) -> ModelConfig:
        return self.ctx.config

    async def ask(self, name: str, messages: Sequence[Message], **labels: int) -> Reply:
        return await self.ctx.call(Question(name, [*messages]), labels)

    def has_bought(self, name: str) -> bool:
        return self.ctx.has_bought(name)

    async def judge(self, program: Program, suite: Suite, width: int = 1) -> Judgement:
        return await self.ctx.judge(program, suite, width)


class Adapter(Eval):
    def __init__(self, old: "Benchmark") -> None:
        super().__init__(old.method)
        self.old, self.layout, self.part, self.unit = old, _OwnFile(old), old.part, old.unit

    @property
    def identity(self) -> Json:
        return self.old.identity

    @property
    def languages(self) -> Sequence[str]:
        return self.old.languages

    @property
    def attempts_per_part(self) -> int:
        return self.old.attempts

    def open(self, path: Path) -> Dataset:
        return self.old.open(path)

    def select(self, dataset: Dataset, ids: list[str]) -> list[str]:
        return by_difficulty(dataset, ids, self.options.difficulty)

    def prepare(
        self, dataset: Dataset, ids: Sequence[str], toolchains: Mapping[str, Toolchain]
    ) -> None:
        self.old.prepare(dataset, ids, toolchains)

    def attempts(self, task: Task[Any, Any], record: Record) -> list[Attempt]:
        return [Attempt("", task, None)]

    def bound(self, problem: Task[Any, Any]) -> Bound:
        return Bound(calls=0)  # Its `questions` list every call that is left.

    async def solve(self, problem: Task[Any, Any], ctx: Any) -> None:
        """Run the plug-in's `solve` or `judge`, and then ask it what is left to do.

        The engine cannot work that out itself, since the plug-in catches the engine's errors.
        """
        old, session, trace, record = self.old, ctx.session, ctx.trace, ctx.session.record
        saved = copy.deepcopy(record.file) if session.referee else record.file
        if session.reparse:
            saved = old.reparse(problem, saved)
        trace.guards = False
        if trace.live:
            # If the plug-in's file holds an empty reply, the plug-in replaces it and counts its
            # cost.
            text = json.dumps(saved, default=str)
            for name, call in [*record.calls.items()]:
                if call.reply and call.is_blank and call.reply.request_id in text:
                    del record.calls[name]
            saved = await old.solve(problem, saved, Context(ctx))
        elif session.referee and (session.rejudge or not old.is_judged(problem, saved)):
            saved = await old.judge(problem, saved, Context(ctx), again=session.rejudge)
        record.file, trace.questions = saved, []
        if old.is_complete(problem, saved):
            trace.unjudged = False
            return
        left = old.questions(problem, saved)
        trace.questions = [
            q for q in left if q.name not in record.calls or record.calls[q.name].is_blank
        ]
        trace.unjudged, trace.unstepped = not old.is_judged(problem, saved), True
        raise TooLong if trace.live else NoReply  # So that an overflow is asked again.

    async def grade(self, result: None, answer: None, ctx: Any) -> float:
        return 0.0

    def summarise(self, task: Task[Any, Any], record: Record, result: TaskResult) -> TaskResult:
        own = self.old.score(task, record.file)
        own.complete, own.is_unjudged = result.complete, result.is_unjudged
        return own

    def sum_up(self, tasks: Sequence[TaskResult]) -> Totals:
        return self.old.sum_up(tasks)

    def describe(
        self, task: Task[Any, Any], saved: Submission, result: TaskResult
    ) -> list[Section]:
        return self.old.describe(task, saved)
