"""A patch as lines to draw, with the words that changed marked."""

import re
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import NamedTuple

_KINDS = {"+": "added", "-": "removed"}
_MOST_WORDS = 1000  # comparing takes their square


class Line(NamedTuple):
    kind: str
    sign: str
    pieces: list[tuple[str, bool]]  # each with whether it changed


def lines_of(patch: str) -> list[Line]:
    lines = list(map(_line, patch.splitlines()))
    runs = [list(run) for _, run in groupby(lines, lambda line: line.kind)]
    for removed, added in pairwise(runs):
        if (removed[0].kind, added[0].kind) == ("removed", "added"):
            for old, new in zip(removed, added, strict=False):
                _mark_words(old, new)
    return lines


def _line(text: str) -> Line:
    if text.startswith(("--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null")) or text[:1] not in "+- ":
        return Line("place", "", [(text, False)])
    return Line(_KINDS.get(text[:1], "kept"), text[:1], [(text[1:], False)])


def _mark_words(old: Line, new: Line) -> None:
    was, now = (re.findall(r"[A-Za-z0-9_]+|.", line.pieces[0][0]) for line in (old, new))
    matcher = SequenceMatcher(None, was, now, autojunk=False)
    if max(len(was), len(now)) <= _MOST_WORDS and matcher.ratio() > 0.5:
        steps = matcher.get_opcodes()
        old.pieces[:] = [("".join(was[a:b]), how != "equal") for how, a, b, _, _ in steps if a < b]
        new.pieces[:] = [("".join(now[a:b]), how != "equal") for how, _, _, a, b in steps if a < b]
