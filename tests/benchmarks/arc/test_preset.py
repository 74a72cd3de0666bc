"""`--preset arc-prize`, with a prompt of our own in place of the harness's."""

import hashlib

import pytest

from proctor.benchmarks.arc import preset
from tests.fake import Act
from tests.fake.http import Server
from tests.support import PRICE

PROMPT = "Study these.\n{training_examples}\nNow this.\n{test_input}\nGo:"
SENT = (
    "Study these.\n--Example 0-- \n\n INPUT: \n\n[[0, 0, 0, 0, 0]]\n\nOUTPUT: \n\n"
    "[[0, 0, 0, 0, 0]]\n\n\nNow this.\n[[0, 0, 0, 0, 1]]\nGo:"
)
RIGHT = "[[1, 0, 0, 0, 0]]"


@pytest.fixture
def run(work, monkeypatch):
    monkeypatch.setattr(preset, "SHA256", hashlib.sha256(PROMPT.encode()).hexdigest())
    return lambda *more: work.run("--data_dir", work.tasks(1), "--preset", "arc-prize", *more)


class Repository(Server):
    async def handle(self, exchange):
        exchange.respond(PROMPT.encode() if exchange.path.endswith(".txt") else b"<html>")


def test_a_fetched_prompt_is_checked_and_sent_as_one_message(work, run):
    assert "`proctor data fetch arc-prize-prompt`" in run().err
    with Repository() as server:
        fetch = ("data", "fetch", "arc-prize-prompt", "--source")
        assert "SHA-256" in work.proctor(*fetch, f"{server.url}/page").err
        assert not list(work.path.glob("data/*"))
        assert work.proctor(*fetch, f"{server.url}/prompt.txt").code == 0
    work.model(max_tokens=None)
    assert run().code == 0
    sent = [seen.body["messages"] for seen in work.fake.requests]
    assert sent == [[{"role": "user", "content": SENT}]] * 2
    (work.path / "data/arc-prize-prompt/system_prompt.txt").unlink()
    assert work.score()["labels"] == ["arc-prize preset"]
    assert "--preset was arc-prize and is now unset" in work.run("--data_dir", "tasks").err


@pytest.mark.parametrize(
    ("checkout", "flags"),
    [(".", ()), ("arc-agi-benchmarking", ()), ("theirs", ("--prompt-template", "theirs"))],
)
def test_the_prompt_is_read_from_a_checkout_made_on_windows(work, run, checkout, flags):
    file = work.write(checkout / preset.IN_CHECKOUT, "\ufeff" + f"{PROMPT}\n".replace("\n", "\r\n"))
    assert (run(*flags).code, work.fake.requests[0].prompt) == (0, SENT)
    file.write_text(PROMPT.replace("Go", "Think"))
    assert "system_prompt.txt is not the ARC Prize harness's prompt" in run(*flags).err


def test_an_unreadable_reply_is_asked_for_once_more_and_charged(work, run):
    work.write(preset.IN_CHECKOUT, PROMPT)
    unreadable = Act(f'{{"output": {RIGHT}}}')
    work.fake.plays(unreadable, unreadable, unreadable, Act(RIGHT, ending="truncated"))
    assert run().code == run().code == 0
    assert [attempt["answer"] for attempt in work.attempts()] == [[], [[1, 0, 0, 0, 0]]]
    results = work.score()
    assert (results["score"], results["discarded_replies"], len(work.fake.requests)) == (1, 2, 4)
    assert results["total_cost"] == pytest.approx(4 * PRICE)


@pytest.mark.parametrize(
    "flags", [("--resample-unparsed",), ("--strategy", "vote"), ("--strategy", "program")]
)
def test_what_the_harness_does_not_do_is_refused(work, run, flags):
    work.write(preset.IN_CHECKOUT, PROMPT)
    result = run(*flags)
    assert (result.code, work.fake.requests) == (2, [])
    assert "--preset" in result.err


@pytest.mark.parametrize(
    ("reply", "grid"),
    [
        ("First [[1]], then\n[[2, 3],\n [4]] and no more.", [[2, 3], [4]]),
        (r"\boxed{ [[1]] } or rather \boxed{[[2]]}", [[1]]),
        (r"\boxed{no} [[2]]", [[2]]),
        (r"\boxed{[]} [[2]]", []),
        ('[["1", 2.0]]', [[1, 2]]),
        ("[[1]] as in [1]", None),
        ("[[1]] {so}", None),
        ("[[1],]", None),
        ("[[1.5]]", None),
        ("[]", None),
        ("1 2\n3 4", None),
        ("[" * 5000 + "]" * 5000, None),
    ],
    ids=range(12),
)
def test_replies_are_read_as_the_harness_reads_them(reply, grid):
    assert preset.parse_grid(reply) == grid
