"""Opens a run: its submissions, and the benchmark and dataset that it recorded."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from proctor.config.benchmarks import dataset_path, make_experiment, open_dataset
from proctor.config.plugins import is_trusted
from proctor.config.selection import current_ids, select
from proctor.config.settings import SUBMISSIONS, OnDataset, Selection
from proctor.config.strategies import recorded_strategy
from proctor.core.benchmark import Eval
from proctor.core.errors import ProctorError, UsageError, some
from proctor.core.exhibits import Section
from proctor.core.experiment import Experiment
from proctor.core.files import read_json
from proctor.core.options import flag_of
from proctor.core.record import Record
from proctor.core.recorded_options import each_option
from proctor.core.results import TaskResult
from proctor.core.tasks import Dataset, Task, curated
from proctor.replay.replay import replaying
from proctor.scoring.missing import MissingBenchmark, MissingDataset
from proctor.store.folder import Folder
from proctor.store.journal import Journal
from proctor.store.manifest import Manifest
from proctor.store.records import Loaded, Records, with_edits
from proctor.store.submissions import Submissions


@dataclass
class Run:
    """A run, opened for scoring."""

    records: Records
    dataset: Dataset
    ids: Sequence[str]
    regraded: dict[str, Journal] = field(default_factory=dict)
    """Journals to use in place of the recorded ones, when new verdicts could not be written."""
    group_by: str | None = None
    """The column that the user named for this command."""
    live_since: float | None = None
    """When the processes that are at work on the run began, if there are any."""

    @classmethod
    def at(cls, path: Path, experiment: Experiment, dataset: Dataset, ids: Sequence[str]) -> "Run":
        folder = Folder(path)
        manifest = None
        with contextlib.suppress(ProctorError):  # The scorer reports it, and scores what it can.
            manifest = folder.manifest()
        live_since = folder.live_since()
        records = Records(folder, manifest, with_edits(experiment, folder), open_source(path))
        return Run(records, dataset, ids, live_since=live_since or folder.live_since())

    @property
    def experiment(self) -> Experiment:
        return self.records.experiment

    @property
    def benchmark(self) -> Eval:
        return self.experiment.benchmark

    @property
    def folder(self) -> Folder:
        return self.records.folder

    @property
    def path(self) -> Path:
        """The folder, or the one file that holds all the submissions."""
        return self.records.submissions.path

    @property
    def dataset_size(self) -> int:
        """The number of tasks in a whole run."""
        return len(current_ids(self.dataset))

    def keep_chosen(self, selection: Selection) -> None:
        """Narrow the run to the tasks that it chose, unless the user has chosen tasks anew."""
        manifest = self.folder.manifest()
        if not manifest or not manifest.chosen or _chooses(selection, self.experiment):
            return
        chosen = {*manifest.chosen}
        others = self.records.begun(self.dataset.ids).intersection(self.dataset.ids) - chosen
        if any(map(self._may_have_paid, others)):  # Files were copied in, so the choice is void.
            return
        if ids := [task_id for task_id in self.dataset.ids if task_id in chosen]:
            self.ids = curated(self.dataset).select(ids)

    def _may_have_paid(self, task_id: str) -> bool:
        try:
            return self.load(self.dataset.load(task_id)).journal.has_paid
        except ProctorError:
            return True

    @property
    def labels(self) -> list[str]:
        """How the run differs from a plain one, such as `3 samples` or a strategy's name."""
        if isinstance(self.benchmark, MissingBenchmark):
            return self.benchmark.labels
        return self.experiment.labels

    def load(self, task: Task[Any, Any]) -> Loaded:
        if journal := self.regraded.get(task.id):
            return Loaded(journal)
        return self.records.load(task.id, task, to_write=False)

    def record(self, task: Task[Any, Any]) -> Record:
        """Return a task's record, with today's results in it."""
        journal = self.load(task).journal
        if journal.length and not isinstance(self.benchmark, MissingBenchmark):
            if journal.has_paid and journal.problem not in (None, task.digest):
                raise ProctorError("It has changed since it was answered. See `proctor score`.")
            with replaying(self.experiment, keeps_outdated=True) as replay:
                replay(task, journal)
        return journal.record

    def describe(self, task: Task[Any, Any], result: TaskResult) -> list[Section]:
        return self.experiment.describe(task, self.record(task), result)


def open_run(path: Path, settings: OnDataset, *, or_missing: bool = False) -> Run:
    """Open a run as it was recorded, with the options in `settings` laid over that."""
    open_source(path)  # Check this first, since a wrong path is the likelier mistake.
    experiment, dataset = open_experiment(path, settings, or_missing=or_missing)
    run = Run.at(path, experiment, dataset, select(dataset, settings.selection))
    if not (settings.task_dir or settings.whole_dataset):
        run.keep_chosen(settings.selection)
    return run


def _chooses(selection: Selection, experiment: Experiment) -> bool:
    """Return whether the user gave a flag that chooses tasks."""
    if selection.task_id is not None or selection.task_list_file:
        return True
    if selection.limit or selection.shard:
        return True
    options = each_option(experiment.benchmark.options)
    return any(flag_of(one).selects and value != one.default for _, one, value in options)


def open_experiment(
    path: Path, settings: OnDataset, *, or_missing: bool
) -> tuple[Experiment, Dataset]:
    """Load a run's benchmark and dataset. If that fails, `or_missing` gives stand-ins for them."""
    try:
        manifest = Folder(path).manifest()
    except ProctorError:
        if not settings.task_dir:
            raise
        manifest = None  # The scorer reports it, and scores what it can.
    if not (data := settings.task_dir or (manifest and Path(manifest.dataset_path))):
        raise UsageError(f"{path} does not name its dataset. Give --task_dir.")
    try:
        experiment = _as_recorded(path, manifest, settings, data)
        return experiment, open_dataset(experiment, data)
    except ProctorError as error:
        is_as_recorded = not (settings.task_dir or settings.benchmark or settings.options)
        if or_missing and is_as_recorded and manifest and manifest.table:
            benchmark = MissingBenchmark(manifest, manifest.table, str(error))
            return Experiment(benchmark), MissingDataset(manifest, manifest.table)
        if not (settings.task_dir or dataset_path(data).exists()):
            cure = "Name it with --task_dir or, for a report, --datasets NAME=PATH"
            raise ProctorError(f"The dataset of {path}, {data}, has gone. {cure}.") from None
        raise


def _as_recorded(
    path: Path, manifest: Manifest | None, settings: OnDataset, data: Path
) -> Experiment:
    if not manifest:
        return make_experiment(settings.benchmark, settings.options, data, recorded_strategy)
    spec = manifest.spec
    name = settings.benchmark or str(spec.method.get("benchmark") or spec.benchmark)
    if not settings.benchmark and not is_trusted(name):
        raise ProctorError(
            f"{path} was made by the plug-in {name}. If you trust that file, name it once "
            "with `proctor score --benchmark`."
        )
    is_same = name.lower() in (spec.benchmark.lower(), str(spec.method.get("benchmark")).lower())
    is_plugin = spec.is_plugin if is_same else None
    options = spec.method | settings.options
    experiment = make_experiment(name, options, data, recorded_strategy, is_plugin=is_plugin)
    return replace(experiment, roles=spec.roles, repeat=spec.repeat or 1)


def has_manifest(path: Path) -> bool:
    return Folder(path).manifest_file.exists()


def is_tree(path: Path) -> bool:
    """Whether this is a result tree, which has the run in `submissions/` and other JSON beside."""
    return has_manifest(path / SUBMISSIONS) and not has_manifest(path)


def open_source(path: Path) -> Submissions:
    if not path.exists():
        raise ProctorError(f"There is no folder {path}. Check the path.")
    if is_tree(path):
        raise ProctorError(f"{path} holds more than a run. Give {path / SUBMISSIONS}.")
    files = Submissions(path)
    if list(files.stems) == ["submission"] and not has_manifest(path):
        path = files.file("submission")
    if path.is_file():
        if not isinstance(whole := read_json(path), dict):
            raise ProctorError(f"{path} is not a Kaggle submission.json. Give the run's folder.")
        return Submissions(path, whole)
    if not files.stems and not Folder(path).own.exists():
        below = {str(f.parent) for f in path.rglob("[!.]*.json") if ".proctor" not in f.parts}
        cure = f"Try {some(sorted(below))}." if below else "Check the path."
        raise ProctorError(f"{path} holds no submission. {cure}")
    return files
