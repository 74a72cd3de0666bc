"""Says whether Proctor runs inside a user's program. Importing this loads nothing of a run."""

from concurrent.futures import Future
from contextvars import ContextVar

embedded: ContextVar[Future[None] | None] = ContextVar("embedded", default=None)
"""Set when Proctor runs inside a user's program, which keeps its own signal handlers.

Ctrl-C then ends in KeyboardInterrupt. Finishing this future also interrupts the runs.
"""
