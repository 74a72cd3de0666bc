import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.benchmarks.arc import parser
from proctor.benchmarks.arc.parser import parse_grid
from proctor.core import reasoning

RUNS = Path(__file__).parents[4] / "shared" / "data" / "arc" / "runs" / "with-metadata"
GRID = [[1, 2, 3], [4, 5, 6]]
DRAFT = "A first try:\n[[9, 9, 9], [9, 9, 9]]\nThat is not it.\n"


def lines(grid, between=" ", row="{cells}", end="\n", cell="{}"):
    return end.join(
        row.format(n=n, cells=between.join(map(cell.format, cells)))
        for n, cells in enumerate(grid, 1)
    )


def table(grid, header):
    first, *rest = [header, *grid] if header else grid
    rule = "|" + ":---|" * len(first)
    return "\n".join([lines([first], " | ", "| {cells} |"), rule, lines(rest, " | ", "|{cells}|")])


def latex(grid, end="\n"):
    return lines(grid, " & ", end=r" \\" + end)


STYLES = {
    "json": json.dumps,
    "a cell a line": lambda g: json.dumps(g, indent=2),
    "fenced json": lambda g: f"```json\n{json.dumps(g)}\n```",
    "boxed": lambda g: rf"$\boxed{{{g}}}$",
    "object": lambda g: json.dumps({"output": g}),
    "input first": lambda g: json.dumps({"input": [[7, 7, 7]] * 3, "output": g}),
    "input last": lambda g: json.dumps({"output": g, "input": [[7, 7, 7]] * 3}, indent=1),
    "display maths": lambda g: rf"\[ {g} \]",
    "answer tags": lambda g: f"<answer>{lines(g)}</answer>",
    "trailing commas": lambda g: f"[\n{lines(g, ', ', '  [{cells},],')}\n]",
    "bracketed rows": lambda g: lines(g, ", ", "[{cells}]"),
    "bracketed rows with commas": lambda g: lines(g, ",", "[{cells}],"),
    "outer brackets only": lambda g: f"[\n{lines(g, ', ', '[{cells}]')}\n]",
    "numpy": lambda g: f"[{lines(g, ' ', ' [{cells}]').strip()}]",
    "spaced": lines,
    "tabs": lambda g: lines(g, "\t"),
    "comma-separated": lambda g: lines(g, ", "),
    "run together": lambda g: lines(g, ""),
    "fenced digits": lambda g: f"```\n{lines(g, '')}\n```",
    "table": lambda g: table(g, None),
    "table with header": lambda g: table(g, [f"c{n}" for n in range(len(g[0]))]),
    "labelled": lambda g: lines(g, " ", "Row {n}: {cells}"),
    "labelled in bold": lambda g: lines(g, ", ", "- **Row {n}:** [{cells}]"),
    "bmatrix": lambda g: f"\\[\n\\begin{{bmatrix}}\n{latex(g)}\n\\end{{bmatrix}}\n\\]",
    "array": lambda g: rf"\left[\begin{{array}}{{c|c}}\hline {latex(g, '')}\end{{array}}\right]",
    "quoted": lambda g: json.dumps([[str(cell) for cell in row] for row in g]),
    "floats": lambda g: json.dumps([[float(cell) for cell in row] for row in g]),
    "slash comments": lambda g: f"[\n// top\n{lines(g, ', ', '[{cells}], // was [{n}, 0]')}\n]",
    "block comments": lambda g: f"[\n{lines(g, ', ', '[{cells}], /* row {n} */')}\n]",
    "remarks": lambda g: f"[\n{lines(g, ', ', '[{cells}], (row {n})')}\n]",
    "comment lines": lambda g: "[\n" + lines(g, ", ", "\n// a\n# b\n[{cells}],") + "\n]",
    "bold cells": lambda g: f"[{lines(g, ', ', '[{cells}]', ', ', '**{}**')}]",
    "aligned": lambda g: (
        r"\begin{aligned}&[" + lines(g, ",", "[{cells}]", r",\\&") + r"]\end{aligned}"
    ),
    "json in a string": lambda g: json.dumps({"output": json.dumps(g, indent=1)}),
    "escaped brackets": lambda g: str(g).replace("[", r"\[").replace("]", r"\]"),
    "grid tags": lambda g: f"<grid>{lines(g)}</grid>",
    "hash comments": lambda g: lines(g, " ", "{cells}  # row {n}"),
}
PROSE = [
    "This follows the usual convention [1].",
    "[2] A note on symmetry, 2019.",
    "The marker moves from [2, 3] to (4, 5).",
    "The top row, [1, 2, 3], stays as it is.",
    "The first row of the output is [7, 7, 7].",
    "The background of the output is 0.",
    "The output is 3 cells wide, and the result is 4.",
    "1. Find the shape.\n2. Turn it 90 degrees.",
    "Changed cells:\n- [0, 1]\n- [2, 3]",
    "Puzzles like this date from 2019",
    "Colours {1, 2} swap; see [the rule](notes).",
]


@st.composite
def grids(draw):
    height, width = (draw(st.sampled_from([2, 1, 3, 5, 12])) for _ in range(2))
    cells = draw(st.binary(min_size=height * width, max_size=height * width))
    return [[cell % 10 for cell in cells[row * width :][:width]] for row in range(height)]


ASIDES = st.lists(st.sampled_from(PROSE), max_size=3, unique=True)


@pytest.mark.parametrize("style", STYLES)
@settings(max_examples=20)
@given(grids(), ASIDES, ASIDES, st.sampled_from(["\n", "\n\n"]), st.sampled_from(["\n", "\r\n"]))
def test_any_grid_in_any_style_survives_prose(style, grid, before, after, between, newline):
    text = between.join([*before, STYLES[style](grid), *after])
    assert parse_grid(text.replace("\n", newline)) == grid


@settings(max_examples=300)
@given(
    grid=grids(),
    style=st.sampled_from([*STYLES]),
    draft=st.builds(lambda style, grid: STYLES[style](grid), st.sampled_from([*STYLES]), grids()),
    label=st.sampled_from(["Final answer: ", "### Output\n\n", "So the **answer** is:\n"]),
)
def test_an_announced_grid_beats_a_draft_and_later_asides(grid, style, draft, label):
    text = f"{draft}\nNo.\n{label}{STYLES[style](grid)}\n\nI changed [[0, 1], [2, 3]].\n\n2024"
    assert parse_grid(text) == grid


@pytest.mark.parametrize(
    "text",
    [
        r"\boxed{[[9]]} No: \boxed{[[1, 2, 3], [4, 5, 6]]}",
        r"\boxed{[[9, 9], [9, 9]]} was a slip, and I now get [[1, 2, 3], [4, 5, 6]].",
        "np.array([[1. 2. 3.]\n [4. 5. 6.]])",
        "[1, 2, 3]\n\n[4, 5, 6]\n\nDone.",
        "[1, 2, 3] (kept)\n[4, 5, 6]. That is all.",
        "| | a | b | c |\n|--|--|--|--|\n| Row 0 | 1 | 2 | 3 |\n| Row 1 | 4 | 5 | 6 |",
        "- [1, 2, 3]\n- [4, 5, 6]",
        "1. [1, 2, 3]\n2. [4, 5, 6]",
        "0: 1 2 3\n1: 4 5 6",
        "[1,2,3],[4,5,6]",
        '["123","456"]',
        '{"output": "123\\n456"}',
        "[\n[1, 2, 3],\n[4, 5, 6]\n// the end\n]",
        "Here: [1, 2, 3]\n[4, 5, 6]",
        r"\begin{array}{*{3}{c}} 1 & 2 & 3 \\[2pt] 4 & 5 & 6 \end{array}",
        "1 2 3\n4 5 6\n2024",
        "1 2 3\n4 5 6\n\n[1]",
        "```\n1 2 3\n4 5 6\n```\n42",
        "```\n1 2 3\n4 5 6\n```\n[2, 3]",
        f"{GRID}\nIt repeats [[1, 2, 3]] [[1]](notes) in the form [[...], [...]].",
        f"{GRID}\nI moved [[0, 1], [2, 3], [4, 5], [6, 7], ...] down.",
        f"Output:\n{GRID}\nInput:\n7 7\n7 7",
        f"Here is what I make of the test input:\n{GRID}",
        f"[[9, 9], [9,\n\n{GRID}",
        f"<think>[[9]]</think>{GRID}<THINKING>[[8]]</THINKING>",
        f"Answer: [[9]]</think>I get {GRID}",
        f"{GRID}<think>Answer: [[9]]",
    ],
)
def test_finds_the_final_grid(text):
    assert parse_grid(text) == GRID


@pytest.mark.parametrize(
    ("text", "grid"),
    [
        ("The answer is [1, 2, 3].", [[1, 2, 3]]),
        (r"\boxed{5}", [[5]]),
        ("It should be [[1], [2]] after all.", [[1], [2]]),
        ("[[1, 2], [3]]", [[1, 2], [3]]),
        ("1 2 3\n4 5 6\n7", [*GRID, [7]]),
        ("[[10, -1]]", [[10, -1]]),
    ],
)
def test_small_and_wrong_grids_come_back_as_written(text, grid):
    assert parse_grid(text) == parse_grid(DRAFT + text) == grid


@pytest.mark.parametrize("earlier", [DRAFT, f"Output:\n{GRID}\n", f"Final answer: {GRID}\n"])
@pytest.mark.parametrize("grid", [[[8]], [[1, 2], [3, 4]], [[7, 7, 7]] * 3])
@pytest.mark.parametrize(
    "ending",
    [
        "The resulting grid is: {}",
        "Resulting grid: {}",
        "Final grid: {}\nI hope that helps.",
        "So the result is {}.",
        "Cropping leaves {}.",
        "Wait, I changed the wrong cells:\n{}",
        "That was a mistake. Here it is:\n```\n{}\n```\nDone.",
        "As in Example 1, the output is {}",
        "corrected = {}",
    ],
)
def test_a_later_answer_wins_whatever_its_size(earlier, ending, grid):
    assert parse_grid(earlier + ending.format(grid)) == grid


@pytest.mark.parametrize("label", ["", "Output:\n", "Final answer: "])
@pytest.mark.parametrize(
    "aside",
    [
        "Changed cells:\n[[0, 1], [2, 2]]",
        "The red dots:\n- [0, 1]\n- [2, 2]",
        "Colours:\n1: 4\n2: 3",
        "This matches Example 1, whose output is [[9, 9, 9], [9, 9, 9]].",
        "The output of example 2:\n9 9 9\n9 9 9",
        "Confidence in this answer:\n95",
        "```python\nresult = [[0]*w for _ in range(h)]\n```",
        "```python\noutput = [[g[r][c] for c in cols] for r in rows]\n```",
        "Let me know if you need an explanation of the output:",
    ],
)
def test_an_aside_leaves_the_answer_alone(label, aside):
    assert parse_grid(f"{label}{GRID}\n\n{aside}") == GRID


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"output": GRID, "changed": [[0, 1, 2]] * 3}),
        json.dumps({"output": GRID, "mask": [[0, 1, 1]] * 2}, indent=2),
        json.dumps({"draft": [[9, 9, 9]] * 3, "prediction": GRID}),
        f"Output: {GRID}\n```python\nsteps = [[0, 1], [1, 0], [0, -1], [-1, 0]]\n```",
        f"Answer: {GRID}\nThe key pattern was:\n```\n1 1\n1 0\n```",
    ],
)
def test_an_announced_grid_outlasts_what_explains_it(text):
    assert parse_grid(text) == GRID


REASONING = [
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
    "analysis{}assistantfinal",
    "<|channel>thought\n{}<channel|>",
    "{}</think>",
]


@settings(max_examples=200)
@given(
    grid=grids(),
    style=st.sampled_from([*STYLES]),
    reasoning=st.sampled_from(REASONING),
    end=st.sampled_from(["<|im_end|>", "<|return|>", "</s>", "<turn|>"]),
)
def test_any_grid_in_any_style_survives_markers(grid, style, reasoning, end):
    before = reasoning.format("Final answer: [[9, 9, 9], [9, 9, 9], [9, 9, 9]]")
    assert parse_grid(before + STYLES[style](grid) + end) == grid


@pytest.mark.parametrize(
    "line",
    [
        *["1|2|3, 4|5|6", "1 2 3, 4 5 6", "1 2 3 | 4 5 6", "1,2,3 4,5,6", "1, 2, 3; 4, 5, 6"],
        *["1 2 3 / 4 5 6", "123 456", "123, 456"],
    ],
)
def test_rows_on_one_line_stay_rows(line):
    assert parse_grid(f"{DRAFT}The output is {line}.") == GRID


@pytest.mark.parametrize("line", ["1 2 3 4 5 6", "[1, 2, 3, 4, 5, 6]"])
def test_a_list_of_the_cells_restates_the_grid(line):
    assert parse_grid(f"{lines(GRID)}\n\nSo the answer is {line}") == GRID
    assert parse_grid(f"{DRAFT}So the answer is {line}") == [[1, 2, 3, 4, 5, 6]]


@pytest.mark.parametrize(
    "code",
    [
        "```python\ndef f(g):\n\n    result = [[0, 1], [1, 0]]\n    return [[7, 7, 7]]\n```",
        "```python\nKERNEL = [\n    [1, 1, 1],\n    [1, 0, 1]\n]\ndef f(g): return g\n```",
        "```\ndirs = [[0, 1], [1, 0]]\n```",
        "```js\nconst k = [[1, 1, 1]];\nfunction f(g) {\n  return [[7, 7, 7]];\n}\n```",
        "1. Run:\n   ```python\n   for d in [[0, 1], [1, 0]]:\n       go([[7, 7, 7]])\n   ```",
        "def f(g):\n\treturn [[7, 7, 7], [7, 7, 7]]",
    ],
)
def test_a_list_in_a_program_is_no_grid(code):
    assert parse_grid(code) is None
    assert parse_grid(f"{GRID}\n{code}") == parse_grid(f"{code}\n{GRID}") == GRID


@pytest.mark.parametrize(
    "code",
    [
        f"grid = {GRID}",
        f"output = {json.dumps(GRID, indent=2)}\nfor row in output:\n    print(row)",
        f"grid = {json.dumps(GRID, indent=2)}\nfor row in grid:\n    print(row)",
        f"def f(g):\n    return [[7, 7, 7]]\n# Output: {GRID}",
    ],
)
def test_a_grid_may_be_written_as_code(code):
    assert parse_grid(f"```python\n{code}\n```") == GRID


def test_coordinates_in_a_sentence_do_not_displace_a_lone_row():
    assert parse_grid("[1, 2, 3]\nI changed [[0, 1], [0, 2]].") == [[1, 2, 3]]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I cannot tell. See [1], cell [2, 3] and the year 2019.",
        "[]",
        "<think>[[1]]",
        "<thinking>[[1]]</thinking>No idea.",
        "[[1]]</think>",
        "[THINK][[1]][/THINK]No idea.",
        "<thought>[[1]]</thought>No idea.",
        "<reasoning>[[1]]</reasoning>No idea.",
        '{"input": [[1]], "output": ',
    ],
)
def test_no_grid(text):
    assert parse_grid(text) is None


@pytest.mark.parametrize(
    "ending",
    [
        "[[1, 2], ..., [3, 4]]",
        "Now I get [[1, 2, 3], [4, ..., 6]] for it.",
        "[[1, 2],\nand so on\n[3, 4],\n[5, 6]]",
        "[\n[1, 2],\nand so on\n[3, 4],\n[5, 6]\n]",
        "[1, 2]\n...\n[3, 4]\n[5, 6]",
        "[1, 2]\n[3, 4]\n[5,",
        "1 2\n3 4\n…",
        "- [1, 2, 3]\n- ...\n- [4, 5, 6]",
        "12\n...\n34\n56",
        "1 2\n3 ?\n5 6",
        "```\n1 2\n3 4\n",
        r"\begin{bmatrix} 1 & 2 \\ 3 & 4",
        r"\begin{bmatrix} 1 & 2 \\ \vdots & \vdots \end{bmatrix}",
        "[[1.5, 2]]",
        '[["red", "blue"]]',
        "[[]]",
        "Final answer:\n```json\n",
        f"[[{'9' * 5000}]]",
    ],
    ids=lambda ending: ending[:40],
)
def test_a_broken_final_grid_hides_the_draft(ending):
    assert parse_grid(DRAFT + ending) is None


@pytest.mark.parametrize("indent", [None, 2])
def test_json_cut_at_any_point_is_no_answer(indent):
    whole = json.dumps(GRID, indent=indent)
    for length in range(1, len(whole)):
        assert parse_grid(f"{DRAFT}Now I get {whole[:length]}") is None, whole[:length]


@pytest.mark.parametrize(
    "unit",
    [
        *["[", "]", "7", " ", "\n", "-", "|", "*", "1 ", "1#", "[1,", "[1]", "[[1]] a ", "[ \n"],
        *["1 2\n\n", "[1]\n", "...\n", "<think>", "</think>", r"\boxed{", r"\begin{array}", "```"],
        *["/*", "1 (a", "\n// a", ",\n#", "- [1]\n", "1: 1 ", '["12",', r"\[", r"\[1\],", "<a"],
        *["[[0]*w ", "[[.]]", "of the ", "Answer:\n", "example 1 "],
        *["def f(\n ", "```\ndirs = [\n", "1 2;", "1|2, "],
    ],
)
@pytest.mark.slow
def test_a_flood_of_one_token_finishes(unit):
    # A single quadratic pattern would need billions of steps here.
    flood = unit * (200_000 // len(unit))
    assert parse_grid(flood + rf"\end{{array}} <think></think> Answer: {GRID}") == GRID


def test_a_huge_grid_is_not_measured_again_for_every_aside():
    row = [1] * 50_000
    assert parse_grid(f"{[row] * 2}\n" + "[[1, 2, 3]] too " * 5_000) == [row] * 2


@pytest.mark.skipif(not RUNS.is_dir(), reason="the recorded runs are not beside this checkout")
def test_recorded_replies_give_their_recorded_answers():
    pairs = [pair for path in RUNS.glob("*/*.json") for pair in json.loads(path.read_text())]
    attempts = [attempt for pair in pairs for attempt in pair.values()]
    assert attempts
    for attempt in attempts:
        reply = attempt["metadata"]["choices"][-1]["message"]["content"]
        assert parse_grid(reply) == attempt["answer"]


def test_no_pattern_repeats_a_group_possessively():
    """Debian 12's Python, 3.11.2, gets those wrong."""
    values = [*vars(parser).values(), *vars(reasoning).values()]
    compiled = [value for value in values if isinstance(value, re.Pattern)]
    for pattern in [rewrite[1] for rewrite in parser._REWRITES] + [
        each.pattern for each in compiled
    ]:
        assert not re.search(r"(?<!\\)\)([*+?]|\{[\d,]+\})\+", pattern), pattern
