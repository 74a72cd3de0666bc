"""`--help` shows the common options, and `--help-all` every one."""

import pkgutil
import re
import sys

import pytest

from proctor.commands.arguments import groups
from proctor.commands.main import COMMANDS, SCRIPTS, script
from proctor.core.options import spellings
from tests.support import APPS

RULE = """
from proctor.plugin import Eval, option

class Mine(Eval):
    class Options(Eval.Options):
        words: int = option(3, "how many words to ask for")

    async def solve(self, problem, ctx): ...
    async def grade(self, result, answer, ctx): ...
"""


def listed(printed):
    return re.findall(r"^  ([\w-]+)", printed, re.MULTILINE)


def every_flag(command):
    fields = [
        one for _, group in groups(pkgutil.resolve_name(command.options)) for one in group.items()
    ]
    return [spellings(*one)[0] for one in fields]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_short_and_says_where_the_rest_is(work, name):
    brief = work.proctor(*name.split(), "--help")
    whole = work.proctor(*name.split(), "--help_all")
    assert (brief.code, whole.code) == (0, 0)
    assert listed(whole.out) == every_flag(COMMANDS[name])
    assert 0 < len(listed(brief.out)) <= 12
    assert ("--help-all" in brief.out) == (len(listed(brief.out)) < len(listed(whole.out)))


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("main", "--task_id"),
        ("run_all", "--task_list_file"),
        ("run_configs", "--configs"),
        ("scoring", "--submission_dir"),
    ],
)
def test_a_script_shows_the_flags_that_its_users_know(monkeypatch, capsys, name, flag):
    monkeypatch.setattr(sys, "argv", [f"{name}.py", "-h"])
    with pytest.raises(SystemExit, match="0"):
        script(name)
    printed = capsys.readouterr().out
    assert flag in listed(printed)
    assert len(listed(printed)) <= 12 < len(every_flag(SCRIPTS[name]))


@pytest.mark.parametrize(
    ("words", "shown", "hidden"),
    [
        (("run", "--benchmark", "apps"), "--comparison", "--shots"),
        (("run", "--benchmark", "mine.py"), "--words", "--comparison"),
        (("run", "--datasets", "gsm8k", "mmlu-pro"), "--shots", "--comparison"),
        (("run", "--datasets", "v2=arc-agi-2/evaluation"), "--preset", "--n_self_refine"),
        (("run", "--benchmark", "arc", "--strategy", "program"), "--n_self_refine", "--preset"),
        (("run", "--data-dir", APPS), "--comparison", "--shots"),
        (("run", "--suite", "suite.yml"), "--action-budget", "--shots"),
        (("run", "--strategy", "vote"), "--votes", "--max-turns"),
        (("score", "--task_dir", APPS), "--comparison", "--n_self_refine"),
    ],
)
def test_a_benchmarks_options_appear_when_it_is_named(work, words, shown, hidden):
    work.write("mine.py", RULE)
    work.write("suite.yml", "- {dataset: games, benchmark: arc3}")
    assert shown not in listed(work.proctor(words[0], "--help").out)
    flags = listed(work.proctor(*words, "--help").out)
    assert flags.count(shown) == 1
    assert hidden not in flags


def test_a_dataset_that_is_missing_does_not_stand_in_the_way_of_help(work):
    result = work.proctor("run", "--datasets", "absent.csv", "hf://owner/name", "--hel")
    assert (result.code, result.out) == (0, work.proctor("run", "--help").out)


@pytest.mark.parametrize(
    ("command", "usage"),
    [("score", "--submission_dir PATH"), ("status", "[root]"), ("compare", "a b")],
)
def test_the_usage_line_tells_what_is_required(work, command, usage):
    first_line = work.proctor(command, "--help").out.splitlines()[0]
    assert first_line == f"usage: proctor {command} [options] {usage}"
