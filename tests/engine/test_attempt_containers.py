"""`ctx.container`, on real Podman containers."""

import json
import os
import random
import shutil
import signal
import time
from collections import Counter

import pytest

from proctor.core.files import MB
from proctor.judge.lasting.engine import Engine
from tests.engine.test_kills import journals
from tests.engine.test_record import benchmark, result, run
from tests.fake import Act, error
from tests.judge.images import Unavailable, private_podman
from tests.support import KEY, PRICE, ROOT, finish

IMAGE = "docker.io/library/debian:bookworm-slim"
"""The example's image. Here it is made of this machine's files."""
EXAMPLE = ROOT / "docs/examples/repairs.py"
FLAGS = ("--benchmark", EXAMPLE, "--data_dir", "tasks.jsonl", "--retry_attempts", 1)


@pytest.fixture(scope="module")
def store():
    try:
        with private_podman() as podman:
            podman.build(IMAGE)
            podman("run", "--rm", *PLAIN, "--memory=64m", IMAGE, "sleep", "0")
            yield podman
    except Unavailable as reason:
        pytest.skip(str(reason))


PLAIN = ("--pull=never", "--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096")


@pytest.fixture
def podman(store, monkeypatch):
    """Podman as the only engine. No test may leave a container."""
    monkeypatch.setenv("PATH", str(store.bin), prepend=os.pathsep)
    monkeypatch.setattr("proctor.judge.lasting.engine.ENGINES", {"podman": "apt install podman"})
    yield store
    left = store.containers()
    delete_all(store)
    assert not left


def delete_all(podman):
    for container in podman.containers():
        podman("rm", "--force", "--time=0", container)


def counting(work, turns, first="true", pause=0, until=None):
    """Give the example a task that passes only if each of the model's commands ran exactly once.

    From the turn `until` on, the provider is down.
    """
    wanted = "".join(f"{turn}," for turn in range(turns))
    row = {"id": "t", "request": "Count.", "script": "", "test": f"[[ $(</log) == {wanted} ]]"}
    work.write("tasks.jsonl", row)

    def script(seen):
        turn = turn_of(seen)
        if until is not None and turn >= until:
            return error(500)
        if turn == turns:
            return Act("Done.")
        command = f"printf {turn}, >> /log; sleep {pause}; cat /log; {'true' if turn else first}"
        return Act("", tools=[("shell", {"command": command})])

    work.fake.script = script


def turn_of(seen):
    return sum(message["role"] == "tool" for message in seen.body["messages"])


def bought(work):
    return sum(seen.act.status == 200 for seen in work.fake.requests)


def stopped_half_way(work, **options):
    counting(work, 4, until=2, **options)
    assert work.run(*FLAGS).code != 0
    counting(work, 4, **options)


def in_container(work, actions, **setup):
    """Run `actions` as the whole of a `solve`, and return what it gave."""

    async def solve(self, problem, ctx):
        return await actions(ctx.container("box", image=IMAGE, **setup))

    assert run(benchmark(solve)).state == "done"
    return result()


@pytest.mark.slow
def test_the_example_is_graded_in_the_container_that_the_model_left(work, podman):
    mend = "cat /tests/test.sh; echo 'echo $(($1 + $2))' > /app/script.sh"
    act = Act("", tools=[("shell", {"command": mend})])
    work.fake.script = lambda seen: Act("Done.") if seen.tool_results else act
    assert work.run("--benchmark", EXAMPLE, "--data_dir", EXAMPLE.with_suffix(".jsonl")).code == 0
    assert "No such file" in work.fake.requests[-1].tool_results[0]
    assert work.score()["outcomes"]["attempts"]["solved"] == 1
    assert work.proctor("merge", work.out, "--into", "merged", "--benchmark", EXAMPLE).code == 0
    work.out = work.path / "merged"
    regraded = work.score("--rejudge")
    assert (regraded["printed"].code, regraded["outcomes"]["attempts"]["solved"]) == (0, 1)
    assert len(work.fake.requests) == 4


@pytest.mark.slow
def test_commands_have_limits_and_nothing_of_the_users(work, podman, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://user:secret@127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    async def actions(box):
        ran = [
            await box.run("echo out; echo err > /dev/stderr; cat; exit 3"),
            await box.run("echo begun; sleep 100 & echo $! > /pid; sleep 100", seconds=1),
            await box.run("kill -0 $(</pid) 2> /dev/null"),
            await box.run('perl -e \'print "a", "é" x 9e5, "z"\'', characters=4),
            await box.run("head -c 100M /dev/zero", characters=2),
            await box.run("perl -e '$x = 1 x shift' 900000000"),
            await box.run("sleep 100 & echo $! > /pid"),
            await box.run("kill -0 $(</pid)"),
            await box.run(f"export -p; cat /proc/net/dev; echo {KEY} | head -c 12"),
        ]
        return [one.model_dump() for one in ran]

    plain, late, child, long, flood, greedy, _, daemon, outside = in_container(
        work, actions, memory=64 * MB
    )
    assert plain == {"output": "out\nerr\n", "status": 3, "timed_out": False}
    assert (late["output"], late["timed_out"], child["status"]) == ("begun\n", True, 1)
    assert long["output"] == "aé\n[The output had 1,800,002 bytes. Its middle is left out.]\néz"
    assert (flood["status"], greedy["status"], daemon["status"]) == (0, 137, 0)
    assert not any(word in outside["output"] for word in ("secret", KEY[:12], "eth0"))


@pytest.mark.slow
def test_a_command_that_kills_every_process_it_can_still_has_a_result(work, podman):
    async def actions(box):
        await box.run("echo once >> /log; sleep 0.2; kill -KILL -1")
        return (await box.run("cat /log")).output

    assert in_container(work, actions) == "once\n"


@pytest.mark.slow
def test_files_go_in_and_out_and_a_large_one_stays_out_of_the_record(work, podman):
    content = random.Random(0).randbytes(3 * MB)

    async def actions(box):
        await box.put("/new folder/$big", content)
        await box.put("small", content[:300])
        with pytest.raises(OSError, match="has more than"):
            await box.get("/new folder/$big")
        with pytest.raises(OSError, match="Cannot write /usr"):
            await box.put("/usr", "")
        size = (await box.run("stat -c %s /new*/*")).output
        return [int(size), await box.get("small") == content[:300], await box.get("/absent")]

    assert in_container(work, actions) == [3 * MB, True, None]
    files = [*work.path.glob("out/.proctor/record/*"), work.path / "out/t.json"]
    assert sum(file.stat().st_size for file in files) < 20_000


def test_grade_can_have_a_fresh_container(work, podman):
    async def solve(self, problem, ctx):
        await ctx.container("box", image=IMAGE).put("/left", "by solve")
        return True

    async def grade(self, result, answer, ctx):
        left = await ctx.container("box").get("/left")
        fresh = await ctx.container("box", fresh=True).get("/left")
        seen.append((left, fresh))
        return True

    seen = []
    assert run(benchmark(solve, grade)).state == "done"
    assert set(seen) == {(b"by solve", None)}


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_twenty_kills_run_no_command_twice_and_buy_no_recorded_reply_again(work, podman):
    turns = 45
    counting(work, turns, first="cat /proc/sys/kernel/random/uuid", pause=0.1)
    longer = work.write("longer.py", EXAMPLE.read_text().replace("max_turns=30", "max_turns=99"))
    command = ("run", "--config", "fake", "--benchmark", longer, *FLAGS[2:])
    dice = random.Random(30)
    printed = ""
    for kill in range(20):
        kept = sum(len(journal.record.calls) for journal in journals(work))
        before = len(work.fake.requests)
        process = work.fork(*command)
        if kill % 4:  # The other kills come while it starts, or takes the container back.
            work.fake.wait_for(lambda before=before: len(work.fake.requests) > before)
        time.sleep(dice.random() * (0.5 if kill % 4 else 1.2))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        printed += process.stdout.read()
        work.fake.wait_for(lambda: not work.fake.in_flight)
        assert all(turn_of(seen) >= kept for seen in work.fake.requests[before:])
    assert finish(work.fork(*command)).code == 0
    figures = work.score()
    # The first command's output is random, so a rebuild would have started the attempt again.
    assert (figures["score"], journals(work)[0].restarts) == (1, 0), printed
    assert figures["total_cost"] == pytest.approx((turns + 1) * PRICE)
    assert len(work.fake.requests) - (turns + 1) <= figures["lost_calls"]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_command_in_flight_is_collected_also_in_grade(work, podman, number):
    counting(work, 1, first="cat /proc/sys/kernel/random/uuid")
    row = json.loads((work.path / "tasks.jsonl").read_text())
    wait = "printf x >> /begun; until [[ -e /go ]]; do sleep 0.1; done; [[ $(</begun) == x ]]"
    work.write("tasks.jsonl", row | {"test": f"{wait} && {row['test']}"})
    process = work.fork("run", "--config", "fake", *FLAGS)
    work.fake.wait_for(lambda: len(work.fake.requests) == 2)
    [container] = podman.containers()
    podman("exec", container, "bash", "-c", "until [[ -e /begun ]]; do sleep 0.1; done")
    process.send_signal(number)
    process.wait()
    if number == signal.SIGINT:
        podman("unpause", container)
    podman("exec", container, "bash", "-c", ": > /go")
    assert work.run(*FLAGS).code == 0
    assert (work.score()["score"], bought(work)) == (1, 2)


@pytest.mark.slow
def test_after_the_cap_it_waits_paused_and_goes_on_in_the_same_container(work, podman):
    counting(work, 6, first="cat /proc/sys/kernel/random/uuid")
    assert work.run(*FLAGS, "--max-cost", 0.02).code != 0
    assert 0 < bought(work) < 7
    shown = work.proctor("status").out
    assert "1 container" in shown and "paused  sample/1/box of t in submissions" in shown
    assert work.run(*FLAGS).code == 0
    assert (work.score()["score"], bought(work)) == (1, 7)
    assert "container" not in work.proctor("status").out


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["deleted", "restarted", "removed by status"])
def test_after_an_outage_a_lost_container_is_rebuilt(work, podman, loss):
    stopped_half_way(work)
    [container] = podman.containers()
    if loss == "deleted":
        delete_all(podman)
    elif loss == "restarted":
        podman("unpause", container)
        podman("restart", container)
    else:
        other = podman("create", *PLAIN, "--name=proctor-of-the-user", IMAGE, "sleep", "1")
        assert "Removed 0" in work.proctor("status", "elsewhere", "--remove-containers").out
        assert "Removed 1" in work.proctor("status", "--remove-containers").out
        assert podman.containers() == [other[:12]]
        delete_all(podman)
    resumed = work.run(*FLAGS)
    assert resumed.code == 0
    assert "rebuilt from 3 recorded actions" in resumed.out + resumed.err
    assert (work.score()["score"], bought(work)) == (1, 5)


@pytest.mark.slow
def test_a_rebuild_that_differs_starts_the_attempt_again(work, podman):
    stopped_half_way(work, first="cat /proc/sys/kernel/random/uuid")
    delete_all(podman)
    assert work.run(*FLAGS).code == 0
    figures = work.score()
    assert figures["score"] == 1
    assert "1 attempt started again" in figures["printed"].out
    assert Counter(map(turn_of, work.fake.answered))[0] == 1  # Its request is the same.


@pytest.mark.slow
def test_a_container_that_is_deleted_under_a_command_is_rebuilt(work, podman):
    counting(work, 2, pause=1)
    process = work.fork("run", "--config", "fake", *FLAGS)
    work.fake.wait_for(lambda: len(work.fake.requests) == 2)
    time.sleep(0.5)
    delete_all(podman)
    ended = finish(process)
    assert ended.code == 0 and "It is rebuilt" in ended.out
    assert (work.score()["score"], bought(work)) == (1, 3)


@pytest.mark.slow
def test_an_engine_that_fails_gives_no_wrong_answer(work, podman, monkeypatch):
    counting(work, 2, first="cat /proc/sys/kernel/random/uuid")
    call = Engine.call

    async def failing(self, *arguments, **options):
        broken = ("exec", "--no-such-flag") if len(work.fake.requests) == 2 else arguments
        return await call(self, *broken, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Engine, "call", failing)
        assert work.run(*FLAGS).code != 0
    assert work.score()["outcomes"]["attempts"]["wrong"] == 0
    assert work.run(*FLAGS).code == 0
    assert (work.score()["score"], bought(work)) == (1, 3)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["update", "overwrite", "delete"])
def test_the_container_of_an_attempt_that_is_set_aside_is_removed(work, podman, way):
    stopped_half_way(work)
    [old] = podman.containers()
    counting(work, 4, until=0)
    flags = []
    if way == "update":
        row = json.loads((work.path / "tasks.jsonl").read_text())
        work.write("tasks.jsonl", row | {"request": "Count again."})
        flags = ["--update"]
    elif way == "overwrite":
        flags = ["--overwrite_submission", "--no-resume"]
    else:
        (work.out / "t.json").unlink()
    work.run(*FLAGS, *flags)
    [new] = podman.containers()
    assert new != old
    shutil.rmtree(work.out)
    assert "Removed 1" in work.proctor("status", "--remove-containers").out


@pytest.mark.slow
def test_a_dockerfile_is_built_once_and_containers_take_turns(work, podman, monkeypatch):
    dockerfile = work.write("image/Dockerfile", f"FROM {IMAGE}\nCOPY note /note\n")
    work.write("image/note", "built")
    commands = []
    call = Engine.call

    async def spy(self, *arguments, **options):
        commands.append(arguments[0])
        return await call(self, *arguments, **options)

    async def solve(self, problem, ctx):
        return (await ctx.container("box", dockerfile=dockerfile).run("cat /note")).output

    monkeypatch.setattr(Engine, "call", spy)
    kind = benchmark(solve, ids="ab")
    assert run(kind, samples=2, parallel_attempts=True, max_containers=1).state == "done"
    assert (result("a"), result("b"), commands.count("build")) == ("built", "built", 1)
    assert [word for word in commands if word in ("run", "rm")] == ["run", "rm"] * 4


@pytest.mark.slow
def test_a_missing_image_or_engine_is_refused_before_anything_is_spent(work, podman, monkeypatch):
    counting(work, 1)
    edited = work.write("edited.py", EXAMPLE.read_text().replace(IMAGE, "localhost/absent"))
    refused = work.run("--benchmark", edited, *FLAGS[2:])
    assert "Run `podman pull localhost/absent`" in refused.err
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(work.path))
        assert "Install Docker or Podman" in work.run(*FLAGS).err
    assert not work.fake.requests


@pytest.mark.parametrize(
    "use, cure",
    [
        ("memory=2).run('true')", "in bytes"),
        ("memory='1GB').run('true')", "in bytes"),
        ("cpus=0).run('true')", "above 0"),
        (").run(['ls', '-l'])", "one string"),
        (").put('/a', 5)", "text or bytes"),
    ],
)
def test_a_wrong_argument_is_named_with_its_cure(work, podman, use, cure):
    counting(work, 1)
    source = EXAMPLE.read_text().replace("box = ctx", "box = await ctx", 1)
    edited = work.write("edited.py", source.replace("image=IMAGE)", f"image=IMAGE, {use}"))
    ran = work.run("--benchmark", edited, *FLAGS[2:])
    assert ran.code != 0 and cure in ran.out + ran.err
    assert not work.fake.requests
