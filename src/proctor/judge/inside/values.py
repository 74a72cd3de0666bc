"""Python values as JSON that keeps their types, for comparing a result outside its process."""

import numbers
from typing import Any

_LONG = 10**100


class Opaque:
    """A value that is not plain data. It equals nothing, whatever the original's `__eq__` does."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def __repr__(self) -> str:
        return f"<{self.kind}>"


def encode(value: Any) -> Any:
    if value is None or isinstance(value, bool | str | float):
        return value
    if isinstance(value, int):
        # Hexadecimal has no digit limit, and converts in linear time.
        return value if -_LONG < value < _LONG else {"int": hex(value)}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        return encode(value.tolist())
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        number: Any = value  # A Fraction or a Decimal.
        return encode(int(number) if number == int(number) else float(number))
    return {"other": type(value).__name__}


def decode(data: Any) -> Any:
    """Undo `encode`. Raise TypeError or ValueError on what it did not write."""
    match data:
        case list():
            return [decode(item) for item in data]
        case {"int": digits}:
            return int(digits, 16)
        case {"tuple": items}:
            return tuple(decode(item) for item in items)
        case {"dict": pairs}:
            return {decode(key): decode(item) for key, item in pairs}
        case dict():
            return Opaque(str(data.get("other")))
    return data
