"""Joins the copies of one task that several folders hold.

One copy is kept whole, since a later call may rest on an earlier reply. What the others paid for
goes into its journal as duplicates, which are charged and earn nothing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from proctor.core.benchmark import Eval, Task
from proctor.core.errors import ProctorError
from proctor.core.files import read_text
from proctor.core.hashing import digest, digest_text
from proctor.core.record import Record
from proctor.core.results import Spend, TaskResult
from proctor.engine.jobs.job import JobStore
from proctor.engine.replay import Replay, read_record
from proctor.store.atomic import write_atomic
from proctor.store.finished import note_grades
from proctor.store.folder import Folder
from proctor.store.journal import Paid, with_duplicates


@dataclass
class Copy:
    """What one folder holds of a task."""

    folder: Folder
    paid: dict[str, Paid]
    """The paid calls by request id, without the duplicates."""
    duplicates: dict[str, Paid]
    jobs: dict[str, str]
    """The tag of each pending request's job, by request id."""
    result: TaskResult | None
    progress: tuple[int, ...]
    """How far the copy has got, for choosing between copies. It does not depend on the score."""

    @classmethod
    def read(
        cls, folder: Folder, benchmark: Eval, task: Task[Any, Any], replay: Callable[..., Replay]
    ) -> "Copy":
        journal, saved = folder.journal(task.id), folder.read(task.id)
        try:
            record = read_record(benchmark, saved, task)
        except ProctorError as error:
            raise ProctorError(f"{folder.file(task.id)}: {error}") from None
        replayed = replay(task, record)
        result = None if saved is None else replayed.result_if_any()
        paid = _paid_in(record, result, has_journal=bool(journal.replies))
        replied = {i: one for i, one in journal.paid.items() if one.spend.replies}
        paid = journal.paid | paid | replied
        replies = sum(one.spend.replies for one in paid.values())
        is_complete = saved is not None and replayed.complete
        # More calls in a finished copy may mean that it did worse, so they must not count.
        calls = (0, 0) if is_complete else (replies + len(journal.jobs), replies)
        jobs = {job.request_id: job.tag for job in journal.jobs.values()}
        progress = (is_complete, *calls, saved is not None)
        return cls(folder, paid, journal.duplicates, jobs, result, progress)


def _paid_in(record: Record, result: TaskResult | None, *, has_journal: bool) -> dict[str, Paid]:
    """List a submission's calls. One that has no request id is known by its content."""
    paid = {}
    for name, call in record.calls.items():
        if call.spend != Spend():
            reply = call.reply
            known_by = (reply and reply.request_id) or digest([name, repr(call)])
            paid[known_by] = Paid(name, call.spend, reply.earlier_tries if reply else ())
    # A release 1 plug-in has a file of its own, and gives only each attempt's total.
    for made in result.all_attempts if result and not paid else ():
        if made.spend != Spend() and (made.request_ids or not has_journal):
            *earlier, last = made.request_ids or [digest([made.name, repr(made.spend)])]
            paid |= dict.fromkeys(earlier, Paid(made.name, Spend()))
            paid[last] = Paid(made.name, made.spend)
    return paid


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
        kept = max(copies, key=lambda c: (c.progress, c.folder == target, digest(sorted(c.paid))))
        every = [item for copy in copies for item in (*copy.paid.items(), *copy.duplicates.items())]
        # One request may be in flight in an older copy, and answered in a newer one.
        latest = dict(sorted(every, key=lambda item: item[1].certainty))
        # A reply includes its call's failed tries, which an older copy lists separately.
        taken_on = {tried for one in latest.values() for tried in one.earlier_tries}
        duplicates = {}
        for request_id, one in sorted(latest.items()):
            if own := kept.paid.get(request_id):
                is_new = own.spend == Spend(lost_calls=1) and one.certainty > own.certainty
            else:
                is_new = request_id not in taken_on
            if is_new:
                duplicates[request_id] = one._replace(spend=replace(one.spend, discarded=0))
        return cls(task_id, target, copies, kept, duplicates)

    @property
    def is_complete(self) -> bool:
        return bool(self.kept.progress[0])

    def write(self, noted: TaskResult | None) -> None:
        """Save the task. Wherever a kill cuts this short, the target still lists every call.

        `noted` is the grade that the target has already recorded for the task, if any.
        """
        target, kept, task_id = self.target, self.kept, self.id
        file, journal = target.file(task_id), target.journal_file(task_id)
        for copy in self.copies:
            if copy.paid.keys() - kept.paid.keys():
                _set_aside(copy.folder, task_id, target)
            if copy.folder == target and copy is not kept:
                _put(journal, with_duplicates(_text(journal), copy.duplicates | copy.paid))
                file.unlink(missing_ok=True)
        for copy in self.copies:
            for tag in {*copy.jobs.values()} & {*kept.jobs.values()}:
                theirs, ours = (JobStore(f).file(tag) for f in (copy.folder, target))
                # A job's file only grows: first by its id, and then by its results.
                _put(ours, max(_text(ours), _text(theirs), key=len))
        _put(target.verdicts_file(task_id), _text(kept.folder.verdicts_file(task_id)))
        _put(journal, with_duplicates(_text(kept.folder.journal_file(task_id)), self.duplicates))
        if kept.folder != target and (submission := kept.folder.file(task_id)).exists():
            _put(file, read_text(submission, math.inf))
        if kept.result and not (noted and noted.request_ids == kept.result.request_ids):
            note_grades(target, kept.result)


def _set_aside(folder: Folder, task_id: str, target: Folder) -> None:
    """Keep an unused copy's files. They are named by content, so merging again adds none."""
    for path in (folder.file(task_id), folder.journal_file(task_id)):
        text = _text(path)
        _put(target.records / "replaced" / f"{digest_text(text)}-{path.name}", text)


def _text(path: Path) -> str:
    """Read a file, or return "". A kill may have cut its last line, even within a character."""
    return path.read_bytes().decode(errors="replace") if path.exists() else ""


def _put(path: Path, text: str) -> None:
    if not text:
        path.unlink(missing_ok=True)
    elif text != _text(path):
        path.parent.mkdir(exist_ok=True)
        write_atomic(path, text)
