"""Tells a prompt's edited lines from its new ones, and finds how each was worded before."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from agenteval.versions.prompts.lines import PromptLine, lines_of
from agenteval.versions.prompts.phrases import letters_of

_ALIKE = 0.5  # two wordings of one line share more than this much of the shorter one's words
_JOINED = 0.8  # a further line became part of it if more than this much of that line's words are there


class Wording(NamedTuple):
    """How a line was worded before it was edited."""

    text: str
    written: str  # as in its file, with any escapes


def words_of(text: str) -> tuple[str, str]:
    """What a line says, whatever its layout. The signs that can change a rule's meaning count, as in 2.5 or <."""
    signs = "".join(sign for at, sign in enumerate(text) if sign in "<>=%" or text[at + 1 : at + 2].isdigit())
    return letters_of(text), "".join(signs.split())


def earlier_wordings(path: str, before: str, after: str) -> dict[PromptLine, Wording]:
    """The edited lines of a file. Each resembles a line that is gone or, failing that, stands in its place."""
    old, new = lines_of(path, before), lines_of(path, after)
    old_words, new_words = [words_of(line.text) for line in old], [words_of(line.text) for line in new]
    kept = set(old_words) & set(new_words)
    gone = {line: _vocabulary(line) for line, words in zip(old, old_words, strict=True) if words not in kept}
    came = {line: _vocabulary(line) for line, words in zip(new, new_words, strict=True) if words not in kept}

    alike = []
    for was, had in gone.items():
        for now, has in came.items():
            shared = len(had & has)
            if shared > _ALIKE * max(2, min(len(had), len(has))):
                alike.append((shared / len(had | has), shared / len(had), was, now))
    origins: dict[PromptLine, list[PromptLine]] = {}
    for _, survived, was, now in sorted(alike, key=lambda pair: -pair[0]):
        if was in gone and (now not in origins or survived > _JOINED):
            origins.setdefault(now, []).append(was)
            del gone[was]

    for _, start, end, new_start, new_end in SequenceMatcher(None, old_words, new_words, autojunk=False).get_opcodes():
        left_over = [line for line in old[start:end] if line in gone]
        unpaired = [line for line in new[new_start:new_end] if line in came and line not in origins]
        if len(left_over) == len(unpaired):
            origins |= {now: [was] for was, now in zip(left_over, unpaired, strict=True)}
    return {now: _joined(lines, before, after[now.start : now.end]) for now, lines in origins.items()}


def _vocabulary(line: PromptLine) -> set[str]:
    return set(re.findall(r"[a-z0-9]+|\w", line.text.casefold()))


def _joined(lines: Sequence[PromptLine], source: str, replaced: str) -> Wording:
    """These lines as one, with the indentation of the line whose place they take."""
    lines = sorted(lines, key=lambda line: line.start)
    written = " ".join(source[line.start : line.end].strip() for line in lines)
    return Wording(" ".join(line.text for line in lines), replaced.replace(replaced.strip(), written, 1))
