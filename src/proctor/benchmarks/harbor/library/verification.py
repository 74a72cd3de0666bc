"""Decides whose fault it is when a verifier times out or writes no reward.

An agent can cause that, as with a program that never ends, and leaving such attempts out would
flatter it. So can a broken test or an outage, and that must not be a wrong answer.
"""

import asyncio
import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from harbor.models.trial.config import AgentConfig, TrialConfig
from harbor.models.verifier.result import VerifierResult
from harbor.trial.errors import VerifierTimeoutError
from harbor.trial.trial import Trial
from harbor.verifier.verifier import (
    AddTestsDirError,
    DownloadVerifierDirError,
    RewardFileEmptyError,
    RewardFileNotFoundError,
    VerifierOutputParseError,
)

from proctor.benchmarks.harbor.library.sandboxes import bash, shared
from proctor.core.errors import ProctorError, clip
from proctor.core.keys import redact

NO_REWARD = (
    VerifierTimeoutError,
    RewardFileNotFoundError,
    RewardFileEmptyError,
    VerifierOutputParseError,
)


class Verification:
    """Takes over a trial's runs of its verifier."""

    def __init__(self, trial: Any) -> None:
        self._trial = trial
        self.is_broken = False
        """Whether the agent's work has kept a verifier from giving a reward."""
        trial._verify_with_timeout = self._verify

    async def _verify(self, verifier: Any, timeout_sec: float | None) -> Any:
        with contextlib.suppress(*NO_REWARD):
            return await self._once(verifier)
        await self._trial.agent_environment.step(self._check_verifier, needs_container=False)
        with contextlib.suppress(*NO_REWARD):  # The first failure may have been chance.
            return await self._once(verifier)
        await bash(verifier.environment, ":")  # A lost sandbox is not the agent's doing.
        self.is_broken = True
        return VerifierResult(rewards={})

    async def _once(self, verifier: Any) -> Any:
        if verifier.environment is not self._trial.agent_environment:  # Which keeps its own time.
            try:
                return await asyncio.wait_for(verifier.verify(), shared.get().seconds)
            except TimeoutError:
                raise VerifierTimeoutError("The verifier ran out of time.") from None
        try:
            return await verifier.verify()
        except (AddTestsDirError, DownloadVerifierDirError) as error:  # As after `rm -r /logs`.
            raise RewardFileNotFoundError(str(error)) from None

    async def _check_verifier(self) -> None:
        """Raise unless the verifier gives a reward for the task's solution, in a new sandbox."""
        trial = self._trial
        is_solved = has_solution(trial.task.task_dir)
        # A step runs in a task of its own, so the trial's value is left as it is.
        shared.set(replace(shared.get(), suffix="-control"))
        with tempfile.TemporaryDirectory(prefix="proctor-", ignore_cleanup_errors=True) as scratch:
            config = TrialConfig(
                task=trial.config.task,
                trials_dir=Path(scratch),
                agent=AgentConfig(name="oracle" if is_solved else "nop"),
                environment=trial.config.environment,
            )
            result = await (await Trial.create(config)).run()
            if why := why_no_reward(result, Path(scratch)):
                control = "the task's own solution" if is_solved else "an untouched container"
                raise ProctorError(
                    f"The verifier gives no reward, even for {control}, so the attempt has no "
                    f"score. A resume tries again. {why}"
                )


def has_solution(task: Path) -> bool:
    return any(task.glob("**/solution/solve.sh"))


def verifier_output(folder: Path) -> str:
    outputs = sorted(folder.glob("**/verifier/test-stdout.txt"))
    return redact("\n".join(path.read_text(errors="replace") for path in outputs))


def errors_of(result: Any) -> list[Any]:
    parts = [result, *(result.step_results or ())]
    return [part.exception_info for part in parts if part.exception_info]


def why_no_reward(result: Any, folder: Path) -> str | None:
    """Say why a trial has no reward that counts, or return None if it has one."""
    errors = errors_of(result)
    invalid = [error for error in errors if not error.policy.has_valid_reward]
    verified = result.step_results or [result]
    if not invalid and all(part.verifier_result for part in verified):
        return None
    causes = [f"{one.exception_type}: {one.exception_message}" for one in invalid or errors]
    cause = clip(" ".join(causes), 400)
    if output := verifier_output(folder).strip():
        cause += f" The verifier's output ends: {output[-300:]}"
    return cause
