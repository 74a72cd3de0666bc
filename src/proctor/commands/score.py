"""`proctor score` and `proctor validate`. They import no SDK and need no key."""

from functools import partial

from proctor.commands.options import Score, Validate
from proctor.commands.thresholds import check_scale, fail_under
from proctor.core.errors import count, some
from proctor.report.console import complain_of, say
from proctor.report.output import save_json
from proctor.report.summary import results, results_file, save_results, summary, task_line
from proctor.report.tables import scope
from proctor.scoring.amend import scored
from proctor.scoring.card import Cell
from proctor.scoring.runs import open_run
from proctor.scoring.scorer import UNREADABLE, score_run


def score(settings: Score) -> int:
    run = scored(settings, lean=True)
    threshold = settings.threshold.fail_under
    check_scale(threshold, [run.benchmark])
    if settings.print_logs:
        say(*map(task_line, run.tasks), "")
    say(*summary(run))
    if settings.results_dir:
        say("", f"Saved {save_results(run, settings.results_dir)}")
    save_json(settings.json_output, partial(results, run), partial(results_file, run))
    status = complain_of(run.errors)
    if threshold is None:
        return status
    return max(status, fail_under(threshold, {str(settings.submission_dir): Cell.of(run)}))


def validate(settings: Validate) -> int:
    """Say what a run still lacks. The dataset need not have its answers."""
    run = score_run(open_run(settings.run, settings), without_answers=True, lean=True)
    complete = {task.id for task in run.tasks if task.complete and task.id not in run.unexported}
    lacking: dict[tuple[str, str], list[str]] = {}
    for task in run.tasks:
        has_file = run.records.submissions.has(task.id)
        if task.id in complete or any(attempt.reason == UNREADABLE for attempt in task.attempts):
            continue
        lack = ("with an attempt missing", "Resume the run.")
        if not has_file:
            lack = ("without a submission", "Run them.")
        elif task.is_unjudged:
            lack = ("with a program not judged", "Run `proctor score`.")
        lacking.setdefault(lack, []).append(task.id)
    say(f"{len(complete):,} of {count(len(run.tasks), 'task')} complete in {settings.run}.")
    for amendment in run.amendments:
        say(amendment)
    if len(run.tasks) < run.dataset_size:
        say(f"That covers {scope(len(run.tasks), run.dataset_size)}. --task_dir checks them all.")
    gaps = [
        f"{count(len(ids), 'task')} {lack}: {some(ids, 5)}. {cure}"
        for (lack, cure), ids in lacking.items()
    ]
    unfinished = [task.id for task in run.tasks if task.id not in complete]
    figures = {"tasks": len(run.tasks), "complete": len(complete), "incomplete": unfinished}
    figures["dataset_tasks"] = run.dataset_size
    save_json(settings.json_output, lambda: figures | {"problems": run.problems + gaps})
    return complain_of(run.problems + gaps)
