"""Sorts a run's tasks into complete, to do and changed, by replaying their records offline."""

import contextlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from random import Random
from typing import Any

from proctor.core.attempts import Question
from proctor.core.errors import ProctorError, count
from proctor.core.files import MB
from proctor.core.record import is_grading
from proctor.core.scopes import is_within
from proctor.core.tasks import Task
from proctor.replay.replay import Replay, replaying
from proctor.running.changes import failed_grader_calls, keep_results, stale_names
from proctor.running.estimate import Estimate
from proctor.running.plan import Pending, Plan
from proctor.running.projection import Size
from proctor.running.resume import Conflicts
from proctor.store.index import Index
from proctor.store.journal import Journal
from proctor.store.records import Records

MOST_CHECKED = 50
CHECKED_BYTES = 2 * MB
"""How many indexed tasks a plan replays, to notice a prompt that comes from outside any file."""
MOST_SAMPLED = 100
SAMPLED_BYTES = 20 * MB
"""How much of the finished work a plan reads for its projection, so that a resume starts soon."""
MOST_EXPLORED = 1000
EXPLORED = 500
"""With more new tasks than the first number, the estimate goes by a sample of the second."""


def survey(plan: Plan) -> None:
    """Fill in the plan. Raise ProctorError if the folder holds what this run may not add to."""
    with replaying(plan.experiment, verify=True) as replay:
        _Survey(plan, Records(plan.folder, plan.found, plan.experiment), replay).run()


@dataclass
class _Survey:
    plan: Plan
    records: Records
    replay: Callable[..., Replay]
    _failed: set[str] = field(default_factory=set)
    """The tasks to do whose last try failed."""
    _unread_grades: dict[str, set[str]] = field(default_factory=dict)
    """For each task, the graders' calls after which `grade` raised an exception."""
    _new: Estimate = field(default_factory=Estimate)
    """The estimate of the tasks in `_explored`."""
    _explored: list[Size] = field(default_factory=list)
    """The size of each task that has not begun, and that was replayed to see what it would ask."""
    _unexplored: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._conflicts = Conflicts(self.plan)
        self._ids = {*self.plan.dataset.ids}
        self._selected = {*self.plan.selected}

    def run(self) -> None:
        plan = self.plan
        begun = self.records.begun(plan.dataset.ids)
        indexed = self._indexed()
        if plan.settings.resuming.overwrite_submission and plan.settings.resuming.no_resume:
            self._choose_redo(indexed)
        self._redo = {*plan.redo}
        indexed -= self._redo
        self._conflicts.check_benchmark(has_files=bool(begun - self._redo))
        self._conflicts.has_replies = bool(indexed)
        self._outside_sample = self._choose_unexplored(begun)
        for task_id in plan.selected + sorted(begun - self._selected):
            if task_id in indexed:
                if task_id in self._selected:
                    plan.complete.append(task_id)
            elif task_id in begun or not self._is_full:
                self._look_at(task_id, has_begun=task_id in begun)
        self._estimate_new_tasks()
        self._ask_graders_again()
        # Prompts that always fail must not trip the breaker before the others have had their turn.
        plan.todo.sort(key=self._failed.__contains__)
        self._conflicts.decide()
        if len(plan.broken) == len(plan.selected):
            raise ProctorError(
                f"None of {count(len(plan.selected), 'task')} can be read. {plan.broken[0]}"
            )
        if plan.todo and plan.is_paid:
            self._sample(indexed.union(plan.complete))

    @property
    def _is_full(self) -> bool:
        return len(self.plan.todo) == self.plan.settings.limits.max_tasks_per_run

    def _indexed(self) -> set[str]:
        """Return the tasks that the index knows as complete, if a replay of some agrees with it."""
        if self._conflicts.differences:
            return set()
        indexed = Index(self.records, self.plan.dataset).complete()
        unread = CHECKED_BYTES
        for task_id in _sample_of(indexed, MOST_CHECKED):
            if unread < 0:
                break
            unread -= self.records.files.size(task_id)
            try:
                task = self.plan.dataset.load(task_id)
                journal = self.records.load(task_id, task).journal
                replay = self.replay(task, journal)
            except ProctorError:
                return set()
            if journal.problem != task.digest or replay.faults or not replay.complete:
                return set()
        return indexed

    def _choose_redo(self, indexed: set[str]) -> None:
        """Choose the tasks that an overwrite asks afresh.

        An overwrite that was cut short, or capped by --max-tasks-per-run, goes on where it stopped.
        """
        plan = self.plan
        if plan.found and not self._conflicts.differences:
            plan.redone = set(plan.found.redoing).intersection(plan.selected)
        cap = plan.settings.limits.max_tasks_per_run
        room = cap and max(cap - len(plan.redone - indexed), 0)
        plan.redo = [task_id for task_id in plan.selected if task_id not in plan.redone][:room]

    def _choose_unexplored(self, begun: set[str]) -> set[str]:
        """Choose the new tasks that need no replay. --cost-limit and --dry-run need them all."""
        limits = self.plan.settings.limits
        new = [task_id for task_id in self.plan.selected if task_id not in begun]
        new = new[: limits.max_tasks_per_run]
        if len(new) <= MOST_EXPLORED or limits.dry_run or limits.cost_limit is not None:
            return set()
        return {*new}.difference(_sample_of(new, EXPLORED))

    def _add_new(self, task: Task[Any, Any]) -> None:
        """Add a task that has not begun. Once one wants a container, each may want its own."""
        plan = self.plan
        plan.todo.append(task.id)
        if task.id in self._outside_sample and self._explored and not plan.containers:
            self._unexplored.append(task.id)
            return
        self._add_needs(self.replay(task, Journal(task.id), explore=True), self._new)
        self._explored.append(plan.sizes[task.id])

    def _estimate_new_tasks(self) -> None:
        """Count each task that was not replayed as the mean of those that were."""
        if not self._explored:
            return
        plan = self.plan
        explored = len(self._explored)
        mean = Size(*(sum(figures) / explored for figures in zip(*self._explored, strict=True)))
        plan.sizes |= dict.fromkeys(self._unexplored, mean)
        plan.estimate.add_sample(self._new, explored, explored + len(self._unexplored))

    def _look_at(self, task_id: str, *, has_begun: bool) -> None:
        plan = self.plan
        try:
            task = plan.dataset.load(task_id) if task_id in self._ids else None
        except ProctorError as error:
            if task_id in self._selected:
                plan.broken.append(str(error))
            return
        if task and not has_begun:
            self._add_new(task)
            return
        loaded = self.records.load(task_id, task)
        journal = loaded.journal
        length = journal.length
        at_the_door = len(journal.unwritten)
        if task_id in self._redo:
            journal.start_afresh()
        else:
            self._conflicts.check(loaded, task, self.replay)
        if task:
            replay = self._up_to_date(task, journal)
            self._sort(replay)
            entries = journal.unwritten[at_the_door:]
            if not replay.complete:  # They would outlive a refusal, or an edit, of their prompts.
                entries = [entry for entry in entries if entry["kind"] != "step"]
            if entries or at_the_door or replay.complete or not journal.is_exported:
                plan.to_save[task_id] = Pending.of(length, entries)
        elif journal.has_paid:
            plan.changes.deleted.append(task_id)
            journal.start_afresh(reusable=True)
            plan.to_save[task_id] = Pending.of(length, journal.unwritten[at_the_door:])

    def _up_to_date(self, task: Task[Any, Any], journal: Journal) -> Replay:
        """Set aside what is stale in a journal, and return the replay of what is left."""
        plan = self.plan
        explore = task.id in self._selected and not self._is_full
        if not journal.length:
            return self.replay(task, journal, explore=explore)
        results = dict(journal.record.results)
        was_replaced = {*journal.bill.replaced}
        may_mix = plan.settings.resuming.allow_mixed and not plan.settings.resuming.update
        difference = self._outer_difference(task, journal, may_mix=may_mix)
        if difference:
            journal.set_aside([name for name in journal.names() if not is_grading(name)])
        elif may_mix and self._conflicts.differences:
            keep_results(journal, results, plan.experiment, task)
        replay = self.replay(task, journal, explore=explore or bool(difference))
        stale, inner = stale_names(replay, update=plan.settings.resuming.update)
        if stale and may_mix:
            self._conflicts.note_mixed_requests(task.id, inner)
            keep_results(journal, results, plan.experiment, task)
            stale = {name for name in stale if not any(is_within(name, kept) for kept in results)}
        if inner:
            journal.set_aside(stale)
        if (journal.problem, journal.code) != (task.digest, plan.experiment.code_key):
            journal.begin(task.digest, plan.experiment.code_key)
        if inner:
            replay = self.replay(task, journal, explore=True)
        has_lost = (
            journal.bill.replaced.keys() - was_replaced or results.keys() - journal.record.results
        )
        if (difference or (inner and not may_mix)) and has_lost and not replay.complete:
            plan.changes.example = plan.changes.example or f"in {task.id}, {difference or inner}"
            plan.changes.tasks.append(task.id)
            plan.changes.estimate.add_task(replay, plan.configs)
        elif failed := failed_grader_calls(replay, also_unread=False):
            journal.set_aside(failed, reusable=False)
            replay = self.replay(task, journal, explore=explore)
        if unread := failed_grader_calls(replay, also_unread=True):
            self._unread_grades[task.id] = unread
        return replay

    def _outer_difference(self, task: Task[Any, Any], journal: Journal, *, may_mix: bool) -> str:
        """Say what has changed that any step may rest on, so that a replay could not show it."""
        if journal.problem not in (None, task.digest):
            return "the problem differs"
        if not journal.has_paid:
            return "the run differs" if self._conflicts.differences and journal.names() else ""
        requests = [one for one in self._conflicts.differences if one.kind == "request"]
        if requests and not may_mix:
            return str(requests[0])
        if task.id in self._conflicts.other_prompts and not may_mix:
            return "the prompt differs (see --prompt-template)"
        return ""

    def _sort(self, replay: Replay) -> None:
        plan = self.plan
        task_id = replay.session.task.id
        if task_id not in self._selected:
            return
        if replay.complete:
            plan.complete.append(task_id)
        elif not self._is_full:
            plan.todo.append(task_id)
            if replay.session.record.errors:
                self._failed.add(task_id)
            self._add_needs(replay, plan.estimate)

    def _add_needs(self, replay: Replay, estimate: Estimate) -> None:
        """Note what a task that is to be run will ask for."""
        plan = self.plan
        _check_shared_calls(replay)
        plan.containers.update(replay.session.containers.values())
        plan.sizes[replay.session.task.id] = estimate.add_task(replay, plan.configs)

    def _ask_graders_again(self) -> None:
        """Have the replies that `grade` could not read asked again, if it has read most others.

        Otherwise the fault is likelier to be in `grade`, and new replies would be paid for in vain.
        """
        plan = self.plan
        if len(self._unread_grades) > len(plan.complete):
            return
        for task_id in self._unread_grades.keys() & plan.sizes.keys():
            names = self._unread_grades[task_id]
            length = self.records.load(task_id, plan.dataset.load(task_id)).journal.length
            pending = plan.to_save.get(task_id) or Pending.of(length, [])
            entry = {"kind": "set_aside", "names": sorted(names), "reusable": False}
            plan.to_save[task_id] = Pending.of(pending.length, [*pending.entries, entry])
            plan.estimate.requests += len(names)

    def _sample(self, finished: set[str]) -> None:
        """Pair the real cost of some finished tasks with their estimated size."""
        plan = self.plan
        unread = SAMPLED_BYTES
        for task_id in _sample_of(finished, MOST_SAMPLED):
            if unread < 0 and len(plan.samples) >= 10:
                break
            unread -= self.records.files.size(task_id)
            with contextlib.suppress(ProctorError):
                task = plan.dataset.load(task_id)
                spend = self.records.load(task_id, task).journal.record.spend
                if spend.replies and not spend.unpriced:
                    fresh = self.replay(task, Journal(task_id), explore=True)
                    plan.samples.append((Estimate().add_task(fresh, plan.configs), spend.cost))


def _sample_of(ids: Collection[str], most: int) -> list[str]:
    """Pick tasks at random, and the same ones each time."""
    return Random(0).sample(sorted(ids), min(most, len(ids)))


def _check_shared_calls(replay: Replay) -> None:
    """Refuse attempts that would send different requests under a name that they share."""
    earlier: dict[str, Question] = {}
    for _, trace in replay.traces:
        for question in trace.questions:
            if earlier.get(question.name, question) != question:
                raise ProctorError(
                    f"Two attempts at task {replay.session.task.id} share the call "
                    f"{question.name}, but ask different things. "
                    "Give the attempts at one part the same problem, "
                    "or use no strategy that shares their calls, as a vote does."
                )
        earlier |= {question.name: question for question in trace.questions}
