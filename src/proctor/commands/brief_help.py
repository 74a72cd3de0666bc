"""Chooses the options that `--help` shows: the common ones, and a named benchmark's own."""

from collections.abc import Collection, Sequence
from pathlib import Path

from pydantic.fields import FieldInfo

from proctor.config import registry, strategies
from proctor.config.benchmarks import named_source, options_of, recognised
from proctor.core.benchmark import BenchmarkOptions
from proctor.core.options import Options, leaves

Group = tuple[str, dict[str, FieldInfo]]


def common_options(settings: type[Options], common: Sequence[str]) -> Group:
    own = {name: leaf.field for name, leaf in leaves(settings).items() if leaf.field.description}
    return "Options", {name: own[name] for name in common or own}


def benchmark_options(benchmark: str, strategy: str | None, taken: Collection[str]) -> Group:
    """Return those of a benchmark's own options that the command takes."""
    fields = options_of(benchmark, strategy).model_fields
    own = fields.keys() - BenchmarkOptions.model_fields.keys()
    shown = {name: field for name, field in fields.items() if name in own and name in taken}
    return f"Options of {benchmark}", shown


def strategy_options(strategy: str, taken: Collection[str]) -> Group:
    fields = strategies.options_of(strategy).model_fields
    return f"Options of {strategy}", {name: fields[name] for name in fields if name in taken}


def benchmark_of(dataset: str) -> str | None:
    """Name the benchmark for a dataset's name or path, if that can be told with no download."""
    data = Path(dataset.rpartition("=")[2]).expanduser()
    if data.exists() or named_source(data):
        return recognised(data)
    name = data.as_posix().partition("/")[0].lower()
    for package in registry.packages().values():
        if name in package.downloads:
            return next(iter(package.benchmarks))
    return None
