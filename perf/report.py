"""How long a report of 20 runs of 400 tasks takes to write, and its page to open."""

import json
import random
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from perf.bench import Bench
from tests.report.browser import chromium

RUNS, TASKS = 20, 400
TURNS = 1000
READ_ALL = (
    "import json, pathlib\nfor f in pathlib.Path('runs').rglob('*.json'): json.load(f.open())"
)
VIEWS = {"": "#grid a", "#task=0399": "#attempts .picture", "#with=wrong": "[data-picked]"}
WORDS = "the a each row column shape colour moves fills mirrors so then wait perhaps left 3 8 red"


def write_runs(root: Path, data: Path, runs: int = RUNS) -> None:
    """Made-up runs in the ARC Prize harness's layout, with 10 kB of reasoning an attempt."""
    dice = random.Random(0)
    tasks = {file.name: json.loads(file.read_text()) for file in sorted(data.glob("*.json"))}
    hardness = {name: dice.random() for name in tasks}
    prose = " ".join(dice.choices(WORDS.split(), k=1_000_000))

    def attempt(name: str, pair: dict[str, Any], skill: float, price: float) -> dict[str, Any]:
        answer = [list(row) for row in pair["output"]]
        for _ in range(6 * (skill + dice.gauss(0, 0.1) < hardness[name])):
            dice.choice(answer)[dice.randrange(len(answer[0]))] = dice.randrange(10)
        said = {"user": json.dumps(tasks[name]["train"]), "assistant": json.dumps(answer)}
        start = dice.randrange(len(prose) - 10_000)
        metadata = {
            "choices": [{"message": {"role": r, "content": text}} for r, text in said.items()],
            "reasoning_content": prose[start : start + 10_000],
            "usage": {"prompt_tokens": 3000, "completion_tokens": 3000, "total_tokens": 6000},
            "cost": {"total_cost": price},
        }
        return {"answer": answer if dice.random() > 0.05 else [], "metadata": metadata}

    for run in range(runs):
        skill = dice.random() * 0.8
        price = 10 ** (skill * 3 - 3 + dice.random())
        (folder := root / f"made-up-model-{run:02}").mkdir(parents=True)
        for name, task in tasks.items():
            pairs = [
                {f"attempt_{n}": attempt(name, pair, skill, price) for n in (1, 2)}
                for pair in task["test"]
            ]
            (folder / name).write_text(json.dumps(pairs))


def opening(browser: Any, address: str, ready: str) -> tuple[float, float]:
    """Seconds by the clock and of the tab's CPU until `ready` shows, as medians of three."""
    clock, cpu = [], []
    for _ in range(3):
        page = browser.new_page()
        (tools := page.context.new_cdp_session(page)).send("Performance.enable")
        started = time.monotonic()
        page.goto(address)
        page.wait_for_selector(ready)
        page.evaluate("new Promise(requestAnimationFrame)")
        clock.append(time.monotonic() - started)
        metrics = tools.send("Performance.getMetrics")["metrics"]
        cpu += [metric["value"] for metric in metrics if metric["name"] == "ProcessTime"]
        page.close()
    return median(clock), median(cpu)


def write_loop(root: Path) -> None:
    """Write a run whose one task is a tool loop, with about 1 kB of text a turn."""
    dice = random.Random(0)
    now = "2026-01-01T00:00:00Z"
    calls = {}
    steps = {}
    for turn in range(1, TURNS + 1):
        name = f"sample/1/loop/turn/{turn}"
        reasoning, output = (" ".join(dice.choices(WORDS.split(), k=n)) for n in (150, 60))
        request = {"id": str(turn), "name": "shell", "arguments": f'{{"command": "cat {turn}"}}'}
        reply = {"text": "", "reasoning": reasoning, "tool_requests": [request]}
        calls[name] = {"reply": reply | {"request_id": name, "started": now, "ended": now}}
        steps[f"{name}/tool/1"] = {"content": output}
    submission = {"task_id": "t", "calls": calls, "steps": steps, "results": {"sample/1": "4"}}
    (root / "loop/.proctor").mkdir(parents=True)
    method = {"benchmark": "questions"}
    spec = {"benchmark": "questions", "config": "loop", "settings": {}, "method": method}
    manifest = {"proctor_version": "0", "spec": spec, "dataset_path": str(root / "loop.jsonl")}
    (root / "loop/.proctor/manifest.json").write_text(json.dumps(manifest))
    (root / "loop/t.json").write_text(json.dumps(submission))
    (root / "loop.jsonl").write_text('{"id": "t", "question": "Two and two?", "answer": "4"}')


def time_transcript(bench: Bench, browser: Any) -> None:
    write_loop(bench.path)
    bench.python("-m", "proctor", "report", "loop", "--html", "loop.html")
    address = f"{(bench.path / 'loop.html').as_uri()}#task=t&turn={TURNS}"
    clock, cpu = opening(browser, address, ".turn.current")
    print(f"the last of {TURNS:,} turns opens in {clock:.2f} s, with {cpu:.2f} s of CPU")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), None)
        command = ("-m", "proctor", "report", "runs", "--datasets", bench.dataset("set", TASKS))
        write_runs(bench.path / "runs", bench.path / "set")
        for name, flags in (("table", ()), ("table and page", ("--html", "page.html"))):
            rounds = [
                (bench.python(*command, *flags), bench.python("-c", READ_ALL)) for _ in range(5)
            ]
            seconds = median(ours.cpu_seconds for ours, _ in rounds)
            ratio = median(ours.cpu_seconds / reading.cpu_seconds for ours, reading in rounds)
            print(f"{name}: {seconds:.1f} s of CPU, {ratio:.1f} times parsing the files")
        bench.python(*command, "--html", "bare.html", "--no-transcripts")
        page, bare = bench.path / "page.html", bench.path / "bare.html"
        print(f"page: {page.stat().st_size / 1e6:.1f} MB")
        with chromium() as browser:
            time_transcript(bench, browser)
            _, baseline = opening(browser, bare.as_uri(), "#grid a")
            for place, ready in VIEWS.items():
                clock, cpu = opening(browser, page.as_uri() + place, ready)
                print(
                    f"{page.name}{place} opens in {clock:.2f} s, with {cpu:.2f} s of CPU, ", end=""
                )
                print(f"{cpu / baseline:.1f} times that of the page without details")


if __name__ == "__main__":
    main()
