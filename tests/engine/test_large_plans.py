"""A run of many new tasks starts after the replay of a sample, unless its bound is needed."""

import json
from pathlib import Path

import pytest

from proctor.running import survey
from proctor.running.estimate import Estimate
from tests.report import large

TASKS = 30
SAMPLE = 4
NOTE = "goes by a sample"


@pytest.fixture
def plan(work, monkeypatch):
    """Return what a command printed, its estimate, and how many tasks it replayed for that."""
    monkeypatch.setattr(survey, "MOST_EXPLORED", 10)
    monkeypatch.setattr(survey, "EXPLORED", SAMPLE)
    large.write_questions(work.path / "q.jsonl", TASKS)
    estimated = []
    add_task = Estimate.add_task

    def counting(self, replay, configs):
        estimated.append(replay.session.task.id)
        return add_task(self, replay, configs)

    monkeypatch.setattr(Estimate, "add_task", counting)

    def run(*flags):
        estimated.clear()
        data = ("--benchmark", "questions", "--data_dir", "q.jsonl")
        result = work.run(*data, "--json", "ended.json", *flags)
        [ended] = json.loads(Path("ended.json").read_text())["runs"]
        return result.out, ended["estimate"], len(estimated)

    return run


def test_a_sample_stands_for_tasks_that_are_alike(work, plan):
    printed, exact, replayed = plan("--dry-run")
    assert (replayed, NOTE in printed) == (TASKS, False)
    printed, sampled, replayed = plan()
    assert replayed <= SAMPLE + 1
    assert NOTE in printed
    assert sampled == pytest.approx(exact | {"sampled": True})
    assert len(work.fake.requests) == TASKS


def test_a_cost_limit_is_checked_against_every_task(plan):
    printed, _, replayed = plan("--cost-limit", 1000)
    assert (replayed, NOTE in printed) == (TASKS, False)


def test_a_sample_stands_only_for_the_tasks_that_this_run_takes(work, plan):
    _, estimate, _ = plan("--max-tasks-per-run", 20)
    assert estimate["requests"] == len(work.fake.requests) == 20
