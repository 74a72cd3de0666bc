"""Whether the environment asks for Anthropic's Workload Identity Federation in place of a key."""

import importlib.util
import os

from proctor.core.errors import ProctorError, missing_extra

NAMES = ("federation_rule_id", "organization_id", "service_account_id", "workspace_id")
VARIABLES = {name: f"ANTHROPIC_{name.upper()}" for name in NAMES}


def is_selected(provider: str) -> bool:
    """Whether to use federation. An empty variable counts, so a slip never falls back to a key."""
    return provider == "anthropic" and any(name in os.environ for name in VARIABLES.values())


def identifiers() -> dict[str, str]:
    """Return the four ids from the environment, or raise if the set-up is incomplete."""
    values = {name: os.environ.get(variable, "").strip() for name, variable in VARIABLES.items()}
    if blank := [VARIABLES[name] for name, value in values.items() if not value]:
        raise ProctorError(
            f"Workload Identity Federation is selected, but lacks {', '.join(blank)}. Set all four "
            "variables, or to use an API key, remove all four from the shell and from .env."
        )
    if not importlib.util.find_spec("boto3"):
        raise missing_extra("Workload Identity Federation", "aws")
    return values
