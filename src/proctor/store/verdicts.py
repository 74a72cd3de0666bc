"""An append-only file of verdicts, from which an interrupted `proctor judge` resumes."""

import contextlib
from pathlib import Path
from typing import Self

from proctor.core.cases import Judgement
from proctor.store.atomic import append_line


class VerdictLog:
    """Keeps only each verdict's offset in memory. A file that stays empty is removed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("a+b")
        self._offsets: dict[str, int] = {}
        self._file.seek(offset := 0)
        for line in self._file:
            with contextlib.suppress(ValueError):  # A line torn by a kill.
                self._offsets[Judgement.model_validate_json(line).key] = offset
            offset += len(line)

    def __len__(self) -> int:
        return len(self._offsets)

    def get(self, key: str) -> Judgement | None:
        """Return a verdict that was in the file when it was opened."""
        if key not in self._offsets:
            return None
        self._file.seek(self._offsets[key])
        return Judgement.model_validate_json(self._file.readline())

    def add(self, judgement: Judgement) -> None:
        append_line(self.path, judgement.model_dump_json(exclude_defaults=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()
        with contextlib.suppress(OSError):
            if not self.path.stat().st_size:
                self.path.unlink()
