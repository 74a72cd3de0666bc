"""An image for the sample tasks, and a scripted model for Terminus."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from proctor.benchmarks.harbor import PACKAGE
from proctor.core.replies import Usage
from tests.fake import Act
from tests.judge.images import private_podman
from tests.support import ROOT

IS_REQUIRED = bool(os.environ.get("REQUIRE_HARBOR"))
SAMPLES = ROOT / "data/sample/harbor"
IMAGE = "docker.io/library/debian:bookworm-slim"
"""The samples' base image. Here it is made of this machine's files."""
USAGE = Usage(input=8000, cache_read=8000, output=40)
"""It costs PRICE, and has enough input that a long conversation does not look cut."""
ENGINE_CONFIG = """\
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
"""


@contextlib.contextmanager
def podman_with_image():
    """Yield a private Podman. Its `config` is the file for CONTAINERS_CONF."""
    with private_podman() as podman:
        folder = podman.bin.parent
        podman.config = folder / "containers.conf"
        podman.config.write_text(ENGINE_CONFIG)
        (folder / "passwd").write_text("root:x:0:0::/root:/bin/bash\nada:x:7:7::/tmp:/bin/bash\n")
        (folder / "empty").mkdir()
        (folder / "empty").chmod(0o1777)
        more = {"etc/passwd": folder / "passwd", "tmp": folder / "empty"}
        for path in ("/lib/terminfo", "/usr/lib/locale/C.utf8"):
            more[path] = Path(path)
        tools = ["tmux", "id", "chroot", "chown", "find", "env", "base64"]
        podman.build(IMAGE, tools=tools, more=more)
        yield podman


def write_task(folder, test, **files):
    """Copy a sample to `folder`. It passes if the shell's `test` does. `files` replace its own."""
    shutil.copytree(SAMPLES / "add-up-orders", folder, dirs_exist_ok=True)
    verdict = f"if {test}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"
    (folder / "tests/test.sh").write_text(f"#!/bin/bash\ncat /log\n{verdict}\n")
    places = {
        "config": "task.toml",
        "dockerfile": "environment/Dockerfile",
        "compose": "environment/docker-compose.yaml",
        "solution": "solution/solve.sh",
        "tests": "tests/test.sh",
    }
    for name, text in files.items():
        (folder / places[name]).write_text(text)
    return folder


def publish_terminal_bench(work, monkeypatch, tasks):
    """Make the name `terminal-bench` stand for a local repository of tasks. Return its archive."""

    def git(*arguments):
        command = ["git", f"--git-dir={work.path}/git", f"--work-tree={tasks}", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    git("add", "--all")
    git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--message", "Add tasks")
    archive = work.path / "repository.tar.gz"
    git("archive", "--prefix=repository/", f"--output={archive}", "HEAD")
    monkeypatch.setenv("PROCTOR_HUB_CACHE", str(work.path / "cache"))
    source = PACKAGE.datasets["terminal-bench"]
    source = source._replace(place=archive.as_uri(), revision=git("rev-parse", "HEAD"))
    monkeypatch.setitem(PACKAGE.datasets, "terminal-bench", source)
    return archive


def turn_of(seen):
    turns = seen.body.get("messages") or seen.body["input"]
    return sum(turn.get("role") == "assistant" for turn in turns)


def typing(commands, seconds=0.3):
    """Return a script that types one command a turn, and then says twice that it is done."""

    def script(seen):
        left = commands[turn_of(seen) :]
        keys = [{"keystrokes": f"{command}\n", "duration": seconds} for command in left[:1]]
        reply = {"analysis": "", "plan": "", "commands": keys, "task_complete": not left}
        return Act(json.dumps(reply), reasoning=None, usage=USAGE)

    return script
