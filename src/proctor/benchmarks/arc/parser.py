"""Find a model's final grid in its reply, however the grid is written.

`normalise` first reduces the reply to a few plain notations. `parse_grid` then ranks everything
that looks like a grid, and the last of the highest rank is the answer. A broken grid is ranked like
any other, so that it hides earlier drafts instead of letting one through.

- The answer is the last grid that is announced (as by `Answer:` or a box), opens a code fence,
  spans several lines or has a line of its own.
- A nested list in a sentence counts if it ends the reply, or if it is wider than a pair of
  coordinates and no smaller than the grid before it.
- An input, an example's output, a list of places and a comprehension never replace an answer. A
  list in a program counts only if the top level prints it or assigns it to a name like `output`.
- An announced grid is not replaced by one under another key, nor a boxed or final grid by a
  smaller one, unless a word of correction such as "wait" comes between.
- Any other later grid wins, even an unlabelled copy of the input. A table's row numbers are read
  as cells, and tuples are not read.

Replies can be megabytes of one repeated token, so no pattern here may rescan what it has
passed: repeats are possessive, bounded, or followed by something that cannot fail. A group
is repeated as `(?>(?:...)+)`, because `(?:...)++` matches wrongly before Python 3.11.5.
"""

import re
from collections.abc import Callable

from proctor.benchmarks.arc.dataset import Grid
from proctor.core.reasoning import with_plain_wrappers

# `normalise` replaces each label for a grid with one of these, on a line of its own.
INPUT = "§in"
EXAMPLE = "§example"
OUTPUT = "§out"
FINAL = "§final"

_Rewrite = tuple[str, str, str | Callable[[re.Match[str]], str]]
"""Trigger words (every match holds at least one), a pattern, and its replacement."""

_CODE_HEADER = (
    r"(?:def \w++\(|class \w++[:(]|for [\w, ()]{1,40} in (?:[\w.]++[(\[:]|[(\[].*:$)"
    r"|if __name__|function \w++\(|(?:int|void) \w++\()"
)
_COMPOUND_STATEMENT = re.compile(
    rf"(?m)^( *+){_CODE_HEADER}.*+(?>(?:\n++\1[ \t](?![ \t]*+```).*+)*)"
)
_FENCED = re.compile(r"(?s)```.*?(?:```|\Z)")
_PROGRAM_SIGN = re.compile(
    rf"(?m)^ *+(?:{_CODE_HEADER}|(?i:dir(?:ection)?s|moves|offsets|deltas|neighbou?rs) ?=)"
)
_ASSIGNMENT = re.compile(
    r"(?m)^(?P<indent> *+)(?P<name>[\w<>\[\] ]{1,60}?) ?=.*+(?>(?:(?<=[\[(,])\n.*+|\n *+\].*+)*)"
)
_PRINTED = re.compile(r"(?m)^for \w++ in (\w++):\s++print")
_ANSWER_NAME = re.compile(r"(?i)(?!.*(?:train|example)).*(?:out|answer|result|solution|final|pred)")
_MATRIX = (
    r"\\begin\{(?:\w?matrix|smallmatrix|array|tabular)\}"
    r"(?:\{(?:[lcr|* ]|\{\w{1,30}\}){0,99}\})?"
    r"((?s:.*?))(?:(\\end\{\w++\})|(?=\\begin)|\Z)"
)
_COMMENT_LINE = r"(?:\n{1,3}+(?://|#(?!#)).*+)"
_BULLET = r"(?:[-+•]|r?\d{1,2}[.:)]) "
_ITEM = rf"{_BULLET}(?:\[\d[\d ,]*+\],?|\d[ ,]++\d[\d ,]*+|\.\.\.|…)$"
_QUOTED_ROW = r"[\"']\d[\d ,]++[\"']"
_NUMBERED_EXAMPLE = r"(?<!test )\b(?:example|train(?:ing)?(?: pair)?) #?\d++"
_EXAMPLE_LABEL = (
    rf"(?:{_NUMBERED_EXAMPLE}(?:'s|,? whose)? output|^[#* ]*+example output"
    rf"|output (?:of|for|in|from) {_NUMBERED_EXAMPLE})(?: grid)?\**+(?: is\b| was\b|:|$)"
)
_ANNOUNCEMENT = (
    # "The first row of the output is" and "Confidence in this answer:" speak of something else.
    r"(?P<about>\b(?:of|in|about) (?:the|this|that|my) (?:final |resulting )?)?(?<![a-z])"
    r"(?:(?:final )?(?:answer|output|solution|correction|result(?! is (?!\[\[)))(?:[ _]grid)?"
    r"|(?:final|resulting|corrected)[ _]grid|(?<=\")grid)"
    r"(?: for [\w ]{1,30})?[*\"' ]*+(?:(?:is|(?:should|would|will) be)\b:?|[:=>]|-*+$)"
    r"|(?:should be|actually|instead|I get)\W{1,3}(?=\[\[)|\\boxed\{"
)


def normalise(reply: str) -> str:
    """Drop reasoning, programs, markup and comments, and put a marker in place of each label."""
    text = _without_programs("\n".join(with_plain_wrappers(reply).splitlines()))
    text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    lowered = text.lower()
    for signs, pattern, replacement in _REWRITES:
        if any(map(lowered.__contains__, signs)):  # Far quicker than a pattern that fails.
            text, changes = re.subn(pattern, replacement, text, flags=re.IGNORECASE | re.MULTILINE)
            lowered = text.lower() if changes else lowered
    lines = (line if line == "```" else line.strip(" >*`${}&") for line in text.split("\n"))
    return "\n".join(lines) + "\n"


def _without_programs(text: str) -> str:
    """Drop code, whose lists are not answers. Keep an answer that the code assigns or prints."""

    def block(fenced: re.Match[str]) -> str:
        printed = _PRINTED.findall(fenced[0])[-1:]

        def assignment(match: re.Match[str]) -> str:
            is_answer = _ANSWER_NAME.match(match["name"]) or match["name"] in printed
            return match[0] if is_answer else match["indent"] + "code"

        is_program = _PROGRAM_SIGN.search(fenced[0])
        return _ASSIGNMENT.sub(assignment, fenced[0]) if is_program else fenced[0]

    return _COMPOUND_STATEMENT.sub("code", _FENCED.sub(block, text))


def _marker(match: re.Match[str]) -> str:
    if match["about"]:
        return match[0]
    return f"\n{FINAL if re.search('(?i)answer|final|boxed', match[0]) else OUTPUT}\n"


def _nested(rows: list[str]) -> str:
    spaced = (" ".join(row) if row.isdigit() else row for row in rows)
    return "[" + ",".join(f"[{row}]" for row in spaced) + "]"


def _from_matrix(match: re.Match[str]) -> str:
    body = re.sub(r"\\hline|\[\w{1,4}(?:pt|ex|em)\]|[\[\]&\n]", " ", match[1])
    nested = _nested([row.strip() for row in body.split("\\\\") if row.strip()])
    return nested if match[2] else nested[:-1]


def _from_strings(match: re.Match[str]) -> str:
    return _nested([row[1:-1] for row in re.findall(_QUOTED_ROW, match[0])])


def _from_list(match: re.Match[str]) -> str:
    rows = [item.strip().partition(" ")[2].strip("[],") for item in match[0].split("\n") if item]
    # Listed pairs are mostly coordinates. Adding a word after them ranks them as a mere mention.
    pairs = len(re.findall(r"\d+", rows[0])) == 2
    return _nested(rows) + (" listed" if pairs else "")


_MARKUP: list[_Rewrite] = [
    ("\\", r"(?<!\\)\\n(?![a-z])", "\n"),  # a line break inside a JSON string
    ("** \\", r"\*\*(\d)\*\*|\\(?:math|text)bf\{(\d)\}", r"\1\2"),
    ("\\", _MATRIX, _from_matrix),
    (  # Markdown's escaped brackets, unlike LaTeX's display maths, nest or hold a list
        "\\",
        r"\\\[(?>(?:\s*+\\\[[^\\\[\]]*+\\\],?)+)(?:\s*+\\\])?|\\\[\d++,[\d ,]++\\\]",
        lambda match: match[0].replace("\\", ""),
    ),
    ("\\ </", r"\\\\\n?|\\[\[\]]|\\(?:begin|end)\{[a-z*]++\}|</\w++>", "\n"),
    ("\\", r"\\(?:left|right|q?quad|[ ,;()])|\\text\w{0,2}\{", ""),
]
_COMMENTS: list[_Rewrite] = [
    ("/*", r"/\*(?>(?:(?!/\*|\*/)(?s:.))*)\*/", ""),
    ("// # <- ←", r"(?<=[\d\[\],|]) *+(?://|#|<-|←)(?:(?!\[\[).)*", ""),
    ("(", r"(?<=[\d\],]) ?\([a-z][^()\[\]\n]*+\)(?= ?[,\[\]]|$)", ""),
    ("// #", rf"(?<=[\[,])(?>{_COMMENT_LINE}+)|(?>{_COMMENT_LINE}{{1,9}})(?=\n\])", ""),
]
_LABELS: list[_Rewrite] = [
    # A heading with nothing under it is a grid cut off before its first cell.
    (
        "answer: output:",
        r"^[#* ]*+(?:final )?(?:answer|output):[\s*`]*+(?:json\s*+)?\Z",
        "answer: [",
    ),
    ("```", r"```(?:[a-z]++$)?", "\n```\n"),
    (
        "input",
        r"(?:^[-#*< ]*+|[\"'])(?:test[ _])?input(?:[ _]grid)?[-*\"']*+(?:[:>]| =|$)",
        f"\n{INPUT}\n",
    ),
    # The next two are slow when they do not match, so each starts with a quick lookahead.
    ("output", rf"(?:^|(?=ex|tr|ou)){_EXAMPLE_LABEL}", f"\n{EXAMPLE}\n"),
    (
        "answer output solution correction result grid should actually instead get boxed",
        rf"(?=[acfgiors\\])(?=a[bcn]|co|fi|gr|i[n ]|o[fu]|re|s[ho]|\\)(?:{_ANNOUNCEMENT})",
        _marker,
    ),
    ("<", r"<\w++>", "\n"),
]
_LAYOUTS: list[_Rewrite] = [
    ("row", r"^[-*| ]*+row ?\d++[*:=| ]++", ""),
    (  # rows on one line: the parser knows "&" as a separator
        "; /",
        r"^ ?\d[ ,|][\d ,|]++(?>(?:[;/][\d ,|]++)+)\.?$",
        lambda match: re.sub("[;/]", "&", match[0]),
    ),
    ("- + • . : )", rf"^ ?{_ITEM}(?>(?:\n\n?{_ITEM})+)", _from_list),
    ("' \"", rf"\[\s*+(?>(?:{_QUOTED_ROW}[,\s]*+)+)\]", _from_strings),
    ("-", r"^(?: ?\|(?=.*[a-z]).*+\n)?[|+]?[ :]*+-++[ :]*+[|+][-+:| ]*+\n", ""),  # a table's head
    (":", r": (?=(?:\[\d|\d \d)[\d ,\]]*+\n[\[\d][\d ,\]]*+$)", ":\n"),  # a first row after prose
]
_REWRITES = [
    (signs.split(), pattern, replacement)
    for signs, pattern, replacement in _MARKUP + _COMMENTS + _LABELS + _LAYOUTS
]


_ASIDE, _LONE_NUMBER, _MENTION, _LONE_ROW, _ANSWER = range(5)

_ELLIPSIS = r"(?:[(\[]?(?:\.\.\.|…|⋮)[ .,\])]*+(?:\(.*)?\n)"
_BRACKETED = r"(?:\[ *+[-\d\"'][^\[\]\n]*+(?:\][\], ]*+(?:\.(?: .*)?|\(.*\))?)?\n)"
_SEPARATED = r"(?:(?!\d\d++\n)[| ]*+[\"'-]?\d[-\d ,|&\"'.…?]*+\n)"
_WIDE = r"(?=[^\d\n]*+\d++[ ,|\"']++\d)"
_BLOCKS = [
    rf"{row}(?:{row}|{_ELLIPSIS}|[\[\]],?\n)+"  # a row a line
    rf"|(?:{_WIDE}{row}\n(?={_WIDE}{row}(?!{row})))*{row}"  # one row, or double-spaced rows
    for row in (_BRACKETED, _SEPARATED)
]
_DIGITS = r"\[\d[\d ,]*+\]"
_CANDIDATE = re.compile(
    r"(?P<nested>\[\s*+(?=\[\s*+[^\[])(?:\[[^\[\]§]*+\]|[\s,;.…⋮]++)*"
    r"(?:(?P<closed>\])|\[(?!\s*+\[)[-\d\s,.\"']*+)?|\[\s*+\Z)"
    rf"|^(?P<abreast>{_DIGITS}(?>(?:,? ?{_DIGITS})+))\.?\n"
    rf"|^(?:(?:\d++\n{_ELLIPSIS}?){{2,}}|{'|'.join(_BLOCKS)}|\d++\n)",
    re.MULTILINE,
)
_ROW = re.compile(r"\[([^\[\]]*+)\]")
_CELL = re.compile(r"[\"']?(-?\d{1,9})(?:\.0*+)?[\"']?")
_PLAIN_ROW = re.compile(r"\d(?>(?:, ?\d)*)", re.ASCII)
_VALUES = bytes.maketrans(b"0123456789", bytes(range(10)))
_WORD_AHEAD = re.compile(r"[^\w\n]{0,20}\w")
_END = re.compile(r"\s*+\Z")
_NO_MORE_WORDS = re.compile(r"\W{0,40}+\s*+\Z")
_EXPRESSION = re.compile(r" ?[*+] ?[\w(\[]|.{0,80}\bfor [\w, ]{1,20} in\b")

# Generous on purpose: a false alarm only restores the rule that the last grid wins.
_SECOND_THOUGHTS = re.compile(
    r"\b(?:wait|hm+|oops|sorry|no|not|but|however|actually|instead|rather|should|so|now|gives?|get"
    r"|wrong|mistake|error|slip|forgot|missed|again|test|final\w*|correct\w*|fix\w*|updat\w+"
    r"|re(?:vis|check|consider|do|comput)\w*|second thoughts?|here is|result\w*)\b",
    re.IGNORECASE,
)
_ABOUT_PLACES = re.compile(
    r"\b(?:changed|moved|cells|coordinates|positions|counts)(?: are| were| at)?$", re.IGNORECASE
)
_OTHER_NAME = re.compile(r"(?:\"(?!\w*grid)\w+\" ?:|\b(?!\w*grid)\w+ ?=) ?$", re.IGNORECASE)


def parse_grid(text: str) -> Grid | None:
    """Return the final grid in a reply, or None if there is none or it is broken.

    Ragged rows and integers outside 0-9 come back as written: they are wrong, not unreadable.
    """
    text = normalise(text)
    best: Grid | None = None
    best_rank = _ASIDE
    position = 0
    fenced = False
    standing = None  # how the best grid was announced, until the reply has second thoughts
    for match in _CANDIDATE.finditer(text):
        lead = text[position : match.start()]
        position = match.end()
        fenced ^= lead.count("```") % 2 == 1
        if standing and _SECOND_THOUGHTS.search(lead):
            standing = None
        caption = lead.rstrip("\n `*${[:").rpartition("\n")[2][-80:]
        if caption == INPUT or _is_code(match):
            continue
        grid = _read(match, fenced)
        if _is_flattened(match, grid, best):
            grid = best
        announced = caption if caption in (OUTPUT, FINAL) else None
        if announced:
            rank = _ANSWER
        elif _is_aside(caption, grid) or _only_explains(match, lead, grid, best, standing):
            rank = _ASIDE
        elif fenced and lead.rstrip().endswith("```"):
            rank = _ANSWER
        else:
            rank = _rank(match, lead, grid, best)
        if rank >= best_rank:
            best = grid
            best_rank = rank
            standing = announced
    return best


def _is_code(match: re.Match[str]) -> bool:
    """Tell `[[0] * w for ...]`, which is no grid at all, from a broken grid."""
    unclosed = match["nested"] and not match["closed"]
    return bool(unclosed and _EXPRESSION.match(match.string, match.end()))


def _is_flattened(match: re.Match[str], grid: Grid | None, best: Grid | None) -> bool:
    """Tell whether a lone row only lists the cells of the grid before it."""
    if match["nested"] or not grid or not best or len(grid) > 1 or len(best[0]) == 1:
        return False
    return len(grid[0]) == _size(best) and grid[0] == [cell for row in best[:30] for cell in row]


def _is_aside(caption: str, grid: Grid | None) -> bool:
    """Judge whether the words before a grid make it an example's output or a list of places."""
    pairs = grid and len(grid[0]) == 2 and not _SECOND_THOUGHTS.search(caption)
    return caption == EXAMPLE or bool(pairs and _ABOUT_PLACES.search(caption))


def _only_explains(
    match: re.Match[str], lead: str, grid: Grid | None, best: Grid | None, standing: str | None
) -> bool:
    """Judge whether a grid comments on an announced one that has not been taken back."""
    if standing and _OTHER_NAME.search(lead[-40:]):
        return True
    if standing != FINAL or not grid or not re.search(r"\w", lead):
        return False
    return _size(grid) < _size(best) and not _is_bare_ending(match, lead)


def _is_bare_ending(match: re.Match[str], lead: str) -> bool:
    """Tell whether a grid ends the reply, as the prompt asks, with no label to say otherwise."""
    labelled = lead.rstrip("\n `*").endswith(":")
    return not labelled and bool(_NO_MORE_WORDS.match(match.string, match.end()))


def _rank(match: re.Match[str], lead: str, grid: Grid | None, best: Grid | None) -> int:
    """Judge whether a grid that nothing announces is offered as the answer or only mentioned."""
    written = match[0].strip()
    if "\n" in written or match["abreast"]:
        return _ANSWER
    cut_off = written.count("[") > written.count("]")
    filled = match["nested"] and re.search(r"\d", written)  # `[[...], [...]]` only shows a form
    if (filled or cut_off) and _NO_MORE_WORDS.match(match.string, match.end()):
        return _ANSWER
    if not match["nested"]:
        return _LONE_ROW if _size(grid) > 1 and not written.isdigit() else _LONE_NUMBER
    before = lead.rpartition("\n")[2]
    if not re.search(r"\w", before) and not _WORD_AHEAD.match(match.string, match.end()):
        return _ANSWER
    like_coordinates = len(re.findall(r"\d+", written.partition("]")[0])) <= 2
    like_a_detail = grid is not None and _size(grid) < _size(best)
    return _MENTION if like_coordinates or like_a_detail else _ANSWER


def _size(grid: Grid | None) -> int:
    return sum(map(len, grid[:30])) if grid else 0  # Capped, as this runs for each candidate.


def _read(match: re.Match[str], fenced: bool) -> Grid | None:
    if match["abreast"]:
        return _read_rows(_ROW.findall(match[0]))
    return _read_nested(match) if match["nested"] else _read_lines(match, fenced)


def _read_nested(match: re.Match[str]) -> Grid | None:
    parts = _ROW.split(match[0][1:-1])
    elided = any(between.strip("\n ,;") for between in parts[::2])
    return _read_rows(parts[1::2]) if match["closed"] and not elided else None


def _read_lines(match: re.Match[str], fenced: bool) -> Grid | None:
    if fenced and _END.match(match.string, match.end()):
        return None  # an open fence is the only sign of a cut that falls between two rows
    lines = [line for line in match[0].split("\n") if line]
    if not lines[0].startswith("["):
        lines = [line.removesuffix(".").strip('"') for line in lines]
        lines = _split_rows(lines[0]) if len(lines) == 1 else lines
        return _read_rows([" ".join(line) if line.isdigit() else line for line in lines])
    rows = [row[1] for line in lines if "]]" not in line and (row := _ROW.match(line))]
    return _read_rows(rows) if len(rows) == len(lines) else None


def _split_rows(line: str) -> list[str]:
    """Split a line such as `1|2, 3|4`, where one separator parts rows and another parts cells."""
    for separator in ("&", "|", ", ", ",", " "):
        rows = [row.strip() for row in line.strip("| ").split(separator)]
        widths = {len(re.findall(r"\d", row)) for row in rows}
        digits = all(re.fullmatch(r"\d(?>(?:[ ,|]++\d)+)|\d{3,}+", row) for row in rows)
        if len(rows) > 1 and digits and (len(widths) == 1 or separator == "&"):
            return rows
    return [line]


def _read_rows(rows: list[str]) -> Grid | None:
    grid = []
    for row in rows:
        if _PLAIN_ROW.fullmatch(row):  # Nearly all are, and this is far quicker.
            grid.append([*row.encode().translate(_VALUES, b", ")])
            continue
        cells = [_CELL.fullmatch(cell) for cell in re.findall(r"[^\s,|&]+", row)]
        if not cells or not all(cells):
            return None
        grid.append([int(cell[1]) for cell in cells if cell])
    return grid or None
