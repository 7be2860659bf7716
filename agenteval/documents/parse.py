"""YAML, JSON and JSONL files into documents."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from agenteval.documents.document import MAX_DEPTH, TOO_DEEP, Document, Location, Plain, depth_of, repeated_key
from agenteval.documents.yaml_builder import YamlBuilder
from agenteval.errors import InputError, Problem

MAX_BYTES = 10_000_000


def check_size(path: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError([Problem(path, 1, f"larger than {MAX_BYTES // 1_000_000} MB. Split the file.")])


def decode(path: str, data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError([Problem(path, line, "not UTF-8 or UTF-16 text. Save the file as UTF-8.")]) from None


def parse(path: str, data: bytes, problems: list[Problem]) -> list[Document]:
    """The file's documents. Mistakes go to `problems`, and whatever could be read is still returned."""
    try:
        check_size(path, len(data))
        text = decode(path, data)
    except InputError as error:
        problems += error.problems
        return []
    if text.lstrip().startswith("```"):
        problems.append(Problem(path, 1, "starts with a Markdown code fence. Remove the ``` lines."))
        return []
    if path.lower().endswith(".jsonl"):
        if re.match(r"\s*[\[{]\s*[\r\n]", text):
            problems.append(Problem(path, 1, "JSONL has one whole value a line. Rename the file to end in .json."))
            return []
        lines = enumerate(re.split(r"\r\n?|\n", text), 1)
        return [document for number, line in lines for document in _parse_json(path, line, number, problems)]
    if path.lower().endswith(".json"):
        return list(_parse_json(path, text, 1, problems))
    try:
        return list(YamlBuilder(path, text, problems).documents())
    except InputError as error:
        problems += error.problems
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "scanning" in (error.context or "") else error.problem_mark
        problems.append(Problem(path, mark.line + 1 if mark else 1, f"not valid YAML: {_explain(error, text)}"))
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        problems.append(Problem(path, line, "holds a control character. Remove it, or escape it in double quotes."))
    return []


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    cause = error.problem or ""
    if found := re.search(r"^[ -]*(\w+:)?\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, found.start()) + 1
        return f"line {line} has a no-break space, as text pasted from a web page does. Retype its spaces."
    if "nesting depth" in cause:
        return TOO_DEEP
    if "escape" in cause:
        return f"{cause}. Use single quotes around text with backslashes."
    if "any token" in cause or "tab" in cause:
        return f"{cause}. Indent with spaces, not tabs, and quote text that starts with a symbol."
    return f"{cause}. Check the indentation, and quote text that holds `: `, `#` or brackets."


def _parse_json(path: str, text: str, first_line: int, problems: list[Problem]) -> Iterator[Document]:
    if not text.strip():
        return
    repeated: list[str] = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if key in result:
                repeated.append(key)
            result[key] = value
        return result

    try:
        value = json.loads(text, object_pairs_hook=mapping, parse_int=Plain, parse_float=Plain, parse_constant=Plain)
    except json.JSONDecodeError as error:
        fix = "Look for a missing or trailing comma, a comment or single quotes."
        problems.append(Problem(path, first_line + error.lineno - 1, f"not valid JSON: {error.msg}. {fix}"))
        return
    except RecursionError:
        problems.append(Problem(path, first_line, TOO_DEEP))
        return
    if depth_of(value) > MAX_DEPTH:
        problems.append(Problem(path, first_line, TOO_DEEP))
        return
    lines: dict[Location, int] = {(): first_line}
    located: list[Problem] = []
    if "\n" in text:
        # The json module reports no positions. Without its tabs and \u escapes, JSON is YAML, which does.
        with suppress(yaml.YAMLError, InputError):
            lines = next(YamlBuilder(path, text.replace("\t", " ").replace("\\u", "\\\\u"), located).documents()).lines
    problems += located or [Problem(path, first_line, repeated_key(key)) for key in repeated]
    yield Document(path, value, lines)
