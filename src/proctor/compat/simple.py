"""Release 1's base class for one question and one graded reply. See `Eval` for new work."""

import asyncio
import contextlib
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from proctor.compat.adapter import Context
from proctor.compat.benchmark import Benchmark
from proctor.config.plugins import own_code
from proctor.core.benchmark import NoReply, Origin, Question, Submission, Task, TaskList
from proctor.core.errors import ProctorError
from proctor.core.exhibits import Passage, Section, transcript
from proctor.core.hashing import digest, fingerprint
from proctor.core.reasoning import without_reasoning
from proctor.core.record import Signed
from proctor.core.replies import Message, Reply, as_messages
from proctor.core.results import BLANK, AttemptResult, Outcome, TaskResult

SimpleTask = Task[list[Message], Any]


class _Replies(Signed):
    replies: dict[int, Reply] = Field(default_factory=dict)


class SimpleBenchmark(Benchmark):
    """A task's score is the mean over its --samples. Grading is redone at every scoring."""

    options = frozenset({"samples", "num_attempts"})

    @abstractmethod
    def tasks(self, path: Path) -> Iterable[tuple[str | int, Any, Any]]:
        """Yield each task's id, problem and answer. Only `grade` sees the answer."""

    @abstractmethod
    def prompt(self, problem: Any) -> str | Sequence[Message]: ...

    @abstractmethod
    def grade(self, reply: str, answer: Any) -> float | None:
        """Return a score from 0 to 1, where True is 1, or None if the reply holds no answer."""

    def open(self, path: Path) -> TaskList:
        def task(name: str | int, problem: Any, answer: Any) -> SimpleTask:
            try:
                asked = as_messages(self.prompt(problem))
            except ProctorError as error:
                raise ProctorError(f"{path}, task {name}: {error}") from None
            images = [message.images for message in asked if message.images]
            shown = f"+{fingerprint(images)}" if images else ""
            return Task(
                str(name), asked, answer, digest([(m.role, m.content) for m in asked]) + shown
            )

        return TaskList(path, (task(*row) for row in self.tasks(path)))

    def questions(self, task: SimpleTask, saved: Submission) -> list[Question]:
        return [Question(f"sample/{n}", task.problem) for n in self._missing(saved)]

    def origins(self, saved: Submission) -> list[Origin]:
        submission = _Replies.read(saved)
        return [submission.origin] * len(submission.replies)

    async def solve(self, task: SimpleTask, saved: Submission, ctx: Context) -> Submission:
        config, kept = ctx.config, _Replies.read(saved).replies
        origin = Origin(config.name, config.model_name, None, config.public_kwargs)
        submission = _Replies.made_by(
            origin, task.id, prompt=task.problem[-1].content, replies=kept
        )
        asking = asyncio.Semaphore(len(self._numbers) if self.method.parallel_attempts else 1)

        async def ask(n: int) -> None:
            with contextlib.suppress(NoReply):
                async with asking:
                    reply = await ctx.ask(f"sample/{n}", task.problem, attempt=n)
                # The blank reply was billed too.
                if (blank := kept.get(n)) and blank.cost and reply.cost:
                    failed = {"cost": reply.cost + blank.cost, "failed_cost": blank.cost.total}
                    reply = reply.model_copy(update=failed)
                submission.replies[n] = reply

        await asyncio.gather(*map(ask, self._missing(saved)))
        return submission.write()

    def score(self, task: SimpleTask, saved: Submission) -> TaskResult:
        replies, result, marks = _Replies.read(saved).replies, TaskResult(task.id, 0.0, []), 0.0
        for n in sorted({*self._numbers, *replies}):
            attempt = AttemptResult(f"sample/{n}", Outcome.NOT_RUN)
            mark = 0.0
            if reply := replies.get(n):
                mark, outcome, reason = self._marked(task, reply)
                attempt = AttemptResult.of(attempt.name, outcome, reason, [reply])
            if n in self._numbers:
                result.parts.append([attempt])
                marks += mark
            else:
                result.uncounted.append(attempt)
        result.score = marks / len(self._numbers)
        return result

    def describe(self, task: SimpleTask, saved: Submission) -> list[Section]:
        asked = [Passage(message.role.title(), message.content) for message in task.problem]
        return [Section("Task", [*asked, Passage("Answer", str(task.answer))])] + [
            Section(f"Sample {n}", transcript(None, reply), self._marked(task, reply)[1])
            for n, reply in sorted(_Replies.read(saved).replies.items())
        ]

    def _marked(self, task: SimpleTask, reply: Reply) -> tuple[float, Outcome, str | None]:
        if reply.is_blank:
            return 0.0, Outcome.ERRORED, BLANK
        if reply.ending != "complete":
            return 0.0, Outcome.UNPARSED, reply.ending
        with own_code():
            mark = self.grade(without_reasoning(reply.text), task.answer)
            if mark is None:
                return 0.0, Outcome.UNPARSED, "unparsed"
            if not 0 <= (mark := float(mark)) <= 1:
                raise ProctorError(f"`grade` gave {mark}. Give 0 to 1, or None.")
        return mark, Outcome.SOLVED if mark == 1 else Outcome.WRONG, None

    def _missing(self, saved: Submission) -> list[int]:
        replies = _Replies.read(saved).replies
        return [n for n in self._numbers if n not in replies or replies[n].is_blank]

    @property
    def _numbers(self) -> range:
        return range(1, self.method.samples_wanted + 1)
