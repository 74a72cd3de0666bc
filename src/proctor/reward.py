"""Rewards for reinforcement learning on code, as verl and TRL call them. See docs/rewards.md."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from proctor.apps.evaluator import APPsEvaluator
from proctor.benchmarks.code import python_program
from proctor.benchmarks.coding.batch import starter_of
from proctor.benchmarks.coding.suite import CodeSuite
from proctor.benchmarks.coding.tests import Tests, read_tests
from proctor.benchmarks.contests.suite import CodeContestsSuite, LiveSuite
from proctor.core.errors import ProctorError
from proctor.core.files import Json

__all__ = ["Reward", "code_reward", "compute_partial_score", "compute_score", "partial_code_reward"]

COLUMNS = ("test_cases", "input_output", "verification_info", "tests", "ground_truth")
"""The names under which a TRL dataset's tests are looked for, in order."""


class _ByOrigin(APPsEvaluator):
    """Judges tests by the rules of the dataset that their shape shows, or else by APPS's."""

    def _rules_for(self, tests: Tests) -> type[CodeSuite]:
        if tests.origin == "livecodebench":
            return LiveSuite
        if tests.origin == "codecontests":
            return CodeContestsSuite
        return super()._rules_for(tests)


class Reward:
    """A reward function for TRL, with `compute_score` for verl.

    A reply gets 1 if its program passes every test, and otherwise 0. With `partial`, it gets its
    share of all the tests. `column` names the dataset's column of tests, and `options` are passed
    to APPsEvaluator.
    """

    def __init__(self, *, partial: bool = False, column: str | None = None, **options: Any) -> None:
        if partial and options.get("stop_at_failure"):
            raise ProctorError("Partial credit needs every test. Leave out stop_at_failure.")
        if options.get("checkers"):
            raise ProctorError("A reward has no problem ids to find checkers by. Leave them out.")
        # TRL logs the reward under this name.
        self.__name__ = "partial_code_reward" if partial else "code_reward"
        self._partial = partial
        self._columns = (column,) if column else COLUMNS
        options.setdefault("stop_at_failure", not partial)
        # A `comparison` is one of APPS's two, so it asks for APPS's rules.
        evaluator = APPsEvaluator if "comparison" in options else _ByOrigin
        self._evaluator = evaluator(**options)

    def __call__(self, completions: Sequence[Any], **columns: Any) -> list[float]:
        items = self._items(completions, columns)
        self._evaluator(_distinct(items))
        return self._rewards(items)

    async def acall(self, completions: Sequence[Any], **columns: Any) -> list[float]:
        """Do the same as a call, without blocking the event loop."""
        items = await asyncio.to_thread(self._items, completions, columns)
        await self._evaluator.acall(_distinct(items))
        return self._rewards(items)

    def compute_score(
        self,
        data_source: Any,
        solution_str: str,
        ground_truth: Any,
        extra_info: Any = None,
        **_: Any,
    ) -> float:
        item = _item(solution_str, _tests(ground_truth, "ground_truth"))
        if isinstance(extra_info, Mapping):
            item["starter_code"] = extra_info.get("starter_code")
        return self._rewards(self._evaluator([item])[0])[0]

    def _items(self, completions: Sequence[Any], columns: Json) -> list[Json]:
        """Make the evaluator's items. Completions with one program and problem share an item."""
        name = next((name for name in self._columns if name in columns), None)
        if not name:
            raise ProctorError(
                f"The dataset has no column {' or '.join(self._columns)}. "
                "Name the one with the tests: Reward(column=NAME)."
            )
        if len(columns[name]) != len(completions):
            raise ProctorError(f"`{name}` should hold one set of tests for each completion.")
        pairs = zip(completions, _column_of_tests(columns[name], name), strict=True)
        items = [_item(reply, tests) for reply, tests in pairs]
        for item, starter in zip(items, columns.get("starter_code", ()), strict=False):
            item["starter_code"] = starter
        first: dict[object, Json] = {}
        return [first.setdefault(_identity(item), item) for item in items]

    def _rewards(self, items: list[Json]) -> list[float]:
        if not self._partial:
            return [float(item["res"]) for item in items]
        return [item["full_res"].count(True) / len(item["full_res"]) for item in items]


def _column_of_tests(column: Iterable[Any], name: str) -> Iterator[Tests]:
    """Read each row's tests. A trainer repeats a row for each sample, and it is read only once."""
    known: dict[str | int, Tests] = {}
    rows = list(column)  # Each must stay alive, so that no other gets its id.
    for number, row in enumerate(rows):
        key = row if isinstance(row, str) else id(row)
        if key not in known:
            known[key] = _tests(row, f"{name}[{number}]")
        yield known[key]


def _tests(given: Any, place: str) -> Tests:
    tests = read_tests(given, place)
    if tests.flaw:
        raise ProctorError(f"{place}: {tests.flaw}. Mend the row, or drop it from the dataset.")
    return tests


def _item(reply: Any, tests: Tests) -> Json:
    program = python_program(_text(reply), tests.function)
    return {"pred": program and program.source, "test_cases": tests}


def _identity(item: Json) -> object:
    tests: Tests = item["test_cases"]
    return item["pred"], tests.digest, tests.origin, starter_of(item)


def _distinct(items: list[Json]) -> list[Json]:
    return list({id(item): item for item in items}.values())


def _text(completion: Any) -> str:
    """Return a completion's text. In a conversation, that is the assistant's last message."""
    if isinstance(completion, str):
        return completion
    if not (isinstance(completion, list) and all(isinstance(m, dict) for m in completion)):
        kind = type(completion).__name__
        raise ProctorError(f"A completion should be text or a list of messages, not a {kind}.")
    said = [m.get("content") for m in completion if m.get("role", "assistant") == "assistant"]
    content = (said[-1] if said else None) or ""
    return content if isinstance(content, str) else "".join(p.get("text") or "" for p in content)


code_reward = Reward()
partial_code_reward = Reward(partial=True)


def compute_score(
    data_source: Any, solution_str: str, ground_truth: Any, extra_info: Any = None, **_: Any
) -> float:
    """Return 1 if the reply's program passes every test, or else 0. verl calls this."""
    return code_reward.compute_score(data_source, solution_str, ground_truth, extra_info)


def compute_partial_score(
    data_source: Any, solution_str: str, ground_truth: Any, extra_info: Any = None, **_: Any
) -> float:
    """Return the share of all tests that the reply's program passes. verl calls this."""
    return partial_code_reward.compute_score(data_source, solution_str, ground_truth, extra_info)
