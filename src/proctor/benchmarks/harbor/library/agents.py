"""Harbor's other agents. Each gets the gateway by Harbor's own settings, and has limits."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

from harbor.agents.factory import AgentFactory
from harbor.agents.installed.base import BaseInstalledAgent, PackageSpec
from harbor.models.trial.config import AgentConfig

from proctor.benchmarks.harbor.library.allowance import FORMATS, allowance, format_of
from proctor.benchmarks.harbor.library.relay import FORWARD, relay
from proctor.benchmarks.harbor.library.sandboxes import one_line
from proctor.benchmarks.harbor.options import ENGINES, TERMINUS, WITHOUT_MODEL, HarborOptions, pairs
from proctor.core.errors import ProctorError, UsageError, clip, last_line, suggest
from proctor.core.gateway import Address

TICK = 0.1
GRACE_SECONDS = 3
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "DO_NOT_TRACK": "1", "DISABLE_TELEMETRY": "1"}

Method = Callable[..., Coroutine[Any, Any, None]]


def check(options: HarborOptions) -> None:
    """Refuse an agent that cannot be pointed at the gateway, or could not reach it."""
    name = options.agent
    given = pairs(options.agent_option)
    if name in (TERMINUS, *WITHOUT_MODEL) and not given:  # Terminus is slow to import.
        return
    kind = _class_of(name)
    try:
        kind.parse_options(given)
    except ValueError as error:
        raise UsageError(one_line(error)) from None
    if name in (TERMINUS, *WITHOUT_MODEL):
        return
    if _takes_address(kind):
        apis = kind.MODEL_CONNECTION.supported_api_formats
        if apis and not any(api in apis for _, api in FORMATS.values()):
            raise UsageError(f"{name} asks by an API that Proctor's gateway does not serve.")
    elif not (":" in name and is_installed(name)):  # The user's own may read the usual variables.
        raise UsageError(
            f"Harbor cannot give {name} the address of Proctor's gateway, so it would have no cap "
            "and no bill. Choose another agent."
        )
    if is_installed(name) and options.environment not in ENGINES:
        raise UsageError(
            f"{name} runs in the sandbox, and cannot reach Proctor's gateway from "
            f"{options.environment}. Use docker or podman, or the agent {TERMINUS}."
        )


def is_installed(name: str) -> bool:
    return issubclass(_class_of(name), BaseInstalledAgent)


def config(options: HarborOptions, address: Address) -> Any:
    """Return the config of an agent that asks the gateway for the main model."""
    kind = _class_of(options.agent)
    _show_only({name: os.environ[name] for name in options.task_env})
    provider, api = format_of(address)
    prefix = provider.upper()
    variables = {name: text for name, text in address.environment.items() if prefix in name}
    connection = {}
    if _takes_address(kind):
        connection["base_url"] = variables[f"{prefix}_BASE_URL"]
        if apis := kind.MODEL_CONNECTION.supported_api_formats:
            if api not in apis:
                raise ProctorError(
                    f"{options.agent} cannot ask by {api.value}, which the config uses. Use a "
                    f"config for {' or '.join(apis)}."
                )
            connection["model_api_format"] = api
    return AgentConfig(
        name=options.agent,
        model_name=f"{provider}/{address.models['main'].name}",
        env=variables | OFFLINE,
        kwargs=pairs(options.agent_option),
        **connection,
    )


def supervise(agent: Any) -> None:
    """Connect an agent to the gateway as it is set up, and hold its runs to their allowance."""
    if isinstance(agent, BaseInstalledAgent):
        agent.setup = partial(_connect, agent, agent.setup)
    agent.run = partial(_run, agent.run)


def _class_of(name: str) -> Any:
    known = AgentFactory.registered_names()
    if ":" not in name and name not in known:
        raise UsageError(f"Harbor has no agent {name}. {suggest(name, known)}")
    try:
        return AgentFactory.get_agent_class_from_config(AgentConfig(name=name))
    except (ImportError, ValueError, TypeError) as error:
        raise UsageError(f"Cannot load the agent {name}: {one_line(error)}") from None


def _takes_address(kind: Any) -> bool:
    return bool(kind.MODEL_CONNECTION and kind.capabilities.base_url)


def _show_only(variables: Mapping[str, str]) -> None:
    """Hide the user's other variables from Harbor's agents, which copy keys into the container.

    They read `os.environ` in many places. A cloud's SDK and Proctor's providers need it whole.
    """
    narrowed = SimpleNamespace(**vars(os) | {"environ": variables, "getenv": variables.get})
    for name, module in [*sys.modules.items()]:
        if name.startswith("harbor.agents.") and "os" in vars(module):
            vars(module)["os"] = narrowed


async def _connect(agent: Any, setup: Method, environment: Any) -> None:
    agent.SYSTEM_PACKAGES = agent.SYSTEM_PACKAGES | {"perl": PackageSpec.standard("perl")}
    await agent.ensure_system_dependencies(environment, ("perl",))
    started = await environment.exec(FORWARD, user="root")
    if started.return_code:
        environment.failure = ProctorError(
            f"The container cannot reach Proctor's gateway ({last_line(started.stdout or '')}). "
            f"It needs Perl, and an engine on this Linux machine. Or use {TERMINUS}."
        )
        raise environment.failure
    await setup(environment)


async def _run(run: Method, instruction: str, environment: Any, context: Any) -> None:
    left = allowance.get()
    running = asyncio.create_task(run(instruction, environment, context))
    try:
        while not (running.done() or left.is_late or relay.get().was_refused):
            await asyncio.wait([running], timeout=TICK)
            if not left.address.open_requests:
                left.worked += TICK  # Counting ticks leaves out the time that Proctor was stopped.
    finally:  # It is cancelled if the gateway has no reply to give.
        was_ended = not running.done()
        await _end(running, environment)
    if relay.get().was_refused:
        left.check_cost()
    error = None if was_ended else running.exception()
    if not (left.address.replies or environment.failure):  # Harbor would score this.
        said = clip(" ".join(str(error or "").split())[-300:], 300)
        environment.failure = ProctorError(f"The agent ended before any reply. {said}")
    left.check_time()
    if error:
        raise error


async def _end(running: asyncio.Task[None], environment: Any) -> None:
    """Kill an agent's commands until it has ended. It gets a moment to save its trajectory."""
    while not running.done():
        if environment.uses_in_flight:
            await environment.kill_command()
        else:  # Cancelling it in a command would fail the attempt.
            running.cancel()
        await asyncio.wait([running], timeout=GRACE_SECONDS)
    if not running.cancelled():
        running.exception()  # Otherwise asyncio warns that nobody saw it.
