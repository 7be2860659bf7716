"""Checks a call's arguments against the tool's schema, so that a model's mistake is never taken for a tool's bug.

jsonschema decides, and is loaded on first use. Its messages quote whole values and schemas, so the model gets ours.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from agenteval.patterns import MOST_SECONDS, compiled

if TYPE_CHECKING:
    from jsonschema import ValidationError

Path = tuple[str | int, ...]
_WORDING = {
    "const": "must be {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "minLength": "must have at least {} characters",
    "maxLength": "must have at most {} characters",
    "minItems": "must have at least {} items",
    "maxItems": "must have at most {} items",
    "pattern": "must match /{}/",
    "oneOf": "must fit exactly one of its allowed forms",
}


class Parameters:
    """A tool's schema. A flaw in it is not the agent's fault: where it cannot be applied, its sound part is."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema = {key: value for key, value in schema.items() if key != "$schema"}  # all are read as 2020-12
        self._whole = _validator(self._schema) if _is_valid(self._schema) else None

    @cached_property
    def _part(self) -> Any:
        return _validator(_sound_part(self._schema))

    def mistakes(self, args: dict[str, Any]) -> list[str]:
        if self._whole:
            with suppress(Exception):  # a `$ref` that leads nowhere or in a circle, or a pattern that breaks or hangs
                return _sentences(self._whole.iter_errors(args))
        return _sentences(self._part.iter_errors(args))


@cache
def parameters_of(schema: str) -> Parameters:
    """By the schema's JSON text, so that all trials share one validator."""
    return Parameters(json.loads(schema))


@cache
def _dialect() -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators

    def pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        """As jsonschema's own, but with a time limit."""
        if isinstance(value, str) and not compiled(pattern).search(value, timeout=MOST_SECONDS):
            yield ValidationError("")

    return validators.extend(Draft202012Validator, {"pattern": pattern})  # type: ignore[no-untyped-call]


def _validator(schema: Any) -> Any:
    from referencing import Registry

    return _dialect()(schema, registry=Registry())  # without a registry, it would fetch a remote `$ref`


def _is_valid(schema: Any) -> bool:
    return bool(_validator(_dialect().META_SCHEMA).is_valid(schema))


def _sound_part(schema: Any) -> dict[str, Any]:
    """The basic keywords that are well formed. Leaving out the others can only let more calls through."""
    if not isinstance(schema, dict):
        return {}
    part = {key: schema[key] for key in ("type", "enum", "required") if key in schema and _is_valid({key: schema[key]})}
    if "prefixItems" not in schema:
        part["items"] = _sound_part(schema.get("items"))
    if isinstance(options := schema.get("anyOf"), list) and options:
        part["anyOf"] = [_sound_part(option) for option in options]
    if isinstance(properties := schema.get("properties") or {}, dict):
        part["properties"] = {name: _sound_part(child) for name, child in properties.items()}
        part["additionalProperties"] = schema.get("additionalProperties") is not False or "patternProperties" in schema
    return part


def _sentences(errors: Iterable["ValidationError"]) -> list[str]:
    """One for each value that is wrong."""
    found: dict[Path, str] = {}
    for error in errors:
        for path, fault in _faults(error):
            name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")
            found.setdefault(path, f"{name or 'the arguments'} {fault}")
    return list(found.values())


def _faults(error: Any) -> Iterator[tuple[Path, str]]:
    path, keyword, rule = tuple(error.absolute_path), error.validator, error.validator_value
    if error.context:
        for inner in _nearest_form(error.context):
            yield from _faults(inner)
    elif keyword == "required":
        yield from (((*path, key), "is required") for key in rule if key not in error.instance)
    elif keyword == "additionalProperties" and "patternProperties" not in error.schema:
        known = error.schema.get("properties", {})
        yield from (((*path, key), "is not a parameter") for key in error.instance if key not in known)
    elif keyword == "type":
        yield path, f"must be of type {rule if isinstance(rule, str) else ' or '.join(rule)}"
    elif keyword == "enum":
        yield path, f"must be one of {', '.join(map(str, rule))}"
    else:
        yield path, _WORDING.get(keyword, f"must keep to the schema's `{keyword or 'false'}` rule").format(rule)


def _nearest_form(errors: list["ValidationError"]) -> list["ValidationError"]:
    """What is wrong under the one option of an `anyOf` or `oneOf` that the model most likely meant."""
    by_form = defaultdict(list)
    for error in errors:
        by_form[next(iter(error.schema_path), None)].append(error)
    return min(by_form.values(), key=lambda form: (any(e.validator == "type" and not e.path for e in form), len(form)))
