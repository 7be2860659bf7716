"""Calls to a provider: limits, retries, and telling an outage from a request that the agent got wrong."""

import asyncio
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from agenteval.config import Endpoint
from agenteval.gateway.addresses import KEY_HEADERS
from agenteval.gateway.budget import NOTICEABLE_WAIT, Budget, Clock, GaveUpWaiting, Outage
from agenteval.gateway.network import Network, Response, Unreachable
from agenteval.gateway.pacing import LONGEST_WAIT, Pace, asked_wait
from agenteval.jsondata import shorten
from agenteval.trace.secrets import Secrets
from agenteval.wire.base import BadReply, Rejected, Reply, Wire, split_events

_FAILURES_BEFORE_GIVING_UP = 20
_SPENT_QUOTA = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "credit balance is too low",
    "PerDayPerProject",  # Gemini names a wait of seconds even then
)
_MODEL = re.compile(rb'"model": ?"([^"]*)"')
Paces = dict[tuple[object, ...], Pace]  # by host, key and model, which is how providers count


@dataclass(frozen=True)
class Outgoing:
    network: Network
    method: str
    path: str  # with its query
    headers: Mapping[str, str]
    body: bytes
    wire: Wire | None = None
    output_limit: int | None = None


@dataclass(frozen=True)
class Answer:
    status: int
    content_type: str
    content: bytes
    seconds: float
    reply: Reply | None = None  # None where the request was rejected, or its format is unknown
    rejection: str = ""  # where a 200 held one
    headers: Mapping[str, str] = field(default_factory=dict)  # only of an outside host

    @property
    def streamed(self) -> bool:
        return self.content_type.startswith("text/event-stream")

    @property
    def complaint(self) -> str:
        return self.rejection or self.content.decode(errors="replace")


@dataclass
class Listener:
    """The agent's end of a call."""

    on_event: Callable[[bytes], Awaitable[None]]
    hung_up: Callable[[], bool] = lambda: False
    received_any: bool = False
    kept_waiting: bool = False  # by our queue or backoff

    @property
    def gave_up(self) -> bool:
        return self.hung_up() and not self.received_any


class _TryAgain(Exception):
    def __init__(self, cause: str, wait: float | None = None) -> None:
        super().__init__(cause)
        self.wait = wait


class _SlowDown(_TryAgain):
    """A rate limit. The provider did no work, and is in good health."""


@dataclass
class Upstream:
    base_url: str
    endpoint: Endpoint
    key_variable: str
    budget: Budget
    secrets: Secrets
    paces: Paces = field(default_factory=dict)
    _open_calls: dict[Clock, list[Listener]] = field(default_factory=dict)
    _stopped: str | None = None
    _failures_in_a_row: int = 0
    _quiet_until: float = 0
    _slots: asyncio.Semaphore = field(init=False)

    def __post_init__(self) -> None:
        self._slots = asyncio.Semaphore(self.endpoint.concurrency or 10_000)
        self._host = urlsplit(self.base_url).netloc.rpartition("@")[2]

    async def send(self, request: Outgoing, clock: Clock, listener: Listener) -> Answer:
        """Raises Outage."""
        others = self._open_calls.setdefault(clock, [])
        if any(other.gave_up and other.kept_waiting for other in others):
            # An SDK's own retry would only spend a turn. The first call's reply is kept for the trial's next attempt.
            raise GaveUpWaiting
        others.append(listener)
        try:
            return await self._with_retries(request, clock, listener)
        finally:
            others.remove(listener)
            if not others:
                del self._open_calls[clock]

    async def _with_retries(self, request: Outgoing, clock: Clock, listener: Listener) -> Answer:
        retry = self.endpoint.retry
        for attempt in range(1, retry.max_attempts + 1):
            try:
                answer = await self._paced(request, clock, listener)
            except _TryAgain as error:
                cause = f"{self._host}: {self._quote(str(error))}"
                if listener.received_any:  # the agent has half a reply, so only the whole trial can be tried again
                    raise Outage(cause, worth_rerun=True) from None
                listener.kept_waiting = True
                self._require_bearable(error)
                self._quiet_until = max(self._quiet_until, time.monotonic() + (error.wait or 0))
                if attempt < retry.max_attempts and error.wait is None:
                    with clock.paused():
                        await asyncio.sleep(min(60, retry.backoff_base * 2 ** (attempt - 1)) * random.uniform(0.5, 1))
            else:
                self._failures_in_a_row = 0
                return answer
        self._failures_in_a_row += 1
        cause += f" (tried {retry.max_attempts}×)"
        raise self.stop(cause) if self._failures_in_a_row >= _FAILURES_BEFORE_GIVING_UP else Outage(cause)

    async def _paced(self, request: Outgoing, clock: Clock, listener: Listener) -> Answer:
        """One attempt, however often the provider says to slow down."""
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
                except _SlowDown as error:
                    self._slow_down(request, round, error)
                    if listener.received_any:
                        raise
                    listener.kept_waiting = True
                else:
                    if pace := self._pace(request):
                        pace.answered()
                    return answer

    def _account(self, request: Outgoing) -> tuple[object, ...]:
        keys = (request.headers.get(name, "") for name in KEY_HEADERS)
        key = next(filter(None, keys), "").removeprefix("Bearer ").partition("/")[0]  # a signature follows the key's id
        model = _MODEL.search(request.body)
        return self._host, key, model[1] if model else request.path

    def _pace(self, request: Outgoing) -> Pace | None:
        return self.paces.get(self._account(request)) if self.paces else None

    def _slow_down(self, request: Outgoing, round: int, error: _SlowDown) -> None:
        self._require_bearable(error)
        pace = self.paces.setdefault(self._account(request), Pace(self._host))
        if not pace.refused(round, error.wait, self.endpoint.retry):
            cause = f"{self._host} refuses every call, however long we wait: {self._quote(str(error))}"
            raise self.stop(f"{cause}. Check the account's limits and run again.") from None

    def _require_bearable(self, error: _TryAgain) -> None:
        if (error.wait or 0) > LONGEST_WAIT:
            cause = f"{self._host}: {self._quote(str(error))}"
            raise self.stop(f"{cause}. It asks for a wait of {error.wait:.0f} s; run again then.") from None

    def _require_running(self) -> None:
        if self._stopped:
            raise Outage(self._stopped)

    def stop(self, cause: str) -> Outage:
        self._stopped = self._stopped or cause
        for pace in self.paces.values():
            pace.wake()
        return Outage(self._stopped)

    def _quote(self, text: str) -> str:
        return shorten(" ".join(self.secrets.conceal(text).split()), 400)

    async def _attempt(self, request: Outgoing, clock: Clock, listener: Listener, queued: float) -> Answer:
        price = self.endpoint.price
        async with AsyncExitStack() as stack:
            with clock.paused():
                while not self._stopped and (wait := self._quiet_until - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                self._require_running()
                admitted = self.budget.call(price, len(request.body), request.output_limit)
                bound = await stack.enter_async_context(admitted)
            began = time.monotonic()
            listener.kept_waiting |= began - queued > NOTICEABLE_WAIT
            try:
                with clock.upstream_call():
                    answer = await self._exchange(request, listener, began)
            except (Unreachable, TimeoutError, BadReply, _TryAgain) as error:
                clock.add(began - time.monotonic())
                if isinstance(error, _SlowDown):
                    self.budget.refund_call()
                raise error if isinstance(error, _TryAgain) else _TryAgain(str(error) or type(error).__name__) from None
            if answer.status < 300 and request.method == "POST":
                reply = answer.reply or Reply(None)
                priced = request.wire and request.wire.converses  # embeddings come from another model
                self.budget.pay(price if priced else None, bound, reply.input_tokens, reply.output_tokens)
            return answer

    async def _exchange(self, request: Outgoing, listener: Listener, began: float) -> Answer:
        base, _, query = self.base_url.partition("?")
        url = f"{base.rstrip('/')}/{request.path}" + (f"{'&' if '?' in request.path else '?'}{query}" if query else "")
        sending = request.network.request(request.method, url, request.headers, request.body, proxied=True)
        async with sending as response:
            if response.streamed:
                content = await self._relay(response, listener)
            else:
                content = self.secrets.hide_in_bytes(await response.read())
        self._judge_status(response, content.decode(errors="replace") if response.status >= 300 else "")
        answer = Answer(response.status, response.content_type, content, time.monotonic() - began)
        return self._read(request.wire, answer) if request.wire and response.status < 300 else answer

    def _read(self, wire: Wire, answer: Answer) -> Answer:
        try:
            return replace(answer, reply=wire.read(answer.content, answer.streamed))
        except BadReply as error:
            if any(code in str(error) for code in _SPENT_QUOTA):
                raise self.stop(f"{self._host}: the account's quota is spent. Add credit and run again.") from None
            if re.search(r"rate.?limit|\bcode\W+429\b", str(error), re.IGNORECASE):
                raise _SlowDown(str(error), asked_wait({}, str(error))) from None
            if isinstance(error, Rejected):
                return replace(answer, rejection=str(error))
            raise

    async def _relay(self, response: Response, listener: Listener) -> bytes:
        whole, rest = [], b""

        async def pass_on(event: bytes) -> None:
            whole.append(self.secrets.hide_in_bytes(event))
            listener.received_any = True
            await listener.on_event(whole[-1])

        async for chunk in response.chunks:
            events, rest = split_events(rest + chunk)
            for event in events:
                await pass_on(event)
        if rest:
            await pass_on(rest)
        return b"".join(whole)

    def _judge_status(self, response: Response, text: str) -> None:
        status = response.status
        if status in (401, 403):  # the body is left out: providers quote part of the key in it
            raise self.stop(f"{self._host} refused the key (HTTP {status}). Check {self.key_variable}.")
        if status == 402 or (status >= 400 and any(code in text for code in _SPENT_QUOTA)):
            raise self.stop(f"{self._host}: the account's quota is spent (HTTP {status}). Add credit and run again.")
        if 300 <= status < 400 or status == 407:
            raise self.stop(f"{self._host} answered HTTP {status}. Check the base URL and any proxy.")
        if status in (413, 429) and "Request too large for" in text:  # for the account's limit, so no wait helps
            raise Outage(f"{self._host}: HTTP {status} {self._quote(text)}")
        if status in (408, 409, 429) or status >= 500:
            kind = _SlowDown if status == 429 else _TryAgain
            raise kind(f"HTTP {status} {text}", asked_wait(response.headers, text))
