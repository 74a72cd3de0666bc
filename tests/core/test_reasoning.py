import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.core.reasoning import final_answer, with_plain_wrappers, without_reasoning

FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
REASONING = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("<think><think>", "</think>\n\n"),
    ("<THINKING>", "</THINKING>"),
    ("<thinking>", "</think>"),
    ("<thought>", "</thought> "),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", FINAL),
    ("<|start|>assistant<|channel|>analysis<|message|>", "<|end|>"),
    ("<|channel|>commentary to=python <|constrain|>json<|message|>", FINAL),
    ("", FINAL),
    ("", "[BEGIN FINAL RESPONSE]"),
    ("analysisWe need it. ", "assistantfinal"),
]
WRAPPERS = ["{}", "<answer>{}</answer>", "<answer>\n{}", "<|START_RESPONSE|>{}<|END_RESPONSE|>"]
ENDS = ["", "<|im_end|>", "<|return|>", "</s>", "<turn|>", "<|eot_id|>\nuser\nAnd now?"]
ENDS += ["<\uff5cend▁of▁sentence\uff5c>", "<|endoftext|><|endoftext|>"]
THOUGHTS = [
    "It's 7, isn't it?",
    'Call it "x".',
    'A 5" nail.',
    "Use ``` for code.",
    "\n```python\nprint(0)\n```\n",
    '\n```python\ndef f():\n    """Never finished\n',
    "\n```\n9 9\n",
    "<answer>9</answer>",
    "I end with `</think>` later.",
]
ANSWERS = [
    "42",
    "It's Bob's.",
    '{"output": [[1]]}',
    "```\n1 2\n```",
    'print("<think>", "</answer>")',
    "Write `</think>` or '<|im_end|>' there.",
    '```python\ns = """\n</think>\n<|im_end|>\n"""  # or </answer>\n```',
    "```cpp\nvector<thought> v; // </think>\n```",
    "```xml\n<think>a</think><answer>b</answer>\n```",
]


@pytest.mark.parametrize(("opener", "closer"), REASONING)
@settings(max_examples=25)
@given(
    thought=st.lists(st.sampled_from(THOUGHTS), max_size=3, unique=True).map(" ".join),
    answer=st.sampled_from(ANSWERS),
    wrapper=st.sampled_from(WRAPPERS),
    end=st.sampled_from(ENDS),
)
def test_any_answer_comes_back_from_any_reasoning(opener, closer, thought, answer, wrapper, end):
    reply = opener + thought + closer + wrapper.format(answer) + end
    assert without_reasoning(reply) == wrapper.format(answer)
    assert final_answer(reply) == answer
    assert not opener or final_answer(opener + thought) == ""


@pytest.mark.parametrize(
    "text",
    [
        *ANSWERS,
        "",
        "    return a + b",
        "analysis of the grid shows little",
        "analysisResult = f(1)",
        "finally, 3",
        "I use no <think> tag and no <answer> tag.",
        "x = seen[THINK] + dp[thought]  # <think>",
        "It is <s>4</s> 5.",
    ],
)
def test_a_reply_without_reasoning_is_unchanged(text):
    assert final_answer(text) == without_reasoning(text) == text


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>a</think>b</think>c", "c"),
        ("a<think>b</think>c<think>d", "a\nc"),
        ("1<|im_start|>user\nAnd?", "1"),
        ("<think><reasoning>a</reasoning>b", ""),
        ("<think>a<|im_end|>b", ""),
        ("So <answer>1</answer>. No: <answer>2</answer>. Bye.<answer></answer>", "2"),
        ("1</answer>", "1"),
        ("finalThe sum is 3.", "The sum is 3."),
        ("analysisHm.assistantcommentary to=x{}assistantanalysisSo.assistantfinal3", "3"),
        (f"<|channel|>commentary<|message|>One moment.{FINAL}3", "3"),
    ],
)
def test_markers_in_unusual_orders(text, answer):
    assert final_answer(text) == answer


def test_the_text_around_a_wrapper_can_be_kept():
    reply = "<think>a</think>So<|begin_of_box|>3<|end_of_box|>it is."
    assert with_plain_wrappers(reply) == "So\n<answer>\n3\n</answer>\nit is."


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("\n 42 \r\n\n", None),
        (" So <ANSWER> 42 </ANSWER>.<answer></answer>\n", None),
        ("<|begin_of_box|>3<|end_of_box|>", None),
        ("\n<think>a</think>\n\n  <answer>42</answer> \n<|im_end|>", "  <answer>42</answer> \n"),
        ("It is <think>a</think>42.", "It is 42."),
        ("4<think>a</think>2", "4\n2"),
    ],
)
def test_the_answer_stays_as_it_was_written(text, kept):
    assert without_reasoning(text) == (kept or text)


PARTS = (
    st.sampled_from([*(tag for pair in REASONING for tag in pair), *ENDS, *THOUGHTS, *ANSWERS])
    | st.sampled_from(["<answer>", "</answer>", "final", "analysis", " ", "\n", '"', "`", "```\n"])
    | st.text("aA1<>[]'#\\\r", max_size=3)
)


@settings(max_examples=500)
@given(st.lists(PARTS, max_size=9).map("".join))
def test_removing_the_reasoning_first_or_twice_changes_nothing(reply):
    kept = without_reasoning(reply)
    assert without_reasoning(kept) == kept
    assert final_answer(kept) == final_answer(reply)


@pytest.mark.parametrize(
    "unit",
    [
        *["<", " ", "\n", "`", "` ", '"', ' "a', '\\"', " '\\", "```\n", "```a\n", "``` ", "~"],
        *["<think>", "<think><thought>", "</think>", "<answer>", "<|channel|>", "```\n/*", "/*"],
    ],
)
@pytest.mark.slow
def test_a_flood_of_one_token_finishes(unit):
    # A single quadratic pattern would need billions of steps here.
    assert final_answer(unit * (200_000 // len(unit)) + f"\n{FINAL}42") == "42"


def test_a_loop_in_which_each_marker_hides_the_next_has_no_answer():
    assert without_reasoning("\"assistantfinal''</answer>" * 5000) == ""
