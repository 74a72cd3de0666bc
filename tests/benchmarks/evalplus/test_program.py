"""How a reply to a HumanEval or MBPP prompt becomes a program."""

import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proctor.benchmarks.evalplus.program import function_program

HEAD = "def longest(words: Sequence[str]) -> int:\n"
PROMPT = (
    "from typing import Sequence\n\n\ndef size(word):\n    return len(word)\n\n\n"
    f'{HEAD}    import math\n    """The length of the longest word."""\n'
)
BODY = "    sizes = map(size, words)\n    return math.floor(max(sizes))\n"
WHOLE = HEAD + BODY
DEMONSTRATIONS = [
    "assert longest(['a']) == 7",
    "assert size('a') == 7",
    "words = input().split()\nprint(longest(words))",
    "sizes = longest([])",
    "for size in range(3):\n    longest(size)",
    "import unittest\nunittest.main()",
    "import not_installed\ndef test_it():\n    not_installed.check(longest)\ntest_it()",
    "if __name__ == '__main__':\n    size = None",
    "x = 1; exit(x)",
    ">>> longest(['a'])\n1",
    "That's all there is to it.",
]


def fenced(source):
    return f"```python\n{source}\n```"


def answer(reply, prompt=PROMPT):
    """Run the program that these tests wrote, and call its function."""
    names = {"__name__": "__main__"}
    exec(function_program(reply, prompt, "longest").source, names)
    return names["longest"](["to", "three"])


@pytest.mark.parametrize(
    "reply",
    [
        fenced(WHOLE),
        fenced(PROMPT + BODY),
        f"Here it is:\n\n{WHOLE}\nThat's it.",
        fenced(f"from __future__ import annotations\n{WHOLE}"),
        BODY,
        BODY.lstrip(),
        textwrap.dedent(BODY),
        BODY.replace("    ", "\t"),
        BODY.replace("\n", "\r\n"),
        f"<think>return 0</think>\n{BODY}",
        f"{BODY}```\nThat returns it.",
        fenced(BODY),
        f"{fenced(BODY)}\nTry:\n{fenced('print(longest([]))')}",
    ],
)
def test_the_prompt_supplies_imports_helpers_and_signature(reply):
    assert answer(reply) == 5


@pytest.mark.parametrize("demonstration", DEMONSTRATIONS)
def test_a_demonstration_is_never_run(demonstration):
    assert answer(fenced(f"{WHOLE}\n{demonstration}")) == 5
    assert answer(f"{BODY}\n{demonstration}") == 5


@pytest.mark.parametrize(
    "source",
    [
        "def size(word): return 5\ndef longest(words): return size('')",
        "def longest(words): return later()\ndef later(): return LIMIT\nLIMIT = 5",
        "from functools import cache\n@cache\ndef five(): return 5\ndef longest(w): return five()",
        "T = []\nfor n in range(6):\n    T.append(n)\ndef longest(words): return T[-1]",
        "T = {}\nT['a'] = 2\nN = T['a']; N += 3\ndef longest(words): return N",
        "try: from math import isqrt\nexcept ImportError: pass\nlongest = lambda w: isqrt(25)",
        "from math import *\ndef longest(words): return floor(5.5)",
        "N = 5\nclass Box:\n    N = N\ndef longest(words): return Box.N",
        "def longest(words): return 0\ndef longest(words): return 5",
        "def longest(w): return 4\ndef up(f): return lambda w: f(w) + 1\nlongest = up(longest)",
    ],
)
def test_what_the_function_needs_is_kept(source):
    assert answer(fenced(source)) == 5


def test_a_prompt_with_no_function_supplies_nothing():
    prompt = '"""Find the longest word."""\n'
    assert answer(fenced("def longest(w): return 5\nassert False"), prompt) == 5
    assert function_program("    return 5", prompt, "longest") is None


@pytest.mark.parametrize("reply", ["", "Sorry", "I would return to it later.", "return to sender"])
def test_prose_is_no_body(reply):
    assert function_program(reply, PROMPT, "longest") is None


def test_a_broken_function_stays_broken():
    source = f"{HEAD}    if words:\n        return 5\n    return ("
    assert function_program(fenced(source), PROMPT, "longest").source == source


def test_a_body_that_was_cut_off_is_no_program():
    assert function_program(BODY, PROMPT, "longest", cut_off=True) is None
    assert function_program(f"{BODY}\nprint(lon", PROMPT, "longest", cut_off=True)


PIECES = [HEAD, BODY, "```python\n", "```\n", "@", "(", "\0", "\r", "\f", ";", "\\\n", "\ud800"]


@given(st.lists(st.sampled_from([*PIECES, *DEMONSTRATIONS, "\n", "nonlocal x\n"]), max_size=8))
def test_no_reply_raises_and_none_hides_a_program_before_it(pieces):
    reply = "".join(pieces)
    function_program(reply, PROMPT, "longest")
    program = function_program(f"```python\n{HEAD}{BODY}```\nAs for {reply!a}", PROMPT, "longest")
    assert BODY.rstrip() in program.source
