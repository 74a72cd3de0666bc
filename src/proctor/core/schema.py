"""Read a user's YAML and validate it, with errors that point at the key to mend."""

import copy
import functools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from proctor.core.errors import ProctorError, clip, suggest
from proctor.core.files import MB, is_deeper, read_text

MAX_YAML_VALUES = 200_000
MAX_YAML_DEPTH = 50
_ODD_SPACES = {"\t": "tab", "\xa0": "no-break space"}

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader as _Safe
else:
    from yaml import CSafeLoader as _Safe

M = TypeVar("M", bound=BaseModel)


class Strict(BaseModel):
    """A part of a config file. An unknown key is an error: it is most likely a typo."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class _Loader(_Safe):
    """Reads `1e-3` as a number and a date as text, which is what their authors mean."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._checked: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Refuse a repeated key. Each node is checked once, before `<<` merges other keys in."""
        if node not in self._checked:
            self._checked.add(node)
            seen = set()
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in seen:
                        problem = f"the key {clip(key.value, 60)} appears twice"
                        raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                    seen.add(key.value)
        super().flatten_mapping(node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def read_yaml(path: Path) -> Any:
    text = read_text(path, limit=MB)
    try:
        return copy.deepcopy(_parse(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        near = "".join(text.split("\n")[max(line - 2, 0) : line])
        odd = next((name for space, name in _ODD_SPACES.items() if space in near), None)
        cure = f"Replace the {odd} there with spaces." if odd else "Mend the YAML there."
        if "```" in near:
            cure = "Take off the code fence."
        raise ProctorError(f"{path}, line {line}: {error.problem}. {cure}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ProctorError(f"{path} is not valid YAML: {clip(str(error))}") from None
    except RecursionError:
        raise ProctorError(
            f"{path} has over {MAX_YAML_VALUES:,} values or {MAX_YAML_DEPTH} levels, counting "
            "what its aliases repeat. Use fewer aliases or less nesting."
        ) from None


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> Any:
    """Cached, since every run in a process reads the same built-in files."""
    _check_size(text)
    document = yaml.load(text, _Loader)
    if is_deeper(document, MAX_YAML_DEPTH):  # Aliases can nest more deeply than the text does.
        raise RecursionError
    return document


def _check_size(text: str) -> None:
    """Raise RecursionError if the YAML is too large or too deep, without building it."""
    sizes: dict[str | None, float] = {}
    opened: list[tuple[str | None, float]] = []
    values = 0.0
    for event in _events(text):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = math.inf  # An alias inside its own anchor never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if values > MAX_YAML_VALUES or len(opened) > MAX_YAML_DEPTH:
            raise RecursionError


def _events(text: str) -> Iterator[yaml.Event]:
    """Yield the parser's events. libyaml reads ahead, so it may hit its own depth limit first."""
    try:
        yield from yaml.parse(text, _Loader)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):
            raise RecursionError from None
        raise


def validate(model: type[M], data: object, place: str) -> M:
    """Validate data against a model. Raise a ProctorError that names `place` and the bad key."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # An unknown key explains a missing one, so it is reported first.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "missing":
        problem = f"{key} is missing. Add it."
    elif first["type"] == "extra_forbidden":
        *parents, last = first["loc"]
        problem = f"{key} is not a known key. {suggest(str(last), _keys(model, parents))}"
    elif first["type"] == "value_error":
        problem = f"{key + ': ' if key else ''}{first['ctx']['error']}"
    else:
        wanted = first["msg"].removeprefix("Input ").split(" or instance of")[0].split(",")[0]
        problem = f"{key or 'it'} {wanted}, not {clip(repr(first['input']), 40)}."
    raise ProctorError(f"{place}: {problem}")


def _keys(model: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    """The keys that are allowed at `path`."""
    for step in path:
        field = model.model_fields.get(str(step))
        kinds = (field.annotation, *get_args(field.annotation)) if field else ()
        model = next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), model)
    return list(model.model_fields)
