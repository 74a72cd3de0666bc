"""Seeded damage to each kind of file ends in a result or a short error, never in a traceback."""

import copy
import json
import random
import shutil

import pytest
import yaml

from proctor.benchmarks.apps.dataset import open_dataset
from proctor.benchmarks.coding.predictions import read_predictions
from proctor.config.benchmarks import make_experiment
from proctor.core.errors import ProctorError
from tests.support import APPS, ROOT, SAMPLES

pytestmark = pytest.mark.grid

ROUNDS = 20
ODD = [None, True, -1, 0, 1.5, 1e308, 10**30, float("nan"), "", "x", "\x1b[2J\0", "\ud800", "1"]
ODD += [[], {}, [[]], [None], {"x": None}]


def with_odd_value(value, dice):
    """One part is replaced or removed, near the top as often as far down."""
    if not (isinstance(value, list | dict) and value) or dice.random() < 0.1:
        return dice.choice(ODD)
    value = copy.copy(value)
    key = dice.choice([*value] if isinstance(value, dict) else range(len(value)))
    if dice.random() < 0.1:
        del value[key]
    else:
        value[key] = with_odd_value(value[key], dice)
    return value


def damaged(name, data, dice):
    if dice.random() < 0.25 or not name.endswith((".json", ".jsonl", ".yml")):
        at = dice.randrange(len(data))
        return data[:at] + dice.randbytes(dice.randrange(3)) + data[at + dice.choice([0, 1, 999]) :]
    if name.endswith(".jsonl"):
        rows = [*map(json.loads, data.splitlines())]
        at = dice.randrange(len(rows))
        rows[at] = with_odd_value(rows[at], dice)
        return "\n".join(map(json.dumps, rows)).encode()
    load, dump = (yaml.safe_load, yaml.dump) if name.endswith(".yml") else (json.loads, json.dumps)
    return dump(with_odd_value(load(data), dice)).encode()


def survives(work, name, *commands):
    path, dice = work.path / name, random.Random(name)
    whole, refused = path.read_bytes(), 0
    for command in commands:
        assert (result := work.proctor(*command)).code == 0, result.err
    for _ in range(ROUNDS):
        path.write_bytes(damaged(name, whole, dice))
        for command in commands:
            result = work.proctor(*command)
            assert "\x1b" not in result.out + result.err
            assert "Traceback" not in result.out + result.err
            assert all(len(line) < 600 for line in result.err.splitlines()), result.err
            refused += result.code != 0
    return refused


ARC = ("run", "--config", "fake", "--data_dir", "tasks", "--task_list_file", "ids.txt")
AFRESH = ("--no-resume", "--overwrite_submission")
REPLAY = {"name": "fake", "model_name": "m", "provider": "replay", "file": "replies.jsonl"}


@pytest.fixture
def arc(work):
    work.write("tasks/mirror.json", (SAMPLES / "mirror.json").read_text())
    work.write("ids.txt", "mirror\n")
    work.write(".env", "# Keys\nexport A='b c'\nD=${A}\n")
    work.providers(rate=100, period=1, errors=[{"status": 400, "means": "too_long"}])
    return work


@pytest.mark.parametrize(
    "name", ["models.yml", "provider_config.yml", ".env", "ids.txt", "tasks/mirror.json"]
)
def test_what_a_run_is_given(arc, name):
    assert survives(arc, name, (*ARC, "--dry-run"))


@pytest.mark.parametrize("name", ["submissions/mirror.json", "submissions/.proctor/manifest.json"])
def test_what_a_run_stored(arc, name):
    arc.proctor(*ARC)
    readers = [("score", "--submission_dir", "submissions"), ("show", "submissions")]
    assert survives(arc, name, *readers, ("report", "--html", "r.html"), (*ARC, "--dry-run"))


@pytest.mark.parametrize("pattern", ["record/*.jsonl", "index.jsonl"])
def test_the_record_and_its_index(arc, pattern):
    arc.proctor(*ARC)
    (path,) = (arc.out / ".proctor").glob(pattern)
    path = path.rename(path.with_stem("index"))  # The name is the seed.
    readers = [("score", "--submission_dir", "submissions"), ("show", "submissions")]
    commands = [*readers, ("report", "--html", "r.html"), (*ARC, "--dry-run")]
    survives(arc, str(path.relative_to(arc.path)), *commands)


def test_a_log(arc):
    arc.proctor(*ARC)
    assert not survives(arc, "logs/fake/mirror.jsonl", ("logs",))


def test_kaggles_file(arc):
    arc.proctor(*ARC)
    arc.proctor("export", "submissions", "--output", "kaggle.json")
    assert survives(arc, "kaggle.json", ("score", "--submission_dir", "kaggle.json", *ARC[3:5]))


def test_replies_to_replay(arc):
    arc.write("replies.jsonl", {"task_id": "mirror", "text": "[[1]]", "usage": {"input_tokens": 1}})
    arc.write("models.yml", {"models": [REPLAY]})
    assert survives(arc, "replies.jsonl", (*ARC, "--num_attempts", 1, *AFRESH))


def refusals(path, read):
    """For files whose commands would start a sandbox."""
    whole, dice = path.read_bytes(), random.Random(path.name)
    read()
    for _ in range(4 * ROUNDS):
        path.write_bytes(damaged(path.name, whole, dice))
        try:
            read()
        except ProctorError as error:
            yield str(error)


@pytest.mark.parametrize("name", ["input_output.json", "metadata.json", "solutions.json"])
def test_an_apps_problem(tmp_path, name):
    shutil.copytree(APPS / "0002", tmp_path / "apps/0002")

    def read():
        dataset = open_dataset(tmp_path / "apps")
        return dataset.load("0002"), dataset.difficulty("0002"), dataset.solutions("0002")

    said = list(refusals(tmp_path / "apps/0002" / name, read))
    assert said and all("0002" in message for message in said)


def test_predictions(work):
    tests = {"inputs": ["1"], "outputs": ["1"]}
    rows = [{"problem_id": 2, "pred": ["print(1)"]}, {"test_cases": tests, "code": "print(1)"}]
    path = work.write("p.json", rows)
    said = list(refusals(path, lambda: read_predictions(path)))
    assert said and all("p.json" in message for message in said)


@pytest.mark.parametrize(
    "name", ["data.json", "performance.csv", "relative_results.csv", "standings_scores.csv"]
)
def test_an_ale_problem(tmp_path, name):
    shutil.copytree(ROOT / "data/sample/ale/soundings", tmp_path / "ale/soundings")

    def read():
        dataset = make_experiment(None, {}, tmp_path / "ale").benchmark.open(tmp_path / "ale")
        return dataset.load("soundings").answer.standings

    said = list(refusals(tmp_path / "ale/soundings" / name, read))
    assert said and all("soundings" in message for message in said)
