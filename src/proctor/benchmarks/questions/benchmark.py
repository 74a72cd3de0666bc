"""The benchmark for a table of questions and answers. See docs/questions.md."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any, ClassVar, Self

from pydantic import BaseModel

from proctor.benchmarks.options import read_template
from proctor.benchmarks.questions import answers, prompts
from proctor.benchmarks.questions.mathematics import grade_math
from proctor.benchmarks.questions.options import Match, QuestionOptions
from proctor.benchmarks.questions.table import Cells, Question, Row, read_table
from proctor.core.cases import Toolchain
from proctor.core.errors import clip, count
from proctor.core.exhibits import Passage, Section
from proctor.core.hashing import digest
from proctor.core.record import Submission
from proctor.core.tasks import Dataset, TaskList
from proctor.plugin import (
    Bound,
    Context,
    Eval,
    Grade,
    Message,
    ProctorError,
    Task,
    TaskResult,
    Totals,
    final_answer,
)
from proctor.report.console import say

WITHHELD = (
    "This dataset's authors ask that its text not be published. "
    "To see it here, repeat `proctor run` with --reveal-questions, which buys nothing."
)


@dataclass(frozen=True, slots=True)
class Problem:
    question: Question
    match: Match
    examples: Sequence[Row]

    def __str__(self) -> str:
        return str(self.question)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It never changes, and many tasks share its examples.


@dataclass(frozen=True, slots=True)
class Key:
    """The right answer, and what else grading needs."""

    answer: str
    match: Match
    question: str

    def __str__(self) -> str:
        return self.answer

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It never changes, and copying it for each attempt is slow.


class Mark(BaseModel):
    reasons: str
    correct: bool


class QuestionList(TaskList):
    text_only = False

    def select(self, ids: list[str]) -> list[str]:
        if not self.text_only:
            return ids
        return [task_id for task_id in ids if not self.load(task_id).problem.question.image]


class Questions(Eval):
    """A table of questions, where each reply's answer is compared with that of its row.

    A named dataset sets the attributes.
    """

    name = "questions"
    Options = QuestionOptions
    options: QuestionOptions

    defaults: ClassVar[Mapping[str, object]] = {}
    """The options of the dataset's own method, which hold unless the user gives others."""
    column_names: ClassVar[Mapping[str, str]] = {}
    """The dataset's own names for columns, as `--columns` gives them."""
    subject: str | None = None
    """The column that scores are grouped by."""
    templates: ClassVar[Mapping[Match, str]] = {}
    """The prompts that differ from the usual ones."""
    examples_by_subject = False
    is_withheld = False
    """Whether pages leave out the questions, answers and replies."""

    _match_was_chosen = False

    def __init__(self, options: QuestionOptions) -> None:
        given = options.model_fields_set
        usual = {name: value for name, value in self.defaults.items() if name not in given}
        super().__init__(options.replace(**usual))

    def convert(self, cells: Cells) -> Cells:
        """Edit a row, whose columns have been renamed, before it is checked."""
        return cells

    def examples_table(self) -> Path | None:
        """Return the table of worked examples, or None to take them from the other questions."""
        return None

    def open(self, path: Path) -> Dataset:
        rows = self._read(path)
        self._settle_match(path, rows)
        dataset = QuestionList(path, self._tasks(rows), self.subject)
        dataset.text_only = self.options.text_only
        return dataset

    def _read(self, path: Path) -> list[Row]:
        return read_table(path, {**self.column_names, **self.options.column_names}, self.convert)

    def _settle_match(self, path: Path, rows: Sequence[Row]) -> None:
        """Choose `--match` if the user has not, so that the run records what was used."""
        open_answers = [row.answer for row in rows if not row.question.options]
        match = self.options.match
        if rows and not open_answers and match not in (None, "choice"):
            raise ProctorError(
                f"{path}: every question has options, so --match {match} would apply to none. "
                "Leave it out, or hide the options with --columns options=."
            )
        could_be_numbers = match == "number" or (not match and answers.are_digits(open_answers))
        if could_be_numbers and (doubtful := answers.doubtful_number(open_answers)):
            place = next(row.place for row in rows if row.answer == doubtful)
            raise ProctorError(
                f"{place}: the answer {doubtful} is ambiguous, since others have a decimal comma. "
                "Write the answers with a decimal point, and no mark between thousands."
            )
        if match is None:
            match = answers.choose_match(open_answers) if open_answers else "choice"
            if match == "text":
                _check_not_mixed([row for row in rows if not row.question.options])
            self.options = self.options.replace(match=match)
            self._match_was_chosen = True
        if match == "grader":
            self.roles = ["grader"]
            self.comparable = False

    def _match_of(self, row: Row) -> Match:
        assert self.options.match
        return "choice" if row.question.options else self.options.match

    def _tasks(self, rows: Sequence[Row]) -> Iterator[Task[Problem, Key]]:
        pools = self._example_pools(rows)
        for row in rows:
            match = self._match_of(row)
            _check_answer(row, match)
            examples = self._examples(row, pools[self._pool_of(row)])
            shown = [(one.question.digest, one.solution, one.answer) for one in examples]
            problem = Problem(row.question, match, tuple(examples))
            key = Key(row.answer, match, row.question.text)
            yield Task(row.id, problem, key, digest([row.question.digest, shown]), row.others)

    def _example_pools(self, rows: Sequence[Row]) -> dict[object, list[Row]]:
        pools: dict[object, list[Row]] = defaultdict(list)
        if not self.options.shots:
            return pools
        if table := self.options.shots_from or self.examples_table():
            rows = self._read(table)
        for row in rows:
            pools[self._pool_of(row)].append(row)
        return pools

    def _pool_of(self, row: Row) -> object:
        return row.others.get(str(self.subject)) if self.examples_by_subject else None

    def _examples(self, row: Row, pool: Sequence[Row]) -> list[Row]:
        """Take the first examples of the pool, but never the question itself."""
        asked = row.question.digest
        others = (other for other in pool if other.question.digest != asked)
        examples = list(islice(others, self.options.shots))
        if len(examples) < self.options.shots:
            raise ProctorError(
                f"{row.place} can have only {count(len(examples), 'worked example')}. "
                "Lower --shots, or name a table of examples with --shots-from."
            )
        return examples

    @cached_property
    def _own_template(self) -> str | None:
        path = self.options.prompt_template
        return read_template(path, ["question"]) if path else None

    def _template(self, match: Match) -> str:
        return self._own_template or self.templates.get(match) or prompts.TEMPLATES[match]

    @property
    def identity(self) -> dict[str, Any]:
        return {"prompt": digest(self._template(self.options.match or "text"))}

    def prepare(
        self, dataset: Dataset, ids: Sequence[str], toolchains: Mapping[str, Toolchain]
    ) -> None:
        if self._match_was_chosen:
            _say_match(dataset.path.absolute(), self.options.match)

    def bound(self, problem: Problem) -> Bound:
        roles = {"grader": 1} if problem.match == "grader" else {}
        return Bound(roles=roles, needs_workspace=problem.match == "math")

    async def solve(self, problem: Problem, ctx: Context) -> str | None:
        """Return the reply's answer. A letter is that of the table, however options were shown."""
        order = list(range(len(problem.question.options)))
        if self.options.mix_options:
            ctx.random("options").shuffle(order)
        options = [problem.question.options[index] for index in order]
        reply = await ctx.ask("answer", self._messages(problem, options))
        if reply.ending != "complete":
            return None
        if problem.match == "grader":
            return reply.text.strip() or None
        answer = self.read(final_answer(reply.text), problem.match, options)
        if answer and options:
            return dict(zip(LETTERS, (LETTERS[n] for n in order), strict=False)).get(answer, answer)
        return answer

    def _messages(self, problem: Problem, options: Sequence[str]) -> list[Message]:
        messages = []
        if problem.question.system:
            messages.append(Message(role="system", content=problem.question.system))
        for example in problem.examples:
            template = self._template(self._match_of(example))
            messages.append(prompts.user_turn(template, example.question))
            messages.append(Message(role="assistant", content=self.worked_answer(example)))
        shown = replace(problem.question, options=tuple(options))
        messages.append(prompts.user_turn(self._template(problem.match), shown))
        return messages

    def worked_answer(self, example: Row) -> str:
        """Write the reply that an example shows."""
        ending = prompts.WORKED_ANSWERS[self._match_of(example)].format(example.answer)
        return f"{example.solution}\n\n{ending}".lstrip()

    def read(self, reply: str, match: Match, options: Sequence[str]) -> str | None:
        """Return the answer that a reply gives, or None."""
        if match == "choice":
            return answers.read_letter(reply, options)
        if match == "number":
            return answers.read_number(reply)
        if match == "math":
            return answers.read_math(reply)
        return answers.read_text(reply)

    def answer_key(self, result: str | None) -> str | None:
        if result is None or self.options.match == "math":
            return result
        if self.options.match == "number" and (number := answers.as_number(result)) is not None:
            return str(number)
        return answers.plain(result)

    async def grade(self, result: str | None, answer: Key, ctx: Context) -> Grade | bool | None:
        if result is None:
            return None
        if answer.match == "grader":
            return await self.ask_grader(result, answer, ctx)
        if answer.match == "math":
            return await grade_math(result, answer.answer, ctx)
        if answer.match == "number":
            return answers.same_number(result, answer.answer)
        return answers.plain(result) == answers.plain(answer.answer)

    async def ask_grader(self, reply: str, key: Key, ctx: Context) -> Grade:
        prompt = grading_prompt(reply, key, prompts.RULES)
        mark = (await ctx.ask("mark", prompt, model="grader", output=Mark)).parsed
        # Reports print reasons, and a grader's reasons quote the question.
        return Grade(float(mark.correct), reason=None if self.is_withheld else mark.reasons)

    def sum_up(self, tasks: Sequence[TaskResult]) -> Totals:
        match = self.options.match
        return Totals({"match": match}, [f"Answers were compared with --match {match}."])

    def describe(
        self, task: Task[Any, Any], saved: Submission, result: TaskResult
    ) -> list[Section]:
        if self.is_withheld and not self.options.reveal_questions:
            return [Section("Task", [Passage("Withheld", WITHHELD)])]
        return super().describe(task, saved, result)


@cache
def _say_match(table: Path, match: Match) -> None:
    """Name the chosen match once, however many runs use the table."""
    say(f"{table.name}: chose --match {match} from the answers.")


def grading_prompt(reply: str, key: Key, rules: str) -> str:
    return prompts.GRADING.format(question=key.question, key=key.answer, reply=reply, rules=rules)


def _check_not_mixed(rows: Sequence[Row]) -> None:
    """Refuse to guess `text` where a few odd answers may be mistakes among numbers or letters."""
    for kind, fits in (("numbers", answers.is_number), ("letters", answers.is_letter)):
        odd = [row for row in rows if not fits(row.answer)]
        usual = len(rows) - len(odd)
        if odd and usual >= len(odd):
            raise ProctorError(
                f"{odd[0].place}: the answer is {clip(odd[0].answer, 40)!r}, but {usual:,} of "
                f"{len(rows):,} are {kind}. Correct or delete the row, or give --match text."
            )


def _check_answer(row: Row, match: Match) -> None:
    """Refuse an answer that no reply could match."""
    if match == "number" and answers.as_number(row.answer) is None:
        wanted = "a number"
    elif match == "choice" and row.answer.upper() not in list(LETTERS):
        wanted = "a letter"
    else:
        return
    raise ProctorError(
        f"{row.place}: the answer {clip(row.answer, 40)!r} is not {wanted}. "
        "Correct it, or choose another --match."
    )
