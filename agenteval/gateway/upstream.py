"""Calls to a provider are paced and retried, and an outage is told from the agent's own bad request.

A rate limit needs no setting. At an HTTP 429, agenteval waits as `Retry-After` or the message asks, measures the rate
that it allows, and keeps to it. Calls with the same key and model share that rate, and a refused one counts as no
attempt. A 5xx, a lost connection or a 200 without a whole reply is tried up to `retry.max_attempts` times. If a stream
is cut, or the agent's own timeout passes during a wait, the trial runs again with its earlier calls replayed.

All calls to a model stop after 20 failures in a row, a wait of over 120 s, or a rate limit that lets nothing through.
"""

import asyncio
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

from agenteval.core.prices import Rates, free, listed_rates, rates_of_reply
from agenteval.core.trace.secrets import Secrets
from agenteval.core.url_patterns import host_of
from agenteval.core.wording import shorten
from agenteval.gateway.addresses import KEY_HEADERS
from agenteval.gateway.budget import NOTICEABLE_WAIT, Budget, Clock, GaveUpWaiting, Outage
from agenteval.gateway.network import Network, Response, Unreachable
from agenteval.gateway.pacing import LONGEST_WAIT, Pace, asked_wait
from agenteval.gateway.providers.base import ApiFormat, BadReply, ModelReply
from agenteval.gateway.providers.errors import Cause, cause_of
from agenteval.gateway.providers.fetches import Fetch
from agenteval.gateway.providers.streams import Framing, framing_of
from agenteval.gateway.redirects import following_redirects
from agenteval.gateway.reply_headers import passed_on
from agenteval.gateway.requests import sender
from agenteval.suite.config.models import Endpoint

_FAILURES_BEFORE_GIVING_UP = 20
_MODEL = re.compile(rb'"model": ?"([^"]*)"')
Paces = dict[tuple[object, ...], Pace]  # by host, key and model, which is how providers count


@dataclass(frozen=True)
class Outgoing:
    """A request that is ready to be sent to a provider."""

    network: Network
    network_settings: Mapping[str, str]
    method: str
    path: str  # with its query
    headers: Mapping[str, str]
    body: bytes
    wire: ApiFormat | None = None
    model: str = "other"
    output_limit: int | None = None
    rates: Rates | None = None  # of a call that is no conversation, where the config has a price for its model
    is_the_agents: bool = False  # if not, as for the judge, a model's failure says nothing about the agent

    @property
    def calls_model(self) -> bool:
        """Whether it has a model do work, unlike a request for a file, a count of tokens or the list of models."""
        return self.wire.billed if self.wire else _MODEL.search(self.body) is not None


@dataclass(frozen=True)
class UpstreamResponse:
    """The HTTP response of a provider or an external host, read to its end."""

    status: int
    content_type: str
    content: bytes
    seconds: float
    reply: ModelReply | None = None  # None where the request was rejected, or its format is unknown
    rejection: str = ""  # the error's text, if a 200 response held a rejection
    cause: Cause | None = None  # of a rejection
    headers: Mapping[str, str] = field(default_factory=dict)  # only those that are passed on to the agent
    silence: float = 0  # of a stream: the longest wait for an event, in seconds

    @property
    def framing(self) -> Framing | None:
        return framing_of(self.content_type) if self.status == 200 else None

    @property
    def streamed(self) -> bool:
        return self.framing is not None

    @property
    def all_headers(self) -> dict[str, str]:
        return {"content-type": self.content_type, **self.headers}

    @property
    def complaint(self) -> str:
        """The error's text, for a request that was rejected."""
        return self.rejection or self.content.decode(errors="replace")


@dataclass
class Listener:
    """The agent's end of a call, which gets the events of a streamed reply."""

    on_event: Callable[[bytes, Mapping[str, str]], Awaitable[None]]  # gets each event, and the reply's headers
    hung_up: Callable[[], bool] = lambda: False
    before_event: Callable[[], Awaitable[None]] | None = None  # may keep the agent waiting for the event
    received_any: bool = False
    kept_waiting: bool = False  # by the gateway's queue or backoff

    @property
    def gave_up(self) -> bool:
        """Whether the agent hung up before it got any of the reply."""
        return self.hung_up() and not self.received_any


class KeyRefused(Outage):
    """The provider refused a request's key. Requests with another key, such as the other side's, go on."""


class _Forbidden(KeyRefused):
    """The provider does not say whether the key or the request is at fault, so other requests are still sent."""


class ProviderFailed(Outage):
    """Every try of one call failed."""


class _TryAgain(Exception):
    """A call failed in a way that a retry may fix. `wait` is the seconds that the provider asks for."""

    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class _RateLimited(_TryAgain):
    """A rate limit refused the call. The provider did no work, and is not failing."""


@dataclass
class Upstream:
    """One provider's URL, with the retries and the limit on concurrency that a `models` entry sets for it."""

    base_url: str
    endpoint: Endpoint
    key_variable: str
    budget: Budget
    secrets: Secrets
    paces: Paces = field(default_factory=dict)
    _open_calls: dict[Clock, list[Listener]] = field(default_factory=dict)
    _stopped: str | None = None
    _refusals: dict[tuple[str, str], str] = field(default_factory=dict)  # the message, by sender and model
    _unpaid: dict[str, tuple[Outgoing, Rates | None, float]] = field(default_factory=dict)  # by background reply
    _failures_in_a_row: int = 0
    _quiet_until: float = 0
    _slots: asyncio.Semaphore = field(init=False)

    def __post_init__(self) -> None:
        self._slots = asyncio.Semaphore(self.endpoint.concurrency or 10_000)
        self.host = host_of(self.base_url)

    async def send(self, request: Outgoing, clock: Clock, listener: Listener) -> UpstreamResponse:
        """Sends the request, with retries. Raises Outage."""
        others = self._open_calls.setdefault(clock, [])
        if any(other.gave_up and other.kept_waiting for other in others):
            # This is the SDK's retry of a call that is still queued, and would only use up the rate limit.
            # The first call's reply is cached for the trial's next attempt.
            raise GaveUpWaiting
        others.append(listener)
        try:
            return await self._with_retries(request, clock, listener)
        finally:
            others.remove(listener)
            if not others:
                del self._open_calls[clock]

    async def _with_retries(self, request: Outgoing, clock: Clock, listener: Listener) -> UpstreamResponse:
        retry = self.endpoint.retry
        for attempt in range(1, retry.max_attempts + 1):
            try:
                answer = await self._paced(request, clock, listener)
            except _TryAgain as error:
                cause = f"{self.host}: {self._quote(str(error))}"
                if listener.received_any:  # the agent has half a reply, so only the whole trial can be tried again
                    raise Outage(cause, worth_rerun=True) from None
                listener.kept_waiting = True
                self._stop_if_wait_too_long(error)
                self._quiet_until = max(self._quiet_until, time.monotonic() + (error.wait or 0))
                if attempt < retry.max_attempts and error.wait is None:
                    with clock.paused():
                        await asyncio.sleep(min(60, retry.backoff_base * 2 ** (attempt - 1)) * random.uniform(0.5, 1))
            else:
                self._failures_in_a_row = 0
                return answer
        self._failures_in_a_row += 1
        cause += f" (tried {retry.max_attempts}×)"
        raise self.stop(cause) if self._failures_in_a_row >= _FAILURES_BEFORE_GIVING_UP else ProviderFailed(cause)

    async def _paced(self, request: Outgoing, clock: Clock, listener: Listener) -> UpstreamResponse:
        """Makes one attempt. Refusals by a rate limit are waited out, and do not count as attempts."""
        while True:
            queued, round = time.monotonic(), 0
            async with AsyncExitStack() as stack:
                with clock.paused():
                    await stack.enter_async_context(self._slots)
                    if pace := self._pace(request):
                        listener.kept_waiting |= pace.holds_back
                        round = await pace.turn(self._require_running)
                        pace.newest_first |= listener.gave_up
                try:
                    answer = await self._attempt(request, clock, listener, queued)
                except _RateLimited as error:
                    self._slow_down(request, round, error)
                    if listener.received_any:
                        raise
                    listener.kept_waiting = True
                else:
                    if pace := self._pace(request):
                        pace.answered()
                    return answer

    def _account(self, request: Outgoing) -> tuple[object, ...]:
        """The host, key and model by which the provider counts this request against a rate limit."""
        keys = (request.headers.get(name, "") for name in KEY_HEADERS)
        key = next(filter(None, keys), "").removeprefix("Bearer ").partition("/")[0]  # a signature follows the key's id
        model = _MODEL.search(request.body)
        return self.host, key, model[1] if model else request.path

    def _pace(self, request: Outgoing) -> Pace | None:
        return self.paces.get(self._account(request)) if self.paces else None

    def _slow_down(self, request: Outgoing, round: int, error: _RateLimited) -> None:
        self._stop_if_wait_too_long(error)
        pace = self.paces.setdefault(self._account(request), Pace(self.host))
        if not pace.refused(round, error.wait, self.endpoint.retry):
            cause = f"{self.host} still refuses every call after long waits: {self._quote(str(error))}"
            raise self.stop(f"{cause}. Check the account's limits and run again.") from None

    def _stop_if_wait_too_long(self, error: _TryAgain) -> None:
        if (error.wait or 0) > LONGEST_WAIT:
            cause = f"{self.host}: {self._quote(str(error))}"
            raise self.stop(f"{cause}. It asks for a wait of {error.wait:.0f} s; run again then.") from None

    def _require_running(self) -> None:
        if self._stopped:
            raise Outage(self._stopped)

    def stop(self, cause: str) -> Outage:
        """Makes all further calls fail with this cause, and returns the Outage to raise."""
        self._stopped = self._stopped or cause
        for pace in self.paces.values():
            pace.wake()
        return Outage(self._stopped)

    def _quote(self, text: str) -> str:
        return shorten(" ".join(self.secrets.conceal(text).split()), 400)

    def _rates(self, request: Outgoing) -> Rates | None:
        if request.wire and not request.wire.billed:
            return free
        if request.wire and not request.wire.converses:  # the entry's price is for the chat model, not this one
            return request.rates or listed_rates(self.host, request.model)
        rates = self.endpoint.rates(self.host, request.model)
        if request.wire:
            self.budget.require_price(request.model, rates)
        return rates

    async def _attempt(self, request: Outgoing, clock: Clock, listener: Listener, queued: float) -> UpstreamResponse:
        async with AsyncExitStack() as stack:
            with clock.paused():
                while not self._stopped and (wait := self._quiet_until - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                self._require_running()
                if self._refusals and (refusal := self._refusals.get(_sender_and_model(request))):
                    raise KeyRefused(refusal)
                rates = self._rates(request)
                admitted = self.budget.call(rates, len(request.body), request.output_limit)
                bound = await stack.enter_async_context(admitted)
            began = time.monotonic()
            listener.kept_waiting |= began - queued > NOTICEABLE_WAIT
            try:
                with clock.upstream_call():
                    answer = await self._exchange(request, listener, began)
            except KeyRefused as refused:
                if not isinstance(refused, _Forbidden):
                    self._refusals[_sender_and_model(request)] = str(refused)
                raise
            except (Unreachable, TimeoutError, _TryAgain) as error:
                clock.add(began - time.monotonic())  # a failed call's time does not count against the agent
                if isinstance(error, _RateLimited):
                    self.budget.refund_call()
                if isinstance(error, _TryAgain):
                    raise
                raise _TryAgain(str(error) or type(error).__name__) from None
            self._pay(request, rates, bound, answer)
            return answer

    def _pay(self, request: Outgoing, rates: Rates | None, bound: float, answer: UpstreamResponse) -> None:
        """Counts an answered call's cost. A background reply is paid for by the fetch that finds it finished."""
        reply = answer.reply
        if isinstance(request.wire, Fetch):
            self.budget.refund_call()
            if reply is None or reply.pending or reply.id not in self._unpaid:
                return
            request, rates, bound = self._unpaid.pop(reply.id)
            self.budget.hold(-bound)
        elif reply and reply.pending:
            self._unpaid[reply.id] = request, rates, bound
            self.budget.hold(bound)
            return
        if answer.status < 300 and request.method == "POST" and rates is not free:
            tokens = reply.tokens if reply else None
            self.budget.pay(request.model, rates or rates_of_reply(self.host, tokens), bound, tokens)

    async def _exchange(self, request: Outgoing, listener: Listener, began: float) -> UpstreamResponse:
        base, _, query = self.base_url.partition("?")
        url = f"{base.rstrip('/')}/{request.path}"
        if query:
            url += ("&" if "?" in request.path else "?") + query
        sending = following_redirects(
            request.network,
            request.method,
            url,
            request.headers,
            request.body,
            settings=request.network_settings,
            secrets=self.secrets,
        )
        async with sending as response:
            headers = passed_on(response.headers, response.status, self.secrets)
            answer = UpstreamResponse(response.status, response.content_type, b"", 0, headers=headers)
            if framing := response.framing:
                content, silence = await self._relay(response, framing, answer.all_headers, listener, began)
            else:
                content, silence = self.secrets.hide_in_bytes(await response.read()), 0
        answer = replace(answer, content=content, seconds=time.monotonic() - began, silence=silence)
        if answer.status >= 300:
            cause = cause_of(answer.status, answer.complaint, headers, calls_model=request.calls_model)
            return self._rejected(request, replace(answer, cause=cause), answer.complaint, headers)
        try:
            return replace(answer, reply=request.wire.read(content, answer.streamed)) if request.wire else answer
        except BadReply as error:
            return self._rejected(request, replace(answer, cause=error.cause, rejection=str(error)), f"but {error}", {})

    async def _relay(
        self, response: Response, framing: Framing, headers: Mapping[str, str], listener: Listener, began: float
    ) -> tuple[bytes, float]:
        """Passes the events on. Returns them all, and the longest wait for one."""
        whole = []
        silence, waiting_since = 0.0, began
        async for events in framing.batches(response.chunks, self.secrets.hide_in_bytes):
            silence = max(silence, time.monotonic() - waiting_since)
            for event in events:
                whole.append(event)
                if listener.before_event:
                    await listener.before_event()
                listener.received_any |= not listener.hung_up()
                await listener.on_event(event, headers)
            waiting_since = time.monotonic()
        return b"".join(whole), silence

    def _rejected(
        self, request: Outgoing, answer: UpstreamResponse, text: str, headers: Mapping[str, str]
    ) -> UpstreamResponse:
        """Returns an error that the agent is to get. For any other, it raises the right exception."""
        cause, status = answer.cause, f"HTTP {answer.status}"
        if cause is Cause.MODEL_FAILED and not request.is_the_agents:
            cause = cause_of(answer.status, "")
        match cause:
            case Cause.BAD_KEY:  # the text is left out: providers quote part of the key in it
                raise KeyRefused(f"{self.host} refused the key ({status}). Check {self.key_variable}.")
            case Cause.FORBIDDEN:
                advice = f"Check {self.key_variable}, what the account may use, and any firewall."
                raise _Forbidden(f"{self.host} forbade a request ({status}). {advice}")
            case Cause.NO_MONEY:
                raise self.stop(f"{self.host}: the account's quota is spent ({status}). Add credit and run again.")
            case Cause.WRONG_ADDRESS:
                raise self.stop(f"{self.host} answered {status}. Check the base URL and any proxy.")
            case Cause.OVER_LIMIT:
                raise Outage(f"{self.host}: {status} {self._quote(text)}")
            case Cause.SLOW_DOWN:
                raise _RateLimited(f"{status} {text}", asked_wait(headers, text))
            case Cause.NO_CAPACITY:
                raise _TryAgain(f"{status} {text}", asked_wait(headers, text))
        return answer


def _sender_and_model(request: Outgoing) -> tuple[str, str]:
    """A key may be refused for one model only, or for one path."""
    return sender(request.headers, request.path), request.model if request.wire else request.path
