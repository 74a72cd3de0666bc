"""Opens a run: its submissions, and the benchmark and dataset that it recorded."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proctor.config.benchmarks import dataset_path, make_benchmark, open_dataset
from proctor.config.plugins import is_trusted
from proctor.config.settings import SUBMISSIONS, OnDataset
from proctor.config.strategies import recorded_strategy
from proctor.core.benchmark import Dataset, Eval, Task
from proctor.core.errors import ProctorError, UsageError, some
from proctor.core.files import file_stem, read_json, read_submission
from proctor.core.record import Layout, Submission
from proctor.engine.selection import current_ids, select
from proctor.report.noted import Noted
from proctor.store.folder import Folder
from proctor.store.manifest import labels


@dataclass(frozen=True)
class Source:
    """A run's submissions: a folder of them, or one file that has them all by id."""

    path: Path
    ids: Collection[str]
    """The ids of the tasks with a submission, in the form that `file_stem` gives."""
    read: Callable[[str], Submission]

    def has(self, task_id: str) -> bool:
        return file_stem(task_id) in self.ids

    def get(self, task_id: str) -> Submission:
        return self.read(file_stem(task_id)) if self.has(task_id) else None

    def file(self, task_id: str) -> Path:
        return self.path if self.path.is_file() else Folder(self.path).file(task_id)

    def place(self, task_id: str) -> str:
        return f"{self.path}, task {task_id}" if self.path.is_file() else str(self.file(task_id))


@dataclass
class Run:
    """A run, opened for scoring."""

    benchmark: Eval
    dataset: Dataset
    source: Source
    ids: Sequence[str]
    unsaved: dict[str, Submission] = field(default_factory=dict)
    """What to score in place of some files, when new verdicts could not be written to them."""

    @property
    def folder(self) -> Folder:
        return Folder(self.source.path)

    def latest(self, task: Task[Any, Any]) -> Submission:
        """Return the submission to draw, with what a running or killed task has in its journal."""
        saved, layout, folder = self.source.get(task.id), self.benchmark.layout, self.folder
        file = folder.journal_file(task.id)
        is_own = file.is_file() and file.resolve().is_relative_to(folder.path.resolve())
        if not is_own or type(layout) is not Layout:  # Another layout may not hold half a task.
            return saved
        folder.journal(task.id).add_to(record := layout.read(saved, task))
        return layout.write(record, task)

    @property
    def dataset_size(self) -> int:
        """The number of tasks in a whole run."""
        return len(current_ids(self.benchmark, self.dataset))

    @property
    def labels(self) -> list[str]:
        """How the run differs from a plain one, such as `3 samples` or a strategy's name."""
        benchmark = self.benchmark
        return benchmark.labels if isinstance(benchmark, Noted) else labels(benchmark)


def open_run(path: Path, settings: OnDataset, *, or_noted: bool = False) -> Run:
    """Open a run as it was recorded, with the options in `settings` laid over that."""
    source = open_source(path)  # Check this first, since a wrong path is the likelier mistake.
    benchmark, dataset = open_benchmark(path, settings, or_noted=or_noted)
    return Run(benchmark, dataset, source, select(benchmark, dataset, settings))


def open_benchmark(path: Path, settings: OnDataset, *, or_noted: bool) -> tuple[Eval, Dataset]:
    """Load a run's benchmark and dataset. If that fails, `or_noted` uses its noted grades."""
    try:
        manifest = Folder(path).manifest()
    except ProctorError:
        if not settings.task_dir:
            raise
        manifest = None  # The scorer reports it, and scores what it can.
    if not (data := settings.task_dir or (manifest and Path(manifest.dataset_path))):
        raise UsageError(f"{path} does not name its dataset. Give --task_dir.")
    recorded = manifest.method if manifest else {}
    name = settings.benchmark or (
        str(recorded.get("benchmark") or manifest.benchmark) if manifest else None
    )
    try:
        if name and not settings.benchmark and not is_trusted(name):
            raise ProctorError(
                f"{path} was made by the plug-in {name}. If you trust that file, name it once "
                "with `proctor score --benchmark`."
            )
        benchmark = make_benchmark(name, recorded | settings.options, data, recorded_strategy)
        if manifest:
            benchmark.bound_roles, benchmark.repeat_number = manifest.roles, manifest.repeat or 1
        return benchmark, open_dataset(benchmark, data)
    except ProctorError as error:
        is_as_recorded = not (settings.task_dir or settings.benchmark or settings.options)
        if or_noted and is_as_recorded and manifest and manifest.table:
            noted = Noted(Folder(path), manifest, manifest.table, str(error))
            return noted, noted
        if not (settings.task_dir or dataset_path(data).exists()):
            cure = "Name it with --task_dir or, for a report, --datasets NAME=PATH"
            raise ProctorError(f"The dataset of {path}, {data}, has gone. {cure}.") from None
        raise


def has_manifest(path: Path) -> bool:
    return Folder(path).manifest_file.exists()


def is_tree(path: Path) -> bool:
    """Whether this is a result tree, which has the run in `submissions/` and other JSON beside."""
    return has_manifest(path / SUBMISSIONS) and not has_manifest(path)


def open_source(path: Path) -> Source:
    if not path.exists():
        raise ProctorError(f"There is no folder {path}. Check the path.")
    if is_tree(path):
        raise ProctorError(f"{path} holds more than a run. Give {path / SUBMISSIONS}.")
    files = Folder(path).submissions()
    if list(files) == ["submission"] and not has_manifest(path):
        path /= files["submission"]
    if path.is_file():
        if not isinstance(whole := read_json(path), dict):
            raise ProctorError(f"{path} is not a Kaggle submission.json. Give the run's folder.")
        by_stem = {file_stem(task_id): saved for task_id, saved in whole.items()}
        return Source(path, by_stem, by_stem.get)
    if not files and not Folder(path).records.exists():
        below = {str(f.parent) for f in path.rglob("[!.]*.json") if ".proctor" not in f.parts}
        cure = f"Try {some(sorted(below))}." if below else "Check the path."
        raise ProctorError(f"{path} holds no submission. {cure}")
    return Source(path, files, lambda stem: read_submission(path / files[stem]))
