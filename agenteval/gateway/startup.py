"""The calls that are served while no trial is running: those of an agent that is starting, and of `agent.setup`."""

import asyncio
import math
from dataclasses import dataclass, field
from typing import Any

from agenteval.core.trace.secrets import Secrets
from agenteval.gateway.attempt import Attempt, Route
from agenteval.gateway.budget import Clock, Outage
from agenteval.gateway.network import Network
from agenteval.gateway.recorder import Recorder


@dataclass
class Startup:
    """Where an endpoint's calls go outside a trial, and what became of them. They are in no trace."""

    route: Route  # for embeddings
    network: Network
    chat_route: Route | None = None  # for any other model call. Without it, those are not served.
    sample: tuple[str, str] | None = None  # under which those are cached

    outage: Outage | None = None  # even if the program went on, what it built may lack something
    waited_for_embeddings: bool = False
    in_flight: set[asyncio.Task[Any]] = field(default_factory=set)

    def attempt(self, route: Route) -> Attempt:
        """A stand-in for a trial, for one call."""
        return Attempt(
            route=route,
            network=self.network,
            clock=Clock(math.inf),
            recorder=Recorder("", "", Secrets()),
            sample=self.sample,
            is_the_agents=False,
        )

    def learn_from(self, attempt: Attempt) -> None:
        self.outage = self.outage or attempt.outage
        self.waited_for_embeddings |= attempt.waited_for_embeddings

    async def settle(self) -> None:
        """Waits for the calls that are still open."""
        while self.in_flight:
            await asyncio.wait(self.in_flight)
