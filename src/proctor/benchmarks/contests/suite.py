"""Where LiveCodeBench and CodeContests judge a test differently from APPS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from proctor.benchmarks.apps.suite import AppsSuite, exited
from proctor.core.cases import Allowance, CaseResult, Program, Stage, Streams, Verdict
from proctor.core.hashing import digest

_MODULES = (
    "string,re,datetime,collections,heapq,bisect,copy,math,random,statistics,itertools,functools,"
    "operator,io,sys,json"
)
_STARRED = [f"from {name} import *" for name in (*_MODULES.split(","), "builtins", "typing")]
PRELUDE = f"exec('{'; '.join(_STARRED)}; import {_MODULES}', globals())"
"""Imports the names that LiveCodeBench gives a program. `exec` works even inside wrapped code."""
_TO_BUILTINS = "; {0!r} in globals() and setattr(__builtins__, {0!r}, globals().pop({0!r}))"
"""Moves an import that has the tested function's name, such as `operator.add`, to the builtins.

The program can still use it, but the judge never calls it in place of the program's own function.
"""


@dataclass(frozen=True)
class LiveSuite(AppsSuite):
    """LiveCodeBench's rules. It has one comparison, so `legacy` is the same as `strict`."""

    @property
    def prelude(self) -> str:
        function = self.tests.function
        return f"{PRELUDE}{_TO_BUILTINS.format(function) if function else ''}\n"

    @cached_property
    def key(self) -> str:
        return digest(["livecodebench", self.prelude, super().key])

    def judge(self, index: int, program: Program, stage: Stage) -> CaseResult:
        if not self.tests.function:
            stage = _IgnoringExit(stage)
        result = super().judge(index, Program(source=self.prelude + program.source), stage)
        facts = {name: fact for name, fact in result.facts.items() if name != "legacy"}
        return result.model_copy(update={"facts": facts})

    def _is_right(self, given: Any, expected: Any, got: Any, stage: Stage) -> bool:
        if self.checker:
            return super()._is_right(given, expected, got, stage)
        if self.tests.function:
            return bool((list(got) if isinstance(got, tuple) else got) == expected)
        return same_lines(got, expected)


def same_lines(output: str, expected: str) -> bool:
    """Compare line by line, as stripped text or as lists of exact decimals."""
    output, expected = output.strip(), expected.strip()
    if output.count("\n") != expected.count("\n"):
        return False
    pairs = zip(output.split("\n"), expected.split("\n"), strict=True)
    return all(got.strip() == wanted.strip() or _same_numbers(got, wanted) for got, wanted in pairs)


def _same_numbers(line: str, expected: str) -> bool:
    wanted = expected.split()
    got = line.split(maxsplit=len(wanted))  # So that a flood of tokens is never split up.
    try:
        return all(Decimal(a) == Decimal(b) for a, b in zip(got, wanted, strict=True))
    except (ArithmeticError, ValueError):
        return False


@dataclass(frozen=True)
class _IgnoringExit:
    """A stage on which a program that calls `exit(1)` is judged by what it printed."""

    stage: Stage

    def run(
        self,
        program: Program,
        given: bytes | Streams,
        allowance: Allowance,
        arguments: Sequence[str] = (),
    ) -> CaseResult:
        result = self.stage.run(program, given, allowance, arguments)
        if exited(result):
            return result.model_copy(update={"verdict": Verdict.ACCEPTED, "message": ""})
        return result


@dataclass(frozen=True)
class LimitedSuite(AppsSuite):
    """APPS's rules, with a problem's own limit on memory."""

    memory: int = Allowance.memory

    @cached_property
    def key(self) -> str:
        return digest([self.memory, super().key])

    @property
    def limits(self) -> Allowance:
        return replace(super().limits, memory=self.memory)
