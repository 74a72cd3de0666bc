"""Builds a command's parser from its options, and reads a command line into them."""

import argparse
import contextlib
import functools
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from proctor.commands import brief_help
from proctor.commands.brief_help import Group
from proctor.config.benchmarks import offered, read_settings
from proctor.config.strategies import is_general
from proctor.config.suites import suite_benchmarks
from proctor.core.errors import UsageError
from proctor.core.options import Options, flag_of, is_list, kinds, leaves, spellings


class _WantsHelp(Exception):
    pass


class _Help(argparse.Action):
    """Stops at `--help`, which a parser with fewer options then answers."""

    def __call__(self, *_: Any, **__: Any) -> None:
        raise _WantsHelp


class _Once(argparse.Action):
    """Stores a flag's value, and refuses a second one that would replace it."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest, values) != values:
            # The values are not quoted, since an address may hold a key.
            raise UsageError(f"{option_string} is given twice, with different values. Keep one.")
        setattr(namespace, self.dest, values)


def groups(
    settings: type[Options],
    benchmark: str | None = None,
    strategy: str | None = None,
    others: Sequence[str] = (),
) -> Iterator[Group]:
    """Yield the options under their headings. A field with no description has no flag."""
    shown = {name: leaf for name, leaf in leaves(settings).items() if leaf.field.description}
    theirs = offered(settings, benchmark, strategy)
    for other in others:
        theirs |= offered(settings, other)
    for kind, taken in theirs.items():
        for name, leaf in leaves(kind).items():
            if name in taken:
                shown.setdefault(name, leaf)
    headed: dict[str, dict[str, FieldInfo]] = {}
    for name, leaf in shown.items():
        headed.setdefault(leaf.heading or "The benchmark", {})[name] = leaf.field
    yield from headed.items()


def describe(field: FieldInfo) -> str:
    description = field.description or ""
    if field.is_required() or field.default_factory or not field.default:
        return description
    return f"{description} (default: {field.default})"


def metavar(field: FieldInfo) -> str | None:
    flag = flag_of(field)
    if flag.action == "store_true":
        return None
    allowed = kinds(field.annotation)
    usual = {bool: "BOOL", int: "N", float: "X", Path: "PATH"}
    choices = "|".join(word for word in allowed if isinstance(word, str))
    named = next((name for kind, name in usual.items() if kind in allowed), "NAME")
    return flag.metavar or choices or named


def parse(
    settings: type[Options],
    arguments: Sequence[str],
    prog: str,
    description: str,
    common: Sequence[str] = (),
) -> Any:
    """Read a command line into `settings`. `common` names the options that `--help` shows."""
    own = leaves(settings)
    named = _named_plugins(settings, arguments if "benchmark" in own else [])
    with contextlib.redirect_stdout(sys.stderr):  # A plug-in may print, and JSON may follow.
        others = suite_benchmarks(named.suite) if "suite" in own else []
        listed = list(groups(settings, named.benchmark, named.strategy, others))
    parser = _parser(prog, description, listed, own)
    try:
        parsed = parser.parse_args(_spelled_out(arguments, listed))
    except _WantsHelp:
        taken = [name for _, fields in listed for name in fields]
        shown = [brief_help.common_options(settings, common)]
        shown += _named_options(named, others, taken if "options" in own else [])
        brief = _parser(prog, description, shown, own)
        brief.epilog = _more_help(prog, taken, shown)
        brief.print_help()
        brief.exit()
    return read_settings(settings, vars(parsed), others)


def _parser(
    prog: str, description: str, listed: Sequence[Group], own: Collection[str]
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog,
        "%(prog)s [options]",
        description,
        formatter_class=functools.partial(argparse.HelpFormatter, max_help_position=30),
        argument_default=argparse.SUPPRESS,
        add_help=False,
    )
    parser.add_argument("-h", "--help", action=_Help, nargs=0, help=argparse.SUPPRESS)
    parser.add_argument("--help-all", action="help", help=argparse.SUPPRESS)
    for heading, fields in listed:
        group = parser.add_argument_group(heading)
        for name, field in fields.items():
            flags = spellings(name, field)
            details = _details(field)
            if flags[0].startswith("-"):
                details["dest"] = name
                details["action"] = _action(field)
                details["required"] = field.is_required() and name in own
                if details["required"]:
                    parser.usage = f"{parser.usage} {flags[0]} {details['metavar']}"
            else:
                details["metavar"] = name
                details["nargs"] = _positional_count(field)
                shown = {None: name, "?": f"[{name}]", "*": f"[{name} ...]"}[details["nargs"]]
                parser.usage = f"{parser.usage} {shown}"
            group.add_argument(*flags, **details)
    return parser


def _named_options(
    named: argparse.Namespace, others: Sequence[str], taken: Sequence[str]
) -> Iterator[Group]:
    """Yield the options of the benchmarks and the strategy that a command line names, each once."""
    if not taken:
        return
    benchmarks = [named.benchmark] if named.benchmark else map(brief_help.benchmark_of, named.data)
    left = set(taken)
    for benchmark in filter(None, [*benchmarks, *others]):
        heading, fields = brief_help.benchmark_options(benchmark, named.strategy, left)
        left -= fields.keys()
        yield heading, fields
    if is_general(named.strategy):
        yield brief_help.strategy_options(named.strategy, left)


def _more_help(prog: str, taken: Sequence[str], shown: Sequence[Group]) -> str | None:
    if len(taken) == sum(len(fields) for _, fields in shown):
        return None
    more = f"`{prog} --help-all` lists all {len(taken)} options."
    if len(shown) == 1 and "benchmark" in taken:
        more += " To see a benchmark's own, name it: `--benchmark apps --help`."
    return more


def _named_plugins(settings: type[Options], arguments: Sequence[str]) -> argparse.Namespace:
    """Look for the flags that name a benchmark or a strategy, since those bring more flags."""
    finder = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--benchmark", nargs="?")
    finder.add_argument("--strategy", nargs="?")
    finder.add_argument("--suite", action="extend", nargs="*", default=[])
    data_flags = ("--datasets", "--data_dir", "--task_dir")
    finder.add_argument(*data_flags, dest="data", action="extend", nargs="*", default=[])
    found, _ = finder.parse_known_args(_spelled_out(arguments, list(groups(settings))))
    return found


def _positional_count(field: FieldInfo) -> str | None:
    if is_list(field):
        return "*"
    if field.is_required():
        return None
    return "?"


def _action(field: FieldInfo) -> str | type[argparse.Action]:
    """Choose what a flag does with its value, so that a second use never drops the first."""
    if action := flag_of(field).action:
        return action
    if is_list(field):
        return "extend"
    return _Once


def _details(field: FieldInfo) -> dict[str, Any]:
    """Return argparse's keywords for an option. Its Options class checks and converts the value."""
    flag = flag_of(field)
    details: dict[str, Any] = {"help": describe(field).replace("%", "%%")}
    if flag.action != "store_true":
        details["metavar"] = metavar(field)
    if not flag.action and is_list(field):
        details["nargs"] = "+"
    elif not flag.action and (flag.const is not None or bool in kinds(field.annotation)):
        details |= {"nargs": "?", "const": True}
    return details


def _spelled_out(arguments: Sequence[str], listed: Sequence[Group]) -> list[str]:
    """Rewrite each flag in its full spelling.

    `_` and `-` are interchangeable, also in a prefix. argparse refuses a prefix that is ambiguous.
    """
    fields = {name: field for _, group in listed for name, field in group.items()}
    whole = {flag.replace("_", "-"): flag for n, f in fields.items() for flag in spellings(n, f)}
    whole["--help-all"] = "--help-all"
    options = [spellings(name, field) for name, field in fields.items()] + [["--help"]]
    positionals = [f for n, f in fields.items() if not spellings(n, f)[0].startswith("-")]

    def spell(argument: str, following: str) -> str:
        flag, equals, value = argument.partition("=")
        if not flag.startswith("--") or flag == "--":
            return argument
        dashed = flag.replace("_", "-")
        fitting = [
            flags[0]
            for flags in options
            if any(one.replace("_", "-").startswith(dashed) for one in flags)
        ]
        if dashed in whole:
            flag = whole[dashed]
        elif len(fitting) == 1:
            flag = fitting[0]
        if flag == "--json" and not equals and any(_suits(one, following) for one in positionals):
            return "--json=-"
        return flag + equals + value

    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*map(spell, arguments[:end], [*arguments[1:], ""]), *arguments[end:]]


def _suits(positional: FieldInfo, word: str) -> bool:
    """Whether the word after a bare --json is this argument, and not a file to write."""
    if Path in kinds(positional.annotation):
        return os.path.isdir(word) or word.endswith("*")  # noqa: PTH112 (it need not be a valid path)
    return word != "-" and not os.path.splitext(word)[1][1:].isalpha()  # noqa: PTH122
