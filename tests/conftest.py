import gc
import os
import signal
import socket
import sys
import tempfile
import zlib
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture import providers

from proctor.config.models import is_loopback
from tests.fake import Fake
from tests.support import KEY, Workspace

KEPT = ("PATH", "LANG", "TMPDIR", "PYTHONDONTWRITEBYTECODE", "PYTEST_CURRENT_TEST")

# Properties try the same examples in every run, keep no files, and do not mind a busy machine.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")
_hypothesis_home = tempfile.TemporaryDirectory()
set_hypothesis_home_dir(_hypothesis_home.name)
# Or it takes seconds to gather every imported module's literals, and the examples vary with those.
providers._get_local_constants = providers.Constants


@pytest.fixture(autouse=True, scope="module")
def frozen_heap():
    """Or the collector walks the SDKs' objects again and again."""
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees this machine's keys, endpoints or state, and none reaches past loopback."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        name = host.decode() if isinstance(host, bytes) else host
        assert is_loopback(f"//{name}"), f"a test tried to reach {name}"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setattr("proctor.config.benchmarks._registered", {})
    environment = {name: os.environ[name] for name in KEPT if name in os.environ} | {
        "HOME": str(tmp_path / "home"),
        "PROCTOR_STATE_DIR": str(tmp_path / "state"),
        "AWS_EC2_METADATA_DISABLED": "true",
        # No test may start a real agent. Those that need one install a stand-in.
        "CLAUDE_CLI_PATH": str(tmp_path / "no-claude"),
        "CODEX_CLI_PATH": str(tmp_path / "no-codex"),
        "FAKE_KEY": KEY,
    }
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    with mock.patch.dict(os.environ, environment, clear=True):
        yield


@pytest.fixture(autouse=True)
def no_leftovers(monkeypatch):
    """Forget a test's plug-ins and private paths, or each would slow all the tests after it."""
    folders = []
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr("proctor.config.plugins._folders", folders)
    monkeypatch.setattr("proctor.core.private._paths", set())
    yield
    for name, module in [*sys.modules.items()] if folders else ():
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if file.startswith(tuple(folders)):
            del sys.modules[name]


@pytest.fixture(autouse=True)
def quick_disk(monkeypatch):
    """A sync guards only against a power cut, and on a busy disk takes seconds.

    Its own tests replace this stand-in, and the soak syncs for real.
    """
    monkeypatch.setattr(os, "fsync", os.fstat)


@pytest.fixture
def fake():
    with Fake() as server:
        yield server


@pytest.fixture
def work(tmp_path, fake, capsys):
    workspace = Workspace(tmp_path / "work", fake, capsys)
    yield workspace
    workspace.close()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as slow each test in a browser, and all but one case of each test marked `grid`."""
    grids = {}
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("slow")
        if item.get_closest_marker("grid") and not item.get_closest_marker("slow"):
            grids.setdefault(item.nodeid.partition("[")[0], []).append(item)
    for name, cases in grids.items():
        # The case varies from test to test, so that a file's quick tests meet every format.
        del cases[zlib.crc32(name.encode()) % len(cases)]
        for case in cases:
            case.add_marker("slow")


def pytest_sessionstart():
    """A shell's background job ignores interrupts, and its tests would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
