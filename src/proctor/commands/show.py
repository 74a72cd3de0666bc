"""`proctor show`: draws tasks and their attempts in the terminal."""

import sys
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from proctor.commands.options import Show
from proctor.core.benchmark import NoAnswers
from proctor.core.errors import ProctorError, UsageError, printable
from proctor.core.files import Json
from proctor.core.results import Outcome
from proctor.engine.selection import select
from proctor.report.console import complain, say
from proctor.report.display import draw
from proctor.report.drawing import drawing
from proctor.report.output import save_json
from proctor.report.runs import Run, Source, open_benchmark, open_source
from proctor.report.scorer import score_run
from proctor.report.sheets import attempts_with_replies, task_row
from proctor.report.summary import task_line

SHOWN = 5


def show(settings: Show) -> int:
    if not (path := settings.run or settings.task_dir):
        raise UsageError("Name a run's folder, or a dataset with --task_dir.")
    source = open_source(settings.run) if settings.run else Source(path, (), str)
    benchmark, dataset = open_benchmark(path, settings, or_noted=True)
    ids = select(benchmark, dataset, settings.replace(limit=None))
    ids.sort(key=lambda task_id: not source.has(task_id))
    limit = settings.limit or SHOWN
    run = Run(benchmark, dataset, source, ids if settings.failed else ids[:limit])
    try:
        is_scored, scored = bool(settings.run), score_run(run)
    except NoAnswers:
        if settings.failed:
            raise
        is_scored, scored = False, score_run(run, without_answers=True)
    results = {task.id: task for task in scored.tasks}
    if settings.failed:
        passed = (Outcome.SOLVED, Outcome.NOT_RUN)
        ids = [task.id for task in results.values() if task.outcome not in passed]
    console, failed = Console(), False
    colour = sys.stdout.isatty() and bool(console.color_system) and not console.no_color
    for task_id in ids[:limit]:
        result = results[task_id]
        draw(Text(printable(task_line(result) if is_scored else task_id), "bold reverse"))
        for attempt in result.attempts if is_scored else ():
            if attempt.outcome is Outcome.ERRORED:
                say(f"{attempt.name} errored: {attempt.reason}")
        say("")
        try:
            task = dataset.load(task_id)
            for section in benchmark.describe(task, run.latest(task), result):
                draw(drawing(section, colour=colour, full=settings.full))
        except ProctorError as error:
            complain(f"Task {task_id}: {error}")
            failed = True
    if not ids:
        say("No task has failed.")
    elif len(ids) > limit:
        say(f"That is {limit:,} of {len(ids):,} tasks. Choose others with --task_id or --limit.")

    def listed() -> Iterator[Json]:
        for task in (results[task_id] for task_id in ids[:limit]):
            attempts = [*attempts_with_replies(scored, task)]
            yield task_row(task) | {"attempts": attempts} if is_scored else {"task": task.id}

    save_json(settings, lambda: {"tasks": [*listed()]})
    return int(failed)
