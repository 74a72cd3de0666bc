"""The evaluator in a training loop, and the reward functions."""

import asyncio
import json
import pickle
import runpy
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from proctor import reward
from proctor.apps.evaluator import APPsEvaluator
from proctor.benchmarks.coding import compare
from proctor.core.cases import JudgeFault
from proctor.core.errors import ProctorError
from proctor.judge import warm
from proctor.judge.native import NativeBox
from tests.support import needs_sandbox

pytestmark = [pytest.mark.grid, needs_sandbox]

TESTS = {"inputs": ["1", "2"], "outputs": ["1", "2"]}
ECHO = "print(input())"
REPLY = f"<think>\n```python\nprint(input() * 2)\n```\n</think>So:\n```python\n{ECHO}\n```"


def passes(number, **options):
    item = {"pred": ECHO, "test_cases": {"inputs": [number], "outputs": [number]}}
    return APPsEvaluator(**options)([item], 1)[0][0]["res"]


@pytest.fixture
def boxes(monkeypatch):
    """Each sandbox that is opened, after the one that finds which kind works."""
    opened, start = [], NativeBox.__init__

    def noted(box, *arguments):
        start(box, *arguments)
        opened.append(box)

    passes(0)
    warm.close()
    monkeypatch.setattr(NativeBox, "__init__", noted)
    return opened


def test_threads_share_one_sandbox_until_it_is_closed(boxes):
    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(passes, range(12)))
    assert passes(1) and [box._process.poll() for box in boxes] == [None]
    warm.close()
    assert boxes[0]._process.poll() == 0 and passes(1)


def test_a_sandbox_that_died_while_idle_is_replaced(boxes):
    assert passes(1)
    boxes[0].interrupt()
    boxes[0]._process.wait()
    assert passes(2) and len(boxes) == 2


FORKS = """
import multiprocessing, os, pathlib, sys
from proctor.apps import APPsEvaluator

def passes(n):
    item = {"pred": "print(input())", "test_cases": {"inputs": [n], "outputs": [n]}}
    return APPsEvaluator(sandbox=sys.argv[1])([item])[0][0]["res"]

assert passes(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert all(pool.map(passes, range(6)))
if not (pid := os.fork()):
    sys.exit(not passes(1))
assert os.waitpid(pid, 0)[1] == 0 and passes(2)
for file in pathlib.Path("/proc/self/task").glob("*/children"):
    print(file.read_text())
"""


@pytest.mark.parametrize("sandbox", ["auto", "none"])
def test_forks_get_their_own_sandboxes_and_none_outlives_the_process(work, sandbox):
    process = work.spawn(sandbox, program=("-c", FORKS))
    said = process.communicate(timeout=50)[0]
    assert process.returncode == 0 and said.split(), said
    assert not [pid for pid in map(int, said.split()) if Path(f"/proc/{pid}").exists()]


def test_cancelling_the_async_form_ends_the_program(boxes):
    async def main():
        evaluator = APPsEvaluator(test_timeout=600)
        done, _ = await evaluator.acall([{"pred": ECHO, "test_cases": TESTS}])
        assert done[0]["res"] is True
        with pytest.raises(TimeoutError):
            sleeper = {"pred": "time.sleep(600)", "test_cases": TESTS}
            await asyncio.wait_for(evaluator.acall([sleeper]), 0.3)

    asyncio.run(main())
    assert boxes[0]._process.wait(30) is not None


def test_the_evaluator_stops_early_and_names_bad_tests():
    item = {"pred": "print(2)", "test_cases": TESTS}
    assert APPsEvaluator()([item])[0][0]["full_res"] == [False, True]
    assert APPsEvaluator(stop_at_failure=True)([item])[0][0]["full_res"] == [False, False]
    item["pred"] = "time.sleep(3)"
    assert APPsEvaluator(time_budget=0.1)([item])[0][0]["full_res"] == [-1, -1]
    with pytest.raises(ProctorError, match="time_budget cannot be 0"):
        APPsEvaluator(time_budget=0)
    with pytest.raises(ProctorError, match=r"predictions\[0\].*test 1 cannot be read"):
        APPsEvaluator()([item | {"test_cases": {"inputs": [{}], "outputs": [""]}}])
    with pytest.warns(UserWarning, match="fewer outputs"):
        APPsEvaluator()([item | {"test_cases": {"inputs": ["1"], "outputs": []}}])


def test_verl_loads_the_file_and_gives_the_whole_reply():
    score = runpy.run_path(reward.__file__)["compute_score"]
    given = {"data_source": "apps", "ground_truth": json.dumps(TESTS), "extra_info": {}}
    replies = (REPLY, "print(1)", "I cannot do it.")
    assert [score(solution_str=reply, **given) for reply in replies] == [1.0, 0.0, 0.0]
    called = {"fn_name": "add", "inputs": ["1\n2"], "outputs": ["3"]}
    assert score("", "class Solution:\n    def add(self, a, b): return a + b", called) == 1.0


def test_partial_credit_looks_at_every_test():
    tests = {"inputs": [*range(40)], "outputs": [*range(10), *[0] * 29, 39]}
    assert reward.compute_partial_score("", REPLY, tests) == 11 / 40
    for reply in ("```python\nprint(input(\n```", "```python\n1 / int(input() * 0)\n```", ""):
        assert reward.compute_partial_score("", reply, TESTS) == 0


def test_trl_gives_text_or_messages():
    parts = [{"role": "assistant", "content": [{"type": "text", "text": REPLY}]}]
    messages = [{"role": "assistant", "content": "print(1)"}, {"role": "tool", "content": REPLY}]
    batch = {"completions": [REPLY, parts, messages], "prompts": [""] * 3, "tests": [TESTS] * 3}
    assert pickle.loads(pickle.dumps(reward.code_reward))(**batch) == [1.0, 1.0, 0.0]
    assert asyncio.run(reward.partial_code_reward.acall(**batch)) == [1.0, 1.0, 0.5]
    assert reward.Reward(column="mine")([REPLY], mine=[TESTS]) == [1.0]
    with pytest.raises(ProctorError, match=r"Reward\(column=NAME\)"):
        reward.code_reward([REPLY], mine=[TESTS])
    with pytest.raises(ProctorError, match="no problem ids"):
        reward.Reward(checkers=".")


def test_a_fault_or_a_row_without_tests_is_never_a_reward(monkeypatch):
    with pytest.raises(ProctorError, match="ground_truth: the problem has no tests"):
        reward.compute_score("", REPLY, "")

    def broken(*_):
        raise JudgeFault("The sandbox failed.")

    assert reward.compute_score("", REPLY, TESTS) == 1
    with monkeypatch.context() as patch:
        patch.setattr(NativeBox, "run", broken)
        with pytest.raises(ProctorError, match="The sandbox failed"):
            reward.compute_score("", REPLY, TESTS)
    assert reward.compute_score("", REPLY, TESTS) == 1


@pytest.mark.parametrize("gap", [" ", "\n"])
def test_a_huge_output_is_never_split_whole(gap):
    output = f"12{gap}" * 400_000
    tracemalloc.start()
    try:
        assert not compare.same_tokens(output, "12 13", real=False)
        assert not compare.legacy_same_text(output, "12 13")
        assert tracemalloc.get_traced_memory()[1] < 4 * len(output)
    finally:
        tracemalloc.stop()
    assert compare.same_tokens(output, "12\t" * 400_000, real=False)
    assert not compare.same_tokens(output, output + "12", real=False)


def test_a_reward_with_options_takes_verls_further_keywords():
    tests = {"inputs": [""], "outputs": ["3"]}
    score = reward.Reward(time_budget=20).compute_score
    assert score("apps", "```python\nprint(3)\n```", tests, extra_info={}, tokenizer=None) == 1


def test_the_problem_decides_whether_a_value_is_wrapped():
    tests = {"fn_name": "times", "inputs": [[2, 4]], "outputs": [[8]]}
    method = "class Solution:\n    def times(self, a, b): return "
    replies = [method + "a * b", method + "[a * b]"]
    assert reward.code_reward(replies, tests=[tests] * 2) == [1, 0]
    assert reward.code_reward(replies, tests=[tests] * 2, starter_code=[method] * 2) == [0, 1]
    assert reward.compute_score("", replies[1], tests, {"starter_code": method}) == 1


@pytest.mark.parametrize("metadata", [{"func_name": "negate"}, '{"func_name": "negate"}'])
def test_a_function_may_be_named_in_each_tests_metadata(metadata):
    tests = [{"input": "3", "output": "-3", "testtype": "functional", "metadata": metadata}]
    replies = [f"class Solution:\n    def negate(self, n): return {value}" for value in ("-n", "n")]
    assert reward.code_reward(replies, tests=[tests] * 2) == [1, 0]
    printed = [{"input": "3", "output": "3", "testtype": "stdin", "metadata": {"func_name": None}}]
    assert reward.compute_score("", REPLY, printed) == 1


@pytest.mark.parametrize(
    ("tests", "rewards"),
    [
        ({"inputs": [""], "outputs": ["NO"]}, [1, 0, 0]),
        ([{"input": "", "output": "NO", "type": "stdin_stdout"}], [1, 0, 0]),
        ([{"input": "", "output": "NO", "testtype": "stdin"}], [0, 1, 0]),
        ({"input": [""], "output": ["NO"]}, [0, 0, 1]),
    ],
)
def test_tests_are_judged_by_the_rules_of_their_dataset(tests, rewards):
    replies = ["def solve(): print('NO')", "print(inf and 'NO')", "print('No')"]
    assert reward.code_reward(replies, tests=[tests] * 3) == rewards
    assert reward.Reward(comparison="strict")(replies, tests=[tests] * 3) == [1, 0, 0]


def test_a_program_that_a_group_repeats_is_judged_once_for_each_problem(monkeypatch):
    passes(0)
    steps = []
    run = NativeBox.run
    monkeypatch.setattr(NativeBox, "run", lambda box, step: steps.append(step) or run(box, step))
    half = {"inputs": ["7001", "7002"], "outputs": ["7001", "0"]}
    whole = half | {"outputs": half["inputs"]}
    replies = [REPLY, f"```python\n{ECHO}\n```", "No idea.", REPLY, REPLY]
    column = [json.dumps(half), half, half, whole, json.dumps(half)]
    assert reward.partial_code_reward(replies, test_cases=column) == [0.5, 0.5, 0, 1, 0.5]
    assert sum(step.given.startswith(b"700") for step in steps) == 4
