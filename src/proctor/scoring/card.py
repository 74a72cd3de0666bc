"""The model card: each model's score, interval and cost on each dataset, and the methods."""

import inspect
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, Self

from proctor.core.benchmark import Eval
from proctor.core.files import Json
from proctor.scoring.missing import MissingBenchmark
from proctor.scoring.run_score import RunScore
from proctor.scoring.stats import Interval
from proctor.scoring.summary import Summary


@dataclass(frozen=True)
class Cell:
    """One model's result on one dataset."""

    run: RunScore
    """A run or its repeats. It may leave out tasks that have not begun, and those score zero."""
    tasks: int
    """How many tasks the run set out to do."""

    @classmethod
    def of(cls, run: RunScore) -> Self:
        return cls(run, len(run.tasks))

    @cached_property
    def summary(self) -> Summary:
        return Summary.of(self.run, self.tasks)

    @property
    def done(self) -> int:
        return self.summary.done

    @property
    def is_finished(self) -> bool:
        return self.summary.is_final

    @property
    def is_partial(self) -> bool:
        """Whether the run chose only some of the dataset's tasks."""
        return self.tasks < self.run.dataset_size

    @property
    def unit(self) -> str | None:
        return self.run.benchmark.unit

    @property
    def score(self) -> float:
        return self.summary.score

    @property
    def interval(self) -> Interval | None:
        return self.summary.interval

    @property
    def labels(self) -> list[str]:
        """How the run differs from a plain one. A role that it never called made no difference."""
        roles = self.run.experiment.roles.items()
        idle = [
            f"{role} {facts.get('config')}" for role, facts in roles if role not in self.run.roles
        ]
        return [label for label in self.run.labels if label not in idle]

    def as_json(self) -> Json:
        return {
            "score": self.score,
            "interval_95": self.interval,
            "cost": self.summary.spend.whole_cost,
            "grading_cost": self.summary.grading.whole_cost,
            "tasks": self.tasks,
            "repeats": self.summary.repeats,
            "done": self.done,
            "finished": self.is_finished,
            "partial": self.is_partial,
            "truncated_attempts": self.run.truncated,
        }


class Placed(NamedTuple):
    """A cell, and where on the card it belongs."""

    dataset: str
    model: str
    label: str
    """The run's own name, which heads its column if the model has several runs on the dataset."""
    cell: Cell


@dataclass(frozen=True)
class Row:
    """One dataset."""

    name: str
    cells: dict[str, Cell]
    """By model. A model that was not run on the dataset has none."""

    @property
    def _run(self) -> RunScore:
        return next(iter(self.cells.values())).run

    @property
    def benchmark(self) -> Eval:
        return self._run.benchmark

    @property
    def size(self) -> int:
        return self._run.dataset_size

    @property
    def method(self) -> str:
        """Say in a few sentences how the scores were made."""
        labels = {model: cell.labels for model, cell in self.cells.items()}
        first = next(iter(labels.values()))
        shared = [label for label in first if all(label in own for own in labels.values())]
        sentences = [_description(self.benchmark)]
        if shared:
            sentences.append(f"Run with {', '.join(shared)}.")
        for model, own in labels.items():
            if rest := [label for label in own if label not in shared]:
                sentences.append(f"{model} was run with {', '.join(rest)}.")
        return " ".join(sentences)

    def as_json(self) -> Json:
        return {
            "dataset": self.name,
            "benchmark": self.benchmark.name,
            "unit": self.benchmark.unit or "share",
            "dataset_size": self.size,
            "method": self.method,
            "results": {model: cell.as_json() for model, cell in self.cells.items()},
        }


@dataclass(frozen=True)
class Card:
    """A table of datasets by models."""

    models: list[str]
    rows: list[Row]

    @classmethod
    def of(cls, results: Iterable[Placed]) -> Self:
        """Lay out the results in the order given. Each gets a cell, even if names collide."""
        alike: dict[tuple[str, str, object], list[Placed]] = {}
        for result in results:
            run = result.cell.run
            key = (result.dataset, run.benchmark.name, run.dataset.path.resolve())
            alike.setdefault(key, []).append(result)
        rows = []
        uses = Counter[str]()
        for (name, *_), group in alike.items():
            uses[name] += 1
            title = name if uses[name] == 1 else f"{name} ({uses[name]})"
            rows.append(Row(title, _by_model(group)))
        models = dict.fromkeys(model for row in rows for model in row.cells)
        return cls(list(models), rows)

    def cells_of(self, model: str) -> list[Cell]:
        return [row.cells[model] for row in self.rows if model in row.cells]

    def as_json(self) -> Json:
        return {"models": self.models, "rows": [row.as_json() for row in self.rows]}


def _by_model(results: Sequence[Placed]) -> dict[str, Cell]:
    cells = {}
    for one in results:
        twins = [other.label for other in results if other.model == one.model]
        cells[told_apart(one.model, one.label, twins)] = one.cell
    return cells


def told_apart(config: str, path: str, paths: Sequence[str]) -> str:
    """Name one of a config's runs by the config, and by the folders in which `paths` differ."""
    if len(paths) < 2:
        return config
    split = [one.split("/") for one in paths]
    spare = min(map(len, split)) - 1
    start = min(_shared_start(split), spare)
    end = min(_shared_start([parts[::-1] for parts in split]), spare - start)
    own = "/".join(path.split("/")[start : -end or None])
    is_named = f"/{config}/" in f"/{own}/" or f"/{config}," in f"/{own}"
    return own if is_named else f"{config} in {own}"


def _shared_start(paths: Sequence[Sequence[str]]) -> int:
    """Count the parts that all the paths start with."""
    alike = (len({*parts}) == 1 for parts in zip(*paths, strict=False))
    return sum(takewhile(bool, alike))


def _description(benchmark: Eval) -> str:
    """Return the first paragraph of the benchmark's docstring, or else just name the benchmark."""
    docstring = type(benchmark).__doc__
    if not docstring or isinstance(benchmark, MissingBenchmark):
        return f"Scored by the benchmark {benchmark.name}."
    paragraph = inspect.cleandoc(docstring).partition("\n\n")[0]
    return " ".join(paragraph.split()).removesuffix(".") + "."
