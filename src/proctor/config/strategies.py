"""Finds a strategy by its name or its file."""

import ast
import importlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from proctor.config import plugins
from proctor.core.errors import ProctorError
from proctor.core.hashing import digest
from proctor.core.options import Options, as_label, flag_of, option
from proctor.core.strategy import Solve, Strategy, StrategyOptions

BUILT_IN = ("vote", "tools")
"""The names of the modules in `strategies/` that --strategy accepts."""


class StrategyChoice(Options):
    """The strategy"""

    strategy: str | None = option(
        None,
        f"{', '.join(BUILT_IN)}, a file of your own, or a name on the benchmark's page",
        "--strategy",
        metavar="NAME|FILE",
    )


def is_general(source: object) -> bool:
    """Return whether `--strategy` names one that suits any benchmark, not a benchmark's own."""
    return str(source).lower() in BUILT_IN or plugins.is_file(str(source))


def option_classes(source: object) -> list[type[Options]]:
    """Return the options of the built-in strategies, and of the user's if `source` is a file."""
    own = [str(source)] if plugins.is_file(str(source)) else []
    return [StrategyChoice, *map(options_of, (*own, *BUILT_IN))]


def options_of(source: str) -> type[StrategyOptions]:
    return _options(_module(source))


def make_strategy(source: str, values: Mapping[str, Any]) -> Strategy:
    module = _module(source)
    name = identity = source = source if plugins.is_file(source) else source.lower()
    if plugins.is_file(source):
        source = plugins.trust(source)
        name = Path(source).stem
        # Comments and spacing do not make another experiment.
        identity = f"{name} ({digest(ast.unparse(ast.parse(module.__source__)))})"
    kind = _options(module)
    options = kind.read({key: values[key] for key in kind.model_fields if key in values})
    bound = getattr(module, "bound", None)
    labels = [name]
    for key, field in kind.model_fields.items():
        flag = flag_of(field)
        if (value := getattr(options, key)) != field.default and not flag.quiet:
            labels.append(as_label(flag.label or f"{key} {{}}", key, value))
    return Strategy(name, source, identity, labels, options, module.strategy, bound)


def recorded_strategy(source: str, values: Mapping[str, Any]) -> Strategy:
    """Load a run's strategy. If its file is untrusted or gone, only stored results are scored."""
    if plugins.is_file(source) and not (plugins.is_trusted(source) and Path(source).is_file()):
        labels = values.get("strategy_labels", ())
        return Strategy(Path(source).stem, source, "", labels, StrategyOptions(), _absent)
    return make_strategy(source, values)


def _absent(solve: Solve, options: Any) -> Solve:
    async def solve_without_file(problem: Any, ctx: Any) -> Any:
        return await ctx.step("#absent", lambda: None)  # Never recorded, so the replay stops here.

    return solve_without_file


def _module(source: str) -> ModuleType:
    if not plugins.is_file(source):
        return importlib.import_module(f"proctor.strategies.{source.lower()}")
    module = plugins.import_file(Path(source))
    function = getattr(module, "strategy", None)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ProctorError(
            f"{source} should have `def strategy(solve, options)`, which returns a new `solve`. "
            "See docs/strategies.md."
        )
    return module


def _options(module: ModuleType) -> type[StrategyOptions]:
    kind = getattr(module, "Options", StrategyOptions)
    if not (isinstance(kind, type) and issubclass(kind, StrategyOptions)):
        raise ProctorError(f"{module.__file__}: write `class Options(StrategyOptions)`.")
    return kind
