"""A user's working directory, and the ways to run Proctor in it."""

import asyncio
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from proctor.commands.main import main
from proctor.judge.survey import NATIVE, trouble
from tests.fake import Act
from tests.forked import instead_of_exec

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = ROOT / "data/sample/tasks"
SHARED = ROOT.parent / "shared/data/arc"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not here")
APPS = ROOT / "data/sample/apps"
needs_sandbox = pytest.mark.skipif(all(map(trouble, NATIVE)), reason="no sandbox works here")

KEY = "dummy-key-for-the-loopback-provider"
PRICING = {"date": "2026-01-01", "input": 2.0, "cached_input": 0.5, "output": 10.0}
# The fake's usual usage at those prices: 600 fresh, 400 cached and 300 output tokens.
PRICE = 0.0044
WIRES = {
    "chat": {"provider": "openai"},
    "responses": {"provider": "openai", "api_type": "responses"},
    "messages": {"provider": "anthropic"},
    "gemini": {"provider": "gemini"},
}
every_wire = pytest.mark.parametrize("wire", WIRES)
plain_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@dataclass
class Result:
    code: int
    out: str
    err: str


class Workspace:
    def __init__(self, path, fake, capsys):
        self.path, self.fake, self._capsys = path, fake, capsys
        self.out = path / "submissions"
        self.models = {}
        self._processes = []
        self.model()
        self.providers()

    def model(self, name="fake", wire="chat", **entry):
        """Write a config that points at the fake. A key set to None is left out."""
        base = {"name": name, "model_name": "fake-1", "api_key_env": "FAKE_KEY", "max_tokens": 500}
        entry = base | WIRES[wire] | {"base_url": self.fake.url, "pricing": PRICING} | entry
        self.models[name] = {key: value for key, value in entry.items() if value is not None}
        draft = self.write("models.draft", yaml.safe_dump({"models": list(self.models.values())}))
        draft.replace(self.path / "models.yml")  # A process that is starting may be reading it.

    def providers(self, **defaults):
        quick = {"retry_backoff": 0.005, "circuit_breaker_recovery": 0.2, "poll_interval": 0.05}
        self.write("provider_config.yml", yaml.safe_dump({"defaults": quick | defaults}))

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def tasks(self, number, folder="tasks", pairs=1):
        """Write tasks that all differ, each solved by mirroring."""
        for n in range(number):
            rows = [[*map(int, f"{n:04}"), pair] for pair in range(pairs + 1)]
            train, *test = [{"input": [row], "output": [row[::-1]]} for row in rows]
            self.write(f"{folder}/t{n:03}.json", {"train": [train], "test": test})
        return self.path / folder

    def proctor(self, *arguments):
        try:
            code = main([*map(str, arguments)])
        except SystemExit as exit:
            code = exit.code
        return Result(code, *self._capsys.readouterr())

    def run(self, *arguments, config="fake"):
        return self.proctor("run", "--config", config, *arguments)

    def score(self, *arguments):
        """What results.json holds, and what was printed as `printed`."""
        result = self.proctor(
            "score", "--submission_dir", self.out, "--results_dir", "r", *arguments
        )
        assert (self.path / "r/results.json").exists(), result.err
        figures = json.loads((self.path / "r/results.json").read_text())
        (self.path / "r/results.json").unlink()
        return figures | {"printed": result}

    def fork(self, *arguments, program=("-m", "proctor"), **options):
        """Like `spawn`, seconds sooner: the process has this one's imports and monkeypatches."""
        options |= instead_of_exec([*map(str, (*program, *arguments))])
        return self.spawn(*arguments, program=program, **options)

    def spawn(self, *arguments, program=("-m", "proctor"), **options):
        """A new interpreter, for a test of how Proctor starts or ends. Otherwise, see `fork`."""
        process = subprocess.Popen(
            [sys.executable, *map(str, (*program, *arguments))],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )
        self._processes.append(process)
        return process

    def submission(self, task_id):
        return json.loads((self.out / f"{task_id}.json").read_text())

    def attempts(self, folder=None):
        """Every attempt in every submission file, nulls included."""
        files = sorted((folder or self.out).glob("*.json"))
        return [a for file in files for pair in json.loads(file.read_text()) for a in pair.values()]

    def log(self, task_id, config="fake"):
        lines = (self.path / f"logs/{config}/{task_id}.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def close(self):
        for process in self._processes:
            if process.returncode is None:
                process.kill()
                process.wait()
            process.stdout.close()


def coded(source):
    return Act(text=f"Here it is.\n\n```python\n{source}\n```")


def finish(process):
    out, _ = process.communicate(timeout=120)
    assert "Traceback" not in out, out
    return Result(process.returncode, out, "")


async def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        await asyncio.sleep(0.02)
