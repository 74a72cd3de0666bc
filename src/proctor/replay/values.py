"""Values as the record keeps them, so that a replay sees what the first pass saw."""

import json
import marshal
from typing import Any

from pydantic_core import PydanticSerializationError

from proctor.core.benchmark import Eval
from proctor.core.errors import ProctorError, clip
from proctor.core.files import jsonable
from proctor.core.keys import redact
from proctor.core.strategy import with_plain_numbers

_ENCODER = json.JSONEncoder(default=jsonable)


def answer_key(benchmark: Eval, result: Any) -> str | None:
    key = benchmark.answer_key(result)
    if key is None:
        return None
    return json.dumps(with_plain_numbers(as_json(key, "answer_key")), sort_keys=True)


def as_json(value: Any, what: str) -> Any:
    """Convert a value to what it will be once read back, so that a replay sees the same.

    Keys are removed here, since every step's value and every result passes through.
    """
    try:
        return json.loads(redact(_ENCODER.encode(value)))
    except (TypeError, ValueError, RecursionError, PydanticSerializationError) as error:
        raise ProctorError(
            f"The result of {what} cannot be kept as JSON: {clip(str(error))}."
        ) from None


def copy_json(value: Any) -> Any:
    """Copy a recorded value, so that the benchmark is free to change it."""
    return marshal.loads(marshal.dumps(value))  # Many times faster than `copy.deepcopy`.


def is_json(value: Any) -> bool:
    """Return whether a value would come back from the record exactly as it is."""
    if type(value) is dict:
        return all(type(key) is str and is_json(item) for key, item in value.items())
    if type(value) is list:
        return all(map(is_json, value))
    return value is None or type(value) in (str, int, float, bool)
