"""Calls a function of a Python program in the sandbox, and brings its result out."""

import json
import reprlib
from collections.abc import Sequence
from typing import Any

from proctor.core.cases import Allowance, CaseResult, Program, Stage, Verdict
from proctor.judge.inside.values import decode, encode

SECONDS = 4.0
_METHOD = "\nmethod"


def allowance(seconds: float | None) -> Allowance:
    """Return the limits for one test of a Python program."""
    seconds = seconds or SECONDS
    return Allowance(cpu=seconds, wall=2 * seconds + 1)


def call(
    stage: Stage, program: Program, function: str, arguments: Sequence[Any], allowance: Allowance
) -> tuple[CaseResult, Any]:
    """Return the run's result and the function's value, which is None unless it was accepted."""
    given = json.dumps(encode(list(arguments))).encode()
    result = stage.run(program, given, allowance, [function])
    if result.verdict is not Verdict.ACCEPTED:
        return result, None
    try:
        return result, decode(json.loads(result.output.removesuffix(_METHOD)))
    except (ValueError, TypeError, RecursionError):
        failure = {"verdict": Verdict.RUNTIME_ERROR, "message": "It gave no value back."}
        return result.model_copy(update=failure), None


def was_method(result: CaseResult) -> bool:
    """Tell whether an accepted `call` found its function on the program's class `Solution`."""
    return result.output.endswith(_METHOD)


class _Shown(reprlib.Repr):
    def __init__(self) -> None:
        super().__init__()
        self.maxlist = self.maxtuple = self.maxdict = 60
        self.maxstring = self.maxlong = 300
        self.maxlevel = 3

    def repr_int(self, x: int, level: int) -> str:
        return super().repr_int(x, level) if x.bit_length() < 2000 else "<a very long integer>"


shown = _Shown().repr
"""Returns a value's `repr`, cut short if it is long."""
