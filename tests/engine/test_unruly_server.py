"""A server that misbehaves at random gives the score of one that does not, and an exact bill."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from proctor.core.replies import Usage
from tests.fake import Act, blank, error, oracle
from tests.fake.wordings import DAILY_QUOTAS, OVERFLOWS
from tests.providers.test_wires import every_format
from tests.support import PRICING, plain_and_streamed

TASKS = 12
SLOW, TOO_LONG, WRONG = "[[0, 0, 0, 0, ", "[[0, 0, 0, 3, ", "[[0, 0, 0, 5, "
REQUESTS_A_DAY = 20
TIMEOUT = 1


def well_behaved(tasks):
    answer = oracle(tasks)

    def script(seen):
        if TOO_LONG in seen.prompt:
            return error(400, code="context_length_exceeded")
        return Act() if WRONG in seen.prompt else answer(seen)

    return script


class Unruly:
    """A script with the same answers. The nth request of a prompt fares the same in every run."""

    def __init__(self, script, seed):
        self._script, self._seed = script, seed
        self._asked = Counter()
        self._rest = {}
        """What is left of each reply that Gemini sends in two parts."""
        self.quota = REQUESTS_A_DAY
        self.done = set()

    def __call__(self, seen):
        continued = "continuationToken" in str(seen.body)
        self.quota -= 1
        if self.quota < 0:
            return error(429, random.Random(self._seed).choice(DAILY_QUOTAS))
        self._asked[seen.prompt] += 1
        dice = random.Random(f"{self._seed}/{self._asked[seen.prompt]}/{seen.prompt}")
        act = self._script(seen)
        if act.status != 200:
            return error(400, dice.choice(OVERFLOWS))
        usage = Usage(input=dice.randrange(100, 900), output=dice.randrange(1, 400))
        tier = random.Random(f"{self._seed}/{seen.prompt}").choice([None, "priority"])
        text = self._rest[seen.prompt] if continued else act.text
        act = replace(act, usage=usage, tier=tier, text=text)
        acts = {
            "outage": error(503),
            "rate limit": error(429, headers={"retry-after": "0.01"}),
            "no finish reason": replace(act, ending=None),
            "reply": act,
        }
        if not continued:
            acts["blank"] = blank(usage=Usage(input=usage.input), tier=tier)
            if "enerateContent" in seen.path:
                self._rest[seen.prompt] = act.text[-4:]
                acts["two parts"] = replace(act, text=act.text[:-4], ending="continued")
        if SLOW in seen.prompt and self._asked[seen.prompt] == 1:
            acts = {"pings": replace(act, pings=24)}  # Once only, as they outlast the timeout.
        kind = dice.choice(list(acts))
        self.done.add(kind)
        return acts[kind]


def bill(requests, priority):
    return sum(
        (act.usage.input * PRICING["input"] + act.usage.output * PRICING["output"])
        * (priority if act.tier else 1)
        / 1e6
        for act in (seen.act for seen in requests if seen.answered)
    )


@every_format
@plain_and_streamed
@pytest.mark.slow
def test_the_score_is_unchanged_and_the_cost_is_the_bill(work, entry, stream):
    work.model(stream=stream, pricing=PRICING | {"multipliers": {"priority": 3}}, **entry)
    work.providers(request_timeout=TIMEOUT, circuit_breaker_threshold=50)
    tasks = work.tasks(TASKS)
    flags = ("--data_dir", tasks, "--retry_attempts", 30)
    work.fake.script = well_behaved(tasks)
    work.run(*flags)
    expected = work.score()
    assert expected["score"] == TASKS - 2

    work.out.rename(work.path / "well-behaved")
    work.fake.requests.clear()
    work.fake.script = server = Unruly(well_behaved(tasks), seed=f"{entry}/{stream}")
    assert "daily quota" in work.run(*flags).err
    server.quota = 1000
    work.run(*flags)
    results = work.score()
    assert {"blank", "no finish reason", "outage", "pings", "rate limit"} <= server.done
    assert (results["score"], results["outcomes"]) == (expected["score"], expected["outcomes"])
    assert results["total_cost"] == pytest.approx(bill(work.fake.requests, priority=3))
    assert results["lost_calls"] == 0
    whole = [s for s in work.fake.answered if s.act.text and s.act.ending != "continued"]
    assert len(whole) == 2 * (TASKS - 1)
