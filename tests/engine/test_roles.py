"""Other models than the main one: graders, and helpers in solving."""

import json
import re
import shutil
from unittest.mock import Mock

import pytest

import proctor
from proctor.plugin import Eval, python_tool
from tests.engine.test_record import ask_once, benchmark, run
from tests.engine.test_tool_loop import python
from tests.fake import Act, error
from tests.support import PRICE, PRICING, ROOT, needs_sandbox

ESSAYS = ROOT / "docs/examples/essays.py"
FLAGS = ("--benchmark", ESSAYS, "--data_dir", ESSAYS.with_suffix(".jsonl"))
DOUBLE = {key: value if key == "date" else 2 * value for key, value in PRICING.items()}


def marks(points):
    return Act(json.dumps({"reasons": f"It makes {points}.", "points_made": points}))


def is_grading(seen):
    return "How many of these points" in seen.prompt


@pytest.fixture
def graded(work):
    work.model("marker", "messages", model_name="marker-1", pricing=DOUBLE)
    work.model("stern", model_name="stern-1")
    verdicts = {"fake-1": Act("An essay."), "marker-1": marks(2), "stern-1": marks(1)}
    work.fake.script = lambda seen: verdicts[seen.body["model"]]
    return work


def test_a_grader_has_its_own_provider_and_price_and_scoring_is_free(graded, monkeypatch):
    assert graded.run(*FLAGS, "--role", "grader=marker").code == 0
    assert sum(seen.path.endswith("/messages") for seen in graded.fake.requests) == 2
    monkeypatch.delenv("FAKE_KEY")
    figures = graded.score()
    assert (figures["score"], figures["labels"]) == (2, ["grader marker"])
    assert figures["total_cost"] == pytest.approx(2 * PRICE)
    assert figures["grading_cost"] == pytest.approx(4 * PRICE)
    assert "Grading Cost: $0.0176" in figures["printed"].out
    assert "It makes 2" not in figures["printed"].out
    assert len(graded.fake.requests) == 4
    assert {e["context"].get("role") for e in graded.log("ice") if "event" in e} == {None, "grader"}
    assert (
        "grader · grade/marks"
        in graded.proctor("show", graded.out, "--full", "--task_id", "ice").out
    )
    assert "$0.0088 + $0.0176 grading" in graded.proctor("status", graded.out).out
    assert graded.run(*FLAGS).code == 0  # A finished run needs no grader.
    shutil.rmtree(graded.out / ".proctor")
    assert graded.score(*FLAGS)["score"] == 2


def test_a_graders_lost_call_is_in_the_results_as_it_is_in_the_summary(graded):
    graded.fake.plays(Act("An essay."), Act(fault="drop"), marks(2))
    assert graded.run(*FLAGS, "--role", "grader=marker", "--task_id", "ice").code == 0
    figures = graded.score()
    assert figures["lost_calls"] == 1 and "1 call cut off in flight" in figures["printed"].out


def test_show_marks_the_reply_of_a_grader_that_was_replaced(graded):
    for grader, unused in (("marker", []), ("stern", ["2"]), ("marker", ["1"])):
        assert graded.run(*FLAGS, "--role", f"grader={grader}", "--task_id", "ice").code == 0
        shown = graded.proctor("show", graded.out, "--full", "--task_id", "ice").out
        assert re.findall(r"Turn [^\n]*replaced.*?It makes (\d)", shown, re.DOTALL) == unused


def test_another_grader_or_prompt_regrades_and_buys_no_answer_again(graded):
    copy = graded.write("essays.py", ESSAYS.read_text())
    flags = ("--benchmark", copy, *FLAGS[2:], "--role")
    for grader, score, requests in (("marker", 2, 4), ("stern", 1, 6), ("marker", 2, 6)):
        assert graded.run(*flags, f"grader={grader}").code == 0
        assert (graded.score()["score"], len(graded.fake.requests)) == (score, requests)
    graded.write("essays.py", ESSAYS.read_text().replace("Text:", "The essay:"))
    assert graded.score()["reasons"].popitem()[0].startswith("the answer is stored")
    assert graded.run(*flags, "grader=stern").code == 0
    figures = graded.score()
    assert sum(not is_grading(seen) for seen in graded.fake.requests) == 2
    assert (figures["score"], figures["total_cost"]) == (1, pytest.approx(2 * PRICE))
    assert figures["grading_cost"] == pytest.approx(8 * PRICE)


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (error(500), "500"),
        (Act('{"reasons": "It', ending="truncated"), "was cut off"),
        (Act("I would rather not.", ending="refused"), "refused"),
        (Act("Two, I think."), "does not fit its schema"),
    ],
)
def test_a_grader_that_fails_leaves_the_task_ungraded(graded, failure, reason):
    sound = graded.fake.script
    graded.fake.script = lambda seen: failure if is_grading(seen) else sound(seen)
    assert graded.run(*FLAGS, "--role", "grader=stern", "--retry_attempts", 1).code == 1
    figures = graded.score()
    assert figures["outcomes"]["tasks"]["errored"] == 2
    assert reason in "".join(figures["reasons"])
    graded.fake.script = sound
    assert graded.run(*FLAGS, "--role", "grader=marker").code == 0
    assert graded.score()["score"] == 2
    assert sum(not is_grading(seen) for seen in graded.fake.requests) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "No model is bound to the role grader. Add --role grader=CONFIG."),
        (("--role", "grader"), "--role takes ROLE=CONFIG"),
        (("--role", "main=stern"), "other than main"),
        (("--role", "grader=stern", "--role", "grader=marker"), "names grader twice"),
        (("--role", "grader=strn"), "stern"),
        (("--role", "grader=keyless"), "NO_SUCH_KEY"),
        (("--role", "grader=unpriced", "--max-cost", 1), "a request of unpriced"),
        (("--role", "grader=unpriced", "--cost-limit", 1), "Add pricing to unpriced"),
    ],
)
def test_what_is_wrong_with_a_role_is_said_before_any_money_is_spent(graded, flags, message):
    graded.model("keyless", api_key_env="NO_SUCH_KEY")
    graded.model("unpriced", pricing=None)
    refused = graded.run(*FLAGS, *flags)
    assert refused.code and message in refused.err
    assert not graded.fake.requests


def test_a_role_that_cannot_be_foreseen_stops_the_run_and_keeps_its_answers(work):
    async def grade(self, result, answer, ctx):
        return bool(await ctx.ask("mark", result, model="judge".upper()))

    kind = benchmark(ask_once, grade)
    assert "role JUDGE" in run(kind).reason
    with pytest.raises(proctor.ProctorError, match="role JUDGE"):
        run(kind)
    scores = run(kind, role={"JUDGE": "fake"}).score()
    assert (scores.score, len(work.fake.requests)) == (1, 2)
    assert scores.cost == scores.grading_cost == pytest.approx(PRICE)


def test_a_role_behind_an_option_is_not_demanded(work):
    class Options(Eval.Options):
        strict: bool = False

    async def grade(self, result, answer, ctx):
        return bool(await ctx.ask("mark", "?", model="grader")) if self.options.strict else True

    assert run(benchmark(ask_once, grade, Options=Options)).state == "done"


def test_every_role_is_in_the_estimate_and_under_one_cap(graded):
    dry = graded.run(*FLAGS, "--role", "grader=marker", "--dry-run").out
    assert "2 tasks to run: 4 requests" in dry and "does not say how many" not in dry
    flags = (*FLAGS, "--samples", 20, "--role", "grader=marker", "--max-cost", 0.1)
    stopped = graded.run(*flags)
    assert "Stopped by --max-cost" in stopped.err
    bill = sum(2 * PRICE if is_grading(seen) else PRICE for seen in graded.fake.answered)
    figures = graded.score()
    assert figures["grading_cost"] > 0
    assert 0.05 < figures["total_cost"] + figures["grading_cost"] == pytest.approx(bill)
    assert bill <= 0.1


def test_a_role_that_helps_to_solve_is_in_the_cost_and_the_identity(graded):
    async def solve(self, problem, ctx):
        hint = await ctx.ask("hint", "A hint?", model="helper")
        return (await ctx.ask("answer", hint.text)).text

    done = run(kind := benchmark(solve), role={"helper": "marker"})
    assert (done.score().cost, done.score().grading_cost) == (pytest.approx(3 * PRICE), 0)
    assert done.score().figures["warnings"] == []
    assert done.score(reprice="marker").cost == pytest.approx(4 * PRICE)
    with pytest.raises(proctor.ProctorError, match="role helper, config was marker and is now"):
        run(kind, role={"helper": "stern"})


@needs_sandbox
def test_a_new_grader_gets_none_of_the_old_ones_steps(graded):
    async def grade(self, result, answer, ctx):
        space = ctx.workspace("notes")
        await space.run("words = []")
        ask = ctx.run_tools("mark", result, [python_tool(space)], model="grader")
        reply, _ = await ctx.gather(ask, ctx.step("other", list))
        said = await ctx.step("said", lambda: reply.text, pure=True)
        seen((said, (await space.run("words")).output))
        return True

    def script(request):
        model = request.body["model"]
        if model == "fake-1" or request.tool_results:
            return Act("".join(request.tool_results) or "An essay.")
        return python(f"words += [{model!r}]; print(*words)")

    graded.fake.script = script
    seen = Mock()
    for grader in ("marker", "stern", "marker"):
        assert run(benchmark(ask_once, grade), role={"grader": grader}).state == "done"
        assert [*map(str.strip, seen.call_args.args[0])] == [f"{grader}-1", f"['{grader}-1']"]


def test_a_grader_that_fails_inside_a_tool_gives_no_grade(graded):
    async def grade(self, result, answer, ctx):
        async def python(code: str) -> str:
            try:
                return (await ctx.ask("check", code, model="grader")).text
            except Exception:
                return "No."

        return "Yes" in (await ctx.run_tools("mark", result, [python], model="grader")).text

    graded.fake.plays(Act("An essay."), python("1"), Act("Ye", ending="truncated"), Act("No."))
    kind = benchmark(ask_once, grade)
    assert [run(kind, role={"grader": "stern"}).state for _ in range(2)] == ["incomplete"] * 2


def test_a_leaderboard_grades_each_run_with_its_own_grader(graded):
    for grader in ("marker", "stern"):
        graded.run(*FLAGS, "--role", f"grader={grader}", "--save_submission_dir", f"runs/{grader}")
    lines = graded.proctor("report", "runs").out.splitlines()
    assert any("grader marker" in line and "100.0%" in line for line in lines)
    assert any("grader stern" in line and "50.0%" in line for line in lines)


def test_a_matrix_passes_roles_to_its_children(graded):
    data = ("--datasets", f"essays={FLAGS[3]}", "--role", "grader=marker")
    assert graded.proctor("run", "--configs", "fake", *FLAGS[:2], *data, "--repeats", 2).code == 0
    assert proctor.score(graded.out / "fake/essays/repeat-2").score == 1
