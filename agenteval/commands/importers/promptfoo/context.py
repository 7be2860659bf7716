"""Finds what a suite's code reads from promptfoo's `context` that it would not get here, without running the code."""

import re

# `.name`, `?.name`, `["name"]` or `.get("name")`, up to the name.
_READS = r"""\s*(?:\.get\(\s*["']|\??\.\s*|(?:\?\.)?\[\s*["'])"""
_CLOSED = r"""(?:["'](?:\]|[^()]*\)))?"""
_SECOND_PARAMETER = re.compile(r"\(\s*\w+(?::[^,()]+)?,\s*(\w+)\s*(?::[^()]*|=[^()]*)?\)\s*(?:=>|->|[{:])")
_ALIAS = re.compile(r"(?m)(\w+)\s*=\s*context\s*(?:[;,]|$|\|\||\?\?|or\b)")
_UNPACKED = re.compile(r"\{([^;=()]*)\}\s*(?:=\s*context\s*(?:[;,]|$)|\)\s*(?:=>|\{))", re.MULTILINE)
_ABSENT = ("provider", "logProbs", "metadata", "trace")
_IN_PART = {"test": "vars", "providerResponse": "output"}  # each with the one key that it has here


def absent_field(source: str, *, has_prompt: bool) -> str | None:
    """The first field of `context` that the code reads and that differs from promptfoo's, if there is one."""
    names = "|".join({"context", *_SECOND_PARAMETER.findall(source), *_ALIAS.findall(source)})
    unpacked = " ".join(_UNPACKED.findall(source))
    for field in (*_ABSENT, *_IN_PART, *([] if has_prompt else ["prompt"])):
        allowed = rf"(?!{_CLOSED}{_READS}{_IN_PART[field]}\b)" if field in _IN_PART else ""
        is_read = re.search(rf"(?<![\w.])(?:{names}){_READS}{field}\b{allowed}", source)
        if is_read or re.search(rf"\b{field}\b", unpacked):
            return field
    return None
