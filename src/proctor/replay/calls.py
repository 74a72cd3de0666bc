"""Answers a question from the record, and buys the reply if the record lacks it."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from proctor.core.attempts import Question
from proctor.core.context import NoReply, TooLong
from proctor.core.conversation import own_messages
from proctor.core.hashing import digest
from proctor.core.record import RecordedCall
from proctor.core.replies import Reply
from proctor.core.scopes import is_within
from proctor.replay.questions import request_hash, without_keys
from proctor.replay.scope import Scope
from proctor.replay.session import branch, changed_request


async def answer(scope: Scope, asked: Question, labels: Mapping[str, int]) -> Reply:
    """Return the reply as it came. Raise NoReply if there is none."""
    trace = scope.trace
    journal = scope.session.journal
    name = scope.full_name(asked.name)
    hashed = request_hash(asked, in_full=bool(scope.graded))
    if scope.graded:
        name = _grading_name(scope, f"{name}@{hashed}", asked.role)
    question = replace(asked, name=name)
    gap = f"call {name}"
    is_retry = gap in trace.gaps and question in trace.questions
    if trace.is_tainted(but_for=gap if is_retry else ""):
        raise NoReply
    job = journal.bill.jobs.get(name)
    if job and job.request_hash not in (None, hashed):
        raise trace.note_fault(changed_request(name))

    if name not in journal.record.calls:
        if trace.skipped:
            raise trace.note_fault(trace.skipped)
        if journal.reusable:
            journal.reuse(name, hashed)
    if name not in journal.record.calls and (buyer := trace.buyer):
        all_labels = {**trace.labels, **labels}
        with contextlib.suppress(NoReply):
            await scope.once(f"call {name}", lambda: buyer.buy(question, hashed, all_labels))

    call = journal.record.calls.get(name)
    # Another tool may have kept a call's cost and result, and not its reply.
    if not call or (not call.reply and call.overflow is None):
        if not is_retry:
            trace.questions.append(question)
        trace.gaps.add(gap, branch.get())
        if job:
            trace.reach(name)
        raise NoReply
    if is_retry:
        trace.questions.remove(question)
        trace.gaps.discard(gap)
    if call.request_hash and call.request_hash != hashed:
        raise trace.note_fault(changed_request(name))
    return _use(scope, question, call)


def _use(scope: Scope, question: Question, call: RecordedCall) -> Reply:
    """Note that the attempt has come to a recorded call, and return its reply."""
    trace = scope.trace
    name = question.name
    if question.role != "main" and name not in trace.answered:
        trace.roles.append(question.role)
    if not call.prompt:
        call.prompt = without_keys(own_messages(question.messages))
    trace.answered[name] = question.messages
    trace.reach(name)
    scope.note_replies(name)
    here = branch.get()
    if not call.reply:
        trace.overflows[name] = here
        raise TooLong
    trace.overflows = {
        n: other for n, other in trace.overflows.items() if not is_within(here, other)
    }
    return call.reply


def _grading_name(scope: Scope, name: str, role: str) -> str:
    """Add the role's model to a call's name. If it has none now, use the last recorded.

    With the request and the model in its name, a changed grader asks again by itself.
    """
    if role == "main":
        return name
    if bound := scope.session.experiment.roles.get(role):
        return f"{name}@{bound.get('digest') or digest(bound)}"
    recorded = reversed(scope.session.record.calls)
    return next((known for known in recorded if known.startswith(f"{name}@")), name)
