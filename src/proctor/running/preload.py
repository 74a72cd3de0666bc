"""Imported last by the fork server, so that its children share what it has loaded."""

import contextlib
import gc
import importlib
import pkgutil
import sys

from proctor.config import registry
from proctor.core.replies import as_messages
from proctor.running import child  # noqa: F401

# The HTTP stack imports these on a first request, which would be once in every child.
LAZY = {
    "httpx2": ("anyio._backends._asyncio", "encodings.idna"),
    "openai": ("openai.lib._client_auth",),
    "anthropic": ("anthropic.lib._client_auth",),
}

for package in LAZY.keys() & sys.modules.keys():
    for module in LAZY[package]:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)

pkgutil.resolve_name(next(iter(registry.benchmarks().values())).benchmark)  # The usual benchmark.

# This builds its validator on first use, which would also happen once in every child.
as_messages([{"role": "user", "content": ""}])

# The collector writes to every object that it visits, which would copy the shared pages.
gc.freeze()
