"""What works without Harbor: finding and fetching its tasks."""

import shutil

import pytest

from proctor.benchmarks.harbor.tasks import read_tasks
from proctor.core.errors import ProctorError
from tests.benchmarks.harbor.support import SAMPLES, publish_terminal_bench


def test_a_task_is_known_by_all_its_files_and_not_by_its_place(tmp_path):
    copy = shutil.copytree(SAMPLES, tmp_path / "copy")
    (copy / "mend-the-greeting/tests/test.sh").write_text("exit")
    pairs = zip(read_tasks(SAMPLES), read_tasks(copy), strict=True)
    assert [old.digest == new.digest for old, new in pairs] == [True, False]


def test_terminal_bench_is_fetched_whole_and_at_its_commit_or_not_at_all(work, monkeypatch):
    archive = publish_terminal_bench(work, monkeypatch, SAMPLES)
    work.write("cut.tar.gz", archive.read_bytes()[:300])
    shutil.make_archive("other", "gztar", SAMPLES)
    fetch = ("data", "fetch", "terminal-bench")
    assert "damaged" in work.proctor(*fetch, "--source", "cut.tar.gz").err
    assert "pinned commit" in work.proctor(*fetch, "--source", "other.tar.gz").err
    assert work.proctor(*fetch, "--dest", "copy").code == 0
    copied = [task.digest for task in read_tasks(work.path / "copy")]
    assert copied == [task.digest for task in read_tasks(SAMPLES)]


def test_a_tasks_config_file_stands_for_its_folder():
    assert [task.id for task in read_tasks(SAMPLES / "add-up-orders/task.toml")] == [
        "add-up-orders"
    ]


def test_a_task_that_lacks_its_config_is_not_left_out_of_the_score(tmp_path):
    copy = shutil.copytree(SAMPLES, tmp_path / "copy")
    (copy / "add-up-orders/task.toml").rename(copy / "add-up-orders/tasks.toml")
    with pytest.raises(ProctorError, match=r"add-up-orders has no task\.toml"):
        list(read_tasks(copy))
