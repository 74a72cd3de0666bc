"""`proctor score` and `proctor validate`. They import no SDK and need no key."""

from proctor.commands.options import Score, Validate
from proctor.core.errors import count, some
from proctor.report.amend import scored
from proctor.report.console import complain_of, say
from proctor.report.output import save_json
from proctor.report.runs import open_run
from proctor.report.scorer import UNREADABLE, score_run
from proctor.report.summary import results, save_results, summary, task_line


def score(settings: Score) -> int:
    run = scored(settings)
    if settings.print_logs:
        say(*map(task_line, run.tasks), "")
    say(*summary(run))
    if settings.results_dir:
        say("", f"Saved {save_results(run, settings.results_dir)}")
    save_json(settings, lambda: results(run))
    return complain_of(run.errors)


def validate(settings: Validate) -> int:
    """Say what a run still lacks. The dataset need not have its answers."""
    run = score_run(open_run(settings.run, settings), without_answers=True)
    lacking: dict[tuple[str, str], list[str]] = {}
    for task in run.tasks:
        if task.complete or any(attempt.reason == UNREADABLE for attempt in task.attempts):
            continue
        lack = ("with an attempt missing", "Resume the run.")
        if not run.source.has(task.id):
            lack = ("without a submission", "Run them.")
        elif task.is_unjudged:
            lack = ("with a program not judged", "Run `proctor score`.")
        lacking.setdefault(lack, []).append(task.id)
    complete = sum(task.complete for task in run.tasks)
    say(f"{complete:,} of {count(len(run.tasks), 'task')} complete in {settings.run}.")
    gaps = [
        f"{count(len(ids), 'task')} {lack}: {some(ids, 5)}. {cure}"
        for (lack, cure), ids in lacking.items()
    ]
    unfinished = [task.id for task in run.tasks if not task.complete]
    figures = {"tasks": len(run.tasks), "complete": complete, "incomplete": unfinished}
    save_json(settings, lambda: figures | {"problems": run.problems + gaps})
    return complain_of(run.problems + gaps)
