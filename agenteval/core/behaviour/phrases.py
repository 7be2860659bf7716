"""Finds the phrases in a text, in scripts with spaces between words and in those without."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

MOST_WORDS = 3  # in a candidate; `widened` makes a longer phrase of one that is listed
MOST_ADDED = 40  # characters, on each side
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー]"
_SPACED = rf"[\w--{_UNSPACED}]"
# Where a script has no spaces, each character counts as a word.
_WORD = rf"{_SPACED}+(?:['\u2019]{_SPACED}+)*|{_UNSPACED}\p{{M}}*|\p{{So}}"
_INSIDE_A_WORD = rf"(?<={_SPACED})['\u2019]?{_SPACED}|(?<={_SPACED}['\u2019]){_SPACED}"
_SENTENCE_END = r"\n|[.!?] |[。\uff01\uff1f]"


@cache
def _pattern(source: str) -> "regex.Pattern[str]":
    import regex  # on first use, since it is slow to load and most commands look for no phrase

    return regex.compile(source, regex.V1)


def phrases_in(text: str) -> set[str]:
    """Every run of a few words within a sentence, spelled as in the text."""
    phrases: set[str] = set()
    for sentence in _pattern(_SENTENCE_END).split(text):
        spans = [word.span() for word in _pattern(_WORD).finditer(sentence)]
        for further in range(MOST_WORDS):
            phrases.update([sentence[first[0] : last[1]] for first, last in zip(spans, spans[further:], strict=False)])
    return phrases


def _is_inside_a_word(text: str, position: int) -> bool:
    return _pattern(_INSIDE_A_WORD).match(text, position) is not None


def position_of(phrase: str, text: str) -> int:
    """Where the text first has the phrase as whole words, or -1."""
    start = text.find(phrase)
    while start >= 0 and (_is_inside_a_word(text, start) or _is_inside_a_word(text, start + len(phrase))):
        start = text.find(phrase, start + 1)
    return start


def widened(phrase: str, texts: Sequence[str]) -> str:
    """The phrase with the words of its sentence that stand around it in every text that has it."""
    found = [(text, start) for text in texts if (start := position_of(phrase, text)) >= 0]
    if not found:
        return phrase
    before = _common_start([text[max(0, start - MOST_ADDED) : start][::-1] for text, start in found])[::-1]
    after = _common_start([text[start + len(phrase) :][:MOST_ADDED] for text, start in found])
    before, after = _pattern(_SENTENCE_END).split(before)[-1], _pattern(_SENTENCE_END).split(after)[0]
    # What the texts have in common may begin or end in the middle of a word.
    while before and any(_is_inside_a_word(text, start - len(before)) for text, start in found):
        before = before[1:]
    while after and any(_is_inside_a_word(text, start + len(phrase + after)) for text, start in found):
        after = after[:-1]
    return before.lstrip(" ,.:;)]") + phrase + after.rstrip(" ,.:;([")


def _common_start(texts: Sequence[str]) -> str:
    common = min(texts)
    last = max(texts)
    while not last.startswith(common):
        common = common[:-1]
    return common
