"""Grades ZeroEval's real replies to MATH problems, beside the totals that it published.

python -m perf.math_replies ZeroEval/result_dirs [VERDICTS.json]

ZeroEval (8c1485e) compares only the first number in the first "answer" field, so the verdicts
differ on 305 of 30,692 replies. It alone passes 113 wrong answers that start with the right number,
and 67 replies whose last answer is wrong. Proctor alone passes 68 replies that are not in JSON, and
57 whose answer starts with another number or comes last.
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any, cast

from proctor.benchmarks.questions import answers
from proctor.benchmarks.questions.mathematics import grade_math
from proctor.config.settings import Judging
from proctor.judge.process import PythonProcess
from proctor.plugin import Context, final_answer


class OneWorkspace:
    """Stands in for `ctx`, with one sandbox for all the comparisons."""

    process: PythonProcess | None = None
    setup = ""

    def workspace(self, name: str, **options: Any) -> "OneWorkspace":
        if not self.process:
            self.process = PythonProcess(
                Judging(), memory=options["memory"], packages=options["packages"]
            )
            self.setup = options["setup"]
        return self

    async def run(self, code: str, seconds: float) -> Any:
        assert self.process
        ran = await self.process.run(f"{self.setup}\n{code}", seconds=seconds)
        assert not ran.failed, ran.output
        self.setup = ""
        return ran


async def main(folder: Path, output: str | None = None) -> None:
    summary = json.loads((folder / "math-l5.summary.json").read_text())
    published = {row["Model"]: row["Acc"] for row in summary}
    space = OneWorkspace()
    known: dict[tuple[str, str], bool] = {}
    verdicts: dict[str, list[bool]] = {}
    for file in sorted((folder / "math-l5").glob("*.json")):
        right = verdicts.setdefault(file.stem, [])
        for row in json.loads(file.read_text()):
            pair = (answers.read_math(final_answer(row["output"][0])) or "", row["answer"])
            if pair[0] and pair not in known:
                known[pair] = await grade_math(*pair, cast(Context, space)) is True
            right.append(known.get(pair, False))
        print(f"{file.stem:45} {100 * sum(right) / len(right):6.2f} {published.get(file.stem)}")
    if space.process:
        await space.process.aclose()
    if output:
        Path(output).write_text(json.dumps(verdicts))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), *sys.argv[2:]))
