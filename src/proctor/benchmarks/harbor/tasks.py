"""Finds Harbor's tasks in a folder. This needs no Harbor, so that any Proctor can score a run."""

import hashlib
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.files import MB, read_text
from proctor.core.hashing import digest
from proctor.core.tasks import Task

CONFIG = "task.toml"


@dataclass(frozen=True)
class Folder:
    path: Path
    instruction: str


def holds_tasks(path: Path) -> bool:
    return bool(_folders(path))


def read_tasks(path: Path) -> Iterator[Task[Folder, None]]:
    folders = _folders(path)
    if not folders:
        raise ProctorError(f"{path} has no {CONFIG}. Give a task's folder, or a folder of those.")
    for instruction_file in sorted(path.glob("*/instruction.md")):
        stray = instruction_file.parent
        if not ((path / CONFIG).exists() or (stray / CONFIG).exists()):
            raise ProctorError(f"{stray} has no {CONFIG}. Add one, or move the folder away.")
    for folder in folders:
        try:
            config = tomllib.loads(read_text(folder / CONFIG, MB))
        except tomllib.TOMLDecodeError as error:
            raise ProctorError(f"{folder / CONFIG}: {error}. Correct the file.") from None
        metadata = config.get("metadata")
        columns = {}
        if isinstance(metadata, dict):
            columns = {key: value for key, value in metadata.items() if isinstance(value, str)}
        files = [*folder.glob("instruction.md"), *sorted(folder.glob("steps/*/instruction.md"))]
        instruction = "\n\n".join(read_text(file, MB) for file in files)
        yield Task(folder.name, Folder(folder, instruction), None, _hash(folder), columns)


def _folders(path: Path) -> list[Path]:
    if path.name == CONFIG:
        path = path.parent
    files = [*path.glob(CONFIG)] or sorted(path.glob(f"*/{CONFIG}"))
    return [file.parent.resolve() for file in files]


def _hash(folder: Path) -> str:
    """Hash every file of a task, since any of them may shape a trial or its reward."""
    files = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if path.is_file() and name.parts[0] != ".git" and "__pycache__" not in name.parts:
            with path.open("rb") as file:
                files[name.as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(files)
