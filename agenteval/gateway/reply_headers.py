"""The agent gets the provider's headers, also in a replay, less cookies and credentials.

A replay shows each rate limit as unused, so an agent that paces itself does not wait.
"""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from agenteval.core.trace.secrets import Secrets
from agenteval.gateway.addresses import end_to_end

_CREDENTIAL = re.compile(r"cookie|authorization|secret|api-?key|subscription-key|-token$")
# These describe the connection to the provider, or the body's exact bytes, which the gateway may change.
_NOT_TRUE_OF_THE_GATEWAY = re.compile(
    r"^(content-type|date|trailer|alt-svc|strict-transport-security|proxy-authenticate)$|digest$|md5$|crc32|checksum"
)
_RATE_LIMIT = re.compile(r"rate-?limit")
_PLENTY = "1000000"  # what remains of a limit whose size the provider does not give
_LEAST_TIMESTAMP = 10**9  # a smaller number is a count of seconds to wait


def passed_on(received: Mapping[str, str], status: int, secrets: Secrets) -> dict[str, str]:
    """The headers for the agent and the cache. They hold no cookie and no key."""
    headers = {}
    for name, value in end_to_end(received).items():
        if value.isprintable() and not _CREDENTIAL.search(name) and not _NOT_TRUE_OF_THE_GATEWAY.search(name):
            headers[name] = secrets.conceal(value)
    if status >= 300:
        headers.pop("location", None)  # the agent's client would follow it, with the agent's key
    return headers


def for_replay(stored: Mapping[str, str]) -> dict[str, str]:
    """The same headers, with each rate limit shown as unused: a replay uses none of it, so nothing need wait."""
    return {name: _without_wait(name, stored) for name in stored}


def _without_wait(name: str, headers: Mapping[str, str]) -> str:
    value = headers[name]
    if "retry-after" in name:
        return "0"
    if not _RATE_LIMIT.search(name):
        return value
    if "remaining" in name:
        return headers.get(name.replace("remaining", "limit"), _PLENTY)
    if "reset" in name:
        return _now_in_the_form_of(value)
    return value


def _now_in_the_form_of(reset: str) -> str:
    """Providers give the time until a limit is reset as a date, a timestamp, a number of seconds, or like "6m0s"."""
    if re.match(r"\d{4}-\d\d-\d\dT", reset):
        return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    if not re.fullmatch(r"\d+(\.\d+)?", reset):
        return "0s"
    if float(reset) < _LEAST_TIMESTAMP:
        return "0"
    is_in_milliseconds = float(reset) >= _LEAST_TIMESTAMP * 1000
    return str(int(time.time() * (1000 if is_in_milliseconds else 1)))
