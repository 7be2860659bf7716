"""Tells a model's reasoning, in tags such as <think>, from an answer that only mentions such a tag.

No check of the answer reads the model's reasoning, in `<think>`, `<thinking>` or `<thought>` tags, unless it looks for
such a tag. A tag in code, or one that a sentence only mentions, hides nothing.
"""

import re

from agenteval.suite.checks.numbers import pattern

_TAG = r"(?:think|thinking|thought)"
_CONTEXT = 40


def names_reasoning(text: str) -> bool:
    """Whether the text holds one of the tags around reasoning."""
    return bool(pattern(rf"(?i)</?{_TAG}\b").search(text))


def without_reasoning(answer: str) -> str:
    """The answer without the model's reasoning.

    Some servers leave out the opening tag, and a reply that was cut off lacks the closing one.
    """
    if "<" not in answer:
        return answer
    kept: list[str] = []
    start = 0  # of the text after the last reasoning
    opening: re.Match[str] | None = None
    for tag in pattern(rf"(?i)(?<!`)<(/?){_TAG}>|<(/?){_TAG}>(?!`)").finditer(answer):
        closes = tag[0].startswith("</")
        if opening and closes:
            kept.append(answer[start : opening.start()])
            start, opening = tag.end(), None
        elif opening or _is_in_code(answer, start, tag.start()):
            continue
        elif not closes and _opens(answer, tag):
            opening = tag
        elif closes and _closes_unopened(answer, tag):
            start = tag.end()
    if opening and not answer[start : opening.start()].rpartition("\n")[2].strip():
        return "".join([*kept, answer[start : opening.start()]]).strip()
    return "".join([*kept, answer[start:]]).strip() if start else answer


def _is_in_code(answer: str, start: int, at: int) -> bool:
    """Whether the place is in a Markdown fence or between backticks."""
    if answer.count("```", start, at) % 2 and answer.find("```", at) >= 0:
        return True
    line = answer[max(start, answer.rfind("\n", 0, at)) : at]
    return line.replace("```", "").count("`") % 2 == 1


def _around(answer: str, tag: re.Match[str]) -> tuple[str, str]:
    return answer[max(0, tag.start() - _CONTEXT) : tag.start()], answer[tag.end() : tag.end() + _CONTEXT]


def _starts_a_sentence(before: str) -> bool:
    """Whether a sentence may start after this text. What follows a colon is being shown."""
    return not before.rstrip().endswith(":") and bool(pattern(r"(?:\A|[\n.!?>。])\s*\Z").search(before))


def _opens(answer: str, tag: re.Match[str]) -> bool:
    before, after = _around(answer, tag)
    if not before.strip():
        return True
    is_named = pattern(r" [a-z]|[.,;)\"'…<和与]").match(after)  # as in "between <think> and </think>"
    return not is_named


def _closes_unopened(answer: str, tag: re.Match[str]) -> bool:
    """Whether a closing tag that nothing opened ends reasoning, and is not a word of a sentence."""
    before, after = _around(answer, tag)
    if pattern(r"[.,;:)\"'”」。]").match(after):
        return False
    if before[-1:].strip():  # nothing stands between the tag and the text before it
        return after[:1] in ("\n", "\r") or not (before[-1].isalpha() or before[-1] in "(:")
    return _starts_a_sentence(before) and not pattern(r" [a-z]").match(after)
