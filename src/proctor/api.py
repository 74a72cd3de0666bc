"""The Python API, such as `proctor.run` and `proctor.score`. See docs/python.md."""

import asyncio
import contextlib
import contextvars
import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from proctor.commands.main import COMMANDS
from proctor.config.benchmarks import read_settings, register
from proctor.config.matrix import is_matrix
from proctor.config.settings import MatrixSettings, ScoreSettings
from proctor.config.suites import suite_benchmarks
from proctor.core.collector import collecting_rarely
from proctor.core.errors import ProctorError as ProctorError
from proctor.core.errors import UsageError, printable, suggest
from proctor.core.files import Json
from proctor.core.options import Options
from proctor.report import sheets
from proctor.report.breakdown import group_figures
from proctor.report.card import card_markdown
from proctor.report.output import returned, writing
from proctor.report.summary import notes, results, save_results, summary
from proctor.running.embedded import embedded
from proctor.scoring.amend import scored
from proctor.scoring.card import Card
from proctor.scoring.run_score import RunScore
from proctor.store.status import State

if TYPE_CHECKING:
    from proctor.running.matrix import EndedRun, EndedRuns
    from proctor.running.until_decided import Decision

PathLike = str | os.PathLike[str]
S = TypeVar("S", bound=Options)
T = TypeVar("T")


class Scores:
    """A scored run. Printed, it is the scorer's summary."""

    def __init__(self, run: RunScore) -> None:
        self._run = run

    @property
    def score(self) -> float:
        """The mean over the scored tasks: a share from 0 to 1 unless it has a unit."""
        return self._run.mean

    @property
    def interval(self) -> tuple[float, float] | None:
        """The score's 95% interval. None while the run is incomplete."""
        return self._run.interval if self.complete else None

    @property
    def tasks(self) -> int:
        """How many tasks the score is over."""
        return len(self._run.tasks)

    @property
    def dataset_tasks(self) -> int:
        """How many tasks a whole run has."""
        return self._run.dataset_size

    @property
    def groups(self) -> dict[str, Json]:
        """The `score`, `interval_95` and `tasks` of each value of the `group_by` column."""
        return dict(group_figures(self._run).get("groups", {}))

    @property
    def cost(self) -> float | None:
        """The run's cost in dollars. None if any reply's cost is unknown."""
        return self._run.spend.whole_cost

    @property
    def grading_cost(self) -> float | None:
        """The cost of grading in dollars, which is not part of `cost`."""
        return self._run.grading.whole_cost

    @property
    def complete(self) -> bool:
        return all(task.complete for task in self._run.tasks)

    @property
    def outdated(self) -> int:
        """How many tasks today's benchmark would ask otherwise. `update=True` asks them again."""
        return self._run.outdated

    @property
    def notes(self) -> list[str]:
        """What to know before publishing the score or the cost, as `proctor score` prints it."""
        return list(notes(self._run))

    @property
    def figures(self) -> Json:
        """All that results.json holds."""
        return results(self._run)

    @property
    def problems(self) -> list[str]:
        """What `proctor score` prints as errors, such as unreadable files or a failed `sum_up`."""
        return self._run.errors

    def rows(self) -> list[Json]:
        """Return one flat row for each task, ready for `pandas.DataFrame(...)`."""
        return [sheets.task_row(task) for task in self._run.tasks]

    def attempt_rows(self, *, with_replies: bool = False, with_columns: bool = False) -> list[Json]:
        """Return one flat row for each attempt. Those of several repeats have a `repeat`.

        `with_replies` adds the `question`, the `expected` answer, and the model's `answer` and
        last `reply`. `with_columns` adds the dataset's other columns.
        """
        runs = self._run.runs
        rows = []
        for run in runs:
            for task in run.tasks:
                shared: Json = {"repeat": run.repeat} if len(runs) > 1 else {}
                attempts = sheets.attempt_rows(task)
                if with_replies:
                    shared |= sheets.question_cells(run, task.id)
                    attempts = sheets.attempts_with_replies(run, task)
                columns = run.columns_of(task.id) if with_columns else {}
                rows += [sheets.with_columns(row | shared, columns) for row in attempts]
        return rows

    def __repr__(self) -> str:
        return "\n".join(printable(line) for line in (*summary(self._run), *self.problems))


@dataclass(frozen=True)
class Run:
    """How a call of `run` ended."""

    folder: Path
    state: State
    """`done`, or else `incomplete` or `stopped`: call `run` again to go on."""
    reason: str | None
    """Why it stopped."""
    spent: float
    """The dollars that this call spent, without earlier calls on the same folder."""
    task_ids: list[str]
    estimate: Json | None = None
    """The requests that were left when this call began, and the least and most they could cost."""
    projection: Json | None = None
    """The likely cost of the remaining tasks, as `dollars`, `interval` and `worst_case`."""

    def score(self, **options: Any) -> Scores:
        """Score the run on the tasks that it was asked to do."""
        return _scores(options | {"submission_dir": self.folder}, self.task_ids)


class Matrix(dict[str, Run]):
    """The runs by their labels, such as `vllm/smol/arc-agi-1/evaluation`."""

    decisions: Sequence["Decision"] = ()
    """With `until_decided`, the comparison's result on each dataset."""
    _card = Card([], [])

    @property
    def card(self) -> str:
        """The table of benchmarks by models in Markdown, as `proctor report --card` writes it."""
        return card_markdown(self._card)

    @property
    def figures(self) -> Json:
        """The card's figures, as `--json` gives them under `card`."""
        return self._card.as_json()


def run(
    config: str | None = None,
    data_dir: PathLike | None = None,
    save_submission_dir: PathLike | None = None,
    *,
    benchmark: str | PathLike | type | None = None,
    **options: Any,
) -> Run:
    """Run a model on a dataset, or resume. `options` are `proctor run`'s flags, as keywords.

    Raises ProctorError if the run cannot start. Ctrl-C waits for the requests in flight.
    """
    named = {"config": config, "data_dir": data_dir, "save_submission_dir": save_submission_dir}
    return _run(options | named | {"benchmark": benchmark})


def run_matrix(
    configs: Sequence[str] | None = None,
    datasets: Sequence[PathLike] | Mapping[str, PathLike] | None = None,
    **options: Any,
) -> Matrix:
    """Run each model on each dataset, with any sweep and repeats, at once and on one budget.

    `suite` is a suite's file, or a list of its entries as dictionaries.
    """
    return _run_matrix(options | {"configs": configs, "datasets": datasets})


async def run_async(
    config: str | None = None,
    data_dir: PathLike | None = None,
    save_submission_dir: PathLike | None = None,
    **options: Any,
) -> Run:
    """The async form of `run`. If it is cancelled, it first waits for the requests in flight."""
    named = {"config": config, "data_dir": data_dir, "save_submission_dir": save_submission_dir}
    return await _awaited(_run, options | named)


async def run_matrix_async(
    configs: Sequence[str] | None = None,
    datasets: Sequence[PathLike] | Mapping[str, PathLike] | None = None,
    **options: Any,
) -> Matrix:
    """The async form of `run_matrix`. If cancelled, it first waits for the requests in flight."""
    return await _awaited(_run_matrix, options | {"configs": configs, "datasets": datasets})


async def _awaited(work: Callable[[Json], T], options: Json) -> T:
    """Do the work in its own thread and event loop, so the caller's loop cannot delay a reply."""
    cancel: Future[None] = Future()
    (context := contextvars.copy_context()).run(embedded.set, cancel)
    with ThreadPoolExecutor(1) as thread:
        working = asyncio.wrap_future(thread.submit(context.run, work, options))
        try:
            return await asyncio.shield(working)
        except asyncio.CancelledError:
            cancel.set_result(None)
            while not working.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([working])
            raise


def _embedded(work: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    context = contextvars.copy_context()
    context.run(embedded.set, embedded.get() or Future())
    with collecting_rarely():
        return context.run(work, *arguments, **keywords)


def _run(options: Json) -> Run:
    settings = _settings(MatrixSettings, options)
    as_matrix = is_matrix(settings.matrix)
    done = _run_all(settings, as_matrix=as_matrix, only_one=True)
    return _as_run(*done.runs.values())


def _run_matrix(options: Json) -> Matrix:
    settings = _settings(MatrixSettings, options)
    done = _run_all(settings, as_matrix=True)
    matrix = Matrix({label: _as_run(ended) for label, ended in done.runs.items()})
    matrix.decisions = done.decisions
    matrix._card = done.card
    return matrix


def _run_all(settings: MatrixSettings, **manner: bool) -> "EndedRuns":
    from proctor.running.matrix import run_all  # A program that only scores need not import it.

    return _embedded(run_all, settings.run, settings.matrix, **manner)


def _as_run(ended: "EndedRun") -> Run:
    plan = ended.plan
    status = ended.status
    made = (status.state, status.reason, status.spent, plan.selected)
    return Run(plan.folder.path, *made, ended.estimate, ended.projection)


def score(
    submission_dir: PathLike,
    task_dir: PathLike | None = None,
    *,
    benchmark: str | PathLike | type | None = None,
    **options: Any,
) -> Scores:
    """Score a run on the tasks that it chose. `options` are `proctor score`'s flags."""
    named = {"submission_dir": submission_dir, "task_dir": task_dir, "benchmark": benchmark}
    return _scores(options | named)


def command(name: str, /, **options: Any) -> Json:
    """Run any of Proctor's commands. Return what its `--json` writes, and its `exit_status`."""
    if not (chosen := COMMANDS.get(name)):
        raise UsageError(f"There is no command {name}. {suggest(name, COMMANDS)}")
    settings = _settings(pkgutil.resolve_name(chosen.options), options)

    def execute() -> Json:
        returned.set(figures := list[Json]())
        with writing(settings):
            status = pkgutil.resolve_name(chosen.function)(settings)
        return (figures[-1] if figures else {}) | {"exit_status": status}

    return _embedded(execute)


def _scores(options: Json, only: list[str] | None = None) -> Scores:
    settings = _settings(ScoreSettings, options)
    with collecting_rarely():
        run = scored(settings, only)
    if settings.results_dir:
        save_results(run, settings.results_dir)
    return Scores(run)


def _settings(kind: type[S], options: Json) -> S:
    """Turn keywords into checked settings. A keyword that is None counts as not given."""
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(benchmark := given.get("benchmark"), type):
        given["benchmark"] = register(benchmark)
    return read_settings(kind, given, suite_benchmarks(given.get("suite", ())))
