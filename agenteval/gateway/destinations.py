"""A model call reaches the gateway in one of two ways, which decides where it goes on to, and with which key.

**By an address variable.** agenteval points `OPENAI_BASE_URL`, `ANTHROPIC_BASE_URL` and, if it is set,
`AZURE_OPENAI_ENDPOINT` at the gateway, which works for any program. The call goes on to the `base_url` of the `models`
entry, or else to the value that the variable had.

**By the request hook**, in Python and Node, for any other address. The call goes on to the host that the agent named.
The `models` entry applies, unless its `base_url` is another host or the request is signed, as on Bedrock. To a format
that is not read, only its key applies.

If an entry could apply to no call, the verdict is `incomplete`. Nothing is translated between formats: an agent that
speaks Anthropic's Messages needs a provider that does.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from agenteval.core.trace.secrets import Secrets
from agenteval.core.url_patterns import host_of
from agenteval.gateway.addresses import Target, family_meant, forwarded_headers, signed_headers
from agenteval.gateway.attempt import Route
from agenteval.gateway.providers.base import ApiFormat, Body
from agenteval.gateway.providers.registry import ModelApi, api_at, api_of
from agenteval.gateway.upstream import Upstream
from agenteval.suite.config.models import Model


@dataclass(frozen=True, kw_only=True)
class Destination:
    """All that is needed to forward one model call."""

    upstream: Upstream
    asked_path: str  # as the agent sent it
    target: Target
    endpoint: str  # for messages and the trace
    headers: dict[str, str]
    wire: ApiFormat | None
    entry: Model  # the `models` entry, as it applies to the model that is asked for
    takes_overrides: bool = True
    signed: bool = False  # a signed request must be forwarded byte for byte


def by_variable(
    route: Route, family: str, path: str, body: Body, received: Mapping[str, str], secrets: Secrets
) -> Destination:
    """The destination of a call that arrived through a variable such as OPENAI_BASE_URL."""
    family = family_meant(family, path, route.upstreams)
    route = route.for_model(Target.of(family, path, "").model or body.get("model"))
    upstream = route.upstreams[family]
    target = Target.of(family, path, upstream.base_url)
    headers = forwarded_headers(received, route.key, secrets)
    if target.path != path and "api-key" in headers:  # only Azure's own URLs read that header
        headers.setdefault("authorization", f"Bearer {headers['api-key']}")
    api = api_at(target.endpoint)
    return Destination(
        upstream=upstream,
        asked_path=path,
        target=target,
        endpoint=target.endpoint,
        headers=headers,
        wire=api.wire if api else None,
        entry=route.model,
    )


def model_api(route: Route, method: str, url: str, fields: Collection[str]) -> ModelApi | None:
    """The model API that a request calls, or None if it is no model call or its host is in `agent.direct`."""
    host = host_of(url)
    if method != "POST" or route.is_direct(host):
        return None
    return api_of(host, urlsplit(url).path, fields)


def by_hook(
    route: Route, api: ModelApi, origin: str, path: str, body: Body, received: Mapping[str, str], secrets: Secrets
) -> Destination:
    """The destination of a call that the request hook redirected. `path` starts with a slash, and has the query."""
    signed, endpoint = bool(signed_headers(received)), path.partition("?")[0]
    span = api.model_in(endpoint)
    target = Target(path[1:])
    if span:
        start, end = span
        target = Target(path[1:], unquote(path[start:end]), (start - 1, end - 1))
    route = route.for_model(target.model or body.get("model"))
    # The entry's key goes only to the entry's `base_url`. If it has one, its overrides also apply only there.
    base_url = route.model.base_url
    is_configured_host = base_url is not None and _same_origin(base_url, origin)
    return Destination(
        upstream=route.upstream_at(origin),
        asked_path=origin + path,
        target=target,
        endpoint=host_of(origin) + endpoint,
        headers=forwarded_headers(received, route.key if is_configured_host and not signed else None, secrets),
        wire=api.wire,
        entry=route.model,
        takes_overrides=not signed and (is_configured_host or base_url is None),
        signed=signed,
    )


def _same_origin(one: str, other: str) -> bool:
    return urlsplit(one).scheme == urlsplit(other).scheme and host_of(one) == host_of(other)
