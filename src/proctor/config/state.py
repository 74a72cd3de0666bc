"""The folder for state that all the Proctor processes on one machine share."""

import os
import socket
from pathlib import Path

import platformdirs

from proctor.core.errors import ProctorError


def state_dir(part: str) -> Path:
    root = Path(os.environ.get("PROCTOR_STATE_DIR") or platformdirs.user_state_dir("proctor"))
    # Each host gets a folder, since machines that share a home directory have different clocks.
    folder = root.expanduser() / socket.gethostname() / part
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ProctorError(
            f"Cannot keep the shared ledger in {root}: {error.strerror}. "
            "Set PROCTOR_STATE_DIR to a folder that you can write."
        ) from None
    return folder
