"""How many tasks and workspaces fit in this process's limit on open files."""

import sys

MAX_IN_FLIGHT = 1000
FILES_PER_TASK = 4
"""A claim, a slot, a log and a socket."""
FILES_PER_WORKSPACE = 4
SPARE_FILES = 200
"""Half are for idle sockets and files that are open briefly. The other half are for workspaces."""
WANTED_FILES = SPARE_FILES + MAX_IN_FLIGHT * (FILES_PER_TASK + FILES_PER_WORKSPACE)


def capacity() -> int:
    """Return how many tasks fit in the limit on open files."""
    fitting = (_open_files() - SPARE_FILES) // FILES_PER_TASK
    return max(min(fitting, MAX_IN_FLIGHT), 4)


def workspace_capacity() -> int:
    """Return how many workspaces' processes fit in the open files that the tasks leave."""
    left = _open_files() - capacity() * FILES_PER_TASK - SPARE_FILES // 2
    return max(left // FILES_PER_WORKSPACE, 1)


def _open_files() -> int:
    """Raise the limit on open files as far as is needed and allowed, and return it."""
    if sys.platform == "win32":
        return WANTED_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < 0:
        return WANTED_FILES
    if soft < WANTED_FILES:
        soft = WANTED_FILES if hard < 0 else min(WANTED_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return soft
