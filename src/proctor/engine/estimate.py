"""What the requests still to be sent will cost, from their real prompts."""

import base64
import json
import math
import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from proctor.config.kwargs import OUTPUT_CAPS
from proctor.config.models import ModelConfig
from proctor.config.plugins import own_code
from proctor.core.benchmark import Bound, Question
from proctor.core.errors import ProctorError, clip
from proctor.core.replies import Image, Message, Usage
from proctor.engine.projection import Size
from proctor.engine.replay import Replay
from proctor.engine.session import Trace

ASSUMED_OUTPUT = 32_000
"""Tokens in a long reply, for a config that sets no cap."""
CHARACTERS_PER_TOKEN = 4
"""The best case, which is prose. Grids come close to the worst case of one byte a token."""
FEEDBACK = 8_000
"""Tokens in the judge's feedback on a program, when that is long."""
FRAMING = 16
"""Tokens that a chat template adds around a message, at most."""
TOOL_INSTRUCTIONS = 1_000
"""Tokens that a vendor adds to explain tools or a schema, at most."""
IMAGE_BASE = 3_000
"""Tokens in an image, at most, where a vendor scales it to a size of its own."""
PIXELS_PER_TOKEN = 400
"""The fewest pixels in a token, where a vendor counts an image's patches."""


def prompt_tokens(messages: Sequence[Message], config: ModelConfig | None = None) -> int:
    """Return the most tokens that the messages and the config's tools take, with any tokenizer."""
    texts = [message.content for message in messages]
    texts += [request.model_dump_json() for m in messages for request in m.tool_requests]
    if config and (config.function_tools or config.output_schema):
        texts += [tool.model_dump_json() for tool in config.function_tools]
        texts += [json.dumps(config.output_schema), " " * TOOL_INSTRUCTIONS]
    # A signature may hold the whole reasoning, encrypted.
    texts += [f"{t.content}{t.signature}{t.details}" for m in messages for t in m.thoughts]
    images = sum(_image_tokens(image) for message in messages for image in message.images)
    # Reasoning that is passed back by its id is billed as input too.
    stored = (t.details.get("stored_tokens") for m in messages for t in m.thoughts)
    by_id = sum(tokens for tokens in stored if isinstance(tokens, int))
    return images + by_id + sum(len(text.encode(errors="replace")) + FRAMING for text in texts)


def _image_tokens(image: Image) -> int:
    header = base64.b64decode(image.data[:32])
    is_png = header[12:16] == b"IHDR" and len(header) == 24
    width, height = struct.unpack(">II", header[16:]) if is_png else (0, 0)
    return IMAGE_BASE + int(width * height) // PIXELS_PER_TOKEN


def replies_per_request(config: ModelConfig) -> int:
    """Return how many replies a request asks for. Only the first is used, but all are billed."""
    wanted = config.body.get("n") or config.body.get("candidate_count")
    return wanted if isinstance(wanted, int) else 1


def output_bound(config: ModelConfig) -> int | None:
    """Return the most output tokens, with reasoning, that a request can be billed for."""
    each = config.context_window if output_cap_problem(config) else config.max_output_tokens
    return each and each * replies_per_request(config)


def output_cap_problem(config: ModelConfig) -> str | None:
    """Say why the config's output cap does not bound a reply, and what to do. None if it does."""
    endpoint, body = config.endpoint, config.body
    if not config.max_output_tokens:
        return "Set max_output_tokens in its entry"
    sent = {key for key in OUTPUT_CAPS if body.get(key)}
    is_chat = endpoint.api == "openai" and config.api_type == "chat_completions"
    if not is_chat:
        sent = {"max_output_tokens"}
    elif "max_output_tokens" in config.params:
        sent = {endpoint.output_cap}
    elif sent == {"max_completion_tokens"} and endpoint.output_cap == "max_tokens":
        return f"{config.provider} may ignore max_completion_tokens; rename it max_output_tokens"
    # A gateway passes the cap on to xAI, so Grok's rule holds at every provider.
    partial = (
        OUTPUT_CAPS if "grok" in config.model_name.lower() else endpoint.caps_without_reasoning
    )
    if sent.difference(partial) or _reasoning_is_off(config):
        return None
    cure = "Set context_window, the most tokens that the model can hold, in its entry"
    if is_chat and endpoint.output_cap not in partial:
        cure = f"Rename it {endpoint.output_cap}"
    return f"Its {min(sent)} does not limit reasoning. {cure}"


def _reasoning_is_off(config: ModelConfig) -> bool:
    body = config.body
    effort = body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort")
    switched_off = effort == "none" or body.get("enable_thinking") is False
    return switched_off or "non-reasoning" in config.model_name


@dataclass
class Estimate:
    """The range of what the remaining requests will cost.

    `low` assumes the shortest answers and prompts that tokenize well. `high` assumes that every
    reply reaches the output cap.
    """

    requests: int = 0
    certain: int = 0
    """How many of the requests will be made whatever the replies are."""
    low: float = 0.0
    high: float = 0.0
    usual_requests: int = 0
    usual_input: float = 0.0
    """What the prompts of the `usual_requests` cost at full length, with no cache."""
    is_bounded: bool = True
    """False if the benchmark states no bound, so that only its next requests are counted."""
    roles: set[str] = field(default_factory=set)
    """The roles that the requests go to."""
    variants: dict[str, ModelConfig] = field(default_factory=dict)
    """For each role that is offered tools or a schema, a config of such a call."""

    def add_task(self, replay: Replay, configs: Mapping[str, ModelConfig]) -> Size:
        """Add what an offline replay could not answer, and what its bounds say may follow."""
        requests, low, high = self.requests, self.low, self.high
        record, questions = replay.session.record, dict[str, Question]()
        scopes = {
            a.scope: (a, trace) for a, trace in replay.traces if a.counted and not trace.is_whole
        }
        for attempt, trace in scopes.values():
            with own_code():
                bound = replay.benchmark.bound(attempt.problem)
                if bound and (strategy := replay.benchmark.chosen_strategy):
                    bound = strategy.bound(bound, strategy.options) if strategy.bound else None
                if not isinstance(bound, Bound | None):
                    raise ProctorError(f"`bound` gave {clip(repr(bound), 40)}. Give a Bound.")
            self.is_bounded &= bound is not None and configs.keys() <= {"main", *bound.roles}
            seen = {question.name: question for question in trace.questions}
            if bound and bound.longest_prompt and attempt.name not in record.results:
                self._add_conversation(bound, trace, configs["main"])
            elif bound and attempt.name not in record.results:
                seen = _within(bound, trace, attempt.scope) if bound.calls else seen
            questions |= seen | (_by_roles(bound, trace, attempt.scope) if bound else {})
        for question in (questions[name] for name in questions.keys() - record.pending):
            self.roles.add(question.role)
            if question.role in configs:
                self._add(question, config := question.sent_with(configs[question.role]))
                if question.tools or question.output_schema:
                    self.variants[question.role] = config
        most = self.high - high if self.is_bounded else math.inf
        # With no bound, the requests that follow a step are out of sight. Count them as one.
        is_hidden = not self.is_bounded and any(trace.unstepped for _, trace in scopes.values())
        return Size(self.requests - requests or int(is_hidden), self.low - low, most)

    def _add_conversation(self, bound: Bound, trace: Trace, config: ModelConfig) -> None:
        """Count the turns that the replay has not reached. They may be too many to list."""
        like = Question("", (), bound.shortest_answer, certain=bound.exact)
        longest = bound.longest_prompt or 0
        self._add(like, config, _further(bound, trace), longest)
        self.usual_requests += (usual := max(bound.usual_calls - len(trace.answered), 0))
        if prices := config.prices(config.job_kind):
            self.usual_input += usual * prices.cost(Usage(input=longest)).total

    def _add(self, question: Question, config: ModelConfig, times: int = 1, most: int = 0) -> None:
        """Add a question `times` times. Its prompt may grow to `most` tokens."""
        self.requests += times
        self.certain += times * question.certain
        if not (prices := config.prices(config.job_kind)):
            return
        most_in = prompt_tokens(question.messages, config)
        assumed = (config.max_output_tokens or ASSUMED_OUTPUT) * replies_per_request(config)
        most_out = output_bound(config) or assumed
        least_out = min(question.shortest_answer // CHARACTERS_PER_TOKEN, most_out)
        least = Usage(input=most_in // CHARACTERS_PER_TOKEN, output=least_out)
        self.low += times * prices.cost(least).total * question.certain
        most_in += question.history * (most_out + FEEDBACK)
        dearest = config.prices(config.job_kind, config.dearest_tiers) or prices
        self.high += times * dearest.worst_case(max(most_in, most), most_out)


def _by_roles(bound: Bound, trace: Trace, scope: str) -> dict[str, Question]:
    """Return the calls to other roles that the replay has not reached. Each may quote one reply."""
    last = [(), *trace.answered.values(), *(question.messages for question in trace.questions)][-1]
    left = Counter(bound.roles) - Counter([*trace.roles, *(q.role for q in trace.questions)])
    return {
        (name := f"{scope}+{role}+{n}"): Question(name, last, 4, 1, bound.exact, role=role)
        for n, role in enumerate(left.elements())
    }


def _further(bound: Bound, trace: Trace) -> int:
    """Count the calls to the main model that the bound allows beyond those that the replay met."""
    in_sight = sum(question.role == "main" for question in trace.questions)
    return max(bound.calls - in_sight - len(trace.answered) + len(trace.roles), 0)


def _within(bound: Bound, trace: Trace, scope: str) -> dict[str, Question]:
    """Return an attempt's next requests, and as many more like the last as its bound allows."""
    questions = [replace(q, shortest_answer=bound.shortest_answer) for q in trace.questions]
    last = [(), *trace.answered.values(), *(question.messages for question in questions)][-1]
    own = [question for question in questions if question.role == "main"]
    further = _further(bound, trace)
    turns = min(bound.turns - 1, further)
    for n in range(1, further + 1):
        history = max(n - (further - turns), 0)
        like = own[-1] if own else Question("", last, bound.shortest_answer)
        questions.append(replace(like, name=f"{scope}+{n}", history=history))
    return {
        q.name: q if bound.exact or (n == 0 and trace.questions) else replace(q, certain=False)
        for n, q in enumerate(questions)
    }
