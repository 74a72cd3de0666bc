import os

import pytest

from tests.benchmarks.harbor.support import IS_REQUIRED, podman_with_image
from tests.engine.test_attempt_containers import delete_all
from tests.judge.images import Unavailable


@pytest.fixture(scope="package")
def store():
    try:
        with podman_with_image() as podman:
            yield podman
    except Unavailable as reason:
        if IS_REQUIRED:
            raise
        pytest.skip(str(reason))


@pytest.fixture
def podman(store, monkeypatch):
    """Podman as the only engine. No test may leave a container."""
    from proctor.benchmarks.harbor.library.compose import engine_for

    engine_for.cache_clear()
    monkeypatch.setenv("PATH", str(store.bin), prepend=os.pathsep)
    monkeypatch.setenv("CONTAINERS_CONF", str(store.config))
    monkeypatch.setattr("proctor.judge.lasting.engine.ENGINES", {"podman": "apt install podman"})
    yield store
    left = store.containers()
    delete_all(store)
    assert not left


@pytest.fixture
def cloud(podman, monkeypatch, work):
    """The flags that send trials to the stand-in cloud."""
    monkeypatch.setenv("CLOUD_KEY", "opens-the-cloud")
    monkeypatch.setenv("CLOUD_FAULT", str(work.path / "fault"))
    monkeypatch.setattr("proctor.benchmarks.harbor.library.remote.WAITS", (0, 0))
    name = "tests.benchmarks.harbor.stand_ins:Cloud"
    return "--environment", name, "--environment-option", "region=north"
