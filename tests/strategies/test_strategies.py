"""Strategies, on benchmarks that they know nothing of."""

import itertools
import json
import random
import shutil
import signal
import time

import pytest

import proctor
from proctor.config.state import state_dir
from proctor.store.folder import Folder
from proctor.store.journal import Journal
from proctor.store.record_files import RecordReader
from tests.engine.test_tool_loop import python
from tests.fake import Act, error
from tests.support import APPS, PRICE, ROOT, coded, finish, needs_sandbox

pytestmark = pytest.mark.grid

TREE = ROOT / "docs/examples/tree_search.py"
SUMS = TREE.with_name("arithmetic.py")
EGGS = ("--benchmark", SUMS, "--data_dir", SUMS.with_suffix(".jsonl"), "--task_id", "eggs")
RIGHT = [[1, 0, 0, 0, 0]]
AS_JSON = """
import json

from proctor.plugin import Eval, read_json_lines

class Numbers(Eval):
    def tasks(self, path):
        for row in read_json_lines(path):
            yield row["id"], row["question"], row["answer"]

    async def solve(self, problem, ctx):
        return json.loads((await ctx.ask("only", problem)).text)

    async def grade(self, result, answer, ctx):
        return result == answer
"""
TWICE = """
from proctor.plugin import StrategyOptions

class Options(StrategyOptions):
    times: int = 2

def strategy(solve, options):
    async def last(problem, ctx):
        return [await solve(problem, ctx.scope(f"try/{n}")) for n in range(options.times)][-1]
    return last
"""


def test_on_arc_the_two_commonest_grids_are_the_attempts_and_carry_every_cost(work):
    texts = ["[[7]]", "[[7]]", "No idea.", "[[8]]", "[[7]]", str(RIGHT), str(RIGHT), "?", "?", "?"]
    flags = ("--data_dir", work.tasks(1), "--strategy", "vote", "--votes", 10)
    assert "1 task to run: 10 requests" in work.run(*flags, "--dry-run").out
    work.fake.plays(*map(Act, texts[:4]), error(500))
    assert work.run(*flags, "--retry_attempts", 1).code == 1
    assert work.score()["total_cost"] == pytest.approx(4 * PRICE)
    work.fake.plays(*map(Act, texts[4:]))
    assert work.run(*flags).code == work.run(*flags).code == 0
    first, second = work.attempts()
    assert (first["answer"], second["answer"]) == ([[7]], RIGHT)
    costs = [attempt["metadata"]["cost"]["total_cost"] for attempt in (first, second)]
    assert (costs, len(work.fake.answered)) == ([pytest.approx(10 * PRICE), 0], 10)
    assert work.score()["labels"] == ["vote", "10 votes"]
    assert work.score("--reparse")["score"] == 1
    assert "vote/10" in work.proctor("show", work.out, "--full", "--task_id", "t000").out
    assert "--votes was 10 and is now 3" in work.run(*flags[:-1], 3).err
    assert "--strategy was vote and is now direct" in work.run(*flags[:2]).err
    shutil.rmtree(work.out / ".proctor")
    figures = work.score("--task_dir", "tasks")
    assert (figures["score"], figures["total_cost"]) == (1, pytest.approx(10 * PRICE))


def test_a_vote_on_a_users_benchmark_passes_over_replies_without_an_answer(work):
    work.fake.plays(*map(Act, ["?", "?", "?", "12", "1080", "1,080.0"]))
    assert work.run(*EGGS, "--strategy", "Vote", "--votes", 6).code == 0
    assert work.submission("eggs")["results"] == {"sample/1": 1080}


def test_samples_give_the_mean_pass_at_k_and_the_majority(work):
    answers = {"eggs": iter(["1080", "1080", "3", "?"]), "dusk": iter(["-7", "-7", "1", "1"])}
    work.fake.script = lambda seen: Act(next(answers["eggs" if "eggs" in seen.prompt else "dusk"]))
    assert work.run(*EGGS[:4], "--limit", 2, "--samples", 4).code == 0
    figures = work.score("--limit", 2)
    assert figures["over_samples"] == pytest.approx(
        {"mean": 0.5, "pass@1": 0.5, "pass@2": 5 / 6, "pass@4": 1, "majority": 0.75}
        | {"pass^1": 0.5, "pass^2": 1 / 6, "pass^4": 0}
    )
    assert "pass@4 100" in figures["printed"].out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--votes", 3), "--votes needs --strategy vote."),
        (("--strategy", "vote", "--votes", 0), "--votes cannot be '0'"),
        (("--strategy", "voting"), "give direct, program, vote, tools or a .py file"),
        (("--strategy", "gone.py"), "gone.py"),
        (("--strategy", "empty.py"), "should have `def strategy(solve, options)`"),
        (("--strategy", "clash.py"), "the option limit exists"),
        (("--strategy", TREE), "Add --role critic=CONFIG"),
        (("--strategy", "tools", "--sandbox", "podman"), "--sandbox"),
        pytest.param(("--strategy", "vote", "--data_dir", APPS), "no vote", marks=needs_sandbox),
    ],
)
def test_a_strategy_that_cannot_work_is_refused_before_any_money_is_spent(work, flags, message):
    work.write("empty.py", "x = 1")
    work.write("clash.py", TWICE.replace("times", "limit"))
    refused = work.run(*flags)
    assert refused.code and message in refused.err and "Traceback" not in refused.err
    assert not work.fake.requests


def test_a_users_strategy_has_flags_a_label_and_an_identity(work):
    flags = ("--data_dir", work.tasks(1), "--strategy", work.write("again.py", TWICE))
    work.fake.plays(Act(str(RIGHT)))
    assert "--times" in work.run(*flags, "--help").out
    assert "again does not say how many" in work.run(*flags, "--times", 3).out
    assert len(work.fake.requests) == 6
    assert "again, times 3" in work.proctor("report", work.out).out
    work.write("again.py", f"# A remark.\n{TWICE}")
    assert work.run(*flags, "--times", 3).code == 0
    work.write("again.py", TWICE.replace("[-1]", "[0]") + "open('ran', 'w')")
    assert "--strategy was again (" in work.run(*flags, "--times", 3).err
    (work.path / "ran").unlink()
    work.write("again.py", TWICE + "open('ran', 'a')")
    shutil.rmtree(state_dir("plugins"))  # As on another person's machine.
    figures = work.score()
    assert (figures["score"], figures["labels"]) == (1, ["again", "times 3"])
    assert not (work.path / "ran").exists()


def test_a_strategy_that_rewords_the_prompt_resumes(work):
    source = """
def strategy(solve, options):
    async def ask(ctx, messages, tools, **asking):
        draft = await ctx.ask("", messages[-1].content + " Think first.")
        return await ctx.ask("check", draft.text)
    return lambda problem, ctx: solve(problem, ctx.asking_with(ask))
"""
    flags = ("--data_dir", work.tasks(1), "--strategy", work.write("hint.py", source))
    work.fake.plays(Act(), error(500))
    assert work.run(*flags, "--retry_attempts", 1).code == 1
    work.fake.plays(Act())
    assert (work.run(*flags).code, len(work.fake.answered)) == (0, 4)
    work.write("hint.py", source + "def bound(once, options): return 2")
    assert "`bound` gave 2. Give a Bound." in work.run(*flags, "--output_dir", "new").err


def test_a_vote_that_is_mixed_into_a_direct_run_keeps_every_cost_in_the_file(work):
    assert work.run("--data_dir", work.tasks(1), "--num_attempts", 1).code == 0
    assert work.run("--data_dir", "tasks", "--strategy", "vote", "--allow-mixed").code == 0
    costs = [attempt["metadata"]["cost"]["total_cost"] for attempt in work.attempts()]
    assert (sum(costs), len(work.fake.requests)) == (pytest.approx(6 * PRICE), 6)
    shutil.rmtree(work.out / ".proctor")
    assert work.score("--task_dir", "tasks")["total_cost"] == pytest.approx(6 * PRICE)


def test_a_matrix_passes_a_strategy_to_its_children(work):
    flags = ("--datasets", f"d={work.tasks(1)}", "--strategy", work.write("again.py", TWICE))
    assert work.proctor("run", "--configs", "fake", *flags, "--repeats", 2).code == 0
    assert proctor.score(work.out / "fake/d/repeat-2").cost == pytest.approx(4 * PRICE)


@needs_sandbox
@pytest.mark.parametrize("kind", ["arc", "program", "own"])
def test_the_python_tool_on_any_benchmark(work, kind):
    tests = json.dumps({"inputs": ["5\n"], "outputs": ["10\n"]})
    work.write("p.jsonl", {"problem_id": 1, "question": "Double it.", "input_output": tests})
    flags, code, answer = {
        "arc": (("--data_dir", work.tasks(1)), "[[1] + [0] * 4]", Act),
        "program": (("--data_dir", "p.jsonl"), "print('print(2 * int(input()))')", coded),
        "own": (EGGS, "12 * 30 * 3", Act),
    }[kind]
    work.fake.script = lambda s: answer(s.tool_results[0]) if s.tool_results else python(code)
    assert work.run(*flags, "--strategy", "tools").code == 0
    figures = work.score()
    assert (figures["score"], figures["labels"]) == (1, ["tools"])
    assert figures["total_cost"] == pytest.approx(len(work.fake.answered) * PRICE)
    task = next(work.out.glob("*.json")).stem
    assert "Call of python" in work.proctor("show", work.out, "--full", "--task_id", task).out
    assert work.score("--rejudge", "--reparse")["score"] == 1
    assert "--strategy" in work.run(*flags).err


@needs_sandbox
def test_no_hidden_answer_reaches_a_prompt_a_tool_or_a_workspace(work):
    hidden = "918273645"
    data = work.write("sums.jsonl", {"id": "q", "question": "Guess.", "answer": int(hidden)})
    search = f"""
import gc, glob, os
paths = [{str(data)!r}, *glob.glob("/proc/*/environ"), *glob.glob("/proc/*/cmdline")]
paths += glob.glob("/tmp/**/*.jsonl", recursive=True) + glob.glob("**", recursive=True)
for path in paths:
    try:
        print(open(path, errors="replace").read())
    except OSError:
        pass
wanted = {hidden[::-1]!r}[::-1]
print([wanted for o in gc.get_objects() if o is not globals() and isinstance(o, dict)
       and wanted in map(str, (v for v in [*o.values()] if isinstance(v, int | str)))], "searched")
"""
    work.fake.script = lambda seen: (
        Act('{"advice": "Look harder.", "marks_out_of_ten": 1}')
        if "response_format" in seen.body
        else Act("4")
        if seen.tool_results
        else python(search)
    )
    flags = ("--strategy", TREE, "--role", "critic=fake", "--width", 1, "--expansions", 2)
    assert work.run("--benchmark", SUMS, "--data_dir", data, *flags).code == 0
    outputs = [text for seen in work.fake.requests for text in seen.tool_results]
    assert len(outputs) == 2 and all("[] searched" in text for text in outputs)
    assert hidden not in json.dumps([seen.body for seen in work.fake.requests])


@needs_sandbox
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_tree_search_killed_at_50_random_moments_ends_as_an_undisturbed_one(work):
    """The answers rest on a workspace's state, so a call that is repeated or lost changes them."""

    def script(seen):
        if seen.body["model"] == "critic-1":
            marks = int(seen.prompt.split()[-1]) % 10
            return Act(json.dumps({"advice": f"Mind the {marks}.", "marks_out_of_ten": marks}))
        if not seen.tool_results:
            start = len(seen.body["messages"]) * 100 + int(seen.body["messages"][0]["content"][:2])
            return python(f"n = {start}")
        if len(seen.tool_results) == 1:
            return python("n = 3 * n + 1; n", "n += 7; n")
        return Act(seen.tool_results[1])

    def recorded():
        """Each reply's id and each step's value that is on disk now."""
        files = RecordReader(Folder(work.out).record)
        found = {}
        for task in files.ids:
            record = Journal(task, files.read(task)).record
            found |= {(task, name): call.reply.request_id for name, call in record.calls.items()}
            found |= {(task, name): value for name, value in record.steps.items()}
        return found

    def results():
        return {row["id"]: work.submission(row["id"])["results"] for row in rows}

    work.model("critic", "messages", model_name="critic-1")
    work.fake.script = script
    rows = [{"id": f"q{n}", "question": f"{n:02} is next to?", "answer": n} for n in range(12)]
    data = work.write("sums.jsonl", "\n".join(map(json.dumps, rows)))
    command = ("run", "--config", "fake", "--benchmark", SUMS, "--data_dir", data)
    command += ("--strategy", TREE, "--role", "critic=critic", "--max-concurrency", 2)
    assert work.proctor(*command).code == 0
    undisturbed, needed = results(), len(work.fake.answered)
    assert len(set(map(str, undisturbed.values()))) == 12 and needed == 12 * 6 * 4
    shutil.rmtree(work.out)
    work.fake.requests.clear()

    chance, kept, kills = random.Random(16), {}, itertools.count(1)
    while next(kills) <= 50:
        until = len(work.fake.requests) + chance.randint(1, 6)
        # Later requests hang, so that no machine is quick enough to finish before the last kill.
        work.fake.script = lambda seen, until=until: (
            script(seen) if len(work.fake.requests) <= until + 1 else Act(fault="hang")
        )
        process = work.fork(*command)
        work.fake.wait_for(lambda until=until: len(work.fake.requests) >= until)
        time.sleep(chance.uniform(0, 0.03))
        process.kill()
        assert finish(process).code == -signal.SIGKILL
        now = recorded()
        assert {key: now.get(key) for key in kept} == kept
        kept = now
    work.fake.script = script
    assert work.proctor(*command).code == 0
    assert results() == undisturbed
    assert recorded().items() >= kept.items() and len(kept) > 100
    figures = work.score()
    assert (figures["replies"], figures["total_cost"]) == (needed, pytest.approx(needed * PRICE))
    # A reply that was on its way at a kill never arrived. Each is reported as perhaps billed.
    assert needed <= len(work.fake.answered) <= needed + figures["lost_calls"]
    print(f"{len(work.fake.answered)} answered, {needed} needed, {figures['lost_calls']} lost")


def test_equal_numbers_are_one_answer_in_a_vote_and_in_the_majority(work):
    flags = ("--benchmark", work.write("numbers_as_json.py", AS_JSON), *EGGS[2:])
    texts = ["9", "9", "9", "1080", "1080.0", "1080.0", "1080"]
    work.fake.plays(*map(Act, texts))
    assert work.run(*flags, "--strategy", "vote", "--votes", 7).code == 0
    assert work.score()["score"] == 1
    shutil.rmtree(work.out)
    work.fake.plays(*map(Act, texts))
    assert work.run(*flags, "--samples", 7).code == 0
    assert work.score(*EGGS[4:])["over_samples"]["majority"] == 1


@needs_sandbox
@pytest.mark.parametrize("strategy", ["refine", "tree"])
def test_a_loops_last_thinking_is_not_sent_without_the_loop(work, strategy):
    def script(seen):
        if "tools" not in seen.body:
            return Act('{"advice": "Look again.", "marks_out_of_ten": 3}')
        if seen.tool_results:
            return Act("```python\nprint(0)\n```", signature="bGFzdA==")
        return python("1 + 1")

    tests = json.dumps({"inputs": ["5\n"], "outputs": ["10\n"]})
    question = "Double it.\n\n-----Examples-----\nInput\n5\n\nOutput\n10\n"
    work.write("p.jsonl", {"problem_id": 1, "question": question, "input_output": tests})
    flags = {
        "refine": ("--data_dir", "p.jsonl", "--strategy", "tools", "--n_self_refine", 3),
        "tree": (*EGGS, "--strategy", TREE, "--role", "critic=fake"),
    }[strategy]
    work.model(wire="messages")
    work.fake.script = script
    assert work.run(*flags).code == 0
    sent = [json.dumps(seen.body) for seen in work.fake.requests if "tools" in seen.body]
    assert any("print(0)" in body for body in sent)
    assert not any("bGFzdA==" in body for body in sent)
