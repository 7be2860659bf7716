"""What a proposal may hold. A model wrote it, so it is data: it runs no code, names no path and reaches no host.

Only the listed keys are let through. Whatever else a task needs, such as its tools' definitions, is
copied from one of the user's own tasks.

`like` names that task. Tools and keys of `context` must be ones that the tasks already use. A proposal has no
template or variable, only short and simple patterns, and nothing that looks like a URL, a host or a path, other than
`example.com` and what the tasks' inputs already have.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from agenteval.core.jsondata import Json, deep_merge, to_text
from agenteval.core.results.drafts import RejectionReason
from agenteval.core.wording import first_few, shorten
from agenteval.suite.documents.schema import as_list
from agenteval.suite.library.loading import Entry, as_written

_MOST_CHARACTERS = 4000
_MOST_BRACKETS = 80  # which also bounds how deeply it is nested
_LONGEST_PATTERN = 100
_MOST_REPEATS = 3  # in one pattern
_MOST_FAILED_CALLS = 20

# Under each key are the keys that it may have, or None where its value is plain data for the task's schema to check.
_TRAJECTORY = dict.fromkeys(
    ("required_tools", "forbidden_tools", "order", "calls", "forbidden_calls", "only_after", "max_calls")
)
_TEXT_CHECKS = dict.fromkeys(("must_contain", "must_not_contain", "must_match", "must_not_match", "equals"))
_CHECKS: Json = _TEXT_CHECKS | {"json": {"fields": None}, "trajectory": _TRAJECTORY, "llm_rubric": None}
ALLOWED: Json = {
    **dict.fromkeys(("id", "title", "like", "tools", "state", "faults", "expected")),
    "input": dict.fromkeys(("message", "history", "context")),
    "evaluation": _CHECKS,
}
_COPIED = ("workspace", "http", "redact", "lock")  # from the example, and never from the writer

_TEMPLATE = re.compile(r"\{\{|\{%|\{#|\$\{|\$\(")
_PLACE = re.compile(
    r"""(?ix)
      \b[a-z][a-z0-9+.-]*://\S+ | \b(?:file|data|javascript):\S+ | \blocalhost\b | \b\d{1,3}(?:\.\d{1,3}){3}\b
    | \[[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*\]
    | (?<![\w-]) (?:[a-z0-9-]+\.)+ [a-z]{2,} \b (?:[/:]\S+)?     # a host, or a file with its extension
    | (?<![\w.]) \.[a-z]{2,}\S*                                  # a hidden file
    | (?<![\w/]) (?:~|\.\.?)?/[\w.-]+ \S* | \.\.[/\\]\S* | \b[a-z]:\\\S* | \\\\\S+
    """,
    re.ASCII,
)
_RESERVED_HOST = re.compile(r"(?i)([a-z0-9-]+\.)*example\.(com|org|net)")  # for made-up email addresses
_EMAIL_NAME = re.compile(r"[\w.+-]+@")


class Refused(Exception):
    """A proposal is not kept. The message says why, in words that the writer can act on."""

    def __init__(self, reason: RejectionReason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class ProposalReader:
    """Makes a task's keys of a proposal, with the help of the user's own tasks."""

    def __init__(self, entries: Mapping[str, Entry]) -> None:
        self._entries = entries
        self._as_written = cache(lambda task: as_written(entries[task]))

    @cached_property
    def _inputs(self) -> str:
        """What the user's tasks already give the agent."""
        given = ([one.task.messages, one.task.input.model_dump(), one.task.state] for one in self._entries.values())
        return "\n".join(map(to_text, given))

    @cached_property
    def _context_keys(self) -> set[str]:
        return {key for entry in self._entries.values() for key in entry.task.input.context}

    def task(self, proposal: Any, example: str, *, allows_rubric: bool) -> Json:
        """The task, like `example` unless the proposal names another. Its `id` is not yet unique. Raises Refused."""
        _require_data(proposal)
        proposal = _without_empty_keys(proposal, ALLOWED)
        _require_allowed_keys(proposal, ALLOWED)
        _require_shapes(proposal)
        checks = proposal.get("evaluation", {})
        if "llm_rubric" in checks and not allows_rubric:
            raise Refused("not-allowed", "`llm_rubric` is not allowed here. Check a call, a value or a word.")
        for pattern in _patterns_in([checks, proposal.get("expected")]):
            _require_simple(pattern)
        given = proposal["input"]
        if unknown := given.get("context", {}).keys() - self._context_keys:
            raise Refused("not-allowed", f"No task has `{min(unknown)}` in its context, so a proposal may not.")
        self._require_no_new_place([given, proposal.get("state")])

        like = self._entries.get(proposal.get("like", example)) or self._entries[example]
        written = self._as_written(like.id)
        state = deep_merge(like.task.state, proposal["state"]) if "state" in proposal else written.get("state")
        context = like.task.input.context | given.get("context", {})
        files = [file.path for file in like.input_files.get(1, [])]  # the example's, and never the writer's
        task = {
            "id": _slug(proposal.get("id") or given["message"]),
            "title": shorten(" ".join(proposal.get("title", "").split()), 100),
            "input": given | {"files": files, "context": context},
            "tools": self._tools(proposal["tools"], like) if "tools" in proposal else written.get("tools"),
            "state": state,
            **{key: written.get(key) for key in _COPIED},
            **{key: proposal.get(key) for key in ("faults", "expected", "evaluation")},
        }
        return _without_empty_keys(task, ALLOWED)

    def _tools(self, names: list[Any], like: Entry) -> list[Any]:
        """Only tools that a task already offers: any other function in tasks/_support/ may be a hook or a scorer."""
        sharing = [entry for entry in self._entries.values() if _shares_tools(entry, like)]
        owners = {name: entry for entry in (*sharing, like) for name in entry.tools}
        tools = []
        for name in names:
            if not isinstance(name, str) or name not in owners:
                known = first_few(sorted(owners), 40) or "none"
                raise Refused("not-allowed", f"`tools` takes only the names of tools that tasks have: {known}.")
            listed = as_list(self._as_written(owners[name].id).get("tools"))
            tools.append(next((one for one in listed if isinstance(one, dict) and one.get("name") == name), name))
        return tools

    def _require_no_new_place(self, given: Any) -> None:
        """The agent's tools may act on what it is given. A check's text is only compared, so it may name anything."""
        for text in texts_in(given):
            for place in _PLACE.findall(_EMAIL_NAME.sub(" ", text)):
                place = place.rstrip(".,;!?)\"'")
                is_known = re.search(rf"(?<![\w./-]){re.escape(place)}(?![\w/-]|\.\w)", self._inputs)
                if not is_known and not _RESERVED_HOST.fullmatch(place):
                    raise Refused("not-allowed", f"`{shorten(place, 60)}` looks like a host or a path. Leave it out.")


def _shares_tools(owner: Entry, like: Entry) -> bool:
    """Whether a task's tools are safe in a draft that is set up like another, and has only that one's redaction."""
    needs_setting_up = owner.task.http or owner.task.lock or owner.task.workspace
    return not needs_setting_up and all(rule in like.task.redact for rule in owner.task.redact)


def texts_in(value: Any) -> Iterator[str]:
    """Every text in a nested value, keys included."""
    if isinstance(value, dict):
        yield from texts_in([*value, *value.values()])
    elif isinstance(value, list):
        for child in value:
            yield from texts_in(child)
    elif isinstance(value, str):
        yield value


def allowed_part(task: Json, allowed: Json = ALLOWED) -> Json:
    """A task without the keys that a proposal may not have."""
    kept = {}
    for key, value in task.items():
        if key in allowed:
            kept[key] = allowed_part(value, allowed[key]) if allowed[key] and isinstance(value, dict) else value
    return _without_empty_keys(kept, allowed)


def _require_data(proposal: Any) -> None:
    if not isinstance(proposal, dict):
        raise Refused("invalid", "A task must be a JSON object.")
    try:
        text = to_text(proposal)
    except RecursionError:
        text = None
    if text is None or len(text) > _MOST_CHARACTERS or text.count("[") + text.count("{") > _MOST_BRACKETS:
        raise Refused("not-allowed", f"It is too large. Keep it simple, and under {_MOST_CHARACTERS:,} characters.")
    for text in texts_in(proposal):
        if found := _TEMPLATE.search(text):
            raise Refused("not-allowed", f"`{found[0]}` starts a template or a variable. Write the value out.")
        if not "".join(text.split()).isprintable():
            raise Refused("not-allowed", "It holds a control character or an invisible one.")


def _without_empty_keys(value: Json, known: Json) -> Json:
    """Models often fill in every key of a schema. Inside plain data an empty value means something, and stays."""
    kept = {}
    for key, child in value.items():
        if known.get(key) and isinstance(child, dict):
            child = _without_empty_keys(child, known[key])
        if child not in (None, "", [], {}):
            kept[key] = child
    return kept


def _require_allowed_keys(value: Json, allowed: Json, prefix: str = "") -> None:
    for key, child in value.items():
        name = shorten(prefix + key, 60)
        if key not in allowed:
            raise Refused("not-allowed", f"A proposal may not have `{name}`. It may have: {', '.join(allowed)}.")
        if allowed[key] and isinstance(child, dict):
            _require_allowed_keys(child, allowed[key], f"{name}.")
        elif allowed[key] and not (key == "json" and child is True):
            raise Refused("invalid", f"`{name}` must be an object.")


def _require_shapes(proposal: Json) -> None:
    """Checks what is read before the task's schema sees it. As text, `state` would be the name of a file."""
    values = proposal | proposal.get("input", {})
    shapes = {str: ("id", "title", "like", "message"), dict: ("context", "state", "faults"), list: ("tools",)}
    for shape, keys in shapes.items():
        for key in keys:
            if key in values and not isinstance(values[key], shape):
                kind = {str: "text", dict: "an object", list: "a list"}[shape]
                raise Refused("invalid", f"`{key}` must be {kind}.")
    if not values.get("message", "").strip():
        raise Refused("invalid", "It has no `input.message`.")
    if "evaluation" not in proposal and "expected" not in proposal:
        raise Refused("invalid", "It has no check.")
    faults = [{"error_rate": 1}, *({"fail_first": count} for count in range(_MOST_FAILED_CALLS + 1))]
    if any(fault not in faults for fault in proposal.get("faults", {}).values()):
        raise Refused(
            "not-allowed", f"A fault may only be `fail_first`, up to {_MOST_FAILED_CALLS}, or `error_rate: 1`."
        )


def _patterns_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from texts_in(child) if key in ("must_match", "must_not_match", "$matches") else _patterns_in(child)
    elif isinstance(value, list):
        for child in value:
            yield from _patterns_in(child)


def _require_simple(pattern: str) -> None:
    """Refuses what can take a pattern long to compile or to match. A time limit still applies when it runs."""
    bare = re.sub(r"\\[^1-9gL]", "x", pattern)  # an escape stands for one character, unless it refers to something
    is_simple = (
        len(pattern) <= _LONGEST_PATTERN
        and len(re.findall(r"[*+{]", bare)) <= _MOST_REPEATS
        and not re.search(r"\\|\)[*+{]|\(\?(?!:|[ims]+\))|\(\*|\{(?!\d{0,3}(,\d{0,3})?\})|\}[*+{]", bare)
    )
    if not is_simple:
        raise Refused(
            "not-allowed",
            f"The pattern /{shorten(pattern, 40)}/ is too complex. Use up to {_LONGEST_PATTERN} characters and "
            f"{_MOST_REPEATS} repeats, with no repeated group, lookaround or back-reference.",
        )


def _slug(text: str) -> str:
    """An id that is also a safe name for a file."""
    slug = "_".join(re.findall("[a-z0-9]+", text.lower()))[:40].strip("_")
    return slug if slug[:1].isalpha() and slug != "suite" else f"draft_{slug}".strip("_")
