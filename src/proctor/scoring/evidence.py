"""What scoring notes of the tasks and their records, for a run's provenance."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from proctor.core.record import Origin, Record, is_grading
from proctor.core.tasks import Task
from proctor.store.manifest import Manifest


@dataclass
class Evidence:
    """Hashes, times and origins from the tasks and submissions, gathered while scoring them."""

    task_hashes: dict[str, str] = field(default_factory=dict)
    _hashes: dict[str, bytes] = field(default_factory=dict)
    """For each task, its answer's hash, a space, and its first prompt's hash if it has one.

    One value takes half the memory of two.
    """
    times: list[datetime] = field(default_factory=list)
    """The first request's and the last reply's, if they are known."""
    origin: Origin = field(default_factory=Origin)

    def add(self, task: Task[Any, Any], record: Record, manifest: Manifest | None) -> None:
        self.task_hashes[task.id] = task.digest
        self._hashes[task.id] = f"{task.answer_digest} ".encode()
        if record.origins and not self.origin.model:
            self.origin = record.origins[0]
        replies = (call.reply for call in record.calls.values() if call.reply)
        stated_times = (time for reply in replies for time in (reply.started, reply.ended))
        # A layout that does not know a time gives 1970.
        times = [time.astimezone(UTC) for time in stated_times if 1970 < time.year < 9999]
        if times:
            self.times = [min(times + self.times), max(times + self.times)]
        if not (manifest and "prompt" in manifest.spec.settings):
            first = min((name for name in record.calls if not is_grading(name)), default=None)
            stated = (origin.prompt for origin in record.origins if origin.prompt)
            sent = () if first is None else record.calls[first].prompt
            if prompt := "\n".join(message.content for message in sent) or next(stated, None):
                self._hashes[task.id] += sha256(prompt.encode(errors="replace")).digest()

    def answer_hash(self, task_id: str) -> str:
        return self._hashes[task_id].partition(b" ")[0].decode()

    def prompt_hash(self, task_id: str) -> str:
        """Return the hash of a task's first prompt, or "" if that is not known."""
        return self._hashes.get(task_id, b"").partition(b" ")[2].hex()
