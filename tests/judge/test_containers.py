import asyncio
import contextlib
import json
import os
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest

from proctor.commands.arguments import parse
from proctor.config.settings import Judging
from proctor.core.cases import Allowance, JudgeFault, Program, Streams, Verdict
from proctor.core.errors import ProctorError
from proctor.core.files import MB
from proctor.judge.containers import Containers
from proctor.judge.judge import Judge
from proctor.judge.stage import LocalStage
from proctor.judge.survey import sandbox_for
from tests.judge.images import Unavailable, private_podman
from tests.judge.jobs import ale_jobs, scores
from tests.judge.test_hiding import PLACES, folder_in
from tests.judge.test_load import signalled_sleep
from tests.judge.test_multiprocessing import EVERYWHERE, NOT_UNDER_LANDLOCK, assert_right
from tests.support import KEY

IMAGE = "localhost/small:bash-202510"
SMALL = Allowance(cpu=0.5, memory=32 * MB, output=MB, disk=MB, processes=8)
OBEYS = Program(source='read -r order; eval "$order"', language="202510/bash")
"""One program for all the tests, since each build takes a container."""


@pytest.fixture(scope="module")
def store():
    try:
        with private_podman() as podman:
            podman.build(IMAGE)
            limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096", "--memory=64m"]
            podman("run", "--rm", "--pull=never", "--network=none", *limits, IMAGE, "sleep", "0")
            yield podman
    except Unavailable as reason:
        pytest.skip(str(reason))


@pytest.fixture
def podman(store, monkeypatch):
    monkeypatch.setenv("PATH", str(store.bin), prepend=os.pathsep)
    return store


@pytest.fixture(scope="module")
def stage(store):
    stage = LocalStage(Containers("podman", "localhost/small:{language}-{version}", reuse=True))
    yield stage
    stage.close()


@pytest.fixture
def run(podman, stage, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://user:{KEY}@127.0.0.1:1")
    return lambda order, allowance=SMALL: stage.run(OBEYS, f"{order}\n".encode(), allowance)


def test_verdicts(run):
    right = run("cat project.txt; echo note >&2")
    assert (right.verdict, right.output) == (Verdict.ACCEPTED, "from the image\n")
    assert right.error == "note\n" and 0 < right.memory < SMALL.memory
    assert (run("kill -SEGV $$").status, run("exit 139").status) == (-11, 139)
    orders = {
        "kill -SEGV $$": Verdict.RUNTIME_ERROR,
        "while :; do :; done": Verdict.TIME_LIMIT,
        "perl -e 'push @a, 1 x 1e6 for 1..200'": Verdict.MEMORY_LIMIT,
        "head -c 2000000 /dev/zero": Verdict.OUTPUT_LIMIT,
        "for n in 1 2 3; do head -c 900000 /dev/zero > $n; done": Verdict.OUTPUT_LIMIT,
        "perl -e 'for (1..40) { fork // last or sleep 9, exit }'": Verdict.RUNTIME_ERROR,
        "sleep 9 &": Verdict.ACCEPTED,
    }
    assert {order: run(order).verdict for order in orders} == orders
    assert run("sleep 9", replace(SMALL, wall=0.1)).verdict is Verdict.TIME_LIMIT


@pytest.mark.slow
def test_a_program_that_is_always_killed_from_outside_has_no_verdict(run):
    with pytest.raises(JudgeFault, match="keeps killing"):
        signalled_sleep(
            lambda mark: run(f"exec sleep {mark}", replace(SMALL, wall=30)),
            lambda pid: os.kill(pid, 9),
            times=3,
            seconds=20,
        )


@pytest.mark.slow
def test_a_program_that_kills_itself_has_failed(run):
    orders = ["kill -KILL $$", "(kill -TERM $$) & wait", "exec perl -e 'kill 9, $$'", "exit 137"]
    assert {run(order).verdict for order in orders} == {Verdict.RUNTIME_ERROR}


def test_a_program_sees_no_network_no_key_and_nothing_of_the_one_before(run, tmp_path):
    assert run("echo > left; echo > /dev/shm/left; sleep 9 &").verdict is Verdict.ACCEPTED
    assert run("echo * /dev/shm/*").output == "Main.bash project.txt /dev/shm/*\n"
    assert "sleep" not in run("cat /proc/*/comm").output
    assert run("echo /sys/class/net/*/mtu").output == "/sys/class/net/lo/mtu\n"
    assert KEY not in run("export -p").output
    for order in (f"cd {tmp_path}", "echo > /workdir/project.txt", "echo done 0 > /proc/1/fd/1"):
        assert run(order).verdict is Verdict.RUNTIME_ERROR, order


def test_a_reactive_program_talks_through_streams(run, stage):
    (hears, tell), (listen, says) = os.pipe(), os.pipe()
    answers = []

    def tester():
        with os.fdopen(tell, "wb", 0) as questions, os.fdopen(listen, "rb", 0) as replies:
            questions.write(b"for _ in 1 2 3; do read -r n; echo $((n * 2)); done\n")
            for _ in range(3):
                questions.write(answers[-1] if answers else b"1\n")
                answers.append(replies.readline())

    talk = threading.Thread(target=tester)
    talk.start()
    result = stage.run(OBEYS, Streams(hears, says), SMALL)
    talk.join()
    assert (result.verdict, answers) == (Verdict.ACCEPTED, [b"2\n", b"4\n", b"8\n"])


@pytest.mark.slow
def test_a_container_serves_one_case_unless_reused_and_needs_no_project(run, podman):
    assert run("echo $HOSTNAME").output == run("echo $HOSTNAME").output
    image = podman.build("localhost/plain", without=["workdir"])
    stage = LocalStage(sandbox_for(Judging(sandbox="podman", judge_image=image)))
    names = {stage.run(OBEYS, b"echo $HOSTNAME\n", SMALL).output for _ in range(2)}
    stage.close()
    assert len(names) == 2


@pytest.mark.slow
def test_a_killed_judge_leaves_no_container(podman):
    before = set(podman.containers())
    code = f"""
from proctor.core.cases import Allowance
from proctor.judge.stage import Step
from proctor.judge.containers import Containers
sandbox = Containers("podman", "{IMAGE}")
box = sandbox.open(sandbox.language("202510/bash"))
box.run(Step(["sleep", "200"], {{}}, b"", Allowance(wall=200)))
"""
    with subprocess.Popen([sys.executable, "-c", code]) as judge:
        try:
            until(lambda: "sleep 200" in running(podman, before))
        finally:
            judge.kill()
    until(lambda: set(podman.containers()) == before)


def running(podman, others):
    try:
        return "".join(podman("top", new, "args") for new in set(podman.containers()) - others)
    except Unavailable:  # It has not started yet.
        return ""


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.slow
def test_what_is_missing_is_named_with_its_cure(podman, monkeypatch):
    with pytest.raises(ProctorError, match=r"`podman pull docker.io/yimjk/ale-bench:rust-202301`"):
        Containers("podman").language("202301/rust")
    stage = LocalStage(Containers("podman", podman.build("localhost/bare", without=["prlimit"])))
    with pytest.raises(JudgeFault, match="the image has no prlimit"):
        stage.run(OBEYS, b"", SMALL)
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(ProctorError, match=r"docker is not on PATH\. Install it"):
        sandbox_for(Judging(sandbox="docker"))


@pytest.mark.parametrize(("words", "value"), [([], True), (["True"], True), (["False"], False)])
def test_reuse_containers_takes_an_optional_value(words, value):
    assert parse(Judging, ["--reuse_containers", *words], "", "").reuse_containers is value


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_apps_and_ale_fare_in_a_python_image_as_they_do_here(podman, work):
    image = podman.build("localhost/python", python=True)
    contained = Judging(sandbox="podman", judge_image=image, reuse_containers=True)

    async def all_of(settings, jobs):
        with Judge(settings) as judge:
            return [scores(await judge.judge(*job)) for job in jobs]

    jobs = ale_jobs()[::3]
    assert asyncio.run(all_of(contained, jobs)) == asyncio.run(all_of(Judging(), jobs))

    with contextlib.closing(LocalStage(sandbox_for(contained))) as stage:
        for statement in (EVERYWHERE | NOT_UNDER_LANDLOCK).values():
            assert_right(stage, statement)

    tests = {"inputs": [[2], [3]], "outputs": [4, 6], "fn_name": "twice"}
    sources = ["def twice(n): return np.int64(n) * 2", "def twice(n): return 4", "def ("]
    predictions = work.write("programs.json", [{"test_cases": tests, "pred": sources}])
    options = ["--sandbox", "podman", "--judge-image", image, "--reuse_containers", "True"]
    result = work.proctor("judge", predictions, "--output", "out.json", *options)
    assert "Sandbox: podman" in result.out
    [judged] = json.loads((work.path / "out.json").read_text())
    assert judged["verdicts"] == ["accepted", "wrong_answer", "compile_error"]


def test_a_container_sees_no_private_file(run):
    with folder_in(PLACES["share"]) as folder:
        (folder / ".env").write_text("KEY=kept")
        result = run(f"cat {folder}/.env")
    assert (result.verdict, result.output) == (Verdict.RUNTIME_ERROR, "")
