"""How a result was made: enough to defend it, or to make it again. It holds no key."""

import contextlib
import json

from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.hashing import digest_pieces
from proctor.core.redaction import public
from proctor.core.version import __version__
from proctor.scoring.run_score import RunScore
from proctor.store.manifest import Manifest


def provenance(run: RunScore) -> Json:
    """Describe how a run was made. Unknown facts are null, as many are for other tools' runs."""
    manifest = run.manifest
    seen = run.evidence
    history, settings = (manifest.invocations, manifest.spec.settings) if manifest else ([], {})
    latest = history[-1] if history else None
    ids = sorted(run.ids)
    is_whole = all(task_id in seen.task_hashes for task_id in ids)
    hashes = (json.dumps([task_id, seen.task_hashes[task_id]]) for task_id in ids)
    answers = (json.dumps(seen.answer_hash(task_id)) for task_id in ids)
    prompt = settings.get("prompt")
    hashed = "template"
    if not prompt and (asked := sorted(filter(seen.prompt_hash, seen.task_hashes))):
        pairs = (f'{json.dumps(task_id)}: "{seen.prompt_hash(task_id)}"' for task_id in asked)
        prompt = digest_pieces(pairs, "{}")
        hashed = "first prompts"
    times = seen.times
    facts = {
        "scored_with": __version__,
        "proctor_versions": [*dict.fromkeys(one.proctor_version for one in history)],
        "commands": [one.model_dump() for one in history],
        "benchmark": run.benchmark.name,
        "options": manifest and _options(manifest),
        "code_hash": manifest and manifest.spec.code,
        "dataset_source": manifest and manifest.dataset_source,
        "dataset_hash": digest_pieces(hashes) if is_whole else None,
        "answers_hash": digest_pieces(answers) if is_whole else None,
        "dataset_tasks": len(ids),
        "prompt_hash": prompt,
        "prompt_hash_of": hashed if prompt else None,
        "config": manifest.spec.config if manifest else seen.origin.config,
        "provider": settings.get("provider", seen.origin.provider),
        "model": settings.get("model_name", seen.origin.model),
        "served_by": run.served_by,
        "parameters": (latest and latest.parameters) or seen.origin.params or _parameters(run),
        "overrides": manifest.overrides if manifest else {},
        "roles": manifest.spec.roles if manifest else {},
        "pricing": run.new_pricing or (latest and latest.pricing),
        "first_request": min(times).isoformat(timespec="seconds") if times else None,
        "last_reply": max(times).isoformat(timespec="seconds") if times else None,
    }
    return dict(public(facts))


def _parameters(run: RunScore) -> Json | None:
    """Return the request parameters from the settings, if no command recorded them."""
    benchmark = run.benchmark
    settings = run.manifest.spec.settings if run.manifest else {}
    others = {"provider", "model_name", "api_type", "prompt"}
    with contextlib.suppress(ProctorError):  # Scoring does not need the prompt's file.
        others |= benchmark.identity.keys()
    others |= type(benchmark.options).model_fields.keys()
    return {k: v for k, v in settings.items() if k not in others and k[:2] != "--"} or None


def _options(manifest: Manifest) -> Json:
    """Return the run's options. A file that is part of the experiment appears as its hash."""
    return {
        name: manifest.spec.settings.get(f"--{name}", value)
        for name, value in manifest.spec.method.items()
        if name not in ("benchmark", "strategy_labels")
    }
