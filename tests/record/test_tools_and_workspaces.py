"""A task goes on only from state that is known to match its record."""

import re
from dataclasses import replace

import pytest

from tests.fake import Act
from tests.record.quiz import LAST_WORD, cost_of, row
from tests.support import PRICE, every_wire, needs_sandbox

pytestmark = pytest.mark.grid

BASKET = """
    basket = []

    def put(item: str) -> str:
        "Put an item in the basket."
        basket.append(item)
        return f"{item} is in"

    await ctx.run_tools("shop", problem, [put])
    return str(8 + len(basket))
"""
LOOK_UP = f"""
    def look_up(key: str) -> str:
        "Look a key up."
        return "10"

    reply = await ctx.run_tools("search", problem, [look_up], max_turns=1000)
    {LAST_WORD}
"""
KEEP_TOTAL = """
    space = ctx.workspace("desk")
    reply = await ctx.ask("first", problem)
    await space.run(f"total = {reply.text.split()[-1]}")
    await ctx.ask("second", "Once more. " + problem)
    return "It is on the desk."
"""
CHECK_AND_CLEAN = """
    space = ctx.workspace("desk")
    ran = await space.run("print(total)")
    await space.run("del total")
    return ran.output.strip() == answer
"""


@pytest.fixture
def one(quiz):
    """The quiz with one task, whose answer is 10."""
    quiz.set_rows([row(0)])
    return quiz


def shopper(seen):
    match seen.tool_results:
        case []:
            return Act("", tools=[("put", {"item": "tea"})])
        case ["tea is in"]:
            return Act("", tools=[("put", {"item": "jam"})])
    return Act("Done.")


def searcher(seen):
    if seen.tool_results:
        return Act(f"It is {seen.tool_results[0]}")
    return Act("", tools=[("look_up", {"key": "sum"})])


def is_second(seen):
    return seen.prompt.startswith("Once more")


@needs_sandbox
def test_grade_gets_the_workspace_that_solve_left(quiz):
    quiz.write(KEEP_TOTAL, CHECK_AND_CLEAN)
    quiz.finish()
    assert quiz.accuracy() == 1
    assert quiz.finish() == []
    assert quiz.accuracy() == 1


@needs_sandbox
def test_grade_gets_that_workspace_after_a_kill(one):
    one.write(KEEP_TOTAL, CHECK_AND_CLEAN)
    one.kill_at(is_second)
    assert one.finish() == ["Once more. What is 0 + 10?"]
    figures = one.work.score()
    assert figures["accuracy"] == 1
    assert figures["restarted_attempts"] == 0


@needs_sandbox
@pytest.mark.parametrize("resume", [False, True], ids=["score", "run"])
def test_grade_gets_that_workspace_on_a_regrade(one, resume):
    one.write(KEEP_TOTAL, CHECK_AND_CLEAN)
    one.edit("print(total)", "print(-total)")
    one.finish()
    assert one.accuracy() == 0
    one.edit("print(-total)", "print(total)")
    if resume:
        assert one.finish() == []
    assert one.accuracy() == 1
    assert one.accuracy("--rejudge") == 1
    assert len(one.fake.requests) == 2


@needs_sandbox
def test_a_workspace_that_is_rebuilt_differently_starts_its_attempt_again(one):
    solve = """
        space = ctx.workspace("desk")
        made = await space.run("import os; mark = os.urandom(8).hex(); print(mark)")
        await ctx.ask("first", f"{problem} Your mark is {made.output}")
        await ctx.ask("second", f"Once more. {problem} Your mark is {made.output}")
        return made.output == (await space.run("print(mark)")).output
    """
    one.write(solve, "return result")
    one.kill_at(is_second)
    one.finish()
    figures = one.work.score()
    assert figures["accuracy"] == 1
    assert figures["restarted_attempts"] == 1
    assert figures["total_cost"] == cost_of(2)
    assert figures["total_cost"] + figures["replaced_cost"] == cost_of(len(one.fake.answered))
    assert one.finish() == []


@needs_sandbox
@pytest.mark.parametrize("tasks", [6, pytest.param(140, marks=pytest.mark.slow)])
@pytest.mark.timeout(600)
def test_idle_workspaces_keep_their_temporary_files(quiz, tasks, monkeypatch):
    if tasks < 128:
        monkeypatch.setattr("proctor.judge.workspaces.MOST_ALIVE", 4)

    def slow_model(seen):
        tool = seen.body["tools"][0]["function"]["name"]
        total = int(re.search(r"(\d+) \+", seen.prompt)[1]) + 10
        last = "".join(seen.tool_results).strip()
        if not seen.tool_results:
            code = "import os, tempfile\npath = tempfile.mkstemp(os.urandom(4).hex())[1]\n"
            code += f"open(path, 'w').write('{total}')\nprint(path)"
            return Act("", tools=[(tool, {"code": code})])
        if last.startswith("/"):
            reading = Act("", tools=[(tool, {"code": f"print(open({last!r}).read())"})])
            return replace(reading, delay=tasks / 20)
        return Act(f"It is {last}")

    quiz.fake.script = slow_model
    quiz.set_rows(map(row, range(tasks)))
    quiz.work.providers(rate=10_000, period=1)
    assert len(quiz.finish("--strategy", "tools")) == 3 * tasks
    figures = quiz.work.score()
    assert figures["accuracy"] == 1
    assert figures["restarted_attempts"] == 0


def test_an_unbroken_run_of_a_tool_that_changes_objects(one):
    one.fake.script = shopper
    one.write(BASKET)
    one.finish()
    assert one.finish() == []
    assert one.accuracy() == 1
    one.edit("result == answer", "answer == result")
    assert "tool put" in one.refusal()
    one.edit("def put", "@stateful\n        def put")
    assert one.finish() == []
    assert one.accuracy() == 1


@pytest.mark.parametrize("broken_by", ["the cap", "a kill"])
def test_a_broken_run_of_such_a_tool_names_it_and_marking_it_is_free(one, broken_by):
    one.fake.script = shopper
    one.write(BASKET)
    if broken_by == "a kill":
        one.kill_at(lambda seen: seen.tool_results == ["jam is in"])
    else:
        assert one.run("--max-cost", 4 * PRICE).code != 0
        assert 0 < len(one.fake.requests) < 3
    assert "tool put" in one.refusal()
    assert one.work.score()["outcomes"]["tasks"]["wrong"] == 0

    one.edit("def put", "@stateful\n        def put")
    one.finish()
    assert one.accuracy() == 1
    assert len(one.fake.answered) == 3


def test_an_edited_tool_is_refused_and_an_update_keeps_the_turns_before_it(one):
    one.fake.script = searcher
    one.write(LOOK_UP)
    one.finish()
    one.edit('return "10"', 'return "11"')
    assert "look_up" in one.refusal()
    assert len(one.finish("--update")) == 1
    assert one.fake.requests[-1].tool_results == ["11"]
    figures = one.work.score()
    assert figures["accuracy"] == 0
    assert figures["replaced_cost"] == cost_of(1)


def test_a_tool_whose_helper_is_edited_is_an_edited_tool(one):
    one.fake.script = searcher
    one.write(LOOK_UP.replace('"10"', "found()"), top='def found():\n    return "10"')
    one.finish()
    one.edit('return "10"', 'return "11"')
    assert "look_up" in one.refusal()


def test_an_edit_beside_a_tool_buys_nothing(one):
    one.fake.script = searcher
    one.write(LOOK_UP)
    one.finish()
    one.edit("def look_up", "# It has moved down a line.\n        def look_up")
    one.edit("[-1]", "[0]")
    assert one.finish() == []
    assert one.accuracy() == 0


@every_wire
def test_a_conversation_goes_on_after_a_tool_loop(one, wire):
    one.work.model(wire=wire)
    one.fake.plays(Act("", tools=[("look_up", {"key": "the-key"})]), Act("It is 10"))
    go_on = """
    turns = [Message(role="user", content=problem), *reply.as_messages()]
    reply = await ctx.ask("again", [*turns, Message(role="user", content="Sure?")], tools=[look_up])
    """
    one.write(LOOK_UP.replace(LAST_WORD, go_on + LAST_WORD).replace('"10"', '"the-value"'))
    assert len(one.finish()) == 3
    last = one.fake.requests[-1]
    assert last.prompt == "Sure?"
    assert re.search("the-key.*the-value.*It is 10", str(last.body))
    assert one.finish() == []


@pytest.mark.slow
@every_wire
def test_the_log_and_the_record_grow_linearly_with_a_tool_loop(one, wire):
    one.work.model(wire=wire)
    one.write(LOOK_UP)

    def sizes(turns):
        calls = [Act("", tools=[("look_up", {"key": f"key {n}"})]) for n in range(turns)]
        one.fake.plays(*calls, Act("It is 10"))
        one.finish("--save_submission_dir", f"{turns}/run", "--logs-base-dir", f"{turns}/logs")
        patterns = ("logs/**/q0.jsonl", "run/.proctor/record/*", "run/q0.json")
        files = [one.work.path.glob(f"{turns}/{pattern}") for pattern in patterns]
        return [sum(file.stat().st_size for file in group) for group in files]

    for short, long in zip(sizes(25), sizes(100), strict=True):
        assert 2 * short < long < 4.2 * short

    (log,) = one.work.path.glob("100/logs/**/q0.jsonl")
    requests = [line for line in log.read_text().splitlines() if '"request_started"' in line]
    assert all(f"key {number}" in line for number, line in enumerate(requests[1:]))
    assert "turns, logged already]" in requests[-1]


@needs_sandbox
def test_a_grade_of_the_old_workspace_does_not_outlive_an_update(quiz):
    quiz.write(KEEP_TOTAL, CHECK_AND_CLEAN)
    quiz.finish()
    quiz.edit('"first", problem', '"first", "Guess. " + problem')
    assert quiz.accuracy() == 1
    quiz.finish("--update")
    assert quiz.accuracy() == 0.5


@needs_sandbox
def test_grade_does_not_see_code_that_solve_has_stopped_running(one):
    solve = f"""
        space = ctx.workspace("desk")
        await space.run("total = 10")
        await space.run("total += 1")
        reply = await ctx.ask("answer", problem)
        {LAST_WORD}
    """
    one.write(solve, CHECK_AND_CLEAN)
    one.finish()
    assert one.accuracy() == 0
    one.edit('await space.run("total += 1")', "pass")
    assert one.finish() == []
    assert one.accuracy() == 1


def test_an_edited_tool_that_gives_the_same_result_promises_no_requests(one):
    one.fake.script = searcher
    one.write(LOOK_UP)
    one.finish()
    one.edit('return "10"', "return str(10)")
    assert "an unknown number of requests" in one.refusal()
    assert one.finish("--update") == []
