"""What the gateway of `proctor wrap` adds to lm-eval's time, and to a stream's first token."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from perf.bench import Bench, Measured, bench, install_peer, report
from perf.questions import peers_arguments, questions_parser, short_questions

MOST_RATIO = 1.25
MOST_MILLISECONDS = 5
STREAMS = 300
# It asks the provider and the gateway in turn, so that both meet the same load on the machine.
STREAM_CLIENT = f"""
import http.client, json, os, sys, time

def first_token(connection, number):
    turn = dict(role="user", content=f"Count to {{number}}.")
    body = json.dumps(dict(model="m", messages=[turn], stream=True)).encode()
    headers = dict(authorization="Bearer " + os.environ["OPENAI_API_KEY"])
    started = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, headers)
    response = connection.getresponse()
    for line in response:
        choices = json.loads(line[5:])["choices"] if line.startswith(b"data:") else []
        if any(choice["delta"].get("content") for choice in choices):
            break
    seconds = time.perf_counter() - started
    response.read()
    return seconds

direct, wrapped = (http.client.HTTPConnection(url.split("/")[2]) for url in sys.argv[1:])
pairs = [(first_token(direct, n), first_token(wrapped, n)) for n in range({STREAMS})]
with open("times.json", "w") as file:
    json.dump(pairs, file)
"""


def run_wrapped(b: Bench, *command: str) -> Measured:
    flags = ["--config", "c0", "--max-cost", "1000"]
    flags += ["--save_submission_dir", tempfile.mkdtemp(dir=b.path)]
    return b.python("-m", "proctor", "wrap", *flags, "--", *command, quiet=True)


def first_token() -> bool:
    with bench(reply_seconds=0.02, reasoning=None, drip=0.002) as b:
        b.configs(1)
        run_wrapped(b, sys.executable, "-c", STREAM_CLIENT, b.fake.url, "{OPENAI_BASE_URL}")
        pairs = json.loads((b.path / "times.json").read_text())
    added = statistics.median(wrapped - direct for direct, wrapped in pairs) * 1000
    figure = f"{added:.1f} ms later at the median (under {MOST_MILLISECONDS} wanted)"
    return report("A stream's first token, under wrap", figure, met=added < MOST_MILLISECONDS)


def under_wrap(questions: int, rounds: int, peer: Path) -> bool:
    python = install_peer(peer, "lm-eval[api]")
    ratios = []
    added_cpu = []
    with short_questions(questions) as b:
        for _ in range(rounds):
            b.fake.answered = 0
            alone = b.python(*peers_arguments(b, b.fake.url), program=python, quiet=True)
            wrapped = run_wrapped(b, str(python), *peers_arguments(b, "{OPENAI_BASE_URL}"))
            if b.fake.answered != 2 * questions:
                raise SystemExit(f"Two runs got {b.fake.answered} replies in all.")
            ratios.append(wrapped.seconds / alone.seconds)
            added_cpu.append(wrapped.cpu_seconds - alone.cpu_seconds)
    ratio = statistics.median(ratios)
    cpu = statistics.median(added_cpu) / questions * 1000
    figure = f"{ratio:.2f}x lm-eval alone ({MOST_RATIO}x wanted); {cpu:.2f} ms more CPU each"
    name = f"{questions:,} short questions, lm-eval under wrap"
    return report(name, figure, met=ratio <= MOST_RATIO)


if __name__ == "__main__":
    options = questions_parser(__doc__).parse_args()
    met = [first_token()]
    peer = options.peer.absolute()
    met.append(under_wrap(options.questions, options.rounds, peer))
    sys.exit(not all(met))
