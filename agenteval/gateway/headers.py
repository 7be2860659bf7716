"""The headers that go on to the provider."""

from collections.abc import Mapping

from agenteval.gateway.addresses import NO_KEY
from agenteval.trace.secrets import Secrets

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_NOT_FORWARDED = ("host", "content-length", "connection", "keep-alive", "transfer-encoding", "expect", "upgrade")


def end_to_end(received: Mapping[str, str]) -> dict[str, str]:
    headers = {name.lower(): value for name, value in received.items()}
    return {name: value for name, value in headers.items() if name not in _NOT_FORWARDED and "-encoding" not in name}


def forwarded_headers(received: Mapping[str, str], key: str | None, secrets: Secrets) -> dict[str, str]:
    """`key` replaces the agent's own, which is otherwise added to `secrets`."""
    headers = end_to_end(received)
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
