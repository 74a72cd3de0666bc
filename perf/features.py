"""Each feature at two sizes, by command and by Python API, as a ratio to the bare work it needs.

It needs ../shared/data. The provider answers at once, with a model's real replies to MMLU-Pro.
"""

import argparse
import contextlib
import functools
import itertools
import json
import os
import random
import sys
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest import mock

from perf.bench import Bench, Measured, bench
from proctor.benchmarks.questions import verifier
from proctor.core.files import Json, read_json_lines
from proctor.judge.lasting.engine import ULIMITS
from tests.fake import Act
from tests.fake.provider import UNCUT
from tests.judge.images import Unavailable, private_podman

DATA = Path(__file__).resolve().parents[2] / "shared/data"
EXAMPLES = Path(__file__).resolve().parents[1] / "docs/examples"
IMAGE = "localhost/proctor-perf"
COLUMNS = ("question_id", "question", "options", "answer", "category")
KEY_LENGTH = 60
"""Questions that begin with the same so many characters get the same reply."""
FORMULAS = (
    (r"\frac{{{a}}}{{{b}}}", "{a}/{b}"),
    (r"{a}\sqrt{{{b}}}", r"\sqrt{{{b}}} \cdot {a}"),
    (r"\frac{{{a}\pi}}{{{b}}}", r"\dfrac{{{a}}}{{{b}}}\pi"),
    ("x^2 + {a}x + {b}", "{b} + x(x + {a})"),
    ("(-{a}, {b}]", r"\left(-{a}, {b}\right]"),
)
"""Two ways to write each of some answers."""
PARSE = """
import json, pathlib, sys
for folder in sys.argv[1:]:
    for file in pathlib.Path(folder).rglob("record/*.jsonl"):
        [json.loads(line) for line in file.open()]
"""
START = """
import subprocess, sys
for _ in range(int(sys.argv[1])):
    subprocess.run(sys.argv[2:], check=True)
"""
COMPARE_MATH = """
import json, logging, runpy, sys
logging.disable()
is_equal = runpy.run_path(sys.argv[1])["is_equal"]
for row in map(json.loads, open("tasks.jsonl")):
    is_equal(row["given"], row["answer"])
"""
REWARD = """
import json
from proctor.reward import partial_code_reward
rows = [json.loads(line) for line in open("programs.jsonl")]
replies = [f"```python\\n{row['pred']}\\n```" for row in rows]
partial_code_reward(replies, test_cases=[row["test_cases"] for row in rows])
"""

_numbers = itertools.count()


@dataclass
class Case:
    """A feature at one size, ready to be measured."""

    baseline: Callable[[], Measured]
    command: Callable[[], Measured]
    api: Callable[[], Measured]
    during: AbstractContextManager[None] = field(default_factory=contextlib.nullcontext)


@dataclass
class Feature:
    prepare: Callable[[Bench, int], Case]
    unit: str
    sizes: tuple[int, int]
    baseline: str


def new_folder() -> str:
    return f"runs/{next(_numbers)}"


def command(b: Bench, name: str, *places: str, **options: Any) -> Measured:
    flags = [word for key, value in options.items() for word in (f"--{key}", str(value))]
    return b.python("-m", "proctor", name, *places, *flags)


def api(b: Bench, call: str, **options: Any) -> Measured:
    """Make a call, in which `{}` stands for the options."""
    return b.python("-c", "import proctor; proctor." + call.format(f"**{options!r}"))


def run_options(**options: Any) -> Json:
    return {
        "config": "c0",
        "data_dir": "tasks.jsonl",
        "save_submission_dir": new_folder(),
    } | options


def run_case(b: Bench, baseline: Callable[[], Measured], **options: Any) -> Case:
    return Case(
        baseline,
        lambda: command(b, "run", **run_options(**options)),
        lambda: api(b, "run({}).score()", **run_options(**options)),
    )


def write_rows(path: Path, rows: Iterable[Json]) -> str:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path.name


@functools.cache
def mmlu_pro() -> list[Json]:
    with zipfile.ZipFile(next((DATA / "mmlu-pro").glob("*.zip"))) as files:
        [name] = [n for n in files.namelist() if n.endswith(".json") and "__MACOSX" not in n]
        rows: list[Json] = json.loads(files.read(name))
    random.Random(0).shuffle(rows)
    return rows


def questions(number: int) -> Iterator[Json]:
    for row in itertools.islice(itertools.cycle(mmlu_pro()), number):
        yield {column: row[column] for column in COLUMNS}


def serve(b: Bench, special: Callable[[Any], Act | None] = lambda _: None) -> None:
    """Answer with what `special` gives, or else with the question's real reply."""
    replies = {row["question"].strip()[:KEY_LENGTH]: row["model_outputs"] for row in mmlu_pro()}

    def answer(seen: Any) -> Act:
        b.fake.requests.clear()
        text = replies.get(seen.prompt[:KEY_LENGTH], "The answer is (A).")
        return special(seen) or Act(text, reasoning=None, usage=UNCUT)

    b.fake.script = answer


def serve_tool(b: Bench, name: str, arguments: Json, calls: int) -> None:
    def call(seen: Any) -> Act | None:
        if seen.body.get("tools") and len(seen.body["messages"]) < 2 * calls:
            return Act("", reasoning=None, tools=[(name, arguments)], usage=UNCUT)
        return None

    serve(b, call)


def plain_run(b: Bench, requests: int) -> Callable[[], Measured]:
    table = write_rows(b.path / "plain.jsonl", questions(requests))
    return lambda: command(b, "run", **run_options(data_dir=table))


def starting(b: Bench, times: int, *program: str) -> Callable[[], Measured]:
    program = program or (sys.executable, "-I", "-S", "-c", "pass")
    return lambda: b.python("-c", START, str(times), *program)


def finished_run(b: Bench, **options: Any) -> str:
    folder = new_folder()
    command(b, "run", **run_options(save_submission_dir=folder, **options))
    return folder


def suite(b: Bench, size: int) -> Case:
    """MMLU-Pro's subjects as 14 datasets, up to the card."""
    rows = list(questions(size))
    entries = []
    for subject in sorted({row["category"] for row in rows}):
        own = (row for row in rows if row["category"] == subject)
        table = write_rows(b.path / f"{subject.split()[0]}.jsonl", own)
        entries.append({"dataset": table, "benchmark": "mmlu-pro", "shots": 0})
    (b.path / "suite.yml").write_text(json.dumps(entries))
    options = {"configs": "c0", "suite": "suite.yml"}
    return Case(
        plain_run(b, size),
        lambda: command(b, "run", **options, save_submission_root=new_folder()),
        lambda: api(b, "run_matrix({}).card", **options, save_submission_root=new_folder()),
    )


def grader(b: Bench, size: int) -> Case:
    rows = ({"question": row["question"], "answer": row["options"][0]} for row in questions(size))
    write_rows(b.path / "tasks.jsonl", (row for row in rows if row["answer"].strip()))
    mark = Act('{"reasons": "It says what the key says.", "correct": true}', usage=UNCUT)
    serve(b, lambda seen: mark if "response_format" in seen.body else None)
    return run_case(b, plain_run(b, 2 * size), match="grader", role="grader=c1")


def math(b: Bench, size: int) -> Case:
    """No reply is written as its answer is, and a third of them are wrong."""
    chance = random.Random(0)
    rows = []
    for number in range(size):
        expected, given = chance.choice(FORMULAS)
        first, second = chance.sample(range(2, 100), 2)
        row = {"question": f"{number}.", "answer": expected.format(a=first, b=second)}
        rows.append(row | {"given": given.format(a=first + (number % 3 == 0), b=second)})
    write_rows(b.path / "tasks.jsonl", rows)
    boxes = [Act(f"So it is \\boxed{{{row['given']}}}.", usage=UNCUT) for row in rows]
    serve(b, lambda seen: boxes[int(seen.prompt.partition(".")[0])])
    return run_case(b, lambda: b.python("-c", COMPARE_MATH, verifier.__file__), match="math")


def votes(b: Bench, size: int) -> Case:
    """So many votes on each of ten questions."""
    write_rows(b.path / "tasks.jsonl", questions(10))
    return run_case(b, plain_run(b, 10 * size), strategy="vote", votes=size)


def tool_loop(b: Bench, size: int) -> Case:
    """Four loops. Each turn sends the earlier ones, so the bytes grow with the turns' square."""
    source = (EXAMPLES / "warehouse.py").read_text()
    (b.path / "turns.py").write_text(source.replace("[in_stock], 5", f"[in_stock], {size}"))
    row = {"question": "How many nuts?", "stock": {"nuts": 85}, "answer": 85}
    write_rows(b.path / "tasks.jsonl", (row | {"id": f"t{n}"} for n in range(4)))
    serve_tool(b, "in_stock", {"item": "nuts"}, size - 1)
    return run_case(b, plain_run(b, 4 * size), benchmark="turns.py")


def python_tool(b: Bench, size: int) -> Case:
    """Each task calls the tool three times, in a sandbox of its own."""
    write_rows(b.path / "tasks.jsonl", questions(size))
    serve_tool(b, "python", {"code": "print(sum(range(1000)))"}, 3)
    return run_case(b, plain_run(b, 4 * size), strategy="tools")


def update(b: Bench, size: int) -> Case:
    """Every question of a finished run is edited, and so asked again."""

    def edit() -> None:
        ending = f" (Edition {next(_numbers)}.)"
        rows = (row | {"question": row["question"] + ending} for row in questions(size))
        write_rows(b.path / "tasks.jsonl", rows)

    def edited() -> Json:
        edit()
        folder = finished_run(b)
        edit()
        return run_options(save_submission_dir=folder)

    return Case(
        plain_run(b, size),
        lambda: command(b, "run", "--update", **edited()),
        lambda: api(b, "run({}, update=True).score()", **edited()),
    )


def container(b: Bench, size: int) -> Case:
    source = (EXAMPLES / "repairs.py").read_text().replace("max_turns=30", f"max_turns={size + 1}")
    (b.path / "repairs.py").write_text(f"{source}\nIMAGE = {IMAGE!r}\n")
    row = {"id": "one", "request": "Look around.", "script": "true", "test": "/app/script.sh"}
    write_rows(b.path / "tasks.jsonl", [row])
    serve_tool(b, "shell", {"command": "cat /app/script.sh"}, size)
    baseline = starting(b, size, "podman", "exec", "bare", "bash", "-c", "true")
    case = run_case(b, baseline, benchmark="repairs.py", container_engine="podman")
    return replace(case, during=own_podman())


@contextlib.contextmanager
def own_podman() -> Generator[None]:
    """Put first on PATH a Podman that has IMAGE, and a running container named `bare`."""
    with private_podman() as podman:
        podman.build(IMAGE)
        podman("run", "--detach", "--name=bare", "--network=none", *ULIMITS, IMAGE, "sleep", "600")
        try:
            with mock.patch.dict(os.environ, PATH=f"{podman.bin}:{os.environ['PATH']}"):
                yield
        finally:
            podman("rm", "--force", "--time=0", "bare")


def rewards(b: Bench, size: int) -> Case:
    """Models' programs that pass APPS's tests. The command is `proctor judge`."""
    programs = read_json_lines(DATA / "apps/model_candidates.jsonl")
    verdicts = read_json_lines(DATA / "apps/model_control_verdicts.jsonl")
    passing = [one for one, verdict in zip(programs, verdicts, strict=True) if verdict["all_pass"]]
    rows = []
    for program in itertools.islice(itertools.cycle(passing), size):
        tests = DATA / f"apps/train/{program['problem_id']:04}/input_output.json"
        rows.append({"pred": program["code"], "test_cases": json.loads(tests.read_text())})
    write_rows(b.path / "programs.jsonl", rows)
    return Case(
        starting(b, sum(len(row["test_cases"]["inputs"]) for row in rows)),
        lambda: command(b, "judge", "programs.jsonl"),
        lambda: b.python("-c", REWARD),
    )


def merge(b: Bench, size: int) -> Case:
    """Two shards, whose submissions are all written again."""
    write_rows(b.path / "tasks.jsonl", questions(size))
    shards = [finished_run(b, shard=f"{number}/2") for number in (1, 2)]
    return Case(
        plain_run(b, size),
        lambda: command(b, "merge", *shards, into=new_folder()),
        lambda: api(b, "command('merge', {})", sources=shards, into=new_folder()),
    )


def compare(b: Bench, size: int) -> Case:
    write_rows(b.path / "tasks.jsonl", questions(size))
    first = finished_run(b)
    b.fake.plays(Act("The answer is (A).", usage=UNCUT))
    second = finished_run(b, config="c1")
    return Case(
        lambda: b.python("-c", PARSE, first, second),
        lambda: command(b, "compare", first, second),
        lambda: b.python(
            "-c", f"import proctor; proctor.command('compare', a={first!r}, b={second!r})"
        ),
    )


def show(b: Bench, size: int) -> Case:
    write_rows(b.path / "tasks.jsonl", questions(size))
    folder = finished_run(b)
    return Case(
        lambda: b.python("-c", PARSE, folder),
        lambda: command(b, "show", folder, "--failed"),
        lambda: api(b, "command('show', {})", run=folder, failed=True),
    )


PLAIN = "as many plain requests"
FEATURES = {
    "suite": Feature(suite, "questions", (200, 2000), PLAIN),
    "grader": Feature(grader, "questions", (100, 1000), PLAIN),
    "math": Feature(math, "answers", (20, 200), "math-verify alone"),
    "votes": Feature(votes, "votes", (20, 200), PLAIN),
    "tool-loop": Feature(tool_loop, "turns", (20, 200), PLAIN),
    "python-tool": Feature(python_tool, "tasks", (5, 50), PLAIN),
    "update": Feature(update, "questions", (100, 1000), PLAIN),
    "container": Feature(container, "commands", (2, 20), "podman exec for each"),
    "rewards": Feature(rewards, "programs", (6, 60), "starting Python for each test"),
    "merge": Feature(merge, "questions", (200, 2000), PLAIN),
    "compare": Feature(compare, "questions", (200, 2000), "parsing the records"),
    "show": Feature(show, "questions", (200, 2000), "parsing the record"),
}


def measure(feature: Feature, size: int) -> str:
    with bench(reply_seconds=0) as b:
        b.configs(2)
        serve(b)
        case = feature.prepare(b, size)
        with case.during:
            bare, *ways = (way().seconds for way in (case.baseline, case.command, case.api))
    cells = "  ".join(f"{seconds:5.1f} s {seconds / bare:5.1f}x" for seconds in ways)
    return f"{size:6,} {feature.unit:10} {cells}  {bare:5.2f} s, {feature.baseline}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FEATURE", help=", ".join(FEATURES))
    names = parser.parse_args().names or FEATURES
    if unknown := [name for name in names if name not in FEATURES]:
        parser.error(f"there is no feature {unknown[0]}")
    if not DATA.is_dir():
        print(f"Skipped: {DATA} is not here.")
        return
    print(f"{'Feature':12} {'Size':>6} {'':10} {'Command':>14}  {'Python API':>14}  Baseline")
    for name in names:
        try:
            for size in FEATURES[name].sizes:
                print(f"{name:12} {measure(FEATURES[name], size)}", flush=True)
        except Unavailable as error:
            print(f"{name:12} Skipped: {error}")


if __name__ == "__main__":
    main()
