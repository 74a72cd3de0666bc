"""A run's folder: one submission file a task, and Proctor's own files in `.proctor/`."""

import contextlib
import json
import os
from collections.abc import Generator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.files import file_stem, read_json
from proctor.core.schema import validate
from proctor.store.atomic import write_atomic
from proctor.store.locks import Lock, is_held
from proctor.store.manifest import FORMAT_VERSION, Manifest
from proctor.store.migrate import upgraded_manifest
from proctor.store.status import Status
from proctor.store.submissions import Submissions


@dataclass(frozen=True)
class Folder:
    path: Path

    @cached_property
    def own(self) -> Path:
        """The folder of Proctor's own files."""
        return self.path / ".proctor"

    @property
    def record(self) -> Path:
        return self.own / "record"

    @property
    def uploads(self) -> Path:
        """The files that were put in containers. It exists once the run has used a container."""
        return self.own / "uploads"

    @cached_property
    def _claims(self) -> Path:
        return self.own / "claims"

    def create(self) -> None:
        for part in ("record", "claims", "runs"):
            (self.own / part).mkdir(parents=True, exist_ok=True)

    def file(self, task_id: str) -> Path:
        return self.path / f"{file_stem(task_id)}.json"

    def has_work(self) -> bool:
        """Return whether any task has a submission or a record."""
        return bool(Submissions(self.path).stems) or any(self.own.glob("*/*.jsonl"))

    def claim(self, task_id: str) -> Lock | None:
        """Lock a task for this process. Return None if another process is working on it."""
        return Lock.attempt(self._claims / f"{file_stem(task_id)}.lock")

    def keep_copy(self, path: Path) -> Path:
        """Copy a file that is about to be replaced, since it may hold paid replies."""
        copy = self.own / "replaced" / f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{path.name}"
        copy.parent.mkdir(exist_ok=True)
        write_atomic(copy, path.read_bytes(), durable=False)
        return copy

    @property
    def manifest_file(self) -> Path:
        return self.own / "manifest.json"

    @property
    def wrap_file(self) -> Path:
        """What a folder of `proctor wrap` has in place of the manifest."""
        return self.own / "wrap.json"

    @property
    def merge_mark(self) -> Path:
        """A file that exists while a merge is unfinished. Nothing may use the folder till then."""
        return self.own / "merging"

    def manifest(self, *, while_merging: bool = False) -> Manifest | None:
        path = self.manifest_file
        if not while_merging and self.merge_mark.exists():
            raise ProctorError(
                f"A merge into {self.path} has not finished. If it was stopped, run the same "
                "`proctor merge` again."
            )
        if not path.exists():
            if self.wrap_file.exists():
                raise ProctorError(
                    f"{self.path} holds the calls of `proctor wrap`, and no tasks or score. "
                    "`proctor status` shows its cost. For a run, choose another folder."
                )
            return None
        manifest = read_json(path)
        version = manifest.get("format_version") if isinstance(manifest, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ProctorError(f"{path} is from a newer Proctor (format {version}). Upgrade.")
        return validate(Manifest, upgraded_manifest(manifest), str(path))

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
        return Lock.wait(self.own / "manifest.lock")

    def announce(self, run_id: str) -> Lock:
        """Take the lock that shows a run to be alive, and remove the status of ended runs."""
        for path in (self.own / "runs").glob("*.json"):
            if not is_held(path.with_suffix(".lock")):
                path.unlink(missing_ok=True)
                path.with_suffix(".lock").unlink(missing_ok=True)
                self.share_counter(path.stem).unlink(missing_ok=True)
        return Lock.wait(self.own / "runs" / f"{run_id}.lock")

    def share_counter(self, run_id: str) -> Path:
        """Name the file by which the processes of one run count the tasks that they have taken."""
        return self.own / "runs" / f"{run_id}.taken"

    def live_runs(self) -> set[str]:
        return {path.stem for path in (self.own / "runs").glob("*.lock") if is_held(path)}

    def live_since(self) -> float | None:
        """Return when the live runs here began, or None if there is none."""
        status = self.status()
        return status.started if status and status.is_live else None

    def write_status(self, status: Status) -> None:
        path = self.own / "runs" / f"{status.run_id}.json"
        with contextlib.suppress(OSError):  # Progress is not worth stopping a run for.
            write_atomic(path, json.dumps(status.model_dump()), durable=False)

    def status(self) -> Status | None:
        """Return the combined status of the live runs here, or else that of the last run."""
        live = self.live_runs()
        found = []
        for path in (self.own / "runs").glob("[!.]*.json"):
            with contextlib.suppress(ProctorError):
                found.append(validate(Status, read_json(path), str(path)))
        live |= self.live_runs()  # One may have begun while we read.
        for status in found:
            if status.run_id not in live:
                status.mark_killed()
        found.sort(key=lambda status: status.started)
        live_ones = [status for status in found if status.is_live]
        return Status.merged(live_ones) if live_ones else next(reversed(found), None)


def find_folders(root: Path) -> dict[str, Folder]:
    """Find the folders at or below `root` that Proctor has run in, keyed by relative path."""
    found = {}
    for parent, children, _ in os.walk(root):
        if ".proctor" in children:
            name = Path(parent).relative_to(root).as_posix()
            found[root.resolve().name if name == "." else name] = Folder(Path(parent))
        children[:] = sorted(child for child in children if not child.startswith("."))
    return found
