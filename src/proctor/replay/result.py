"""Sums up a replayed task. A task's cost and each attempt's outcome are defined here."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from proctor.config.plugins import own_code
from proctor.core.attempts import Attempt
from proctor.core.benchmark import Eval
from proctor.core.errors import ProctorError, clip
from proctor.core.record import GRADING, Record, RecordedCall, is_grading
from proctor.core.results import (
    MISSING,
    NOT_GRADED,
    NOT_JUDGED,
    TRUNCATED,
    AttemptResult,
    Outcome,
    Spend,
    TaskResult,
)
from proctor.core.scopes import scopes_of, within
from proctor.core.strategy import tally
from proctor.core.tasks import NoAnswers
from proctor.replay import signs
from proctor.replay.replay import Replay
from proctor.replay.session import Trace
from proctor.replay.tool_loop import CUT_SHORT
from proctor.replay.values import answer_key
from proctor.store.journal import Journal

IN_JOB = "in a job at the provider, not yet charged here. Resume to collect it"


def result_of(replay: Replay, *, without_answers: bool = False) -> TaskResult:
    """Sum the task up. Raise ProctorError if the benchmark's `summarise` fails."""
    session = replay.session
    benchmark = session.experiment.benchmark
    result = _costs(session.journal)
    calls = _calls_by_attempt(replay)
    parts: dict[int, list[AttemptResult]] = defaultdict(list)
    for attempt, trace in replay.traces:
        made = _attempt_result(replay, attempt, trace, calls.pop(attempt.name, []))
        if attempt.counted:
            parts[attempt.part].append(made)
        else:
            result.uncounted.append(made)
    if others := calls.get(None):
        result.uncounted.append(_charged("other", [session.record.calls[name] for name in others]))
    result.parts = [*parts.values()]
    result.score = sum(max(a.score for a in part) for part in result.parts) / (len(parts) or 1)
    result.complete = replay.complete
    uncollected = sum(map(is_grading, session.journal.bill.jobs))
    if result.complete and uncollected:  # The job of a grader that was replaced is never collected.
        result.grading += Spend(lost_calls=uncollected)
    result.is_unjudged = any(
        _needs_work(replay, attempt, trace) for attempt, trace in replay.traces
    )
    ignored = [NoAnswers] if without_answers else []
    with own_code(), contextlib.suppress(*ignored):
        result.majority = _majority(replay, result)
        result = benchmark.summarise(session.task, session.record, result)
    if not isinstance(result, TaskResult):
        raise ProctorError(f"`summarise` gave {clip(repr(result), 40)}. Return its `result`.")
    scopes = {attempt.name: attempt.scope for attempt, _ in replay.traces}
    for made in result.attempts:
        if made.outcome in MISSING and not made.reason:
            _explain(made, scopes.get(made.name, made.name), session.journal)
    return result


def result_if_any(replay: Replay) -> TaskResult | None:
    """Return the result, or None if the benchmark cannot sum it up. Scoring will say why."""
    with contextlib.suppress(ProctorError):
        return result_of(replay, without_answers=True)
    return None


def unscored(
    journal: Journal, reason: str | None, outcome: Outcome = Outcome.ERRORED
) -> TaskResult:
    """Return the result of a task that cannot be scored. It has only the record's cost."""
    calls = [call for name, call in journal.record.calls.items() if not is_grading(name)]
    made = replace(_charged("", calls), outcome=outcome, reason=reason)
    return replace(_costs(journal), parts=[[made]])


def _costs(journal: Journal) -> TaskResult:
    """Return a result that has what belongs to the whole task, and no attempts."""
    calls = journal.record.calls
    bill = journal.bill
    result = TaskResult(journal.task_id, 0.0, [], restarted=journal.restarts)
    result.grading = bill.unanswered(calls, grading=True)
    if graders := [call for name, call in calls.items() if is_grading(name)]:
        grading = _charged("", graders)
        result.grading += grading.spend
        result.grading_ids = grading.request_ids
    result.unanswered = bill.unanswered(calls, grading=False)
    result.replaced = Spend.total([one.spend for one in bill.replaced.values()])
    replies = [call.reply for call in calls.values() if call.reply]
    for reply in replies:
        if reply.role:
            result.roles[reply.role] = result.roles.get(reply.role, Spend()) + Spend.of(reply)
    result.served_by = sorted({name for reply in replies if (name := signs.server(reply))})
    if shown := [sign for reply in replies for sign in signs.signs(reply)]:
        result.suspect = dict(Counter(shown))
    return result


def _calls_by_attempt(replay: Replay) -> dict[str | None, list[str]]:
    """Give each call of `solve` to the first attempt whose scope it is in, or else to None."""
    owners: dict[str, tuple[int, str]] = {}
    for place, (attempt, _) in enumerate(replay.traces):
        for scope in (attempt.scope, attempt.name):
            owners.setdefault(scope, (place, attempt.name))
    calls = defaultdict(list)
    for name in replay.session.record.calls:
        if not is_grading(name):
            found = [owners[scope] for scope in scopes_of(name) if scope in owners]
            calls[min(found)[1] if found else None].append(name)
    return calls


def _attempt_result(
    replay: Replay, attempt: Attempt, trace: Trace, names: Sequence[str]
) -> AttemptResult:
    record = replay.session.record
    calls = [record.calls[name] for name in names]
    made = _charged(attempt.name, calls)
    if grade := replay.grades.get(attempt.name):
        made.outcome = grade.outcome or made.outcome
        made.score = grade.score
        made.reason = grade.reason
        made.detail = grade.detail
        made.replaced = _earlier_graders(record, replay.graders.get(attempt.name, ()))
        cut_short = record.steps.get(f"{names[-1]}/{CUT_SHORT}") if names else None
        _name_failure(made, calls, cut_short)
    elif trace.fault:
        made.outcome = Outcome.ERRORED
        made.reason = str(trace.fault)
    elif trace.unjudged and not trace.questions:
        made.outcome = Outcome.ERRORED
        made.reason = NOT_JUDGED
    return made


def _name_failure(
    made: AttemptResult, calls: Sequence[RecordedCall], cut_short: str | None
) -> None:
    """Say why a graded attempt failed, where its replies show that it never gave an answer."""
    if made.outcome not in (Outcome.WRONG, Outcome.UNPARSED):
        return
    is_cut_off = any(map(_was_cut_off, calls))
    if is_cut_off or (cut_short and not made.score):
        made.reason = TRUNCATED if is_cut_off else cut_short
        if not made.score:
            made.outcome = Outcome.UNPARSED
    elif made.outcome is Outcome.UNPARSED and not made.reason:
        refusals = [call for call in calls[-1:] if call.reply and call.reply.ending == "refused"]
        made.reason = "refused" if refusals else "unparsed"


def _was_cut_off(call: RecordedCall) -> bool:
    """Return whether the main model ran into an output cap that the benchmark did not set."""
    reply = call.reply
    return bool(reply and reply.ending == "truncated" and not (reply.role or reply.has_own_cap))


def _needs_work(replay: Replay, attempt: Attempt, trace: Trace) -> bool:
    """Return whether the judge, or a step of `grade`, would take the attempt further."""
    has_result = attempt.name in replay.session.record.results
    return trace.unjudged or (has_result and trace.unstepped and not trace.fault)


def _majority(replay: Replay, result: TaskResult) -> float | None:
    """Score the commonest answer of the samples. A tie scores as a random pick would."""
    benchmark = replay.session.experiment.benchmark
    results = replay.session.record.results
    if not (benchmark.comparable and benchmark.part == "sample" and len(result.parts) > 1):
        return None
    graded = (a for a in result.attempts if a.outcome in (Outcome.SOLVED, Outcome.WRONG))
    groups = tally((answer_key(benchmark, results[made.name]), made.score) for made in graded)
    most = len(groups[0]) if groups else 0
    if most < 2 and type(benchmark).answer_key is Eval.answer_key:
        return None  # The results may be whole replies, which never agree.
    scores = [score for group in groups if len(group) == most for score in group]
    return sum(scores) / len(scores) if scores and result.complete else 0.0


def _charged(name: str, calls: Sequence[RecordedCall]) -> AttemptResult:
    """Return an attempt's result with the cost and usage of these calls."""
    spends = [call.spend for call in calls]
    paid = [call for call, spend in zip(calls, spends, strict=True) if spend.replies]
    main = [call for call in paid if not (call.reply and call.reply.role)]
    return AttemptResult(
        name,
        Outcome.NOT_RUN,
        spend=Spend.total(spends),
        request_ids=tuple(call.reply.request_id for call in paid if call.reply),
        usages=tuple((call.reply or call).usage for call in main),
        tiers=tuple(call.reply.tiers if call.reply else () for call in main),
        by_roles=Spend.total([call.spend for call in paid if call.reply and call.reply.role]),
        fees=sum(call.reply.fees for call in main if call.reply and call.reply.fees),
    )


def _earlier_graders(record: Record, used: Sequence[str]) -> tuple[str, ...]:
    """Return the grading calls that have since been asked with another prompt or model."""
    if not used:
        return ()
    asked = {name.partition("@")[0] for name in used}
    scopes = dict.fromkeys(name.partition(f"/{GRADING}")[0] for name in used)
    calls = (name for scope in scopes for name in record.calls_in(scope))
    unused = (name for name in calls if is_grading(name) and name not in used)
    return tuple(name for name in unused if name.partition("@")[0] in asked)


def _explain(made: AttemptResult, scope: str, journal: Journal) -> None:
    """Say why an attempt is missing, if the record knows."""
    record = journal.record
    if causes := [*within(record.errors, scope).values()]:
        made.outcome = Outcome.ERRORED
        made.reason = causes[-1]
    elif within(journal.bill.jobs, scope):
        made.reason = IN_JOB
    elif made.name in record.results and record.calls_in(scope):
        made.outcome = Outcome.ERRORED
        made.reason = NOT_GRADED
