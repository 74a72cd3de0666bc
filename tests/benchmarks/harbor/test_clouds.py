"""Harbor's remote environments, on a stand-in whose sandboxes are real containers."""

import time

import pytest

from tests.benchmarks.harbor.support import turn_of, typing, write_task
from tests.benchmarks.harbor.trials import FLAGS, MARKS, RANDOM, completes, counting, saved
from tests.engine.test_attempt_containers import bought, delete_all
from tests.engine.test_kills import journals
from tests.support import PRICE

pytestmark = MARKS


def test_the_cap_and_a_kill_leave_no_sandbox_and_a_resume_buys_nothing_again(work, podman, cloud):
    config = '[agent]\nnetwork_mode = "no-network"\n'
    test = "[[ $(</log) == no-network0123 && $(</policy) == public && -z $CLOUD_KEY ]]"
    write_task(work.path / "tasks/t", test, config=config)
    work.write("tasks/t/tests/large", "x" * 100_000)
    commands = [f"printf {turn} >> /log" for turn in range(4)]
    work.fake.script = typing(["printf $(</policy) >> /log", *commands])
    assert work.run(*FLAGS, *cloud, "--max-cost", 0.025).code != 0
    assert bought(work) and not podman.containers()
    before = bought(work)
    process = work.fork("run", "--config", "fake", *FLAGS, *cloud)
    while bought(work) < before + 2 and process.poll() is None:
        time.sleep(0.05)
    assert podman.containers()
    process.kill()
    process.stdout.read()  # The process that deletes the sandbox has the same output.
    assert not podman.containers()
    figures = completes(work, *cloud)
    assert (figures["score"], journals(work)[0].restarts) == (1, 0)
    assert figures["total_cost"] == pytest.approx(7 * PRICE)
    assert b"opens-the-cloud" not in saved(work)


def test_a_lost_answer_is_collected_and_a_lost_sandbox_is_no_wrong_answer(work, podman, cloud):
    counting(work, 2, first=RANDOM)
    script = work.fake.script
    troubles = [lambda: delete_all(podman), lambda: work.write("fault", " run ")]

    def troubled(seen):
        if turn_of(seen) == 1:
            troubles.pop(0)()
        return script(seen)

    work.fake.script = troubled
    assert completes(work, *cloud)["score"] == 1
    assert (journals(work)[0].restarts, bought(work)) == (1, 5)  # The first request repeats.
    assert not (troubles or (work.path / "fault").exists())


@pytest.mark.slow
def test_a_separate_verifier_that_the_work_hangs_is_checked_in_new_sandboxes(work, cloud):
    config = (
        'artifacts = ["/solved"]\n[verifier]\nenvironment_mode = "separate"\ntimeout_sec = 20\n'
    )
    solution = "#!/bin/bash\n: > /solved\n"
    write_task(
        work.path / "tasks/t", "[[ -e /solved ]] || sleep 600", config=config, solution=solution
    )
    figures = completes(work, *cloud, "--agent", "nop")
    assert figures["score"] == 0 and "1 attempt left work" in figures["printed"].out


def test_what_could_not_work_or_would_leak_a_key_is_refused_at_once(work, cloud, monkeypatch):
    def refusal(*flags):
        ran = work.run(*FLAGS, *flags)
        assert ran.code != 0 and not work.out.exists() and "Traceback" not in ran.err
        return ran.err

    counting(work, 1)
    assert "Did you mean daytona" in refusal("--environment", "daytone")
    monkeypatch.setenv("DAYTONA_API_KEY", "none")
    assert "harbor[daytona]" in refusal("--environment", "daytona")
    assert "region" in refusal(*cloud[:2])
    assert "cannot reach Proctor's gateway" in refusal(*cloud, "--agent", "mini-swe-agent")
    counting(work, 1, compose="services: {main: {environment: ['TAKEN=${CLOUD_KEY:-}']}}")
    assert "--task-env CLOUD_KEY" in refusal(*cloud)
    monkeypatch.delenv("CLOUD_KEY")
    assert "Set CLOUD_KEY" in refusal(*cloud)
