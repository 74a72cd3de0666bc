"""Ordinary slips in a user's benchmark never cost a reply or change a score."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy
import pytest

import proctor
from proctor.plugin import Attempt, NoReply, Program, Totals
from tests.engine.test_record import Prints, ask_once, benchmark, result, run
from tests.fake import Act, error
from tests.support import KEY, PRICE, finish, needs_sandbox

FILE = """
from pathlib import Path
from pydantic import BaseModel, Field
from proctor.plugin import Eval

class Mine(Eval):
    class Options({base}):
        {option}

    def tasks(self, path):
        return [(i, i, None) for i in "abc"]

    async def solve(self, problem, ctx):
        return (await ctx.ask("only", "{prompt} " + problem)).text

    async def grade(self, result, answer, ctx):
        return True
"""
FLAGS = ("--benchmark", "mine.py", "--data_dir", "data.txt")


def write(work, prompt="Old", option="pass", base="Eval.Options"):
    work.write("data.txt", "x")
    work.write("mine.py", FILE.format(prompt=prompt, option=option, base=base))


def cli(work, *flags):
    return finish(work.fork("run", "--config", "fake", *FLAGS, *flags))


def refusal(work, *flags):
    """The error of a run that must be refused before it buys anything."""
    bought = len(work.fake.requests)
    ended = cli(work, *flags)
    assert (ended.code, len(work.fake.requests)) == (1, bought), ended.out
    return ended.out


def test_a_step_after_a_caught_outage_is_not_kept(work):
    async def solve(self, problem, ctx):
        text = ""
        with contextlib.suppress(NoReply):
            text = (await ctx.ask("draft", "Write.")).text
        return await ctx.step("check", lambda: text == "right")

    work.fake.plays(error(500), Act("right"))
    assert run(benchmark(solve)).state == "incomplete"
    done = run(benchmark(solve))
    assert (done.state, done.score().score) == ("done", 1)


def test_a_call_after_a_caught_outage_does_not_jam_the_folder(work):
    async def solve(self, problem, ctx):
        asks = (ctx.ask(f"draft/{n}", f"Draft {n}") for n in range(2))
        drafts = await asyncio.gather(*asks, return_exceptions=True)
        texts = [d.text for d in drafts if not isinstance(d, Exception)]
        return (await ctx.ask("pick", f"Pick one of {texts}")).text

    work.fake.plays(error(500), Act("fine"))
    assert run(benchmark(solve)).state == "incomplete"
    assert run(benchmark(solve)).state == "done"
    picks = [seen.prompt for seen in work.fake.requests if "Pick" in seen.prompt]
    assert picks == ["Pick one of ['fine', 'fine']"]


def test_a_step_that_raised_and_was_caught_in_solve_can_be_resumed(work):
    up = []

    async def solve(self, problem, ctx):
        try:
            seen = await ctx.step("tool", lambda: up[0])
        except IndexError:
            seen = "The tool failed."
        await ctx.ask("one", seen)
        return (await ctx.ask("two", "Go on.")).text

    work.fake.plays(Act(), error(500), Act())
    assert run(benchmark(solve)).state == "incomplete"
    up.append("The tool works.")
    assert run(benchmark(solve)).state == "incomplete"
    assert run(benchmark(solve)).state == "done"
    assert [seen.prompt for seen in work.fake.answered] == ["The tool works.", "Go on."]


def test_a_step_that_raised_in_grade_is_named_with_its_cure(work):
    async def grade(self, result, answer, ctx):
        try:
            return await ctx.step("check", lambda: int(result) == 4)
        except ValueError:
            return None

    work.fake.plays(Act("four"))
    assert run(benchmark(ask_once, grade)).state == "incomplete"
    assert "catch that inside the step" in (work.path / "logs/fake/t.jsonl").read_text()


def test_a_solve_that_changes_its_problem_sends_what_it_wrote(work):
    async def solve(self, problem, ctx):
        problem[-1]["content"] += " Be brief."
        return (await ctx.ask("only", problem)).text

    asked = [{"role": "user", "content": "Why?"}]
    run(benchmark(solve, tasks=lambda *_: [("t", asked, None)]), samples=2)
    assert [seen.prompt for seen in work.fake.requests] == ["Why? Be brief."] * 2


def test_an_edited_prompt_is_refused_when_samples_are_added(work):
    write(work)
    assert cli(work).code == 0
    write(work, prompt="Newer")
    assert "3 tasks have changed (a, b, c)" in refusal(work, "--samples", 2)


def test_an_edited_prompt_is_refused_after_a_run_with_nothing_to_do(work):
    write(work)
    assert cli(work, "--limit", 1).code == 0
    write(work, prompt="Newer")
    assert "1 task has changed (a)" in refusal(work, "--limit", 1)
    assert "1 task has changed (a)" in refusal(work)


def test_an_edited_prompt_is_refused_in_a_notebook(work):
    def kind(word):
        async def solve(self, problem, ctx):
            return (await ctx.ask("only", f"{word} {problem}")).text

        return benchmark(solve, ids="ab", __module__="a_notebook")

    run(kind("Old"), limit=1)
    with pytest.raises(proctor.ProctorError, match=r"1 task has changed \(a\)"):
        run(kind("New"))
    assert len(work.fake.requests) == 1


def test_a_step_in_grade_follows_a_reparsed_result(work):
    async def stripped(self, problem, ctx):
        return (await ask_once(self, problem, ctx)).rstrip(".")

    async def grade(self, result, answer, ctx):
        return await ctx.step("checker", lambda: result == "4")

    work.fake.plays(Act("4."))
    assert run(benchmark(ask_once, grade)).score().score == 0
    scores = proctor.score("out", benchmark=benchmark(stripped, grade), reparse=True)
    assert (scores.score, scores.complete) == (1, True)


def test_an_edited_assistant_turn_is_another_request(work, capsys):
    async def solve(self, problem, ctx):
        first = await ctx.ask("first", "Count.")
        for said in ("one", "two"):
            turn = first.as_message().model_copy(update={"content": said})
            await ctx.ask("again", [turn, {"role": "user", "content": "Sure?"}])
        return True

    assert run(benchmark(solve)).state == "incomplete"
    assert "The call sample/1/again was made with another request" in capsys.readouterr().out


def test_a_parameter_given_as_a_keyword_is_refused(work, capsys):
    async def solve(self, problem, ctx):
        return (await ctx.ask("only", "Hi", temperature=0, system="Be brief.")).text

    assert (run(benchmark(solve)).state, work.fake.requests) == ("incomplete", [])
    assert "unexpected keyword argument 'temperature'" in capsys.readouterr().out


def giving(value):
    async def solve(self, problem, ctx):
        await ask_once(self, problem, ctx)
        return value

    async def grade(self, result, answer, ctx):
        return result == value

    return benchmark(solve, grade)


def test_an_infinite_result_is_read_back_as_it_was(work):
    assert run(giving(float("inf"))).state == "done"
    assert (result(), proctor.score("out").score) == (float("inf"), 1)


def test_a_number_too_long_to_save_is_refused_and_its_reply_is_kept(work, capsys):
    assert run(giving(7**6000)).state == "incomplete"
    assert "The result of solve cannot be kept as JSON" in capsys.readouterr().out
    assert (run(giving(7)).state, len(work.fake.requests)) == ("done", 1)


def test_half_a_surrogate_pair_in_a_result(work):
    async def solve(self, problem, ctx):
        return json.loads(await ask_once(self, problem, ctx))

    work.fake.plays(Act('{"\\ud83d": "\\ud83d"}'))
    assert run(benchmark(solve)).state == "done"


@pytest.mark.parametrize("kind", ["SystemExit", "__import__('asyncio').CancelledError"])
def test_one_tasks_exit_loses_no_other_tasks_reply(work, kind):
    write(work)
    source = (work.path / "mine.py").read_text()
    work.write("mine.py", source.replace("return True", f"if result == 'a': raise {kind}"))
    work.fake.script = lambda seen: Act(seen.prompt[-1], delay=0.2 if "a" in seen.prompt else 1)
    ended = cli(work)
    cli(work)
    assert (ended.code, len(work.fake.requests)) == (1, 3), ended.out
    assert "mine.py" in ended.out


@needs_sandbox
def test_rejudge_leaves_a_stored_result_alone(work):
    def kind(read):
        async def solve(self, problem, ctx):
            return read(await ask_once(self, problem, ctx))

        async def grade(self, result, answer, ctx):
            program = Program(language="script", source=result)
            return (await ctx.judge(program, Prints("4"))).passed == 1

        return benchmark(solve, grade, languages=["script"])

    work.fake.plays(Act("print(4)"))
    run(kind(str))
    proctor.score("out", benchmark=kind(str.upper), rejudge=True)
    assert result() == "print(4)"


@needs_sandbox
def test_a_rejudge_saves_a_verdict_that_a_later_request_quoted_and_buys_nothing(work):
    async def solve(self, problem, ctx):
        source = await ask_once(self, problem, ctx)
        judged = await ctx.judge(Program(language="script", source=source), Prints("4"))
        await ctx.ask("mend", f"It gave {judged.cases[0]!r}. Mend it.")
        return judged.passed

    work.fake.plays(Act("import time; print(time.time())"))
    run(benchmark(solve, languages=["script"]))
    printed = re.compile(r'"output": "([\d.]+)')
    before = printed.findall(Path("out/t.json").read_text())
    scores = proctor.score("out", rejudge=True)
    assert printed.findall(Path("out/t.json").read_text()) > before
    assert (scores.problems, len(work.fake.requests)) == ([], 2)


@pytest.mark.slow
def test_an_option_that_is_a_set_resumes(work):
    write(work, option="topics: set[str] = set()")
    for seed in "123":
        command = ("run", "--config", "fake", *FLAGS, "--dry-run")[: None if seed != "1" else -1]
        process = work.spawn(
            *command, "--topics", *"pqrstu", env=os.environ | {"PYTHONHASHSEED": seed}
        )
        ended = finish(process)
        assert ended.code == 0, ended.out


def test_paths_in_a_list_option_stand_for_their_content(work):
    write(work, option="shots: list[Path] = []")
    work.write("shot.txt", "one")
    assert cli(work, "--shots", "shot.txt", "--limit", 1).code == 0
    work.write("shot.txt", "two")
    assert "another experiment: --shots was" in refusal(work, "--shots", "shot.txt")


@pytest.mark.parametrize(
    ("base", "option", "said"),
    [
        ("", "words: int = 1", "write `class Options(Eval.Options)`"),
        ("Eval.Options", "help: bool = False", "help is one of Proctor's options"),
        ("Eval.Options", "help_all: bool = False", "help_all is one of Proctor's options"),
        ("Eval.Options", "pattern: type = int", "Use what JSON can hold"),
    ],
)
def test_options_that_cannot_work_are_refused(work, base, option, said):
    write(work, base=base, option=option)
    assert said in refusal(work)


def test_an_option_may_have_an_alias(work):
    write(work, option="words: int = Field(1, alias='length')")
    assert cli(work, "--words", 2).code == 0
    assert work.score()["score"] == 3


def test_a_key_in_a_plug_in_providers_error_reaches_no_file(work):
    work.write(
        "leaky.py",
        "from proctor.plugin import Rejected, SimpleProvider\n"
        "class Leaky(SimpleProvider):\n"
        "    async def reply(self, request):\n"
        "        raise Rejected(f'400 for /v1?key={self.config.api_key()}')\n",
    )
    work.write("provider_config.yml", "mine: {api: leaky.py, rate: 60, period: 60}")
    work.model(provider="mine")
    run(benchmark(ask_once))
    files = [path for path in work.path.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
    assert "400 for /v1?key=[key]" in Path("logs/fake/t.jsonl").read_text()


def test_an_edited_prompt_is_refused_while_its_batch_is_pending(work):
    write(work)
    work.model(wire="messages", batch=True)
    work.fake.jobs_end = False
    process = work.fork("run", "--config", "fake", *FLAGS, "--limit", 1)
    records = work.out / ".proctor/jobs"
    work.fake.wait_for(lambda: any('"id": "' in r.read_text() for r in records.glob("[!.]*.json")))
    process.kill()
    process.wait()
    work.fake.jobs_end = True
    write(work, prompt="Newer")
    assert "1 task has changed (a)" in refusal(work)


async def first_of(ctx, *work):
    return await anext(ctx.as_completed(*work))


async def text_of(ctx, name):
    return (await ctx.ask(name, name)).text


async def within(work):
    try:
        return await asyncio.wait_for(work, 0.05)
    except TimeoutError:
        return None


async def left_running(work, *, cancel):
    done, _ = await asyncio.wait([task := asyncio.create_task(work)], timeout=0.05)
    if cancel:
        task.cancel()
    return task.result() if done else None


def not_cancelled(ctx):
    return left_running(text_of(ctx, "one"), cancel=False)


TIMEOUTS = {
    "ask": lambda ctx: within(text_of(ctx, "one")),
    "gather": lambda ctx: within(ctx.gather(text_of(ctx, "one"), text_of(ctx, "two"))),
    "as_completed": lambda ctx: within(first_of(ctx, text_of(ctx, "one"))),
    "around a step": lambda ctx: within(ctx.step("step", lambda: text_of(ctx, "one"))),
    "inside a step": lambda ctx: ctx.step("step", lambda: within(text_of(ctx, "one"))),
    "cancelled": lambda ctx: left_running(text_of(ctx, "one"), cancel=True),
}
UNCANCELLED = {
    "not cancelled": not_cancelled,
    "not cancelled in a step": lambda ctx: ctx.step("step", lambda: not_cancelled(ctx)),
    "not cancelled in a race": lambda ctx: first_of(ctx, not_cancelled(ctx)),
}


@pytest.mark.parametrize("how", TIMEOUTS | UNCANCELLED)
def test_a_caught_timeout_turns_neither_an_outage_nor_a_slow_reply_into_a_wrong_answer(work, how):
    kind = benchmark(lambda self, problem, ctx: (TIMEOUTS | UNCANCELLED)[how](ctx))
    work.fake.script = lambda seen: replace(error(500), delay=0.2)
    assert run(kind).state == "incomplete"
    work.fake.script = lambda seen: Act(delay=0.2)
    done = next(ended for ended in (run(kind) for _ in range(5)) if ended.state == "done")
    prompts = [seen.prompt for seen in work.fake.answered]
    assert (done.score().score, len(prompts)) == (1, len(set(prompts)))


@pytest.mark.parametrize("how", TIMEOUTS)
def test_nothing_is_bought_on_the_path_that_a_timeout_opens(work, capsys, how):
    async def solve(self, problem, ctx):
        return (await ctx.ask("answer", f"Hint: {await TIMEOUTS[how](ctx)}")).text

    work.fake.script = lambda seen: Act(delay=0.2)
    assert run(benchmark(solve)).state == "incomplete"
    assert "stopped waiting" in capsys.readouterr().out
    assert any(run(benchmark(solve)).state == "done" for _ in range(5))
    assert "Hint: None" not in [seen.prompt for seen in work.fake.requests]


def test_a_vote_that_leaves_a_slow_call_running_is_not_counted_as_wrong(work):
    work.fake.script = lambda seen: Act(delay=0.2)
    kind = benchmark(lambda self, problem, ctx: not_cancelled(ctx))
    done = run(kind, strategy="vote", votes=2)
    assert (done.state, done.score().score, len(work.fake.requests)) == ("done", 1, 2)


def test_a_stateful_step_is_replayed_with_the_order_that_its_race_had(work):
    async def solve(self, problem, ctx):
        seen = []

        async def race():
            seen.append(await first_of(ctx, text_of(ctx, "slow"), text_of(ctx, "fast")))

        await ctx.step("race", race, stateful=True)
        return await text_of(ctx, f"{seen[0]} won")

    def script(seen):
        return Act(seen.prompt, delay=0.3 * (seen.prompt == "slow"))

    work.fake.script = lambda seen: error(500) if "won" in seen.prompt else script(seen)
    assert run(benchmark(solve)).state == "incomplete"
    [winner] = {seen.prompt for seen in work.fake.requests if "won" in seen.prompt}
    work.fake.script = script
    assert (run(benchmark(solve)).state, result()) == ("done", winner)


def test_a_loop_that_only_a_timeout_ends_is_not_run_again(work):
    async def drafts(ctx):
        for n in range(20):
            await ctx.ask(f"draft/{n}", "Better.")

    work.fake.script = lambda seen: Act(delay=0.2)
    done = run(benchmark(lambda self, problem, ctx: within(drafts(ctx))))
    assert (done.state, len(work.fake.requests)) == ("incomplete", 1)


def test_a_mistake_that_cancels_a_sibling_is_the_one_reported(work, capsys):
    async def slip():
        await asyncio.sleep(0.05)
        raise KeyError("mine")

    async def solve(self, problem, ctx):
        await ctx.step("begin", lambda: None)
        async with asyncio.TaskGroup() as group:
            group.create_task(ctx.ask("slow", "Slow."))
            group.create_task(slip())

    work.fake.script = lambda seen: Act(delay=0.3)
    assert run(benchmark(solve)).state == "incomplete"
    assert "KeyError: 'mine'" in capsys.readouterr().out


def test_a_timeout_while_a_stateful_step_is_replayed_gives_no_result(work):
    pauses = [0]

    async def solve(self, problem, ctx):
        paused = ctx.step("pause", lambda: asyncio.sleep(pauses[0], "Done"), stateful=True)
        return await within(paused) and await ask_once(self, problem, ctx)

    work.fake.plays(error(500), Act())
    run(benchmark(solve))
    pauses[0] = 0.2
    assert (run(benchmark(solve)).state, result()) == ("incomplete", None)


def test_a_step_that_is_given_up_and_then_fails_runs_once(work):
    began = []

    async def download():
        began.append(True)
        await asyncio.sleep(0.2)
        raise OSError("Down")

    async def solve(self, problem, ctx):
        return await within(ctx.step("download", download))

    assert (run(benchmark(solve)).state, began) == ("incomplete", [True])


def test_a_pilot_projects_a_cost_when_the_requests_come_after_a_step(work):
    async def solve(self, problem, ctx):
        await ctx.step("clock", time.time)
        return await ask_once(self, problem, ctx)

    pilot = run(benchmark(solve, ids=range(8)), pilot=3)
    assert pilot.projection["dollars"] == pytest.approx(5 * PRICE)


def test_a_vote_on_attempts_with_different_problems_is_refused_before_it_spends(work):
    def attempts(self, task, record):
        return [Attempt(f"try/{n}", f"with hint {n}", None) for n in (1, 2)]

    with pytest.raises(proctor.ProctorError, match="ask different things"):
        run(benchmark(ask_once, attempts=attempts), strategy="vote")
    assert not work.fake.requests


def with_facts(self, task, record, result):
    result.facts["length"] = numpy.int64(3)
    return result


def total_length(self, tasks):
    return Totals({"length": sum(task.facts["length"] for task in tasks)})


def test_numpys_numbers_are_saved_as_numbers(work):
    kind = benchmark(ask_once, ids="ab", summarise=with_facts, sum_up=total_length)
    run(kind).score(results_dir="r")
    assert json.loads(Path("r/results.json").read_text())["length"] == 6


def test_a_sum_up_that_trips_on_a_damaged_file_leaves_the_score_and_names_the_file(work):
    done = run(benchmark(ask_once, ids="ab", summarise=with_facts, sum_up=total_length))
    Path("out/b.json").write_text("{")
    assert done.score().figures["length"] == 6  # The record stands in for the file.
    shutil.rmtree("out/.proctor/record")
    scores = done.score()
    assert "own figures are missing" in repr(scores) and scores.score == 0.5
    assert "b.json" in scores.problems[0] and "KeyError: 'length'" in scores.problems[1]


def test_a_summarise_that_returns_nothing_is_named_by_the_run(work, capsys):
    done = run(benchmark(ask_once, summarise=lambda *_: None))
    assert "cannot be scored. `summarise` gave None" in capsys.readouterr().out
    assert "Return its `result`" in done.score().problems[0]


def test_a_task_that_cannot_be_summed_up_still_shows_what_it_cost(work):
    async def grade(self, result, answer, ctx):
        return bool(await ctx.ask("mark", result))

    scores = run(benchmark(ask_once, grade, summarise=lambda *_: 1 / 0)).score()
    assert "ZeroDivisionError" in scores.problems[0] and not scores.complete
    assert len(work.fake.requests) == 2
    assert (scores.cost, scores.grading_cost) == pytest.approx((PRICE, PRICE))


def test_a_rerun_notes_the_grades_of_a_notebooks_changed_class(work):
    async def strict(self, result, answer, ctx):
        return False

    for grade, score in ((None, 1), (strict, 0), (strict, 0)):
        run(benchmark(ask_once, grade, __module__="a_notebook"))
        noted = Path("out/.proctor/index.jsonl").read_text().splitlines()
        assert json.loads(noted[-1])["result"]["score"] == score
    assert len(noted) == 2
