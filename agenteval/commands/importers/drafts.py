"""Makes a redacted task of each conversation, with its logged tool results as canned tools.

Each conversation becomes a *draft*: a redacted task whose turns are the user's messages, whose canned tools give the
logged results, and whose `solution` is what the agent did. It checks only that the same tools are called or, with none,
that there is an answer. Equal conversations give one draft. A user's picture, PDF or text file is saved in
`tasks/_support/logged/`. One that the log has only as a URL or an id is named, and not fetched.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from agenteval.commands.importers.conversation import (
    NO_TEXT,
    Draft,
    LoggedCall,
    LoggedConversation,
    LoggedTurn,
    Skipped,
)
from agenteval.commands.importers.files import KeptFiles
from agenteval.core.jsondata import Json, map_texts
from agenteval.core.trace.records import reports_failure
from agenteval.core.trace.secrets import Secrets
from agenteval.core.trace.sensitive import TOKEN_PATTERNS
from agenteval.suite.config.file import RedactionRule
from agenteval.suite.redaction import Redactor

_PERSONAL_FIELDS = (
    "email phone phone_number first_name last_name full_name dob date_of_birth address1 address2 street ssn "
    "card_number password api_key apikey api-key x-api-key access_token refresh_token authorization secret "
    "client_secret private_key cookie"
)
_PERSONAL_PATTERNS = (
    r"[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+",
    r"(?<![\d.])(?:\d{4}[ -]?){3}\d{3,4}(?!\d)",  # a card number
    r"\+\d[\d -]{7,16}\d|(?<!\d)\d{3}[-.]\d{3}[-.]\d{4}(?!\d)",  # a phone number
)
_KEY_PATTERNS = (
    *TOKEN_PATTERNS,
    r"""(?i)(?<=(?:(?:api|access|secret)[-_]?key|token|secret|password)["']?\s?[=:]\s?["']?)[\w.~+/-]{12,}""",
    r"(?<=://[^\s/:@]{0,64}:)[^\s/@]{1,200}(?=@)|(?<=[?&]key=)[\w-]{12,}",  # in a URL
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|$)",
)
# Hashed, not masked, so that a value in a message still matches the same value in a canned call.
DEFAULT_RULES = [
    *(RedactionRule(field=name, action="hash") for name in _PERSONAL_FIELDS.split()),
    *(RedactionRule(pattern=pattern, action="hash") for pattern in (*_KEY_PATTERNS, *_PERSONAL_PATTERNS)),
]
_HEADER = (
    "A draft from a logged conversation. Read it for personal data before you commit it, and replace its checks,\n"
    "which only repeat what the log shows, with what a good answer needs."
)


def without_repeats(conversations: Sequence[LoggedConversation]) -> list[LoggedConversation]:
    """Drop each conversation that is the beginning of another, or that differs only in the wording of answers.

    A log of requests has each conversation many times, one step longer each time.
    """
    chains = [conversation.prefix_digests(with_answers=True) for conversation in conversations]
    beginnings = {step for chain in chains for step in chain[:-1]}
    kept: dict[str, LoggedConversation] = {}
    for conversation, chain in zip(conversations, chains, strict=True):
        if chain[-1] not in beginnings:
            kept.setdefault(conversation.prefix_digests(with_answers=False)[-1], conversation)
    for content, conversation in kept.items():
        conversation.name = conversation.name or content
    return list(kept.values())


def drafts_of(conversations: Iterable[LoggedConversation], rules: Sequence[RedactionRule], salt: bytes) -> list[Draft]:
    secrets = Secrets.of_this_process()
    return [_draft(one, secrets, [*rules, *DEFAULT_RULES], salt) for one in without_repeats(list(conversations))]


def _draft(conversation: LoggedConversation, secrets: Secrets, rules: Sequence[RedactionRule], salt: bytes) -> Draft:
    turns = conversation.turns
    logged = secrets.conceal_in_data([_calls_as_data(turn) for turn in turns])
    redactor = Redactor(rules, salt, logged)

    def clean(text: str) -> str:
        return redactor.text(secrets.conceal(text))

    every_call: list[LoggedCall] = []
    calls_by_turn = []
    for turn, logged_calls in zip(turns, logged, strict=True):
        calls = [
            LoggedCall(name, redactor.data(args), result=redactor.data(result), is_answered=call.is_answered)
            for call, (name, args, result) in zip(turn.made, logged_calls, strict=True)
        ]
        every_call += calls
        calls_by_turn.append([{"tool": call.tool, "args": call.args} for call in calls])
    succeeded = list(dict.fromkeys(call.tool for call in every_call if not reports_failure(call.result)))
    task_id = f"logged_{conversation.name[:10]}"
    files = KeptFiles(task_id, lambda text: redactor.data(secrets.conceal(text)))
    messages: list[Json] = []
    for turn in turns:
        names = [] if redactor.hides_field("files") else files.names_for(turn.files)
        messages.append({"message": clean(turn.message) or NO_TEXT} | ({"files": names} if names else {}))
    history = [one | {"content": clean(one["content"])} for one in conversation.history]
    given = (messages[0] if len(messages) == 1 else {}) | ({"history": history} if history else {})
    # In a schema, a key such as `email` holds a description and not a value, so rules on fields do not apply.
    described = {
        name: map_texts(redactor.text, secrets.conceal_in_data(about)) for name, about in conversation.tools.items()
    }
    task = {
        "id": task_id,
        "tags": ["draft"],
        "input": given,
        "turns": messages if len(messages) > 1 else [],
        "evaluation": {"trajectory": {"required_tools": succeeded}} if succeeded else {"must_match": [r"\S"]},
        "tools": _canned_tools([call for call in every_call if call.is_answered], described),
        "solution": [
            {"calls": own, "answer": clean(turn.answer)} for turn, own in zip(turns, calls_by_turn, strict=True)
        ],
    }
    if not any(turn.answer or turn.made for turn in turns):
        del task["solution"]
    skipped = [*files.skipped, *(Skipped(task_id, f"lacks {what}") for what in conversation.left_out)]
    header = "\n".join([_HEADER, *(f"It {one.reason}." for one in skipped)])
    filled = {key: value for key, value in task.items() if value}
    return Draft(filled, header, conversation.where, files.contents, skipped)


def _calls_as_data(turn: LoggedTurn) -> list[list[Any]]:
    return [[call.tool, call.args, call.result] for call in turn.made]


def _canned_tools(calls: list[LoggedCall], described: dict[str, Json]) -> list[Json]:
    tools: dict[str, Json] = {}
    # A canned tool gives the first reply whose arguments match, so the calls with the most arguments come first.
    for call in sorted(calls, key=lambda call: -len(call.args)):
        about = described.get(call.tool, {})
        blank = {"name": call.tool, "parameters": {"type": "object", "properties": {}}, **about, "replies": []}
        tool = tools.setdefault(call.tool, blank)
        if "parameters" not in about:
            tool["parameters"]["properties"] |= {key: {} for key in call.args}
        args = {key: _escape_matchers(value) for key, value in call.args.items()}
        tool["replies"].append({"args": args, "result": call.result})
    return list(tools.values())


def _escape_matchers(value: Any) -> Any:
    """Wrap an argument in `$literal` if it could be mistaken for a matcher, as a database query with `$gt` could."""
    return {"$literal": value} if isinstance(value, dict | list) and "'$" in repr(value) else value
