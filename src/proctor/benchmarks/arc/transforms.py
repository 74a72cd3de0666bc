"""Asks for `transform(grid)`, tries it on a puzzle, and says where it went wrong.

Everything here is made from the puzzle alone, which has no test output in it.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from proctor.benchmarks.arc.dataset import Grid, Puzzle
from proctor.benchmarks.arc.submission import as_grid
from proctor.benchmarks.calls import allowance, call, shown
from proctor.benchmarks.code import AGAIN, NO_CODE, python_program
from proctor.core.cases import CaseResult, Program, Stage, Verdict
from proctor.core.hashing import digest
from proctor.core.replies import Message, Reply, as_messages
from proctor.judge.stage import clipped
from proctor.strategies.refine import Candidate, Refiner

FUNCTION = "transform"
SHOWN_FAILURES = 2

# Scores depend on the wording. Any change here makes a new experiment, and old folders refuse it.
PROMPT = """\
Each example below shows a grid before and after one hidden rule was applied to it. \
Work out that rule, and write it as a Python function `transform(grid)` that takes a list of rows \
and returns one. The standard library and NumPy are there to use.

=== Examples ===
{training_examples}=== It will also be run on ===
{test_input}

End your reply with the whole program in one ```python block.
"""


@dataclass(frozen=True)
class Grids:
    """The training pairs and then the test inputs, as cases. A test input accepts any grid."""

    puzzle: Puzzle
    seconds: float | None

    @cached_property
    def key(self) -> str:
        return digest([self.puzzle.train, self.puzzle.test_inputs, allowance(self.seconds).cpu])

    @property
    def cases(self) -> list[tuple[Grid, Grid | None]]:
        return [*self.puzzle.train, *((grid, None) for grid in self.puzzle.test_inputs)]

    def __len__(self) -> int:
        return len(self.cases)

    def judge(self, index: int, program: Program, stage: Stage) -> CaseResult:
        given, wanted = self.cases[index]
        result, value = call(stage, program, FUNCTION, [given], allowance(self.seconds))
        update: dict[str, Any] = {"output": "", "error": clipped(result.error, 1000)}
        if result.verdict is Verdict.ACCEPTED:
            if grid := as_grid(_rows(value)):
                update |= {"output": json.dumps(grid), "error": ""}
            else:
                update["message"] = f"It returned {clipped(shown(value), 300)}, which is no grid."
            if not grid or wanted not in (None, grid):
                update["verdict"] = Verdict.WRONG_ANSWER
        return result.model_copy(update=update)


def _rows(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    return [list(row) if isinstance(row, tuple) else row for row in value]


def grid_of(case: CaseResult) -> Grid:
    return json.loads(case.output) if case.output else []


@dataclass
class Transforms(Refiner):
    suite: Grids
    prompt: Callable[[], str] = str

    def opening(self) -> list[Message]:
        return as_messages(self.prompt())

    def extract(self, reply: Reply) -> Program | None:
        return python_program(reply.text, FUNCTION, cut_off=reply.ending == "truncated")

    def merit(self, candidate: Candidate) -> float:
        """Count the training pairs that a program fits. The share of right cells breaks a tie."""
        if not candidate.judgement:
            return -1
        train = self.suite.puzzle.train
        cases = zip(candidate.judgement.cases, train, strict=False)
        shares = [_agreement(grid_of(case), wanted) for case, (_, wanted) in cases]
        return shares.count(1) + sum(shares) / (len(train) + 1)

    def suffices(self, candidate: Candidate) -> bool:
        return bool(candidate.judgement and not candidate.judgement.first_failure)

    def feedback(self, candidate: Candidate) -> str:
        if not candidate.judgement:
            return NO_CODE
        examples = len(self.suite.puzzle.train)
        cases = [*enumerate(candidate.judgement.cases)]
        failed = [(n, case) for n, case in cases if case.verdict is not Verdict.ACCEPTED]
        fitted = examples - sum(n < examples for n, _ in failed)
        said = [f"Your program fits {fitted} of the {examples} examples."]
        for n, case in failed[:SHOWN_FAILURES]:
            where = f"example {n}" if n < examples else "a grid that it will also be run on"
            what = f"It returned\n{case.output}" if case.output else f"{case.message}\n{case.error}"
            wanted = self.suite.cases[n][1]
            instead = f"\nThe output should be\n{json.dumps(wanted)}" if case.output else ""
            said.append(f"It fails on {where}. {what.strip()}{instead}")
        return "\n\n".join([*said, AGAIN])

    def outputs(self, candidates: list[Candidate], pair: int) -> list[tuple[Grid, Candidate]]:
        """Return the distinct grids for one test input, from the best program down."""
        found: dict[str, tuple[Grid, Candidate]] = {}
        for candidate in sorted(candidates, key=self.merit, reverse=True):
            if candidate.judgement:
                case = candidate.judgement.cases[len(self.suite.puzzle.train) + pair]
                if case.output:
                    found.setdefault(case.output, (grid_of(case), candidate))
        return list(found.values())


def _agreement(grid: Grid, wanted: Grid) -> float:
    if [*map(len, grid)] != [*map(len, wanted)]:
        return 0.0
    rows = zip(grid, wanted, strict=True)
    same = [a == b for ours, theirs in rows for a, b in zip(ours, theirs, strict=True)]
    return sum(same) / len(same)
