"""Whether a value is what a task expects. An expectation is plain data, in which any part may be a matcher.

A matcher can stand for any value, at any depth, in `expected`, `json.fields` and the `args` of a call or a canned
reply. Matchers in one mapping must all hold, and a mapping with any other key is data.

The matchers for numbers also read one that was sent as text, such as `"$1,200.50"`. A plain `500` fits only a number,
since a changed type can break a caller. Float error does not count: up to 1e-9, a billionth of a number below 1, or
1e-12 where 0 is expected.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from agenteval.core.errors import suggest
from agenteval.core.jsondata import as_text, same
from agenteval.suite.checks.check import search, show
from agenteval.suite.checks.text import as_number, possible_numbers
from agenteval.suite.documents.schema import DataMap, compiles

ABSENT: Any = object()  # in place of a value that is not there; null is a value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Matcher(NamedTuple):
    """What a matcher fits, and what it takes as its operand, in words and as a test."""

    fits: str
    takes: str
    is_valid: Callable[[Any], bool]


MATCHERS = {
    "$any_of": Matcher("Any of them.", "a list of values", lambda given: isinstance(given, list) and bool(given)),
    "$unordered": Matcher(
        "A list of exactly these, in any order.", "a list of values", lambda given: isinstance(given, list)
    ),
    "$matches": Matcher(
        "Text in which the regular expression is found. Other values are read as JSON text, and null never fits.",
        "a pattern, as text",
        lambda given: isinstance(given, str) and bool(compiles(given)),
    ),
    "$contains": Matcher(
        "Text that holds it as typed, a list with such an item, or a mapping with that key or those entries.",
        "a text or a value",
        lambda given: given != "",
    ),
    "$near": Matcher("A number close to it, as in `{$near: 45, $within: 0.01}`.", "a number", _is_number),
    "$within": Matcher(
        "A number at most so far from `$near`.",
        "a number that is not negative",
        lambda given: _is_number(given) and given >= 0,
    ),
    "$at_least": Matcher("That number or more.", "a number", _is_number),
    "$at_most": Matcher("That number or less.", "a number", _is_number),
    "$absent": Matcher(
        "No value at all or, with `false`, any value.", "true or false", lambda given: isinstance(given, bool)
    ),
    "$optional": Matcher("That value, or none at all. Null is a value.", "any value", lambda _: True),
    "$literal": Matcher("That value as it stands, even if it looks like a matcher.", "any value", lambda _: True),
}


def _is_matcher(wanted: Any) -> bool:
    if not isinstance(wanted, dict) or not wanted or not wanted.keys() <= MATCHERS.keys():
        return False
    return not isinstance(wanted.get("$near"), dict | list)  # MongoDB's `$near`, which takes a place, is data


def literally(value: Any) -> Any:
    """An expectation of exactly this value, even if the value looks like a matcher."""
    return {"$literal": value} if _is_matcher(value) else value


def _well_formed(wanted: Any) -> Any:
    if _is_matcher(wanted):
        for key, operand in wanted.items():
            _, takes, is_valid = MATCHERS[key]
            if not is_valid(operand):
                raise ValueError(f"`{key}` takes {takes}. If it is data and no matcher, put it under `$literal`.")
        if ("$near" in wanted) != ("$within" in wanted):
            raise ValueError("`$near` and `$within` go together, as in {$near: 45, $within: 0.01}.")
        _well_formed([operand for key, operand in wanted.items() if key != "$literal"])
    elif isinstance(wanted, dict | list):
        for child in wanted.values() if isinstance(wanted, dict) else wanted:
            _well_formed(child)
    return wanted


def _no_unknown_matcher(wanted: Any) -> Any:
    if isinstance(wanted, dict):
        if not _is_matcher(wanted) and any(key.startswith("$") for key in wanted):
            unknown = sorted(wanted.keys() - MATCHERS.keys() or wanted)[0]
            fix = "If it is data, put its mapping under `$literal`."
            raise ValueError(f"`{unknown}` is no matcher. {suggest(unknown, MATCHERS)} {fix}")
        _no_unknown_matcher([child for key, child in wanted.items() if key != "$literal"])
    elif isinstance(wanted, list):
        for child in wanted:
            _no_unknown_matcher(child)
    return wanted


Expectations = Annotated[DataMap, AfterValidator(_well_formed)]
# A misspelt matcher is taken as data, and fits nothing. An expectation then fails visibly, but a ban would always pass,
# so a ban refuses one.
Banned = Annotated[Expectations, AfterValidator(_no_unknown_matcher)]


class Difference(NamedTuple):
    """A part of a value that is not what the task expects."""

    path: str
    actual: Any
    wanted: Any

    def __str__(self) -> str:
        found = "is not set" if self.actual is ABSENT else show(self.actual)
        return f"{self.path} {found}, expected {describe(self.wanted)}".lstrip()


def listed(wrong: Sequence[Difference | str], most: int = 3) -> str:
    """The first few differences, as one line of a message."""
    return "; ".join(map(str, wrong[:most])) + (f"; and {len(wrong) - most} more" if len(wrong) > most else "")


def fits(actual: Any, wanted: Any, *, extra_keys: bool = False, banned: bool = False) -> bool:
    """Whether the value is as expected. With `extra_keys`, any mapping may have more keys. Raises CannotScore."""
    return not any(differences(actual, wanted, extra_keys=extra_keys, banned=banned))


def differences(
    actual: Any, wanted: Any, path: str = "", *, extra_keys: bool = False, banned: bool = False
) -> Iterator[Difference]:
    """The smallest parts of `actual` that do not fit. The fewer there are, the closer the value is.

    A value that is `banned` fits more readily, so that a ban never passes because a number was sent as text.
    """
    parts: list[tuple[Any, Any, Any]] = []
    if _is_matcher(wanted):
        # A tool may take a filter that is written like a matcher, such as Chroma's `$contains`.
        as_written = "$literal" not in wanted and same(actual, wanted)
        if not as_written and not all(_holds(key, actual, wanted, extra_keys, banned) for key in wanted):
            yield Difference(path, actual, wanted)
    elif isinstance(actual, dict) and isinstance(wanted, dict):
        parts = [(key, actual.get(key, ABSENT), child) for key, child in wanted.items()]
        if not extra_keys:
            parts += [(key, child, {"$absent": True}) for key, child in actual.items() if key not in wanted]
    elif isinstance(actual, list) and isinstance(wanted, list) and len(actual) == len(wanted):
        parts = list(zip(range(len(actual)), actual, wanted, strict=True))
    elif not same(actual, wanted) and not (banned and _same_number(actual, wanted)):
        yield Difference(path, actual, wanted)
    for key, found, child in parts:
        yield from differences(
            found, child, f"{path}.{key}" if path else str(key), extra_keys=extra_keys, banned=banned
        )


def _holds(key: str, actual: Any, matcher: dict[str, Any], extra_keys: bool, banned: bool) -> bool:
    """Whether the value meets one key of a matcher."""

    def fit(found: Any, wanted: Any) -> bool:
        return fits(found, wanted, extra_keys=extra_keys, banned=banned)

    operand = matcher[key]
    match key, actual:
        case "$absent", _:
            return bool((actual is ABSENT) == operand)
        case "$optional", _:
            return actual is ABSENT or fit(actual, operand)
        case "$any_of", _:
            return any(fit(actual, option) for option in operand)
        case "$literal", _:
            return same(actual, operand)
        case "$unordered", list():
            return len(actual) == len(operand) == len(assign(operand, actual, lambda wanted, item: fit(item, wanted)))
        case "$contains", str():
            return as_text(operand) in actual
        case "$contains", list():
            return any(fit(item, operand) for item in actual)
        case "$contains", dict():
            return (
                operand in actual if isinstance(operand, str) else fits(actual, operand, extra_keys=True, banned=banned)
            )
        case "$matches", _ if actual is not ABSENT and actual is not None:
            return bool(search(operand, as_text(actual)))
        case "$at_least", _:
            return any(_is_at_least(number, operand) for number in _numbers(actual, banned))
        case "$at_most", _:
            return any(_is_at_least(-number, -operand) for number in _numbers(actual, banned))
        case "$near" | "$within", _:
            low, high = matcher["$near"] - matcher["$within"], matcher["$near"] + matcher["$within"]
            return any(_is_at_least(one, low) and _is_at_least(-one, -high) for one in _numbers(actual, banned))
    return False


def _is_at_least(number: float, bound: float) -> bool:
    return number >= bound or same(number, bound)


def _numbers(actual: Any, banned: bool) -> list[int | float]:
    """The number that a value is, even as text. For a ban, every number that a text may hold."""
    if not isinstance(actual, str):
        return [actual] if _is_number(actual) else []
    if banned:
        return possible_numbers(actual)
    number = as_number(actual)
    return [] if number is None else [number]


def _same_number(actual: Any, wanted: Any) -> bool:
    """Whether one is a number, and the other is that number as text."""
    text, number = (actual, wanted) if isinstance(actual, str) else (wanted, actual)
    return isinstance(text, str) and _is_number(number) and same(as_number(text), number)


def assign(wanted: Sequence[Any], found: Sequence[Any], fit: Callable[[Any, Any], bool]) -> dict[int, int]:
    """Pairs as many items as possible, one to one: a maximum bipartite matching.

    It gives an index of `found` for each index of `wanted` that has a partner. Earlier items of `wanted` are preferred.
    """
    options = [[index for index, item in enumerate(found) if fit(one, item)] for one in wanted]
    owners: dict[int, int] = {}

    def place(one: int, tried: set[int]) -> bool:
        for index in sorted(options[one], key=owners.__contains__):  # free ones first, so that no pair changes
            if index not in tried:
                tried.add(index)
                if index not in owners or place(owners[index], tried):
                    owners[index] = one
                    return True
        return False

    for one in range(len(wanted)):
        place(one, set())
    return {one: index for index, one in owners.items()}


def describe(wanted: Any) -> str:
    """An expectation in words, to follow "expected"."""
    if not _is_matcher(wanted):
        return show(wanted)
    return " and ".join(_in_words(key, wanted) for key in wanted if key != "$within")


def _in_words(key: str, matcher: dict[str, Any]) -> str:
    operand = matcher[key]
    match key:
        case "$any_of":
            return " or ".join(map(describe, operand))
        case "$unordered":
            return f"{show(operand)} in any order"
        case "$matches":
            return f"a match of /{operand}/"
        case "$contains":
            return f"it to contain {describe(operand)}"
        case "$near":
            return f"{operand} ± {matcher['$within']}"
        case "$at_least" | "$at_most":
            return f"{key[1:].replace('_', ' ')} {operand}"
        case "$optional":
            return f"{describe(operand)} or no value"
        case "$absent":
            return "no value" if operand else "a value"
    return show(operand)


def at_path(value: Any, path: str) -> Any:
    """The value at a dotted path such as `orders.0.status`, or ABSENT."""
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return ABSENT
    if path in value:
        return value[path]
    # A key may hold dots itself, as an email address does.
    inside = (at_path(child, path[len(key) + 1 :]) for key, child in value.items() if path.startswith(f"{key}."))
    return next((found for found in inside if found is not ABSENT), ABSENT)
