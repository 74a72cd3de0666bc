"""Refuses, before anything is spent, a run whose trials could not work or would leak a variable."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from harbor.environments.definition import COMPOSE_FILE_NAME, require_agent_environment_definition
from harbor.models.task.task import Task
from harbor.utils.env import embedded_env_var_templates, get_required_host_vars

from proctor.benchmarks.harbor.library import agents, remote
from proctor.benchmarks.harbor.library.compose import (
    ENGINE_VARIABLES,
    SANDBOXES,
    engine_for,
    services_in,
)
from proctor.benchmarks.harbor.library.sandboxes import one_line
from proctor.benchmarks.harbor.library.verification import has_solution
from proctor.benchmarks.harbor.options import ENGINES, HarborOptions, pairs
from proctor.core.errors import ProctorError
from proctor.core.files import MB, read_text

REFERENCE = re.compile(r"\$\{?([A-Za-z_]\w*)")


def check(folders: Sequence[Path], options: HarborOptions) -> None:
    for name in options.task_env:
        if not name.isidentifier() or name not in os.environ:
            raise ProctorError("--task-env takes the names of variables that are set.")
    agents.check(options)
    tasks = [load(folder, options) for folder in folders]
    try:
        if options.environment in ENGINES:
            SANDBOXES[engine_for(options.environment)].preflight(pairs(options.environment_option))
        else:
            remote.check(tasks, options)
    except ProctorError:
        raise
    except (SystemExit, Exception) as error:  # Each cloud's SDK has errors of its own.
        raise ProctorError(f"Cannot use {options.environment}: {one_line(error)}") from None


def load(folder: Path, options: HarborOptions) -> Any:
    """Read a task, and refuse it if Harbor would hand it a variable that the user did not name."""
    try:
        task = Task(folder)
        if options.environment in ENGINES:
            image = task.config.environment.docker_image
            require_agent_environment_definition(task.paths.environment_dir, docker_image=image)
    except (OSError, ValueError) as error:
        cause = one_line(error).rstrip(".")
        raise ProctorError(f"Harbor cannot read {folder}: {cause}. Correct the task.") from None
    if options.agent == "oracle" and not has_solution(folder):  # Harbor would score it 0.
        raise ProctorError(
            f"{folder} has no solution/solve.sh for the oracle to run. Write one, or leave the "
            "task out."
        )
    for name, default in _variables(task.config.model_dump(mode="json")):
        if name not in options.task_env and (default is None or name in os.environ):
            cure = f"If you trust the task with it, add --task-env {name}."
            if default is not None:
                cure += " To use the task's default, unset it."
            raise ProctorError(f"{folder / 'task.toml'} asks for your variable {name}. {cure}")
    if options.environment not in ENGINES:
        _check_compose_files(folder, options)
    elif (compose := task.paths.environment_dir / COMPOSE_FILE_NAME).exists():
        services_in(compose)
    return task


def _check_compose_files(folder: Path, options: HarborOptions) -> None:
    """Harbor sends a cloud each variable that a compose file mentions, even that cloud's key."""
    for path in sorted(folder.rglob("docker-compose.y*ml")):
        for name in REFERENCE.findall(read_text(path, MB)):
            if name in os.environ and name not in (*options.task_env, *ENGINE_VARIABLES):
                raise ProctorError(
                    f"{path} asks for your variable {name}. If you trust the task with it, add "
                    f"--task-env {name}. Otherwise unset it."
                )


def _variables(config: Any) -> Iterator[tuple[str, str | None]]:
    """Yield each variable that a task's config takes from the host, with its default."""
    if isinstance(config, list):
        for item in config:
            yield from _variables(item)
    elif isinstance(config, dict):
        for key, value in config.items():
            if key == "env" and isinstance(value, dict):
                yield from get_required_host_vars({k: str(text) for k, text in value.items()})
            elif key == "headers" and isinstance(value, dict):
                yield from embedded_env_var_templates(" ".join(map(str, value.values())))
            elif key != "metadata":
                yield from _variables(value)
