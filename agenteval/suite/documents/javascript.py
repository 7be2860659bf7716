"""Writes values as JavaScript writes them, which is how promptfoo puts them into prompts and compares them."""

import json
import re
from decimal import Decimal
from typing import Any


def js_text(value: Any) -> str:
    """Text as it is, null as nothing, and anything else as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    return js_json(value)


def js_json(value: Any, indent: int = 0) -> str:
    """The value as `JSON.stringify` writes it."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _number(float(str(value)))
    if not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        opening, closing, parts = "[", "]", [js_json(item, indent) for item in value]
    else:
        opening, closing, colon = "{", "}", ": " if indent else ":"
        parts = [js_json(key) + colon + js_json(value[key], indent) for key in sorted(value, key=_key_order)]
    if not indent:
        return opening + ",".join(parts) + closing
    inside = ("\n" + ",\n".join(parts)).replace("\n", "\n" + " " * indent)
    return f"{opening}{inside}\n{closing}"


def _key_order(key: str) -> float:
    """Keys that are whole numbers come first, by size. The others keep their order."""
    return int(key) if re.fullmatch(r"0|[1-9][0-9]{0,8}", key) else float("inf")


def _number(number: float) -> str:
    if number == 0:
        return "0"
    if 1e-6 <= abs(number) < 1e21:
        return format(Decimal(repr(number)).normalize(), "f")
    return repr(number).replace("e-0", "e-")
