"""Checks a call's arguments against the tool's schema, so that a model's mistake is never taken for a tool's bug."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from agenteval.jsondata import to_text
from agenteval.patterns import MOST_SECONDS, compiled


def mistakes_in(args: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    """A flaw in the schema is not the agent's fault: where it cannot be applied, only `required` is."""
    for part in (schema, {"required": schema.get("required")}):
        if validator := _validator(to_text(part)):
            with suppress(Exception):  # a `$ref` that leads nowhere or in a circle, or a pattern that breaks or hangs
                return list(map(_sentence, validator.iter_errors(args)))
    return []


@cache
def _validator(text: str) -> Any:
    """By the schema's JSON text, so that all trials share one. None where that is not a valid schema."""
    from jsonschema import Draft202012Validator, ValidationError, validators
    from referencing import Registry

    def pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        """As jsonschema's own, but with a time limit."""
        if isinstance(value, str) and not compiled(pattern).search(value, timeout=MOST_SECONDS):
            yield ValidationError(f"{value!r} does not match /{pattern}/")

    schema = {key: value for key, value in json.loads(text).items() if key != "$schema"}  # all are read as 2020-12
    if not Draft202012Validator(Draft202012Validator.META_SCHEMA).is_valid(schema):
        return None
    timed = validators.extend(Draft202012Validator, {"pattern": pattern})  # type: ignore[no-untyped-call]
    return timed(schema, registry=Registry())  # without a registry, it would fetch a remote `$ref`


def _sentence(error: Any) -> str:
    """jsonschema's own message, with the value's name in place of the value, which may be long."""
    from jsonschema.exceptions import best_match

    error = best_match([error])  # under an `anyOf` or `oneOf`, what the model most likely meant
    name = error.json_path.removeprefix("$").removeprefix(".") or "the input"
    fault = error.message.removeprefix(repr(error.instance))
    return f"{name}: {fault}" if fault == error.message else f"{name}{fault}"
