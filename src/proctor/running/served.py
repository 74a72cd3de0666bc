"""Watches which models answer in a run, and whether their server reads them properly."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Generator

from proctor.calls.screen import is_same_model
from proctor.calls.stop import Stop
from proctor.config.models import ModelConfig
from proctor.core.errors import ProctorError
from proctor.core.replies import Reply
from proctor.replay import signs
from proctor.running.plan import Plan
from proctor.store.journal import Journal
from proctor.store.manifest import Manifest
from proctor.store.record_files import RecordReader

STOP_AFTER = 5
"""The run stops once so many replies have come, each with all its text in the reasoning field."""
FEWEST_TO_SET_ASIDE = 3
ALL_REASONING = (
    "Every reply had all its text in the reasoning field, so the server's reasoning parser does "
    "not suit this model. Mend that, and the same command asks again."
)


class ServerWatch:
    def __init__(self, plan: Plan, stop: Stop) -> None:
        self._plan = plan
        self._stop = stop
        self._signs = Counter[str]()
        self._unsaved: set[str] = set()
        """The entries of `first_served` that the manifest on disk may lack."""
        self._has_answer = False
        self._all_reasoning: dict[str, list[str]] = defaultdict(list)
        """Each task's calls whose replies had only reasoning, while no reply has had more."""

    def first_model(self, config: ModelConfig, served: str) -> str:
        """Return the model that should answer for a config: the first that did in this folder."""
        known = self._plan.manifest.first_served
        asked = f"{config.name}: {config.model_name}"
        if asked not in known:
            # The reply is not recorded yet, so the manifest is only read here. `note` writes it.
            known[asked] = served
            self._unsaved.add(asked)
            with contextlib.suppress(OSError, ProctorError):
                if manifest := self._plan.folder.manifest():
                    known[asked] = manifest.first_served.get(asked, served)
        if is_same_model(known[asked], served) or not self._plan.settings.resuming.allow_mixed:
            return known[asked]
        mix = f"{config.name} was answered by {known[asked]} and by {served}"
        if mix not in self._plan.manifest.mixed:
            self._plan.manifest.mixed.append(mix)
            with self._amending() as manifest:
                manifest.mixed = [*dict.fromkeys([*manifest.mixed, mix])]
        return served

    def note(self, task_id: str, name: str, reply: Reply) -> None:
        self._save_first_models()
        for sign in signs.signs(reply):
            self._signs[sign] += 1
        known = self._plan.manifest.served_by
        if (server := signs.server(reply)) and server not in known:
            known.append(server)
            with self._amending() as manifest:
                manifest.served_by = sorted({*manifest.served_by, server})
        if reply.role or self._has_answer:
            return
        if _is_answer(reply):
            self._has_answer = True
        elif signs.is_all_reasoning(reply):
            if not self._all_reasoning:
                self._has_answer = self._record_has_answer()
            self._all_reasoning[task_id].append(name)
            if self._misread >= STOP_AFTER:
                self._stop.because(ALL_REASONING)

    def misread_calls(self) -> dict[str, list[str]]:
        """Return each task's calls that the server misread, if it misread all that it was sent."""
        if self._has_answer or self._misread < FEWEST_TO_SET_ASIDE:
            return {}
        self._stop.because(ALL_REASONING)
        self._signs.clear()
        return self._all_reasoning

    @property
    def warnings(self) -> list[str]:
        return [*signs.warnings(self._plan.manifest.served_by, self._signs)]

    def _save_first_models(self) -> None:
        known = self._plan.manifest.first_served
        while self._unsaved:
            asked = self._unsaved.pop()
            with self._amending() as manifest:
                known[asked] = manifest.first_served.setdefault(asked, known[asked])

    def _record_has_answer(self) -> bool:
        """Return whether an earlier run got an answer here, so that the server is not to blame."""
        files = RecordReader(self._plan.folder.record)
        for task_id in files.ids:
            calls = Journal(task_id, files.read(task_id)).record.calls.values()
            if any(call.reply and _is_answer(call.reply) for call in calls):
                return True
        return False

    @property
    def _misread(self) -> int:
        return sum(map(len, self._all_reasoning.values()))

    @contextlib.contextmanager
    def _amending(self) -> Generator[Manifest]:
        """Change the manifest on disk. A failure must not cost the reply that led to it."""
        with contextlib.suppress(OSError, ProctorError), contextlib.ExitStack() as stack:
            manifest = self._plan.manifest
            with contextlib.suppress(OSError, ProctorError):
                manifest = stack.enter_context(self._plan.folder.amending())
            yield manifest


def _is_answer(reply: Reply) -> bool:
    """Return whether this is a reply of the main model's with more in it than reasoning."""
    if reply.role or signs.is_all_reasoning(reply):
        return False
    return bool(reply.text.strip() or reply.tool_requests)
