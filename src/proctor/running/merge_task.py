"""Joins the copies of one task that several folders hold.

One copy is kept whole, since a later call may rest on an earlier reply. What the others paid for
is recorded as duplicates, which are charged and earn nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from proctor.calls.jobs.job import JobStore
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.hashing import digest, digest_text
from proctor.core.results import Spend
from proctor.core.tasks import Task
from proctor.replay.replay import Replay
from proctor.store.atomic import write_atomic
from proctor.store.bill import Paid
from proctor.store.folder import Folder
from proctor.store.journal import Journal
from proctor.store.record_files import as_line
from proctor.store.records import Records


@dataclass
class Copy:
    """What one folder holds of a task."""

    records: Records
    task: Task[Any, Any]
    paid: dict[str, Paid]
    """The paid calls by request id, without the duplicates."""
    itemised: dict[str, Paid]
    """The same, with each failed try apart from its reply, since two copies may share a try."""
    duplicates: dict[str, Paid]
    jobs: dict[str, str]
    """The tag of each pending request's job, by request id."""
    progress: tuple[int, ...]
    """How far the copy has got, for choosing between copies. It does not depend on the score."""
    is_outdated: bool
    """Whether today's benchmark would make other requests."""
    imported: list[Json]
    """The entries that its submission file adds to its record."""

    @classmethod
    def read(cls, records: Records, task: Task[Any, Any], replay: Callable[..., Replay]) -> "Copy":
        loaded = records.load(task.id, task)
        journal = loaded.journal
        if loaded.damage and not journal.has_paid:
            raise ProctorError(records.submissions.problem(task.id, loaded.damage))
        if journal.has_paid and journal.problem not in (None, task.digest):
            raise ProctorError(
                f"{records.folder.path} was made with another dataset: its task {task.id} differs."
            )
        imported = [*journal.unwritten]
        replayed = replay(task, journal)
        is_complete = replayed.complete
        replies = journal.record.spend.replies
        # More calls in a finished copy may mean that it did worse, so they must not count.
        calls = (0, 0) if is_complete else (replies + len(journal.bill.jobs), replies)
        jobs = {job.request_id: job.tag for job in journal.bill.jobs.values()}
        progress = (is_complete, *calls, bool(journal.exported))
        paid = journal.paid
        return cls(
            records,
            task,
            paid,
            journal.bill.itemised(paid),
            journal.bill.duplicates,
            jobs,
            progress,
            bool(replayed.outdated),
            imported,
        )

    @property
    def folder(self) -> Folder:
        return self.records.folder

    def entries(self) -> list[Json]:
        """Return the copy's whole journal, with what its submission file adds to that."""
        return self.records.files.read(self.task.id) + self.imported


@dataclass
class JoinedTask:
    id: str
    target: Folder
    copies: Sequence[Copy]
    kept: Copy
    duplicates: dict[str, Paid]

    @classmethod
    def of(cls, task_id: str, copies: Sequence[Copy], target: Folder) -> "JoinedTask":
        """Keep the copy that got furthest. In a tie the target's wins, or else a hash decides."""
        current = [copy for copy in copies if copy.paid and not copy.is_outdated]
        if not (current and any(copy.is_outdated for copy in copies)):
            current = [*copies]
        kept = max(current, key=lambda c: (c.progress, c.folder == target, digest(sorted(c.paid))))
        every = [item for c in copies for item in (*c.itemised.items(), *c.duplicates.items())]
        # One request may be in flight in an older copy, and answered in a newer one.
        latest = dict(sorted(every, key=lambda item: item[1].certainty))
        # A reply that could not be itemised includes tries that another copy may list.
        whole = (*latest.values(), *kept.itemised.values())
        taken_on = {tried for one in whole for tried in one.earlier_tries}
        duplicates = {}
        for request_id, one in sorted(latest.items()):
            if own := kept.itemised.get(request_id):
                is_new = own.spend == Spend(lost_calls=1) and one.certainty > own.certainty
            else:
                is_new = request_id not in taken_on
            if is_new:
                duplicates[request_id] = one._replace(spend=replace(one.spend, discarded=0))
        return cls(task_id, target, copies, kept, duplicates)

    @property
    def is_complete(self) -> bool:
        return bool(self.kept.progress[0])

    def lines(self, records: Records) -> Iterator[bytes]:
        """Yield the lines that make the target's record hold the kept copy and the duplicates."""
        task = self.kept.task
        has_copy = any(copy.folder == self.target for copy in self.copies)
        journal = records.load(task.id, task).journal if has_copy else Journal(task.id)
        if self.kept.folder != self.target:
            journal.add("merged")
            journal.extend(self.kept.entries())
            journal.add("exported", hash=None, is_whole=False)
        if self.duplicates != journal.bill.duplicates:
            journal.add("duplicates", paid={i: one.as_json() for i, one in self.duplicates.items()})
        for entry in journal.unwritten:
            yield as_line(task.id, entry)

    def copy_files(self) -> None:
        """Bring over the kept copy's jobs, and keep the files of each copy that is not used."""
        kept = self.kept
        for other in self.copies:
            if other.paid.keys() - kept.paid.keys():
                self._set_aside(other)
            for tag in {*other.jobs.values()} & {*kept.jobs.values()}:
                theirs = JobStore(other.folder).file(tag)
                ours = JobStore(self.target).file(tag)
                # A job's file only grows: first by its id, and then by its results.
                _put(ours, max(_text(ours), _text(theirs), key=len))

    def _set_aside(self, unused: Copy) -> None:
        """Keep an unused copy's files. They are named by content, so merging again adds none."""
        file = unused.records.submissions.file(self.id)
        record = b"".join(as_line(self.id, entry) for entry in unused.entries()).decode()
        for name, text in ((file.name, _text(file)), (f"{file.stem}.jsonl", record)):
            _put(self.target.own / "replaced" / f"{digest_text(text)}-{name}", text)


def _text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace") if path.exists() else ""


def _put(path: Path, text: str) -> None:
    if text and text != _text(path):
        path.parent.mkdir(exist_ok=True)
        write_atomic(path, text)
