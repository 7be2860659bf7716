"""Checks a call's arguments against the tool's schema, so that a model's mistake is never taken for a tool's bug."""

from collections.abc import Iterator
from typing import Any

from agenteval.jsondata import same

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def mistakes(value: Any, schema: Any, name: str = "") -> Iterator[str]:
    """Reads `type`, `enum`, `anyOf`, `items`, `properties`, `required` and `additionalProperties`."""
    if not isinstance(schema, dict):
        return
    subject = name or "the arguments"
    kinds = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type") or []
    if kinds and not any(type(value) in _TYPES.get(kind, (type(value),)) for kind in kinds):
        yield f"{subject} must be of type {' or '.join(map(str, kinds))}"
    elif "enum" in schema and not any(same(value, option) for option in schema["enum"]):
        yield f"{subject} must be one of {', '.join(map(str, schema['enum']))}"
    elif "anyOf" in schema and all(found := [list(mistakes(value, option, name)) for option in schema["anyOf"]]):
        yield from next(iter(found), [])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from mistakes(item, schema.get("items"), f"{name}[{index}]")
    elif isinstance(value, dict):
        prefix, properties = f"{name}." if name else "", schema.get("properties") or {}
        yield from (f"{prefix}{key} is required" for key in schema.get("required") or [] if key not in value)
        for key, item in value.items():
            if key in properties:
                yield from mistakes(item, properties[key], prefix + key)
            elif schema.get("additionalProperties") is False:
                yield f"{prefix}{key} is not a parameter"
