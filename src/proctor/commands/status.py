"""`proctor status`: what the launcher shows, from the runs' files alone."""

import asyncio
import contextlib
import sys
from collections.abc import Sequence

from proctor.commands import options
from proctor.config.settings import OnDataset
from proctor.core.benchmark import Dataset, Eval
from proctor.core.errors import ProctorError
from proctor.core.files import file_stem
from proctor.report.console import say
from proctor.report.display import REFRESH, draw, showing, tell
from proctor.report.output import save_json
from proctor.report.runs import Run, open_benchmark, open_source
from proctor.report.scorer import score_run
from proctor.report.tables import Standing, progress, standings_table
from proctor.store.folder import Folder, find_folders
from proctor.store.status import Status


def status(settings: options.Status) -> int:
    folders = find_folders(settings.root)
    if not (runs := _runs(folders)):
        raise ProctorError(f"There is no run in or below {settings.root}. Name its folder.")
    if sys.stdout.isatty() and not (settings.once or settings.json_file):
        asyncio.run(_follow(folders, runs))
    if any(run.is_live for run in runs.values()):
        draw(progress(runs))
        say("")
    rows = {label: _recorded(folders[label], run) for label, run in runs.items()}
    draw(standings_table(rows))
    for label, run in runs.items():
        if run.reason:
            tell(label, run.reason)
    listed = [
        {"run": label, **rows[label].as_json(), "in_flight": run.in_flight, "reason": run.reason}
        for label, run in runs.items()
    ]
    save_json(settings, lambda: {"runs": listed})
    return 0


def standing(
    status: Status, folder: Folder, benchmark: Eval, dataset: Dataset, ids: Sequence[str]
) -> Standing:
    """Score a run so far. Only tasks that have a file are read, which is quick early on."""
    stored = folder.submissions().keys() | folder.journalled()
    try:
        begun = [task_id for task_id in ids if file_stem(task_id) in stored]
        run = score_run(Run(benchmark, dataset, open_source(folder.path), begun))
    except ProctorError:  # The dataset has no answers, or the run never began.
        return Standing.unscored(status)
    return Standing.scored(status.state, len(ids), run)


def _recorded(folder: Folder, status: Status) -> Standing:
    with contextlib.suppress(ProctorError):  # The dataset has moved.
        if manifest := folder.manifest():
            benchmark, dataset = open_benchmark(folder.path, OnDataset(), or_noted=True)
            return standing(status, folder, benchmark, dataset, manifest.selection or dataset.ids)
    return Standing.unscored(status)


def _runs(folders: dict[str, Folder]) -> dict[str, Status]:
    return {label: run for label, folder in folders.items() if (run := folder.status())}


async def _follow(folders: dict[str, Folder], runs: dict[str, Status]) -> None:
    """Keep `runs` current until none is going."""
    async with showing(lambda: runs):
        while any(run.is_live for run in runs.values()):
            await asyncio.sleep(REFRESH)
            runs.update(_runs(folders))
