"""JSON as it is stored, hashed and compared."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

Json = dict[str, Any]  # a JSON object
Location = tuple[str | int, ...]  # the keys and indexes that lead to a value in a document

# These encoders are made once: json.dumps makes one on each call, which takes as long as encoding a short value.
to_text = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
_strict = json.JSONEncoder(ensure_ascii=False, check_circular=False, allow_nan=False).encode
_compact = {
    in_order: json.JSONEncoder(sort_keys=in_order, separators=(",", ":"), check_circular=False).encode
    for in_order in (False, True)
}


def encode(value: Any, **layout: Any) -> bytes:
    """Strict JSON, which has no NaN or Infinity: those are written as text."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, **layout) if layout else _strict(value)
    except ValueError:
        text = json.dumps(json.loads(to_text(value), parse_constant=str), ensure_ascii=False, **layout)
    return text.encode(errors="backslashreplace")  # which writes a lone surrogate as its own JSON escape


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else to_text(value)


def digest(value: Any, *, sort_keys: bool = True) -> str:
    """The SHA-256 of a value's compact JSON. Stored hashes rest on it, so its output must never change."""
    return hashlib.sha256(_compact[sort_keys](value).encode()).hexdigest()


def decode_or(otherwise: Any, text: str | bytes) -> Any:
    """The parsed JSON, or `otherwise` if the text is not JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return otherwise


def decode_or_keep(value: Any) -> Any:
    """Parses text that holds a JSON object or list, as tool results often do. Anything else is returned as it is."""
    return decode_or(value, value) if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") else value


def decode_object(content: bytes) -> dict[str, Any] | None:
    """The parsed JSON object, or None for anything else."""
    value = decode_or(None, content)
    return value if isinstance(value, dict) else None


def same(actual: Any, expected: Any) -> bool:
    """JSON equality, where true is not 1 and float error does not count."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return expected.keys() == actual.keys() and all(same(actual[key], value) for key, value in expected.items())
    if isinstance(actual, list) and isinstance(expected, list):
        return len(actual) == len(expected) and all(map(same, actual, expected))
    if isinstance(actual, bool) != isinstance(expected, bool):
        return False
    if isinstance(actual, int | float) and isinstance(expected, int | float):
        return actual == expected or _differ_by_float_error(actual, expected)
    return bool(actual == expected)


def _differ_by_float_error(actual: float, expected: float) -> bool:
    size = max(abs(actual), abs(expected))
    if size >= 1e15:
        return False
    if expected == 0:  # which has no size to compare with, though 0.1 + 0.2 - 0.3 is meant to be 0
        return size < 1e-12
    return abs(actual - expected) < 1e-9 * min(size, 1)


def objects_in(value: Any) -> list[dict[str, Any]]:
    """The objects of a list that came from outside and may be anything."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def snake_case(name: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", name).lower()


def camel_or_snake(record: Json, camel_name: str) -> Any:
    """A field's value, in a format that spells its names in either case. None if it has neither."""
    value = record.get(camel_name)
    return record.get(snake_case(camel_name)) if value is None else value


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar or empty container, under its dotted path."""
    if value and isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, child in children:
            yield from leaves(child, f"{path}.{key}" if path else str(key))
    else:
        yield path, value


def deep_merge(base: Any, added: Any) -> Any:
    """`added` laid over `base`. Mappings are merged key by key, and any other value is replaced."""
    if not (isinstance(base, dict) and isinstance(added, dict)):
        return added
    return base | {key: deep_merge(base.get(key), value) for key, value in added.items()}


def map_texts(change: Callable[[str], Any], value: Any) -> Any:
    """A copy of a nested value with `change` applied to each string, other than keys."""
    if isinstance(value, dict):
        return {key: map_texts(change, child) for key, child in value.items()}
    if isinstance(value, list):
        return [map_texts(change, child) for child in value]
    return change(value) if isinstance(value, str) else value
