"""Finds a language's toolchain on this machine, and the paths that a sandbox needs to run it."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

from platformdirs import user_cache_dir

from proctor.core.cases import SCRIPT
from proctor.core.errors import ProctorError, clip
from proctor.core.hashing import digest_text
from proctor.judge.languages import LANGUAGES, Language, known

SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"]

_PYTHON = """-I -c 'import site, sys
print(getattr(sys, "_base_executable", sys.executable), *site.getsitepackages(), sep="\\n")'"""
# What is on PATH may be a version manager's shim, so these are asked where they really are.
# Each prints its own path, and then any folders of libraries that it has elsewhere.
_WHERE = {
    "python3": f'"$0" {_PYTHON}',
    "pypy3": f'"$0" {_PYTHON}',
    "rustc": 'root=$(RUSTUP_AUTO_INSTALL=0 "$0" --print sysroot) && echo "$root/bin/rustc"',
    # Go ships its standard library uncompiled, and that is nine tenths of a build.
    "go": """export GOCACHE="$1/go"; root=$("$0" env GOROOT) && echo "$root/bin/go" &&
        "$0" build bufio container/heap fmt math/rand sort strings && echo "$GOCACHE" """,
    "node": '"$0" -p process.execPath',
    "perl": """"$0" -e 'print $^X'""",
    "julia": """"$0" --startup-file=no -e 'print(Sys.BINDIR, "/julia")'""",
    "lean": 'root=$("$0" --print-prefix) && echo "$root/bin/lean"',
    "leanc": 'root=$(lean --print-prefix) && echo "$root/bin/leanc"',
    "ghc": 'echo "$0" && "$0" --print-libdir && "$0" --print-global-package-db',
    "ocamlfind": 'echo "$0" && "$0" printconf conf',
}
_LIBRARIES_IN = {"python": "PYTHONPATH", "go": "WARM_CACHE"}
# What a sandbox sees of a tool's folder. The rest may be settings, tokens or other projects.
_PARTS = "bin lib lib64 libexec include share *-linux-gnu"
_MORE_PARTS = {"go": "pkg src go.env VERSION", "dotnet": "host packs sdk shared"}
_ALWAYS_SEEN = ("/usr/lib", "/usr/share", "/usr/local/lib", "/usr/local/share")
# Importing these compiles only the parts that programs use. `numpy.random` is last, so its bytecode
# shows that the job finished.
_COMPILE_NUMPY = (
    "import sys; sys.path.insert(0, sys.argv[1]); "
    "import numpy.fft, numpy.ma, numpy.polynomial, numpy.random"
)
_PERSONAL = (".local", ".cargo", ".config")


def on_host(key: str) -> Language:
    """Return the language with this machine's toolchain filled in."""
    language = LANGUAGES[known(key)]
    if key == SCRIPT:
        return replace(language, paths=numpy_paths())
    tools: dict[str, str] = {}
    paths: list[Path] = []
    environment = dict(language.environment)
    for name, tool in language.tools.items():
        program, *libraries = _locate(tool, language)
        libraries = [path for path in libraries if _may_be_seen(path)]
        tools[name] = str(program)
        paths += [program, *_installation(program, tool), *libraries]
        if name in _LIBRARIES_IN:
            environment[_LIBRARIES_IN[name]] = os.pathsep.join(map(str, libraries))
        if (program.parent.parent / "conda-meta").is_dir():  # Its wrapper scripts rely on this.
            environment["CONDA_PREFIX"] = str(program.parent.parent)
    folders = [str(Path(program).parent) for program in tools.values()]
    environment["PATH"] = os.pathsep.join(dict.fromkeys(folders + SYSTEM_PATH))
    outermost = [str(path) for path in paths if not any(up in paths for up in path.parents)]
    return replace(language.using(tools), paths=outermost, environment=environment)


def _locate(tool: str, language: Language) -> list[Path]:
    candidates = filter(None, (shutil.which(tool, path=folder) for folder in os.get_exec_path()))
    found = next((path for path in candidates if Path(path).resolve().name != "ccache"), None)
    cure = f"Install it (`{language.install}`), or use --sandbox docker."
    if not found:
        raise ProctorError(f"{language.title} needs {tool}, which is not on PATH. {cure}")
    command = ["/bin/sh", "-c", _WHERE.get(tool, 'echo "$0"'), found, user_cache_dir("proctor")]
    environment = {**os.environ, **language.environment}
    try:
        said = subprocess.run(
            command, input="", capture_output=True, text=True, env=environment, timeout=300
        )
    except subprocess.TimeoutExpired:
        raise ProctorError(f"{found} does not answer. {cure}") from None
    if said.returncode or not said.stdout.strip():
        raise ProctorError(f"{found} does not work: {clip(said.stderr, 200)} {cure}")
    return [Path(line).resolve() for line in said.stdout.splitlines()]


def _installation(program: Path, tool: str) -> list[Path]:
    root = program.parent.parent if program.parent.name == "bin" else program.parent
    if str(root / "bin") in SYSTEM_PATH or not _may_be_seen(root):
        return []
    patterns = f"{_PARTS} {_MORE_PARTS.get(tool, '')}".split()
    parts = [part for pattern in patterns for part in root.glob(pattern)]
    # The sandbox sees this folder's links already, and bwrap cannot mount on a link.
    if str(root).startswith(_ALWAYS_SEEN):
        parts = [part.resolve() for part in parts]
    return [part for part in parts if _may_be_seen(part.resolve())]


def _may_be_seen(path: Path) -> bool:
    """Return False if the path is, or holds, a place where people keep their work or keys."""
    private = [Path.cwd(), *(Path.home() / name for name in _PERSONAL)]
    return not any(place.resolve().is_relative_to(path) for place in private)


def own_python() -> tuple[str, list[str]]:
    """Return Proctor's interpreter, outside its virtual environment, and the paths it needs."""
    executable = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    base = {"installed_base": sys.base_prefix, "platbase": sys.base_exec_prefix}
    libraries = [sysconfig.get_path(name, vars=base) for name in ("stdlib", "platstdlib")]
    shared = Path(sys.base_prefix, "lib")
    if shared != Path("/usr/lib"):
        libraries.append(str(shared))
    return str(executable), [str(executable), *libraries]


def numpy_paths() -> list[str]:
    """Return NumPy's own folders. The packages beside it are the user's, and stay hidden."""
    spec = importlib.util.find_spec("numpy")
    if not spec or not spec.origin:
        raise ProctorError("NumPy is missing, and programs rely on it. Install Proctor again.")
    folder = Path(spec.origin).parent
    paths = [folder, Path(f"{folder}.libs")]
    # Without bytecode, NumPy is only slower.
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if not _is_compiled(folder):
            paths = paths if os.access(folder, os.W_OK) else [*_mirror(paths), *paths]
        if not _is_compiled(paths[0]):  # uv compiles nothing, and the sandbox cannot write here.
            command = [own_python()[0], "-I", "-S", "-c", _COMPILE_NUMPY, str(paths[0].parent)]
            subprocess.run(command, input=b"", capture_output=True, timeout=300)
    return [*map(str, paths)]


def _is_compiled(numpy: Path) -> bool:
    return (numpy / f"random/__pycache__/_pickle.{sys.implementation.cache_tag}.pyc").exists()


def _mirror(folders: list[Path]) -> list[Path]:
    """Mirror read-only folders in the cache with links, so that bytecode can go beside them."""
    key = digest_text(f"{folders[0]} {folders[0].stat().st_mtime}")
    root = Path(user_cache_dir("proctor"), f"numpy-{key}")
    for folder in folders:
        for file in folder.rglob("*"):
            if file.is_file() and file.suffix != ".pyc":
                link = root / file.relative_to(folder.parent)
                link.parent.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    link.symlink_to(file)
    return [root / folder.name for folder in folders]
