"""The engine keeps a record of each task, and replays a benchmark's functions over it."""

import asyncio
import contextlib
import itertools
import json
import os
import shutil
import signal
import stat
import threading
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import Mock

import pytest

import proctor
from proctor.config.benchmarks import register
from proctor.plugin import Allowance, Eval, Image, Message, NoReply, Program, TooLong, Verdict
from proctor.store.folder import Folder
from tests.fake import Act, error
from tests.support import PRICE, ROOT, finish, needs_sandbox

DOUBTING = ROOT / "docs/examples/second_thoughts.py"
DATA = DOUBTING.with_name("arithmetic.jsonl")


@dataclass
class Prints:
    """A suite of one case, which passes if the program prints the key."""

    key: str

    def __len__(self):
        return 1

    def judge(self, index, program, stage):
        result = stage.run(program, b"", Allowance())
        if result.output.strip() == self.key:
            return result
        return result.model_copy(update={"verdict": Verdict.WRONG_ANSWER})


def benchmark(solve, grade=None, ids=("t",), **members):
    """Make a benchmark from a `solve`. By default any result that is true is right."""

    async def truth(self, result, answer, ctx):
        return bool(result)

    members |= {"solve": solve, "grade": grade or truth}
    return type("Mine", (Eval,), {"tasks": lambda _, path: ((i, i, None) for i in ids)} | members)


def run(kind, **options):
    return proctor.run("fake", ".", "out", benchmark=kind, **{"retry_attempts": 1} | options)


def result(name="t"):
    return json.loads(Path(f"out/{name}.json").read_text()).get("results", {}).get("sample/1")


async def ask_once(self, problem, ctx):
    return (await ctx.ask("only", f"Task {problem}")).text


def kill_at_write(patch, number):
    """Make a forked run kill itself right after its Nth write, rename or removal of a file."""
    writes = itertools.count(1)

    def deadly(function):
        def wrapper(*arguments, **options):
            done = function(*arguments, **options)
            target = arguments[0]
            name = Path(f"/proc/self/fd/{target}").readlink() if isinstance(target, int) else target
            is_ours = "submissions" in str(name) and "/runs/" not in str(name)
            is_ours &= not (isinstance(target, int) and "manifest" in name.name)  # No run yet.
            if is_ours and os.getpid() != parent and next(writes) == number:
                os.kill(os.getpid(), signal.SIGKILL)
            return done

        return wrapper

    parent = os.getpid()
    for name in ("write", "replace", "unlink"):
        patch.setattr(os, name, deadly(getattr(os, name)))


@pytest.mark.slow
def test_killed_at_each_step_in_turn_it_ends_alike_and_costs_the_bill(work, monkeypatch):
    def script(seen):
        said = [turn["content"] for turn in seen.body["messages"] if turn["role"] == "user"]
        return Act(f"1080, whatever you mean by {said[1:]}")

    work.fake.script = script
    command = ("run", "--config", "fake", "--benchmark", DOUBTING, "--data_dir", DATA)
    command += ("--task_id", "eggs", "--doubts", 3)
    assert work.proctor(*command).code == 0
    undisturbed = work.submission("eggs")["results"]
    for number in itertools.count(1):
        shutil.rmtree(work.out)
        work.fake.requests.clear()
        with monkeypatch.context() as patch:
            kill_at_write(patch, number)
            if (code := finish(work.fork(*command)).code) == 0:
                break
        assert code == -signal.SIGKILL
        bill = len(work.fake.answered) * PRICE
        if bill or Folder(work.out).manifest():
            assert work.score()["total_cost"] == pytest.approx(bill)
        assert work.proctor(*command).code == 0
        assert work.submission("eggs")["results"] == undisturbed
        assert len({seen.body["messages"][0]["content"] for seen in work.fake.requests}) == 1
        figures = work.score()
        assert (len(work.fake.answered), figures["score"]) == (4, 1)
        assert figures["total_cost"] == pytest.approx(4 * PRICE)
    assert number > 12


def test_a_benchmarks_option_is_a_flag_a_keyword_and_part_of_its_identity(work):
    flags = ("--benchmark", DOUBTING, "--data_dir", DATA, "--limit", 1)
    assert "how often to doubt" in work.run(*flags, "--help").out
    assert "1 task to run: 5 requests" in work.run(*flags, "--doubts", 4, "--dry-run").out
    assert "--doubts cannot be '0'" in work.run(*flags, "--doubts", 0).err
    assert work.run("--doubts", 2).code == 2
    assert work.run(*flags).code == work.run(*flags, "--doubts", 2).code == 0
    refused = work.run(*flags, "--doubts", 3)
    assert (refused.code, len(work.fake.requests)) == (1, 3)
    assert "--doubts was 2 and is now 3" in refused.err
    with pytest.raises(proctor.ProctorError, match="--doubts was 2 and is now 1"):
        proctor.run("fake", DATA, work.out, benchmark=DOUBTING, doubts="1")


def test_an_option_that_a_benchmark_gains_later_has_had_its_default(work):
    class Options(Eval.Options):
        tone: str = "plain"

    run(benchmark(ask_once))
    assert run(benchmark(ask_once, Options=Options)).state == "done"
    with pytest.raises(proctor.ProctorError, match="--tone was plain"):
        run(benchmark(ask_once, Options=Options), tone="rude")
    clash = type("Options", (Eval.Options,), {"__annotations__": {"limit": int}, "limit": 1})
    with pytest.raises(proctor.ProctorError, match="limit is one of Proctor's options"):
        run(benchmark(ask_once, Options=clash))


def test_another_request_under_a_used_name_is_an_error_and_never_a_replay(work):
    wording = ["One"]

    async def solve(self, problem, ctx):
        await ctx.ask("first", wording[0])
        return (await ctx.ask("second", "Two")).text

    work.fake.plays(Act(), error(500), Act())
    assert run(benchmark(solve)).state == "incomplete"
    wording[0] = "Uno"
    with pytest.raises(proctor.ProctorError, match="sample/1/first was made with another request"):
        run(benchmark(solve))
    assert len(work.fake.requests) == 2
    assert run(benchmark(solve), update=True).state == "done"
    assert [seen.prompt for seen in work.fake.requests[2:]] == ["Uno", "Two"]


def test_one_name_for_two_requests_is_an_error_even_if_it_is_caught(work):
    async def solve(self, problem, ctx):
        for question in ("One", "Two"):
            with contextlib.suppress(Exception):
                await ctx.ask("same", question)
        return "no matter"

    done = run(benchmark(solve))
    assert (done.state, result()) == ("incomplete", None)
    assert "another request" in done.score().problems[0]


@pytest.mark.parametrize("style", ["eval", "path"])
def test_a_task_whose_image_has_changed_is_another_task(work, style):
    def picture():
        return [Message(role="user", content="What?", images=(Image(data=file.read_text(), at=0),))]

    async def solve(self, problem, ctx):
        return (await ctx.ask("look", picture())).text

    def tasks(self, path):
        return [("t", file if style == "path" else picture(), None)]

    kind = benchmark(solve, tasks=tasks)
    file = Path("x.png")
    file.write_text("AAAA")
    assert run(kind).state == run(kind).state == "done"
    file.write_text("BBBB")
    with pytest.raises(proctor.ProctorError, match="the problem differs"):
        run(kind)


def test_an_outage_is_no_result_whatever_the_benchmark_catches(work):
    async def solve(self, problem, ctx):
        try:
            return await ask_once(self, problem, ctx)
        except Exception:
            return ""

    work.fake.plays(error(500, "Down"), Act())
    scores = run(benchmark(solve)).score()
    assert (scores.complete, scores.figures["outcomes"]["attempts"]["errored"]) == (False, 1)
    assert run(benchmark(solve)).score().score == 1


@pytest.mark.parametrize("how", ["gather", "asyncio", "task group", "timeout"])
def test_a_reply_in_flight_lands_when_its_sibling_fails_or_its_caller_gives_up(work, how):
    async def solve(self, problem, ctx):
        asks = (ctx.ask(name, name) for name in ("slow", "failing"))
        if how == "timeout":
            await asyncio.wait_for(next(asks), 0.1)
        elif how == "task group":
            async with asyncio.TaskGroup() as group:
                [group.create_task(ask) for ask in asks]
        else:
            await (ctx.gather if how == "gather" else asyncio.gather)(*asks)

    work.fake.script = lambda seen: Act(delay=0.6) if seen.prompt == "slow" else error(500)
    done = run(benchmark(solve))
    assert (done.state == "done", done.score().cost) == (how == "timeout", pytest.approx(PRICE))
    assert [*json.loads(Path("out/t.json").read_text())["calls"]] == ["sample/1/slow"]


def test_the_order_of_arrival_is_replayed_in_each_branch(work):
    arrived = {f"{side}{n}": threading.Event() for side in "ab" for n in range(3)}
    waits_for = {"a2": "a1", "a0": "a2", "b0": "b2", "b1": "b0"}

    async def race(ctx, side):
        asks, order = (ctx.ask(f"{side}{n}", f"{side}{n}") for n in range(3)), []
        async for reply in ctx.as_completed(*asks):
            order.append(reply.text)
            arrived[reply.text].set()
        return order

    async def solve(self, problem, ctx):
        orders = await ctx.gather(race(ctx, "a"), race(ctx, "b"))
        await ctx.ask("last", str(orders))
        return orders

    holds = {name: arrived[before] for name, before in waits_for.items()}
    work.fake.script = lambda s: (
        Act(s.prompt, hold=holds.get(s.prompt)) if s.prompt in arrived else error(500)
    )
    assert run(benchmark(solve)).state == "incomplete"
    first = work.fake.requests[-1].prompt
    work.fake.plays(Act())
    assert run(benchmark(solve)).state == "done"
    assert str(result()) == first == "[['a1', 'a2', 'a0'], ['b2', 'b0', 'b1']]"
    assert len(work.fake.answered) == 7


def test_steps_run_once_and_chance_differs_by_task_sample_and_scope(work):
    ran = Mock()  # A step that changed a list of ours could not be skipped.
    drawn = set()

    async def tool():
        ran()
        return (1, {"nested": {2}})

    async def solve(self, problem, ctx):
        drawn.update(c.random("dice").random() for c in (ctx, ctx.scope("inner")))
        value = await ctx.step("tool", tool)
        value.append("changed by the benchmark")
        await ctx.ask("only", "Go")
        return value

    kind = benchmark(solve, ids="tu")
    run(kind, dry_run=True)
    assert not ran.called
    work.fake.plays(*[error(500)] * 4, Act())
    assert (run(kind, samples=2).state, run(kind, samples=2).state) == ("incomplete", "done")
    assert (ran.call_count, len(drawn)) == (4, 8)
    assert result() == [1, {"nested": [2]}, "changed by the benchmark"]


def test_an_overflow_is_recorded_if_it_is_built_on_and_else_asked_again(work):
    async def solve(self, problem, ctx):
        try:
            await ctx.ask("long", "Long")
        except TooLong:
            if problem == "uncaught":
                raise
        return (await ctx.ask("short", "Short")).text

    too_long = error(400, code="context_length_exceeded")
    work.fake.plays(too_long, error(500), Act())
    assert [run(benchmark(solve)).state for _ in range(2)] == ["incomplete", "done"]
    assert [seen.prompt for seen in work.fake.requests] == ["Long", "Short", "Short"]
    shutil.rmtree("out")
    work.fake.plays(too_long, Act())
    kind = benchmark(solve, ids=["uncaught"])
    assert run(kind).score().figures["outcomes"]["attempts"]["errored"] == 1
    assert run(kind).state == "done"


def test_an_uncaught_overflow_does_not_reopen_one_that_was_built_on(work):
    async def solve(self, problem, ctx):
        try:
            first = await ctx.ask("long", "Long")
        except TooLong:
            first = await ctx.ask("short", "Short")
        return (await ctx.ask("next", f"After {first.text}")).text

    too_long = error(400, code="context_length_exceeded")
    work.fake.plays(too_long, Act("one"), too_long, Act("two"))
    assert [run(benchmark(solve)).state for _ in range(2)] == ["incomplete", "done"]
    assert [s.prompt for s in work.fake.requests] == ["Long", "Short", "After one", "After one"]


def test_an_edited_parser_takes_effect_at_once_and_a_deleted_file_is_asked_afresh(work):
    async def stricter(self, problem, ctx):
        return "yes" in await ask_once(self, problem, ctx)

    assert run(benchmark(ask_once)).score().score == 1
    assert proctor.score("out", benchmark=benchmark(stricter)).score == 0
    assert run(benchmark(stricter)).score().score == 0
    assert (result(), len(work.fake.requests)) == (False, 1)
    Path("out/t.json").unlink()
    work.fake.plays(Act("yes"))
    scores = run(benchmark(stricter)).score()
    assert scores.score == 1
    assert (scores.cost, scores.figures["replaced_cost"]) == pytest.approx((PRICE, PRICE))


def test_a_mistake_in_grade_costs_no_reply_and_a_mended_grader_asks_only_for_itself(work):
    def grader(wording):
        async def grade(self, result, answer, ctx):
            return len((await ctx.ask("mark", wording["now"])).text) > 0

        return benchmark(ask_once, grade)

    scores = run(grader({})).score()
    assert "KeyError: 'now'" in scores.problems[0] and scores.cost == pytest.approx(PRICE)
    for wording in ("Good?", "Good?", "Really good?"):
        assert run(grader({"now": wording})).score().score == 1
    scores = proctor.score("out")
    assert (scores.cost, scores.grading_cost) == pytest.approx((PRICE, 2 * PRICE))
    assert len(work.fake.requests) == 3


@pytest.mark.parametrize(
    ("grade", "message"), [(2, "gave 2"), ("yes", "gave 'yes'"), (float("nan"), "gave nan")]
)
def test_a_grade_out_of_range_is_named(work, grade, message):
    async def give(self, result, answer, ctx):
        return grade

    assert message in run(benchmark(ask_once, give)).score().problems[0]


def test_a_result_that_json_cannot_hold_is_named_and_the_reply_is_kept(work):
    async def solve(self, problem, ctx):
        await ask_once(self, problem, ctx)
        return threading.Lock()

    assert "cannot be kept as JSON" in run(benchmark(solve)).score().problems[0]
    assert (run(benchmark(ask_once)).state, len(work.fake.requests)) == ("done", 1)


def test_any_string_is_a_task_id(work):
    ids = ["HumanEval/0", "HumanEval_0", "../up", "results", "submission", "", ".x", "=é\n" * 200]
    work.fake.plays(Act("half a pair: \ud83d"))
    kind = benchmark(ask_once, ids=ids)
    assert run(kind).state == run(kind, enable_metrics=True).state == "done"
    scores = proctor.score("out", results_dir="out")
    assert ([row["task"] for row in scores.rows()], scores.score, scores.problems) == (ids, 1, [])
    assert len(work.fake.requests) == len(ids) == len([*Path("out").glob("*.json")]) - 1
    assert "half a pair" in work.proctor("show", "out", "--task_id", "HumanEval/0").out
    assert work.proctor("report", "out", "--html", "page.html").code == 0


def test_a_calls_own_parameters_are_sent_hashed_and_capped(work):
    async def solve(self, problem, ctx):
        await ctx.ask("usual", "One")
        return (await ctx.ask("long", "Two", params={"max_tokens": 90_000, "seed": 1})).text

    assert run(benchmark(solve), max_cost=0.5).state == "stopped"
    assert run(benchmark(solve), max_cost=5).state == "done"
    sent = [(seen.body["max_tokens"], seen.body.get("seed")) for seen in work.fake.requests]
    assert sent == [(500, None), (90_000, 1)]


def test_without_a_bound_the_estimate_says_that_it_is_partial(work, capsys):
    run(benchmark(ask_once, ids="tu"), dry_run=True)
    printed = capsys.readouterr().out
    assert "at least 2 requests" in printed and "does not say how many" in printed


@needs_sandbox
def test_a_verdict_is_recorded_and_rejudged_without_the_model(work):
    def expecting(key):
        async def grade(self, result, answer, ctx):
            return (await ctx.judge(Program(source=result), Prints(key))).passed

        return benchmark(ask_once, grade)

    work.fake.plays(Act("print(4)"))
    assert run(expecting("4")).score(sandbox="docker").score == 1
    register(expecting("5"))
    assert work.proctor("validate", "out").code == 1
    assert proctor.score("out").score == proctor.score("out", rejudge=True).score == 0
    assert (work.proctor("validate", "out").code, len(work.fake.requests)) == (0, 1)


def test_nothing_is_used_or_exported_before_it_would_survive_a_power_cut(work, monkeypatch):
    durable = {}
    checks = []
    fsync = os.fsync
    replace = os.replace

    def watch_fsync(descriptor):
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        status = os.fstat(descriptor)
        is_folder = stat.S_ISDIR(status.st_mode)
        content = {file.name for file in path.iterdir()} if is_folder else path.read_text()
        fsync(descriptor)
        durable[status.st_ino] = content

    def survives(text):
        (path,) = Folder(Path("out")).record.iterdir()
        listed = path.name in durable.get(path.parent.stat().st_ino, ())
        checks.append(listed and text in durable.get(path.stat().st_ino, ""))

    def watch_replace(source, target, **options):
        if Path(target).name == "t.json":
            survives('"kind": "result"')
        replace(source, target, **options)

    async def solve(self, problem, ctx):
        await ctx.step("clock", lambda: "A step")
        survives("A step")
        await ask_once(self, problem, ctx)
        survives("A paid reply")

    monkeypatch.setattr(os, "fsync", watch_fsync)
    monkeypatch.setattr(os, "replace", watch_replace)
    work.fake.plays(Act("A paid reply"))
    run(benchmark(solve))
    assert checks == [True] * 3


def test_a_layout_that_drops_a_reply_loses_neither_it_nor_its_cost(work):
    class Forgetful(type(Eval.layout)):
        def write(self, record, task):
            return super().write(record, task) | {"calls": {}}

    for _ in range(2):
        assert run(benchmark(ask_once, layout=Forgetful())).score().cost == pytest.approx(PRICE)
    assert len(work.fake.requests) == 1


def test_no_reply_is_an_exception_that_a_benchmark_may_retry(work):
    async def solve(self, problem, ctx):
        try:
            return await ask_once(self, problem, ctx)
        except NoReply:
            return await ask_once(self, problem, ctx)

    work.fake.plays(error(500), Act())
    assert run(benchmark(solve)).state == "done"
