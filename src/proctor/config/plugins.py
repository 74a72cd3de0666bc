"""Loads a user's own class: from a Python file, or from an installed entry point."""

import contextlib
import importlib.metadata
import importlib.util
import inspect
import os
import sys
import traceback
import types
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

from proctor.config.state import state_dir
from proctor.core.code import source_files, variables_in
from proctor.core.errors import ProctorError, clip, some
from proctor.core.files import read_text
from proctor.core.hashing import digest, fingerprint
from proctor.core.reads import Reads, edited, watching

_PREFIX = "proctor_plugin_"
_folders: list[str] = []
"""The folders that were put on `sys.path` for plug-ins."""


def is_file(name: str) -> bool:
    return name.lower().endswith(".py")


def trust(file: str) -> str:
    """Record that the user has named this file, so it may be run. Return its absolute path."""
    file = str(Path(file).expanduser().resolve())
    (state_dir("plugins") / digest(file)).touch()
    return file


def is_trusted(source: str) -> bool:
    """Whether a plug-in that a manifest names may be run.

    A manifest may come from anyone, so a file is run only if this user has named it before.
    """
    return not is_file(source) or (state_dir("plugins") / digest(source)).exists()


def installed(group: str) -> dict[str, importlib.metadata.EntryPoint]:
    return {point.name.lower(): point for point in importlib.metadata.entry_points(group=group)}


def exists(name: str, group: str) -> bool:
    return is_file(name) or name.lower() in installed(group)


def load(name: str, group: str, fits: Callable[[type], bool], what: str) -> Any:
    """Load the one class that `fits`, from the file or the entry point called `name`."""
    if is_file(name):
        module = import_file(Path(name))
        own = [v for v in vars(module).values() if getattr(v, "__module__", 0) == module.__name__]
    else:
        try:
            own = [installed(group)[name.lower()].load()]
        except Exception as error:
            raise ProctorError(f"The plug-in {name} does not load: {error!r}.") from None
    found = [kind for kind in own if isinstance(kind, type) and fits(kind)]
    found = [kind for kind in found if not any(kind in other.__mro__[1:] for other in found)]
    if len(found) != 1:
        seen = f", not {some([kind.__name__ for kind in found])}" if found else ""
        raise ProctorError(f"{name} should define one {what}{seen}. See docs/extending.md.")
    if inspect.isabstract(found[0]):
        missing = ", ".join(sorted(vars(found[0])["__abstractmethods__"]))
        raise ProctorError(f"{name}: {found[0].__name__} lacks {missing}. Add it.")
    return found[0]


def import_file(path: Path) -> types.ModuleType:
    """Import a user's file, afresh if it or anything that it rests on has changed."""
    path = path.expanduser().resolve()
    name = _PREFIX + digest(str(path))
    source = read_text(path)
    _look_beside(path)
    importlib.invalidate_caches()
    files = source_files(path)
    code = fingerprint(files)
    known = vars(sys.modules[name]) if name in sys.modules else {}
    if known.get("__code__") == code and not edited(known["__reads__"]):
        return sys.modules[name]
    if known:
        _forget(files)
    _drop_stale_bytecode(files)
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    reads = Reads()
    reads.add_variables({name for file in files for name in variables_in(file)})
    try:
        with watching(reads):
            exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[name]
        _forget(files)
        raise ProctorError(blame(error, str(path))) from None
    vars(module).update(__source__=source, __code__=code, __reads__=reads.files)
    return module


def _look_beside(path: Path) -> None:
    """Let a file import its own neighbours, and not another plug-in's of the same name."""
    folder = str(path.parent)
    others = [other for other in _folders if other != folder and other in sys.path]
    if folder not in sys.path:
        sys.path.append(folder)  # After the installed modules, so that it hides none.
        _folders.append(folder)
    for other in others:
        sys.path.remove(other)
        sys.path.append(other)
    starts = tuple(others)
    for name, module in [*sys.modules.items()] if others else ():
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if not file.startswith(starts):  # Most are not, and a process has thousands.
            continue
        top = name.partition(".")[0]
        is_anothers = any(file.startswith(os.path.join(other, top)) for other in others)  # noqa: PTH118
        if is_anothers and (path.with_name(f"{top}.py").exists() or path.with_name(top).is_dir()):
            del sys.modules[name]


def _forget(files: list[Path]) -> None:
    """Make the next import of these modules read them again."""
    names = {str(file) for file in files}
    for name, module in [*sys.modules.items()]:
        if name != "__main__" and getattr(module, "__dict__", {}).get("__file__") in names:
            del sys.modules[name]


def _drop_stale_bytecode(files: list[Path]) -> None:
    """Delete bytecode that is older than its source.

    Python would reuse it after an edit that keeps the size and comes within the same second.
    """
    for file in files:
        bytecode = Path(importlib.util.cache_from_source(str(file)))
        with contextlib.suppress(OSError):
            if bytecode.stat().st_mtime_ns <= file.stat().st_mtime_ns:
                bytecode.unlink()


def reads_of(path: Path) -> dict[str, str | None]:
    """Return the files that a user's file read while it was imported, if it has been."""
    module = sys.modules.get(_PREFIX + digest(str(path)))
    return dict(vars(module).get("__reads__", {})) if module else {}


def imported_files() -> list[Path]:
    """List the plug-in files loaded so far. Another process needs them to unpickle classes."""
    files = (Path(m.__file__ or "") for n, m in [*sys.modules.items()] if n.startswith(_PREFIX))
    return [file for file in files if file.is_file()]  # An earlier run's may have been deleted.


@contextlib.contextmanager
def own_code() -> Generator[None]:
    """Turn an exception in a benchmark's or provider's code into a one-line ProctorError."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise as_users_error(error)  # noqa: B904 (it has its cause)


def as_users_error(error: BaseException) -> ProctorError:
    if isinstance(error, ProctorError):
        return error
    blamed = ProctorError(blame(error))
    blamed.__cause__ = error
    return blamed


def blame(error: BaseException, file: str | None = None) -> str:
    """Describe a plug-in's exception in one line, with its file and line number."""
    files = {file, *map(str, imported_files())}
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((f for f in reversed(frames) if f.filename in files), frames[-1])
    place = error if isinstance(error, SyntaxError) and error.filename == file else frame
    return f"{place.filename}, line {place.lineno}: {type(error).__name__}: {clip(str(error))}."
