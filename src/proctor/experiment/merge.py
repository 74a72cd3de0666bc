"""Joins the folders of one experiment, such as its shards. The sources are only read."""

import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proctor.config.settings import MergeSettings, OnDataset
from proctor.core.benchmark import Dataset, Eval
from proctor.core.errors import ProctorError, UsageError, count, some
from proctor.core.files import Json, file_stem
from proctor.core.options import flag_of
from proctor.core.results import Spend
from proctor.engine.replay import replaying
from proctor.experiment.merge_task import Copy, JoinedTask
from proctor.report.runs import open_benchmark
from proctor.store.atomic import write_atomic
from proctor.store.finished import noted_grades
from proctor.store.folder import Folder, find_folders
from proctor.store.manifest import FORMAT_VERSION, Manifest, option_identity
from proctor.store.status import Status


@dataclass(frozen=True)
class Merged:
    """A run after a merge. The figures cover all that its folder holds."""

    folder: str
    sources: list[str]
    tasks: int
    """How many tasks the sources set out to do."""
    complete: int
    missing_shards: list[str]
    cost: float
    """In dollars, including grading and the duplicates."""
    replies: int
    unpriced: int
    duplicates: int
    """Replies that are charged and not used, because another folder had the same task."""
    duplicate_cost: float
    pending: int
    """Requests in jobs at the provider, which a resume collects."""
    uncollected: int
    """Requests in jobs that nothing will collect, because another folder's copy was kept."""
    left_out: list[str]
    """Files of the sources that belong to no task."""


def merge(settings: MergeSettings) -> list[Merged]:
    """Merge the folders. Nothing is written until all is checked. Raises ProctorError to refuse."""
    joins = [_Join(target, sources, settings) for target, sources in _targets(settings).items()]
    with contextlib.ExitStack() as locks:
        for join in joins:
            join.target.create()
            locks.enter_context(join.target.lock())
            if join.seen != _state(join.target):
                raise ProctorError(f"{join.target.path} has just changed. Merge again.")
        for join in joins:
            write_atomic(join.target.merge_mark, "")
        for join in joins:
            join.write()
        for join in joins:
            join.target.merge_mark.unlink()
    return [join.merged for join in joins]


def _targets(settings: MergeSettings) -> dict[Folder, list[Folder]]:
    """Group the runs by their place below their source, which is their place in the result."""
    into, groups = settings.into, defaultdict[Path, dict[Path, Folder]](dict)
    roots = {root.resolve(): root for root in settings.sources}
    found = {root: [*find_folders(root).values()] for root in roots.values()}
    if not found:
        raise UsageError("Name the folders to merge.")
    for root, folders in found.items():
        if not folders:
            raise ProctorError(f"There is no run in or below {root}. Copy it with its .proctor/.")
        for folder in folders:
            groups[folder.path.relative_to(root)][folder.path.resolve()] = folder
    if Path() in groups and (matrix := [r for r in found if r.resolve() not in groups[Path()]]):
        single = next(iter(groups[Path()].values())).path
        raise UsageError(
            f"{single} is one run, and {matrix[0]} is a folder of runs. Give one kind, such as "
            f"{found[matrix[0]][0].path}."
        )
    for place in groups:
        for real, root in roots.items():
            if (into / place).resolve().is_relative_to(real):
                raise UsageError(
                    f"--into {into} would change the source {root}. Choose another folder. To add "
                    "to a run, name it with --into alone."
                )
    return {Folder(into / place): [*groups[place].values()] for place in sorted(groups)}


def _state(folder: Folder) -> tuple[Manifest | None, Status | None]:
    if folder.live_runs():
        raise ProctorError(f"A run is going on in {folder.path}. Merge once it has ended.")
    return folder.manifest(while_merging=True), folder.status()


class _Join:
    """The folders that become one run. Nothing is written until `write` is called."""

    def __init__(self, target: Folder, sources: list[Folder], settings: MergeSettings) -> None:
        self.target, self.seen = target, _state(target)
        manifests = {target: self.seen[0]} if self.seen[0] else {}
        if not manifests and (target.submissions() or target.path.is_file()):
            raise ProctorError(f"{target.path} holds other files. Choose another --into.")
        for source in sources:
            _state(source)
            if not (manifest := source.manifest()):
                raise ProctorError(f"There is no {source.manifest_file}. Copy the folder again.")
            manifests[source] = manifest
        benchmark, dataset, method = _open(sources, manifests, settings)
        _check_same(manifests, benchmark)
        held = {f: f.begun() for f in manifests}
        self.tasks: list[JoinedTask] = []
        with replaying(benchmark) as replay:
            for task_id in dataset.ids:
                if folders := [folder for folder in held if file_stem(task_id) in held[folder]]:
                    task = dataset.load(task_id)
                    for folder in folders:
                        if not task.matches(manifests[folder].task_hashes.get(task_id)):
                            raise ProctorError(
                                f"{folder.path} was made with another dataset: its task {task_id} "
                                f"is not that of {dataset.path}."
                            )
                    copies = [Copy.read(folder, benchmark, task, replay) for folder in folders]
                    self.tasks.append(JoinedTask.of(task_id, copies, target))
        self.manifest = _joined([*manifests.values()], dataset, self.tasks)
        self.manifest.method = method | {"benchmark": method.get("benchmark") and benchmark.source}
        stems = {*map(file_stem, dataset.ids)}
        strangers = [str(f.file(stem)) for f in sources for stem in sorted(held[f] - stems)]
        self.merged = self._sum_up(sources, dataset, strangers)

    def _sum_up(self, sources: list[Folder], dataset: Dataset, strangers: list[str]) -> Merged:
        tasks, shards = self.tasks, self.manifest.shards
        extra = Spend.total([one.spend for task in tasks for one in task.duplicates.values()])
        spend = Spend.total([one.spend for task in tasks for one in task.kept.paid.values()])
        spend += extra
        sizes = {int(shard.partition("/")[2]) for shard in shards}
        gaps = [[s for i in range(1, n + 1) if (s := f"{i}/{n}") not in shards] for n in sizes]
        jobs = [(task, i) for task in tasks for copy in task.copies for i in copy.jobs]
        unused = {i for t, i in jobs if i in t.duplicates and not t.duplicates[i].spend.replies}
        return Merged(
            folder=str(self.target.path),
            sources=[str(source.path) for source in sources],
            tasks=len(self.manifest.selection or dataset.ids),
            complete=sum(task.is_complete for task in tasks),
            missing_shards=min(gaps, key=len) if gaps and self.manifest.selection else [],
            cost=spend.cost,
            replies=spend.replies,
            unpriced=spend.unpriced,
            duplicates=extra.replies,
            duplicate_cost=extra.cost,
            pending=sum(len(task.kept.jobs) for task in tasks),
            uncollected=len(unused),
            left_out=strangers,
        )

    def write(self) -> None:
        target, merged, noted = self.target, self.merged, noted_grades(self.target)
        target.write_manifest(self.manifest)
        for task in self.tasks:
            task.write(noted.get(task.id))
        is_done = merged.complete == merged.tasks and not merged.missing_shards
        target.write_status(
            Status(
                run_id="merge",
                config=self.manifest.config,
                provider=str(self.manifest.settings.get("provider")),
                state="done" if is_done else "incomplete",
                total=merged.tasks,
                done=merged.complete,
                queued=0,
                started=time.time(),
                updated=time.time(),
            )
        )


def _open(
    sources: list[Folder], manifests: dict[Folder, Manifest], settings: MergeSettings
) -> tuple[Eval, Dataset, Json]:
    """Return the benchmark, the dataset, and the recorded options whose paths work here."""
    recorded = dict.fromkeys(Path(manifest.dataset_path) for manifest in manifests.values())
    places, problems = [*settings.task_dir, *filter(Path.exists, recorded)], []
    for source, data in itertools.product(sources, places):
        manifest = manifests[source]
        try:
            given = OnDataset(task_dir=data, benchmark=settings.benchmark)
            benchmark, dataset = open_benchmark(source.path, given, or_noted=False)
        except ProctorError as error:
            problems.append(str(error))
            continue
        if not manifest.table or {*manifest.table.ids} == {*dataset.ids}:
            return benchmark, dataset, manifest.method
        problems.append(f"{data} has other tasks than {source.path}. Give its own with --task_dir.")
    gone = f"The dataset of {sources[0].path}, {manifests[sources[0]].dataset_path}, is not here."
    raise ProctorError(problems[0] if problems else f"{gone} Name a copy with --task_dir.")


def _check_same(manifests: dict[Folder, Manifest], benchmark: Eval) -> None:
    (first, one), *others = manifests.items()
    for folder, other in others:
        ours, theirs = _compared(one, other, benchmark), _compared(other, one, benchmark)
        differences = ours.differences(theirs, "{} is {} in the first and {} in the second")
        ids = {*one.table.ids} ^ {*other.table.ids} if one.table and other.table else ()
        if odd := sorted(ids):
            differences.append(f"only one's dataset has {count(len(odd), 'task')} ({some(odd)})")
        if differences:
            raise ProctorError(
                f"{first.path} and {folder.path} are different experiments: "
                f"{'; '.join(differences)}. Merge only folders that one command made."
            )


def _compared(manifest: Manifest, other: Manifest, benchmark: Eval) -> Manifest:
    """Return the manifest to compare, with the further settings that all shards must share.

    A resume may change these for a whole run, so a manifest's own settings leave them out.
    """
    more: dict[str, Any] = {"the repeat": manifest.repeat or 1}
    if manifest.code and other.code:
        more["the hash of the benchmark's code"] = manifest.code
    for role, facts in manifest.roles.items():
        more |= {f"the {role}'s {key}": value for key, value in facts.items()}
    for options in benchmark.all_options:
        for name, field in type(options).model_fields.items():
            flag, is_path = flag_of(field), isinstance(getattr(options, name), Path)
            if (flag.scoring or flag.judging or flag.label) and not (flag.identity or is_path):
                more[f"--{name}"] = manifest.method.get(name, field.default)
    defaults = option_identity(*benchmark.all_options)[1]
    bare = [key[2:] for key in defaults] if manifest.format_version == 1 else []
    settings = {f"--{k}" if k in bare else k: value for k, value in manifest.settings.items()}
    update = {"settings": settings | more, "defaults": defaults, "format_version": FORMAT_VERSION}
    return manifest.model_copy(update=update)


def _joined(
    manifests: Sequence[Manifest], dataset: Dataset, tasks: Sequence[JoinedTask]
) -> Manifest:
    """Take the first manifest, with what the others know of their tasks and commands."""
    joined = manifests[0].model_copy(deep=True)
    joined.record(command for manifest in manifests for command in manifest.history)
    for name in ("shards", "served_by", "mixed", "redoing"):
        setattr(joined, name, sorted({item for m in manifests for item in getattr(m, name)}))
    for other in manifests[1:]:
        joined.task_hashes = other.task_hashes | joined.task_hashes
        joined.table = joined.table or other.table
        joined.stopped_early = joined.stopped_early or other.stopped_early
    chosen = {task.id for task in tasks}.union(*(m.selection or dataset.ids for m in manifests))
    joined.selection = [i for i in dataset.ids if i in chosen] if {*dataset.ids} - chosen else None
    joined.dataset_path = str(dataset.path.resolve())
    return joined
