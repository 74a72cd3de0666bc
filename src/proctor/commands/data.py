"""`proctor data fetch`: downloads a public dataset."""

import pkgutil
import shutil
from pathlib import Path

from proctor.commands.options import Fetch
from proctor.config import registry
from proctor.config.benchmarks import FETCHED
from proctor.config.sources import local_copy
from proctor.core.errors import UsageError, suggest
from proctor.core.files import naming
from proctor.datasets.download import filling
from proctor.report.console import say


def fetch(settings: Fetch) -> int:
    name = settings.name
    if name not in (known := registry.dataset_names()):
        raise UsageError(f"There is no dataset {name}. {suggest(name, known)}")
    if source := registry.datasets().get(name):
        say(*_fetch_named(source, settings))
        return 0
    download = pkgutil.resolve_name(registry.downloads()[name])
    destination = settings.dest or FETCHED / name
    with naming(destination):
        say(*download(name, destination, settings.source))
    return 0


def _fetch_named(source: registry.Source, settings: Fetch) -> list[str]:
    """Fill the cache, so that the name works offline, and copy the data to --dest if given."""
    name = settings.name
    if settings.source and source.is_on_hub:
        raise UsageError(
            f"A copy of {name} needs no fetching: give --benchmark {source.benchmark} and "
            "--data_dir. For a mirror of the hub, set HF_ENDPOINT."
        )
    data = local_copy(source, settings.source)
    if source.examples_split:
        local_copy(source._replace(split=source.examples_split))
    if settings.dest:
        data = _copy(data, settings.dest)
    return [f"{name} is in {data}.", f"Try: proctor run --config NAME --data_dir {name} --dry-run"]


def _copy(data: Path, destination: Path) -> Path:
    with naming(destination), filling(destination) as folder:
        for file in data.iterdir() if data.is_dir() else [data]:
            copy = shutil.copytree if file.is_dir() else shutil.copyfile
            copy(file, folder / file.name)
    return destination
