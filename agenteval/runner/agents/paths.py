"""Finds the answer in a server's reply or a function's data by a JMESPath expression, and suggests such a path."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError

from agenteval.core.jsondata import to_text
from agenteval.core.observations import Observations, Seen
from agenteval.core.wording import shorten
from agenteval.runner.agents.http.streams import known_result
from agenteval.worker.results import AgentFailed

_ANSWER_KEY = re.compile(  # a `context` holds what was retrieved, though its name ends in "text"
    r"(?i)(answer|reply|response|content|(?<!con)text|message|output|result|completion|delta|token)s?$"
)
_OTHER_KEY = re.compile(r"(?i)(^|_)(id|type|event|role|status|model|name|url|query|question|input|prompt)$|Id$")
_NOT_THE_ANSWER = re.compile(r"(?i)reason|think|tool")
_LEVELS = 8


def answer_in(data: Any, path: str | None, seen: Observations) -> Any:
    """The answer in the data that a function returned: what `agent.answer` names, or else all of it."""
    if path:
        return find("answer", path, data, streamed=False, name_of="agent.{}".format)
    seen.add(Seen.REPLY_TAKEN_WHOLE, likely_path(data, streamed=False) or "@")
    return data


def find(key: str, path: str, reply: Any, *, streamed: bool, name_of: Callable[[str], str]) -> Any:
    """What the path of this key under `agent` finds. `name_of` gives the key's name for a message."""
    try:
        found = jmespath.search(path, reply)
    except JMESPathTypeError:  # a function was given nothing to work on
        found = None
    except (JMESPathError, TypeError) as error:
        raise AgentFailed(f"{name_of(key)} cannot be applied to the reply: {error}") from None
    # An empty list may be the answer, unless it is what a filter has left.
    if found is None or ((streamed or "[?" in path) and found in ([], "")):
        described = with_advice(reply, streamed) if key == "answer" else f"{shown(reply)}. Correct the path."
        raise AgentFailed(f"{name_of(key)} found nothing in the reply: {described}")
    return found


def shown(value: Any) -> str:
    return shorten(to_text(value), 300)


def with_advice(reply: Any, streamed: bool) -> str:
    if isinstance(reply, str) or (streamed and known_result(reply)):
        return f"{shown(reply)}. This reply needs no `answer`, so remove it."
    if path := likely_path(reply, streamed=streamed):
        return f"{shown(reply)}. Try `answer: {to_text(path)}`."
    return f"{shown(reply)}. It holds no text."


def likely_path(reply: Any, *, streamed: bool) -> str | None:
    """The path of the longest text in the reply. Keys such as `answer` or `content` are strongly preferred."""
    return next(iter(likely_paths(reply, streamed=streamed)), None)


def likely_paths(reply: Any, *, streamed: bool) -> list[str]:
    """The likeliest path, and all that are just as likely, in the reply's order."""
    weights: dict[str, float] = defaultdict(float)
    for start, value in map(_selector, reply) if streamed else [("", reply)]:
        for path, key, text in _texts(value, start, "", _LEVELS):
            if not _OTHER_KEY.search(key) and not _NOT_THE_ANSWER.search(path):
                weights[path] += min(len(text), 200) * (100 if _ANSWER_KEY.search(key) else 1)
    highest = max(weights.values(), default=0)
    return [path for path, weight in weights.items() if weight == highest]


def _selector(event: Any) -> tuple[str, Any]:
    """What selects the events of this one's kind."""
    if not isinstance(event, dict):
        return "[?type(@)=='string']" if isinstance(event, str) else "[*]", event
    for key in ("event", "type"):
        if isinstance(kind := event.get(key), str) and re.fullmatch(r"[\w./:-]+", kind):
            return f"[?{key}=='{kind}']", event
    return "[*]", event


def _texts(value: Any, path: str, key: str, levels: int) -> Iterator[tuple[str, str, str]]:
    if isinstance(value, str) and value:
        yield path, key, value
    elif isinstance(value, list) and value and levels:
        yield from _texts(value[-1], f"{path}[-1]", key, levels - 1)
    elif isinstance(value, dict) and levels:
        for name, child in value.items():
            step = name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else to_text(name)
            yield from _texts(child, f"{path}.{step}" if path else step, name, levels - 1)
