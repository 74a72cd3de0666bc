"""Takes one action in a container: a `run`, a `put` or a `get`, as the record describes it."""

import base64
import math
import shlex
from pathlib import Path

from proctor.core.containers import Starter
from proctor.core.errors import clip
from proctor.core.files import Json
from proctor.core.keys import redact, redact_bytes
from proctor.core.tools import is_alike
from proctor.judge.containers import PATIENCE
from proctor.judge.lasting.engine import EngineFault

NEW = "new"
"""The mark of a container that has done nothing yet."""
TICKS_A_SECOND = 50
FILE_SECONDS = 300
"""The time that a `put` or a `get` may take."""
MARGIN = 4096
"""Further bytes that are read at each end of an output, so that no key is cut in two."""
_CLIENT = (Path(__file__).parent / "client.sh").read_text()


async def last_begun(starter: Starter) -> str:
    """Return the mark of the last action that a container began."""
    return (await _client(starter, "head")).decode(errors="replace").strip()


async def perform(starter: Starter, previous: str, entry: Json, content: bytes) -> Json:
    """Take an action after the one marked `previous`, or collect it if it has begun."""
    marks = [previous, entry["mark"]]
    if "put" in entry:
        mode = "755" if entry["executable"] else "644"
        request = ["put", *marks, len(content), MARGIN, mode, entry["put"]]
        answer = await _client(starter, *request, given=content, seconds=FILE_SECONDS)
        status, _, _, output = _parse(answer)
        return {"status": status, "output": output.decode(errors="replace")}

    async def run(command: str, seconds: float, keep: int) -> tuple[int, bool, int, bytes]:
        given = command.encode(errors="replace")
        request = ["run", *marks, len(given), keep, math.ceil(seconds * TICKS_A_SECOND)]
        return _parse(await _client(starter, *request, given=given, seconds=seconds))

    if "get" in entry:
        path = shlex.quote(entry["get"])
        enough = entry["limit"] + 1
        command = f"exec 2> /dev/null; [[ -f {path} ]] && head -c {enough} < {path}"
        status, _, size, output = await run(command, FILE_SECONDS, enough)
        if size > entry["limit"]:
            return {"status": status, "is_too_large": True}
        encoded = base64.b64encode(redact_bytes(output)).decode()
        return {"status": status, "is_too_large": False, "base64": encoded}
    await starter.prepare(entry["run"])
    keep = 4 * entry["characters"] + MARGIN  # A character takes up to four bytes.
    status, timed_out, size, output = await run(entry["run"], entry["seconds"], keep)
    text = _shorten(redact(output.decode(errors="replace")), entry["characters"], size)
    return {"output": text, "status": status, "timed_out": timed_out}


def is_same(outcome: Json, recorded: Json) -> bool:
    """Compare two outcomes of one action. How far a command got before its timeout may vary."""
    if recorded.get("timed_out"):
        return bool(outcome["timed_out"])
    if outcome | {"output": ""} != recorded | {"output": ""}:
        return False
    return is_alike(outcome.get("output", ""), recorded.get("output", ""))


def describe(entry: Json) -> str:
    if "run" in entry:
        return f"`{clip(entry['run'], 60)}`"
    return f"The file {clip(entry.get('put') or entry.get('get') or '', 60)}"


async def _client(
    starter: Starter, *arguments: object, given: bytes = b"", seconds: float = 0
) -> bytes:
    """Run client.sh in a container. `seconds` is how long its action may take."""
    program = ["/bin/bash", "-c", _CLIENT, "proctor", *map(str, arguments)]
    return await starter.execute(program, given, PATIENCE + 2 * seconds)


def _parse(answer: bytes) -> tuple[int, bool, int, bytes]:
    """Split what client.sh prints into the status, the timeout, the size and the output."""
    header, _, output = answer.partition(b"\n")
    try:
        status, timed_out, size = map(int, header.split())
    except ValueError:
        raise EngineFault("The container's answer could not be read.") from None
    return status, bool(timed_out), size, output


def _shorten(text: str, characters: int, size: int) -> str:
    if len(text) <= characters:
        return text
    start = text[: characters // 2]
    end = text[len(start) - characters :]
    return f"{start}\n[The output had {size:,} bytes. Its middle is left out.]\n{end}"
