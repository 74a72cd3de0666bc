"""Runs math-verify. This file is sent to the sandbox, and Proctor never imports it."""

import contextlib
import functools
import gc
import json
import logging
import os
import resource
import signal
import socket
from typing import TextIO
from unittest import mock

MOST_GROWTH = 4
"""A child that has grown so many times is replaced, so that each answer has the same room."""


def load(antlr_version: str) -> None:
    """Import math-verify, whose parser looks up a version in files that the sandbox hides."""
    logging.disable()
    with mock.patch("importlib.metadata.version", return_value=antlr_version):
        import math_verify  # noqa: F401
    gc.freeze()  # Or the child's collector would copy the whole heap.


def is_equal(given: str, expected: str) -> bool:
    """Compare two answers. math-verify's own timeouts are off, since they use the wall clock."""
    from math_verify import LatexExtractionConfig, parse, verify

    def parsed(answer: str) -> object:
        box = "\\boxed{" + answer.strip("$") + "}"
        return parse(box, [LatexExtractionConfig(boxed_match_priority=0)], parsing_timeout=None)

    return bool(verify(parsed(expected), parsed(given), timeout_seconds=None))


def verdict(given: str, expected: str, seconds: int, memory: int) -> str:
    """Return `equal`, `different` or `slow`. A child compares, so that the kernel can stop it."""
    child, channel = _child(memory)
    print(json.dumps([given, expected, seconds]), file=channel, flush=True)
    found, is_last = json.loads(channel.readline() or '["slow", true]')
    if is_last:
        _child.cache_clear()
        channel.close()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if found == "slow" and status != -signal.SIGPROF:
            raise RuntimeError(f"math-verify ended with status {status}.")
    return str(found)


@functools.cache
def _child(memory: int) -> tuple[int, TextIO]:
    """Start a child. It serves many comparisons, since the parser gets quicker as it is used."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if child := os.fork():
            return child, ours.makefile("rw")
        channel = theirs.makefile("rw")
    with contextlib.suppress(ValueError):  # macOS has no such limit.
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    _serve(channel)
    os._exit(0)


def _serve(channel: TextIO) -> None:
    from sympy.core import cache, random

    first_size = _peak_memory()
    while line := channel.readline():
        given, expected, seconds = json.loads(line)
        # No verdict may depend on the answers that came before.
        cache.clear_cache()
        random.seed(0)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        found = "equal" if is_equal(given, expected) else "different"
        signal.setitimer(signal.ITIMER_PROF, 0)
        is_last = _peak_memory() > MOST_GROWTH * first_size
        print(json.dumps([found, is_last]), file=channel, flush=True)


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
