"""Runs one APPS test, and judges that one execution by both comparisons."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from proctor.benchmarks.apps import compare, difference
from proctor.benchmarks.apps.tests import Tests
from proctor.benchmarks.calls import allowance, call, shown, was_method
from proctor.core.cases import Allowance, CaseResult, JudgeFault, Judgement, Program, Stage, Verdict
from proctor.core.errors import clip
from proctor.core.hashing import digest
from proctor.judge.inside.statuses import NO_LOAD, RAISED
from proctor.judge.stage import clipped
from proctor.judge.stopping import Stopping

RULES = 1
"""Raise this when a change here or in the judge could change a verdict, so that none is reused."""
KEPT = 600
"""How many characters of a failed test's output are kept."""

Code = bool | Literal[-1, -2]
"""The reference judge's codes: passed, wrong, -1 for a crash or timeout, -2 for did not load."""


@dataclass(frozen=True)
class AppsSuite:
    tests: Tests
    starter: str | None = None
    """The problem's starter code, or None if that is unknown."""
    checker: Program | None = None
    seconds: float | None = None
    stop_at_failure: bool = False
    """Run no test after one that fails both comparisons. The rest count as failed."""
    budget: float | None = None
    """Seconds for all of a program's tests together."""

    @property
    def stopping(self) -> Stopping | None:
        if self.stop_at_failure or self.budget:
            return Stopping(_fails_both if self.stop_at_failure else None, self.budget)
        return None

    @property
    def limits(self) -> Allowance:
        return allowance(self.seconds)

    @cached_property
    def key(self) -> str:
        checker = self.checker and self.checker.source
        is_class = self.starter and _is_class(self.starter)
        rules = [RULES, self.tests.digest, is_class, checker, allowance(self.seconds).cpu]
        return digest([*rules, self.stop_at_failure, self.budget] if self.stopping else rules)

    def __len__(self) -> int:
        return len(self.tests.inputs)

    def judge(self, index: int, program: Program, stage: Stage) -> CaseResult:
        given, expected = self.tests.inputs[index], self.tests.outputs[index]
        lenient = None
        if function := self.tests.function:
            result, got = call(stage, program, function, given, self.limits)
            if result.verdict is Verdict.ACCEPTED:
                lenient = compare.legacy_same_value(got, expected)
            expected = expected[0] if self._is_wrapped(result) else expected
        else:
            result = stage.run(program, given.encode(errors="replace"), self.limits)
            got = result.output
            if result.verdict is Verdict.ACCEPTED or exited(result):
                lenient = compare.legacy_same_text(got, expected)
        update: dict[str, Any] = {"output": "", "error": ""}
        if result.verdict is not Verdict.ACCEPTED:
            update = {"output": clipped(got or "", KEPT), "error": clipped(result.error, KEPT)}
        elif not self._is_right(given, expected, got, stage):
            output = clipped(shown(got) if function else got, KEPT)
            update |= {"verdict": Verdict.WRONG_ANSWER, "output": output}
            if function or len(got) > KEPT:
                find = difference.in_values if function else difference.in_text
                update["facts"] = {"difference": found} if (found := find(got, expected)) else {}
        result = result.model_copy(update=update)
        if lenient is not None and lenient is not _code(result):
            return result.model_copy(update={"facts": result.facts | {"legacy": lenient}})
        return result

    def _is_wrapped(self, result: CaseResult) -> bool:
        """Tell whether each expected value is in a list of one, as in Codewars but not LeetCode."""
        is_class = was_method(result) if self.starter is None else _is_class(self.starter)
        return self._all_singletons and not (is_class or self.tests.bare)

    @cached_property
    def _all_singletons(self) -> bool:
        return all(isinstance(value, list) and len(value) == 1 for value in self.tests.outputs)

    @cached_property
    def _is_real(self) -> bool:
        return any(map(compare.has_decimals, self.tests.outputs))

    def _is_right(self, given: Any, expected: Any, got: Any, stage: Stage) -> bool:
        if self.checker:
            return _checked(self.checker, given, expected, got, stage)
        if self.tests.function:
            return compare.same_value(got, expected)
        return compare.same_tokens(got, expected, real=self._is_real)


def _is_class(starter: str) -> bool:
    """Tell whether starter code defines `Solution`. It is seldom whole enough to parse."""
    return bool(re.search(r"(?m)^[ \t]*class[ \t]+Solution\b", starter))


def _fails_both(case: CaseResult) -> bool:
    return case.verdict is not Verdict.ACCEPTED and case.facts.get("legacy") is not True


def exited(result: CaseResult) -> bool:
    """Tell whether the program called `exit` with a status, which the reference judge ignores."""
    by_choice = result.status > 0 and result.status != RAISED
    return result.verdict is Verdict.RUNTIME_ERROR and by_choice


def _checked(checker: Program, given: Any, expected: Any, got: Any, stage: Stage) -> bool:
    """Ask a checker whether `got` is right. It may crash on that, but must accept `expected`."""
    for answer, is_right in ((got, True), (expected, False)):  # The second tests the checker.
        result, verdict = call(stage, checker, "check", [given, expected, answer], allowance(30))
        if result.verdict is Verdict.ACCEPTED and verdict is True:
            return is_right
    said = result.error.strip().rpartition("\n")[2] or result.message or f"It gave {shown(verdict)}"
    raise JudgeFault(
        "The problem's checker does not return True for the expected answer. "
        f"{clip(said).rstrip('.')}. Mend its check(given, expected, got)."
    )


def _code(case: CaseResult) -> Code:
    if case.verdict in (Verdict.ACCEPTED, Verdict.WRONG_ANSWER):
        return case.verdict is Verdict.ACCEPTED
    return -2 if case.verdict is Verdict.COMPILE_ERROR or case.status == NO_LOAD else -1


def codes(judgement: Judgement, comparison: str) -> list[Code]:
    if comparison == "legacy":
        return [case.facts.get("legacy", _code(case)) for case in judgement.cases]
    return [_code(case) for case in judgement.cases]
