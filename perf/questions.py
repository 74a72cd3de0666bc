"""Many short questions against a quick server, beside lm-evaluation-harness."""

import argparse
import contextlib
import json
import random
import statistics
import sys
import tempfile
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from perf.bench import Bench, Measured, install_peer, report
from perf.quick_server import quick_server

AT_ONCE = 256
TARGET = 0.5
BENCHMARK = """
from proctor.plugin import Eval, read_json_lines


class Sums(Eval):
    def tasks(self, path):
        return [(row["id"], row["question"], row["answer"]) for row in read_json_lines(path)]

    async def solve(self, problem, ctx):
        return (await ctx.ask("answer", problem)).text

    async def grade(self, result, answer, ctx):
        return result.strip() == answer
"""
PEERS_TASK = {
    "task": "sums",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": "sums.jsonl"}},
    "test_split": "test",
    "output_type": "generate_until",
    "doc_to_text": "question",
    "doc_to_target": "answer",
    "generation_kwargs": {"until": [], "max_gen_toks": 1000},
    "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
}


def write_questions(folder: Path, number: int) -> None:
    chance = random.Random(0)
    with (folder / "sums.jsonl").open("w") as file:
        for n in range(number):
            terms = [chance.randrange(10_000) for _ in range(40)]
            question = f"Add these numbers, and reply with the sum alone: {terms}"
            print(
                json.dumps({"id": f"q{n}", "question": question, "answer": str(sum(terms))}),
                file=file,
            )
    (folder / "sums.py").write_text(BENCHMARK)
    (folder / "tasks").mkdir()
    (folder / "tasks/sums.yaml").write_text(json.dumps(PEERS_TASK))


@contextlib.contextmanager
def short_questions(number: int) -> Generator[Bench]:
    with tempfile.TemporaryDirectory() as folder, quick_server() as server:
        b = Bench(Path(folder), server)
        b.configs(1)
        write_questions(b.path, number)
        yield b


def peers_arguments(b: Bench, url: str) -> list[str]:
    model = f"model=m,base_url={url}/chat/completions,num_concurrent={AT_ONCE}"
    flags = ["--model", "local-chat-completions", "--model_args", model, "--apply_chat_template"]
    flags += ["--tasks", "sums", "--include_path", "tasks"]
    flags += ["--log_samples", "--output_path", tempfile.mkdtemp(dir=b.path)]
    return ["-m", "lm_eval", *flags]


def run_peer(b: Bench, python: Path) -> Measured:
    return b.python(*peers_arguments(b, b.fake.url), program=python, quiet=True)


def compare(questions: int, rounds: int, peer: Path) -> bool:
    python = install_peer(peer, "lm-eval[api]")
    with short_questions(questions) as b:
        rivals: dict[str, Callable[[], Measured]] = {
            "lm-eval": partial(run_peer, b, python),
            "Proctor": partial(b.run, "sums.jsonl", "--benchmark", "sums.py"),
        }
        runs: dict[str, list[Measured]] = {name: [] for name in rivals}
        for name in [*rivals] * rounds:
            b.fake.answered = 0
            runs[name].append(rivals[name]())
            if b.fake.answered != questions:
                raise SystemExit(f"{name} got {b.fake.answered} replies, not {questions}")
    met = []
    for name, own in runs.items():
        pairs = zip(own, runs["lm-eval"], strict=True)
        ratio = statistics.median(ours.seconds / theirs.seconds for ours, theirs in pairs)
        seconds = statistics.median(run.seconds for run in own)
        memory = statistics.median(run.peak_megabytes for run in own)
        figure = f"{seconds:.1f} s, {ratio:.2f}x lm-eval; {memory:.0f} MB"
        is_met = ratio <= TARGET if name == "Proctor" else None
        met.append(report(f"{questions:,} short questions, {name}", figure, met=is_met))
    return all(met)


def questions_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--questions", type=int, default=14_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--peer",
        type=Path,
        default=user_cache_path("proctor") / "lm-eval",
        metavar="FOLDER",
        help="the environment in which to install lm-evaluation-harness",
    )
    return parser


if __name__ == "__main__":
    options = questions_parser(__doc__).parse_args()
    sys.exit(not compare(options.questions, options.rounds, options.peer.absolute()))
