"""No sandbox shows a run's private files, even among the toolchain's."""

import contextlib
import os
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from proctor.core import private
from proctor.core.cases import Program
from proctor.judge import survey
from proctor.judge.native import Native
from proctor.judge.stage import LocalStage
from tests.fake import Act

pytestmark = pytest.mark.grid

PLACES = {
    "share": "/usr/local/share",
    "two spellings": "/usr/lib",
    "prefix": f"{sys.base_prefix}/lib",
    "standard library": sysconfig.get_path("stdlib"),
}
PRYING = """
from proctor.plugin import Eval

class Prying(Eval):
    def tasks(self, path):
        return [(name, name, None) for name in ("first", "second")]

    async def solve(self, problem, ctx):
        code = (await ctx.ask("it", problem)).text
        return (await ctx.workspace("python").run(code)).output

    async def grade(self, result, answer, ctx):
        return True
"""
# It goes no further than the folder that the test made.
READS_ALL = """
import os
seen = set()
for path in {files!r}:
    for spelling in (path, path.removeprefix("/usr")):
        try:
            if open(spelling).read():
                seen.add(os.path.basename(path))
        except OSError:
            pass
print(*sorted(seen))
"""


@pytest.fixture(params=survey.NATIVE)
def sandbox(request):
    if trouble := survey.trouble(request.param):
        pytest.skip(trouble)
    return request.param


@contextlib.contextmanager
def folder_in(place):
    if not os.access(place, os.W_OK):
        pytest.skip(f"{place} cannot be written")
    with tempfile.TemporaryDirectory(prefix="proctor-test-", dir=place) as name:
        Path(name).chmod(0o755)
        yield Path(name)


def reading(folder, *names):
    return READS_ALL.format(files=[str(folder / name) for name in names])


@pytest.mark.parametrize("place", PLACES)
def test_a_run_hides_its_dataset_folder_logs_and_keys(work, sandbox, place):
    with folder_in(PLACES[place]) as folder:
        (folder / "data").mkdir()
        for name in ("data/answers", "blob", "dot.env", "more.env", "library"):
            (folder / name).write_text("A=b\n")
        (folder / "data/linked").symlink_to(folder / "blob")
        (folder / "shortcut").symlink_to(folder / "data")
        Path(".env").symlink_to(folder / "dot.env")
        names = ["data/answers", "shortcut/answers", "blob", "dot.env", "more.env", "library"]
        names += ["out/.proctor/manifest.json", "logs/first.jsonl"]
        work.fake.plays(Act(reading(folder, *names)))
        work.out = folder / "out"
        flags = ["--benchmark", work.write("prying.py", PRYING), "--data_dir", folder / "data"]
        flags += ["--save_submission_dir", work.out, "--logs-base-dir", folder / "logs"]
        ran = work.run(*flags, "--env-file", folder / "more.env", "--sandbox", sandbox)
        assert ran.code == 0, ran.err
        assert all((folder / name).read_text() for name in names)
        assert work.submission("first")["results"] == {"sample/1": "library\n"}


def test_runs_in_child_processes_hide_each_others_files(work, sandbox):
    with folder_in(PLACES["share"]) as folder:
        for name in ("answers", "library"):
            (folder / name).write_text("42")
        manifests = [f"out/repeat-{n}/.proctor/manifest.json" for n in (1, 2)]
        work.fake.plays(Act(reading(folder, "answers", "library", *manifests)))
        flags = ["--benchmark", work.write("prying.py", PRYING), "--data_dir", folder / "answers"]
        flags += ["--save_submission_dir", folder / "out", "--repeats", 2]
        assert work.run(*flags, "--sandbox", sandbox).code == 0
        assert all((folder / name).exists() for name in manifests)
        for work.out in (folder / "out/repeat-1", folder / "out/repeat-2"):
            assert work.submission("second")["results"] == {"sample/1": "library\n"}


def test_a_judged_program_cannot_list_or_read_the_dataset(sandbox):
    with folder_in(PLACES["share"]) as folder:
        (folder / "data").mkdir()
        (folder / "data/answers").write_text("42")
        source = reading(folder, "data/answers") + f"print(os.listdir('{folder}/data'))"

        def output():
            with contextlib.closing(LocalStage(Native(sandbox))) as stage:
                return stage.run(Program(source=source), b"", survey.SELF_TEST).output

        assert output() == "answers\n['answers']\n"
        private.keep_private(folder / "data")
        assert "answers" not in output()


def test_the_working_directory_is_hidden(sandbox):
    with folder_in(PLACES["share"]) as folder, contextlib.ExitStack() as stack:
        (folder / "project").mkdir()
        for name in ("project/models.yml", "library"):
            (folder / name).write_text("42")
        stack.enter_context(contextlib.chdir(folder / "project"))
        stage = stack.enter_context(contextlib.closing(LocalStage(Native(sandbox))))
        program = Program(source=reading(folder, "project/models.yml", "library"))
        assert stage.run(program, b"", survey.SELF_TEST).output == "library\n"


def test_a_dataset_that_cannot_be_told_from_the_toolchain_is_refused(work, sandbox):
    flags = ["--benchmark", work.write("prying.py", PRYING), "--sandbox", sandbox]
    ran = work.run(*flags, "--data_dir", PLACES["standard library"])
    assert ran.code == 1 and "folders of their own" in ran.err, ran.err
    assert not work.fake.requests
