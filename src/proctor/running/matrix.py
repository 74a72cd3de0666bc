"""Plans a command's runs, starts them, and gathers how they ended."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath

from proctor.config.datasets import name_of
from proctor.config.matrix import PlannedRun, expand
from proctor.config.selection import shuffled
from proctor.config.settings import Derived, Matrix, RunSettings
from proctor.core.benchmark import Eval
from proctor.core.errors import ProctorError, UsageError
from proctor.core.files import Json
from proctor.datasets.columns import check_column
from proctor.report import forecast
from proctor.report.breakdown import group_figures
from proctor.report.console import complain
from proctor.report.tables import StatusRow
from proctor.running.embedded import embedded
from proctor.running.plan import Plan
from proctor.running.planning import make_plan, narrowed
from proctor.running.start import start
from proctor.running.until_decided import Decision, UntilDecided
from proctor.scoring.card import Card, Cell, Placed
from proctor.scoring.repeats import PATTERN, Repeats
from proctor.scoring.run_score import RunScore
from proctor.store.status import Status


@dataclass
class EndedRun:
    """One run's plan, and the status that it ended with."""

    plan: Plan
    status: Status

    @cached_property
    def scored(self) -> RunScore | None:
        return self.plan.score()

    @cached_property
    def row(self) -> StatusRow:
        return StatusRow.of(self.status, len(self.plan.selected), self.scored)

    @property
    def unfinished(self) -> int:
        """The tasks that are left. A killed process may have saved more than it reported."""
        return min(self.plan.unfinished(self.status), self.row.total - self.row.done)

    @property
    def cell(self) -> Cell | None:
        return Cell(self.scored, len(self.plan.selected)) if self.scored else None

    @property
    def finished(self) -> RunScore | None:
        """The scored run, if every task is done. Until then `scored` leaves some out."""
        return self.scored if self.row.done == self.row.total else None

    @property
    def estimate(self) -> Json:
        """The requests that were left at the start, and their cost. An unknown cost is None."""
        found = self.plan.estimate
        is_priced = all(c.pricing for c in self.plan.configs.values())
        least = found.low if is_priced else None
        most = found.high if is_priced and found.is_bounded else None
        sampled = {"sampled": True} if found.is_sampled else {}
        return {"requests": found.requests, "least": least, "most": most} | sampled

    @property
    def projection(self) -> Json | None:
        return forecast.figures([self.status.projection]) if self.status.projection else None

    def as_json(self) -> Json:
        return self.row.as_json() | {
            "folder": str(self.plan.folder.path),
            "reason": self.status.reason,
            "spent": self.status.spent,
            "estimate": self.estimate,
            "projection": self.projection,
            **(group_figures(self.finished) if self.finished else {}),
        }


@dataclass
class EndedRuns:
    """How all the runs of one command ended."""

    runs: dict[str, EndedRun]
    refused: list[str] = field(default_factory=list)
    """The runs that could not start. With --skip-preflight, the others go ahead without them."""
    rest: dict[str, Plan] = field(default_factory=dict)
    """After a pilot, the plans of the whole runs."""
    decisions: list[Decision] = field(default_factory=list)

    @cached_property
    def repeats(self) -> dict[str, Repeats]:
        """Each group of repeats that are all complete, under a label that ends in `repeat-*`."""
        groups: dict[str, list[RunScore | None]] = defaultdict(list)
        for label, ended in self.runs.items():
            if ended.plan.derived.repeat:
                run = ended.finished
                groups[_all_repeats(label)].append(
                    run and replace(run, tasks=sorted(run.tasks, key=lambda task: task.id))
                )
        return {
            label: Repeats.of([*filter(None, runs)])
            for label, runs in groups.items()
            if len(runs) > 1 and all(runs)
        }

    @cached_property
    def results(self) -> dict[str, Placed]:
        """The runs that have a score, by label. Repeats count as one if all are complete."""
        results = {}
        for label, ended in self.runs.items():
            derived = ended.plan.derived
            dataset = derived.dataset or name_of(ended.plan.settings.data_dir)
            if derived.repeat and (together := _all_repeats(label)) in self.repeats:
                cell = Cell.of(self.repeats[together])
                results[together] = Placed(dataset, derived.model, together, cell)
            elif ended.cell:
                name = f"{derived.model}, repeat {derived.repeat}" if derived.repeat else label
                results[label] = Placed(dataset, derived.model, name, ended.cell)
        return results

    @cached_property
    def card(self) -> Card:
        return Card.of(self.results.values())

    def as_json(self) -> Json:
        return {
            "runs": [{"run": label} | ended.as_json() for label, ended in self.runs.items()],
            "repeats": [
                {"run": label, "score": run.mean, "interval_95": run.interval}
                | {"repeats": len(run.runs), "run_sd": run.between_runs}
                for label, run in self.repeats.items()
            ],
            "card": self.card.as_json(),
            "refused": self.refused,
            "decisions": [*map(asdict, self.decisions)],
        }


def _all_repeats(label: str) -> str:
    return str(PurePosixPath(label).with_name(PATTERN))


def run_all(
    settings: RunSettings,
    matrix: Matrix,
    *,
    as_matrix: bool,
    only_one: bool = False,
    derived: Derived | None = None,
    check: Callable[[list[Eval]], None] | None = None,
) -> EndedRuns:
    """Plan and carry out all the runs that `matrix` makes of `settings`.

    On the command line, each of several runs gets a process of its own. A single run stays in this
    one, and may share its tasks with others. `check` is given the runs' benchmarks before anything
    is sent, and may refuse them.
    """
    experiments = expand(settings, matrix, derived or Derived(), as_matrix=as_matrix)
    if only_one and len(experiments) > 1:
        raise UsageError(f"These options make {len(experiments)} runs. Call proctor.run_matrix.")
    in_children = len(experiments) > 1 and not embedded.get()
    if in_children and not settings.limits.dry_run:
        from proctor.running.launcher import warm_up  # A single run need not import it.

        warm_up(one.config for one in experiments.values())
    whole = plans = _plans(experiments, settings)
    if settings.group_by:
        check_column(settings.group_by, [(plan.dataset, plan.selected) for plan in plans.values()])
    if check:
        check([plan.benchmark for plan in plans.values()])
    if matrix.pilot:
        plans = {label: _pilot(plan, matrix.pilot) for label, plan in whole.items()}
    rounds = UntilDecided(whole) if matrix.until_decided else None
    statuses = start(plans, in_children=in_children, rounds=rounds)
    plans = rounds.plans if rounds else plans
    done = EndedRuns({label: EndedRun(plan, statuses[label]) for label, plan in plans.items()})
    done.refused = [label for label in experiments if label not in plans]
    done.decisions = rounds.decisions if rounds else []
    if matrix.pilot and not settings.limits.dry_run:
        for label, plan in whole.items():
            resuming = plan.settings.resuming.replace(no_resume=False)
            resumed = plan.settings.replace(resuming=resuming)
            done.rest[label] = make_plan(resumed, plan.config, plan.derived)
            statuses[label].projection = done.rest[label].projection
    return done


def _pilot(plan: Plan, tasks: int) -> Plan:
    order = shuffled(plan.selected, plan.settings.selection.shuffle or 0)
    return narrowed(plan, order[:tasks])


def _plans(experiments: dict[str, PlannedRun], settings: RunSettings) -> dict[str, Plan]:
    """Plan every run. Report all problems together, so that they can be mended in one go."""
    plans: dict[str, Plan] = {}
    problems: dict[str, str] = {}
    for label, one in experiments.items():
        try:
            plans[label] = make_plan(*one)
        except ProctorError as error:
            if len(experiments) == 1:
                raise
            problems.setdefault(str(error), label)
    for problem, label in problems.items():
        complain(f"[{label}] {problem}")
    if problems and not (plans and settings.limits.skip_preflight):
        refused = len(experiments) - len(plans)
        raise ProctorError(
            f"{refused} of {len(experiments)} runs cannot start, so none was started."
        )
    return plans
