"""Reads the datasets of `--datasets` and `--suite`, each with its benchmark and options."""

import contextlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from proctor.config import plugins
from proctor.config.benchmarks import make_experiment, offered, register
from proctor.config.datasets import listed_datasets, run_name
from proctor.config.settings import Matrix, RunSettings, Selection
from proctor.core.errors import ProctorError, UsageError, suggest
from proctor.core.files import Json
from proctor.core.options import kinds, leaves, spellings
from proctor.core.schema import read_yaml

_OWN_KEYS = ("dataset", "name", "benchmark")
_SELECTING = ("limit", "shuffle", "task_list_file")
_EXAMPLE = "as in `- dataset: gsm8k`"


@dataclass(frozen=True)
class SuiteDataset:
    """One dataset of a suite, and how to run it."""

    data: Path
    benchmark: str | None = None
    options: Json = field(default_factory=dict)
    selection: Json = field(default_factory=dict)

    def applied_to(self, settings: RunSettings) -> RunSettings:
        """Return the settings of a run on this dataset. The command's own options come first."""
        chosen = settings.selection.model_dump(exclude_unset=True)
        return settings.replace(
            data_dir=self.data,
            benchmark=self.benchmark or settings.benchmark,
            options=self.options | settings.options,
            selection=Selection.read(self.selection | chosen),
        )


@dataclass(frozen=True)
class _Entry:
    """One mapping of a suite, as the user wrote it."""

    values: Json
    place: str
    folder: Path
    """Where its relative paths are looked for first."""

    def path(self, text: object) -> str:
        beside = self.folder / str(text)
        return str(beside if beside.exists() else text)

    @property
    def benchmark(self) -> str | None:
        source = self.values.get("benchmark")
        if source is None:
            return None
        if isinstance(source, type):
            return register(source)
        if plugins.is_file(str(source)):
            return self.path(source)
        return str(source)


def suite_datasets(settings: RunSettings, matrix: Matrix) -> dict[str, SuiteDataset]:
    """Return the datasets of --datasets and --suite, by the names of their runs' folders."""
    found = {run_name(name): one for name, one in _listed(matrix.datasets).items()}
    for entry in _entries(matrix.suite):
        with _at(entry.place):
            name, dataset = _read(entry, settings)
            if name.lower() in map(str.lower, found):
                raise UsageError(f"Another dataset is called {name}. Give this one a `name`.")
        found[name] = dataset
    taken = {one.benchmark or settings.benchmark for one in found.values()}
    if settings.benchmark and settings.benchmark not in taken:
        raise UsageError(
            "--benchmark does nothing, since each dataset has its own. Leave it out, "
            "or give a dataset another `benchmark` in a --suite file."
        )
    return found


def suite_benchmarks(suites: Any) -> list[str]:
    """Return the benchmarks that the value of --suite names, since they may bring more flags."""
    sources = []
    for entry in _entries(Matrix.read({"suite": suites}).suite):
        with _at(entry.place):
            if source := entry.benchmark:
                offered(RunSettings, source)  # Load it here, where a mistake can be given a place.
                sources.append(source)
    return sources


def _listed(texts: Sequence[str]) -> dict[str, SuiteDataset]:
    listed = listed_datasets(texts)
    return {name: SuiteDataset(one.data, one.benchmark) for name, one in listed.items()}


@contextlib.contextmanager
def _at(place: str) -> Generator[None]:
    try:
        yield
    except ProctorError as error:
        raise UsageError(f"{place}: {error}") from None


def _entries(suites: Sequence[Path | Json]) -> Iterator[_Entry]:
    """Yield the entries of each file. The Python API may give an entry in place of a file."""
    for position, suite in enumerate(suites, 1):
        if not isinstance(suite, Path):
            yield _entry(suite, f"The suite's entry {position}", Path())
            continue
        document = read_yaml(suite)
        if not (document and isinstance(document, list)):
            raise UsageError(
                f"{suite} should be a list with an entry for each dataset, {_EXAMPLE}."
            )
        for number, values in enumerate(document, 1):
            yield _entry(values, f"{suite}, entry {number}", suite.parent)


def _entry(written: object, place: str, folder: Path) -> _Entry:
    if not isinstance(written, Mapping):
        raise UsageError(f"{place} should be a mapping, {_EXAMPLE}.")
    values = {key: value for key, value in written.items() if value is not None}
    if not isinstance(values.get("dataset"), str | Path):
        raise UsageError(f"{place} needs one path or name under `dataset`, {_EXAMPLE}.")
    if not isinstance(values.get("name", ""), str | int | float):
        raise UsageError(f"{place}: `name` should be text, as in `name: gsm8k-0-shot`.")
    return _Entry(values, place, folder)


def _read(entry: _Entry, settings: RunSettings) -> tuple[str, SuiteDataset]:
    """Return an entry's name and dataset. Refuse an option that its benchmark does not have."""
    [(name, dataset)] = _listed([entry.path(entry.values["dataset"])]).items()
    dataset = replace(dataset, benchmark=entry.benchmark or dataset.benchmark)
    own = _options(entry, dataset.applied_to(settings))
    selection = {key: own.pop(key) for key in _SELECTING if key in own}
    dataset = replace(dataset, options=dataset.options | own, selection=selection)

    run = dataset.applied_to(settings)
    experiment = make_experiment(run.benchmark, run.options, run.data_dir)
    known = {key for group in experiment.options for key in type(group).model_fields}
    if experiment.strategy:
        known.add("strategy")
    if foreign := sorted(own.keys() - known):
        raise UsageError(
            f"{foreign[0]} does nothing for {experiment.benchmark.name}. Leave it out."
        )
    return run_name(str(entry.values.get("name", name))), dataset


def _options(entry: _Entry, settings: RunSettings) -> Json:
    """Return an entry's options by their own names. Any spelling of a flag may be a key."""
    strategy = settings.options.get("strategy") or entry.values.get("strategy")
    if plugins.is_file(str(strategy)):
        strategy = entry.path(strategy)
    fields = {name: leaves(Selection)[name].field for name in _SELECTING}
    for group in offered(RunSettings, settings.benchmark, strategy).values():
        fields = group | fields
    names = {_as_key(flag): name for name, one in fields.items() for flag in spellings(name, one)}
    names |= {name: name for name in fields}

    options: Json = {}
    for key, value in entry.values.items():
        if key in _OWN_KEYS:
            continue
        name = names.get(_as_key(str(key)))
        if not name and _as_key(str(key)) in {*leaves(RunSettings), *leaves(Matrix)}:
            raise UsageError(f"{key} is for the whole command. Give it on the command line.")
        if not name:
            raise UsageError(
                f"There is no option {key}. {suggest(str(key), [*_OWN_KEYS, *fields])}"
            )
        if name in options:
            raise UsageError(f"{name} is given twice. Leave one out.")
        is_path = Path in kinds(fields[name].annotation) or plugins.is_file(str(value))
        options[name] = entry.path(value) if is_path and isinstance(value, str) else value
    return options


def _as_key(flag: str) -> str:
    return flag.lstrip("-").replace("-", "_")
