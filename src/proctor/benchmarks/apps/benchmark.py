"""APPS: independent programs for each problem, each judged as it arrives."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from proctor.benchmarks.apps import metrics, prompts
from proctor.benchmarks.apps.dataset import (
    AppsDataset,
    AppsTask,
    Checkers,
    by_difficulty,
    is_apps,
    open_dataset,
)
from proctor.benchmarks.apps.describe import describe
from proctor.benchmarks.apps.judging import Programs, ProgramsWithTests
from proctor.benchmarks.apps.layout import AppsLayout, AppsSubmission
from proctor.benchmarks.apps.options import AppsOptions
from proctor.benchmarks.apps.prompts import Repair, examples
from proctor.benchmarks.apps.suite import AppsSuite
from proctor.benchmarks.options import read_template
from proctor.core.benchmark import Attempt, Bound, Context, Dataset, Eval, Totals
from proctor.core.cases import SCRIPT, Program, Suite, Toolchain
from proctor.core.errors import ProctorError
from proctor.core.exhibits import Section
from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.record import Record, Submission
from proctor.core.results import NOT_JUDGED, Grade, Outcome, TaskResult
from proctor.strategies.refine import Effort


class Apps(Eval):
    """The APPS benchmark. A subclass may override `open`, the suites and the prompt."""

    name = "apps"
    comparable = False
    prompt = prompts.PROMPT
    Options = AppsOptions
    options: AppsOptions

    def __init__(self, options: AppsOptions) -> None:
        super().__init__(options)
        self.layout = AppsLayout(self.attempts)
        self.checkers = Checkers(options.checkers)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return is_apps(path)

    @cached_property
    def template(self) -> str:
        path = self.options.prompt_template
        return read_template(path, prompts.FIELDS) if path else self.prompt

    @property
    def identity(self) -> Json:
        return {"prompt": digest(self.template)}

    @property
    def languages(self) -> Sequence[str]:
        return [SCRIPT]

    def open(self, path: Path) -> Dataset:
        dataset = open_dataset(path)
        self.checkers.match(dataset)
        return dataset

    def select(self, dataset: Dataset, ids: list[str]) -> list[str]:
        return by_difficulty(dataset, ids, self.options.difficulty)

    def prepare(
        self, dataset: Dataset, ids: Sequence[str], toolchains: Mapping[str, Toolchain]
    ) -> None:
        """Refuse data that has no APPS tests.

        Any JSONL file is taken for APPS, and one meant for a plug-in may have ids and questions
        too.
        """
        if self.source or type(self) is not Apps:
            return
        assert isinstance(dataset, AppsDataset)
        if not any(map(dataset.mentions_tests, dataset.ids)):
            raise ProctorError(
                f"No problem of {dataset.path} has `input_output`, so it is not APPS. Say what it "
                "is with --benchmark."
            )

    def hidden_suite(self, task: AppsTask) -> Suite:
        """Return the tests that decide the score."""
        checker = self.checkers.get(task.id)
        return AppsSuite(task.answer, task.problem.starter, checker, self.options.test_timeout)

    def public_suite(self, task: AppsTask) -> AppsSuite | None:
        """Return the tests that the model may be told about. Repair tries its programs on these."""
        tests, checker = examples(task.problem), self.checkers.get(task.id)
        return AppsSuite(tests, "", checker, self.options.test_timeout) if tests else None

    def attempts(self, task: AppsTask, record: Record) -> list[Attempt]:
        options, problem, attempts = self.options, task.problem, []
        hidden = self.hidden_suite(task)
        wanted = range(1, (options.samples or options.num_attempts or 1) + 1)
        for n in sorted({*wanted, *record.numbers("sample")}):
            effort = options.effort
            if effort.calls == 1:
                effort = Effort(*record.steps.get(f"sample/{n}/repair", ()))
            suite = self.public_suite(task) if effort.calls > 1 else None
            first = (n - 1) * effort.calls + 1
            repair = Repair(suite, effort, first, problem=problem, template=lambda: self.template)
            attempts.append(Attempt(f"sample/{n}", repair, hidden, part=n, counted=n in wanted))
        return attempts

    def bound(self, problem: Repair) -> Bound:
        return problem.bound

    async def solve(self, problem: Repair, ctx: Context) -> Program | None:
        return problem.best(await problem.run(ctx)).program

    async def grade(self, result: Json | None, answer: AppsSuite, ctx: Context) -> Grade:
        """Judge the program on the hidden tests. The judgement becomes the grade's detail."""
        if not answer:
            return Grade(0, reason=answer.tests.flaw)
        if not result:
            return Grade(0, Outcome.UNPARSED)
        judgement = await ctx.judge(Program(**result), answer)
        share = getattr(metrics.Graded.of(judgement), self.options.comparison)
        return Grade(share == 1, detail=judgement)

    def summarise(self, task: AppsTask, record: Record, result: TaskResult) -> TaskResult:
        unjudged = {Outcome.WRONG: "no_tests", Outcome.UNPARSED: "no_program"}
        row = metrics.Row(difficulty=task.problem.difficulty, tested=bool(self.hidden_suite(task)))
        for made in result.attempts:
            why = unjudged.get(
                made.outcome, "not_judged" if made.reason == NOT_JUDGED else "no_reply"
            )
            graded = metrics.Graded.of(made.detail) if made.detail else metrics.Graded(verdict=why)
            row.samples.append(graded)
        row.sandboxes = metrics.sandboxes(a.detail for a in result.all_attempts)
        for made in result.all_attempts:
            made.detail = None  # A run's judgements are too many to hold.
        result.facts = row.model_dump()
        return result

    def sum_up(self, tasks: Sequence[TaskResult]) -> Totals:
        rows = [metrics.Row.model_validate(task.facts) for task in tasks]
        return Totals(metrics.extended(rows, self.options.comparison), [*metrics.table(rows)])

    def predictions(self, path: Path | None, data: Path | None) -> Programs:
        return (Programs if data else ProgramsWithTests)(self, path, data)

    def describe(self, task: AppsTask, saved: Submission, result: TaskResult) -> list[Section]:
        return describe(task, AppsSubmission.read(saved), result)
