"""What scoring finds, in terms that every benchmark shares."""

import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from enum import StrEnum
from operator import attrgetter
from typing import Annotated, Any

from pydantic import Field

from proctor.core.files import Json
from proctor.core.replies import Reply, Usage

NOT_JUDGED = "no verdict yet. `proctor score` runs the judge"
NOT_GRADED = "the answer is stored, but has no grade yet. Resume the run"
TRUNCATED = "truncated"
"""The reason of an attempt that failed on a reply which was cut off."""


class Outcome(StrEnum):
    """How an attempt ended. A part of a task has the first of these that any of its attempts has.

    So a part that lacks an attempt is never called wrong: the missing one might have solved it.
    """

    SOLVED = "solved"
    ERRORED = "errored"
    NOT_RUN = "not_run"
    WRONG = "wrong"
    UNPARSED = "unparsed"

    @classmethod
    def first(cls, outcomes: Collection["Outcome"]) -> "Outcome":
        for outcome in _ORDER:
            if outcome in outcomes:
                return outcome
        return cls.NOT_RUN

    @classmethod
    def of_whole(cls, parts: Sequence["Outcome"]) -> "Outcome":
        """Return the outcome of several parts together, which is solved only if each is."""
        return cls.first([one for one in parts if one is not cls.SOLVED] or parts)


_ORDER = list(Outcome)
MISSING = (Outcome.ERRORED, Outcome.NOT_RUN)
"""The outcomes of an attempt that a later run may still finish."""


@dataclass(frozen=True)
class Grade:
    """What `grade` may return when a number does not say enough."""

    score: float
    outcome: Outcome | None = None
    """By default, solved if the score is 1 and otherwise wrong."""
    reason: str | None = None
    detail: Any = None
    """For the benchmark's own `summarise` and `describe`."""


@dataclass(frozen=True, slots=True)
class Spend:
    """The cost, tokens and time of some replies."""

    replies: int = 0
    cost: float = 0.0
    unpriced: int = 0
    """Replies whose cost is unknown, and so missing from `cost`."""
    discarded: int = 0
    lost_calls: int = 0
    prompt_tokens: int = 0
    reasoning_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    duration: float = 0.0
    duplicates: int = 0
    """Replies that are not used, because a merge kept another folder's copy of the task."""

    @classmethod
    def of(cls, reply: Reply) -> "Spend":
        usage = reply.usage or Usage()
        return cls(
            replies=1,
            cost=reply.cost.total if reply.cost else 0.0,
            unpriced=int(reply.cost is None),
            lost_calls=reply.lost_calls,
            prompt_tokens=usage.input,
            reasoning_tokens=usage.reasoning,
            output_tokens=usage.output,
            total_tokens=usage.input + usage.output,
            duration=(reply.ended - reply.started).total_seconds(),
        )

    @classmethod
    def of_usage(cls, usage: Usage, cost: float) -> "Spend":
        """Return the spend of a request that was billed and gave no reply."""
        return cls(
            cost=cost,
            prompt_tokens=usage.input,
            reasoning_tokens=usage.reasoning,
            output_tokens=usage.output,
            total_tokens=usage.input + usage.output,
        )

    @classmethod
    def total(cls, spends: Sequence["Spend"]) -> "Spend":
        spends = [spend for spend in spends if spend is not _NOTHING]
        if len(spends) < 2:
            return spends[0] if spends else _NOTHING
        return cls(*map(sum, zip(*map(_figures, spends), strict=True)))

    def __add__(self, other: "Spend") -> "Spend":
        return Spend.total((self, other))

    def __sub__(self, other: "Spend") -> "Spend":
        return Spend(*map(operator.sub, _figures(self), _figures(other)))

    @property
    def known_cost(self) -> float | None:
        """The cost of the priced replies, or None if there are replies and none has a price."""
        return None if self.unpriced and self.unpriced == self.replies else self.cost

    @property
    def whole_cost(self) -> float | None:
        """The cost of all the replies, or None if any has no price."""
        return None if self.unpriced else self.cost


_NOTHING = Spend()
_figures = attrgetter(*(figure.name for figure in fields(Spend)))


@dataclass(slots=True)
class AttemptResult:
    """An attempt's figures. A report holds thousands, so its result stays in `Record.results`."""

    name: str
    """The attempt's name in the record."""
    outcome: Outcome
    reason: str | None = None
    spend: Spend = _NOTHING
    request_ids: tuple[str, ...] = ()
    usages: tuple[Usage | None, ...] = ()
    """The usage of each reply, so that it can be priced again."""
    tiers: tuple[tuple[str, ...], ...] = ()
    """The service tiers of each reply."""
    score: float = 0.0
    by_roles: Spend = _NOTHING
    """The part of `spend` that went to roles other than the main one. `usages` leaves it out."""
    fees: float = 0
    """The part of `spend` that the prices of `usages` do not give, such as for web searches."""
    detail: Annotated[Any, Field(exclude=True)] = None
    """From the attempt's `Grade`."""
    replaced: Annotated[tuple[str, ...], Field(exclude=True)] = ()
    """The names of an earlier grader's calls, which are on the bill but do not give this grade."""


@dataclass(slots=True)
class TaskResult:
    id: str
    score: float
    parts: list[list[AttemptResult]]
    """The attempts that count, for each separately scored part: in ARC, each test pair."""
    uncounted: list[AttemptResult] = field(default_factory=list)
    """Attempts that were paid for but earn no credit, such as a third one."""
    unanswered: Spend = _NOTHING
    """What was paid for and belongs to no attempt: failed tries, and a merge's duplicates."""
    replaced: Spend = _NOTHING
    """What was paid for replies that have been replaced. This is not included in `spend`."""
    restarted: int = 0
    """How many attempts were started again, because their state could not be rebuilt."""
    roles: dict[str, Spend] = field(default_factory=dict)
    """What each role but the main one cost, in solving and in grading."""
    facts: Json = field(default_factory=dict)
    """What the benchmark needs to sum up a run. It goes into results.json too."""
    complete: bool = False
    """Whether every attempt that counts has a grade. Running, scoring and validating all use it."""
    is_unjudged: bool = False
    """Whether a stored answer still needs a verdict, or a step of `grade`."""
    served_by: list[str] = field(default_factory=list)
    """The models that the server says answered, each with its fingerprint."""
    suspect: dict[str, int] = field(default_factory=dict)
    """How many replies had each sign of trouble at the server."""
    grading: Spend = _NOTHING
    """What the calls of `grade` cost. This is not included in `spend`."""
    grading_ids: tuple[str, ...] = ()
    majority: float | None = None
    """With several samples whose answers can be compared, the score of the commonest."""
    record: Annotated[Any, Field(exclude=True)] = None
    """In `describe` only, the task's `Record`. It holds more than a submission may."""

    @property
    def attempts(self) -> list[AttemptResult]:
        return [attempt for part in self.parts for attempt in part]

    @property
    def all_attempts(self) -> list[AttemptResult]:
        return self.attempts + self.uncounted

    @property
    def only_attempt(self) -> AttemptResult | None:
        """The attempt, if there is just one. Most tasks of a large run are summed up by it."""
        if len(self.parts) == 1 and len(self.parts[0]) == 1 and not self.uncounted:
            return self.parts[0][0]
        return None

    @property
    def request_ids(self) -> set[str]:
        return {*self.grading_ids, *(one for made in self.all_attempts for one in made.request_ids)}

    @property
    def truncated(self) -> int:
        """How many of the attempts that count failed on a reply that was cut off."""
        return sum(attempt.reason == TRUNCATED for attempt in self.attempts)

    @property
    def outcomes(self) -> list[Outcome]:
        return [Outcome.first([attempt.outcome for attempt in part]) for part in self.parts]

    @property
    def outcome(self) -> Outcome:
        if only := self.only_attempt:
            return only.outcome
        return Outcome.of_whole(self.outcomes)

    @property
    def spend(self) -> Spend:
        if (only := self.only_attempt) and self.unanswered is _NOTHING:
            return only.spend
        return Spend.total([self.unanswered] + [made.spend for made in self.all_attempts])


@dataclass(frozen=True)
class Totals:
    """A benchmark's own figures for a run: keys for results.json, and lines to print."""

    figures: Json = field(default_factory=dict)
    lines: Sequence[str] = ()
