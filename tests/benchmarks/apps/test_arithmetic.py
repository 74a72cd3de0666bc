import itertools
import json
import random

import pytest

from proctor.benchmarks.coding import compare
from proctor.benchmarks.coding.problems import Problem
from proctor.benchmarks.coding.prompts import examples
from proctor.judge.inside.values import decode, encode
from proctor.scoring.stats import pass_at


def value(dice, depth=3):
    leaves = [None, True, 0, 1, -7, 10**150, 0.5, "", "é\n", "1"]
    if not depth or dice.random() < 0.4:
        return dice.choice(leaves)
    items = [value(dice, depth - 1) for _ in range(dice.randint(0, 3))]
    return dice.choice([items, tuple(items), dict(zip(("int", 2, (1, 2)), items, strict=False))])


def test_values_cross_the_sandboxs_edge_unchanged():
    dice = random.Random(0)
    for _ in range(1000):
        sent = value(dice)
        received = decode(json.loads(json.dumps(encode(sent))))
        assert repr(received) == repr(sent)
        assert compare.same_value(received, sent)
        assert not compare.same_value([received], sent)


def test_layout_never_matters_and_a_changed_integer_always_does():
    dice = random.Random(0)
    for _ in range(500):
        numbers = [dice.randint(-(10 ** dice.randint(1, 30)), 10**9) for _ in range(5)]
        expected = " ".join(map(str, numbers))
        laid_out = "".join(
            f"{n}{dice.choice([' ', '  ', chr(10), chr(13) + chr(10)])}" for n in numbers
        )
        assert compare.same_tokens(laid_out, expected, real=dice.random() < 0.5)
        numbers[dice.randrange(5)] += 1
        assert not compare.same_tokens(" ".join(map(str, numbers)), expected, real=True)


@pytest.mark.parametrize(
    ("got", "wanted", "real", "same"),
    [
        ("2.0", "2", False, False),
        ("2.0000001", "2", True, True),
        ("1000000500.0", "1000000007", True, False),
        ("2", "2.000000", True, True),
        ("1e-7", "0.0", True, True),
        ("1000000.5", "1000000.0", True, True),
        ("1.00001", "1.0", True, False),
        ("nan", "1.0", True, False),
        ("1e999", "1.0", True, False),
        ("10", "1e1", False, False),
        ("yes", "YES", False, False),
    ],
)
def test_decimals(got, wanted, real, same):
    assert compare.same_tokens(got, wanted, real=real) is same


def test_legacy_keeps_the_references_quirks():
    assert not compare.legacy_same_text("1\n2", "1\n \n2\n3")
    assert compare.legacy_same_value([(1, 2)], [[[1, 2]]])
    assert compare.legacy_same_value({1: 2}, [{"1": 2}, "dropped"])


def test_pass_at_k_is_the_share_of_draws_with_a_correct_sample():
    for samples in range(1, 7):
        for correct, k in itertools.product(range(samples + 1), range(1, samples + 1)):
            draws = [*itertools.combinations(range(samples), k)]
            share = sum(min(draw) < correct for draw in draws) / len(draws)
            assert pass_at(k, samples, correct) == pytest.approx(share)


@pytest.mark.parametrize(
    ("statement", "function", "found"),
    [
        (
            "-----Input-----\nn\n-----Output-----\nm\n-----Examples-----\nInput\n1\n\nOutput\n2\n\n3\n"
            "Input\n4\nOutput\n5\n-----Note-----\nSo.",
            None,
            [("1\n", "2\n\n3\n"), ("4\n", "5\n")],
        ),
        (
            "-----Sample Input-----\n1 2\n\n-----Sample Output-----\n3\n\nAs 1+2=3.",
            None,
            [("1 2\n", "3\n")],
        ),
        ("-----Example-----\nInput:\n1\nOutput:\n2\nExplanation\nSo.", None, [("1\n", "2\n")]),
        ("-----Input-----\nA number.\n-----Output-----\nIts double.", None, []),
        ('Input: s = "a", k = [1,null]\nOutput: true\n', "f", [(["a", [1, None]], [True])]),
        (
            "f(1, (2)) == 3\nf('x')  # returns 'y'\nf(n) => the answer",
            "f",
            [([1, 2], [3]), (["x"], ["y"])],
        ),
        ("f(__import__('os')) == 1", "f", []),
    ],
)
def test_examples_in_a_statement(statement, function, found):
    tests = examples(Problem(statement, "", function, None))
    assert ([*zip(tests.inputs, tests.outputs, strict=True)] if tests else []) == found


NOISE = ["Input", "Output", ":", "\n", "\n", "-----", "Example", "f(", ")", "==", "1", "[", "\0"]


@pytest.mark.parametrize(
    ("function", "example", "found"),
    [
        (None, "-----Example-----\nInput\n7 8\nOutput\n9\n-----Note-----", ("7 8\n", "9\n")),
        ("f", "f(7, [8]) == 9", ([7, [8]], [9])),
    ],
)
def test_no_noise_around_an_example_hides_it(function, example, found):
    dice = random.Random(0)
    broken = ["f(1, [) == 1", "f(\0) == 1", "f(x) == 1", "Input: (\nOutput: 1", "Sample Input"]
    for _ in range(300):
        before, after = ("".join(dice.choices(NOISE, k=15)) for _ in range(2))
        statement = "\n".join([before, dice.choice(broken), example, after])
        tests = examples(Problem(statement, "", function, None))
        assert found in zip(tests.inputs, tests.outputs, strict=True)
