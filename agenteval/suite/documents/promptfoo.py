"""Filling in a promptfoo suite's prompts and variables as promptfoo does, for both importing and running it."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from agenteval.core.errors import AgentevalError, InputError, Problem
from agenteval.core.jsondata import decode_or_keep, map_texts
from agenteval.suite.documents.javascript import js_json, js_text
from agenteval.suite.documents.nunjucks import rendered
from agenteval.suite.documents.parse import decode, parse
from agenteval.suite.documents.schema import as_data, as_list

FILE = "file://"
PACKAGE = "package:"
Read = Callable[[str], bytes]  # reads a file by its path from the config's folder, or raises AgentevalError
_CODE = re.compile(r"(.*\.(?:py|[cm]?[jt]s))(?::([\w.$]+))?")
_TEXT_FILE = re.compile(r"[\w./*-]+\.(txt|md|j2|json|ya?ml|py|[cm]?[jt]s)(:\w+)?")
_MEDIA = re.compile(r"(?i).*\.(pdf|png|jpe?g|gif|webp|bmp|svg|tiff?|ico|avif|hei[cf]|mp[34]|wav|ogg|flac|m4a|webm|mov)")
_REFERENCE = re.compile(r"\{\{\s*(\w+)\s*\}\}", re.ASCII)
_FIRST_NAME = re.compile(r"(?:\{\{\s*(?=[^{}\s|]+\s*(?:\|[^}]+)?\}\})|\{%\s*(?:if|for\s+\w+\s+in)\s+)([A-Za-z_]\w*)")
_TAG_OPEN_AT_LINE_END = re.compile(r"(?m)\{%[^%\n]*$|\{\{[^}\n]*$|\{#[^#\n]*$")


def is_code(name: str) -> bool:
    return _CODE.fullmatch(name) is not None


def split_function(name: str) -> tuple[str, str | None]:
    """Splits `file://path:function` into the path and the function's name, if it has one."""
    found = _CODE.fullmatch(name.removeprefix(FILE))
    return (found[1], found[2]) if found else (name.removeprefix(FILE), None)


def read_data(name: str, content: bytes) -> Any:
    problems: list[Problem] = []
    values = [as_data(document.value) for document in parse(name, content, problems)]
    if problems:
        raise InputError(problems)
    return values[0] if len(values) == 1 else values


def filled_variables(variables: Mapping[str, Any], read: Read, others: Mapping[str, Any] = {}) -> dict[str, Any]:
    """A test's variables, with `file://` values read and each `{{ name }}` of one of them or of `others` filled in."""
    filled = {**others, **{name: _from_file(value, read) for name, value in variables.items()}}
    texts = [name for name in variables if isinstance(filled[name], str)]
    for name in texts:
        filled[name] = filled[name].removesuffix("\n")
    for name in texts * 5:  # promptfoo makes five passes, and looks only at the first reference in each text
        found = _REFERENCE.search(filled[name])
        if found and found[1] in filled:
            value = "null" if filled[found[1]] is None else rendered(found[0], filled)
            if re.search(r"\$[$&`']", value):
                raise AgentevalError(f"promptfoo garbles the `$` in `{found[1]}` when it puts that into `{name}`.")
            filled[name] = filled[name].replace(found[0], value, 1)
    for name in texts:
        is_left_alone = set(_FIRST_NAME.findall(filled[name])) - {"env", *filled}
        if not is_left_alone and _rendered_text(filled[name], filled) != filled[name]:
            raise AgentevalError(
                f"the variable `{name}` holds a template that promptfoo fills only in some places. Write it out."
            )
    return {name: filled[name] for name in variables}


def _rendered_text(text: str, variables: Mapping[str, Any]) -> str:
    """promptfoo leaves a whole text unfilled if one of its tags is still open at the end of a line."""
    if _TAG_OPEN_AT_LINE_END.search(text) and not re.search(r"\{%\s*raw\s*%\}", text):
        return text
    return rendered(text, variables)


def _from_file(value: Any, read: Read) -> Any:
    if not isinstance(value, str) or not value.startswith((FILE, PACKAGE)):
        return value
    if value.startswith(PACKAGE) or is_code(value) or _MEDIA.fullmatch(value):
        raise AgentevalError(f"{value} is code or media, and only text can be a variable.")
    name = value.removeprefix(FILE)
    content = read(name)
    return js_text(read_data(name, content)) if name.endswith((".yaml", ".yml")) else decode(name, content).strip()


def prompts_of(config: Mapping[str, Any], read: Read) -> list[str]:
    """The suite's prompts, of which there is at least one.

    Only the first is read from its file. Raises AgentevalError if that one cannot be run.
    """
    given = config.get("prompts") or ["{{prompt}}"]
    first, *others = list(given) if isinstance(given, dict) else as_list(given)
    first = str(first.get("raw") or first.get("id") if isinstance(first, dict) else first)
    if first.startswith(("langfuse://", "portkey://", "helicone://", "exec:")):
        raise AgentevalError(f"{first} comes from a service or a program. Save its text in a file.")
    if not first.startswith(FILE) and not _TEXT_FILE.fullmatch(first):
        return [first, *map(str, others)]
    name = first.removeprefix(FILE)
    if is_code(name) or name.endswith((".sh", ".bash", ".rb", ".pl", ".exe", ".bat", ".cmd", ".ps1")):
        raise AgentevalError(f"{first} is code, which the built-in agent does not run.")
    if "*" in name or name.endswith((".csv", ".jsonl")):
        raise AgentevalError(f"{first} is a pattern or a table, and only one prompt that is text can be run.")
    content = read(name)
    if name.endswith((".yaml", ".yml")):
        return [json.dumps(read_data(name, content)), *map(str, others)]
    text = decode(name, content).replace("\r\n", "\n")
    in_file = [text]
    if name.endswith(".txt"):  # lines of `---` separate several prompts
        in_file = [part.strip() for part in re.split(r"(?m)^---\s*$", text) if part.strip()] or [""]
    return [*in_file, *map(str, others)]


def filled_prompt(prompt: str, variables: Mapping[str, Any]) -> str:
    """The text that promptfoo gives a provider. Raises AgentevalError."""

    def filled_part(part: str) -> str:
        if part.startswith(FILE):
            raise AgentevalError(f"the prompt takes in {part}. Make that a variable.")
        return rendered(part, variables)

    try:
        value = json.loads(prompt)
    except ValueError:
        return _rendered_text(prompt, variables)
    # A JSON prompt is rendered value by value, so that a quote in a variable cannot break it.
    return js_json(map_texts(filled_part, value), 2)


def chat_in(text: str) -> list[dict[str, Any]] | None:
    """The messages that a filled prompt lists, if it is such a list."""
    is_yaml = text.lstrip().startswith("- role:")
    value = read_data("prompt.yaml", text.encode()) if is_yaml else decode_or_keep(text)
    is_chat = isinstance(value, list) and value and all(isinstance(one, dict) and "role" in one for one in value)
    return value if is_chat else None


def messages_of(prompt: str, variables: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The chat messages of a filled prompt. One that is not a list of messages becomes one user message."""
    text = filled_prompt(prompt, variables)
    return chat_in(text) or [{"role": "user", "content": text}]
