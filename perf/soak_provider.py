"""The soak's provider: it misbehaves at random, numbers each reply, and keeps the bill."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from proctor.core.files import Json
from proctor.core.replies import Usage
from tests.fake import Act, Fake, blank, error
from tests.support import WIRES

RECEIPT = re.compile(r"Receipt (\d+)\.")
"""Each reply's reasoning has its request's number, by which it can be found in any file."""
BROKEN = ("drop", "cut", "hang")
"""After these a client cannot know whether it was billed."""
FAULTS = (*BROKEN, "drop", "cut", "500", "error", "html", "429", "503", "blank", "blank")
FAULTY = 0.15
TIMEOUT = 2.0
JOB_SECONDS = 0.2


class Provider(Fake):  # type: ignore[misc]
    def __init__(self, model: Callable[[Any], Any], seed: str, faulty: float) -> None:
        super().__init__(self._answer)
        self._model, self._dice, self._faulty = model, Random(seed), faulty
        self.control = self._control
        self._discount, self._in_jobs = 1.0, False

    def configure(self, folder: Path, wire: str, transport: Json) -> None:
        """Write configs `a` and `b`, at which a token costs a millionth of a dollar."""
        entry = WIRES[wire] | transport | {"base_url": self.url, "api_key_env": "FAKE_KEY"}
        entry |= {"max_tokens": 1000, "pricing": {"input": 1, "output": 1}}
        models = [entry | {"name": name, "model_name": name} for name in "ab"]
        quick = {"retry_backoff": 0.005, "poll_interval": 0.05, "request_timeout": TIMEOUT}
        quick |= {"circuit_breaker_recovery": 0.2, "rate": 200, "period": 1}
        (folder / "models.yml").write_text(json.dumps({"models": models}))
        (folder / "provider_config.yml").write_text(json.dumps({"defaults": quick}))
        self._discount = 0.5 if "batch" in transport else 1.0
        self._in_jobs = "batch" in transport or "background" in transport

    def price(self, seen: Any) -> float:
        return float((seen.act.usage.input + seen.act.usage.output) * self._discount / 1e6)

    def _answer(self, seen: Any) -> Any:
        dice = self._dice
        usage = Usage(input=dice.randrange(30_000, 60_000), output=dice.randrange(1, 900))
        pace = {"delay": dice.uniform(0, 0.08), "drip": dice.choice([0, 0.004])}
        act = replace(self._model(seen), usage=usage, **pace)
        match dice.choice(FAULTS) if dice.random() < self._faulty else None:
            case None:
                return replace(act, reasoning=f"Receipt {len(self.requests) - 1}.")
            case "blank":
                return blank(usage=Usage(input=usage.input))
            case "429" if not self._in_jobs:
                return error(429, "Slow down", {"retry-after": "0.02"})
            case "503" if not self._in_jobs:
                return error(503)
            case fault:
                return replace(act, fault=fault, usage=None)

    def _control(self, route: str) -> Any:
        """Fail the calls that manage jobs. No one could find a background job without its id."""
        if self._dice.random() >= self._faulty:
            return None
        return self._dice.choice([error(503), *[Act(fault="drop")] * (route != "create_response")])

    def _job(self, job_id: str) -> Any:
        job = super()._job(job_id)
        self.jobs_end = time.time() - job.created > JOB_SECONDS
        return job
