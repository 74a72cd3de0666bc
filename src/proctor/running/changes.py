"""Finds what an edit has made stale in a task's record, and sets it aside."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proctor.core.attempts import Attempt
from proctor.core.errors import count, some
from proctor.core.experiment import Experiment
from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.record import is_grading
from proctor.core.scopes import is_within
from proctor.core.tasks import Task
from proctor.core.units import dollars
from proctor.replay.actions import RUNS
from proctor.replay.replay import Replay
from proctor.replay.session import CannotReplay, Changed, GraderFailed
from proctor.running.estimate import Estimate, requests_in_words
from proctor.store.journal import Journal, Made

MIXED = "mixed"
"""The version of a result that --allow-mixed has kept. It stands until it is reparsed."""


@dataclass
class Changes:
    """What an edit would cost. A run goes ahead with these only under --update."""

    tasks: list[str] = field(default_factory=list)
    """The tasks that would have to be asked again."""
    deleted: list[str] = field(default_factory=list)
    """The tasks that were answered, and that the dataset no longer has."""
    example: str = ""
    """What differs in the first of the `tasks`."""
    estimate: Estimate = field(default_factory=Estimate)

    def describe(self, dataset: Path) -> Iterator[str]:
        if self.tasks:
            verb = "has" if len(self.tasks) == 1 else "have"
            tasks = count(len(self.tasks), "task")
            yield f"{tasks} {verb} changed ({some(self.tasks)}): {self.example}."
            yield f"Asking again takes {self._cost}."
        if self.deleted:
            verb = "is" if len(self.deleted) == 1 else "are"
            answered = count(len(self.deleted), "answered task")
            yield f"{answered} {verb} not in {dataset} ({some(self.deleted)})."

    @property
    def _cost(self) -> str:
        estimate = self.estimate
        requests = requests_in_words(estimate)
        if not estimate.high:
            return requests
        return f"{requests}, for {dollars(estimate.low)} to {dollars(estimate.high)}"


def stale_names(replay: Replay, *, update: bool) -> tuple[set[str], str]:
    """Return the calls, steps and results that an edit has made stale, and what differs.

    What the replay reached before the difference is kept, such as a conversation's first turns.
    """
    journal = replay.session.journal
    is_edited = journal.code != replay.session.experiment.code_key
    reached = _reached(replay)
    stale: set[str] = set()
    difference = ""
    for attempt, trace in replay.traces:
        fault = trace.fault
        if isinstance(fault, CannotReplay) and update:
            stale |= names_to_restart(replay, attempt, fault.name)
            difference = difference or f"{fault.name} cannot be replayed"
        elif isinstance(fault, Changed) and not is_grading(fault.name):
            stale |= _names_in(journal, _scopes(replay, attempt, fault.name)) - reached
            stale.add(attempt.name)
            difference = difference or fault.difference
        elif is_edited and (asked := [q.name for q in trace.questions if not is_grading(q.name)]):
            unreached = _names_in(journal, _scopes(replay, attempt, asked[0])) - reached
            if attempt.name in replay.unsolved or unreached & journal.record.calls.keys():
                stale |= unreached | {attempt.name}
                difference = difference or f"the call {asked[0]} is new"
    return stale, difference


def names_to_restart(replay: Replay, attempt: Attempt, cause: str) -> set[str]:
    """Return all that an attempt has made, and the results of any that share the name `cause`."""
    scopes = _scopes(replay, attempt, cause)
    sharing = [other.name for other, _ in replay.traces if other.scope in scopes]
    if len(scopes) > 1:
        sharing += [peer.name for peer in replay.peers(attempt)]
    return _names_in(replay.session.journal, scopes).union(sharing)


def failed_grader_calls(replay: Replay, *, also_unread: bool) -> set[str]:
    """Return the last grader's call of each attempt whose grade it failed to give.

    `also_unread` includes those after which `grade` raised, as on a reply that it cannot read.
    """
    failed = set()
    for _, trace in replay.traces:
        has_raised = trace.fault and trace.fault.__cause__
        if isinstance(trace.fault, GraderFailed) or (also_unread and has_raised):
            failed.update([*filter(is_grading, trace.answered)][-1:])
    return failed


def keep_results(
    journal: Journal, results: Json, experiment: Experiment, task: Task[Any, Any]
) -> None:
    """Let results stand although their requests differ from today's, as --allow-mixed asks."""
    for name, result in results.items():
        journal.solved(name, result, Made(experiment.inputs_key(task), experiment.code_key, MIXED))


def _scopes(replay: Replay, attempt: Attempt, name: str) -> set[str]:
    """Return an attempt's scope, and the shared one that holds `name` if that is another."""
    shared = replay.peers(attempt)[0].scope
    return {attempt.scope, shared} if is_within(name, shared) else {attempt.scope}


def _names_in(journal: Journal, scopes: Collection[str]) -> set[str]:
    """Return the names in these scopes, but for a grader's, which are named by their requests."""
    names = (name for name in journal.names() if not is_grading(name))
    return {name for name in names if any(is_within(name, scope) for scope in scopes)}


def _reached(replay: Replay) -> set[str]:
    reached = set().union(*(trace.reached for _, trace in replay.traces))
    hashes = {digest(name) for name in reached}
    for name, step in replay.session.record.steps.items():
        # A workspace's code names the steps that ran it, which an imported step does not say.
        if f"/{RUNS}/" in name and hashes.intersection(step["within"]):
            reached.add(name)
    return reached
