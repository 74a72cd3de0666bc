"""Keeps the garbage collector out of a run's way. A task leaves it next to nothing to collect."""

import contextlib
import gc
from collections.abc import Generator

RARELY = 100_000
"""New objects between two passes of the garbage collector."""


@contextlib.contextmanager
def collecting_rarely() -> Generator[None]:
    """Spare a large run the garbage collector's many passes over its dataset and the SDKs."""
    threshold, *older = gc.get_threshold()
    if not 0 < threshold < RARELY:  # It is off, or another call has seen to it.
        yield
        return
    gc.set_threshold(RARELY, *older)
    try:
        yield
    finally:
        gc.set_threshold(threshold, *older)


@contextlib.contextmanager
def frozen() -> Generator[None]:
    """Keep the garbage collector from walking the modules and the dataset while requests wait."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
