"""Logged conversations, in OpenAI's chat format, into draft tasks."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from agenteval.config import Redaction
from agenteval.documents.parse import Plain, decode, parse
from agenteval.documents.schema import as_data, validate
from agenteval.errors import AgentevalError, InputError, Problem
from agenteval.jsondata import decode_or_keep, digest
from agenteval.library.task import Task
from agenteval.store.files import write_whole
from agenteval.trace.records import reports_failure
from agenteval.trace.redaction import Redactor
from agenteval.trace.secrets import Secrets
from agenteval.wire.base import Body, objects_in, text_of
from agenteval.wire.chat import ChatCompletions

MAX_LOG_BYTES = 200_000_000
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
    *(Redaction(field=name, action="hash") for name in _PERSONAL_FIELDS.split()),
    *(Redaction(pattern=pattern, action="hash") for pattern in _PERSONAL_PATTERNS),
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
    project: Path, logs: Sequence[Path], task_set: str, rules: Sequence[Redaction], salt: bytes, secrets: Secrets
) -> Imported:
    if not re.fullmatch(r"[^\W_][\w-]*", task_set):
        raise AgentevalError("--set takes letters, digits, `_` and `-`, and starts with a letter or digit.")
    drafts: dict[str, bytes] = {}
    imported = Imported()
    for log in logs:
        for number, record in enumerate(_conversations(log), 1):
            if draft := _draft(secrets.hide(record), [*rules, *DEFAULT_RULES], salt):
                path = f"tasks/{task_set}/{draft['id']}.yaml"
                drafts[path] = _as_yaml(draft, f"{log} (conversation {number})")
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


def _conversations(log: Path) -> Iterator[Body]:
    if log.stat().st_size > MAX_LOG_BYTES:
        raise AgentevalError(f"{log} is larger than {MAX_LOG_BYTES // 1_000_000} MB. Split it.")
    text, position, values = decode(str(log), log.read_bytes()), 0, []
    while start := re.compile(r"\S").search(text, position):  # JSON and JSONL alike
        try:
            value, position = json.JSONDecoder().raw_decode(text, start.start())
        except (json.JSONDecodeError, RecursionError) as error:
            cause = (
                f"not valid JSON: {getattr(error, 'msg', 'nested too deep')}. Mend or remove it; nothing was imported."
            )
            raise InputError([Problem(str(log), getattr(error, "lineno", 1), cause)]) from None
        values.append(value)
    yield from _records(values)


def _records(value: Any) -> Iterator[Body]:
    if _is_messages(value):
        yield {"messages": value}
    elif isinstance(value, list):
        for item in value:
            yield from _records(item)
    elif isinstance(value, dict):
        lists = [child for child in (value.get("messages"), *value.values()) if _is_messages(child)]
        nested = (
            []
            if lists
            else [
                record
                for child in value.values()
                if isinstance(child, list)
                for record in _records(child)
                if record["messages"]
            ]
        )
        yield from nested or [{"messages": lists[0] if lists else [], "tools": value.get("tools")}]


def _is_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) and "role" in item for item in value)


def _turns(messages: list[Body]) -> list[Body]:
    """Each user message that got a reply, with the calls and the answer that followed."""
    groups: list[tuple[list[str], list[Body]]] = []
    for message in messages:
        if message["role"] == "user":
            if not groups or groups[-1][1]:
                groups.append(([], []))
            groups[-1][0].append(text_of(message.get("content")))
        elif groups and message["role"] in ("assistant", "tool", "function"):
            groups[-1][1].append(message)
    return [
        {
            "message": "\n\n".join(said).strip() or "(no text)",
            "calls": [
                [request.name, request.args, decode_or_keep(result)]
                for request, result in ChatCompletions().tool_results({"messages": replies})
                if isinstance(request.args, dict)
            ],
            "answer": next((text_of(m.get("content")) for m in reversed(replies) if m["role"] == "assistant"), ""),
        }
        for said, replies in groups
        if replies
    ]


def _draft(record: Body, rules: Sequence[Redaction], salt: bytes) -> Body | None:
    if not (turns := _turns(record["messages"])):
        return None
    redactor = Redactor(rules, salt, turns)
    calls = [
        [(name, redactor.data(args), redactor.data(result)) for name, args, result in turn["calls"]] for turn in turns
    ]
    every_call = [call for own in calls for call in own]
    succeeded = list(dict.fromkeys(name for name, _, result in every_call if not reports_failure(result)))
    messages = [redactor.text(turn["message"]) for turn in turns]
    return {
        "id": f"logged_{digest(record['messages'])[:10]}",
        "tags": ["draft"],
        **(
            {"turns": [{"message": text} for text in messages]}
            if len(turns) > 1
            else {"input": {"message": messages[0]}}
        ),
        "evaluation": {"trajectory": {"required_tools": succeeded}} if succeeded else {"must_match": [r"\S"]},
        "tools": _canned_tools(every_call, record.get("tools")),
        "solution": [
            {"calls": [{"tool": name, "args": args} for name, args, _ in own], "answer": redactor.text(turn["answer"])}
            for turn, own in zip(turns, calls, strict=True)
        ],
    }


def _canned_tools(calls: list[tuple[str, Body, Any]], logged_schemas: Any) -> list[Body]:
    described = {
        spec.get("name"): spec for spec in objects_in([tool.get("function") for tool in objects_in(logged_schemas)])
    }
    tools: dict[str, Body] = {}
    # The first reply whose arguments fit is used, so the most exact come first.
    for name, args, result in sorted(calls, key=lambda call: -len(call[1])):
        about = {key: value for key, value in described.get(name, {}).items() if key in ("description", "parameters")}
        tool = tools.setdefault(
            name, {"name": name, "parameters": {"type": "object", "properties": {}}, **about, "replies": []}
        )
        if "parameters" not in about:
            tool["parameters"]["properties"] |= {key: {} for key in args}
        tool["replies"].append({"args": args, "result": result})
    return list(tools.values())


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML leaves `1e3` bare, and loses some line separators outside double quotes.
        exact = as_data(Plain(text)) != text or not text.replace("\n", "").isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if exact else "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def _as_yaml(draft: Body, source: str) -> bytes:
    draft = json.loads(json.dumps(draft, ensure_ascii=False).encode(errors="replace"))  # half an emoji is not text
    content = (_HEADER + yaml.dump(draft, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=120)).encode()
    problems: list[Problem] = []
    for document in parse(source, content, problems):
        validate(Task, document.value, document, (), problems)
    if problems:
        raise AgentevalError(f"{source} cannot become a task: {problems[0].text} Nothing was imported.")
    return content
