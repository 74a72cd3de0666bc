"""Imports an SDK without the request and response types that Proctor never uses.

`import openai` spends five sixths of its time on `openai.types`, whose packages only re-export
names from their submodules. This module makes such a package import a submodule when one of its
names is first used. Other code in the process can still import any type. The one difference is
that a star import brings in the re-exported names without the submodules.
"""

import ast
import contextlib
import importlib
import sys
from collections.abc import Generator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


@contextlib.contextmanager
def on_demand(package: str) -> Generator[None]:
    """Within this block, a package and those below it are imported lazily."""
    # The list is replaced and not changed, since another thread's import may be reading it.
    sys.meta_path = [finder := _Finder(package), *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [other for other in sys.meta_path if other is not finder]


class _Finder:
    def __init__(self, package: str) -> None:
        self._package = package

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not f"{name}.".startswith(f"{self._package}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader) and spec.submodule_search_locations:
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        origins = _origins(self.get_data(self.path))
        if origins is None:
            super().exec_module(module)
            return

        def find(name: str) -> Any:
            if name in origins:
                source, original = origins[name]
                return getattr(importlib.import_module(source, self.name), original)
            is_public = name.isidentifier() and not name.startswith("_")
            if is_public and PathFinder.find_spec(f"{self.name}.{name}", module.__path__):
                return importlib.import_module(f"{self.name}.{name}")
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        vars(module).update(
            __getattr__=find, __all__=[*origins], __dir__=lambda: [*{*vars(module), *origins}]
        )


def _origins(source: bytes) -> dict[str, tuple[str, str]] | None:
    """Map each name that a package re-exports to its module and its name there.

    Return None if the package does anything else, since then it has to be run.
    """
    origins: dict[str, tuple[str, str]] = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.ImportFrom(module="__future__") | ast.Assign(targets=[ast.Name("__all__")]):
                pass
            case ast.ImportFrom(module=str(module), names=names) if names[0].name != "*":
                path = "." * statement.level + module
                origins |= {alias.asname or alias.name: (path, alias.name) for alias in names}
            case _:
                return None
    return origins
