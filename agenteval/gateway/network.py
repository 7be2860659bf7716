"""HTTP requests to providers and tool services, made from the machine that runs the trial."""

import codecs
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import aiohttp


class Unreachable(Exception):
    """The connection failed, or broke before the response was whole."""


@dataclass
class Response:
    status: int
    headers: dict[str, str]  # by lower-case name. Several cookies are a line each.
    charset: str
    chunks: AsyncIterator[bytes]

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type", "application/json")

    @property
    def streamed(self) -> bool:
        return self.status == 200 and self.content_type.startswith("text/event-stream")

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks])


def header_lines(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, line) for name, value in headers.items() for line in value.split("\n")]


class Network(Protocol):
    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, *, proxied: bool = False
    ) -> AbstractAsyncContextManager[Response]:
        """Follows no redirect. With `proxied`, the machine's proxy settings apply. Raises Unreachable."""


class DirectNetwork:
    def __init__(self) -> None:
        self._proxies: dict[tuple[str, str], str | None] = {}

    @cached_property
    def _session(self) -> "aiohttp.ClientSession":
        import aiohttp

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def _proxy(self, url: str) -> str | None:
        address = urlsplit(url)
        if (key := (address.scheme, address.netloc.rpartition("@")[2])) not in self._proxies:
            from urllib.request import getproxies, proxy_bypass

            direct = address.hostname in ("127.0.0.1", "localhost", "::1") or proxy_bypass(key[1])
            self._proxies[key] = None if direct else getproxies().get(address.scheme)
        return self._proxies[key]

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, *, proxied: bool = False
    ) -> AsyncIterator[Response]:
        import aiohttp
        from yarl import URL

        proxy = self._proxy(url) if proxied else None
        address = URL(url, encoded=url.isascii())  # as it is spelled, which a signature covers
        try:
            async with self._session.request(
                method, address, headers=headers, data=body or None, proxy=proxy, allow_redirects=False
            ) as response:
                named = {name.lower(): value for name, value in response.headers.items()}
                if "set-cookie" in named:
                    named["set-cookie"] = "\n".join(response.headers.getall("set-cookie"))
                yield Response(response.status, named, _charset(response), response.content.iter_any())
        except aiohttp.ClientError as error:
            raise Unreachable(str(error) or type(error).__name__) from None

    async def close(self) -> None:
        if "_session" in vars(self):
            await self._session.close()


def _charset(response: "aiohttp.ClientResponse") -> str:
    try:
        return codecs.lookup(response.charset or "utf-8").name
    except LookupError:
        return "utf-8"
