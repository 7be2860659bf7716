"""The headers that go on to the provider."""

from collections.abc import Mapping

from agenteval.gateway.addresses import NO_KEY
from agenteval.trace.secrets import Secrets

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_NOT_FORWARDED = ("host", "content-length", "connection", "keep-alive", "transfer-encoding", "expect", "upgrade")


def forwarded_headers(received: Mapping[str, str], key: str | None, secrets: Secrets) -> dict[str, str]:
    """`key` replaces the agent's own, which is otherwise added to `secrets`."""
    headers = {name.lower(): value for name, value in received.items()}
    headers = {name: v for name, v in headers.items() if name not in _NOT_FORWARDED and "-encoding" not in name}
    used = [name for name in _KEY_HEADERS if name in headers]
    if key:
        return headers | {
            name: f"Bearer {key}" if name == "authorization" else key for name in used or ["authorization"]
        }
    for name in used:
        if NO_KEY in headers[name]:
            del headers[name]
        else:
            secrets.add(headers[name].removeprefix("Bearer "))
    return headers
