"""Harbor's tasks, on real Podman containers."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.benchmarks.harbor.support import (
    IMAGE,
    SAMPLES,
    publish_terminal_bench,
    turn_of,
    typing,
    write_task,
)
from tests.benchmarks.harbor.trials import (
    FLAGS,
    MARKS,
    RANDOM,
    completes,
    counting,
    results,
    run_into_an_outage,
    saved,
)
from tests.engine.test_attempt_containers import bought, delete_all
from tests.engine.test_kills import journals
from tests.fake import error
from tests.support import KEY, PRICE

pytestmark = MARKS


@pytest.mark.parametrize("agent, reward", [("oracle", 1), ("nop", 0)])
def test_the_samples_get_their_rewards(work, agent, reward):
    shutil.copytree(SAMPLES, work.path / "tasks")
    assert completes(work, "--agent", agent)["score"] == 2 * reward
    assert not work.fake.requests
    shown = work.proctor("show", work.out).out
    assert "should be 176" in shown


@pytest.mark.slow
@pytest.mark.parametrize("agent, reward", [("oracle", 1), ("nop", 0)])
def test_harbor_alone_gives_the_samples_the_same_rewards(work, monkeypatch, agent, reward):
    tools = Path(sys.executable).parent
    monkeypatch.setenv("PATH", str(tools), prepend=os.pathsep)
    monkeypatch.setenv("HARBOR_TELEMETRY", "0")
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    command = [tools / "harbor", "run", "-p", SAMPLES, "-a", agent, "-e", "podman", "-o", "jobs"]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)
    trials = [json.loads(path.read_text()) for path in work.path.glob("jobs/*/*/result.json")]
    assert [trial["verifier_result"]["rewards"] for trial in trials] == [{"reward": reward}] * 2


@pytest.mark.parametrize("wire", ["chat", "responses", "messages"])
def test_terminus_asks_with_the_configs_settings_and_leaves_a_trajectory(work, wire):
    from harbor.models.trajectories import Trajectory

    work.model(wire=wire, temperature=0.25)
    counting(work, 1)
    figures = completes(work)
    assert (figures["score"], figures["total_cost"]) == (1, pytest.approx(3 * PRICE))
    assert {seen.body["temperature"] for seen in work.fake.requests} == {0.25}
    assert b"sk-proctor" not in saved(work) and KEY.encode() not in saved(work)
    assert work.proctor("trajectories", work.out).code == 0
    exported = work.path / "trajectories/t/sample/1/agent/trajectory.json"
    trajectory = Trajectory.model_validate_json(exported.read_text())
    assert [step.source for step in trajectory.steps] == ["user", "agent", "agent", "agent"]


def test_twenty_kills_the_cap_and_an_outage_lose_nothing(work, podman):
    turns = 36
    counting(work, turns, first=RANDOM)  # So a rebuild would start the attempt again.
    capped = work.run(*FLAGS, "--max-cost", 0.04)
    assert capped.code != 0 and 0 < bought(work) < 10, capped.out
    assert "paused  sample/1/box of t" in work.proctor("status").out
    run_into_an_outage(work, bought(work) + 1)
    dice = random.Random(30)
    printed = ""
    for kill in range(20):
        kept = len(journals(work)[0].record.calls)
        before = len(work.fake.requests)
        process = work.fork("run", "--config", "fake", *FLAGS)
        if kill % 2:  # The other kills come while it starts, replays or takes the container back.
            work.fake.wait_for(lambda before=before: len(work.fake.requests) > before)
        time.sleep(dice.random() * (0.7 if kill % 2 else 1.5))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        printed += process.stdout.read()
        work.fake.wait_for(lambda: not work.fake.in_flight)
        assert all(turn_of(seen) >= kept for seen in work.fake.requests[before:])
    figures = completes(work)
    assert (figures["score"], journals(work)[0].restarts) == (1, 0), printed
    assert figures["total_cost"] == pytest.approx((turns + 2) * PRICE)
    assert bought(work) - (turns + 2) <= figures["lost_calls"]


@pytest.mark.parametrize("first, restarts", [("true", 0), (RANDOM, 1)], ids=["same", "other"])
def test_a_deleted_container_is_rebuilt_or_else_the_attempt_restarts(work, podman, first, restarts):
    counting(work, 2, first=first)
    run_into_an_outage(work, 2)
    delete_all(podman)
    assert completes(work)["score"] == 1
    assert (journals(work)[0].restarts, bought(work)) == (restarts, 4 + 2 * restarts)


def test_an_attempt_that_reaches_its_cost_is_graded_and_counted(work):
    counting(work, 2)
    figures = completes(work, "--max-task-cost", 2 * PRICE)
    assert (figures["score"], bought(work)) == (1, 2)
    assert "1 attempt reached --max-task-cost" in figures["printed"].out


def test_the_agents_time_runs_out_by_its_own_waits_and_not_by_a_rate_limit(work):
    write_task(work.path / "tasks/t", "[[ $(</log) == ab ]]", config="[agent]\ntimeout_sec = 6\n")
    script = typing([f"printf {letter} >> /log" for letter in "abc"], seconds=3.5)
    limits = [error(429, headers={"retry-after": "7"})]
    work.fake.script = lambda seen: limits.pop() if limits else script(seen)
    figures = completes(work)
    assert (figures["score"], bought(work)) == (1, 2)
    assert "1 attempt ran out of the task's time" in figures["printed"].out


def test_a_failed_build_is_not_a_wrong_answer(work):
    write_task(work.path / "tasks/t", "true", dockerfile="FROM scratch\nCOPY absent /\n")
    ran = work.run(*FLAGS, "--agent", "nop")
    assert ran.code != 0 and "could not be built" in ran.out + ran.err
    assert not results(work)


def switched(work):
    """Return a file that a task sees as /switch/fails, and the compose file that shows it."""
    switch = work.write("switch/fails", "")
    main = {"network_mode": "none", "volumes": [f"{switch.parent}:/switch:ro"]}
    return switch, json.dumps({"services": {"main": main}})


def test_a_verifier_that_fails_for_the_solution_too_is_run_again_by_a_resume(work):
    switch, compose = switched(work)
    tests = "#!/bin/bash\n[[ -e /switch/fails ]] && echo no pytest here && exit\n"
    counting(work, 1, compose=compose, tests=tests + "echo 1 > /logs/verifier/reward.txt")
    ran = work.run(*FLAGS)
    assert ran.code != 0 and "no pytest here" in ran.out and not results(work)
    switch.unlink()
    assert (completes(work)["score"], bought(work)) == (1, 3)


@pytest.mark.parametrize("fault", ["exit", pytest.param("sleep 600", marks=pytest.mark.slow)])
def test_work_that_breaks_a_sound_verifier_scores_nothing_and_is_counted(work, fault):
    write_task(
        work.path / "tasks/t",
        f"[[ -e /solved ]] || {fault}",
        config="[verifier]\ntimeout_sec = 20\n",
        solution="#!/bin/bash\n: > /solved\n",
    )
    figures = completes(work, "--agent", "nop")
    assert figures["score"] == 0
    assert "1 attempt left work on which the verifier gives no reward" in figures["printed"].out


def test_a_task_reads_only_the_variables_that_the_user_names(work, monkeypatch):
    monkeypatch.setenv("NAMED", "named-value")
    monkeypatch.setenv("PRIVATE", "private-value")
    write_task(
        work.path / "tasks/t",
        "[[ $GIVEN == named-val?? && $TAKEN == none && $(</tmp/who) == 7 ]]",
        config='[agent]\nuser = "ada"\n[verifier.env]\nGIVEN = "${NAMED}"\n',
        compose="services: {main: {network_mode: none, environment: ['TAKEN=${PRIVATE:-none}']}}",
        solution="#!/bin/bash\nid -u > /tmp/who\n",
    )
    refused = work.run(*FLAGS, "--agent", "oracle")
    assert refused.code != 0 and "--task-env NAMED" in refused.err
    assert completes(work, "--agent", "oracle", "--task-env", "NAMED")["score"] == 1
    assert b"named-value" not in saved(work)


def test_a_second_container_that_lost_its_state_is_rebuilt_for_a_separate_verifier(work, podman):
    helper = {"image": IMAGE, "network_mode": "none", "command": ["sleep", "infinity"]}
    services = {"main": {"network_mode": "none"}, "helper": helper}
    config = 'artifacts = ["/log"]\n[verifier]\nenvironment_mode = "separate"\n'
    counting(work, 2, config=config, compose=json.dumps({"services": services}))
    work.write("tasks/t/tests/Dockerfile", f"FROM {IMAGE}\nCOPY test.sh /tests/\n")
    work.write("tasks/t/tests/docker-compose.yaml", "services: {main: {network_mode: none}}")
    run_into_an_outage(work, 1)
    assert "2 containers" in work.proctor("status").out
    assert "rebuilt" not in run_into_an_outage(work, 2).out
    names = podman("ps", "--all", "--format={{.Names}}").split()
    podman("restart", "--time=0", next(name for name in names if "helper" in name))
    resumed = work.run(*FLAGS)
    assert "does not match its record. It is rebuilt" in resumed.out
    assert (work.score()["score"], bought(work)) == (1, 4)


def test_terminal_bench_by_name_takes_samples_a_suite_a_pilot_and_a_comparison(
    work, monkeypatch, cloud
):
    for name in "ab":
        write_task(work.path / "tasks" / name, "[[ -e /done ]]", solution="#!/bin/bash\n: > /done")
    publish_terminal_bench(work, monkeypatch, work.path / "tasks")
    work.fake.script = typing([])
    named = ("--data_dir", "terminal-bench", *cloud)
    pilot = work.run(*named, "--pilot", 1, "--samples", 2, "--save_submission_dir", "pilot")
    assert pilot.code == 0 and "Downloading" in pilot.err, pilot.out + pilot.err
    assert bought(work) == 4
    entries = [
        {"dataset": "terminal-bench", "name": one, "agent": one} for one in ("oracle", "nop")
    ]
    work.write("suite.yml", entries)
    suite = work.run("--suite", "suite.yml", *cloud)
    assert suite.code == 0, suite.out + suite.err
    compared = work.proctor("compare", work.out / "fake/oracle", work.out / "fake/nop")
    assert "A is ahead on 2 tasks and B on 0" in compared.out, compared.err


def test_a_task_of_two_steps_resumes_in_the_second(work):
    config = '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n'
    write_task(work.path / "tasks/t", "[[ $(</log) == x ]]", config=config)
    work.write("tasks/t/steps/one/instruction.md", "Begin.")
    work.write("tasks/t/steps/two/instruction.md", "Once more.")
    script = typing(["printf x >> /log"])
    work.fake.script = lambda seen: error(500) if "Once more" in str(seen.body) else script(seen)
    assert work.run(*FLAGS).code != 0
    work.fake.script = script
    assert (completes(work)["score"], bought(work)) == (0.5, 6)
    assert len(results(work)[0]["trajectories"]) == 2


def test_a_setup_that_failed_is_tried_again_by_a_resume(work):
    switch, compose = switched(work)
    write_task(work.path / "tasks/t", "[[ -e /app/given ]]", compose=compose)
    work.write("tasks/t/task.toml", '[[steps]]\nname = "one"\n')
    work.write("tasks/t/steps/one/instruction.md", "Do nothing.")
    work.write("tasks/t/steps/one/workdir/given", "")
    work.write("tasks/t/steps/one/workdir/setup.sh", "[[ ! -e /switch/fails ]]")
    assert work.run(*FLAGS, "--agent", "nop").code != 0
    switch.unlink()
    assert completes(work, "--agent", "nop")["score"] == 1


def test_a_second_steps_setup_that_failed_is_tried_again_in_a_new_container(work):
    switch, compose = switched(work)
    config = '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n'
    test = "[[ ! -e /log || $(</log) == x ]]"
    write_task(work.path / "tasks/t", test, compose=compose, config=config)
    work.write("tasks/t/steps/one/instruction.md", "Begin.")
    work.write("tasks/t/steps/two/instruction.md", "Once more.")
    setup = "printf x >> /log; if [[ -e /switch/fails ]]; then echo no mirror; exit 1; fi"
    work.write("tasks/t/steps/two/workdir/setup.sh", setup)
    work.fake.script = typing([])
    failed = work.run(*FLAGS)
    assert failed.code != 0 and "no mirror" in failed.out and bought(work) == 2
    switch.unlink()
    figures = completes(work)
    assert (figures["score"], bought(work)) == (1, 4)
    assert figures["total_cost"] == pytest.approx(4 * PRICE)


@pytest.mark.slow
def test_a_second_steps_setup_may_take_longer_than_the_verifier(work):
    config = '[[steps]]\nname = "one"\nverifier.timeout_sec = 2\n[[steps]]\nname = "two"\n'
    write_task(work.path / "tasks/t", "true", config=config)
    work.write("tasks/t/steps/one/instruction.md", "Begin.")
    work.write("tasks/t/steps/two/instruction.md", "Once more.")
    work.write("tasks/t/steps/two/workdir/setup.sh", "sleep 3")
    assert completes(work, "--agent", "nop")["score"] == 1


def test_a_broken_task_is_refused_before_any_trial(work):
    def refusal(*flags):
        ran = work.run(*FLAGS, *flags)
        assert ran.code != 0 and not work.out.exists()
        return ran.err

    task = write_task(work.path / "tasks/t", "true", compose="services:\n  main: [")
    assert "docker-compose.yaml, line" in refusal()
    write_task(task, "true", compose="services: [main]")
    assert "docker-compose.yaml: services" in refusal()
    shutil.rmtree(task / "solution")
    assert "no solution/solve.sh" in refusal("--agent", "oracle")
    shutil.rmtree(task / "environment")
    assert "no environment definition" in refusal()


@pytest.mark.slow
def test_a_reward_out_of_range_has_a_cure_that_buys_no_reply_again(work):
    counting(work, 1, tests="#!/bin/bash\necho 50 > /logs/verifier/reward.txt")
    ran = work.run(*FLAGS)
    assert ran.code != 0 and "tests gave reward 50" in ran.out
    counting(work, 1, tests="#!/bin/bash\necho 0.5 > /logs/verifier/reward.txt")
    assert (completes(work, "--update")["score"], bought(work)) == (0.5, 3)


@pytest.mark.slow
def test_a_try_after_a_failed_setup_resumes_and_both_stay_on_the_bill(work):
    switch, compose = switched(work)
    config = '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n'
    write_task(work.path / "tasks/t", "true", compose=compose, config=config)
    work.write("tasks/t/steps/one/instruction.md", "Begin.")
    work.write("tasks/t/steps/two/instruction.md", "Once more.")
    work.write("tasks/t/steps/two/workdir/setup.sh", "[[ ! -e /switch/fails ]]")
    work.fake.script = typing([RANDOM])
    assert work.run(*FLAGS).code != 0 and bought(work) == 3
    switch.unlink()
    run_into_an_outage(work, 2)
    figures = completes(work)
    assert (figures["score"], bought(work)) == (1, 8)  # Only the first request repeats.
    assert figures["total_cost"] == pytest.approx(8 * PRICE)
