"""Finds the numbers in a text, which must be in lower case with ASCII digits, and says how each can be read. A reading
is text in which each number has one spelling and stands between OPEN and CLOSE, so that it is found only whole.

A number is found only whole, however it is written. `45.00` is in "$45", but not in "145.00", "45.50" or "-$45". `7250`
is in "7,250.00", "7.250,00" and "7.25e3", and `0.5` is in "½". `ORD-17` is not in "ORD-170". Leading zeros count, and
"five" and "5k" are not converted. A dash is no minus sign in a range, a date, an id or a bullet.

Where a number can be read in two ways, a ban finds both:

| Answer | `must_contain` and `equals` find | A ban also finds |
|---|---|---|
| `[1,250]` | 1 and 250 | 1250 |
| `(1,250)` | 1250 | 1 and 250 |
| `7 250` | 7 and 250, but one number in "7 000" and "7 250 €" | 7250 |
| `1.250 €` | 1.25 | 1250 |
| `3 -5` | 3 and -5 | 5 |
| `3,5` | Only `3,5`, but one number in "3,5 %" and "3,50 €" | 3, 5 and 3.5 |
| `3/4` | Only `3/4`, which may be a date or a rating | 3, 4 and 0.75 |
| `8/10` | `8/10` and 8, as a rating out of 5, 10 or 100 | 10 and 0.8 |
"""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import NamedTuple

OPEN, CLOSE = "\x02", "\x03"
CURRENCY = r"[$\u00a2-\u00a5\u0e3f\u20a0-\u20c0]"
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese put no space between words.
UNSPACED = r"[\u0e00-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff]"

_THOUSANDS_MARK = r"(?: \{,\} | ,\\! | \\, | ' )"  # LaTeX's and the Swiss one, which never separate a list's items
_NUMBER = rf"""(?x) (?=[-\u2014.\\\d])  # gives up early on a letter
(?P<dash> (?: [-\u2014] | (?<==)-[ ] | (?<==[ ])-[ ] ) (?P<currency> (?:[a-z]{{1,2}}(?=\$))? \\? {CURRENCY} [ ]? )? )?
(?P<body>
    (?P<point_groups> [1-9]\d{{0,2}} (?:\.\d{{3}})+ ) (?: , (?P<cents>\d\d?) )?
        (?![.,]?\d|e[-+]?\d|[ ]?(?:[\u00d7x*\u00b7]|\\times|\\cdot)[ ]?10\^)
  | (?P<parts> \d+ (?:\.\d+){{2,}} | \d+ (?:/\d+){{2,}} )  # a version, a date or an address
  | (?: (?P<units>\d{{1,9}}) [ ]? )? (?P<typeset>
        \\[dt]?frac (?: \{{-?\d{{1,9}}\}} | \d ) (?: \{{\d{{1,9}}\}} | \d ) | (?<!\d) \d{{1,9}} \u2044 \d{{1,9}} )
  | (?<!/) (?: (?P<slash_units>[1-9]\d?) [ ] (?=1/2|[12]/3|[13]/4|[1357]/8) )?
        (?P<slashed> [1-9]\d{{0,2}} / [1-9]\d{{0,2}} ) (?![./]?\d|,\d{{3}})
  | (?: (?P<marked> [1-9]\d{{0,2}} (?: {_THOUSANDS_MARK} \d{{3}} )+ (?!\d) )
      | (?P<commas> (?<!\d,) [1-9]\d{{0,2}} (?: (?:,\d\d){{0,8}} ,\d{{3}} ){{1,20}} (?!,?\d) )
      | (?P<spaces> (?<!\d[-\ :/]) (?<![a-z]) [1-9]\d{{0,2}} (?:[ ]\d{{3}}){{1,6}} (?![-\ :/]?\d|,\d{{3}}|%) )
      | (?P<digits> \d+ | (?<![\w.]) (?=\.\d) ) )
    (?: (?P<point> \. | \{{,\}} ) (?P<decimals>\d+) | , (?P<after_comma> \d\d? | (?<=\b0,)\d+ ) (?![.,]?\d) )?
    (?: e (?P<exponent> [-+]?\d{{1,3}} ) (?![a-z\d])
      | [ ]? (?:[\u00d7x*\u00b7]|\\times|\\cdot) [ ]? 10\^ (?P<power> [-+]?\d{{1,3}}(?!\d) | \{{[-+]?\d{{1,3}}\}} ) )?
)"""
_RATING_SCALES = ("5", "10", "100")
_CONTEXT = 24  # how many characters on each side can change what a number means


@cache
def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source)  # on first use, since most commands compare no text


class Number(NamedTuple):
    """A number in a text, or a few that may be one."""

    start: int
    end: int
    sure: list[str]  # what it says; the first reading is the closest to how it is written
    possible: list[str]  # what else its writer may have meant
    pieces: str  # its runs of digits as numbers of their own, as they would be inside a longer list or a date


class _Place(NamedTuple):
    """The text on each side of a number."""

    before: str
    after: str

    def follows(self, source: str) -> bool:
        return bool(pattern(rf"(?:{source})\Z").search(self.before))

    def precedes(self, source: str) -> bool:
        return bool(pattern(source).match(self.after))

    @property
    def is_amount(self) -> bool:
        """Whether a currency mark or a percent sign shows that this is a single number."""
        return self.follows(rf"(?!\$){CURRENCY} ?") or self.precedes(rf" ?(?:%|(?!\$){CURRENCY}|eur\b|euros?\b)")

    @property
    def is_in_list(self) -> bool:
        """Whether this is part of a JSON list or a CSV row, in which commas separate items."""
        if self.follows(r"\[\s*"):
            return self.precedes(r"\s*\]|,\S")
        return self.follows(",") and self.precedes(r"\]|,\S|\r?\n|\Z")

    @property
    def is_in_brackets(self) -> bool:
        return self.follows(r"[(\[{]") and self.precedes(r"[)\]}]")


def numbers_in(text: str) -> Iterator[Number]:
    """Each number of the text, in order."""
    for found in pattern(_NUMBER).finditer(text):
        start, end = found.span()
        place = _Place(text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT])
        sure, possible = _readings(found, place)
        pieces = _apart(found["body"])
        dash = found["dash"]
        if not dash:
            yield Number(start, end, sure, possible, pieces)
            continue
        signs = [False] if found["parts"] else _is_minus(dash[0], place._replace(after=text[start : end + _CONTEXT]))
        spelled = [[_signed(one, found, is_minus) for one in (*sure, *possible)] for is_minus in signs]
        others = [*spelled[0][len(sure) :], *(spelled[1] if len(signs) > 1 else [])]
        yield Number(start, end, spelled[0][: len(sure)], others, _signed(pieces, found, signs[0]))


def values_of(reading: str) -> list[int | float]:
    """The value of each number in a reading, other than one that has no decimal spelling there."""
    spellings = pattern(rf"{OPEN}(-?[\d.]+){CLOSE}").findall(reading)
    return [float(one) if "." in one or len(one) > 300 else int(one) for one in spellings]


def _is_minus(dash: str, place: _Place) -> list[bool]:
    """Whether the dash before a number is its sign. Where that is in doubt, both answers, with the likelier first."""
    last = place.before[-1:]
    if dash != "-" and last.strip():  # a long dash between words
        return [False]
    if place.follows(r"\d[ ]|[a-z]:"):  # "3 -5 days" may be a range, and "Total:-500" may have the mark ":-"
        return [True, False]
    if not last.strip() or place.follows(r"\\[a-z]+"):  # after a LaTeX command, or JSON's \n
        return [True]
    if last.isalpha() and pattern(UNSPACED).match(last):
        return _is_minus_without_spaces(place)
    if last == "'":
        return [not place.follows(r"[\w.]'")]  # a sign can follow an opening quote, and not a closing one
    ends_a_term = last.isalnum() or unicodedata.category(last)[0] == "M" or last in ")]}%°./_#+-\u2014"
    return [not ends_a_term and not place.follows(rf"\d ?{CURRENCY}")]


def _is_minus_without_spaces(place: _Place) -> list[bool]:
    """A sign follows a word directly in 气温-5度, and so does the dash of a range, in 3天-5天."""
    unit = pattern(r"\d ?([^\W\d]{1,3})\Z").search(place.before)
    if not unit or unit[1][-1] in "到至和或与及为是加减乘以于はがとら":  # words such as "to", "and" and "is"
        return [True]
    if pattern(r"-[\d.,]+ ?").sub("", place.after, count=1).startswith(unit[1]):
        return [False]
    return [False, True] if len(unit[1]) == 1 else [True, False]


def _signed(reading: str, found: re.Match[str], is_minus: bool) -> str:
    if not is_minus:
        return found["dash"] + reading
    return (found["currency"] or "") + reading.replace(OPEN, f"{OPEN}-", 1).replace("--", "")


def _readings(found: re.Match[str], place: _Place) -> tuple[list[str], list[str]]:
    """The sure readings of a number without its sign, and the other possible ones."""
    body = found["body"]
    if body.isdecimal():
        return [_apart(body)], []
    if found["parts"]:
        return [_each_part(body)], []
    if found["point_groups"]:
        return _with_points(found, place)
    if found["typeset"]:
        return _fraction(found["units"], found["typeset"]), []
    if found["slashed"]:
        return _with_slash(found, place)

    whole = pattern(r"\D").sub("", found["marked"] or found["commas"] or found["spaces"] or found["digits"])
    exponent = found["exponent"] or (found["power"] or "").strip("{}")
    if found["exponent"] and place.follows("[a-z]"):  # part of a hexadecimal id
        return [_apart(body)], []
    joined, apart = _decimal(whole, found["decimals"] or found["after_comma"] or "", exponent), _apart(body)
    has_padded_group = bool(pattern(r"[, ]0\d").search(body))  # no item of a list is written 050
    if (found["commas"] or found["after_comma"]) and place.is_in_list and not has_padded_group:
        return [apart], [joined]
    if found["after_comma"] and found["digits"] and not place.is_amount:
        if place.is_in_brackets or place.follows(r"[,a-z]|\d[-:/]"):
            return [apart], [joined]
        return [OPEN + body + CLOSE], [apart, joined]  # 3,5 is as likely to be one number as two
    if found["spaces"] and not (has_padded_group or found["after_comma"] or place.is_amount):
        return [apart], [joined]
    in_doubt = found["spaces"] or (found["commas"] and place.is_in_brackets and not has_padded_group)
    return [joined], [apart] if in_doubt else []


def _with_slash(found: re.Match[str], place: _Place) -> tuple[list[str], list[str]]:
    """Reads 3/4, which may be a fraction, a date, a rating or a price for some amount."""
    written, *value = _fraction(found["slash_units"], found["slashed"])
    apart = _apart(found["body"])
    if found["slash_units"]:
        return [written, *value], [apart]
    if place.follows(CURRENCY) and not place.precedes(r"\$"):  # $20/30 days, but not LaTeX's $2/3$
        return [written, apart], value
    above, below = found["slashed"].split("/")
    if below in _RATING_SCALES and int(above) <= int(below):  # 8/10 says 8, and does not say 10
        return [written, f"{OPEN}{above}{CLOSE}/{below}{CLOSE}"], [apart, *value]
    return [written], [apart, *value]


def _with_points(found: re.Match[str], place: _Place) -> tuple[list[str], list[str]]:
    """Reads 1.250 and 1.250.000,50, in which a point may be a thousands mark."""
    groups = found["point_groups"].split(".")
    joined = _decimal("".join(groups), found["cents"] or "")
    if found["cents"]:
        apart = _apart(found["body"])
        return ([apart], [joined]) if place.is_in_list else ([joined], [])
    if len(groups) == 2:
        return [_decimal(*groups)], [joined] if place.is_amount else []
    return ([joined], []) if place.is_amount else ([_each_part(found["body"])], [joined])


def _decimal(whole: str, decimals: str, exponent: str = "") -> str:
    if exponent:
        whole, _, decimals = f"{Decimal(f'{whole or 0}.{decimals}e{exponent}'):f}".partition(".")
    decimals = decimals.rstrip("0")
    return f"{OPEN}{whole or 0}{'.' if decimals else ''}{decimals}{CLOSE}"


def _fraction(units: str | None, written: str) -> list[str]:
    """A fraction as it is written and, if it is in lowest terms and has an exact decimal, as that."""
    terms = pattern(r"(?<=\{)-?\d+|\d" if "frac" in written else r"\d+").findall(written)
    above, below = map(int, terms)
    readings = [f"{OPEN}{f'{units} ' if units else ''}{above}/{below}{CLOSE}"]
    if below and Fraction(above, below).denominator == below and 10**9 % below == 0:
        whole, _, decimals = f"{int(units or 0) + Decimal(above) / below:f}".partition(".")
        readings.append(_decimal(whole, decimals))
    return readings


def _apart(body: str) -> str:
    if body.isdecimal():
        return _decimal(body, "")
    return pattern(r"(\d+|(?=\.\d))(?:\.(\d+))?").sub(lambda one: _decimal(one[1], one[2] or ""), body)


def _each_part(body: str) -> str:
    return pattern(r"\d+").sub(rf"{OPEN}\g<0>{CLOSE}", body)
