"""A page keeps to its size however many tasks there are, and a report holds little of each."""

import tracemalloc
from pathlib import Path

import pytest
from playwright.sync_api import expect

from proctor.config.benchmarks import read_settings
from proctor.config.settings import Runs
from proctor.report.finder import Finder
from proctor.report.page import build
from tests.fake import Act
from tests.report import large
from tests.support import finish

TASKS = 400


@pytest.fixture
def questions(work):
    data = work.path / "questions.jsonl"
    large.write_questions(data, large.SEEDS)
    work.fake.plays(Act(large.REPLY))
    finish(work.fork("run", "--config", "fake", "--benchmark", "questions", "--data_dir", data))
    large.enlarge(work.out, data, TASKS)


def test_a_full_page_lists_every_task_and_holds_the_failures(work, questions, page, monkeypatch):
    monkeypatch.setattr(build, "PAGE_ROOM", 100_000)
    assert work.proctor("report", "submissions", "--html", "r.html").code == 0
    assert work.proctor("report", "submissions", "--html", "b.html", "--no-transcripts").code == 0
    assert Path("r.html").stat().st_size - Path("b.html").stat().st_size < 100_000
    address = Path("r.html").resolve().as_uri()
    page.goto(f"{address}#task=q000002")
    expect(page.locator("#attempts")).to_contain_text("Both days had the same sales")
    expect(page.locator("#count")).to_have_text("400 of 400 tasks")
    left_out = TASKS - page.locator(".pack").count()
    expect(page.locator("footer")).to_contain_text(f"The content of {left_out} tasks did not fit")
    page.goto(f"{address}#task=q000001")
    expect(page.locator("#attempts")).to_contain_text("no room for this task")
    expect(page.locator("#attempts")).to_contain_text("solved")


@pytest.mark.slow
def test_a_report_holds_under_a_kilobyte_of_each_result(questions):
    finder = Finder(read_settings(Runs, {"root": "submissions"}))
    tracemalloc.start()
    try:
        [board] = finder.find().boards
        held, _ = tracemalloc.get_traced_memory()
        board.entries[0].run.tasks.clear()
        freed = held - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 100 < freed / TASKS < 1000
