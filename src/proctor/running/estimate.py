"""What the requests still to be sent will cost, from their real prompts."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from proctor.calls.tokens import ASSUMED_OUTPUT, output_bound, prompt_tokens, replies_per_request
from proctor.config.models import ModelConfig
from proctor.config.plugins import own_code
from proctor.config.pricing import Pricing
from proctor.core.attempts import Bound, Question
from proctor.core.errors import ProctorError, clip, count
from proctor.core.replies import Usage
from proctor.replay.replay import Replay
from proctor.replay.session import Trace
from proctor.running.projection import Size

CHARACTERS_PER_TOKEN = 4
"""The best case, which is prose. Grids come close to the worst case of one byte a token."""
FEEDBACK = 8_000
"""Tokens in the judge's feedback on a program, when that is long."""


@dataclass(frozen=True)
class _Terms:
    """What a config charges for a request, and the most tokens that it may give back."""

    config: ModelConfig
    prices: Pricing | None
    dearest: Pricing | None
    most_out: int

    @classmethod
    def of(cls, config: ModelConfig) -> "_Terms":
        prices = config.prices(config.job_kind)
        dearest = config.dearest_prices
        assumed = (config.max_output_tokens or ASSUMED_OUTPUT) * replies_per_request(config)
        return cls(config, prices, dearest, output_bound(config) or assumed)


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
    needs_workspace: bool = False
    """Whether the bound of an unfinished attempt says so."""
    roles: set[str] = field(default_factory=set)
    """The roles that the requests go to."""
    variants: dict[str, ModelConfig] = field(default_factory=dict)
    """For each role that is offered tools or a schema, a config of such a call."""
    is_sampled: bool = False
    """Whether a sample of the tasks stands for the rest, so that the figures are not bounds."""
    _terms: dict[str, _Terms] = field(default_factory=dict)
    """Each role's latest terms. They are slow to work out, and seldom differ between requests."""

    def add_task(self, replay: Replay, configs: Mapping[str, ModelConfig]) -> Size:
        """Add what an offline replay could not answer, and what its bounds say may follow."""
        requests = self.requests
        low = self.low
        high = self.high
        experiment = replay.session.experiment
        record = replay.session.record
        questions: dict[str, Question] = {}
        scopes = {
            a.scope: (a, trace) for a, trace in replay.traces if a.counted and not trace.is_whole
        }
        for attempt, trace in scopes.values():
            with own_code():
                bound = experiment.benchmark.bound(attempt.problem)
                if isinstance(bound, Bound) and bound.needs_workspace:
                    self.needs_workspace = True
                if bound and (strategy := experiment.strategy):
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
        for question in (
            questions[name] for name in questions.keys() - replay.session.journal.bill.jobs.keys()
        ):
            self.roles.add(question.role)
            if question.role in configs:
                config = sent_with(question, configs[question.role])
                self._add(question, config)
                if question.tools or question.output_schema:
                    self.variants[question.role] = config
        most = self.high - high if self.is_bounded else math.inf
        # With no bound, the requests that follow a step are out of sight. Count them as one.
        is_hidden = not self.is_bounded and any(trace.unstepped for _, trace in scopes.values())
        return Size(self.requests - requests or int(is_hidden), self.low - low, most)

    def add_sample(self, sample: "Estimate", size: int, tasks: int) -> None:
        """Add this many tasks, going by the estimate of `size` of them."""
        times = tasks / size
        self.requests += round(sample.requests * times)
        self.certain += round(sample.certain * times)
        self.low += sample.low * times
        self.high += sample.high * times
        self.usual_requests += round(sample.usual_requests * times)
        self.usual_input += sample.usual_input * times
        self.is_bounded &= sample.is_bounded
        self.needs_workspace |= sample.needs_workspace
        self.roles |= sample.roles
        self.variants |= sample.variants
        self.is_sampled |= size < tasks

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
        terms = self._terms.get(question.role)
        if not terms or terms.config is not config:
            terms = _Terms.of(config)
            self._terms[question.role] = terms
        if not (prices := terms.prices):
            return
        most_in = prompt_tokens(question.messages, config)
        most_out = terms.most_out
        least_out = min(question.shortest_answer // CHARACTERS_PER_TOKEN, most_out)
        least = Usage(input=most_in // CHARACTERS_PER_TOKEN, output=least_out)
        self.low += times * prices.cost(least).total * question.certain
        most_in += question.history * (most_out + FEEDBACK)
        dearest = terms.dearest or prices
        self.high += times * dearest.worst_case(max(most_in, most), most_out)


def sent_with(question: Question, config: ModelConfig) -> ModelConfig:
    """Return the config with the question's own parameters, tools and schema."""
    return config.with_params(question.params).offering(question.tools, question.output_schema)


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


def requests_in_words(estimate: Estimate, *, with_least: bool = False) -> str:
    """Say how many requests are to come. A range reads "up to 8", or `with_least` "2 to 8"."""
    requests = count(estimate.requests, "request")
    if not estimate.is_bounded:
        return f"at least {requests}" if estimate.requests else "an unknown number of requests"
    if estimate.certain >= estimate.requests:
        return requests
    return f"{estimate.certain:,} to {requests}" if with_least else f"up to {requests}"
