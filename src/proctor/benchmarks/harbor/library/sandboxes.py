"""What a trial's sandboxes have in common, whether they are on this machine or in a cloud."""

import asyncio
import shlex
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harbor.models.task.config import NetworkPolicy

from proctor.benchmarks.harbor.options import HarborOptions
from proctor.core.errors import clip
from proctor.core.keys import redact
from proctor.judge.lasting.engine import NOTES, OUTPUTS, SUPERVISOR, EngineFault

TRY = "/try-"
"""Begins the scope of one try of an agent that cannot be resumed."""
GATEWAY_KEY = "PROCTOR_GATEWAY_KEY"
NETWORK = "# network: "
"""Begins a command that stands for a change of the network policy."""
LOGS = ["/logs/agent", "/logs/verifier", "/logs/artifacts"]
# The supervisor is not the first process here, so it gets a name that `pkill bash` does not match.
SUPERVISE = f"""\
printf '%s\\n' 'echo $$ > {NOTES}/supervisor' {shlex.quote(SUPERVISOR)} > {NOTES}/loop || exit
ln -s "$BASH" {NOTES}/proctor || exit
set -m  # In a process group of its own, it outlives this command's terminal.
$(type -P setsid) {NOTES}/proctor {NOTES}/loop < /dev/null &> /dev/null &
"""


@dataclass
class Shared:
    """What the environments of one trial have in common."""

    options: HarborOptions
    variables: dict[str, str]
    """The variables that the task may read. Their values stay out of the record."""
    is_resumable: bool
    """False for an agent whose commands Proctor does not see, or that would not repeat them."""
    gateway_folder: Path | None = None
    owner: Mapping[str, str] = field(default_factory=dict)
    suffix: str = ""
    """Ends the names of containers that are not the agent's."""
    seconds: float = 0
    """How long a command may take in the trial's present phase."""
    has_started: bool = False


shared: ContextVar[Shared] = ContextVar("shared")
"""Harbor makes environments from a config, which can hold only JSON."""


async def set_up(sandbox: Any) -> None:
    """Start a sandbox, and the supervisor of its commands."""
    if sandbox.shared.has_started and not sandbox.shared.is_resumable:
        raise EngineFault("It was lost. A resume starts the agent again.")
    # Commands are recorded, so they read the values of named variables from files.
    variables = sandbox.shared.variables
    saving = [f'printf %s "${name}" > {NOTES}/named-{name}' for name in variables]
    folders = " ".join([NOTES, OUTPUTS, *LOGS])
    try:
        async with asyncio.timeout(sandbox.task_env_config.build_timeout_sec):
            await sandbox.start(force_build=False)
        making = f"mkdir -p {folders} && chmod 777 {folders} || exit\n{SUPERVISE}"
        await bash(sandbox, making, user="root")
        await bash(sandbox, f"echo $(id -u):$(id -g) > {NOTES}/user")
        if saving:
            await bash(sandbox, "; ".join(["umask 077", *saving]), env=variables, user="root")
        await sandbox.run_healthcheck()
    except Exception as error:
        said = " ".join(redact(str(error)).rpartition("Stdout:")[2].split())
        said = said.removesuffix("Stderr: None.").rstrip(" .")
        cause = clip(said[-400:] or type(error).__name__, 400)  # A build's last lines say why.
        raise EngineFault(f"The task could not be built or started: {cause}") from None
    sandbox.shared.has_started = True


async def bash(sandbox: Any, script: str, **how: Any) -> str:
    """Run a script that must succeed, and return its output."""
    ran = await sandbox.exec(f"bash -c {shlex.quote(script)}", **how)
    if ran.return_code:
        raise EngineFault(ran.stderr or ran.stdout or f"status {ran.return_code}")
    return ran.stdout or ""


async def switch_network(sandbox: Any, command: str) -> None:
    """Change the network policy, if the command stands for that."""
    if command.startswith(NETWORK):
        policy = NetworkPolicy.model_validate_json(command.removeprefix(NETWORK))
        try:  # After a resume, `set_network_policy` would not know which policy is in force.
            await sandbox._apply_network_policy(policy)
        except Exception as error:
            raise EngineFault(f"Its network could not be changed: {one_line(error)}") from None


def one_line(error: BaseException) -> str:
    return clip(str(error) or type(error).__name__, 400)
