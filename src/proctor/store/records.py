"""A run's record, task by task. Submissions are exported from it, and imported at its door."""

import contextlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from proctor.config.plugins import own_code
from proctor.core.errors import ProctorError
from proctor.core.experiment import Experiment
from proctor.core.files import file_stem
from proctor.core.reads import edited
from proctor.core.record import Layout, Submission
from proctor.core.tasks import Dataset, Task
from proctor.store.atomic import append_line, sync_folder, write_atomic
from proctor.store.folder import Folder
from proctor.store.importing import IMPORTED, import_record, read_submission
from proctor.store.journal import Journal, Made
from proctor.store.manifest import FORMAT_VERSION, Manifest
from proctor.store.migrate import OldRun, is_old
from proctor.store.record_files import RecordReader, as_line, write_whole
from proctor.store.submissions import SubmissionFile, Submissions, as_text
from proctor.store.syncing import DISK, GroupSync

DIFFERS = "It is not as the run wrote it, so the record is used. Resume the run to write it again."


@dataclass
class Loaded:
    """A task's journal, and what was found in its submission file."""

    journal: Journal
    damage: ProctorError | None = None
    """Why the file could not be used. A copy is kept before it is written again."""
    is_imported: bool = False
    """Whether the journal was filled from a file that came from elsewhere."""


class Records:
    def __init__(
        self,
        folder: Folder,
        manifest: Manifest | None,
        experiment: Experiment,
        submissions: Submissions | None = None,
    ) -> None:
        self.folder = folder
        self.manifest = manifest
        self.experiment = experiment
        self.submissions = submissions or Submissions(folder.path)
        self.files = RecordReader(folder.record)
        self._names_sync = GroupSync(partial(DISK.run, sync_folder, folder.path))
        self.old = None
        if manifest and is_old(manifest):
            self.old = OldRun(folder.own, manifest, experiment)

    def begun(self, ids: Iterable[str]) -> set[str]:
        """Return the tasks that have a record or a file. `ids` gives the files' tasks their ids."""
        recorded = {*self.files.ids, *(self.old.ids if self.old else ())}
        stems = {stem for stem in self.submissions.stems if stem not in recorded}
        if stems:
            stems.difference_update(map(file_stem, recorded))
        by_stem = {file_stem(task_id): task_id for task_id in ids} if stems else {}
        recorded.update(by_stem.get(stem, stem) for stem in stems)
        return recorded

    def load(self, task_id: str, task: Task[Any, Any] | None, *, to_write: bool = True) -> Loaded:
        """Read a task's journal, and add to it in memory what its submission file calls for.

        `task` is None if the dataset lacks the task. A journal that is not `to_write` may hold an
        imported file that it could do without, which is slow to find out.
        """
        file = self.submissions.read(task_id)
        journal = Journal(task_id, self.files.read(task_id))
        if (file and file.hash) != journal.exported:  # A live run may have just written both.
            self.files.refresh()
            if self.files.length(task_id) != journal.length:
                journal = Journal(task_id, self.files.read(task_id))
            file = file or self.submissions.read(task_id)
        loaded = Loaded(journal)
        try:
            if self.old and not journal.length:
                self._migrate(loaded, file, task, to_write)
            elif not file and journal.exported:
                journal.start_afresh()  # The user has deleted it, to have the task asked again.
            elif file and file.hash not in journal.known_files:
                self._admit(loaded, file, task, to_write)
            elif file and file.hash != journal.exported:
                journal.is_exported = False
        except ProctorError as error:
            loaded.damage = error
            journal.is_exported = False
        return loaded

    async def export(self, loaded: Loaded, task: Task[Any, Any] | None) -> str | None:
        """Write the task's submission from its record, and return its text. Hold the task's claim.

        The file itself is not synced, since it can be written again. Its name is, so that a power
        cut never looks as if the user had deleted it.
        """
        journal = loaded.journal
        record = journal.record
        path = self.submissions.file(journal.task_id)
        saved = None
        if task and (record.calls or record.results or record.errors):
            with own_code():
                saved = self.experiment.layout.write(record, task)
        await journal.sync()
        if (loaded.damage or not journal.exported) and os.access(path, os.F_OK):
            self.folder.keep_copy(path)
        loaded.damage = None
        if saved is None:
            journal.add("exported", hash=None, is_whole=True)
            await journal.sync()
            path.unlink(missing_ok=True)
            return None
        text = as_text(saved)
        write_atomic(path, text, durable=False)
        await self._names_sync.wait()
        journal.add("exported", hash=SubmissionFile(path, text.encode()).hash, is_whole=True)
        return text

    def upgrade(self, dataset: Dataset) -> None:
        """Write an old folder in today's format. Hold the folder's lock."""
        manifest = self.folder.manifest()
        if not (self.old and manifest and is_old(manifest)):
            self.old = None
            self.files.refresh()
            return
        if self.folder.live_runs():
            raise ProctorError(
                f"An older Proctor is at work in {self.folder.path}. Let it end first."
            )
        self.folder.create()
        write_whole(self.folder.record, self._migrated_lines(dataset))
        manifest.format_version = FORMAT_VERSION
        self.folder.write_manifest(manifest)
        self.old.remove()
        self.old = None
        self.files.refresh()

    def _migrated_lines(self, dataset: Dataset) -> Iterator[bytes]:
        known = {*dataset.ids}
        for task_id in sorted(self.begun(dataset.ids)):
            task = None
            with contextlib.suppress(ProctorError):  # A damaged task keeps its replies.
                task = dataset.load(task_id) if task_id in known else None
            for entry in self.load(task_id, task).journal.unwritten:
                yield as_line(task_id, entry)

    def _migrate(
        self,
        loaded: Loaded,
        file: SubmissionFile | None,
        task: Task[Any, Any] | None,
        to_write: bool,
    ) -> None:
        assert self.old
        journal = loaded.journal
        try:
            saved = file and file.parsed()
            self.old.read(journal, saved, task)
        except ProctorError:
            self.old.read(journal, None, task)
            raise
        loaded.is_imported = journal.problem is None
        if file:
            is_whole = journal.task_id not in self.old.ids
            self._note_file(journal, file, saved, task if to_write else None, is_whole=is_whole)

    def _admit(
        self, loaded: Loaded, file: SubmissionFile, task: Task[Any, Any] | None, to_write: bool
    ) -> None:
        """Import a file that the record does not know, unless it only repeats recorded replies."""
        journal = loaded.journal
        experiment = self.experiment
        saved = file.parsed()
        if journal.length and task and self._writes_back(journal, saved, task):
            journal.add("exported", hash=file.hash, is_whole=True)  # A kill came before this entry.
            return
        record = read_submission(experiment, saved, task)
        ids = {call.reply.request_id if call.reply else "" for call in record.calls.values()}
        if (
            journal.length
            and "" not in ids
            and ids <= journal.request_ids
            and (ids or not record.results)
        ):
            if journal.is_exported:
                raise ProctorError(DIFFERS)
            return
        if journal.length:
            journal.start_afresh()
        inputs = experiment.inputs_key(task) if task else None
        journal.begin(None, None)
        made = Made(inputs, None, IMPORTED if experiment.version else None)
        import_record(journal, record, made, None)
        self._note_file(journal, file, saved, task if to_write else None)
        loaded.is_imported = True

    def _note_file(
        self,
        journal: Journal,
        file: SubmissionFile,
        saved: Submission,
        task: Task[Any, Any] | None,
        *,
        is_whole: bool = True,
    ) -> None:
        """Record an imported file's hash, and the file unless its layout can write it back."""
        layout = self.experiment.layout
        if type(layout) is not Layout and not (task and self._writes_back(journal, saved, task)):
            journal.add("file", submission=saved)
        journal.add("exported", hash=file.hash, is_whole=is_whole)

    def _writes_back(self, journal: Journal, saved: Submission, task: Task[Any, Any]) -> bool:
        with own_code():
            return bool(
                json.loads(as_text(self.experiment.layout.write(journal.record, task))) == saved
            )


def _known_reads(folder: Folder) -> dict[str, str | None]:
    """Return the hash that each file had when a run in this folder first read it."""
    known: dict[str, str | None] = {}
    with contextlib.suppress(OSError), (folder.own / "reads.jsonl").open("rb") as lines:
        for line in lines:
            with contextlib.suppress(ValueError, TypeError):
                path, content = json.loads(line)
                if isinstance(path, str) and (path not in known or content is None):
                    known[path] = content
    return known


def join_reads(experiment: Experiment, folders: Iterable[Folder], target: Folder) -> None:
    """Have a merged folder watch every file that its sources watched."""
    joined: dict[str, str | None] = {}
    for folder in folders:
        for path, content in _known_reads(folder).items():
            if joined.setdefault(path, content) != content:
                # No hash equals this word, so the file always counts as edited.
                joined[path] = content and joined[path] and "various"
    read_here = {path: content for path, content in experiment.reads.files.items() if content}
    lines = [json.dumps(item) + "\n" for item in (read_here | joined).items()]
    if lines:
        write_atomic(target.own / "reads.jsonl", "".join(lines))


def with_edits(experiment: Experiment, folder: Folder) -> Experiment:
    """Tell the experiment which of the files that it read in this folder's runs have changed."""
    known = _known_reads(folder)
    reads = experiment.reads
    unsaved = [path for path in reads.files if reads.files[path] and path not in known]
    own = replace(reads, files=known | reads.files, unsaved=unsaved)
    edits = edited(known)
    own.files |= edits
    return replace(experiment, reads=own, edits=edits)


def save_reads(experiment: Experiment, folder: Folder) -> None:
    """Add the files that the benchmark has newly read to the folder's list."""
    reads = experiment.reads
    lines = [json.dumps([path, reads.files[path]]) for path in reads.unsaved]
    if lines:
        append_line(folder.own / "reads.jsonl", "\n".join(lines))
        reads.unsaved.clear()
