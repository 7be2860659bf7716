"""Carries over a JSON Schema only as far as Ajv, which promptfoo uses, and agenteval's validator read it alike."""

import re
from typing import Any

from agenteval.commands.importers.promptfoo.suite import Unsupported
from agenteval.suite.documents.schema import compiles

_ALIKE = re.compile(
    r"type|required|enum|const|(exclusiveM|m)(in|ax)imum|(min|max)(Length|Items|Properties)|uniqueItems"
    r"|title|description|default|examples|\$comment"
)
_ONE_SCHEMA = ("items", "additionalProperties", "not", "contains", "propertyNames")
_LIST_OF_SCHEMAS = ("anyOf", "allOf", "oneOf")
_SCHEMAS_BY_NAME = ("properties", "definitions", "$defs")
# What JavaScript means by these escapes. In Python, `\d` and `\w` match in every script.
_CLASSES = {
    "d": "0-9",
    "w": "A-Za-z0-9_",
    "s": r"\t-\r \u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff",
}
_TOKENS = {"$": r"\Z", ".": r"[^\n\r\u2028\u2029]"}


def portable_schema(schema: Any) -> Any:
    """A schema that accepts here what `schema` accepts in promptfoo. Raises Unsupported."""
    if isinstance(schema, bool):
        return schema
    if not isinstance(schema, dict):
        raise Unsupported("a part of its schema is not a mapping")
    kept = {}
    for key, value in schema.items():
        if key in _ONE_SCHEMA:
            kept[key] = portable_schema(value)
        elif key in _LIST_OF_SCHEMAS and isinstance(value, list):
            kept[key] = list(map(portable_schema, value))
        elif key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            kept[key] = {name: portable_schema(part) for name, part in value.items()}
        elif key == "pattern" and isinstance(value, str):
            kept[key] = compiles(re.sub(r"(?s)\\.|\[(?:\\.|[^\]\\])*\]|\(\?[^:=!]|[$.]", _in_python, value))
        elif _ALIKE.fullmatch(key) or (key == "$ref" and str(value).startswith("#")):
            kept[key] = value
        elif key != "$schema" or "draft-07" not in str(value):  # Ajv applies the keys beside a `$ref`, unlike draft 7
            raise Unsupported(f"its schema has `{key}`, which would be checked otherwise here. Take that out")
    return kept


def _in_python(found: re.Match[str], *, in_class: bool = False) -> str:
    """One part of a JavaScript pattern, written so that it matches the same text in Python."""
    token = found[0]
    if token in _TOKENS:
        return _TOKENS[token]
    if token.startswith("[") and token not in ("[]", "[^]") and "[:" not in token:
        return re.sub(r"(?s)\\.", lambda escape: _in_python(escape, in_class=True), token)
    if token.startswith("\\"):
        letter = token[1]
        if letter in _CLASSES:
            return _CLASSES[letter] if in_class else f"[{_CLASSES[letter]}]"
        if letter.lower() in _CLASSES and not in_class:
            return f"[^{_CLASSES[letter.lower()]}]"
        if letter in r"nrt^$\.*+?()[]{}|/" or (letter == "-" and in_class):
            return token
    raise Unsupported(f"a `pattern` in its schema has `{token}`, which would match otherwise here")
