"""Converts between a task's record and its submission, in the ARC Prize harness's schema.

Proctor adds keys of its own to that schema.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from proctor.benchmarks.arc.dataset import ArcTask
from proctor.benchmarks.arc.submission import (
    answer,
    attempts,
    entries,
    key,
    metadata,
    number,
    place,
    said,
    section,
    text,
    tokens,
)
from proctor.core.exhibits import BALLOT_RESULTS
from proctor.core.files import Json
from proctor.core.record import Layout, Origin, Record, RecordedCall, Submission
from proctor.core.replies import Cost, Message, Reply, Usage
from proctor.core.results import Spend
from proctor.core.scopes import within

EXTRA = "extra"
"""The scope of a duplicate entry for a test pair. Its cost counts, and its answer does not."""
_COST_KEYS = {"input": "prompt_cost", "output": "completion_cost", "reasoning": "reasoning_cost"}
_UNKNOWN_TIME = datetime.fromtimestamp(0, UTC)
_OWN_KEYS = {"request_hash": "request_hash", "served_model": "model", "fingerprint": "fingerprint"}
"""The keys of `metadata` that hold a reply's fields as they are."""


@lru_cache(256)  # So that a run's results share each name.
def attempt_name(pair: int, number: int) -> str:
    return f"pair/{pair}/attempt/{number}"


def attempt_numbers(record: Record, pair: int, wanted: int) -> list[int]:
    """Return the numbers of a pair's attempts: those that are wanted, and any more it has."""
    return sorted({*range(1, wanted + 1), *record.numbers(f"pair/{pair}/attempt")})


def has_records(saved: Submission) -> bool:
    """Return whether a strategy made any attempt, which then keeps its calls under `record`."""
    made = (attempt for entry in entries(saved) for attempt in attempts(entry).values())
    return any("record" in metadata(attempt) for attempt in made)


def call_name(sample: int) -> str:
    """Name a call within its attempt. The first has the attempt's own name."""
    return f"resample/{sample}" if sample else ""


@dataclass
class ArcLayout(Layout):
    """The layout for direct answers. It writes back an imported attempt exactly as it was read."""

    wanted: int

    def for_strategy(self) -> Layout:
        return StrategyLayout(self.wanted)

    def read(self, saved: Submission, task: ArcTask | None) -> Record:
        record = Record()
        pairs, repeats = place(saved, len(task.answer if task else entries(saved)))
        for index, entry in enumerate(pairs + repeats):
            for n, attempt in attempts(entry).items():
                name = attempt_name(index, n)
                _read(record, name if index < len(pairs) else f"{EXTRA}/{name}", attempt)
        return record

    def write(self, record: Record, task: ArcTask) -> Submission:
        pairs, repeats = place(record.file, len(task.answer))
        for pair, entry in enumerate(pairs):
            for n in attempt_numbers(record, pair, self.wanted):
                name = attempt_name(pair, n)
                before = entry.setdefault(key(n), None)
                calls = [*record.calls_in(name).values()]
                replies = [c.reply for c in calls if c.reply]
                result = record.results.get(name)
                stored = {reply.request_id for reply in _replies(metadata(before))}
                has_new_result = result and (
                    metadata(before).get("resample_pending") or answer(before) != result["answer"]
                )
                if replies and (
                    has_new_result or stored != {reply.request_id for reply in replies}
                ):
                    details = write_metadata(replies, calls[0].prompt, record.origin, task.id)
                    if len(replies) > 1 or not result:
                        details["samples"] = [reply.model_dump(mode="json") for reply in replies]
                    entry[key(n)] = write_attempt(result, details, task, pair)
        return pairs + repeats


class StrategyLayout(ArcLayout):
    """The layout under a strategy. An attempt sums its calls, and keeps them under `record`."""

    def write(self, record: Record, task: ArcTask) -> Submission:
        pairs, repeats = place(record.file, len(task.answer))
        left = Record({}, {}, record.verdicts)
        for pair, entry in enumerate(pairs):
            for n in attempt_numbers(record, pair, self.wanted):
                name = attempt_name(pair, n)
                before = entry.setdefault(key(n), None)
                left.calls |= record.calls_in(name)
                left.steps |= _exported_steps(record, name)
                if before and "record" not in metadata(before):
                    # This attempt was made without a strategy, so it stays as it is. Any calls that
                    # it does not hold are saved with the next attempt.
                    _read(kept := Record(), name, before)
                    left.calls = {k: call for k, call in left.calls.items() if k not in kept.calls}
                elif (result := record.results.get(name)) or left.calls:
                    details = _summed([*left.calls.values()], record.origin, task.id)
                    details["record"] = Layout().write(left, task)
                    entry[key(n)] = write_attempt(result, details, task, pair)
                    left = Record()
        return pairs + repeats


def _exported_steps(record: Record, scope: str) -> Json:
    """Return a scope's steps without a vote's whole answers, which only the report needs."""
    return {
        name: value
        for name, value in within(record.steps, scope).items()
        if not name.endswith(f"/{BALLOT_RESULTS}")
    }


def _summed(calls: Sequence[RecordedCall], origin: Origin, task_id: str) -> Json:
    """Return metadata that sums the calls. An attempt with no calls of its own costs nothing."""
    times = dict.fromkeys(("started", "ended"), _UNKNOWN_TIME)
    free = Reply(text="", request_id="", usage=Usage(), cost=Cost(), **times)
    replies = [call.reply for call in calls if call.reply] or [free]
    details = write_metadata(replies, calls[0].prompt if calls else (), origin, task_id)
    said_last = [reply.text for reply in replies if not reply.role][-1:]
    details["choices"][-1]["message"]["content"] = "".join(said_last)
    return details


def _read(record: Record, name: str, attempt: Any) -> None:
    if attempt is None:
        record.errors[name] = "no reply"
        return
    details = metadata(attempt)
    prompt = said(details, "user")
    messages = [Message(role="user", content=prompt)] if prompt else []
    config, model, provider = (text(details, what) for what in ("test_id", "model", "provider"))
    record.origins.append(Origin(config, model, prompt, section(details, "kwargs"), provider))
    replies = _replies(details)
    if "record" in details:
        own = Layout().read(details["record"], None)
        record.calls |= own.calls
        record.steps |= own.steps
        record.verdicts |= own.verdicts
    elif details.get("samples") and replies:
        for n, reply in enumerate(replies, 1):
            record.calls[f"{name}/{call_name(n - 1)}".rstrip("/")] = RecordedCall(reply, messages)
    else:
        only = next(iter(replies), None)
        usage = None if only else _usage(details)
        record.calls[name] = RecordedCall(only, messages, None, _spend(details, only), usage)
    if not details.get("resample_pending"):
        grid = answer(attempt)
        failure = None if grid else str(details.get("failure") or "unparsed")
        record.results[name] = {"answer": grid, "failure": failure}


def _replies(details: Json) -> list[Reply]:
    """Return the replies that an attempt's answer was read from, as far as they were kept."""
    with contextlib.suppress(ValidationError, TypeError):
        if details.get("samples"):
            return [*map(Reply.model_validate, details["samples"])]
        reply = said(details, "assistant")
        request_id = text(details, "request_id")
        if reply is not None and (reply or request_id) and not details.get("strategy"):
            stated = section(details, "cost")
            costs = {kind: number(stated, key) for kind, key in _COST_KEYS.items()}
            failure = details.get("failure")
            (began, ended) = _times(details)
            made = Reply(
                text=reply,
                reasoning=text(details, "reasoning_content"),
                reasoning_summary=text(details, "reasoning_summary"),
                ending=failure if failure in ("truncated", "refused") else "complete",
                usage=_usage(details),
                cost=None if None in costs.values() else Cost.model_validate(costs),
                request_id=request_id or "",
                started=began,
                ended=ended,
                earlier_tries=details.get("earlier_tries") or (),
                tiers=details.get("tiers") or (),
                prompt_was_cut=details.get("prompt_was_cut") is True,
                **{field: text(details, name) for name, field in _OWN_KEYS.items()},
            )
            return [made]
    return []


def _usage(details: Json) -> Usage | None:
    """Read the token counts. Some vendors count reasoning in the total but not as completion."""
    usage = section(details, "usage")
    prompt = tokens(usage, "prompt_tokens")
    cache = section(usage, "prompt_tokens_details")
    output = max(tokens(usage, "completion_tokens"), tokens(usage, "total_tokens") - prompt)
    parts = {
        "reasoning": tokens(section(usage, "completion_tokens_details"), "reasoning_tokens"),
        "cache_read": tokens(cache, "cache_read_tokens"),
        "cache_write": tokens(cache, "cache_creation_tokens"),
    }
    # Pydantic notes which fields were given, so leaving out the zeros halves the memory.
    given = {name: count for name, count in parts.items() if count}
    return Usage(input=prompt, output=output, **given) if prompt or output else None


def _times(details: Json) -> list[datetime]:
    try:
        times = [datetime.fromisoformat(details[f"{edge}_timestamp"]) for edge in ("start", "end")]
    except (KeyError, TypeError, ValueError):
        return [_UNKNOWN_TIME] * 2
    return [time if time.tzinfo else time.replace(tzinfo=UTC) for time in times]


def _spend(details: Json, reply: Reply | None) -> Spend:
    """Read the stored cost and tokens unchanged, so that totals match the ARC Prize harness's."""
    usage = section(details, "usage")
    cost = number(section(details, "cost"), "total_cost")
    began, ended = (reply.started, reply.ended) if reply else _times(details)
    return Spend(
        replies=1,
        cost=cost or 0.0,
        unpriced=int(cost is None),
        lost_calls=tokens(details, "lost_calls"),
        prompt_tokens=tokens(usage, "prompt_tokens"),
        reasoning_tokens=tokens(section(usage, "completion_tokens_details"), "reasoning_tokens"),
        output_tokens=tokens(usage, "completion_tokens"),
        total_tokens=tokens(usage, "total_tokens"),
        duration=(ended - began).total_seconds(),
    )


def write_attempt(result: Json | None, details: Json, task: ArcTask, pair: int) -> Json:
    """Return an attempt's JSON. Without a result, it is marked for a resume to continue."""
    rest = dict(result or {"answer": [], "failure": "unparsed", "resample_pending": True})
    grid = rest.pop("answer")
    details = details | {"pair_index": pair} | rest
    return {"answer": grid, "metadata": details, "correct": grid == task.answer[pair]}


def write_metadata(
    replies: Sequence[Reply], prompt: Sequence[Message], origin: Origin, task_id: str
) -> Json:
    """Return an attempt's metadata: the last reply's text, and all replies' usage and cost."""
    reply = replies[-1]
    usages = [r.usage for r in replies if r.usage]
    costs = [r.cost for r in replies if r.cost]
    usage = _write_usage(sum(usages, Usage()))
    cost = _write_cost(sum(costs, Cost()))
    turns = [("user", prompt[-1].content if prompt else ""), ("assistant", reply.text)]
    return {
        "model": origin.model,
        "provider": origin.provider,
        "start_timestamp": replies[0].started.isoformat(),
        "end_timestamp": reply.ended.isoformat(),
        "choices": [
            {"index": index, "message": {"role": role, "content": content}}
            for index, (role, content) in enumerate(turns)
        ],
        "reasoning_summary": reply.reasoning_summary,
        "reasoning_content": reply.reasoning,
        "kwargs": origin.params,
        "usage": usage if usages else filled(usage, None),
        "cost": cost if costs else filled(cost, None),
        "task_id": task_id,
        "pair_index": None,
        "test_id": origin.config,
        "tool_calls": reply.model_dump(mode="json", include={"tool_calls"})["tool_calls"],
        "num_turns": reply.turns,
        "request_id": reply.request_id,
        "finish_reason": reply.finish_reason,
        "failed_cost": sum(one.failed_cost for one in replies),
        "lost_calls": sum(one.lost_calls for one in replies),
        "earlier_tries": [tried for one in replies for tried in one.earlier_tries],
        "tiers": [*reply.tiers],
        "prompt_was_cut": reply.prompt_was_cut,
    } | {name: getattr(reply, field) for name, field in _OWN_KEYS.items()}


def filled(figures: Json, value: int | None) -> Json:
    """Return the same keys with `value` for every figure."""
    return {key: filled(v, value) if isinstance(v, dict) else value for key, v in figures.items()}


def _write_usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {
            "cache_creation_tokens": usage.cache_write,
            "cache_read_tokens": usage.cache_read,
        },
        "completion_tokens_details": {
            "reasoning_tokens": usage.reasoning,
            "accepted_prediction_tokens": usage.output,
            "rejected_prediction_tokens": 0,
        },
    }


def _write_cost(cost: Cost) -> Json:
    return {key: getattr(cost, kind) for kind, key in _COST_KEYS.items()} | {
        "total_cost": cost.total
    }
