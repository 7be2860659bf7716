"""Requests to providers and tool services are made from the machine that runs the trial.

They follow `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` (also SOCKS) and `NO_PROXY`, and trust what `SSL_CERT_FILE`,
`SSL_CERT_DIR`, `REQUESTS_CA_BUNDLE`, `CURL_CA_BUNDLE`, `NODE_EXTRA_CA_CERTS` and `AWS_CA_BUNDLE` name. Proxies and
certificates that the agent's code sets are not used, so list a host that needs them under `agent.direct`.
"""

import asyncio
import codecs
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit

from agenteval.gateway.providers.streams import Framing, framing_of

if TYPE_CHECKING:
    import aiohttp

Settings = Mapping[str, str]  # environment variables
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"),
)


class Unreachable(Exception):
    """The connection failed, or broke before the response was whole."""


@dataclass
class Response:
    """An HTTP response, whose body may still be arriving."""

    status: int
    headers: dict[str, str]  # by lower-case name. Each cookie is on a line of its own.
    charset: str
    chunks: AsyncIterator[bytes]

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "application/json")

    @property
    def framing(self) -> Framing | None:
        """How its stream is split into events, or None if it is not a stream."""
        return framing_of(self.content_type) if self.status == 200 else None

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])


def header_lines(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, line) for name, value in headers.items() for line in value.split("\n")]


class Network(Protocol):
    """Makes HTTP requests from one machine."""

    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, settings: Settings | None = None
    ) -> AbstractAsyncContextManager[Response]:
        """Sends a request, and follows no redirect. Raises Unreachable.

        If `settings` are given, they and this machine's own variables choose the proxy and the trusted certificates.
        """


def own_settings(env: Mapping[str, str], project: Path) -> Settings:
    """The agent's variables for proxies and certificates, where they differ from this process's."""
    own = {name: value for name, value in env.items() if _is_setting(name) and value != os.environ.get(name)}
    return {name: str(project / value) if name in _CERTIFICATES and value else value for name, value in own.items()}


def _is_setting(name: str) -> bool:
    return name in _CERTIFICATES or name.lower() in _PROXIES


def _proxy_for(scheme: str, host: str, settings: Settings) -> str | None:
    from urllib.request import getproxies, proxy_bypass, proxy_bypass_environment  # type: ignore[attr-defined]

    own = {name.lower().removesuffix("_proxy"): value for name, value in settings.items() if name.lower() in _PROXIES}
    proxies = getproxies() | own
    is_exempt = proxy_bypass_environment(host, proxies) if "no" in own else proxy_bypass(host)
    if is_exempt or urlsplit(f"//{host}").hostname in ("127.0.0.1", "localhost", "::1"):
        return None
    proxy = proxies.get(scheme) or proxies.get("all")
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


def _ssl_context(settings: Settings) -> ssl.SSLContext:
    """Trusts the certificates that any of the usual variables names, since each HTTP client reads a different one."""
    context = ssl.create_default_context()
    for name in _CERTIFICATES:
        if path := settings.get(name, os.environ.get(name)):
            try:
                if os.path.isdir(path):
                    context.load_verify_locations(capath=path)
                else:
                    context.load_verify_locations(cafile=path)
            except OSError as error:
                if name in settings:  # a stale variable of the machine's may be meant for some other program
                    raise Unreachable(f"{name} names {path}, which cannot be read as certificates: {error}") from None
    return context


class DirectNetwork:
    """Makes HTTP requests from this process."""

    def __init__(self) -> None:
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}  # by SOCKS proxy
        self._connection_settings: dict[tuple[object, ...], tuple[str | None, ssl.SSLContext | bool]] = {}

    def _session(self, socks: str | None) -> "aiohttp.ClientSession":
        import aiohttp

        if socks not in self._sessions:
            if socks:
                from aiohttp_socks import ProxyConnector

                connector = ProxyConnector.from_url(socks.replace("socks5h:", "socks5:"), rdns=True, limit=0)
            self._sessions[socks] = aiohttp.ClientSession(
                connector=connector if socks else aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._sessions[socks]

    def _proxy_and_ssl(self, url: str, settings: Settings) -> tuple[str | None, ssl.SSLContext | bool]:
        address = urlsplit(url)
        scheme, host = address.scheme, address.netloc.rpartition("@")[2]
        key = (scheme, host, *settings.items())
        if key not in self._connection_settings:
            self._connection_settings[key] = (
                _proxy_for(scheme, host, settings),
                _ssl_context(settings) if scheme == "https" else True,
            )
        return self._connection_settings[key]

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, settings: Settings | None = None
    ) -> AsyncIterator[Response]:
        import aiohttp
        from yarl import URL

        proxy, ssl_context = (None, True) if settings is None else self._proxy_and_ssl(url, settings)
        socks = proxy if proxy and proxy.startswith("socks") else None
        failures: tuple[type[Exception], ...] = (aiohttp.ClientError,)
        if socks:
            from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

            failures += (ProxyError, ProxyConnectionError, ProxyTimeoutError, asyncio.IncompleteReadError)
        address = URL(url, encoded=url.isascii())  # not normalised, since a signature covers its exact spelling
        try:
            async with self._session(socks).request(
                method,
                address,
                headers=headers,
                data=body or None,
                proxy=None if socks else proxy,
                ssl=ssl_context,
                allow_redirects=False,
            ) as response:
                named = {name.lower(): value for name, value in response.headers.items()}
                if "set-cookie" in named:
                    named["set-cookie"] = "\n".join(response.headers.getall("set-cookie"))
                yield Response(response.status, named, _charset(response), response.content.iter_any())
        except failures as error:
            raise Unreachable(str(error) or type(error).__name__) from None

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()


def _charset(response: "aiohttp.ClientResponse") -> str:
    try:
        return codecs.lookup(response.charset or "utf-8").name
    except LookupError:
        return "utf-8"
