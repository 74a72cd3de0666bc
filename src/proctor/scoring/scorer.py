"""Scores a run against its dataset. Every chosen task counts, whatever files there are."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from proctor.core.errors import ProctorError, count, some
from proctor.core.options import flag_of
from proctor.core.record import is_grading
from proctor.core.recorded_options import each_option
from proctor.core.redaction import has_seal
from proctor.core.results import Outcome, Spend, TaskResult
from proctor.core.tasks import Dataset, NoAnswers, Task, TaskList
from proctor.replay.replay import Replay, replaying
from proctor.replay.result import result_of, unscored
from proctor.scoring.lean import Slimmer, totals_of
from proctor.scoring.missing import NOTE, MissingBenchmark
from proctor.scoring.run_score import RunScore
from proctor.scoring.runs import Run
from proctor.store.bill import paid_for
from proctor.store.index import Index
from proctor.store.journal import Journal
from proctor.store.records import Loaded

UNREADABLE = "a file could not be scored"
CHANGED = "the task has changed since it was answered"


def score_run(
    run: Run, *, reparse: bool = False, without_answers: bool = False, lean: bool = False
) -> RunScore:
    """Score a run from its record. Nothing is judged, asked or written.

    With `lean`, the results take less memory, and must not be changed or repriced.
    """
    scored = RunScore(run.records, run.dataset, run.ids, run.regraded, configs=defaultdict(list))
    scored.group_by = run.group_by
    scored.live_since = run.live_since
    try:
        scored.manifest = run.folder.manifest()
    except ProctorError as error:
        scored.problems.append(str(error))
    _add_strangers(scored)
    if isinstance(run.benchmark, MissingBenchmark):
        _add_noted_grades(scored, run.benchmark.cause)
        return scored
    reading = replaying(run.experiment, reparse=reparse, keeps_outdated=True, notes_grades=False)
    with reading as replay:
        _TaskScorer(scored, replay, without_answers, Slimmer() if lean else None).score_all()
    if not reparse:
        _restore_grades(scored)
    scored.problems += _mixture(scored)
    return scored


@dataclass
class _TaskScorer:
    """Scores a run's tasks one at a time, and adds what else their records show to `run`."""

    run: RunScore
    replay: Callable[..., Replay]
    without_answers: bool
    slimmer: Slimmer | None
    _unmatched: dict[int, TaskResult] = field(default_factory=dict)
    """For each imported task whose requests are not today's, its place and what it cost."""
    _has_match: bool = False

    def score_all(self) -> None:
        run = self.run
        unanswered = 0
        for task_id in run.ids:
            try:
                run.tasks.append(self._score(_own_copy(run.dataset, task_id)))
            except ProctorError as error:
                unanswered += isinstance(error, NoAnswers)
                run.problems.append(str(error))
                run.tasks.append(self._unreadable(task_id))
        if run.ids and unanswered == len(run.ids):
            raise NoAnswers(
                f"{run.dataset.path} has no answers, so it cannot be scored. Use the dataset with "
                "its test outputs or its solutions file."
            )
        self._settle_unmatched()
        if run.outdated_note:
            run.amendments.append(run.outdated_note)

    def _score(self, task: Task[Any, Any]) -> TaskResult:
        run = self.run
        if run.group_column:
            run.columns[task.id] = task.columns
        submissions = run.records.submissions
        loaded = run.load(task)
        journal = loaded.journal
        _drop_calls_in_flight(run, journal)
        if loaded.damage and not journal.has_paid:
            raise ProctorError(submissions.problem(task.id, loaded.damage))
        if not journal.is_exported:
            run.unexported.add(task.id)
        problems = [loaded.damage] if loaded.damage else []
        if journal.has_paid and journal.problem not in (None, task.digest):
            problems.append(ProctorError(_differs(run)))
            result = unscored(journal, CHANGED)
        else:
            result, faults = self._replayed(task, loaded)
            problems += faults
        run.problems += [submissions.problem(task.id, problem) for problem in problems]
        run.evidence.add(task, journal.record, run.manifest)
        if journal.has_paid:
            for made_by in {(o.config, o.model) for o in journal.record.origins if o.config}:
                run.configs[made_by].append(task.id)
        if self.slimmer:
            self.slimmer.slim(result)
        return result

    def _replayed(
        self, task: Task[Any, Any], loaded: Loaded
    ) -> tuple[TaskResult, list[ProctorError]]:
        journal = loaded.journal
        # Only the hashes of its requests tie an imported file to the task that it answers.
        verify = loaded.is_imported and any(c.request_hash for c in journal.record.calls.values())
        was_judged = journal.is_exported and (
            journal.verdicts or any(map(is_grading, journal.steps))
        )
        try:
            replay = self.replay(task, journal, verify=verify)
            result = result_of(replay, without_answers=self.without_answers)
        except ProctorError as error:
            if isinstance(error, NoAnswers) or not journal.record.calls:
                raise
            return unscored(journal, UNREADABLE), [error]
        if was_judged and result.is_unjudged:
            self.run.stale.append(task.id)
        if verify and replay.outdated:
            self._unmatched[len(self.run.tasks)] = unscored(journal, CHANGED)
        elif verify:
            self._has_match = True
        elif replay.outdated:
            self.run.outdated += 1
        return result, replay.faults

    def _settle_unmatched(self) -> None:
        """Refuse imported tasks that were asked otherwise, unless an unknown option may be why."""
        run = self.run
        options = each_option(*run.experiment.options)
        may_be_options = not run.manifest and any(flag_of(one).identity for _, one, _ in options)
        if may_be_options and not self._has_match:
            run.outdated += len(self._unmatched)
            return
        for place, result in self._unmatched.items():
            run.tasks[place] = result
            run.problems.append(f"{run.records.submissions.place(result.id)}: {_differs(run)}")

    def _unreadable(self, task_id: str) -> TaskResult:
        """Return the result of a task that does not load, with its cost if that is known."""
        records = self.run.records
        journal = Journal(task_id, records.files.read(task_id))
        result = unscored(journal, UNREADABLE)
        if not journal.length and records.submissions.has(task_id):
            result.parts[0][0].spend = Spend(replies=1, unpriced=1)
        return result


def _own_copy(dataset: Dataset, task_id: str) -> Task[Any, Any]:
    """Load a task. One that the dataset keeps is copied, so that what it caches is freed."""
    task = dataset.load(task_id)
    return replace(task) if isinstance(dataset, TaskList) else task


def _drop_calls_in_flight(run: Run, journal: Journal) -> None:
    """Take the calls that a live process is still waiting for off the list of lost ones."""
    if run.live_since and journal.bill.lost:
        in_flight = run.records.files.unfailed(journal.task_id, run.live_since)
        for tries in journal.bill.lost.values():
            tries -= in_flight


def _differs(run: RunScore) -> str:
    was = run.manifest.dataset_path if run.manifest else "another dataset"
    cure = "`proctor run --update` asks it again."
    if was == str(run.dataset.path.resolve()):
        return f"Its task in {was} has changed since it was answered. {cure}"
    return f"It answers the task of {was}, which differs. {cure}"


def _add_noted_grades(run: RunScore, cause: str) -> None:
    """Use the results that the run noted. A task that has none still shows its cost."""
    noted = {result.id: result for result in Index(run.records, run.dataset).last_results()}
    for task_id in run.ids:
        journal = run.load(run.dataset.load(task_id)).journal
        _drop_calls_in_flight(run, journal)
        if task_id in noted:
            run.tasks.append(_with_later_costs(noted[task_id], journal))
        elif run.records.submissions.has(task_id):
            place = run.records.submissions.place(task_id)
            run.problems.append(f"{place}: The run noted no grades for this file. {cause}")
            run.tasks.append(unscored(journal, UNREADABLE))
        else:
            run.tasks.append(unscored(journal, None, Outcome.NOT_RUN))
    run.amendments.append(NOTE)


def _with_later_costs(noted: TaskResult, journal: Journal) -> TaskResult:
    """Bring a noted result's cost up to date, as a run may have paid for more and been killed."""
    calls = journal.record.calls
    known = noted.request_ids
    later = [one for request_id, one in paid_for(calls).items() if request_id not in known]
    if not known:  # Its replies have no ids to tell them by.
        later = []
    unanswered = journal.bill.unanswered(calls, grading=False)
    noted.unanswered = sum((one.spend for one in later if not is_grading(one.name)), unanswered)
    grading = [call.spend for name, call in calls.items() if is_grading(name)]
    noted.grading = sum(grading, journal.bill.unanswered(calls, grading=True))
    return noted


def _restore_grades(run: RunScore) -> None:
    """Use the run's own grades where grading needs an option that was hidden as a key."""
    hidden = [name for name, _, value in each_option(*run.experiment.options) if has_seal(value)]
    if not hidden:
        return
    noted = {result.id: result for result in Index(run.records, run.dataset).last_results()}
    before = [*run.tasks]
    for n, task in enumerate(before):
        own = noted.get(task.id)
        if own and own.complete and (not task.complete or own.score != task.score):
            run.tasks[n] = own
    if run.tasks != before:
        run.amendments.append(
            f"The option {some(hidden)} was not stored, since it may be a key. Grading needs it, "
            "so the grades are those that the run gave."
        )


def _mixture(run: RunScore) -> list[str]:
    """Report files of several configs, unless --allow-mixed has put that on record."""
    made_by = dict(run.configs)
    manifest = run.manifest
    if manifest and made_by and manifest.spec.config not in (config for config, _ in made_by):
        made_by[manifest.spec.config, None] = ["the manifest"]
    if len(made_by) < 2 or (manifest and manifest.mixed):
        return []
    each = [
        f"{config}{f' on {model}' if model else ''} ({some(ids)})"
        for (config, model), ids in made_by.items()
    ]
    return [f"{run.path} mixes configs: {some(each)}. Give each config its own folder."]


def _add_strangers(run: RunScore) -> None:
    """Report submissions for tasks that the dataset lacks, and add up what deleted tasks cost."""
    records = run.records
    strangers = records.begun(run.dataset.ids)
    strangers.difference_update(run.dataset.ids)
    journals = (Journal(task_id, records.files.read(task_id)) for task_id in sorted(strangers))
    run.left_out = Spend.total([one.spend for journal in journals for one in journal.paid.values()])
    if files := records.submissions.strangers(run.dataset.ids):
        problem = f"{count(len(files), 'submission')} for no task of {run.dataset.path}, not scored"
        cure = "Is it the right dataset?"
        if run.manifest:
            cure += " If tasks were deleted from it, `proctor run --update` sets their files aside."
        run.problems.append(f"{problem}: {some(files, 5)}. {cure}")


def score_so_far(run: Run) -> RunScore | None:
    """Score the tasks that have begun, from the index where it holds. Only their totals are kept.

    Return None if the dataset has no answers, or if the run has never started.
    """
    left = run.records.begun(run.dataset.ids)
    if not left and not run.folder.own.exists():
        return None
    left.intersection_update(run.ids)
    indexed = []
    if not isinstance(run.benchmark, MissingBenchmark):
        for result in Index(run.records, run.dataset).results():
            if result.id in left:
                left.remove(result.id)
                indexed.append(totals_of(result))
    try:
        scored = score_run(replace(run, ids=[i for i in run.ids if i in left]), lean=True)
    except ProctorError:
        return None
    scored.tasks += indexed
    return scored
