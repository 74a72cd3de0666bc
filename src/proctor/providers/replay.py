"""Replies from a JSONL file, to score generations that were made elsewhere."""

import difflib
import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt, PositiveInt, model_validator

from proctor.config.models import ModelConfig
from proctor.core.errors import ProctorError
from proctor.core.files import BUILTIN, MAX_JSON_BYTES, Json, numbered_lines, parse_json
from proctor.core.options import Lower
from proctor.core.replies import Completion, Message, Usage
from proctor.core.schema import validate
from proctor.providers.base import Rejected, Request
from proctor.providers.usage import BROKEN_OFF, CHAT_ENDINGS, chat_usage, tokens

# Unknown keys are ignored, but a misspelling of one of these would silently change the score.
LOOK_ALIKES = {
    "pair_index": ("pair", "pair_id", "test_index", "test_pair"),
    "attempt": ("attempt_index", "attempt_number"),
    "finish_reason": ("stop_reason", "finish"),
    "usage": (),
}


class Row(BaseModel, coerce_numbers_to_str=True):
    task_id: str = Field(validation_alias=AliasChoices("task_id", "problem_id", "id"))
    text: str | list[str | None] | None = Field(
        validation_alias=AliasChoices("text", "response", "completion")
    )
    pair_index: NonNegativeInt = 0
    attempt: PositiveInt | None = None
    reasoning: str | None = None
    finish_reason: Annotated[str | None, Lower] = None
    usage: Json | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_look_alikes(cls, row: Any) -> Any:
        if not isinstance(row, dict):
            return row
        for meant in LOOK_ALIKES.keys() - row.keys():
            for key in row.keys() - cls.model_fields.keys():
                if _resembles(key, meant):
                    raise ValueError(f"{key} is not a known key. Write it as {meant}.")
        failed = str(row.get("finish_reason")).lower() in BROKEN_OFF
        return row | {"text": None} if failed else row


@functools.lru_cache(maxsize=1024)
def _resembles(key: str, meant: str) -> bool:
    return bool(difflib.get_close_matches(key.lower(), (meant, *LOOK_ALIKES[meant]), cutoff=0.85))


class Replay:
    operation = "replay.read"

    def __init__(self, config: ModelConfig) -> None:
        if not isinstance(file := config.kwargs.get("file"), str):
            raise ProctorError(f"Config {config.name}: add `file: replies.jsonl`.")
        self._path = Path(file).expanduser()
        if not self._path.exists() and (BUILTIN / self._path).exists():
            self._path = BUILTIN / self._path
        self._replies = _read(self._path)

    def payload(self, messages: Sequence[Message]) -> Json:
        return {"file": str(self._path), "messages": [message.plain for message in messages]}

    async def complete(self, request: Request) -> tuple[Completion, Json]:
        labels = request.labels
        task = _task(labels.get("task_id", ""))
        key = (task, labels.get("pair_index", 0), labels.get("attempt", 1))
        if key not in self._replies:
            raise Rejected(f"{self._path} has no reply for this attempt")
        return self._replies[key], {"text": self._replies[key].text}

    async def aclose(self) -> None:
        """The file was read whole."""


def _task(task_id: str) -> str:
    """Normalise a task id. Other tools write problem 0042 as the number 42."""
    return task_id.strip().lower().removesuffix(".json").lstrip("0")


def _read(path: Path) -> dict[tuple[str, int, int], Completion]:
    replies: dict[tuple[str, int, int], Completion] = {}
    latest: Counter[tuple[str, int]] = Counter()
    for number, _, line in numbered_lines(path, MAX_JSON_BYTES):
        place = f"{path}, line {number}"
        row = validate(Row, parse_json(line, place), place)
        pair = (_task(row.task_id), row.pair_index)
        texts = row.text if isinstance(row.text, list) else [row.text]
        for attempt, text in enumerate(texts, row.attempt or latest[pair] + 1):
            latest[pair] = max(latest[pair], attempt)
            if text is None:  # The call failed, which is no answer.
                continue
            if (*pair, attempt) in replies:
                raise ProctorError(f"{place}: attempt {attempt} at {row.task_id} appears twice.")
            reply = Completion(
                text=text,
                reasoning=row.reasoning,
                ending=CHAT_ENDINGS.get(row.finish_reason, "complete"),
                finish_reason=row.finish_reason,
                usage=_usage(row.usage) if row.usage and len(texts) == 1 else None,
            )
            # The model gave no answer. Call it a refusal, since a blank reply is asked again.
            if reply.is_blank:
                reply = reply.model_copy(update={"ending": "refused"})
            replies[*pair, attempt] = reply
    if not replies:
        raise ProctorError(
            f'{path} holds no reply. Write lines like {{"task_id": .., "text": ..}}.'
        )
    return replies


def _usage(usage: Json) -> Usage | None:
    """Read usage that has the keys of Chat Completions, of Responses or of Anthropic."""
    counts = _in_chat_terms(usage)
    read, write = (tokens(counts, f"cache_{kind}_prompt_tokens") for kind in ("read", "creation"))
    if read or write:  # Anthropic counts these apart from the rest of the prompt.
        counts["prompt_tokens"] = tokens(counts, "prompt_tokens") + read + write
        counts["prompt_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": write}
    return chat_usage(counts)


def _in_chat_terms(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key.replace("input_", "prompt_").replace("output_", "completion_"): _in_chat_terms(item)
            for key, item in value.items()
        }
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            return None
    return value
