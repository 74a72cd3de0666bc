"""Runs one of Harbor's trials over the attempt's record. A resume runs it again from the top."""

import json
import os
import secrets
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from harbor.models.task.verifier_mode import task_has_any_separate_verifier
from harbor.models.trajectories import Trajectory
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig
from harbor.trial.hooks import TrialEvent
from harbor.trial.trial import Trial

from proctor.benchmarks.harbor.library import agents, checks, compose, relay, remote, sandboxes
from proctor.benchmarks.harbor.library.allowance import Allowance, allowance
from proctor.benchmarks.harbor.library.environment import RecordedEnvironment
from proctor.benchmarks.harbor.library.verification import (
    Verification,
    errors_of,
    verifier_output,
    why_no_reward,
)
from proctor.benchmarks.harbor.options import ENGINES, TERMINUS, WITHOUT_MODEL, HarborOptions, pairs
from proctor.core.context import Context
from proctor.core.errors import ProctorError, clip
from proctor.core.files import Json
from proctor.core.keys import redact_json
from proctor.replay.gateway import open_gateway

NEVER = 10_000
"""Multiplies Harbor's timeouts. They count waits and rebuilds, so Proctor keeps the time."""
SETUP_SECONDS = 600
UNLIMITED_SECONDS = 7 * 24 * 3600
LONGEST_OUTPUT = 50_000


async def run(folder: Path, options: HarborOptions, ctx: Context) -> Json:
    """Return a trial's rewards, how its agent ended, its verifier's output and its trajectories."""
    checks.load(folder, options)
    scope = ctx
    failures = 0
    while not (outcome := await _try(folder, options, ctx, scope)):
        failures += 1
        scope = ctx.scope(f"again-{failures}")  # A failed setup may have left half its work.
    return outcome


async def _try(folder: Path, options: HarborOptions, ctx: Context, scope: Context) -> Json | None:
    """Set up the agent and run it. All tries share the record's replies, where requests repeat."""
    variables = {name: os.environ[name] for name in options.task_env}
    is_resumable = options.agent in (TERMINUS, *WITHOUT_MODEL)
    sandboxes.shared.set(sandboxes.Shared(options, variables, is_resumable))
    given = pairs(options.agent_option)
    if options.agent in WITHOUT_MODEL:
        return await _run(folder, AgentConfig(name=options.agent, kwargs=given), None, scope)
    async with open_gateway(ctx, "agent", add_settings=True) as address:
        left = Allowance(address, options.max_task_cost)
        allowance.set(left)
        if options.agent == TERMINUS:
            from proctor.benchmarks.harbor.library import terminus  # LiteLLM is slow to import.

            return await _run(folder, terminus.config(address, given), left, scope)
        this_try = ctx.scope(sandboxes.TRY.lstrip("/") + secrets.token_hex(4))
        async with relay.relaying(is_inside=agents.is_installed(options.agent)) as relayed:
            outcome = await _run(folder, agents.config(options, relayed), left, this_try)
        without_key: Json = json.loads(json.dumps(outcome).replace(address.key, "[key]"))
        return without_key


async def _run(folder: Path, agent: Any, left: Allowance | None, ctx: Context) -> Json | None:
    """Run the trial in the container of this scope. Return None if its setup failed earlier."""
    shared = sandboxes.shared.get()
    shared.seconds = SETUP_SECONDS
    with tempfile.TemporaryDirectory(prefix="proctor-", ignore_cleanup_errors=True) as scratch:
        config = TrialConfig(
            task=TaskConfig(path=folder),
            trials_dir=Path(scratch),
            agent=agent,
            environment=_environment(shared.options),
            timeout_multiplier=NEVER,
        )
        try:
            trial = await Trial.create(config)
        except (OSError, ValueError) as error:
            raise ProctorError(f"Harbor cannot run {folder}: {clip(str(error), 300)}") from None
        environment = RecordedEnvironment(trial.agent_environment, ctx)
        trial.agent_environment = environment
        verification = Verification(trial)
        if not shared.is_resumable:
            agents.supervise(trial.agent)
        if trial.task.has_steps:
            trial._prepare_step = partial(_prepare_step, environment, trial._prepare_step)
        for event in TrialEvent:
            trial.add_hook(event, partial(_on_event, trial, left))
        result = await trial.run()
        if environment.failure:
            raise environment.failure
        if environment.phase == "setup" and await _has_failed_before(ctx):
            return None
        ending = left.ending if left else None
        return _outcome(result, trial.paths.trial_dir, ending, verification.is_broken)


async def _has_failed_before(ctx: Context) -> bool:
    """Record that a setup has failed. Return whether an earlier run had recorded that."""
    this_run = secrets.token_hex(8)
    return bool(await ctx.step("failed-setup", lambda: this_run) != this_run)


async def _prepare_step(
    environment: Any, prepare: agents.Method, *given: Any, **named: Any
) -> None:
    """Begin a step's setup, for which Harbor has no event."""
    environment.phase = "setup"
    sandboxes.shared.get().seconds = SETUP_SECONDS
    await prepare(*given, **named)


def _environment(options: HarborOptions) -> Any:
    if options.environment not in ENGINES:
        return EnvironmentConfig(import_path=f"{remote.__name__}:RemoteSandbox")
    sandbox = compose.SANDBOXES[compose.engine_for(options.environment)]
    path = f"{compose.__name__}:{sandbox.__name__}"
    return EnvironmentConfig(import_path=path, kwargs=pairs(options.environment_option))


async def _on_event(trial: Any, left: Allowance | None, happened: Any) -> None:
    """Give each phase of a trial its time limit."""
    environment = trial.agent_environment
    shared = sandboxes.shared.get()
    if happened.event == TrialEvent.AGENT_START:
        environment.phase = "agent"
        shared.seconds = _limit(trial, "agent")
        if left:
            left.deadline = left.seconds + shared.seconds
            shared.seconds = SETUP_SECONDS if shared.is_resumable else UNLIMITED_SECONDS
    elif happened.event == TrialEvent.AGENT_END:
        environment.phase = "between"
        shared.seconds = SETUP_SECONDS
        await environment.check_services()
    elif happened.event == TrialEvent.VERIFICATION_START:
        if environment.failure:  # Harbor would start a separate verifier all the same.
            raise environment.failure
        if not shared.owner and task_has_any_separate_verifier(trial.task.config):
            await environment.wake()  # Its container takes the name and the slot of this one.
        environment.phase = "verifier"
        shared.seconds = _limit(trial, "verifier")


def _limit(trial: Any, phase: str) -> float:
    config = trial.task.config
    seconds = getattr(config, phase).timeout_sec
    if config.steps:
        step = config.steps[len(trial.result.step_results) - 1]
        seconds = getattr(step, phase).timeout_sec or seconds
    return float(seconds or UNLIMITED_SECONDS)


def _outcome(result: Any, folder: Path, ending: str | None, is_broken: bool) -> Json:
    """Read a finished trial. Raise if its reward would not be the agent's doing."""
    why = why_no_reward(result, folder)
    rewards = result.verifier_result and result.verifier_result.rewards
    if why is not None or not (rewards or is_broken):
        raise ProctorError(f"The trial has no reward, and so no score. {why or ''}")
    errors = errors_of(result)
    if not ending and any(error.exception_type == "AgentTimeoutError" for error in errors):
        ending = "out_of_time"
    endings = [ending] if ending else []
    if is_broken:
        endings.append("broke_verifier")
    return {
        "rewards": rewards or {"reward": 0},
        "endings": endings,
        "verifier_output": verifier_output(folder)[-LONGEST_OUTPUT:],
        "trajectories": {
            path.relative_to(folder).as_posix(): _trajectory(path)
            for pattern in ("agent/trajectory*.json", "steps/*/agent/trajectory*.json")
            for path in sorted(folder.glob(pattern))
        },
    }


def _trajectory(path: Path) -> Json:
    """Read a trajectory in ATIF, checked by Harbor's models, without the gateway's key."""
    trajectory = json.loads(path.read_text())
    trajectory["agent"].get("extra", {}).pop("llm_kwargs", None)
    checked: Json = redact_json(Trajectory.model_validate(trajectory).to_json_dict())
    return checked
