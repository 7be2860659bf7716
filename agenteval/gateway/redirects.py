"""The gateway follows a 307 or 308 on the same host, and a download to any host, but takes no key to another.

Any other redirect leaves the trial with no score. The agent's client is not left to follow one, since it would leave
the gateway, and would keep a key that is in a header such as `x-api-key`.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import urljoin, urlsplit

from agenteval.core.trace.secrets import Secrets
from agenteval.core.url_patterns import host_of
from agenteval.gateway.budget import Outage
from agenteval.gateway.network import Network, Response, Settings

_REDIRECTS = (301, 302, 303, 307, 308)
_KEEP_THE_BODY = (307, 308)
_MOST_REDIRECTS = 5
_FOR_ANY_HOST = ("accept", "range", "user-agent")  # any other header may hold a credential
_ADVICE = "Check the base URL and any proxy."


@asynccontextmanager
async def following_redirects(
    network: Network,
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes,
    *,
    settings: Settings,
    secrets: Secrets,
) -> AsyncIterator[Response]:
    """Sends a request, and gives the last response. Raises Outage at a redirect that cannot safely be followed."""
    provider = host_of(url)
    for _ in range(_MOST_REDIRECTS + 1):
        async with network.request(method, url, headers, body, settings) as response:
            if response.status not in _REDIRECTS:
                yield response
                return
        answered = f"{provider} answered HTTP {response.status}"
        try:
            target = urljoin(url, response.headers["location"])
            leaves_the_host = _origin(target) != _origin(url)
        except (KeyError, ValueError):
            raise Outage(f"{answered}, a redirect with no valid address. {_ADVICE}") from None

        is_a_read = method in ("GET", "HEAD")
        if leaves_the_host:  # a file's download may lead to a storage host, which needs no key
            if not is_a_read or secrets.hide(target) != target:
                other = secrets.conceal(f"{urlsplit(target).scheme}://{host_of(target)}")
                raise Outage(f"{answered}, a redirect to {other}, where agenteval does not send the key. {_ADVICE}")
            headers, body = {name: headers[name] for name in _FOR_ANY_HOST if name in headers}, b""
        elif not is_a_read and response.status not in _KEEP_THE_BODY:
            raise Outage(f"{answered}, a redirect that would drop the request's body. {_ADVICE}")
        url = target
    raise Outage(f"{provider} redirected one request more than {_MOST_REDIRECTS} times. {_ADVICE}")


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
