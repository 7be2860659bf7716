"""Identifies a request for the cache, both as the agent sent it and as the provider got it.

The two differ where a `models` entry replaces a setting. Also, a replayed reply was first given to a request that may
have had other API keys, other trace ids, and other text where `cache.ignore` matches. A trial records all that is
withheld from the provider in these ways, so that a guard can tell whether two versions differ only there.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from agenteval.core.jsondata import digest, leaves, to_text
from agenteval.core.patterns import compiled, time_limit
from agenteval.core.trace.folders import TRIAL_FOLDERS
from agenteval.gateway.addresses import KEY_HEADERS, signed_headers
from agenteval.gateway.providers.base import ApiFormat, Body
from agenteval.suite.config.models import Model

CREDENTIAL_NAME = (
    r"[\w-]{0,40}"
    r"(?:api[-_]?key|subscription[-_](?:key|token)|(?:access|auth|security)[-_]?token|client_secret)"
)
CREDENTIAL_HEADER = re.compile(rf"(proxy-)?authorization|{CREDENTIAL_NAME}")
_KEY_IN_QUERY = re.compile(r"([?&]key=)([^&]+)")  # as Google's APIs take it
# These say whose request it is. They reach the cache key through its account (accounts.py).
_CREDENTIAL_PART = re.compile(rf"{CREDENTIAL_HEADER.pattern}|cookie|openai-(organization|project)|x-goog-user-project")
_TEMPORARY_TOKEN = re.compile(r"\beyJ[\w-]+\.eyJ|\bya29\.|Credential=ASIA")  # a JWT, Google's OAuth, AWS's STS
# These headers are left out of a request's digest. Any other may choose a model or a feature, so it is part of it.
_UNKEYED_HEADER = re.compile(
    rf"accept(-encoding)?|content-type|user-agent|x-stainless-.*|sec-.*|date|{_CREDENTIAL_PART.pattern}"
    r"|x-amz-(date|content-sha256|user-agent)|amz-sdk-.*|x-goog-api-client|x-fern-.*"
    r"|traceparent|tracestate|baggage|sentry-trace|b3|x-b3-.*|x-datadog-.*|x-cloud-trace-context|(x-)?idempotency-key"
    r"|(.*[-_])?(trace|span|session|correlation|request)[-_]?id"
    r"|thread-id|x-codex-(.*-id|turn-metadata|turn-state)"
)
_SDK_HEADERS = "x-stainless-"
_CLIENT_HEADERS = (*KEY_HEADERS, "key", f"{_SDK_HEADERS}*")
_ID_OR_NUMBER = re.compile(r"(?=[\w:-]*\d)\w[\w:-]{2,}\w")
_HEX_DIGITS = b"0123456789abcdef"

# The names of withheld parts start with one of these.
REPLACED, MASKED, UNKEYED = "replaced:", "masked:", "unkeyed:"


class ModelRequest(NamedTuple):
    """The digests of one request, and what happened to it."""

    asked: str  # a digest of the request as the agent sent it, without the parts that are not in the cache key
    sent: str  # a digest of what decides the reply; requests with the same one share their cached replies
    outline: str  # a digest without hex digits, which is the same for requests that differ only in times and ids
    withheld: dict[str, str]  # the agent's own text for each part that is not in `sent`; a digest for an unkeyed one
    client: str  # a digest of the address, the model, the key and the SDK's settings: what a live call depends on
    folders: list[str]  # the checkout and the workspace, if it names them; they vary, and are not in `sent`
    model: str = ""  # as the agent asked for it
    has_temporary_token: bool = False  # one of its credentials looks like a token that is made anew for each run
    side_fields: Mapping[str, str] = {}  # a digest of each keyed header and nested field, which a trace may leave out
    # The other fields are filled in by the cache.
    account: str = ""  # a salted digest of the credentials that the reply was given to
    cache_key: str = ""
    delivered: bool = False  # the agent got a reply, and was still waiting for it
    replayed: bool = False
    seconds: float = 0  # how long the provider took
    silence: float = 0  # the longest wait for an event, if the reply was streamed
    masked_when_sent: str | None = None  # for a replayed reply: the masked text that the provider really got


class Masks:
    """Applies the patterns of `cache.ignore`."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [compiled(pattern) for pattern in patterns]

    def canonical(self, value: Any, ordered: bool = False) -> Any:
        """The value with its keys in a fixed order, and without the text that the patterns match."""
        if isinstance(value, dict):
            # A model writes a schema's properties in the order given, so that order can change its answer.
            keys = value if ordered else sorted(value)
            return {key: self.canonical(value[key], key == "properties") for key in keys}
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


def varying_values(request: ModelRequest) -> set[str]:
    """The values that may differ between requests with the same cache key: folders, and masked ids and numbers."""
    return {*_ID_OR_NUMBER.findall(request.withheld.get(MASKED, "")), *request.folders} - {""}


def replaced_settings(wire: ApiFormat, asked: Body, entry: Model) -> Body:
    """The agent's own value for each setting that the `models` entry replaces."""
    return {name: value for name, value in wire.own_settings(asked).items() if getattr(entry, name) is not None}


def setting_as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_text(value).removesuffix(".0")


class Addressed(NamedTuple):
    """A request's body, with the URL that it is sent to."""

    url: str
    body: Body


def describe(
    asked: Addressed, sent: Addressed, content: bytes, headers: Mapping[str, str], replaced: Body, masks: Masks
) -> ModelRequest:
    """Works out a request's digests. `content` and `headers` are as the agent sent them."""
    folders = []
    for name, pattern in TRIAL_FOLDERS.items():
        found = name.encode() in content and pattern.search(to_text(asked.body))
        folders.append(found[0] if found else "")
        if found:
            own, body, replaced = json.loads(pattern.sub(name, to_text([asked.body, sent.body, replaced])))
            asked, sent = asked._replace(body=own), sent._replace(body=body)
    keyed, withheld = _split_headers(tuple(_unsigned(headers).items()))
    if key := key_in_query(sent.url):
        withheld = withheld | {f"{UNKEYED}key": digest(key)[:8]}
        asked, sent = (one._replace(url=_KEY_IN_QUERY.sub(r"\1", one.url)) for one in (asked, sent))
    client = _client(sent.url, str(sent.body.get("model")), *(withheld.get(UNKEYED + name) for name in _CLIENT_HEADERS))
    own, unkeyed = split_unkeyed(asked.body)
    body, _ = split_unkeyed(sent.body)
    withheld = withheld | {UNKEYED + name: digest(value) for name, value in unkeyed.items()}
    withheld |= {REPLACED + name: setting_as_text(value) for name, value in replaced.items()}
    if masked := masks.masked_text([keyed, body]):
        withheld[MASKED] = masked
    as_sent = digest([sent.url, masks.canonical(keyed), masks.canonical(body)], sort_keys=False)
    as_asked = digest([asked.url, keyed, own] if masked or own != body else [asked.url, as_sent])
    outline = hashlib.sha256(content.translate(None, _HEX_DIGITS)).hexdigest()
    model = str(asked.body.get("model"))
    temporary = any(_TEMPORARY_TOKEN.search(headers.get(name, "")) for name in KEY_HEADERS)
    side_fields = _side_fields(sent.url, masks.canonical(keyed), body, masks)
    return ModelRequest(as_asked[:16], as_sent, outline[:16], withheld, client, folders, model, temporary, side_fields)


def _side_fields(url: str, headers: Mapping[str, str], body: Body, masks: Masks) -> dict[str, str]:
    """Digests by which a request that is not replayed can name the field that changed."""
    fields: Body = {"the address": url} | {f"the header {name}": value for name, value in headers.items()}
    for name, value in body.items():
        if isinstance(value, dict):
            fields |= {f"{name}.{key}": masks.canonical(child, key == "properties") for key, child in value.items()}
        elif isinstance(value, list) and name not in ("messages", "input", "contents"):
            fields[name] = masks.canonical(value)
    return {name: digest(value, sort_keys=False)[:8] for name, value in fields.items()}


@lru_cache(maxsize=256)
def is_credential(part: str) -> bool:
    """Whether this withheld part says whose request it is. The other unkeyed parts only label the client or the run."""
    name = part.removeprefix(UNKEYED)
    return name != part and bool(
        name == "key" or name.startswith("the credentials") or _CREDENTIAL_PART.fullmatch(name)
    )


def sender(headers: Mapping[str, str], url: str) -> str:
    """A digest of all in a request's headers and address for which a provider may turn its sender away."""
    keyed, unkeyed = _split_headers(tuple(_unsigned(headers).items()))
    credentials = {part: text for part, text in unkeyed.items() if is_credential(part)}
    return digest([keyed, credentials, headers.get("user-agent"), key_in_query(url)])


def split_unkeyed(body: Body) -> tuple[Body, Body]:
    """Splits off the fields that only identify the caller. They are often new in each run, so they are not keyed."""
    rest = dict(body)
    unkeyed = {name: rest.pop(name, None) for name in ("prompt_cache_key", "client_metadata")}
    if isinstance(rest.get("metadata"), dict):
        rest["metadata"] = dict(rest["metadata"])
        unkeyed["metadata.user_id"] = rest["metadata"].pop("user_id", None)
    return rest, {name: value for name, value in unkeyed.items() if value is not None}


def key_in_query(url: str) -> str:
    found = _KEY_IN_QUERY.search(url)
    return found[2] if found else ""


def _unsigned(headers: Mapping[str, str]) -> Mapping[str, str]:
    """The headers without an AWS signature and its time, which are new in each request. The key's id stays."""
    if not signed_headers(headers):
        return headers
    steady = {name: value for name, value in headers.items() if not re.match("x-amz-(date|content-sha)|amz-sdk", name)}
    return steady | {"authorization": headers["authorization"].partition("/")[0]}


@lru_cache(maxsize=64)
def _client(*settings: str | None) -> str:
    return digest(settings)[:8]


@lru_cache(maxsize=64)
def _split_headers(headers: tuple[tuple[str, str], ...]) -> tuple[dict[str, str], dict[str, str]]:
    """The headers that are in the cache key, and a digest of each of the others, which may hold API keys."""
    keyed = {name: value for name, value in headers if not _UNKEYED_HEADER.fullmatch(name)}
    unkeyed: dict[str, list[str]] = {}
    for name, value in sorted(headers):
        if name not in keyed and name != f"{_SDK_HEADERS}retry-count":
            unkeyed.setdefault(f"{_SDK_HEADERS}*" if name.startswith(_SDK_HEADERS) else name, []).append(value)
    return keyed, {UNKEYED + name: digest(values)[:8] for name, values in unkeyed.items()}
