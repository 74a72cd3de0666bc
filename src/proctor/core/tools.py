"""A tool is a Python function. This describes one to a model, and calls it for the model."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model
from pydantic_core import from_json, to_json

from proctor.core.cases import JudgeFault
from proctor.core.concurrency import awaited, in_own_thread
from proctor.core.errors import ProctorError, clip
from proctor.core.replies import ToolSpec

Tool = Callable[..., Any]
F = TypeVar("F", bound=Tool)

NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")
"""The tool names that every vendor accepts."""
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]+")


class Execution(BaseModel, defer_build=True):
    output: str
    failed: bool = False
    restarted: bool = False
    """Whether the process ended, so that the next run finds no variables and no files."""


@dataclass(frozen=True)
class Setup:
    """What a workspace's process starts with. See `Context.workspace`."""

    memory: int
    packages: Sequence[str]
    code: str
    strict: bool
    stateless: bool = False


class WorkspaceChanged(JudgeFault):
    """A workspace's recorded code gave another output when it was run again."""


def is_alike(output: str, recorded: str) -> bool:
    """Compare two outputs of the same code. Objects' addresses differ in every process."""
    return _ADDRESS.sub("", output) == _ADDRESS.sub("", recorded)


class Workspace(Protocol):
    """A Python process in the sandbox that lasts for the task."""

    async def run(self, code: str, *, seconds: float = 10, characters: int = 8000) -> Execution:
        """Run code for up to `seconds` of CPU time, and keep `characters` of what it prints."""


def stateful(tool: F) -> F:
    """Mark a tool that changes objects which `solve` made, so that a replay calls it again.

    The model still gets the recorded result. The tool must have no effect outside those objects.
    """
    vars(tool)["is_stateful"] = True
    return tool


class BadCall(Exception):
    """The model's request does not fit the tool. The message is for the model."""


class TypedTool:
    """A function with the schema that describes it to a model."""

    def __init__(self, function: Tool) -> None:
        self.function = function
        name = getattr(function, "__name__", repr(function))
        if not (callable(function) and NAME.fullmatch(name)):
            raise ProctorError(f"{clip(name, 60)} cannot be a tool. Give a function with a name.")
        self.is_stateful = hasattr(function, "is_stateful")
        try:
            signature = inspect.signature(function, eval_str=True)
            interface = _Interface(name, inspect.getdoc(function) or "", signature, str(signature))
            describe = _describe_once if _is_hashable(interface) else _describe
            self._arguments, self.spec = describe(interface)
        except (NameError, TypeError, ValueError, PydanticUserError) as error:
            cause = clip(str(error).partition("\n")[0], 100).rstrip(".")
            raise ProctorError(
                f"The tool {name} has no schema: {cause}. Use types that JSON can hold."
            ) from None

    async def call(self, arguments: str) -> str:
        """Return the tool's result as text. A plain function runs in a thread."""
        try:
            checked = self._arguments.model_validate_json(arguments.strip() or "{}")
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, problem['loc'])) or 'arguments'}: {problem['msg']}"
                for problem in error.errors()
            )
            raise BadCall(f"Bad arguments. {'; '.join(problems)}.") from None
        fields = self._arguments.model_fields
        given = {str(fields[key].alias): value for key, value in checked}
        return await _result(self.function, given)


class SchemaTool:
    """A tool that is described by a JSON schema, in OpenAI's form, and not by its signature.

    `schema` has a `name`, a `description` and `parameters`, at its top or under `function`. The
    model's arguments go to `function` as keywords.
    """

    def __init__(self, schema: Mapping[str, Any], function: Tool) -> None:
        self.spec = _spec_of(schema)
        if not callable(function):
            raise ProctorError(f"The tool {self.spec.name} needs a function after its schema.")
        self.__name__ = self.spec.name
        self.function = function
        self.is_stateful = hasattr(function, "is_stateful")

    def __call__(self, **arguments: Any) -> Any:
        return self.function(**arguments)

    async def call(self, arguments: str) -> str:
        """Return the tool's result as text. A plain function runs in a thread."""
        try:
            given = from_json(arguments.strip() or "{}")
        except ValueError as error:
            raise BadCall(f"Bad arguments. Invalid JSON: {error}.") from None
        if not isinstance(given, dict):
            raise BadCall("Bad arguments. Give a JSON object.")
        schema: dict[str, Any] = self.spec.parameters
        if missing := [name for name in schema.get("required", ()) if name not in given]:
            raise BadCall(f"Bad arguments. Missing: {', '.join(missing)}.")
        # The function may have parameters of its own, which the model must not be able to set.
        if "properties" in schema and not schema.get("additionalProperties"):
            unknown = [name for name in given if name not in schema["properties"]]
            if unknown:
                raise BadCall(f"Bad arguments. Unknown: {', '.join(unknown)}.")
        return await _result(self.function, given)


DescribedTool = TypedTool | SchemaTool


def _spec_of(schema: Any) -> ToolSpec:
    try:
        fields = schema.get("function", schema)
        spec = ToolSpec(
            name=fields["name"],
            description=fields.get("description") or fields["name"],
            parameters=fields.get("parameters") or {"type": "object", "properties": {}},
        )
    except (AttributeError, KeyError, TypeError, ValidationError):
        spec = None
    if not spec or "input_schema" in fields:
        raise ProctorError(
            f"{clip(repr(schema), 60)} is not a tool's schema. "
            "Give a dictionary with name, description and parameters."
        )
    if not NAME.fullmatch(spec.name):
        raise ProctorError(
            f"{clip(spec.name, 60)} cannot name a tool. Use up to 64 letters, digits, _ and -."
        )
    return spec


async def _result(function: Tool, arguments: Mapping[str, Any]) -> str:
    if inspect.iscoroutinefunction(function):
        value = function(**arguments)
    else:
        value = await in_own_thread("tool", partial(function, **arguments))
    value = await awaited(value)
    return value if isinstance(value, str) else to_json(value, fallback=str).decode()


def described(tool: Tool) -> DescribedTool:
    return tool if isinstance(tool, SchemaTool) else TypedTool(tool)


def typed(tools: Sequence[Tool]) -> dict[str, DescribedTool]:
    by_name = {tool.spec.name: tool for tool in map(described, tools)}
    if len(by_name) < len(tools):
        raise ProctorError("Two tools have the same name. Rename one.")
    return by_name


class _Interface(NamedTuple):
    """All that a tool's schema is made from."""

    name: str
    docstring: str
    signature: inspect.Signature
    spelling: str
    """The signature as text, since `Literal` types in another order, or 1 and True, are equal."""


def _is_hashable(interface: _Interface) -> bool:
    try:
        hash(interface)
    except TypeError:
        return False
    return True


def _describe(interface: _Interface) -> tuple[type[BaseModel], ToolSpec]:
    """Return the class that checks a tool's arguments, and what the model is told of the tool."""
    import docstring_parser  # Most runs have no tools.

    arguments = _arguments_of(interface)
    schema = arguments.model_json_schema()
    for node in (schema, *schema["properties"].values()):
        node.pop("title", None)
    doc = docstring_parser.parse(interface.docstring)
    for parameter in doc.params:
        if parameter.description and parameter.arg_name in schema["properties"]:
            schema["properties"][parameter.arg_name]["description"] = parameter.description
    description = (doc.description or interface.name).strip()
    return arguments, ToolSpec(name=interface.name, description=description, parameters=schema)


# `solve` defines its tools anew for each task, and describing one costs more than a request.
_describe_once = lru_cache(1024)(_describe)


def _arguments_of(interface: _Interface) -> type[BaseModel]:
    """Build a pydantic model of a function's parameters.

    The fields have aliases, since a parameter may have a name that pydantic keeps for itself.
    """
    fields: dict[str, Any] = {}
    for name, one in interface.signature.parameters.items():
        by_name = one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)
        if one.annotation is one.empty or not by_name:
            raise TypeError(f"its parameter {name} needs a type, and must take a keyword")
        fields[f"p_{name}"] = one.annotation, ... if one.default is one.empty else one.default
    config = ConfigDict(extra="forbid", alias_generator=lambda key: key.removeprefix("p_"))
    return create_model(interface.name, __config__=config, **fields)
