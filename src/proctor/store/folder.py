"""A submission folder: one file a task, and Proctor's own records in `.proctor/`."""

import contextlib
import json
import os
import shutil
from collections.abc import Generator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic_core import to_json

from proctor.core.errors import ProctorError
from proctor.core.files import RESULTS, file_stem, json_names, read_json, read_submission
from proctor.core.record import Submission
from proctor.core.schema import validate
from proctor.store.atomic import write_atomic
from proctor.store.journal import Journal
from proctor.store.locks import Lock, is_held
from proctor.store.manifest import FORMAT_VERSION, Manifest
from proctor.store.status import Status


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def records(self) -> Path:
        return self.path / ".proctor"

    def create(self) -> None:
        for part in ("journal", "verdicts", "claims", "runs"):
            (self.records / part).mkdir(parents=True, exist_ok=True)

    def file(self, task_id: str) -> Path:
        return self.path / f"{file_stem(task_id)}.json"

    def submissions(self) -> dict[str, str]:
        """Return the files' names by stem. See `file_stem`."""
        return {stem: name for stem, name in json_names(self.path).items() if stem != RESULTS}

    def read(self, task_id: str) -> Submission:
        return read_submission(file) if (file := self.file(task_id)).exists() else None

    def write(self, task_id: str, submission: Submission) -> None:
        write_atomic(self.file(task_id), as_text(submission))

    def journal_file(self, task_id: str) -> Path:
        return self.records / "journal" / f"{file_stem(task_id)}.jsonl"

    def verdicts_file(self, task_id: str) -> Path:
        return self.records / "verdicts" / f"{file_stem(task_id)}.jsonl"

    def drop_journal(self, task_id: str) -> None:
        """Delete a task's journal. Do this only once the submission holds everything in it."""
        self.verdicts_file(task_id).unlink(missing_ok=True)
        self.journal_file(task_id).unlink(missing_ok=True)

    def journal(self, task_id: str) -> Journal:
        return Journal(self.journal_file(task_id), self.verdicts_file(task_id))

    def journalled(self) -> set[str]:
        """Return the stems of the tasks that have a journal."""
        return {path.stem for path in (self.records / "journal").glob("[!.]*.jsonl")}

    def begun(self) -> set[str]:
        """Return the stems of the tasks that have a submission or a journal."""
        return self.submissions().keys() | self.journalled()

    def claim(self, task_id: str) -> Lock | None:
        """Lock a task for this process. Return None if another process is working on it."""
        return Lock.attempt(self.records / "claims" / f"{file_stem(task_id)}.lock")

    def keep_copy(self, path: Path) -> Path:
        """Copy a file that is about to be replaced, since it may hold paid replies."""
        copy = self.records / "replaced" / f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{path.name}"
        copy.parent.mkdir(exist_ok=True)
        return Path(shutil.copyfile(path, copy))

    @property
    def manifest_file(self) -> Path:
        return self.records / "manifest.json"

    @property
    def merge_mark(self) -> Path:
        """A file that exists while a merge is unfinished. Nothing may use the folder till then."""
        return self.records / "merging"

    def manifest(self, *, while_merging: bool = False) -> Manifest | None:
        path = self.manifest_file
        if not while_merging and self.merge_mark.exists():
            raise ProctorError(
                f"A merge into {self.path} has not finished. If it was stopped, run the same "
                "`proctor merge` again."
            )
        if not path.exists():
            return None
        manifest = read_json(path)
        version = manifest.get("format_version") if isinstance(manifest, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ProctorError(f"{path} is from a newer Proctor (format {version}). Upgrade.")
        return validate(Manifest, manifest, str(path))

    def write_manifest(self, manifest: Manifest) -> None:
        text = json.dumps(manifest.model_dump(), indent=2)
        write_atomic(self.manifest_file, text + "\n")

    @contextlib.contextmanager
    def amending(self) -> Generator[Manifest]:
        """Change the manifest under its lock."""
        with self.lock():
            if not (manifest := self.manifest()):
                raise ProctorError(f"{self.manifest_file} has gone. Run the same command again.")
            before = manifest.model_dump()
            yield manifest
            if manifest.model_dump() != before:
                self.write_manifest(manifest)

    def lock(self) -> Lock:
        """Wait for the lock that is held while the manifest changes."""
        return Lock.wait(self.records / "manifest.lock")

    def announce(self, run_id: str) -> Lock:
        """Take the lock that shows a run to be alive, and remove the status of ended runs."""
        for path in (self.records / "runs").glob("*.json"):
            if not is_held(path.with_suffix(".lock")):
                path.unlink(missing_ok=True)
                path.with_suffix(".lock").unlink(missing_ok=True)
        return Lock.wait(self.records / "runs" / f"{run_id}.lock")

    def live_runs(self) -> set[str]:
        return {path.stem for path in (self.records / "runs").glob("*.lock") if is_held(path)}

    def write_status(self, status: Status) -> None:
        path = self.records / "runs" / f"{status.run_id}.json"
        with contextlib.suppress(OSError):  # Progress is not worth stopping a run for.
            write_atomic(path, json.dumps(status.model_dump()), durable=False)

    def status(self) -> Status | None:
        """Return the combined status of the live runs here, or else that of the last run."""
        live, found = self.live_runs(), []
        for path in (self.records / "runs").glob("[!.]*.json"):
            with contextlib.suppress(ProctorError):
                found.append(validate(Status, read_json(path), str(path)))
        live |= self.live_runs()  # One may have begun while we read.
        for status in found:
            if status.run_id not in live:
                status.mark_killed()
        found.sort(key=lambda status: status.started)
        live_ones = [status for status in found if status.is_live]
        return Status.merged(live_ones) if live_ones else next(reversed(found), None)


def as_text(submission: Submission) -> str:
    """Format a submission as indented JSON. For grids, pydantic is 30 times as fast as `json`."""
    try:
        return to_json(submission, indent=4, ensure_ascii=True).decode() + "\n"
    except ValueError:  # Pydantic refuses half of a surrogate pair.
        return json.dumps(submission, indent=4) + "\n"


def find_folders(root: Path) -> dict[str, Folder]:
    """Find the folders at or below `root` that Proctor has run in, keyed by relative path."""
    found = {}
    for parent, children, _ in os.walk(root):
        if ".proctor" in children:
            name = Path(parent).relative_to(root).as_posix()
            found[root.resolve().name if name == "." else name] = Folder(Path(parent))
        children[:] = sorted(child for child in children if not child.startswith("."))
    return found
