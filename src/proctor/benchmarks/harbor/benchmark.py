"""Harbor's tasks. `solve` runs one trial to its verifier's end, and `grade` reads the reward."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from proctor.benchmarks.harbor.options import HarborOptions
from proctor.benchmarks.harbor.tasks import Folder, read_tasks
from proctor.core.benchmark import Eval
from proctor.core.cases import Toolchain
from proctor.core.context import Context
from proctor.core.errors import ProctorError, count, missing_extra
from proctor.core.exhibits import Exhibit, Passage, Section, transcripts
from proctor.core.files import Json
from proctor.core.record import Record, Submission
from proctor.core.results import Grade, TaskResult, Totals
from proctor.core.tasks import Dataset, Task, TaskList

ENDINGS = {
    "out_of_time": "ran out of the task's time",
    "out_of_budget": "reached --max-task-cost",
    "broke_verifier": "left work on which the verifier gives no reward",
}


class Harbor(Eval):
    """Harbor's tasks: an agent works in a container, and the task's tests give the reward."""

    name = "harbor"
    comparable = False
    Options = HarborOptions
    options: HarborOptions

    def open(self, path: Path) -> Dataset:
        return TaskList(path, read_tasks(path))

    def prepare(
        self, dataset: Dataset, ids: Sequence[str], toolchains: Mapping[str, Toolchain]
    ) -> None:
        if sys.version_info < (3, 12):
            raise ProctorError(
                "Harbor needs Python 3.12 or later, and this is 3.11. In the checkout, run `make "
                'arc3` and use .venv-arc3/bin/proctor, or `pip install ".[harbor]"` under a newer '
                "Python."
            )
        if not find_spec("harbor"):
            raise missing_extra("A task in Harbor's format", "harbor")
        from proctor.benchmarks.harbor.library import checks

        checks.check([dataset.load(task_id).problem.path for task_id in ids], self.options)

    async def solve(self, problem: Folder, ctx: Context) -> Any:
        return await ctx.step("trial", partial(self._run_trial, problem, ctx))

    async def _run_trial(self, problem: Folder, ctx: Context) -> Json:
        from proctor.benchmarks.harbor.library import trial

        return await trial.run(problem.path, self.options, ctx)

    async def grade(self, result: Any, answer: None, ctx: Context) -> Grade:
        rewards = result["rewards"]
        score = rewards.get("reward", sum(rewards.values()) / len(rewards))
        reason = ", ".join(f"{name} {value:g}" for name, value in rewards.items())
        if not 0 <= score <= 1:
            raise ProctorError(
                f"The task's tests gave {reason}, and a score must be from 0 to 1. Have them write "
                "a `reward` in that range, and add --update."
            )
        for ending in result["endings"]:
            reason += f". The agent {ENDINGS[ending]}"
        return Grade(score, reason=reason, detail={"endings": result["endings"]})

    def summarise(self, task: Task[Folder, None], record: Record, result: TaskResult) -> TaskResult:
        details = [made.detail for made in result.attempts if made.detail]
        endings = Counter(ending for detail in details for ending in detail["endings"])
        result.facts = {ending: endings[ending] for ending in ENDINGS}
        return result

    def sum_up(self, tasks: Sequence[TaskResult]) -> Totals:
        totals = {name: sum(task.facts.get(name, 0) for task in tasks) for name in ENDINGS}
        lines = [f"{count(n, 'attempt')} {ENDINGS[name]}." for name, n in totals.items() if n]
        return Totals({"endings": totals}, lines)

    def describe(
        self, task: Task[Folder, None], saved: Submission, result: TaskResult
    ) -> list[Section]:
        record = result.record or Record()
        sections = [Section("Task", [Passage("Instruction", task.problem.instruction)])]
        for made in result.all_attempts:
            exhibits: list[Exhibit] = []
            if trial := record.results.get(made.name):
                exhibits.append(Passage("Rewards", made.reason or str(trial["rewards"])))
                exhibits.append(Passage("Verifier's output", trial["verifier_output"], "code"))
            if exhibits := exhibits + transcripts(record, made.name, made.replaced):
                title = made.name.replace("/", " ").capitalize()
                sections.append(Section(title, exhibits, made.outcome, made.name))
        return sections
