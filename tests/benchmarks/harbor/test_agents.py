"""Agents other than Terminus, which reach the gateway by Harbor's own settings."""

import json
import sys
from pathlib import Path

import pytest

from tests.benchmarks.harbor.support import IMAGE, turn_of, write_task
from tests.benchmarks.harbor.trials import FLAGS, MARKS, completes, results, saved
from tests.engine.test_attempt_containers import bought, delete_all
from tests.fake import Act
from tests.support import PRICE

pytestmark = MARKS
MINI = ("--agent", "mini-swe-agent", "--agent-option", "skip_install=true")
INSTALLED = ("--agent", "tests.benchmarks.harbor.stand_ins:Installed")
ON_HOST = ("--agent", "tests.benchmarks.harbor.stand_ins:OnHost")


def with_mini_swe(work, commands, test):
    """Write a task whose container has this Python and its mini-swe-agent, and no network."""
    folders = {"/usr", "/lib", "/lib64", sys.prefix, sys.base_prefix}
    main = {
        "network_mode": "none",
        "volumes": [f"{folder}:{folder}:ro" for folder in sorted(folders) if Path(folder).exists()],
        "environment": {"PATH": f"{sys.prefix}/bin:/usr/bin"},
    }
    write_task(work.path / "tasks/t", test, compose=json.dumps({"services": {"main": main}}))
    commands = [*commands, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    work.fake.script = lambda seen: Act(
        "", reasoning=None, tools=[("bash", {"command": commands[turn_of(seen)]})]
    )


def test_mini_swe_agent_stops_at_the_cap_and_resumes_where_its_requests_repeat(work):
    with_mini_swe(work, [f"printf {n} >> /log" for n in range(10)], "[[ $(</log) == 0123456789 ]]")
    stopped = work.run(*FLAGS, *MINI, "--max-cost", 0.05)
    assert stopped.code != 0 and 0 < bought(work) < 11, stopped.out
    assert not results(work)
    figures = completes(work, *MINI)
    assert (figures["score"], bought(work)) == (1, 11)
    assert figures["total_cost"] == pytest.approx(11 * PRICE)
    assert results(work)[0]["trajectories"]
    assert b"sk-proctor" not in saved(work)


def replying(work, commands, log, **files):
    """Have each reply be a command, and write a task that passes if they leave `log` in /log."""
    write_task(work.path / "tasks/t", f"[[ $(</log) == {log} ]]", **files)
    work.fake.script = lambda seen: Act([*commands, "exit"][turn_of(seen)], reasoning=None)


def test_an_installed_agent_gets_no_variable_and_is_ended_by_its_cost(work, monkeypatch):
    monkeypatch.setenv("AGENT_LOGIN", "ada")
    replying(work, ["printf $LOGIN >> /log"] * 5, "nonenone")
    figures = completes(work, *INSTALLED, "--max-task-cost", 2 * PRICE)
    assert (figures["score"], bought(work)) == (1, 2)
    assert "1 attempt reached --max-task-cost" in figures["printed"].out
    assert b"sk-proctor" not in saved(work)


@pytest.mark.slow
def test_an_installed_agent_that_loses_its_container_resumes_and_runs_out_of_time(work, podman):
    commands = ["printf a >> /log", "printf b >> /log; sleep 600"]
    replying(work, commands, "ab", config="[agent]\ntimeout_sec = 8\n")
    script = work.fake.script

    def deleting(seen):
        if turn_of(seen) == 1:
            delete_all(podman)
        return script(seen)

    work.fake.script = deleting
    assert work.run(*FLAGS, *INSTALLED).code != 0
    assert not results(work)
    work.fake.script = script
    figures = completes(work, *INSTALLED)
    assert (figures["score"], [*map(turn_of, work.fake.requests)].count(0)) == (1, 1)
    assert "1 attempt ran out of the task's time" in figures["printed"].out


def test_an_agent_on_the_host_works_in_a_cloud_and_is_ended_by_its_cost(work, cloud):
    replying(work, ["printf x >> /log"] * 5, "xx")
    figures = completes(work, *ON_HOST, *cloud, "--max-task-cost", 2 * PRICE)
    assert (figures["score"], figures["total_cost"]) == (1, pytest.approx(2 * PRICE))


def test_an_agent_that_cannot_use_the_gateway_costs_nothing(work):
    without_perl = f"FROM {IMAGE}\nRUN rm /usr/bin/perl\n"
    write_task(work.path / "tasks/t", "true", dockerfile=without_perl)
    causes = {
        "aidr": "Did you mean aider",
        "cursor-cli": "no cap",
        "gemini-cli": "does not serve",
        INSTALLED[1]: "cannot reach Proctor's gateway",
    }
    for agent, cause in causes.items():
        refused = work.run(*FLAGS, "--agent", agent)
        assert refused.code != 0 and cause in refused.out + refused.err
    assert not (work.fake.requests or results(work))
    assert work.proctor("status", "--remove-containers").code == 0
