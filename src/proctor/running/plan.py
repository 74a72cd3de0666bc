"""What a run has left to do."""

import json
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from proctor.config.benchmarks import open_dataset
from proctor.config.models import ModelConfig
from proctor.config.secrets import protect_keys
from proctor.config.settings import Derived, RunSettings
from proctor.core import keys
from proctor.core.benchmark import Eval
from proctor.core.containers import ContainerSetup
from proctor.core.experiment import Experiment
from proctor.core.files import Json, as_file_name
from proctor.core.hashing import digest
from proctor.core.private import keep_private
from proctor.core.tasks import Dataset, TaskList
from proctor.running.changes import Changes
from proctor.running.estimate import Estimate
from proctor.running.projection import Sample, Size, project
from proctor.running.task_queue import Share
from proctor.scoring.run_score import RunScore
from proctor.scoring.runs import Run
from proctor.scoring.scorer import score_so_far
from proctor.store.folder import Folder
from proctor.store.index import stamps
from proctor.store.manifest import Manifest
from proctor.store.records import Records
from proctor.store.status import Projection, Status


class Pending(NamedTuple):
    """Entries that the plan worked out for a task, and that the run will write."""

    length: int
    """How many entries the task had. If another process has added any since, these are dropped."""
    packed: str
    """The entries as JSON, in a quarter of the memory. After an edit, every task may have some."""

    @classmethod
    def of(cls, length: int, entries: list[Json]) -> Self:
        return cls(length, json.dumps(entries, separators=(",", ":")))

    @property
    def entries(self) -> list[Json]:
        entries: list[Json] = json.loads(self.packed)
        return entries


@dataclass
class Plan:
    settings: RunSettings
    derived: Derived
    configs: dict[str, ModelConfig]
    """The model config of each role."""
    experiment: Experiment
    dataset: Dataset
    folder: Folder
    manifest: Manifest
    found: Manifest | None
    """The manifest that the folder had."""
    selected: list[str]
    todo: list[str] = field(default_factory=list)
    complete: list[str] = field(default_factory=list)
    to_save: dict[str, Pending] = field(default_factory=dict)
    """The tasks whose record, submission or line in the index is behind, at no cost to mend."""
    changes: Changes = field(default_factory=Changes)
    broken: list[str] = field(default_factory=list)
    """Why some tasks cannot be run."""
    redo: list[str] = field(default_factory=list)
    """The tasks whose files an overwrite will set aside, so that they are asked afresh."""
    redone: set[str] = field(default_factory=set)
    """The tasks that an earlier run of the same overwrite has already set aside."""
    estimate: Estimate = field(default_factory=Estimate)
    sizes: dict[str, Size] = field(default_factory=dict)
    """The estimated size of each task in `todo`."""
    samples: list[Sample] = field(default_factory=list)

    containers: set[ContainerSetup] = field(default_factory=set)
    """The containers that the tasks in `todo` are known to want."""
    share: Share | None = None
    """Set if this process only helps with the tasks of a run that another process leads."""
    dataset_stamp: object = None
    """The state of the files of a dataset that is read task by task, when it was opened."""

    @property
    def benchmark(self) -> Eval:
        return self.experiment.benchmark

    @property
    def config(self) -> ModelConfig:
        return self.configs["main"]

    @property
    def logs(self) -> Path:
        return self.settings.output.logs_base_dir or Path("logs", as_file_name(self.config.name))

    @property
    def is_paid(self) -> bool:
        """Whether the run costs something, and all its prices are known."""
        prices = [config.pricing for config in self.configs.values()]
        return all(prices) and any(price and not price.is_free for price in prices)

    @property
    def projection(self) -> Projection | None:
        return project(self.samples, [*self.sizes.values()])

    def protect(self) -> None:
        """Keep the run's keys out of prompts and files, and its files out of sandboxes.

        Each process that works on the run must call this.
        """
        protect_keys(self.settings.files.env_file)
        for config in self.configs.values():
            keys.remember(config.secrets)
        keep_private(self.folder.path, self.logs)

    def records(self) -> Records:
        """Open the folder's record as it is now."""
        return Records(self.folder, self.folder.manifest(), self.experiment)

    def score(self) -> RunScore | None:
        """Score the run as it stands. None if the dataset has no answers."""
        dataset = self.dataset
        if self.dataset_stamp != dataset_stamp(dataset, self.folder):
            dataset = open_dataset(self.experiment, self.settings.data_dir)
        return score_so_far(Run(self.records(), dataset, self.selected))

    def unfinished(self, status: Status) -> int:
        return len(self.complete) + len(self.todo) - status.done

    def first_status(self) -> Status:
        return Status(
            run_id=str(uuid.uuid4()),
            config=self.config.name,
            provider=self.config.provider,
            total=len(self.selected),
            done=len(self.complete),
            queued=len(self.todo),
            projection=self.projection,
            started=time.time(),
            updated=time.time(),
        )


def dataset_stamp(dataset: Dataset, folder: Folder) -> object:
    """Describe the files that a dataset goes on reading. One that is held in memory has none."""
    if isinstance(dataset, TaskList):
        return None
    return digest(stamps(dataset.path.resolve(), str(folder.path.resolve())))
