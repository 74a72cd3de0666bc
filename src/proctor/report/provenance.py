"""How a result was made: enough to defend it, or to make it again. It holds no key."""

import contextlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from proctor import __version__
from proctor.core.benchmark import Task
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.record import Origin, Record, is_grading
from proctor.core.redaction import public
from proctor.store.manifest import Manifest

if TYPE_CHECKING:
    from proctor.report.scorer import RunScore


@dataclass
class Evidence:
    """Hashes, times and origins from the tasks and submissions, gathered while scoring them."""

    task_hashes: dict[str, str] = field(default_factory=dict)
    prompt_hashes: dict[str, str] = field(default_factory=dict)
    times: list[datetime] = field(default_factory=list)
    origin: Origin = field(default_factory=Origin)

    def add(self, task: Task[Any, Any], record: Record, manifest: Manifest | None) -> None:
        self.task_hashes[task.id] = task.digest
        if record.origins and not self.origin.model:
            self.origin = record.origin
        for call in record.calls.values():
            self.times += (call.reply.started, call.reply.ended) if call.reply else ()
        if not (manifest and "prompt" in manifest.settings):
            first = min((name for name in record.calls if not is_grading(name)), default=None)
            sent = () if first is None else record.calls[first].prompt
            if prompt := "\n".join(message.content for message in sent) or record.origin.prompt:
                self.prompt_hashes[task.id] = sha256(prompt.encode(errors="replace")).hexdigest()


def provenance(run: "RunScore") -> Json:
    """Describe how a run was made. Unknown facts are null, as many are for other tools' runs."""
    manifest, seen = run.manifest, run.evidence
    history, settings = (manifest.history, manifest.settings) if manifest else ([], {})
    latest = history[-1] if history else None
    hashes = [(task_id, seen.task_hashes.get(task_id)) for task_id in sorted(run.ids)]
    prompt, hashed = settings.get("prompt"), "template"
    if not prompt and seen.prompt_hashes:
        prompt, hashed = digest(seen.prompt_hashes), "first prompts"
    # A layout that does not know a time gives 1970.
    times = [time.astimezone(UTC) for time in seen.times if 1970 < time.year < 9999]
    facts = {
        "scored_with": __version__,
        "proctor_versions": [*dict.fromkeys(one.proctor_version for one in history)],
        "commands": [one.model_dump() for one in history],
        "benchmark": run.benchmark.name,
        "options": manifest and _options(manifest),
        "code_hash": manifest and manifest.code,
        "dataset_hash": digest(hashes) if all(known for _, known in hashes) else None,
        "dataset_tasks": len(hashes),
        "prompt_hash": prompt,
        "prompt_hash_of": hashed if prompt else None,
        "config": manifest.config if manifest else seen.origin.config,
        "provider": settings.get("provider", seen.origin.provider),
        "model": settings.get("model_name", seen.origin.model),
        "served_by": run.served_by,
        "parameters": (latest and latest.parameters) or seen.origin.params or _parameters(run),
        "overrides": manifest.overrides if manifest else {},
        "roles": manifest.roles if manifest else {},
        "pricing": run.new_pricing or (latest and latest.pricing),
        "first_request": min(times).isoformat(timespec="seconds") if times else None,
        "last_reply": max(times).isoformat(timespec="seconds") if times else None,
    }
    return dict(public(facts))


def _parameters(run: "RunScore") -> Json | None:
    """Return the request parameters from an older manifest, which mixes them with the options."""
    benchmark, settings = run.benchmark, run.manifest.settings if run.manifest else {}
    others = {"provider", "model_name", "api_type", "prompt"}
    with contextlib.suppress(ProctorError):  # Scoring does not need the prompt's file.
        others |= benchmark.identity.keys()
    others |= type(benchmark.options).model_fields.keys()
    return {k: v for k, v in settings.items() if k not in others and k[:2] != "--"} or None


def _options(manifest: Manifest) -> Json:
    """Return the run's options. A file that is part of the experiment appears as its hash."""
    return {
        name: manifest.settings.get(f"--{name}", value)
        for name, value in manifest.method.items()
        if name not in ("benchmark", "strategy_labels")
    }
