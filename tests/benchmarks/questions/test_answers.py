import pytest
from hypothesis import given
from hypothesis import strategies as st

from proctor.benchmarks.questions import answers


@pytest.mark.parametrize(
    ("keys", "match"),
    [
        (["1", "2.5", "$1,200", "3/4", "50%"], "number"),
        (["A", "D"], "choice"),
        (["3", r"\sqrt{2}", "x^2", "Evelyn"], "math"),
        (["Oslo", "1969", "C++"], "text"),
        (["It keeps the two plates from touching"], "grader"),
    ],
)
def test_the_match_is_chosen_from_the_answers(keys, match):
    assert answers.choose_match(keys) == match


@pytest.mark.parametrize(
    ("reply", "key", "is_right"),
    [
        ("Answer: **$1,200.00**", "1200", True),
        ("Answer: -$5", "-5", True),
        ("Answer: \u22125", "5", False),
        ("Answer: 12 m^2 (3 by 4)", "12", True),
        ("Answer: 3 + 4 = 7", "7", True),
        ("Answer: 3 or 4", "3", False),
        ("Answer: 3 or 4", "4", False),
        (r"\boxed{\frac{3}{4}}", "0.75", True),
        (r"\boxed{\sqrt{2}}", "2", False),
        (r"\boxed{1{,}000} in 2 steps", "1000", True),
        ("Answer: 1\nNo, wait.\nAnswer:\n2", "2", True),
        ('{"answer": "\\\\frac{1}{2}", "steps": 3}', "0.5", True),
        ("We get 10-3", "3", True),
        ("0.3", "0.30000000000000004", True),
        ("10000000000000001", "10000000000000000", False),
        ("1/0", "1", False),
    ],
)
def test_numbers(reply, key, is_right):
    assert answers.same_number(answers.read_number(reply), key) is is_right


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("Not A. **Answer: (C)**", "C"),
        ("The answer is B, because of the heat.", "B"),
        ("Answer: $\\boxed{\\text{D}}$", "D"),
        ("b", "B"),
        ("Answer: B. tin", "B"),
        ("Answer: Zinc", "C"),
        ("Answer: A or B", None),
        ("Answer: E", None),
        ("Answer: Brass", None),
        ("A metal is needed, but I cannot say which.", None),
        ("", None),
    ],
)
def test_letters(reply, letter):
    assert answers.read_letter(reply, ["iron", "tin", "zinc", "lead"]) == letter


def test_text_ignores_only_case_spacing_and_wrapping():
    assert answers.plain(answers.read_text('Answer: **"New  york".**')) == "new york"
    assert len({answers.plain(text) for text in ["C", "C++", "C#", ".NET", "NET"]}) == 5


def test_the_last_box_is_read_whole():
    assert answers.boxed(r"\boxed{1} or \boxed{\{\frac{1}{2}\}}") == r"\{\frac{1}{2}\}"
    assert answers.boxed(r"\boxed{1} or \boxed{2") is None


PIECES = ["Answer:", "\\boxed{", "}", "9", ",", ".", "/", "e", "-", "A", " ", "(", "\\text{", "\n"]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([1, 500]))
def test_no_reply_raises_and_none_hides_a_last_answer(piece, times):
    reply = piece * times
    answers.same_number(answers.read_number(reply) or "", "1")
    answers.read_letter(reply, ["x", "y"])
    assert (answers.read_math(reply) or "") in reply
    assert answers.read_letter(f"{reply}\nAnswer: B", ["x", "y"]) == "B"
    assert answers.read_math(f"{reply}\nSo \\boxed{{x + 1}}") == "x + 1"


@given(st.integers(-(10**30), 10**30))
def test_a_whole_number_matches_itself_alone(number):
    given = answers.read_number(f"Answer: {number:,}.")
    assert answers.same_number(given, str(number))
    assert not answers.same_number(given, str(number + 1))
