"""The options of Harbor's tasks."""

import json
from collections.abc import Sequence

from proctor.core.benchmark import SampledOptions
from proctor.core.errors import UsageError, clip
from proctor.core.files import Json
from proctor.core.options import Options, option

TERMINUS = "terminus-2"
WITHOUT_MODEL = ("oracle", "nop")
ENGINES = ("auto", "docker", "podman")
"""The environments whose containers Proctor can find again in a resume."""


class TrialOptions(Options):
    """Harbor's tasks"""

    agent: str = option(
        TERMINUS,
        "one of Harbor's agents, or MODULE:CLASS. oracle is the task's solution; nop does nothing",
        metavar="NAME",
        label="{} agent",
    )
    agent_option: list[str] = option([], "Harbor's options for the agent", metavar="KEY=VALUE")
    environment: str = option(
        "auto",
        "where trials run: docker, podman, another of Harbor's environments, or MODULE:CLASS",
        metavar="NAME",
        identity=False,
    )
    environment_option: list[str] = option(
        [], "Harbor's options for the environment", metavar="KEY=VALUE", identity=False
    )
    task_env: list[str] = option(
        [], "the environment variables of yours that tasks may read", metavar="NAME", identity=False
    )


class HarborOptions(SampledOptions, TrialOptions):
    pass


def pairs(given: Sequence[str]) -> Json:
    """Read options of the form KEY=VALUE. A value is JSON, or else text."""
    read = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"The option {clip(pair, 40)} has no value. Write KEY=VALUE.")
        try:
            read[key] = json.loads(value)
        except ValueError:
            read[key] = value
    return read
