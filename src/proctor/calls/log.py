"""A task's JSONL log, for people and `tail -f`. Nothing reads it to resume."""

import contextlib
import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import structlog

from proctor.calls.repeated_text import Logged
from proctor.config.models import ModelConfig
from proctor.core.files import Json
from proctor.store.atomic import Appender

SCHEMA_VERSION = 1
LOGGER = "proctor.engine"

_ENCODER = json.JSONEncoder(default=repr, check_circular=False)  # `json.dumps` makes one each time.
_render = structlog.processors.JSONRenderer(serializer=lambda entry, **_: _ENCODER.encode(entry))


def log_context(config: ModelConfig) -> Json:
    return {"config": config.name, "provider": config.provider, "model": config.model_name}


@dataclass
class TaskLog:
    path: Path
    run_id: str
    context: Json
    """The config, provider, model and task."""
    redact: Callable[[str], str]
    echo: Callable[[Json], None]
    """Called with each entry that `record` writes, so that it can be printed."""
    logged: Logged = field(default_factory=Logged)

    def __post_init__(self) -> None:
        self.file = Appender(self.path)

    def with_context(self, context: Json) -> Self:
        """Return a log that writes to the same file."""
        log = copy.copy(self)
        log.context = context
        return log

    def record(self, level: str, message: str, **fields: Any) -> None:
        record = {"level": level, "logger": LOGGER, "message": self.redact(message)}
        self.echo(self._write(record | self.context | fields))

    def event(self, event: str, context: Json, **fields: Any) -> None:
        head = {"schema_version": SCHEMA_VERSION, "event": event}
        self._write(head | {"context": self.context | context} | fields)

    def _write(self, entry: Json) -> Json:
        entry = {"timestamp": datetime.now(UTC).isoformat(), "run_id": self.run_id} | entry
        with contextlib.suppress(OSError):  # A log that cannot be written must not cost a reply.
            self.file.append(self.redact(str(_render(None, "", entry))))
        return entry
