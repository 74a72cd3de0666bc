"""A cap in dollars on one command, shared by all its processes.

A request's worst case is reserved before it is sent, and settled when its real cost is known.
"""

import asyncio
import contextlib
import json
import tempfile
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

from proctor.calls.limits.shared import CorruptFile, SharedFile
from proctor.calls.stop import Stop, Stopped
from proctor.calls.tokens import output_bound, output_cap_problem, prompt_tokens
from proctor.config.kwargs import billed_apart
from proctor.config.models import ModelConfig
from proctor.config.settings import Limits
from proctor.core.errors import ProctorError
from proctor.core.replies import Cost, Message
from proctor.store.locks import is_held


@dataclass(frozen=True)
class SpendCap:
    path: Path
    dollars: float
    hard: bool
    """A soft cap reserves nothing. It only stops a run that has outgrown its estimate."""


@contextlib.contextmanager
def spend_cap(limits: Limits) -> Generator[SpendCap | None]:
    soft = None if limits.skip_preflight else limits.cost_limit
    dollars = soft if limits.max_cost is None else limits.max_cost
    if dollars is None:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="proctor-") as folder:
        with contextlib.closing(SharedFile(Path(folder, "spend"))) as file:
            file.write(b"{}")
        yield SpendCap(Path(folder, "spend"), dollars, hard=limits.max_cost is not None)


def require_bound(config: ModelConfig) -> None:
    """Refuse a config of which one request could cost any amount."""
    if config.endpoint.api == "replay" or (config.pricing and config.pricing.is_free):
        return
    if not config.pricing:
        cure = "Add its pricing, with zeros if it is free"
    elif config.is_agent:
        return  # The gateway bounds each of its calls.
    elif not output_bound(config):
        cure = str(output_cap_problem(config))
    elif unpriced := [tier for tier in config.dearest_tiers if tier not in config.multipliers]:
        example = f"multipliers: {{{unpriced[0]}: 3}}"
        cure = f"Add its tier's multiplier to its pricing, as in `{example}`"
    elif extras := billed_apart(config.body):
        cure = f"Take out {extras[0]}, whose use is billed on top of the reply"
    else:
        return
    raise ProctorError(f"--max-cost cannot bound what a request of {config.name} costs. {cure}.")


class SpendReservations:
    """What one process has spent and reserved, kept in the file that the command's runs share.

    The process is known there by `alive`, a lock file that it holds for as long as it lives.
    """

    def __init__(self, cap: SpendCap, alive: Path, config: ModelConfig, stop: Stop) -> None:
        self.is_hard = cap.hard
        self._cap = cap
        self._owner = str(alive.absolute())
        self._config = config
        self._last_bounded = config
        self._stop = stop
        self._file = SharedFile(cap.path)
        self._spent = 0.0
        self._reserved: list[float] = []
        self._overshoot = 0.0
        """The most by which a reply has cost more than its worst case, as when a cap is ignored."""

    async def reserve(
        self, messages: Sequence[Message], config: ModelConfig, *, wait: bool = True
    ) -> float:
        """Reserve a request's worst case, waiting for room. Raise Stopped if it can never fit."""
        amount = self._worst_case(messages, config)
        while True:
            async with self._file.locked():
                if (accounts := self._read()) is None:
                    raise Stopped
                if sum(map(sum, accounts.values())) + amount <= self._cap.dollars:
                    self._reserved.append(amount)
                    self._write(accounts)
                    return amount
            # What a killed process had in flight may have been billed, and is never given back.
            gone = sum(
                spent + (0 if wait and is_held(Path(owner)) else reserved)
                for owner, (spent, reserved) in accounts.items()
            )
            if gone + amount > self._cap.dollars:
                self._stop.because(self._exhausted(gone, amount))
                raise Stopped
            await asyncio.sleep(0.02)

    async def settle(self, reserved: list[float], cost: Cost | None) -> None:
        """Replace reservations with the real cost. An unknown cost stays at its worst case."""
        paid = cost.total if cost else sum(reserved)
        for amount in reserved:
            self._reserved.remove(amount)
        self._spent += paid
        self._overshoot = max(self._overshoot, paid - sum(reserved))
        async with self._file.locked():
            if (accounts := self._read()) is not None:
                self._write(accounts)

    def close(self) -> None:
        self._file.close()

    def _worst_case(self, messages: Sequence[Message], config: ModelConfig) -> float:
        if not self._cap.hard:
            return 0.0
        if config is not self._last_bounded:
            require_bound(config)
            self._last_bounded = config
        if not (prices := config.dearest_prices):
            return 0.0
        output = output_bound(config) or 0
        return prices.worst_case(prompt_tokens(messages, config), output) + self._overshoot

    def _exhausted(self, gone: float, amount: float) -> str:
        if not self._cap.hard:
            return (
                f"The run has cost more than its estimate, and reached --cost-limit "
                f"(${self._cap.dollars:g})."
            )
        config = self._config
        reason = (
            f"Stopped by --max-cost (${self._cap.dollars:g}): ${gone:.4f} is spent or may have "
            f"been, and the next request could cost ${amount:.4f}."
        )
        for key, tier in config.endpoint.account_tiers.items():
            unset = tier in config.dearest_tiers and tier not in config.requested_tiers
            if unset and config.job_kind != "batch":
                reason += f" That allows for the {tier} tier, since the config sets no {key}."
        return reason

    def _read(self) -> dict[str, tuple[float, float]] | None:
        """Read every process's figures. A damaged file stops the run: they cannot be rebuilt."""
        try:
            accounts: dict[str, tuple[float, float]] = json.loads(self._file.read())
        except (CorruptFile, ValueError):
            self._stop.because(f"The record of this command's spend is damaged ({self._cap.path}).")
            return None
        return accounts

    def _write(self, accounts: dict[str, tuple[float, float]]) -> None:
        accounts[self._owner] = (self._spent, sum(self._reserved))
        self._file.write(json.dumps(accounts).encode())
