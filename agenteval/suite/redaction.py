"""Keeps secrets, and whatever the user's `redact` rules name, out of a command's traces and results."""

import hmac
import json
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from agenteval.core.jsondata import decode_or_keep, leaves
from agenteval.core.patterns import compiled, time_limit
from agenteval.core.trace.records import Trace
from agenteval.core.trace.repeats import shortened
from agenteval.core.trace.secrets import Secrets
from agenteval.core.trace.sensitive import hide_sensitive
from agenteval.core.trace.steps import Record, Step
from agenteval.suite.config.file import RedactionRule
from agenteval.suite.library.loading import Entry

Hide = Callable[[str], str]
# These fields give a record's type, position and counts. They hold none of the user's data, and are never redacted.
_STRUCTURE = frozenset(
    {"format", "trace_id", "task_id", "step_index", "type", "latency_ms", "turn", "status", "success", "source"}
    | {"tool", "input_tokens", "output_tokens", "reported_tokens", "cached", "unreported"}
    | {"cached_tokens", "cache_write_tokens", "reasoning_tokens", "prompt_repeats", "tool_schemas_from"}
    | {"role", "exit_code", "timeout", "unlisted", "patch_cut", "out_of_turns", "parting_turn"}
)
_JSON_START = re.compile(rb"(\xef\xbb\xbf)?\s*[{[]")  # of a task's file, whose fields the rules may name


def user_data(steps: list[Step]) -> list[Any]:
    """The parts of a trace in which to look for the fields that rules name.

    The model API's own keys are left out, since its `name` is a tool's and not a customer's.
    """
    found, traffic = [], []
    for record in shortened(steps):
        found += [record.get(key) for key in ("args", "body", "result", "state", "state_diff", "text", "retrieved")]
        traffic += [record.get(key) for key in ("prompt", "raw_output", "replaced")]
    return found + [leaf for _, leaf in leaves(traffic)]


def _spellings(value: Any) -> list[str]:
    """The ways in which a field's value may be written elsewhere."""
    if type(value) in (int, float):
        return [str(value), str(value).removesuffix(".0"), f"{value:.2f}"]
    if isinstance(value, str) and value.strip():
        quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value), ascii(value))
        return [value, *(text[1:-1] for text in quoted)]
    return []


def _pattern_for(text: str) -> str:
    # A name or a short value would otherwise match inside unrelated words and numbers.
    whole_word = text.isascii() and (text.isalpha() or len(text) < 4)
    return rf"(?<![0-9a-z]){re.escape(text)}(?![0-9a-z])" if whole_word else re.escape(text)


class Redactor:
    """Hides patterns, named fields, and those fields' values wherever else they turn up in `context`."""

    def __init__(self, rules: Sequence[RedactionRule], salt: bytes, context: Any = None) -> None:
        self._salt = salt
        self._fields = {rule.field.lower(): rule.action for rule in rules if rule.field}
        self._patterns = [(compiled(rule.pattern), rule.action) for rule in rules if rule.pattern]
        self._field_values: dict[str, tuple[str, str]] = {}  # the value and the action, by each spelling
        if self._fields:
            self._collect(context)
        alternatives = list(map(_pattern_for, sorted(self._field_values, key=len, reverse=True)))
        self._value_pattern = compiled("|".join(alternatives), ignore_case=True) if alternatives else None

    def __bool__(self) -> bool:
        return bool(self._fields or self._patterns)

    def _action(self, key: str) -> str | None:
        # `expected` and state diffs name fields by dotted path.
        names = (key.lower(), *key.lower().split("."))
        return next((self._fields[name] for name in names if name in self._fields), None)

    def hides_field(self, key: str) -> bool:
        return self._action(key) is not None

    def _collect(self, value: Any) -> None:
        """Remembers the value of each field that a rule names, to hide it wherever else it appears."""
        value = decode_or_keep(value)
        if isinstance(value, list):
            for child in value:
                self._collect(child)
        elif isinstance(value, dict):
            for key, child in value.items():
                if action := self._action(key):
                    for _, leaf in leaves(child):
                        self._field_values |= {spelling.lower(): (str(leaf), action) for spelling in _spellings(leaf)}
                else:
                    self._collect(child)

    def _replacement(self, value: Any, action: str) -> str:
        if action == "mask":
            return "[redacted]"
        return f"[hash:{hmac.digest(self._salt, str(value).encode(errors='replace'), 'sha256').hex()[:12]}]"

    def _hide_match(self, action: str, match: Any) -> str:
        return self._replacement(match[0], action) if match[0] else ""

    def text(self, text: str) -> str:
        if self._value_pattern:
            text = self._value_pattern.sub(
                lambda m: self._replacement(*self._field_values.get(m[0].lower(), ("", "mask"))), text
            )
        for pattern, action in self._patterns:
            with time_limit("redact", pattern, text) as seconds:
                text = pattern.sub(partial(self._hide_match, action), text, timeout=seconds)
        return text

    def data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._field(key, child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.data(child) for child in value]
        if isinstance(value, str):
            decoded = decode_or_keep(value)
            if decoded is not value:  # it is JSON in a string, whose fields the rules may name
                hidden = self.data(decoded)
                if hidden != decoded:
                    value = json.dumps(hidden, ensure_ascii=False)
            return self.text(value)
        if type(value) in (int, float):
            hidden = self.text(str(value))
            return value if hidden == str(value) else hidden
        return value

    def _field(self, key: str, value: Any) -> Any:
        action = self._action(key)
        return self._replacement(value, action) if action and value is not None else self.data(value)


def with_hidden_data(record: Record, hide: Callable[[Any], Any]) -> Record:
    return {name: value if name in _STRUCTURE else hide(value) for name, value in record.items()}


class Redaction:
    """A command's redaction rules and secrets, from which each trial gets its redactor."""

    def __init__(self, rules: Sequence[RedactionRule], salt: bytes) -> None:
        self.secrets = Secrets()
        self._rules = rules
        self._salt = salt
        self._general = Redactor(rules, salt)

    def redacts(self, entry: Entry) -> bool:
        """Whether any rule applies to this task."""
        return bool(self._rules or entry.task.redact)

    def redactor(self, entry: Entry, trace: Trace | None = None) -> Redactor:
        if not self.redacts(entry):
            return self._general
        task = entry.task
        context = [task.input.context, task.state, task.expected, trace and user_data(trace.steps)]
        given = (file.content for files in entry.input_files.values() for file in files)
        context += [content.decode("utf-8-sig") for content in given if _JSON_START.match(content)]
        for _, checks in task.evaluations():
            context += [call.args for call in (*checks.trajectory.calls, *checks.trajectory.forbidden_calls)]
            context.append(getattr(checks.json, "fields", None))
        return Redactor([*self._rules, *task.redact], self._salt, context)

    def text(self, text: str, redactor: Redactor | None = None) -> str:
        """The text as a report may show it. The user's rules go before the shapes, so that `hash` still applies."""
        return hide_sensitive((self._general if redactor is None else redactor).text(self.secrets.conceal(text)))

    def hider(self, entry: Entry, trace: Trace) -> Hide:
        """A function that redacts text about this task, which may quote values from this trace."""
        return partial(self.text, redactor=self.redactor(entry, trace))
