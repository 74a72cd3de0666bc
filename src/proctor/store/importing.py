"""Turns a submission that the record does not know into entries of the record."""

from typing import Any

from proctor.config.plugins import own_code
from proctor.core.experiment import Experiment
from proctor.core.files import Json
from proctor.core.record import Record, RecordedCall, Submission, is_grading
from proctor.core.scopes import is_within
from proctor.core.tasks import Task
from proctor.store.journal import Journal, Made, StepNote

IMPORTED = "imported"
"""The version of a result that was worked out elsewhere. It stands until it is reparsed."""
EMPTY_REPLY = "the server sent an empty reply. Resume the run to ask again"


def read_submission(
    experiment: Experiment, saved: Submission, task: Task[Any, Any] | None
) -> Record:
    """Read a submission through the layout. Raise ProctorError if it has the wrong shape."""
    with own_code():
        return experiment.layout.read(saved, task)


def import_record(journal: Journal, record: Record, made: Made, grading: str | None) -> None:
    """Add all that a record holds.

    `made` is what its results count as made from, and `grading` the same for `grade`'s steps.
    """
    journal.add("begin", problem=journal.problem, code=journal.code, origins=_distinct(record))
    empty = [name for name, call in record.calls.items() if call.reply and call.reply.is_blank]
    for name, call in record.calls.items():
        import_call(journal, name, call)
    for name, error in record.errors.items():
        journal.failed(name, "", error, maybe_billed=False)
    for name, value in record.steps.items():
        if not any(is_within(name, failed) for failed in empty):
            import_step(journal, name, value, made, grading)
    for judgement in record.verdicts.values():
        journal.judged(judgement, Made())
    for name, result in record.results.items():
        if not any(is_within(failed, name) for failed in empty):
            # Without the hash of a request, a replay could not tell that it still fits.
            is_own = any(call.request_hash for call in record.calls_in(name).values())
            journal.solved(name, result, made if is_own else made._replace(version=IMPORTED))
    for seconds in record.seconds:
        journal.add("finished", seconds=seconds)


def import_call(journal: Journal, name: str, call: RecordedCall) -> None:
    """Add a call. An empty reply is a failed try: it stays on the bill, and is asked again."""
    reply = call.reply
    if not (reply and reply.is_blank):
        journal.answered(name, call)
        return
    if reply.usage and reply.cost:
        journal.charge(name, reply.request_id, reply.usage, reply.cost)
    journal.failed(name, reply.request_id, EMPTY_REPLY, maybe_billed=False)


def import_step(journal: Journal, name: str, value: Any, made: Made, grading: str | None) -> None:
    if is_grading(name):
        journal.stepped(name, value, StepNote(Made(inputs=grading)))
    else:
        journal.stepped(name, value, StepNote(Made(version=made.version)))


def _distinct(record: Record) -> list[Json]:
    origins: list[Json] = []
    for origin in record.origins:
        if vars(origin) not in origins:
            origins.append(vars(origin))
    return origins
