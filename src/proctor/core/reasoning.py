"""Separate a model's answer from its reasoning and from its chat template's tokens.

A marker inside a string, inline code or a fenced block is part of the answer, so a program may
print "<think>". Replies can be megabytes of one repeated token, so no pattern here may rescan
what it has passed.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

STRING = r"""(?<![\w\\])[bfru]{0,2}(?:"(?>(?:[^"\\\n]++|\\.)*)"|'(?>(?:[^'\\\n]++|\\.)*)')(?!\w)"""
"""The pattern of a string literal on one line. An apostrophe in a word does not start one."""
LONG_STRING = r"(?s:\"{3}.*?\"{3}|'{3}.*?'{3}|R\"\((?:(?!R\"\().)*?\)\"|/\*(?:(?!/\*).)*?\*/)"
"""The pattern of a string or comment that may span lines, in Python and the C family."""

_THINK = r"(?i:(?:\w{1,9}:)?think(?:ing)?|thoughts?|reasoning|scratchpad)"
_ANSWER = r"(?i:(?:final_)?answer)"
_CHANNEL = r"(?:<\|end\|>\s*+)?(?:<\|start\|>assistant[^<\n]{0,80}+)?<\|channel\|>"
_MESSAGE = r"(?:[^\n]{0,80}?<\|message\|>)?"
_KINDS = {
    "think": rf"<{_THINK}>|\[THINK\]|◁think▷|<\|(?:START_THINKING|begin_of_thought)\|>"
    r"|<\|channel>(?:thought)?",
    "end_think": rf"</{_THINK}>|\[/THINK\]|◁/think▷|<\|(?:END_THINKING|end_of_thought)\|>"
    r"|<channel\|>",
    # gpt-oss writes in channels. A server that drops special tokens leaves only their names.
    "final": rf"{_CHANNEL}(?:final|commentary(?=<\|message)){_MESSAGE}|assistantfinal(?! ?[=(),_])"
    r"|\Afinal(?=[`\[\d]|[A-Z][a-z]* [^=])|\[BEGIN FINAL RESPONSE\]",
    "analysis": rf"{_CHANNEL}{_MESSAGE}|assistant(?:analysis|commentary)"
    r"|\A\s*+analysis(?=[A-Z](?!\w*+ ?[=(])|[`\d])",
    "answer": rf"<{_ANSWER}>|<\|(?:START_RESPONSE|begin_of_(?:solution|box))\|>",
    "end_answer": rf"</{_ANSWER}>|<\|(?:END_RESPONSE|end_of_(?:solution|box))\|>",
    "end": r"<\|(?:im_end|end|return|call|endoftext|end_of_text|eo[tm](?:_id)?|user"
    r"|END_OF_TURN_TOKEN)\|>|<[|\uff5c]end▁of▁sentence[|\uff5c]>|<(?:end_of_turn|(?:seed:)?eos)>"
    r"|<\|im_start\|>user|<turn\|>|\[END FINAL RESPONSE\]|</s>(?=\s*+(?:\Z|</?s>))",
}
_MARKER = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items())
_FENCE = r"(?<![`~])(?:`{3,}+|~{3,}+)[\w#+.-]{0,20}+(?=[ \t\r]*+(?:[\n<*]|\Z))"
_ANY_MARKER = re.compile(rf"(?=[<\[◁af]|\A)(?:{_MARKER})")
_SIGNS = ("<", "◁", "THINK]", "RESPONSE]", "assistant", "final", "analysis")
"""Every marker contains one of these strings, which are far quicker to search for."""
_IN_PROSE = re.compile(rf"{_MARKER}|(?P<fence>{_FENCE})|{STRING}|(?<![`\w])`[^`\n]++`(?![`\w])")
_IN_CODE = re.compile(rf"{_MARKER}|{LONG_STRING}|{STRING}|(?:#|//).*")
_NEXT_FENCE = re.compile(_FENCE)
_AFTER_A_WORD = re.compile(r"(?<=[\w#] )|(?<=\w)\[")
_MAX_PASSES = 10
"""A reply that needs more passes is taken to have no answer. The limit keeps reading linear."""


def without_reasoning(text: str) -> str:
    """Return a reply as it was written, less its reasoning and everything from its end token on.

    The blank space that sets the answer off from the reasoning goes too. Where taking reasoning
    out would glue two words together, a line break stands in its place.
    """
    if not _has_marker(text):
        return text
    # Taking one marker out can uncover another, such as a bare `final` at the start.
    for _ in range(_MAX_PASSES):
        if (shorter := _verbatim(_visible(text))) == text:
            return text
        text = shorter
    return ""


def final_answer(text: str) -> str:
    """Return a reply without its reasoning, wrappers and end tokens, and trimmed.

    The result is empty if the reply is all reasoning. If the reply wraps its answer, as in
    `<answer>42</answer>`, the result is what the last wrapper holds.
    """
    pieces = _visible(without_reasoning(text))
    wrapped = [piece for piece in pieces if piece.is_wrapped]
    return _join(piece.bare for piece in wrapped[-1:] or pieces)


def with_plain_wrappers(text: str) -> str:
    """Drop the reasoning, and write each wrapper as `<answer>` on lines of its own, for parsers."""
    return _join(
        f"<answer>\n{piece.bare}\n</answer>" if piece.is_wrapped else piece.bare
        for piece in _visible(text)
    )


class _Piece(NamedTuple):
    """Text outside the reasoning, with the marker before it and that marker's kind."""

    kind: str | None
    marker: str
    text: str

    @property
    def bare(self) -> str:
        return self.text.lstrip(" ") if self.kind else self.text

    @property
    def is_wrapped(self) -> bool:
        return self.kind == "answer" and bool(self.text.strip())


def _verbatim(pieces: list[_Piece]) -> str:
    """Join the pieces as they were written, with their answer tags."""
    kept: list[str] = []
    has_text = False
    for kind, marker, text in pieces:
        if kind in ("answer", "end_answer"):
            text = marker + text
        elif kind and not has_text:
            kept = []
            text = _trim_start(text.lstrip(" "))
        elif kind and text[:1].strip() and kept[-1][-1].strip():
            kept.append("\n")
        kept += [text] if text else []
        has_text = has_text or bool(text.strip())
    return "".join(kept)


def _join(texts: Iterable[str]) -> str:
    return _trim_start("\n".join(texts).rstrip())


def _trim_start(text: str) -> str:
    """Drop the blank lines at the start, and keep the first line's indentation."""
    return text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :]


def _has_marker(text: str) -> bool:
    return any(sign in text for sign in _SIGNS) and bool(_ANY_MARKER.search(text))


def _visible(text: str) -> list[_Piece]:
    """Split a reply at its markers, and return the pieces that are not reasoning."""
    markers = _without_mentions(list(_markers(text)) if _has_marker(text) else [])
    starts = [marker.start() for marker in markers] + [len(text)]
    pieces = [_Piece(None, "", text[: starts[0]])]
    thinking: list[str] = []  # The open reasoning tags, outermost first.
    for marker, stop in zip(markers, starts[1:], strict=True):
        kind = marker.lastgroup
        name = marker[0].lower().replace("/", "")
        if kind == "analysis":
            thinking = [kind]
        elif kind == "think":
            thinking += [] if name in thinking[:1] + thinking[-1:] else [name]
        elif kind == "final" or (kind == "end_think" and not thinking):
            # The prompt may have opened the reasoning.
            pieces = []
            thinking = []
        elif kind == "end_think":
            thinking = thinking[:-1] if name == thinking[-1] else []
        elif kind == "end" and thinking[:1] == ["analysis"]:
            thinking = []
        elif kind == "end" and not thinking:
            break  # What follows is a turn that the model made up.
        if not thinking:
            pieces.append(_Piece(kind, marker[0], text[marker.end() : stop]))
    return pieces


def _markers(text: str) -> Iterator[re.Match[str]]:
    """Yield the markers that are outside strings, inline code and fenced blocks."""
    position = 0
    while match := _IN_PROSE.search(text, position):
        position = match.end()
        if match.lastgroup == "fence":
            position = _skip_block(text, position)
        elif match.lastgroup:
            yield match


def _skip_block(text: str, start: int) -> int:
    """Return the end of the fenced block that begins at `start`, or `start` if it is left open."""
    closer = _NEXT_FENCE.search(text, start)
    if not closer or closer[0].strip("`~") or text[start] in "<*":
        return start
    # A draft's fence may be open when the reasoning ends, and seem closed by the answer's fence.
    harmless = {"", "think", "answer"}
    for match in _IN_CODE.finditer(text, start, closer.start()):
        if (kind := match.lastgroup or "") not in harmless:
            return start
        harmless.add(f"end_{kind}")
    return closer.end()


def _without_mentions(markers: list[re.Match[str]]) -> list[re.Match[str]]:
    """Drop the tags that the reply only mentions: those in mid-sentence that are never closed."""
    last = {marker.lastgroup: marker.start() for marker in markers}
    return [
        marker
        for marker in markers
        if marker.lastgroup not in ("think", "answer")
        or marker.start() < last.get(f"end_{marker.lastgroup}", 0)
        or not _AFTER_A_WORD.match(marker.string, marker.start())
    ]
