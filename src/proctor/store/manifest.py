"""How a submission folder was made: what a resume must match and a reader may want to know."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import Annotated

from pydantic import AfterValidator, BaseModel, PlainSerializer

from proctor.config.defaults import as_recorded
from proctor.config.models import ModelConfig
from proctor.core.files import Json
from proctor.core.keys import without_url_keys
from proctor.core.redaction import public
from proctor.store.spec import RunSpec, show

FORMAT_VERSION = 3

command_line: ContextVar[Sequence[str]] = ContextVar("command_line", default=())
"""The words of the command that is running, for the manifests that it writes."""


WithoutUrlKeys = Annotated[str, AfterValidator(without_url_keys)]
"""Text from which a token in an address's path is removed, on reading too."""


TaskId = Annotated[str, AfterValidator(lambda text: sys.intern(text))]
"""An id that shares its memory with the dataset's."""


def _is_path(text: str) -> str:
    if b"\0" in os.fsencode(text):  # That raises a ValueError too, on half a surrogate pair.
        raise ValueError("this is not a valid path. Correct it.")
    return text


class Table(BaseModel):
    """What a leaderboard needs to know of the benchmark when that cannot be loaded."""

    part: str
    unit: str | None
    labels: list[str]
    ids: list[TaskId]
    """The whole dataset's."""
    superseded_ids: list[str] = []


class Invocation(BaseModel):
    """A command that worked on the run, and those of its settings that a resume may change."""

    proctor_version: str
    command: WithoutUrlKeys | None = None
    """The command line, with keys removed. None for the Python API, or if it is not known."""
    started: str | None = None
    base_url: WithoutUrlKeys | None = None
    parameters: Json | None = None
    pricing: Json | None = None
    role_pricing: dict[str, Json | None] = {}


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    proctor_version: str
    spec: RunSpec
    pricing: Json | None = None
    dataset_path: Annotated[str, AfterValidator(_is_path)]
    dataset_source: str | None = None
    """Where a named dataset was downloaded from, with its revision."""
    selection: list[TaskId] | None = None
    """The tasks of the latest run, unless that was the whole dataset."""
    chosen: list[TaskId] | None = None
    """The tasks that the folder's commands chose between them. None is the whole dataset.

    A shard, a pilot or a round of a comparison does a part of these, and does not narrow them.
    """
    group_by: str | None = None
    """The column of the latest `--group-by`."""
    shards: list[str] = []
    """Each `--shard` that was run here or merged in, since the last run without one."""
    served_by: list[str] = []
    """The models that the server says have answered."""
    first_served: dict[str, str] = {}
    """For each model that was asked for, the one that the server named first."""
    mixed: list[str] = []
    """The differences that --allow-mixed let through."""
    redoing: list[str] = []
    """Tasks already set aside by an overwrite that has not finished."""
    table: Table | None = None
    overrides: Annotated[Json, PlainSerializer(public)] = {}
    """The model's settings that `--set` changed."""
    stopped_early: str | None = None
    """A sentence on why the run was stopped once a comparison was decided."""
    invocations: list[Invocation] = []

    def resumed(self, role: str, config: ModelConfig) -> ModelConfig:
        """Return a role's config, with this run's recorded settings in place of its defaults."""
        if role != "main":
            return as_recorded(config, self.spec.roles.get(role, {}))
        parameters = self.invocations[-1].parameters if self.invocations else None
        stream = (parameters or {}).get("stream")
        recorded = self.spec.settings | {"config": self.spec.config, "stream": stream}
        return as_recorded(config, recorded, self.overrides)

    def add_chosen(self, other: "Manifest") -> None:
        """Add the tasks that another command chose. No later command can narrow a run."""
        if self.chosen is None or other.chosen is None:
            self.chosen = None
        else:
            self.chosen = sorted({*self.chosen, *other.chosen})

    def record(self, invocations: Iterable[Invocation]) -> None:
        """Add commands in order of time. One that is given again keeps its first date."""
        joined: dict[str, Invocation] = {}
        for one in sorted([*self.invocations, *invocations], key=lambda one: one.started or ""):
            joined.setdefault(json.dumps(one.model_dump(exclude={"started"})), one)
        self.invocations = [*joined.values()]

    @property
    def override_labels(self) -> list[str]:
        return [f"{key}={show(value)}" for key, value in public(self.overrides).items()]


def recorded_pricing(config: ModelConfig) -> Json | None:
    return config.pricing.model_dump(mode="json", exclude_defaults=True) if config.pricing else None
