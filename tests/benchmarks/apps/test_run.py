import json
import re
import threading

import pytest

from proctor.core.cases import JudgeFault
from proctor.judge import survey
from proctor.judge.local import LocalWorkers
from tests.fake import Act, error
from tests.support import APPS, PRICE, SAMPLES, coded, finish, needs_sandbox

pytestmark = needs_sandbox

STATEMENT = "Double it.\n\n-----Example-----\nInput\n2\n\nOutput\n4\n"
HIDDEN = {"inputs": ["1234501\n", "7\n"], "outputs": ["2469002\n", "14\n"]}
RIGHT, WRONG = coded("print(int(input()) * 2)"), coded("print(int(input()) + 7)")


@pytest.fixture
def doubling(work):
    row = {"id": 0, "question": STATEMENT, "input_output": json.dumps(HIDDEN)}
    return ("--data_dir", work.write("set.jsonl", row))


def test_the_samples_and_their_replayed_replies(work):
    assert work.run("--data_dir", APPS, "--samples", 2, config="replayed-apps").code == 0
    results = work.score()
    assert (results["pass@1"], results["pass@2"], results["legacy"]["pass@1"]) == (0.5, 1, 0.625)
    assert (results["acc"], results["pass@k"], results["total_introductory"]) == (1, 1, 2)
    assert results["verdicts"] == {
        "accepted": 4,
        "wrong_answer": 2,
        "runtime_error": 1,
        "no_program": 1,
    }
    assert results["accuracy"] == 0.5 and work.score("--comparison", "legacy")["accuracy"] == 0.625
    assert results["sandboxes"][0] in survey.NATIVE
    assert work.score("--difficulty", "Interview")["total_tasks"] == 1


def test_it_sits_in_a_matrix_with_arc(work):
    datasets = (f"apps/test={APPS}", f"arc={SAMPLES}")
    command = ("run", "--configs", "fake", "--datasets", *datasets, "--limit", 1, "--samples", 3)
    assert finish(work.fork(*command)).code == 0
    assert len(work.fake.requests) == 3 + 2
    assert len(json.loads((work.out / "fake/apps/test/0000.json").read_text())["samples"]) == 3


def test_more_samples_buy_only_the_new_ones(work, doubling):
    work.fake.plays(RIGHT, WRONG)
    work.run(*doubling)
    work.run(*doubling, "--samples", 3)
    results = work.score()
    assert len(work.fake.requests) == 3 and results["total_cost"] == pytest.approx(3 * PRICE)
    assert results["pass@1"] == pytest.approx(1 / 3)
    assert results["test_case_average"] == pytest.approx(2 / 3)


def test_fewer_samples_buy_none_of_those_left_unfinished(work, doubling):
    work.fake.plays(*[error(500)] * 3, RIGHT)
    work.run(*doubling, "--samples", 3, "--retry_attempts", 1)
    assert work.run(*doubling).code == 0 and len(work.fake.requests) == 3 + 1


def test_other_jsonl_is_not_asked_as_apps(work):
    result = work.run("--data_dir", work.write("sums.jsonl", {"id": 1, "question": "1 + 1?"}))
    assert result.code == 1 and "--benchmark" in result.err and not work.fake.requests
    assert "data fetch apps" in work.run("--data_dir", "data/apps/test.jsonl").err


def test_a_repaired_sample_is_scored_without_its_template_or_manifest(work, doubling):
    work.fake.plays(WRONG, RIGHT)
    template = work.write("mine.txt", "{question} {interface}")
    work.run(*doubling, "--n_self_refine", 2, "--prompt-template", template)
    template.unlink()
    assert work.score()["accuracy"] == 1
    saved = work.submission("0000")
    work.out = work.write("copy/0000.json", saved).parent
    assert work.score(*doubling)["accuracy"] == 1 and work.submission("0000") == saved


def test_an_outage_is_no_wrong_answer(work, doubling):
    work.fake.plays(RIGHT, error(500))
    assert work.run(*doubling, "--samples", 2, "--retry_attempts", 1).code == 1
    outcomes = work.score()["outcomes"]["attempts"]
    assert (outcomes["solved"], outcomes["errored"], outcomes["wrong"]) == (1, 1, 0)


def test_the_scorer_judges_what_a_fault_left_and_only_once(work, doubling, monkeypatch):
    async def broken(*arguments):
        raise JudgeFault("It broke.")

    work.fake.plays(RIGHT)
    with monkeypatch.context() as patch:
        patch.setattr(LocalWorkers, "run", broken)
        assert work.run(*doubling).code == 1
        results = work.score()
        assert results["outcomes"]["tasks"]["errored"] == 1 and results["printed"].code == 1
    assert work.score()["accuracy"] == 1
    monkeypatch.setattr(LocalWorkers, "run", broken)
    assert work.score()["accuracy"] == 1
    assert "It broke." in work.score("--rejudge")["printed"].err
    assert work.run(*doubling).code == 0 and len(work.fake.requests) == 1


def test_changed_tests_or_a_checker_renew_the_verdicts(work, doubling):
    work.fake.plays(WRONG)
    work.run(*doubling)
    work.write("checkers/0.py", "def check(given, expected, got): return got.strip().isdigit()")
    assert work.score()["accuracy"] == 0
    assert work.score("--checkers", "checkers")["accuracy"] == 1
    assert "100.0%" in work.proctor("status").out
    work.write("checkers/9.py", "")
    assert "0009" in work.proctor("score", "--submission_dir", work.out).err


def test_a_problem_with_no_tests_is_never_a_pass(work):
    work.fake.plays(RIGHT)
    row = {"id": 0, "question": STATEMENT, "input_output": '{"inputs": [], "outputs": []}'}
    assert work.run("--data_dir", work.write("set.jsonl", row)).code == 0
    results = work.score()
    assert (results["accuracy"], results["acc"], results["untested"]) == (0, 0, 1)


def test_no_sandbox_means_no_spending(work, doubling, monkeypatch):
    monkeypatch.setattr(survey, "trouble", lambda name: "It is missing")
    result = work.run(*doubling)
    assert result.code == 1 and "--sandbox none" in result.err and not work.fake.requests


def test_repair_hears_of_the_examples_and_never_of_hidden_tests(work, doubling):
    squares = coded("print(int(input()) ** 2)")  # Right on the example alone.
    work.fake.plays(Act(text="No idea."), WRONG, squares, RIGHT)
    assert work.run(*doubling, "--n_self_refine", 9).code == 0
    sent = [json.dumps(seen.body) for seen in work.fake.requests]
    assert len(sent) == 3 and "no program" in sent[1] and "It gave:\\n```\\n9" in sent[2]
    assert not any(secret in body for body in sent for secret in ("1234501", "2469002"))
    results = work.score()
    assert results["accuracy"] == 0 and results["total_cost"] == pytest.approx(3 * PRICE)


def test_the_program_that_is_shown_is_the_best_version_and_not_the_last(work, doubling):
    work.fake.plays(WRONG, Act(text="No idea."))
    work.run(*doubling, "--n_self_refine", 2)
    [task] = json.loads(work.proctor("show", work.out, "--json").out)["tasks"]
    [attempt] = task["attempts"]
    assert (attempt["answer"]["source"], attempt["reply"]) == (
        "print(int(input()) + 7)",
        "No idea.",
    )
    assert re.search(r"Program\s+print\(int\(input", work.proctor("show", work.out).out)


def test_no_expected_output_is_in_the_programs_process(work, doubling):
    dump = """
import ctypes, re
wanted = re.compile(b"246" + b"9{1}002")
for line in open("/proc/self/maps"):
    span, mode = line.split()[:2]
    start, end = (int(edge, 16) for edge in span.split("-"))
    if mode.startswith("rw"):
        assert not wanted.search(ctypes.string_at(start, end - start))
print("clean", input())
"""
    if survey.trouble("bubblewrap"):
        pytest.skip("the program reads /proc, which it has under bubblewrap alone")
    work.fake.plays(coded(dump))
    work.run(*doubling)
    cases = work.submission("0000")["samples"]["1"]["judgement"]["cases"]
    assert [case["output"] for case in cases] == ["clean 1234501\n", "clean 7\n"]


def test_a_kill_during_repair_buys_nothing_twice(work, doubling):
    held = Act(hold=threading.Event())
    work.fake.plays(WRONG, coded("print(input())"), WRONG, held, RIGHT)
    command = (
        "run",
        "--config",
        "fake",
        *doubling,
        "--n_repeated_sampling",
        2,
        "--n_self_refine",
        4,
    )
    process = work.fork(*command)
    work.fake.wait_for(lambda: len(work.fake.requests) == 4)
    process.kill()
    process.wait()
    assert work.proctor(*command).code == 0
    assert len(work.fake.requests) == 5
    assert work.fake.requests[4].body == work.fake.requests[3].body
    results = work.score()
    assert results["accuracy"] == 1 and results["total_cost"] == pytest.approx(4 * PRICE)
    assert results["lost_calls"] == 1
