"""Scores a run as `proctor score` does: with missing verdicts made, reparsed or repriced."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from proctor.config.catalog import Catalog
from proctor.config.models import ModelConfig
from proctor.config.pricing import Pricing
from proctor.config.settings import Judging, ScoreSettings
from proctor.core.errors import ProctorError, UsageError, count
from proctor.core.results import AttemptResult, TaskResult
from proctor.core.units import dollars, figure, spent
from proctor.datasets.columns import check_column
from proctor.scoring.missing import MissingBenchmark
from proctor.scoring.regrade import regrade
from proctor.scoring.repeats import repeat_folders, together
from proctor.scoring.run_score import RunScore
from proctor.scoring.runs import Run, open_run
from proctor.scoring.scorer import score_run
from proctor.store.manifest import recorded_pricing


def scored(
    settings: ScoreSettings, only: Sequence[str] | None = None, *, lean: bool = False
) -> RunScore:
    """Score a run, or a folder of repeats. `only` limits it to those tasks.

    With `lean`, the results take less memory, and must not be changed.
    """
    if folders := repeat_folders(settings.submission_dir):
        runs = [scored(settings.replace(submission_dir=one), only, lean=lean) for one in folders]
        for one in runs:  # These notes give figures, which are not the whole group's.
            one.amendments = [f"Repeat {one.repeat}: {note}" for note in one.amendments]
        return together(runs)
    as_it_is = not (settings.rejudge or settings.reparse)
    opened = open_run(settings.submission_dir, settings, or_missing=as_it_is)
    is_missing = isinstance(opened.benchmark, MissingBenchmark)
    if isinstance(opened.benchmark, MissingBenchmark) and opened.benchmark.is_here:
        raise ProctorError(opened.benchmark.cause)
    opened.ids = only or opened.ids
    opened.group_by = settings.group_by
    if settings.group_by:
        check_column(settings.group_by, [(opened.dataset, opened.ids)])
    lean = lean and settings.reprice is None
    run = score_run(opened, reparse=settings.reparse, lean=lean)
    again = opened.records.begun(opened.ids) if settings.rejudge else ()
    due = [task.id for task in run.tasks if task.is_unjudged or task.id in again]
    if due and not is_missing:
        faults = regrade(
            opened,
            due,
            settings.judging,
            env_files=settings.files.env_file,
            rejudge=settings.rejudge,
            reparse=settings.reparse,
            saves=not settings.reparse,
        )
        run = score_run(opened, reparse=settings.reparse, lean=lean)
        run.problems += faults
    if settings.reparse:
        stored = score_run(replace(opened, regraded={}), lean=True)
        was = figure(stored.mean, run.benchmark.unit)
        run.amendments.append(f"Reparsed with today's parser. As stored, the score is {was}.")
    if settings.reprice is not None:
        catalog = Catalog(settings.files)
        if settings.reprice:
            config = catalog.config(settings.reprice, may_bill=_may_have_billed(run))
        else:
            config = _own_config(run, catalog)
        run = _repriced(run, config)
    return run


def scored_as_read(run: Run) -> RunScore:
    """Score a run without writing to it. Verdicts by an earlier rule are made again, in memory."""
    first = score_run(run, lean=True)
    if not first.stale or run.folder.live_runs():
        return first
    try:
        faults = regrade(run, first.stale, Judging(), saves=False)
    except ProctorError:  # There is no sandbox here, so those tasks show as not judged.
        return first
    again = score_run(run, lean=True)
    again.problems += faults
    again.amendments.append(
        f"{count(len(first.stale), 'task')} had to be graded again, since the rules have changed. "
        "`proctor score` saves the new grades."
    )
    return again


def _own_config(run: RunScore, catalog: Catalog) -> ModelConfig:
    """Return today's config for the run, with the changes by --set or --sweep that affect price."""
    names = {run.manifest.spec.config} if run.manifest else {config for config, _ in run.configs}
    if len(names) != 1:
        raise UsageError("The run does not name one config. Write --reprice CONFIG.")
    name = str(names.pop())
    name = name if name in catalog.names else name.partition(",")[0]  # A sweep adds `,key=value`.
    if not (manifest := run.manifest):
        return catalog.config(name)
    latest = manifest.invocations[-1]
    if (latest.pricing or {}).get("source") == "--set":
        raise UsageError("The run's prices came from --set. Write --reprice CONFIG.")
    changes = {key: value for key, value in (latest.parameters or {}).items() if key == "batch"}
    if name != manifest.spec.config or "model_name" in manifest.overrides:
        changes |= {key: manifest.spec.settings.get(key) for key in ("provider", "model_name")}
    changes |= {"base_url": latest.base_url} if latest.base_url else {}
    return catalog.config(name, changes, may_bill=_may_have_billed(run))


def _may_have_billed(run: RunScore) -> bool:
    """Return whether the run's server was not known to be free.

    Scoring is given no key, so only the stored price shows that a local server needed one.
    """
    if not run.manifest:
        return False
    stored = run.manifest.pricing
    return not (stored and Pricing.model_validate(stored).is_free)


def _repriced(run: RunScore, config: ModelConfig) -> RunScore:
    def attempt(old: AttemptResult) -> AttemptResult:
        replies = zip_longest(old.usages, old.tiers)
        costs = [
            c for usage, tiers in replies if (c := config.cost(usage, config.job_kind, tiers or ()))
        ]
        kept = old.by_roles  # Replies from models in other roles keep their price.
        total = sum(cost.total for cost in costs) + kept.cost + old.fees
        unpriced = old.spend.replies - len(costs) - kept.replies + kept.unpriced
        return replace(old, spend=replace(old.spend, cost=total, unpriced=unpriced))

    def task(old: TaskResult) -> TaskResult:
        parts = [[*map(attempt, part)] for part in old.parts]
        return replace(old, parts=parts, uncounted=[*map(attempt, old.uncounted)])

    stored = spent(run.spend.cost, run.spend.unpriced, run.spend.replies)
    note = f"Repriced at today's prices for {config.name}. As stored, the cost is {stored}."
    if unanswered := sum(task.unanswered.cost for task in run.tasks):
        note += f" {dollars(unanswered)} that belongs to no attempt keeps its old price."
    if fees := sum(made.fees for task in run.tasks for made in task.all_attempts):
        note += f" {dollars(fees)} in fees, such as for searches, stays as it was."
    tasks = [*map(task, run.tasks)]
    amendments = [*run.amendments, note]
    return replace(run, tasks=tasks, amendments=amendments, new_pricing=recorded_pricing(config))
