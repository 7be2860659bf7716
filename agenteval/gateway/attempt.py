"""An attempt at a trial: where its calls go, and what the gateway learns from them."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agenteval.core.jsondata import digest
from agenteval.core.observations import Observations
from agenteval.core.url_patterns import is_among
from agenteval.gateway.background import StartedReplies
from agenteval.gateway.budget import Clock, Outage, TrialMeter
from agenteval.gateway.network import Network
from agenteval.gateway.recorder import Recorder
from agenteval.gateway.requests import ModelRequest
from agenteval.gateway.timeline import Timeline
from agenteval.gateway.upstream import Upstream
from agenteval.suite.config.models import Model
from agenteval.suite.library.task import HttpReply


@dataclass(frozen=True)
class Slowness:
    """How long a reply takes. A client's timeout may apply to the whole, or to each wait within a stream."""

    seconds: float = 0
    silence: float = 0  # the longest wait for an event of a stream


@dataclass(frozen=True)
class Hold:
    """How slow a live call is at least, so that the agent meets a slow reply whatever the provider's luck."""

    first_try: Slowness
    retries: Slowness


@dataclass(frozen=True)
class Route:
    """Where the model calls and external HTTP requests of one version of the agent go."""

    model: Model
    upstreams: dict[str, Upstream]  # by the API family in the worker's URL
    key: str | None  # replaces the agent's own API key
    upstream_at: Callable[[str], Upstream]  # for an origin that the agent's code names
    recorded_hosts: Sequence[str] = ()
    direct_hosts: Sequence[str] = ()
    replay_only: bool = False  # a call that is not in the cache is rejected
    network_settings: Mapping[str, str] = field(default_factory=dict)  # the agent's own proxy and certificates
    environment_keys: Sequence[str] = ()  # the API keys and tokens among the agent's variables
    # For some trials, by task id and trial key: the model calls whose replies are held back, by their position.
    holds: dict[tuple[str, str] | None, Mapping[int, Hold]] = field(default_factory=dict)
    by_model: Mapping[str, "Route"] = field(default_factory=dict)  # for the models under the entry's `for`
    unsent_writes: set[str] = field(default_factory=set)  # the unlisted hosts that its agent tried to write to

    def for_model(self, asked: object) -> "Route":
        """The route for calls that ask for this model."""
        return self.by_model.get(asked, self) if isinstance(asked, str) else self

    @property
    def all(self) -> list["Route"]:
        return [self, *self.by_model.values()]

    def is_direct(self, host: str) -> bool:
        """Whether `agent.direct` lets requests to this host bypass the gateway."""
        return is_among(host, self.direct_hosts)

    def records(self, host: str) -> bool:
        """Whether `agent.record` has requests to this host cached."""
        return is_among(host, self.recorded_hosts) and not self.is_direct(host)


@dataclass
class GuardedEndpoint:
    """What the gateway knows about a worker at all times, also while it starts and no trial is running."""

    route: Route
    refusal: Outage | None = None  # of a request outside any trial. The worker's later trials all lack its effect.


@dataclass
class HostWrites:
    """An attempt's requests to one host that may change its state, by their digests."""

    begun: Counter[str] = field(default_factory=Counter)
    done: Counter[str] = field(default_factory=Counter)


@dataclass
class ExternalRequests:
    """What the gateway remembers about an attempt's external HTTP requests."""

    keys: list[str] = field(default_factory=list)  # their cache keys
    failures: dict[str, Outage] = field(default_factory=dict)  # by request, until a later try gets through
    writes: dict[str, HostWrites] = field(default_factory=lambda: defaultdict(HostWrites))  # by host
    without_cookies: set[str] = field(default_factory=set)  # hosts whose replies were replayed without their cookies
    other_hosts: set[str] = field(default_factory=set)  # hosts that are neither recorded nor answered by the task

    @property
    def failure(self) -> Outage | None:
        return next(iter(self.failures.values()), None)


@dataclass(kw_only=True)
class Attempt:
    """What the gateway knows and learns about one attempt at a trial."""

    route: Route
    network: Network
    clock: Clock
    recorder: Recorder
    sample: tuple[str, str] | None  # task id and trial key; None turns the cache off
    meter: TrialMeter = field(default_factory=TrialMeter)
    tool_schemas: list[dict[str, Any]] = field(default_factory=list)
    call_tool: Callable[[str, bytes], Awaitable[Any]] | None = None
    http: Sequence[HttpReply] = ()
    is_the_agents: bool = True  # false for a judge, a scorer or a hook, whose external requests bypass the gateway
    tool_of: "Attempt | None" = None  # set while support code runs as a tool; that attempt owns its external requests

    observations: Observations = field(default_factory=Observations)
    outage: Outage | None = None
    repeatable: bool = True  # false once something happened that may not happen again, such as a rejected call
    occurrences: Counter[str] = field(default_factory=Counter)  # how often each request was made, by its digest
    requests: list[ModelRequest] = field(default_factory=list)
    call_keys: list[str] = field(default_factory=list)
    slow_calls: list[str] = field(default_factory=list)  # the cache keys of calls that took most of the time limit
    replayed_ids: dict[str, str] = field(default_factory=dict)  # a replayed reply's cache key, by each of its ids
    replayed_files: set[str] = field(default_factory=set)  # those of the ids that are a container's or a file's
    started: StartedReplies = field(default_factory=StartedReplies)
    oldest_call: float = math.inf  # when the oldest of its replies was stored, which is the same for its replays
    timeline: Timeline = field(default_factory=Timeline)
    in_flight: set[asyncio.Task[Any]] = field(default_factory=set)
    settling: bool = False  # the agent's turn is over, and its open calls are being waited for
    waited_for_embeddings: bool = False  # it got vectors that were not in the cache
    embedding_seconds: float = 0  # that its own live embedding calls took, which are not on its clock
    listed_tools: bool = False  # the agent asked for the task's tools over MCP
    external: ExternalRequests = field(default_factory=ExternalRequests)

    @property
    def calls_digest(self) -> str:
        """A digest of the cache keys of all its calls. It is empty if no model was called."""
        return digest(sorted([*self.call_keys, *self.external.keys])) if self.call_keys else ""

    async def serve_tool(self, name: str, arguments: bytes) -> Any:
        assert self.call_tool
        with self.timeline.call():
            result = await self.call_tool(name, arguments)
        self.timeline.tool_answered()
        return result

    async def settle(self) -> None:
        """Wait for calls that the agent did not wait for, such as the last bytes of a stream."""
        self.settling = True
        while self.in_flight:
            await asyncio.wait(self.in_flight)
        self.settling = False
