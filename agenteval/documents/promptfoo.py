"""A promptfoo suite's prompts and variables, filled in as promptfoo does it. Both importing and running need that."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from agenteval.documents.parse import decode, parse
from agenteval.documents.schema import as_data, as_list
from agenteval.errors import AgentevalError, InputError, Problem
from agenteval.jsondata import decode_or_keep, map_texts
from agenteval.templates import Template

FILE = "file://"
Read = Callable[[str], bytes]  # by its path from the config's folder. Raises AgentevalError.
_CODE = re.compile(r"(.*\.(?:py|[cm]?[jt]s))(?::([\w.$]+))?")
_TEXT_FILE = re.compile(r"[\w./*-]+\.(txt|md|j2|json|ya?ml|py|[cm]?[jt]s)(:\w+)?")
_MEDIA = re.compile(r"(?i).*\.(pdf|png|jpe?g|gif|webp|mp[34]|wav)")


def is_code(name: str) -> bool:
    return _CODE.fullmatch(name) is not None


def split_function(name: str) -> tuple[str, str | None]:
    found = _CODE.fullmatch(name.removeprefix(FILE))
    return (found[1], found[2]) if found else (name.removeprefix(FILE), None)


def read_data(name: str, content: bytes) -> Any:
    problems: list[Problem] = []
    values = [as_data(document.value) for document in parse(name, content, problems)]
    if problems:
        raise InputError(problems)
    return values[0] if len(values) == 1 else values


def js_text(value: Any) -> str:
    """As JavaScript writes it: 2.0 is 2, and JSON has no spaces. Null is empty."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def rendered(text: str, variables: Mapping[str, Any]) -> str:
    """Nunjucks is nearly Jinja. In it an unknown name is empty. Raises TemplateError."""
    template = Template(re.sub(r"\|\s*dump\b", "| tojson", text))
    if "env" in template.names.keys() - variables.keys():
        raise AgentevalError("it reads `env`, which may hold a key.")
    has_default = set(re.findall(r"(\w+)\s*\|\s*d(?:efault)?\(", text))
    absent = dict.fromkeys(template.names.keys() - has_default, "")
    return js_text(template.fill({**absent, **variables}, lambda value, *_: js_text(value)))


def filled_variables(variables: Mapping[str, Any], read: Read) -> dict[str, Any]:
    filled = {name: _from_file(value, read) for name, value in variables.items()}
    for name, value in filled.items():
        if isinstance(value, str) and value == variables[name]:  # a file's text is data
            others = {other: one for other, one in filled.items() if other != name}
            names = re.findall(r"\{\{\s*(\w+)", value)
            text = rendered(value, others) if names and others.keys() >= set(names) else value
            filled[name] = text.removesuffix("\n")
    return filled


def _from_file(value: Any, read: Read) -> Any:
    if not isinstance(value, str) or not value.startswith(FILE):
        return value
    if is_code(value) or _MEDIA.fullmatch(value):
        raise AgentevalError(f"{value} is code or media, and only text can be a variable.")
    content = read(name := value.removeprefix(FILE))
    return js_text(read_data(name, content)) if name.endswith((".yaml", ".yml")) else decode(name, content).strip()


def prompts_of(config: Mapping[str, Any], read: Read) -> list[str]:
    """At least one. Only the first is read from its file, and raises where it cannot be run."""
    given = config.get("prompts") or ["{{prompt}}"]
    first, *others = list(given) if isinstance(given, dict) else as_list(given)
    first = str(first.get("raw") or first.get("id") if isinstance(first, dict) else first)
    if first.startswith(("langfuse://", "portkey://", "helicone://", "exec:")):
        raise AgentevalError(f"{first} comes from a service or a program. Save its text in a file.")
    if not first.startswith(FILE) and not _TEXT_FILE.fullmatch(first):
        return [first, *map(str, others)]
    if is_code(name := first.removeprefix(FILE)) or "*" in name or name.endswith((".csv", ".jsonl")):
        raise AgentevalError(f"{first} is code, a pattern or a table, and only one prompt that is text can be run.")
    content = read(name)
    if name.endswith((".yaml", ".yml")):
        return [json.dumps(read_data(name, content)), *map(str, others)]
    text = decode(name, content).replace("\r\n", "\n")
    own = (
        [part.strip() for part in re.split(r"(?m)^---\s*$", text) if part.strip()] if name.endswith(".txt") else [text]
    )
    return [*(own or [""]), *map(str, others)]


def messages_of(prompt: str, variables: Mapping[str, Any]) -> list[dict[str, Any]]:

    try:
        # Value by value, so that a quote in a variable does no harm.
        value = map_texts(lambda part: rendered(part, variables), json.loads(prompt))
        text = js_text(value)
    except ValueError:
        value = text = rendered(prompt, variables)
        if text.lstrip().startswith("- role:"):
            value = read_data("prompt.yaml", text.encode())
        elif text.lstrip().startswith("["):
            value = decode_or_keep(text)
    is_chat = isinstance(value, list) and value and all(isinstance(one, dict) and "role" in one for one in value)
    return value if is_chat else [{"role": "user", "content": text}]
