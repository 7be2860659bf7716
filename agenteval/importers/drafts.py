"""Each conversation as a redacted task, with its logged tool results as canned tools. All are written, or none."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from agenteval.config import RedactionRule
from agenteval.documents.parse import Plain, parse
from agenteval.documents.schema import as_data, validate
from agenteval.errors import AgentevalError, Problem
from agenteval.importers.logs import read_conversations, turns_of
from agenteval.jsondata import digest
from agenteval.library.task import Task
from agenteval.store.files import write_whole
from agenteval.trace.records import reports_failure
from agenteval.trace.redaction import Redactor
from agenteval.trace.secrets import Secrets
from agenteval.wire.base import Body, objects_in

_PERSONAL_FIELDS = (
    "email phone phone_number first_name last_name full_name dob date_of_birth address1 address2 street ssn "
    "card_number password api_key access_token"
)
_PERSONAL_PATTERNS = (
    r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    r"(?<![\d.])(?:\d{4}[ -]?){3}\d{3,4}(?!\d)",  # a card number
    r"\+\d[\d -]{7,16}\d|(?<!\d)\d{3}[-.]\d{3}[-.]\d{4}(?!\d)",  # a phone number
    r"\bsk-[\w-]{16,}",
)
# Hashed, not masked, so that a value in a message still matches the same value in a canned call.
DEFAULT_RULES = [
    *(RedactionRule(field=name, action="hash") for name in _PERSONAL_FIELDS.split()),
    *(RedactionRule(pattern=pattern, action="hash") for pattern in _PERSONAL_PATTERNS),
]
_HEADER = """\
# A draft from a logged conversation. Read it for personal data before you commit it, and replace its checks,
# which only repeat what the log shows, with what a good answer needs.
"""


@dataclass
class Imported:
    written: list[str] = field(default_factory=list)
    existing: int = 0
    skipped: list[str] = field(default_factory=list)


def import_logs(
    project: Path, logs: Sequence[Path], task_set: str, rules: Sequence[RedactionRule], salt: bytes
) -> Imported:
    if not re.fullmatch(r"[^\W_][\w-]*", task_set):
        raise AgentevalError("--set takes letters, digits, `_` and `-`, and starts with a letter or digit.")
    drafts: dict[str, bytes] = {}
    imported, secrets = Imported(), Secrets()
    secrets.add_environment(os.environ)
    for log in logs:
        for number, record in enumerate(read_conversations(log), 1):
            if draft := draft_task(secrets.conceal_in_data(record), [*rules, *DEFAULT_RULES], salt):
                path = f"tasks/{task_set}/{draft['id']}.yaml"
                drafts[path] = as_yaml(draft, f"{log} (conversation {number})")
            else:
                imported.skipped.append(f"{log}: conversation {number} has no user message with a reply")
    if not drafts:
        raise AgentevalError("No conversation was found. Give lists of chat messages, or objects with `messages`.")
    # A draft may have been moved to another set since.
    known = {path.name for path in (project / "tasks").rglob("*.yaml")}
    for path, content in drafts.items():
        if Path(path).name in known:
            imported.existing += 1
        else:
            write_whole(project / path, content)
            imported.written.append(path)
    return imported


def draft_task(record: Body, rules: Sequence[RedactionRule], salt: bytes) -> Body | None:
    if not (turns := turns_of(record["messages"])):
        return None
    redactor = Redactor(rules, salt, [turn["calls"] for turn in turns])
    calls = [
        [(name, redactor.data(args), redactor.data(result)) for name, args, result in turn["calls"]] for turn in turns
    ]
    every_call = [call for own in calls for call in own]
    succeeded = list(dict.fromkeys(name for name, _, result in every_call if not reports_failure(result)))
    messages = [{"message": redactor.text(turn["message"])} for turn in turns]
    asked = {"turns": messages} if len(messages) > 1 else {"input": messages[0]}
    return {
        "id": f"logged_{digest(record['messages'])[:10]}",
        "tags": ["draft"],
        **asked,
        "evaluation": {"trajectory": {"required_tools": succeeded}} if succeeded else {"must_match": [r"\S"]},
        "tools": _canned_tools(every_call, record.get("tools")),
        "solution": [
            {"calls": [{"tool": name, "args": args} for name, args, _ in own], "answer": redactor.text(turn["answer"])}
            for turn, own in zip(turns, calls, strict=True)
        ],
    }


def _canned_tools(calls: list[tuple[str, Body, Any]], logged_schemas: Any) -> list[Body]:
    functions = objects_in([tool.get("function") for tool in objects_in(logged_schemas)])
    described = {function.get("name"): function for function in functions}
    tools: dict[str, Body] = {}
    # The first reply whose arguments fit is used, so the most exact come first.
    for name, args, result in sorted(calls, key=lambda call: -len(call[1])):
        about = {key: value for key, value in described.get(name, {}).items() if key in ("description", "parameters")}
        blank = {"name": name, "parameters": {"type": "object", "properties": {}}, **about, "replies": []}
        tool = tools.setdefault(name, blank)
        if "parameters" not in about:
            tool["parameters"]["properties"] |= {key: {} for key in args}
        tool["replies"].append({"args": args, "result": result})
    return list(tools.values())


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        style = "|" if "\n" in text else None
        # PyYAML leaves `1e3` bare, and loses some line separators outside double quotes.
        if as_data(Plain(text)) != text or not text.replace("\n", "").isprintable():
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(draft: Body, source: str) -> bytes:
    draft = json.loads(json.dumps(draft, ensure_ascii=False).encode(errors="replace"))  # half an emoji is not text
    content = (_HEADER + yaml.dump(draft, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)).encode()
    problems: list[Problem] = []
    for document in parse(source, content, problems):
        validate(Task, document.value, document, (), problems)
    if problems:
        raise AgentevalError(f"{source} cannot become a task: {problems[0].text} Nothing was imported.")
    return content
