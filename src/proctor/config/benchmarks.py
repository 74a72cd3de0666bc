"""Finds a benchmark by its name, its file or its data, and makes it from the user's options."""

import difflib
import inspect
import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic.fields import FieldInfo

from proctor.config import plugins, registry, strategies
from proctor.config.secrets import protect_keys
from proctor.config.settings import MatrixSettings, Takes, WithBenchmarkOptions
from proctor.config.sources import local_copy
from proctor.core.benchmark import BenchmarkOptions, Eval
from proctor.core.code import hash_class, hash_files, hash_package, is_users, source_files
from proctor.core.errors import ProctorError, UsageError, suggest
from proctor.core.experiment import Experiment
from proctor.core.files import BUILTIN, is_hub_address
from proctor.core.hashing import digest
from proctor.core.options import MAX_FAN_OUT, Options, flag_of, kinds, leaves
from proctor.core.private import keep_private
from proctor.core.reads import Reads, watching
from proctor.core.strategy import Strategy
from proctor.core.tasks import Dataset
from proctor.core.version import __version__
from proctor.datasets.hub import from_address

GROUP = "proctor.benchmarks"
SAMPLES = Path("data/sample")
FETCHED = Path("data")
"""Where `proctor data fetch` puts a dataset that is not kept in the cache."""
_MULTIPLIED = ("samples", "num_attempts", "votes", "n_repeated_sampling")
_SCORED_SPLITS = ("evaluation", "test.jsonl")

S = TypeVar("S", bound=Options)

_registered: dict[str, Any] = {}


def make_experiment(
    source: str | None,
    values: Mapping[str, Any],
    data: Path,
    make_strategy: Callable[[str, Mapping[str, Any]], Strategy] = strategies.make_strategy,
    *,
    is_plugin: bool | None = None,
) -> Experiment:
    """Make the benchmark that `source` names, or else the one that recognises `data`.

    A plug-in may have a built-in benchmark's name. `is_plugin` says which a stored run used.
    """
    if source and plugins.is_file(source):
        source = plugins.trust(source)
    name = source or _detected(data, values)
    if is_plugin is None:
        is_plugin = bool(source or named_source(data)) and _means_plugin(name)
    if is_plugin:
        source = name
    entry = None if is_plugin else registry.benchmarks().get(name.lower())
    kind = _built_in(entry) if entry else _plugin(name)
    benchmark_name = kind.name
    values = dict(values)
    strategy = None
    if _names_general_strategy(kind, values.get("strategy")):
        strategy = make_strategy(str(values["strategy"]), values)
    if entry and entry.choose:
        kind = pkgutil.resolve_name(entry.choose)(values)
    if strategy:
        del values["strategy"]
    files = [
        file for file in (source, strategy and strategy.source) if file and plugins.is_file(file)
    ]
    reads = Reads(ignored=(f"{dataset_path(data).absolute()}{os.sep}",))
    for file in files:
        reads.add(plugins.reads_of(Path(file)))
    fields = kind.Options.model_fields
    with plugins.own_code(), watching(reads):
        benchmark = kind(kind.Options.read({key: values[key] for key in fields if key in values}))
    benchmark.name = benchmark_name
    experiment = Experiment(
        benchmark,
        strategy,
        source,
        code=_code(name, kind, files, is_plugin=not entry),
        version=__version__ if entry else _plugin_version(name),
        is_plugin=not entry,
        hints=entry.hints if entry else {},
        reads=reads,
    )
    _check_fan_out(experiment)
    return experiment


def _check_fan_out(experiment: Experiment) -> None:
    """Refuse counts that are each within the limit, but multiply to more."""
    counts = {
        name: value
        for options in experiment.options
        for name, value in options
        if name in _MULTIPLIED and isinstance(value, int)
    }
    attempts = max(counts.get("samples", 1), counts.get("num_attempts", 1))
    if attempts * counts.get("votes", 1) * counts.get("n_repeated_sampling", 1) > MAX_FAN_OUT:
        factors = " times ".join(f"--{name} {value}" for name, value in counts.items() if value > 1)
        raise UsageError(
            f"{factors} is over the limit of {MAX_FAN_OUT:,} samples for one task. Ask for fewer."
        )


def _names_general_strategy(kind: type[Eval], strategy: object) -> bool:
    """Whether --strategy names a general strategy, and not one of the benchmark's own."""
    field = kind.Options.model_fields.get("strategy")
    own = [word for word in kinds(field.annotation) if isinstance(word, str)] if field else []
    if strategy is None or strategy in own or (field and not own):
        return False
    if not strategies.is_general(strategy) and own:
        known = ", ".join([*own, *strategies.BUILT_IN])
        raise UsageError(f"--strategy cannot be {strategy!r}: give {known} or a .py file.")
    return strategies.is_general(strategy)


def _code(name: str, kind: type[Eval], files: list[str], *, is_plugin: bool) -> str:
    """Hash the code of a benchmark and its strategy, with that of the benchmarks it builds on."""
    hashes = [hash_files(source_files(Path(file))) for file in files]
    if is_plugin and name.lower() in _registered:
        hashes.append(hash_class(kind))
    elif not plugins.is_file(name):
        hashes.append(hash_package(kind.__module__.partition(".")[0]))
    bases = [base for base in kind.__mro__[1:] if issubclass(base, Eval) and base is not Eval]
    packages = {base.__module__.partition(".")[0] for base in bases if not is_users(base)}
    return digest(hashes + sorted(map(hash_package, packages)))


def _plugin_version(name: str) -> str | None:
    """Return the version of the package that a plug-in is installed from."""
    if name.lower() in _registered or plugins.is_file(name):
        return None
    package = plugins.installed(GROUP)[name.lower()].dist
    return package.version if package else None


def open_dataset(experiment: Experiment, data: Path) -> Dataset:
    benchmark = experiment.benchmark
    protect_keys()  # Every command that runs a benchmark's code passes through here.
    with plugins.own_code(), watching(experiment.reads):
        dataset = benchmark.open(dataset_path(data))
    keep_private(dataset_path(data), dataset.path)
    keep_private(*(value for _, value in benchmark.options if isinstance(value, Path)))
    return dataset


def confirm(experiment: Experiment, dataset: Dataset) -> None:
    """Refuse a dataset whose benchmark was guessed from a quick look, if a closer one says no."""
    if not experiment.source and (
        place := registry.benchmarks()[experiment.benchmark.name].confirm
    ):
        pkgutil.resolve_name(place)(dataset)


def named_source(data: Path) -> registry.Source | None:
    """Return the named dataset that `data` stands for, unless a file or folder has that name."""
    source = registry.datasets().get(str(data).lower())
    return source if source and not data.exists() else None


def dataset_path(data: Path) -> Path:
    """Return where a dataset lies. It may be given by name, which downloads it on first use."""
    if data.exists():
        return data
    if data.is_relative_to(SAMPLES) and (BUILTIN / data).exists():
        return BUILTIN / data
    if is_hub_address(data):
        return from_address(str(data))
    if source := named_source(data):
        return local_copy(source)
    name, _, split = data.as_posix().partition("/")
    if name.lower() in registry.downloads() and not Path(name).exists():
        return _fetched(name.lower(), split)
    return data


def _fetched(name: str, split: str) -> Path:
    folder = FETCHED / name
    if not folder.is_dir():
        raise ProctorError(f"There is no {folder} yet. Get it with `proctor data fetch {name}`.")
    splits = (split, f"{split}.jsonl") if split else _SCORED_SPLITS
    return next((folder / one for one in splits if (folder / one).exists()), folder / split)


def register(kind: type) -> str:
    """Make a class known to this process, and return its name."""
    if not _is_benchmark(kind) or inspect.isabstract(kind):
        raise UsageError(f"{kind.__name__} should be an Eval with `solve` and `grade`.")
    name: str = _with_name(kind).name
    entry = registry.benchmarks().get(name.lower())
    if entry and _built_in(entry) is kind:
        _registered.pop(name.lower(), None)
    elif entry and not entry.yields_name:
        raise UsageError(f"{name} is one of Proctor's benchmarks. Give your class another `name`.")
    else:
        _registered[name.lower()] = kind
    return name


def offered(
    settings: type[Options], source: str | None, strategy: object = None
) -> dict[type[Options], dict[str, FieldInfo]]:
    """Return the options of benchmarks and strategies that a command takes, by their class."""
    holder = leaves(settings).get("options")
    if not (holder and issubclass(holder.owner, WithBenchmarkOptions)):
        return {}
    takes = holder.owner.takes
    reserved = {*leaves(MatrixSettings), "help", "help_all"}
    groups = [registry.load(n, o) for n, p in registry.packages().items() for o in p.options]
    if source and _means_plugin(source):
        own = _plugin(source)
        if not issubclass(own.Options, BenchmarkOptions):
            raise ProctorError(f"{source}: write `class Options(Eval.Options)`.")
        if taken := own.Options.model_fields.keys() & reserved:
            raise ProctorError(f"{source}: {min(taken)} is one of Proctor's options. Rename yours.")
        groups.insert(0, own.Options)
    general = strategies.option_classes(strategy)
    if plugins.is_file(str(strategy)):
        used = {name for group in groups for name in group.model_fields}
        if taken := general[1].model_fields.keys() & (used | reserved):
            raise ProctorError(f"{strategy}: the option {min(taken)} exists. Rename yours.")
    groups = [general[0], *groups, *general[1:]]
    return {
        group: {name: f for name, f in group.model_fields.items() if _is_taken(f, takes)}
        for group in groups
    }


def options_of(name: str, strategy: str | None = None) -> type[Options]:
    """Return the class of a benchmark's options, which may depend on its strategy."""
    entry = None if _means_plugin(name) else registry.benchmarks()[name.lower()]
    if not entry:
        kind = _plugin(name)
    elif entry.choose:
        kind = pkgutil.resolve_name(entry.choose)({"strategy": strategy})
    else:
        kind = _built_in(entry)
    options: type[Options] = kind.Options
    return options


def _is_taken(field: FieldInfo, takes: Takes) -> bool:
    flag = flag_of(field)
    if takes == "all" or flag.selects:
        return True
    if takes == "selecting":
        return False
    return flag.scoring or flag.judging or (takes == "grading" and flag.grading)


def read_settings(kind: type[S], values: Mapping[str, Any], others: Sequence[str] = ()) -> S:
    """Check a command's own options, and set aside those for its benchmark or for `others`."""
    source = values.get("benchmark")
    groups = offered(kind, source and str(source), values.get("strategy"))
    for other in others:
        groups |= offered(kind, other)
    theirs = {name for group in groups.values() for name in group}
    known = [*theirs, *(name for name, leaf in leaves(kind).items() if leaf.field.description)]
    if unknown := sorted(values.keys() - known):
        raise UsageError(f"There is no option {unknown[0]}. {suggest(unknown[0], known)}")
    options = {name: value for name, value in values.items() if name in theirs}
    own = {name: value for name, value in values.items() if name not in theirs}
    if options:
        own["options"] = options
    return kind.read(own)


def recognised(data: Path) -> str | None:
    """Return the name of a named dataset's benchmark, or of the first that recognises the data."""
    if source := named_source(data):
        return source.benchmark
    path = dataset_path(data)
    for name, entry in registry.benchmarks().items():
        if entry.recognises and pkgutil.resolve_name(entry.recognises)(path):
            return name
    return None


def _detected(data: Path, values: Mapping[str, Any]) -> str:
    """Name the benchmark for data. If none recognises it, the first's reader says what is wrong."""
    entries = registry.benchmarks()
    name = recognised(data)
    if not name and not dataset_path(data).exists():
        cure = "Check the path."
        if difflib.get_close_matches(str(data).lower(), registry.dataset_names()):
            cure = suggest(str(data), registry.dataset_names())
        raise ProctorError(f"There is no file, folder or named dataset {data}. {cure}")
    if name and not entries[name].confirm:
        return name
    implied = (other for other, entry in entries.items() if entry.implied_by in values)
    return next(implied, name or next(iter(entries)))


def _means_plugin(name: str) -> bool:
    """Whether a name that the user gave stands for a plug-in, and not a built-in benchmark."""
    entry = registry.benchmarks().get(name.lower())
    if not entry:
        return True
    return entry.yields_name and (name.lower() in _registered or plugins.exists(name, GROUP))


def _built_in(entry: registry.Entry) -> Any:
    return _with_name(pkgutil.resolve_name(entry.benchmark))


def _plugin(name: str) -> Any:
    if name.lower() in _registered:
        kind = _registered[name.lower()]
    elif plugins.exists(name, GROUP):
        kind = plugins.load(name, GROUP, _is_benchmark, "Eval subclass")
    elif name.lower() in registry.benchmarks():
        raise UsageError(
            f"The run was made by a plug-in called {name}, and not by Proctor's own {name}. "
            "Install that plug-in, pass its class, or name its file with --benchmark."
        )
    else:
        known = [*registry.benchmarks(), *plugins.installed(GROUP)]
        raise UsageError(f"There is no benchmark {name}. {suggest(name, known)}")
    return _with_name(kind)


def _is_benchmark(kind: type) -> bool:
    return issubclass(kind, Eval)


def _with_name(kind: Any) -> Any:
    """Name a class after itself unless it sets `name`. A subclass does not inherit the name."""
    if "name" not in vars(kind):
        kind.name = kind.__name__.lower()
    return kind
