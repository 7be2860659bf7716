"""A model request as the agent sent it, and as the provider got it.

The two differ where a `models` entry replaces a setting. A replayed reply, moreover, was given to a request that may
have had other text where `cache.ignore` matches, and other keys and trace ids. A trial records all that is withheld in
these ways, so that a guard can tell whether a difference between two versions lies there.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from agenteval.config import Model
from agenteval.jsondata import digest, leaves, to_text
from agenteval.patterns import compiled, time_limit
from agenteval.wire.base import Body, Wire

# Any other header may choose a model or a feature, so it is part of the cache key.
_UNKEYED_HEADER = re.compile(
    r"accept(-.*)?|content-type|user-agent|x-stainless-.*|sec-.*|date|openai-(organization|project)"
    r"|(proxy-)?authorization|(x-)?api-key|cookie"
    r"|traceparent|tracestate|baggage|sentry-trace|b3|x-b3-.*|x-datadog-.*|x-cloud-trace-context|(x-)?idempotency-key"
    r"|(.*[-_])?(trace|span|session|correlation|request)[-_]?id"
)
_SDK_HEADERS = "x-stainless-"
UNKEYED_FIELDS = ("prompt_cache_key",)  # it only picks the provider's server, and is often random
_ID_OR_NUMBER = re.compile(r"(?=[\w:-]*\d)\w[\w:-]{2,}\w")
_HEX_DIGITS = b"0123456789abcdef"

# The names of withheld parts start with one of these.
REPLACED, MASKED, UNKEYED = "replaced:", "masked:", "unkeyed:"


class Request(NamedTuple):
    asked: str  # a digest of the request as the agent sent it, less its unkeyed parts
    sent: str  # and as it decides the reply. Requests that agree in this share their replies.
    outline: str  # and without digits, so that requests which differ only in times and ids agree in it
    withheld: dict[str, str]  # the agent's own text for each part that is not in `sent`; a digest for an unkeyed one
    masked_when_drawn: str | None = None  # for a replayed reply: the masked text that the provider really got


class Masks:
    """The patterns of `cache.ignore`."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [compiled(pattern) for pattern in patterns]

    def canonical(self, value: Any, ordered: bool = False) -> Any:
        """In a fixed order, and less what the patterns match."""
        if isinstance(value, dict):
            # A model writes a schema's properties in the order given, so that order can change its answer.
            return {
                key: self.canonical(value[key], key == "properties") for key in (value if ordered else sorted(value))
            }
        if isinstance(value, list):
            return [self.canonical(child) for child in value]
        if isinstance(value, str):
            for pattern in self._patterns:
                with time_limit("cache.ignore", pattern, value) as seconds:
                    value = pattern.sub("\0", value, timeout=seconds)
        return value

    def masked_text(self, value: Any) -> str:
        """Each match, on a line of its own."""
        found: list[str] = []
        for pattern in self._patterns:
            for _, text in sorted(leaf for leaf in leaves(value) if isinstance(leaf[1], str)):
                with time_limit("cache.ignore", pattern, text) as seconds:
                    found += (match[0] for match in pattern.finditer(text, timeout=seconds))
        return "\n".join(found)


def masked_ids(request: Request) -> set[str]:
    """The ids, dates and numbers within the masked text."""
    return set(_ID_OR_NUMBER.findall(request.withheld.get(MASKED, "")))


def replaced_settings(wire: Wire, asked: Body, entry: Model) -> Body:
    """The agent's own value for each setting that the `models` entry replaces."""
    return {name: value for name, value in wire.own_settings(asked).items() if getattr(entry, name) is not None}


def setting_as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_text(value).removesuffix(".0")


class Addressed(NamedTuple):
    url: str
    body: Body


def describe(
    asked: Addressed, sent: Addressed, content: bytes, headers: Mapping[str, str], replaced: Body, masks: Masks
) -> Request:
    """`content` and `headers` are as the agent sent them."""
    keyed, withheld = _split_headers(tuple(headers.items()))
    withheld = withheld | {UNKEYED + name: digest(asked.body[name]) for name in UNKEYED_FIELDS if name in asked.body}
    withheld |= {REPLACED + name: setting_as_text(value) for name, value in replaced.items()}
    own, body = ({key: value for key, value in one.body.items() if key not in UNKEYED_FIELDS} for one in (asked, sent))
    if masked := masks.masked_text([keyed, body]):
        withheld[MASKED] = masked
    as_sent = digest([sent.url, masks.canonical(keyed), masks.canonical(body)], sort_keys=False)
    as_asked = digest([asked.url, keyed, own] if masked or own != body else [asked.url, as_sent])
    outline = hashlib.sha256(content.translate(None, _HEX_DIGITS)).hexdigest()
    return Request(as_asked[:16], as_sent, outline[:16], withheld)


@lru_cache(maxsize=64)
def _split_headers(headers: tuple[tuple[str, str], ...]) -> tuple[dict[str, str], dict[str, str]]:
    """Those in the cache key, and a digest of each of the others, which may hold keys."""
    keyed = {name: value for name, value in headers if not _UNKEYED_HEADER.fullmatch(name)}
    unkeyed: dict[str, list[str]] = {}
    for name, value in sorted(headers):
        if name not in keyed and name != f"{_SDK_HEADERS}retry-count":
            unkeyed.setdefault(f"{_SDK_HEADERS}*" if name.startswith(_SDK_HEADERS) else name, []).append(value)
    return keyed, {UNKEYED + name: digest(values)[:8] for name, values in unkeyed.items()}
