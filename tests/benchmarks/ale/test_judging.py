"""The contests' tools and the real sandbox."""

import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from proctor.benchmarks.ale.suite import Cases, Rules
from proctor.benchmarks.ale.tools import Tools, check
from proctor.config.settings import Judging
from proctor.core.cases import CaseResult, JudgeFault, Program, Verdict
from proctor.core.errors import ProctorError
from proctor.judge.stage import LocalStage
from proctor.judge.survey import sandbox_for
from tests.benchmarks.ale.contests import SAMPLE, SOUNDER, copy, lanterns, needs_sandbox
from tests.support import KEY

pytestmark = needs_sandbox
RUSTUP = os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")


@pytest.fixture
def run():
    stage = LocalStage(sandbox_for(Judging()))
    yield lambda cases, code, language="202510/bash": cases.judge(
        0, Program(source=code, language=language), stage
    )
    stage.close()


def cases(name, seconds=5.0, tools=None, seed=0):
    rules = Rules(name, name == "soundings", seconds, 2**28, zero_fails=False)
    return Cases(rules, [seed], Tools(name, tools or SAMPLE / name / "tools"), public=True)


def left_behind():
    """Testers, and what they start, have the test's cache or our pipes in their arguments."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found.append(path.read_bytes().decode(errors="replace"))
        except OSError:
            continue
    return [c for c in found if os.environ["HOME"] in c or f"/proc/{os.getpid()}/fd/" in c]


def test_a_batch_case(run):
    suite = cases("lanterns")
    assert run(suite, lanterns(5)).facts["score"] > run(suite, lanterns(1)).facts["score"] > 0
    wrong = run(suite, "echo 1 2; echo 'Score = 999' >&2")
    assert (wrong.verdict, wrong.facts) == (Verdict.WRONG_ANSWER, {})
    assert wrong.message == "expected 10 numbers, found 2"
    assert run(suite, "kill -SEGV $$").verdict is Verdict.RUNTIME_ERROR
    private = run(replace(suite, public=False), "echo 1; echo secret >&2")
    assert (private.output, private.error, private.message) == ("", "", "")


def test_a_reactive_case_however_it_ends(run):
    suite, descriptors = cases("soundings"), None
    for code, verdict in {
        SOUNDER: Verdict.ACCEPTED,
        f"set -e; exec < /dev/stdin > /dev/stdout\n{SOUNDER}": Verdict.ACCEPTED,
        "if then": Verdict.COMPILE_ERROR,
        "read _; exit 3": Verdict.RUNTIME_ERROR,
        "echo 'Score = 1' >&2": Verdict.WRONG_ANSWER,
        "read _; yes nonsense": Verdict.WRONG_ANSWER,
        "read _; echo '? 99 1'; read _ || exit 1": Verdict.WRONG_ANSWER,
    }.items():
        assert run(suite, code).verdict is verdict, code
        descriptors = descriptors or len([*Path("/proc/self/fd").iterdir()])
    assert run(cases("soundings", 0.2), "read _; read _").verdict is Verdict.TIME_LIMIT
    assert len([*Path("/proc/self/fd").iterdir()]) <= descriptors
    while left_behind():  # A killed process takes a moment to go. The test's timeout bounds this.
        os.sched_yield()


def test_a_reactive_program_cannot_see_the_hidden_input(run):
    suite = cases("soundings")
    hidden = suite.inputs[0].read_text().split("\n")[1]
    looks = f"read line; echo $line $0 $* >&2; cat {suite.inputs[0]} /tmp/input.txt >&2; env >&2"
    result = run(suite, f"{looks}\n{SOUNDER.removeprefix('read _')}")
    assert result.verdict is Verdict.ACCEPTED
    assert result.error.startswith("8 40")
    assert hidden not in result.error


def test_near_the_limit_a_case_is_flagged_on_either_side():
    class Clock:
        def run(self, *_):
            return CaseResult(verdict=Verdict.ACCEPTED, wall=seconds, output="1 " * 10)

    suite, found = cases("lanterns", 2.0), {}
    for seconds in (1.85, 1.95, 2.05):
        result = suite.judge(0, Program(source=""), Clock())
        found[seconds] = (result.verdict, "near_limit" in result.facts, "score" in result.facts)
    assert found == {
        1.85: (Verdict.ACCEPTED, False, True),
        1.95: (Verdict.ACCEPTED, True, True),
        2.05: (Verdict.TIME_LIMIT, True, False),
    }


def test_a_tester_gets_no_key_and_its_crash_is_no_verdict(work, run):
    tools = copy(work) / "lanterns/tools"
    (tools / "tester.py").write_text("import os, sys; sys.exit(f'wrong answer: {os.environ}')")
    message = run(cases("lanterns", tools=tools), "true").message
    assert "PATH" in message
    assert KEY not in message
    for crash in ("1 / 0", "import os; os.kill(os.getpid(), 9)", "print('Score = 5')"):
        (tools / "tester.py").write_text(crash)
        with pytest.raises(JudgeFault):
            run(cases("lanterns", tools=tools), "true")
    with pytest.raises(ProctorError, match="tester of soundings does not work here"):
        cases("soundings", tools=tools).verify_tools()


def test_a_cache_that_is_cleared_under_a_run_is_no_verdict(run):
    suite = cases("lanterns")
    Path(suite.tester[-1]).unlink()
    with pytest.raises(JudgeFault):
        run(suite, lanterns(5))
    with pytest.raises(FileNotFoundError):
        check(["sh", "-c", 'cat "$0"'], Path("gone.txt"), "")


def test_a_pickled_suite_needs_no_file_of_its_sender(work, run, monkeypatch):
    folder = copy(work)
    suite = cases("soundings", tools=folder / "soundings/tools")
    expected, parcel = run(suite, SOUNDER).facts, pickle.dumps(suite)
    shutil.rmtree(folder)
    shutil.rmtree(Path.home() / ".cache/ale-bench")
    monkeypatch.setenv("ALE_BENCH_CACHE", "elsewhere")
    arrived = pickle.loads(parcel)
    assert (arrived.key, run(arrived, SOUNDER).facts) == (suite.key, expected)


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("cargo", "g++"))), reason="needs cargo and g++")
def test_rust_tools_are_built_once_and_judge_a_cpp_program(work, run, monkeypatch):
    monkeypatch.setenv("RUSTUP_HOME", RUSTUP)
    tools = shutil.copytree(Path(__file__).with_name("rust_tools"), work.path / "tools")
    batch = cases("numbers", tools=tools, seed=2**64 - 1)
    reactive = replace(batch, rules=batch.rules._replace(reactive=True))
    code = '#include <cstdio>\nint main() { int n; scanf("%d", &n); printf("%d\\n", n - 1); }'
    for suite in (batch, reactive):
        assert run(suite, code, "202301/cpp20").facts == {"score": 615}
        wrong = run(suite, "read n; echo 617")
        assert (wrong.verdict, wrong.message) == (Verdict.WRONG_ANSWER, "Out of range")
    assert sorted(path.name for path in tools.iterdir()) == ["Cargo.toml", "src"]

    monkeypatch.setenv("PATH", "")
    built = Tools("numbers", tools).find("tester")
    with pytest.raises(ProctorError, match="cargo, which is not on PATH"):
        Tools("another", tools).find("tester")
    work.write("tools/target/release/tester", built.content)
    assert Tools("another", tools).find("tester") == built
