"""The built-in benchmarks. Nothing heavy is imported here, so that `--help` answers at once."""

import importlib
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

BUILT_IN = ("arc", "evalplus", "contests", "questions", "apps", "ale", "arc3", "harbor")
"""Each is a folder of `benchmarks/` that defines `PACKAGE`. The first gets unrecognised data."""


class Command(NamedTuple):
    options: str
    function: str
    summary: str
    common: str = ""
    """The names of the options that `--help` shows. By default, all but the benchmarks'."""


class Demo(NamedTuple):
    heading: str
    data: str
    """A folder of `data/sample`."""
    configs: Sequence[str]
    options: Mapping[str, Any] = {}
    needs_sandbox: bool = True
    next_steps: str = ""


class Entry(NamedTuple):
    """One benchmark, and how to tell from a command line that it is meant."""

    benchmark: str
    """Its class."""
    recognises: str | None = None
    """A function that takes a quick look at a path, and says whether the data is this one's."""
    confirm: str | None = None
    """A function that refuses a whole dataset, if the benchmark was only guessed from it."""
    choose: str | None = None
    """A function from the user's options to the class, for a benchmark that has several."""
    hints: Mapping[str, str] = {}
    """What to tell a user who gives an option that this benchmark does not have."""
    implied_by: str | None = None
    """An option that chooses this benchmark for data that no other is sure of."""
    yields_name: bool = False
    """Whether a plug-in of the same name, if one is passed or installed, is used instead."""

    def within(self, package: str) -> "Entry":
        return self._replace(
            benchmark=path(package, self.benchmark),
            recognises=self.recognises and path(package, self.recognises),
            confirm=self.confirm and path(package, self.confirm),
            choose=self.choose and path(package, self.choose),
        )


class Source(NamedTuple):
    """Where a named dataset's rows come from."""

    place: str
    """OWNER/NAME on the hub, or the address of a file or of a git repository's .tar.gz."""
    revision: str
    """A commit, or the SHA-256 of the file once it is unzipped."""
    path: str = ""
    """A file, a folder or a glob in the hub's repository."""
    split: str | None = None
    examples_split: str | None = None
    """The split that holds worked examples."""
    benchmark: str | None = None
    """By default, the benchmark has the dataset's name."""

    @property
    def is_on_hub(self) -> bool:
        return "://" not in self.place

    @property
    def is_archive(self) -> bool:
        return self.place.endswith(".tar.gz")


class Package(NamedTuple):
    """What a benchmark's folder offers. Code is named as `module:name`, within that folder."""

    benchmarks: Mapping[str, Entry]
    """The benchmarks by name. They are asked in this order whether they recognise a dataset."""
    options: Sequence[str]
    commands: Mapping[str, Command] = {}
    datasets: Mapping[str, Source] = {}
    """The datasets that are downloaded when their names are first used."""
    downloads: Mapping[str, str] = {}
    """Each dataset's download function, which takes (name, folder, source) and returns lines."""
    providers: Mapping[str, str] = {}
    """Offline baselines, by the `api` of their provider's row."""
    demo: Demo | None = None
    judged_by_default: str | None = None
    """The benchmark that `proctor judge` takes when no dataset says which it is."""


def packages() -> dict[str, Package]:
    return {name: importlib.import_module(path(name)).PACKAGE for name in BUILT_IN}


def benchmarks() -> dict[str, Entry]:
    return {
        name: entry.within(folder)
        for folder, package in packages().items()
        for name, entry in package.benchmarks.items()
    }


def commands() -> dict[str, Command]:
    return {
        name: one._replace(options=path(folder, one.options), function=path(folder, one.function))
        for folder, package in packages().items()
        for name, one in package.commands.items()
    }


def judged_by_default() -> str:
    return next(filter(None, (package.judged_by_default for package in packages().values())))


def datasets() -> dict[str, Source]:
    return {
        name: source._replace(benchmark=source.benchmark or name)
        for package in packages().values()
        for name, source in package.datasets.items()
    }


def dataset_names() -> list[str]:
    return [*datasets(), *downloads()]


def downloads() -> dict[str, str]:
    return _offered("downloads")


def providers() -> dict[str, str]:
    return _offered("providers")


def _offered(kind: str) -> dict[str, str]:
    return {
        name: path(folder, place)
        for folder, package in packages().items()
        for name, place in getattr(package, kind).items()
    }


def path(package: str, place: str = "") -> str:
    return f"proctor.benchmarks.{package}.{place}".removesuffix(".")


def load(package: str, place: str) -> Any:
    return pkgutil.resolve_name(path(package, place))
