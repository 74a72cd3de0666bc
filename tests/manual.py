"""Follows a page of the manual as a reader would, against the loopback provider.

A block whose first line is a comment with a file's name is saved as that file. Other Python
blocks are run, and so is each line of a shell block. A line must exit with 0, unless it ends in a
comment such as `# exits with 1`.
"""

import pkgutil
import re
import shlex
from dataclasses import dataclass
from string import Template

import yaml

from proctor.commands.arguments import parse
from proctor.commands.main import COMMANDS
from tests.support import KEY, ROOT, finish

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
LOCAL_SERVER = "http://127.0.0.1:8000/v1"

# Lines that match are not run. If the program is Proctor, their flags are still parsed.
CANNOT_RUN = {
    r"^(source|docker|openssl|dask) ": "It starts another tool",
    r"^proctor view": "It never ends",
    r"-- +inspect ": "It needs Inspect AI",
    r"--config sonnet-agent": "It needs Claude Code",
    r"--judge-cluster": "It needs a cluster",
    r"--sandbox docker": "It needs Docker and a published image",
    r"sample/arc3": "It needs Python 3.12",
    r"humaneval-plus|livecodebench|arc-prize|--reference": "It needs the real download",
}
# Likewise for every line of these pages. The tests of containers and of Harbor run their examples.
NEED_CONTAINERS = ("docs/containers.md", "docs/harbor.md")


@dataclass
class Block:
    language: str
    text: str

    @property
    def file(self):
        named = re.match(r"# ([\w/]*\.\w+)\n", self.text)
        return named and named[1]

    @property
    def content(self):
        return self.text.partition("\n")[2]


def blocks(page):
    text = (ROOT / page).read_text("utf-8")
    found = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
    return [Block(*parts) for parts in found]


def saved_files(page):
    return {block.file: block.content for block in blocks(page) if block.file}


def follow(work, page):
    """Do what a page shows, in order. Return the result of each command that ran, by its line."""
    results = {}
    shell_variables = {}
    python_names = {}
    for block in blocks(page):
        if block.file:
            _save(work, block)
        elif block.language == "python":
            exec(block.text, python_names)
        elif block.language == "sh":
            for line in block.text.replace("\\\n", "").splitlines():
                if result := _run(work, page, line, shell_variables):
                    results[line.partition("  #")[0].strip()] = result
        else:
            assert block.language == "text", f"Name this block's file: {block.text}"
    return results


def _save(work, block):
    content = block.content.replace(LOCAL_SERVER, work.fake.url).replace("your-key", KEY)
    if block.file == "provider_config.yml":
        # The rows that are there keep every vendor's address on loopback.
        rows = yaml.safe_load((work.path / block.file).read_text())
        for name, row in yaml.safe_load(content).items():
            rows[name] = rows.get(name, {}) | row
        content = rows
    work.write(block.file, content)


def _run(work, page, printed, variables):
    line = Template(printed).safe_substitute(variables).replace(LOCAL_SERVER, work.fake.url)
    program, *words = shlex.split(line, comments=True)
    if "=" in program:
        name, _, value = program.partition("=")
        variables[name] = value
        return None
    if program == "make":  # These set up or run the tests themselves.
        assert re.search(rf"^{words[0]}:", (ROOT / "Makefile").read_text(), re.MULTILINE), line
        return None
    if page in NEED_CONTAINERS or any(re.search(pattern, line) for pattern in CANNOT_RUN):
        if program == "proctor":
            _parse_flags(words)
        return None
    if program == "python":
        result = finish(work.fork(*words[1:], program=[ROOT / words[0]]))
    else:
        assert program == "proctor", line
        if words[:2] == ["data", "fetch"]:
            words += ["--source", f"{words[2]}.zip"]
        result = work.proctor(*words)
    status = re.search(r"# exits with (\d+)", line)
    assert result.code == (int(status[1]) if status else 0), f"{line}\n{result.out}{result.err}"
    return result


def _parse_flags(words):
    length = 2 if " ".join(words[:2]) in COMMANDS else 1
    command = COMMANDS[" ".join(words[:length])]
    parse(pkgutil.resolve_name(command.options), words[length:], "proctor", command.summary)
