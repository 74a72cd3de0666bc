"""Hashes code, so that what it worked out is not reused once it has been edited."""

import abc
import ast
import contextlib
import functools
import hashlib
import importlib.util
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

from proctor.core.hashing import content_hash, digest, digest_text

_LIBRARIES = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    str(Path(__file__).parents[1]),
    "<frozen",
)
_VARIABLE = re.compile(rb"""\b(?:environ\[|environ\.get\(|getenv\()\s*["'](\w+)["']""")
_CONSTANTS = (str, bytes, int, float, tuple, frozenset, Path)
_DATA = (*_CONSTANTS, list, dict, set)


def is_library(file: str) -> bool:
    """Return whether a file belongs to Python, an installed package or Proctor."""
    return file.startswith(_LIBRARIES)


def is_users(thing: type | ModuleType) -> bool:
    """Return whether a class or module is the user's own, and not a library's."""
    # `type(name, bases, members)` puts a subclass of an abstract class in the module `abc`.
    if isinstance(thing, type) and thing.__module__ == "abc":
        return thing.__name__ not in vars(abc)
    module = sys.modules.get(thing.__module__) if isinstance(thing, type) else thing
    if file := getattr(module, "__file__", None):
        return not is_library(file)
    return getattr(module, "__name__", "__main__") not in sys.builtin_module_names


def source_files(file: Path) -> list[Path]:
    """List a file and the user's own modules that it imports, however indirectly."""
    found = [file]
    for one in found:
        for name in _imports(_text(one)):
            found += [other for other in _files_of(name) if other not in found]
    return found


def hash_files(files: Iterable[Path]) -> str:
    """Hash Python files. Their comments and spacing make no difference."""
    return digest(sorted(_hash_source(_text(file)) for file in files))


def variables_in(file: Path) -> set[str]:
    """Return the environment variables that a file names in `os.environ` or `os.getenv`."""
    return {name.decode() for name in _VARIABLE.findall(_text(file))}


@functools.cache
def hash_package(name: str) -> str:
    """Hash the source of an installed package or module."""
    module = importlib.import_module(name)
    folders = getattr(module, "__path__", ())
    files = [file for folder in folders for file in Path(folder).rglob("*.py")]
    whole = hashlib.sha256()
    for file in sorted(files) or [Path(module.__file__ or "")]:
        whole.update(file.read_bytes())
    return whole.hexdigest()[:16]


def hash_function(function: object) -> str:
    """Hash a function of the user's, with the helpers and constants that it names."""
    return _Reach(_CONSTANTS).hash(function)


def hash_class(kind: type) -> str:
    """Hash a class that has no file of its own, with all the code and data that it names."""
    reach = _Reach(_DATA, with_closures=True)
    reach.names.update(name for base in kind.__mro__ if is_users(base) for name in vars(base))
    return reach.hash(kind)


class _Reach:
    """Follows names from one piece of the user's code to the next."""

    def __init__(self, data: tuple[type, ...], *, with_closures: bool = False) -> None:
        self.names: set[str] = set()
        """Every global and attribute that the code so far mentions."""
        self._data = data
        self._with_closures = with_closures
        self._parts: list[str] = []
        self._seen: dict[int, object] = {}
        self._namespaces: list[type | ModuleType] = []

    def hash(self, start: object) -> str:
        self._visit(start)
        visited = -1
        while visited < len(self._seen):
            visited = len(self._seen)
            for namespace in [*self._namespaces]:
                for name in self.names.intersection(vars(namespace)):
                    self._visit_named(name, vars(namespace)[name])
        return digest(sorted(set(self._parts)))

    def _visit_named(self, name: str, value: object) -> None:
        if not isinstance(value, self._data):
            self._visit(value)
        elif not name.startswith("__"):
            self._parts.append(f"{name}={_hash_data(value)}")

    def _visit(self, value: object) -> None:
        if id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, type | ModuleType):
            bases = value.__mro__ if isinstance(value, type) else [value]
            self._namespaces += filter(is_users, bases)
        else:
            for inner in (type(value), *_wrapped(value)):
                self._visit(inner)
            if self._with_closures and is_users(type(value)):
                for name, attribute in [*getattr(value, "__dict__", {}).items()]:
                    self._visit_named(name, attribute)

    def _visit_function(self, function: FunctionType) -> None:
        is_own = not is_library(function.__code__.co_filename)
        if is_own:
            codes = [*_nested(function.__code__)]
            self._parts += map(_hash_code, codes)
            names = {name for code in codes for name in code.co_names}
            self.names |= names
            for name in names.intersection(function.__globals__):
                self._visit_named(name, function.__globals__[name])
        for name, value in enclosed(function).items():
            if is_own and self._with_closures:
                self._visit_named(name, value)
            elif is_own or callable(value):  # A library's decorator may wrap the user's function.
                self._visit(value)


class _Same:
    """A cache's key for one object, which need not be hashable or quick to compare."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _hash_data(value: object) -> str:
    """Hash a value, and only once if it cannot change: a tool may name a whole corpus."""
    may_be_large = isinstance(value, str | bytes | tuple | frozenset)
    return (may_be_large and _hash_if_fixed(_Same(value))) or content_hash(value)


@functools.lru_cache(256)
def _hash_if_fixed(constant: _Same) -> str | None:
    return content_hash(constant.value) if _is_fixed(constant.value) else None


def _is_fixed(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_fixed, value))
    return isinstance(value, str | bytes | int | float | None)


def enclosed(function: FunctionType) -> dict[str, object]:
    """Return the values that a function carries with it: its closure and its defaults."""
    values = {f"default {n}": value for n, value in enumerate(function.__defaults__ or ())}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    return values


def _wrapped(value: object) -> list[object]:
    """List the functions and objects behind a method, property, partial or cached function."""
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):
        return [getattr(value, "__wrapped__", None)]
    return [type(value).__call__] if callable(value) else []


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


@functools.lru_cache(1024)
def _hash_code(code: CodeType) -> str:
    constants = [c for c in code.co_consts if not isinstance(c, CodeType)]
    return content_hash([code.co_code.hex(), code.co_names, constants])


def _text(file: Path) -> bytes:
    with contextlib.suppress(OSError):
        return file.read_bytes()
    return b""


@functools.lru_cache(256)
def _hash_source(source: bytes) -> str:
    with contextlib.suppress(SyntaxError, ValueError):
        return digest_text(ast.unparse(ast.parse(source)))
    return hashlib.sha256(source).hexdigest()


@functools.lru_cache(256)
def _imports(source: bytes) -> list[str]:
    """List the top-level names that a module imports, in its functions too."""
    names: set[str] = set()
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return sorted({name.partition(".")[0] for name in names})


def _files_of(name: str) -> list[Path]:
    """List the files of a top-level module or package, if it is the user's own."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if not spec:
        return []
    if folders := spec.submodule_search_locations:
        own = (Path(folder) for folder in folders if not is_library(folder))
        return sorted(file for folder in own for file in folder.rglob("*.py"))
    is_own = spec.origin and spec.origin.endswith(".py") and not is_library(spec.origin)
    return [Path(str(spec.origin))] if is_own else []
