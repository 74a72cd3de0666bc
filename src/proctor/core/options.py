"""Options are pydantic models. Each field becomes a flag and a keyword of the Python API.

A field that is declared with `group` holds further options. Users never see that nesting.
"""

import functools
import inspect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from proctor.core.errors import UsageError, suggest
from proctor.core.redaction import sealed

MAX_COUNT = 10**9
MAX_FAN_OUT = 10_000

Count = Annotated[int, Field(ge=1, le=MAX_COUNT)]
FanOut = Annotated[int, Field(ge=1, le=MAX_FAN_OUT)]
"""A count of things that are each planned before a run, such as a task's samples or turns."""
Lower = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


@dataclass(frozen=True)
class Flag:
    """What Proctor knows of an option besides its type, default and description."""

    spellings: str = ""
    """The flags, such as `--output -o`. A word without dashes is a positional argument."""
    metavar: str | None = None
    const: Any = None
    """The value of the flag when none follows it."""
    action: Literal["store_true", "append"] | None = None
    identity: bool = True
    """Whether changing it makes a different experiment, which needs a folder of its own."""
    scoring: bool = False
    """Whether `proctor score` may override the value that the run had."""
    judging: bool = False
    """Whether it affects verdicts, so that `proctor score` records it when it saves new ones."""
    grading: bool = False
    """Whether `proctor judge` takes it, although `proctor score` does not."""
    counts: bool = False
    """Whether it only says how many attempts to make, and so shapes none of them."""
    selects: bool = False
    """Whether it only chooses among tasks, like `--limit`. It is then not recorded."""
    label: str | None = None
    """How a leaderboard shows a value that is not the default, such as `{} samples`."""
    quiet: bool = False
    """Whether it cannot affect scores, so that reports need not mention a difference in it."""


@dataclass(frozen=True)
class Group:
    """Marks a field that holds a group of options."""

    kind: type["Options"]
    only: Collection[str] | None


@dataclass(frozen=True)
class Leaf:
    """An option, and its place among a class's groups."""

    field: FieldInfo
    path: tuple[str, ...]
    """The names of the groups that lead to it, outermost first."""
    owner: type["Options"]
    """The class of the innermost group."""
    heading: str | None
    """The docstring of the class that declares it."""


def group(kind: type["Options"], *, only: Collection[str] | None = None) -> Any:
    """Declare a field that holds a group of options. With `only`, users can set just those."""
    field: Any = Field(default_factory=kind)
    field.metadata.append(Group(kind, only))
    return field


@functools.lru_cache
def leaves(kind: type["Options"], path: tuple[str, ...] = ()) -> Mapping[str, Leaf]:
    """List a class's options by name: first its own, then those of its groups."""
    found: dict[str, Leaf] = {}
    for base in kind.__mro__:
        for name in inspect.get_annotations(base):
            field = kind.model_fields.get(name)
            if field and not _group_of(field):
                found.setdefault(name, Leaf(field, path, kind, base.__doc__))
    for name, field in kind.model_fields.items():
        inner = _group_of(field)
        if not inner:
            continue
        for key, leaf in leaves(inner.kind, (*path, name)).items():
            if inner.only is None or key in inner.only:
                found[key] = leaf
    return found


def leaf_values(options: "Options") -> dict[str, Any]:
    """Return every option's value by name, whichever group holds it."""
    values = {}
    for name, leaf in leaves(type(options)).items():
        holder = options
        for step in leaf.path:
            holder = getattr(holder, step)
        values[name] = getattr(holder, name)
    return values


def _group_of(field: FieldInfo) -> Group | None:
    return next((note for note in field.metadata if isinstance(note, Group)), None)


def option(default: Any, description: str, spellings: str = "", **flag: Any) -> Any:
    """Declare an option that needs more than `pydantic.Field`. See `Flag` for the keywords."""
    field = Field(default, description=description)
    field.metadata.append(Flag(spellings, **flag))
    return field


def switch(description: str, spellings: str, **flag: Any) -> Any:
    return option(False, description, spellings, action="store_true", **flag)


def flag_of(field: FieldInfo) -> Flag:
    return next((note for note in field.metadata if isinstance(note, Flag)), Flag())


def as_label(template: str, name: str, value: Any) -> str:
    """Show an option's value for a leaderboard, such as `3 votes` or `1 vote`, with no key."""
    label = template.format(sealed(value, name) if isinstance(value, str) else value)
    return label.removesuffix("s") if value == 1 and template.endswith("s") else label


def spellings(name: str, field: FieldInfo) -> list[str]:
    return flag_of(field).spellings.split() or ["--" + name.replace("_", "-")]


def kinds(annotation: Any) -> list[Any]:
    """List the types in an annotation, outermost first. For a Literal, list its values."""
    origin = get_origin(annotation)
    inner = get_args(annotation)
    if origin is Literal or not origin:
        return [*inner] or [annotation]
    found = [kind for one in (inner[:1] if origin is Annotated else inner) for kind in kinds(one)]
    return found if origin in (Annotated, Union, UnionType) else [origin, *found]


def is_list(field: FieldInfo) -> bool:
    return any(kind in (list, tuple, set, frozenset, Sequence) for kind in kinds(field.annotation))


class Options(BaseModel):
    """A group of options. Its docstring is their heading in `--help`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
        validate_by_name=True,
    )

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        """Deal flags or keywords into their groups, and validate them. Raise UsageError if bad."""
        known = leaves(cls)
        for name in values:
            if name not in known:
                raise UsageError(f"There is no option {name}. {suggest(name, known)}")
        nested: dict[str, Any] = {}
        for name, leaf in known.items():
            holder = nested
            for step in leaf.path:
                holder = holder.setdefault(step, {})
            if name in values:
                holder[name] = values[name]
        try:
            return cls.model_validate(nested)
        except ValidationError as error:
            raise UsageError(_explain(error.errors()[0], known)) from None

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @field_validator("*", mode="before")
    @classmethod
    def _as_people_write_it(cls, value: Any, info: ValidationInfo) -> Any:
        """Convert the forms that people write to the option's type.

        These are "none" for None, a `Path` for text, one value for a list, and True for a flag that
        is given without its value.
        """
        field = cls.model_fields[str(info.field_name)]
        allowed = kinds(field.annotation)
        const = flag_of(field).const
        if isinstance(value, bool) and const is not None:
            return const if value else field.default
        if isinstance(value, str | Path) and str in allowed and not is_list(field):
            return str(value)
        if isinstance(value, str) and value.lower() == "none" and NoneType in allowed:
            return value if value in allowed or Path in allowed else None
        return [value] if is_list(field) and isinstance(value, str | int | Path) else value

    @field_validator("*")
    @classmethod
    def _expand_home(cls, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(v.expanduser() if isinstance(v, Path) else v for v in value)
        return value.expanduser() if isinstance(value, Path) else value


def _explain(problem: ErrorDetails, known: Mapping[str, Leaf]) -> str:
    """Word a validation error in terms of the flag that it concerns."""
    reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    for name, leaf in known.items():
        place = (*leaf.path, name)
        if problem["loc"][: len(place)] == place:
            flag = spellings(name, leaf.field)[0]
            break
    else:
        return f"{reason}."
    if problem["type"] == "missing":
        return f"{flag} is required."
    if problem["type"] == "greater_than_equal":
        reason = f"give a number from {problem['ctx']['ge']:g} up"
    if problem["type"] == "less_than_equal":
        reason = f"the limit is {problem['ctx']['le']:,.15g}"
    reason = reason.replace("should", "it should", 1).partition(", unable")[0]
    return f"{flag} cannot be {problem['input']!r}: {reason}."
