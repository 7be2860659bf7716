"""The agent's external HTTP requests are those to hosts other than its model's.

A recorded one has no effect when it is replayed, so use the task's `http` for a host whose state a check reads. Its key
is the method, URL, body and headers, less credentials, cookies, trace ids and `cache.ignore`. It is replayed only after
the same writes to that host. A reply that holds an `access_token`, `refresh_token` or `id_token`, is over 32 MiB or
never ends is not stored. Nor are cookies: if a host then turns a live call away, the trial runs again, all live.
Requests of the import, of scorers and of hooks are never recorded or answered.

Such a request may have effects, so the gateway never retries one. The agent gets a failure as it came (401, 402, 403,
407, 408, 429, 5xx or no reply), and may try again. If it never succeeds, the trial has no score.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from aiohttp import web

from agenteval.core.jsondata import encode
from agenteval.core.trace.secrets import Secrets
from agenteval.core.trace.steps import ExternalRequestStep
from agenteval.core.url_patterns import host_of, is_among, url_fits
from agenteval.gateway.addresses import end_to_end
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.call_cache import CacheableCall, CallCache
from agenteval.gateway.external_requests import ExternalRequest, grants_access
from agenteval.gateway.model_calls import error_response
from agenteval.gateway.network import Unreachable, header_lines
from agenteval.gateway.upstream import UpstreamResponse

_READS = ("GET", "HEAD", "OPTIONS")
_REFUSED = (401, 402, 403, 407)
_BUSY = (408, 429)
_LARGEST_CACHED = 2**25
_GRACE_SECONDS = 1.0  # seconds for a reply to end, once nobody waits for it
_POLL_SECONDS = 0.05


def is_intercepted(attempt: Attempt, host: str) -> bool:
    """Whether requests to this host must go through the gateway."""
    return attempt.route.records(host) or is_among(host, (host_of(reply.url) for reply in attempt.http))


def note_host(attempt: Attempt, host: str, source: Literal["direct", "connection"]) -> None:
    """Records the host of a request that bypasses the gateway. Each host is recorded once."""
    if host not in attempt.external.other_hosts:
        attempt.external.other_hosts.add(host)
        attempt.recorder.add(ExternalRequestStep(host=host, source=source))


def unsupported_client(host: str) -> Outage:
    return Outage(
        f"the agent connects to {host} with a client that agenteval cannot record or answer. Use httpx, requests, "
        "aiohttp, urllib or Node's fetch or http for it, or move the host from agent.record and the task's `http` to "
        "agent.direct."
    )


class ExternalCall:
    """One external HTTP request from the agent, which the gateway answers and records."""

    def __init__(self, request: web.Request, origin: str, attempt: Attempt, cache: CallCache, secrets: Secrets) -> None:
        self._request = request
        self._origin = origin
        self._host = host_of(origin)
        self._attempt = attempt
        self._cache = cache
        self._secrets = secrets
        self._stream: web.StreamResponse | None = None  # to the agent, once the host has begun to answer
        self._failure: Outage | None = None
        self._answered_in_time = False

    async def respond(self) -> web.StreamResponse:
        request, attempt = self._request, self._attempt
        content, headers = await request.read(), end_to_end(request.headers)
        asked = ExternalRequest(request.method, self._origin, request.raw_path, headers, content, self._secrets)
        try:
            if attempt.outage:
                raise attempt.outage
            answer, fields = self._from_the_task(asked) or await self._from_the_host(asked)
        except Outage as outage:
            attempt.outage = outage
            return self._stream or error_response(outage)
        step = ExternalRequestStep(
            latency_ms=answer.seconds * 1000,
            host=self._host,
            method=asked.method,
            url=asked.shown(asked.url.encode(errors="replace")),
            body=asked.shown(content),
            http_status=answer.status,
            result=asked.shown(answer.content),
            **fields,
        )
        attempt.recorder.add(step)
        return self._stream or web.Response(status=answer.status, body=answer.content, headers=_headers_of(answer))

    def _from_the_task(self, asked: ExternalRequest) -> tuple[UpstreamResponse, dict[str, Any]] | None:
        """The answer from the task's `http` entries, or None if the request must go to the host."""
        for reply in self._attempt.http:
            if reply.method in (None, asked.method) and url_fits(asked.url, reply.url):
                if reply.json is None:
                    answer = UpstreamResponse(reply.status, "text/plain; charset=utf-8", (reply.text or "").encode(), 0)
                else:
                    answer = UpstreamResponse(reply.status, "application/json", encode(reply.json), 0)
                return answer, {"source": "task"}
        if self._attempt.route.records(self._host):
            return None
        # The task mocks this host, so a request that no entry fits must not reach the real one.
        error = encode({"error": "agenteval: no `http` entry of this task fits the request"})
        return UpstreamResponse(404, "application/json", error, 0), {"source": "unmatched"}

    async def _from_the_host(self, asked: ExternalRequest) -> tuple[UpstreamResponse, dict[str, Any]]:
        """The answer from the cache or the host. With it come further fields for the step in the trace."""
        attempt, request = self._attempt, asked.described(self._cache.masks)
        writes = attempt.external.writes[self._host]
        done_before, begun_before = writes.done.copy(), writes.begun.copy()
        write = Counter([] if asked.method in _READS else [request.sent])
        writes.begun += write

        def to_store(answer: UpstreamResponse) -> tuple[bytes, str, dict[str, Any]] | None:
            if self._failure or grants_access(answer.content) or len(answer.content) > _LARGEST_CACHED:
                return None
            headers = {
                name: _applied_to_text(asked.sealed, v) for name, v in answer.headers.items() if name != "set-cookie"
            }
            more = {"status": answer.status, "headers": headers, "set_cookie": "set-cookie" in answer.headers}
            more |= {"after": done_before, "beside": writes.begun.copy()}
            return asked.sealed(answer.content), answer.content.decode(errors="replace"), more

        def other_state(stored: dict[str, Any]) -> object:
            """A stored reply is valid only after the same writes to this host as it originally followed."""
            all_were_made = all(begun_before[key] >= times for key, times in stored["after"].items())
            none_is_new = all(stored["beside"].get(key, 0) >= times for key, times in done_before.items())
            return None if all_were_made and none_is_new else ["after", done_before]

        def from_stored(answer: UpstreamResponse, stored: dict[str, Any]) -> UpstreamResponse:
            if stored["set_cookie"]:
                attempt.external.without_cookies.add(self._host)
            headers = {name: _applied_to_text(asked.unsealed, value) for name, value in stored["headers"].items()}
            return replace(answer, status=stored["status"], content=asked.unsealed(answer.content), headers=headers)

        what, keys = f"a call to {self._host}", attempt.external.keys
        call = CacheableCall(what, lambda: self._send_live(asked), to_store, from_stored, keys, other_state)
        answer, replayed = await self._cache.answer(attempt, request, call)
        if self._failure:
            # The agent's retry gets this request's cache key, so that a replay succeeds on its first try.
            attempt.external.failures[request.sent] = self._failure
            attempt.occurrences[request.sent] -= 1
            writes.begun -= write
        else:
            attempt.external.failures.pop(request.sent, None)
            writes.done += write
        if not replayed and answer.status >= 300 and self._host in attempt.external.without_cookies:
            raise self._cache.rerun_live(attempt, f"{self._host} wants a cookie that a replay does not set. Run again.")
        return answer, {"source": "recorded", "cached": replayed}

    async def _send_live(self, asked: ExternalRequest) -> tuple[UpstreamResponse, bool]:
        """Sends the request, and streams the reply to the agent. Returns it, and whether the agent got it."""
        began, chunks = time.monotonic(), list[bytes]()
        head = UpstreamResponse(502, "application/json", b"", 0)

        async def exchange() -> None:
            nonlocal head
            settings = self._attempt.route.network_settings
            sending = self._attempt.network.request(asked.method, asked.url, asked.headers, asked.content, settings)
            async with sending as response:
                self._answered_in_time = self._request.transport is not None
                headers = end_to_end(response.headers)
                if asked.method == "HEAD" and "content-length" in response.headers:
                    headers["content-length"] = response.headers["content-length"]
                head = UpstreamResponse(response.status, response.content_type, b"", 0, headers=headers)
                self._stream = web.StreamResponse(status=response.status, headers=_headers_of(head))
                with suppress(ConnectionError):
                    await self._stream.prepare(self._request)
                async for chunk in response.chunks:
                    chunks.append(chunk)
                    with suppress(ConnectionError):  # an agent may hang up once it has seen enough
                        await self._stream.write(chunk)

        try:
            with self._attempt.clock.upstream_call():
                whole = await self._while_wanted(asyncio.ensure_future(exchange()))
        except (Unreachable, TimeoutError) as error:
            whole = False
            cause = asked.shown(str(error).encode(errors="replace"))
            self._failure = Outage(f"{self._host} cannot be reached, or cut its reply: {cause}", worth_rerun=True)
            if self._stream is None:
                chunks.append(encode({"error": f"agenteval: {self._failure}"}))
        if not whole and self._stream and self._request.transport:
            self._request.transport.close()  # or the agent would take half a reply for the whole
        self._failure = self._failure or _failure_of(self._host, head.status if self._stream else 0)
        delivered = self._failure is not None or (whole and self._answered_in_time)
        self._attempt.repeatable &= delivered
        answer = replace(head, content=b"".join(chunks), seconds=time.monotonic() - began)
        return answer, delivered

    async def _while_wanted(self, exchange: asyncio.Future[None]) -> bool:
        """Waits for the exchange, and returns whether it finished.

        An endless stream, or a request that the agent gave up on, must not hold up the trial.
        """
        patience = _GRACE_SECONDS
        try:
            while not (await asyncio.wait([exchange], timeout=_POLL_SECONDS))[0]:
                if self._stream is None and self._request.transport is None:
                    return False
                if self._stream and (self._request.transport is None or self._attempt.settling):
                    patience -= _POLL_SECONDS
                if patience <= 0:
                    return False
            exchange.result()
            return True
        finally:
            exchange.cancel()


def _failure_of(host: str, status: int) -> Outage | None:
    """The outage that this status means, if it means one."""
    if status in _REFUSED:
        return Outage(f"{host} refused the agent's request (HTTP {status}). Check its key, or answer it under `http`.")
    if status in _BUSY or status >= 500:
        return Outage(f"{host} answered the agent with HTTP {status}. Run again once it works.", worth_rerun=True)
    return None


def _headers_of(answer: UpstreamResponse) -> list[tuple[str, str]]:
    return header_lines(answer.headers or {"content-type": answer.content_type})


def _applied_to_text(change: Callable[[bytes], bytes], text: str) -> str:
    return change(text.encode(errors="replace")).decode(errors="replace")
