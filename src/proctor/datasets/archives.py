"""Unpacks a git repository's .tar.gz, for a dataset that is a tree of files."""

import tarfile
import tempfile
import zlib
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.core.files import MB
from proctor.datasets.download import download

MAX_BYTES = 2000 * MB


def unpack(address: str, commit: str, folder: Path, flag: str) -> None:
    """Download the archive of a commit, and put what is in its top folder into `folder`."""
    with tempfile.TemporaryFile() as packed:
        download(address, packed, MAX_BYTES, flag)
        packed.seek(0)
        try:
            with tarfile.open(fileobj=packed) as archive:
                if sum(member.size for member in archive) > MAX_BYTES:
                    raise ProctorError(f"{address} unpacks to over {MAX_BYTES // MB} MB.")
                if archive.pax_headers.get("comment") != commit:  # `git archive` writes it there.
                    raise ProctorError(
                        f"{address} is not an archive of the pinned commit, {commit}. "
                        "To run another version, give its folder to --data_dir."
                    )
                archive.extractall(folder, filter=_below_top_folder)
        except (tarfile.TarError, EOFError, zlib.error):
            raise ProctorError(f"{address} is damaged or is no .tar.gz. Fetch it again.") from None


def _below_top_folder(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    name = member.name.partition("/")[2]
    if not name:
        return None
    return tarfile.data_filter(member.replace(name=name), folder)
