"""A run of any size, made by copying the record of a few real tasks."""

import json
import shutil
from collections import defaultdict

QUESTION = "A shop sold {0} crates on Monday and {0} on Tuesday. How many did it sell?"
REPLY = "Both days had the same sales, so I add the two numbers together. " * 6 + "\nAnswer: 2"
SEEDS = 4


def write_questions(path, tasks):
    """Write questions, of which `REPLY` answers one in four rightly."""
    with path.open("w") as file:
        for n in range(tasks):
            question = QUESTION.format(n % SEEDS)
            row = {"id": f"q{n:06}", "question": question, "answer": str(n % SEEDS * 2)}
            file.write(json.dumps(row) + "\n")


def enlarge(folder, data, tasks):
    """Grow a finished run of these questions, and its dataset, to this many tasks."""
    write_questions(data, tasks)
    entries = defaultdict(list)
    for file in (folder / ".proctor/record").glob("*.jsonl"):
        if file.name != "copies.jsonl":
            for line in file.read_text().splitlines(keepends=True):
                entries[json.loads(line)["task"]].append(line)
    done = sum(1 for _ in folder.glob("q*.json"))
    with (folder / ".proctor/record/copies.jsonl").open("a") as record:
        for n in range(done, tasks):
            seed = f"q{n % SEEDS:06}"
            record.writelines(line.replace(seed, f"q{n:06}", 1) for line in entries[seed])
            shutil.copyfile(folder / f"{seed}.json", folder / f"q{n:06}.json")
