"""Keeps a local copy of each named dataset, which is downloaded on first use."""

import gzip
import hashlib
import zlib
from pathlib import Path, PurePosixPath

from filelock import FileLock

from proctor.config.registry import Source
from proctor.core.errors import ProctorError
from proctor.core.files import MB
from proctor.datasets import archives
from proctor.datasets.download import announce, download, filling
from proctor.datasets.hub import cache_folder, hub_dataset

MAX_BYTES = 200 * MB
"""The limit on a file that is not from the hub."""
CURE = "`proctor data fetch NAME --source`"


def local_copy(source: Source, mirror: str | None = None) -> Path:
    """Return a dataset's file or folder. `mirror` is another place to download it from."""
    if source.is_on_hub:
        return hub_dataset(
            source.place, revision=source.revision, path=source.path, split=source.split
        )
    file = cache_folder() / "files" / source.revision / PurePosixPath(source.place).name
    if source.is_archive:
        file = file.with_name("tree")
    if not file.exists():
        file.parents[1].mkdir(parents=True, exist_ok=True)
        with FileLock(file.parents[1] / "lock"):
            if not file.exists():  # Another process may have fetched it meanwhile.
                _download_checked(mirror or source.place, file, source)
    return file


def _download_checked(address: str, file: Path, source: Source) -> None:
    announce(address)
    with filling(file.parent) as folder:
        arrived = folder / file.name
        if source.is_archive:
            archives.unpack(address, source.revision, arrived, CURE)
            return
        with arrived.open("wb") as stream:
            download(address, stream, MAX_BYTES, CURE)
        if _sha256(arrived) != source.revision:
            raise ProctorError(
                f"{address} is not the pinned file, whose SHA-256 is {source.revision}. "
                "To run another version, give its path to --data_dir."
            )


def _sha256(file: Path) -> str | None:
    """Hash a file's content once it is unzipped, since zipping it again changes its bytes."""
    try:
        with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
            return hashlib.sha256(stream.read(MAX_BYTES)).hexdigest()
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return None
