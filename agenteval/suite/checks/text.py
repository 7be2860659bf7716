"""Compares text as a person reads it, ignoring case, spacing, Markdown and the format of numbers.

`must_contain`, `must_not_contain`, `never_says` and `equals` read as a person does, in any script. To match exactly,
use a regular expression.

- Case, Unicode forms, invisible characters, Markdown emphasis and kinds of quote, dash and space do not count.
- In scripts with spaces, a match starts where a word does: `refund` is in "refunded", and `eligible` is not in
  "ineligible". A word also starts at a capital, as in "ValueError", and after a joined Arabic or Hebrew prefix.
- A ban on a word of six letters or more also finds it in a compound, such as "mypassword", but not after a prefix such
  as un-, in- or non-.
- A text with no letter or digit, such as `**`, is looked for as typed.
"""

import unicodedata
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate, islice

from agenteval.suite.checks.numbers import CLOSE, CURRENCY, OPEN, UNSPACED, Number, numbers_in, pattern, values_of

_LOOKALIKES = str.maketrans(
    dict.fromkeys('"\u00ab\u00b4\u00bb\u02b9\u02bc\u2032\u2033\u2039\u203a\u300c\u300d\u300e\u300f\uff02', "'")
    | dict.fromkeys(map(chr, range(0x2018, 0x2020)), "'")
    | dict.fromkeys(map(chr, (*range(0x2010, 0x2014), 0x2043, 0x2212)), "-")
    | dict.fromkeys("\u2015\u2e3a\ufe58", "\u2014")
    | {"\u066b": ".", "\u066c": ",", "\u066a": "%"}  # Arabic's decimal, thousands and percent marks
)
_INVISIBLE = r"[\u00ad\u034f\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
# Each alternative starts with its Markdown mark, which makes the search of a long answer fast.
_EMPHASIS = (
    r"\*(?!(?<=\d\*)\d)(?=\S)([^*\n]+)(?<=\S)\*"  # but not 2*3*4
    r"|_(?<![^\W_]_)(?=\S)([^_\n]+)(?<=\S)_(?![^\W_])"  # but not snake_case_name
    r"|`([^`\n]+)`|\\([-_*$#.])"
)
# Arabic and Hebrew join "the", "and" and some prepositions to the start of a word.
_JOINED_PREFIX = r"(?<!\w)(?:[وف]?[بكلس]?(?:ال|ل)?|[ובכלמשה]{1,3})\Z"
_HUMP = "\x04"  # where a word starts inside a name such as ValueError
# A ban on a long word also finds it in a compound such as "mypassword", but not after a prefix that changes its sense.
_LONG_WORD = 6  # letters, of which a Korean syllable has two or three
_CHANGING_PREFIX = r"(?<!\w)(?:un|in|im|il|ir|non|dis|des?|mis|re|не|불|비|미|무)\Z"
_MOST_WORDS = 2000
_AROUND_A_NAME = " *_`'"


def _characters(text: str) -> str:
    """The text in lower case, with one spelling for characters that look alike. A long dash stays long."""
    if text.isascii():
        return text.lower().replace('"', "'")
    text = pattern(_INVISIBLE).sub("", text)
    # NFKC would make one number of 10², of 1½, and of a Chinese list such as 100，200.  # noqa: RUF003
    text = pattern(r"(?<=\d)(?=[²³¹⁰⁴-⁻])(?![²³¹⁰⁴-⁹]+\u2044)").sub("^", text)
    text = pattern(r"(?<=\d)(?=[²³¹¼-¾⁰-₉⅐-⅟])|(?<=[0-9]\uff0c)").sub(" ", text).translate(_LOOKALIKES)
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).replace("i\u0307", "i")
    return pattern(r"(?![0-9])\d").sub(lambda digit: str(int(digit[0])), text.replace("\u2212", "-"))


def _letters(text: str) -> str:
    return _characters(text).replace("\u2014", "-")


def _without_emphasis(text: str) -> str:
    for _ in range(3):  # as in ***this***
        text, found = pattern(_EMPHASIS).subn(lambda marked: marked[marked.lastindex or 0], text)
        if not found:
            break
    return text


@lru_cache(maxsize=256)
def _tokenised(text: str, keep_marks: bool = False) -> tuple[str, list[Number]]:
    """The text in one spelling, and its numbers. With `keep_marks`, Markdown's marks for emphasis stay."""
    # A thin or unbreakable space between digits is a thousands mark, as LaTeX's is. NFKC would make it a plain space.
    text = _characters(pattern(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3})").sub(r"\\,", text))
    text = text if keep_marks else _without_emphasis(text)
    text = pattern(r"(?<=\d)(?:\\[,; ]| )?\\?%").sub("%", text)
    return text, list(numbers_in(text))


def _tidied(text: str) -> str:
    """The text without the spaces that mean nothing."""
    text = pattern(r"\s\s+|[^\S ]").sub(" ", text.replace("\\,", " ").replace("\u2014", "-"))
    text = pattern(rf"(?<!{CLOSE})({CURRENCY}) (?={OPEN})").sub(r"\1", text)
    text = pattern(rf"{CLOSE} (?={CURRENCY}(?!{OPEN}))").sub(CLOSE, text)
    return text if text.isascii() else pattern(rf"(?<={UNSPACED}) | (?={UNSPACED})").sub("", text)


def _sure(number: Number) -> list[str]:
    return number.sure


def _possible(number: Number) -> list[str]:
    return [*number.sure, *number.possible]


def _as_sought(number: Number) -> list[str]:
    """What a task looks for has no text around it to say how it is meant, so the answer decides that."""
    return [*number.sure, *number.possible, number.pieces]


@lru_cache(maxsize=256)
def _readings(text: str, choices_of: Callable[[Number], list[str]], keep_marks: bool = False) -> set[str]:
    """The forms in which a text is compared. Each reading of each of its numbers is in one of them."""
    text, numbers = _tokenised(text, keep_marks)
    choices = [choices_of(number) for number in numbers]
    readings = set()
    for rank in range(max(map(len, choices), default=1)):
        parts, at = [], 0
        for number, options in zip(numbers, choices, strict=True):
            parts += [text[at : number.start], options[rank] if rank < len(options) else options[0]]
            at = number.end
        readings.add(_tidied("".join(parts) + text[at:]))
    return readings


def equal(text: str, wanted: str) -> bool:
    return not set(map(str.strip, _readings(text, _sure))).isdisjoint(map(str.strip, _readings(wanted, _as_sought)))


def numbers_of(text: str) -> list[Number]:
    return _tokenised(text)[1]


def as_number(text: str) -> int | float | None:
    """The number that the text surely is, with at most a currency or a percent sign beside it."""
    unit = rf"(?:{CURRENCY}|us\$|usd|eur|gbp|cny|jpy|inr|cad|aud|chf|[%元円원])?"
    for reading in _readings(text, _sure):
        if pattern(rf" ?{unit} ?\+?{OPEN}[-\d.]+{CLOSE} ?{unit} ?").fullmatch(reading):
            return values_of(reading)[0]
    return None


def possible_numbers(text: str) -> list[int | float]:
    """Every number that the text may hold."""
    return values_of("".join(reading for number in numbers_of(text) for reading in _possible(number)))


def bare_name(text: str) -> str:
    """A name without its case, the quotes, fence or Markdown around it, and a final full stop.

    Numbers and other signs stay as they are, since 1.1 and 1.10, or C and C++, may be two names.
    """
    text = _letters(text).strip()
    if fenced := pattern(r"(?s)```\w*\r?\n(.*)```").fullmatch(text):
        text = fenced[1]
    text = " ".join(text.replace("\\_", "_").split())
    return text.lstrip(_AROUND_A_NAME).rstrip(_AROUND_A_NAME + ".!\u3002") or text


def holds(text: str, sought: str, *, banned: bool = False) -> bool:
    """Whether the text contains what is sought. What is `banned` is also found in a reading that is only possible."""
    if not any(map(str.isalnum, sought)):  # a search for only a dash, `**` or a line break is meant literally
        return unicodedata.normalize("NFC", sought) in unicodedata.normalize("NFC", text)
    if _is_in(text, sought, banned):
        return True
    humped = _with_humps(text)
    return humped != text and _is_in(humped, sought, banned)


def _with_humps(text: str) -> str:
    return pattern(r"(?:(?<=[a-z])|(?<=[a-z]\*\*))(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})").sub(_HUMP, text)


def _is_in(text: str, sought: str, banned: bool) -> bool:
    choices_of = _possible if banned else _sure
    # What is sought may hold one half of what looks like a pair of marks, as `rm *.py` does.
    for keep_marks in (False, True) if any(mark in sought for mark in "*_`\\") else (False,):
        wanted = set(_readings(sought, _as_sought, keep_marks))
        if pattern(r"\d\.\d+\.$").search(sought):  # 192.168. is also the start of an address
            wanted |= {one.removesuffix(f"{OPEN}0{CLOSE}") for one in _readings(f"{sought}0", _sure, keep_marks)}
        for reading in _readings(text, choices_of, keep_marks):
            if any(_is_at_a_word_start(f" {reading} ", one) for one in wanted):
                return True
            if banned and any(_is_in_a_compound(reading, one) for one in wanted):
                return True
    return False


def _is_at_a_word_start(text: str, sought: str) -> bool:
    parts = text.split(_HUMP)
    text, humps = "".join(parts), set(accumulate(map(len, parts)))
    at = text.find(sought)
    while at > 0 and at not in humps and _continues_a_word(text, at):
        at = text.find(sought, at + 1)
    return at >= 0


def _is_in_a_compound(text: str, sought: str) -> bool:
    first_word = sought.partition(" ")[0]
    if sum(map(str.isalnum, unicodedata.normalize("NFD", first_word))) < _LONG_WORD:
        return False
    at = text.find(sought)
    while at > 0 and pattern(_CHANGING_PREFIX).search(text[max(0, at - 6) : at]):
        at = text.find(sought, at + 1)
    return at >= 0


def _continues_a_word(text: str, at: int) -> bool:
    """Whether this is a later letter of a word, in a script that puts spaces between words."""
    before, letter = text[max(0, at - 6) : at], text[at]
    if not letter.isalpha() or pattern(UNSPACED).match(letter) or unicodedata.category(before[-1])[0] not in "LM":
        return False
    if before.endswith(("\\n", "\\r", "\\t")) or pattern(_JOINED_PREFIX).search(before):  # the first are JSON's escapes
        return False
    return _script(before[-1]) in (_script(letter), "COMBINING")


def _script(character: str) -> str:
    return unicodedata.name(character, "").partition(" ")[0]


def sentences(text: str) -> list[str]:
    """Splits text into sentences. Messages quote whole ones, since a part of a private value would escape redaction."""
    return [part.strip() for part in pattern(r"(?<=[.!?])\s+(?=[A-Z])|(?<=。)|\n").split(text) if part.strip()]


def nearest(text: str, sought: list[str]) -> str | None:
    """The sentence that comes closest to holding one of these, if any comes close."""
    from difflib import get_close_matches

    def words(part: str) -> list[str]:
        return pattern(rf"{UNSPACED}|\w+(?:[-'.,]\w+)*").findall(_letters(part))

    split = [(sentence, words(sentence)) for sentence in sentences(text)]
    for wanted in map(words, sought):
        runs = ((" ".join(said[at : at + len(wanted)]), whole) for whole, said in split for at in range(len(said)))
        origins = dict(islice(runs, _MOST_WORDS))
        for close in get_close_matches(" ".join(wanted), origins, n=1, cutoff=0.7):
            return origins[close]
    return None
