"""The gateway for the model calls of `agent.setup`, such as those that embed documents for an index.

`setup` may run while the command's event loop is stopped or waits for it, so this gateway has a thread of its own.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

from agenteval.core.cache import Cache
from agenteval.core.jsondata import digest
from agenteval.gateway.addresses import FAMILIES, placeholder_keys, provider_url
from agenteval.gateway.budget import Outage
from agenteval.gateway.network import DirectNetwork
from agenteval.gateway.server import Gateway
from agenteval.gateway.startup import Startup
from agenteval.suite.config.models import Model
from agenteval.versions.version import hook_variables

T = TypeVar("T")


class SetupGateway:
    """Serves one version's `setup`, and any service that it leaves running. It starts when it is first needed."""

    def __init__(self, make_gateway: Callable[[], tuple[Gateway, Cache]], model: Model) -> None:
        self.model = model  # the entry that says where embeddings go
        self._make_gateway = make_gateway
        self._thread: threading.Thread | None = None

    def addresses(self, env: Mapping[str, str]) -> str:
        """A digest of where embeddings go. An index from one provider is of no use with another's vectors."""
        entries = [self.model, *map(self.model.for_model, self.model.by_model)]
        return digest([provider_url(family, entry, env) for entry in entries for family in FAMILIES])

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def begin(self, env: Mapping[str, str]) -> dict[str, str]:
        """The variables that lead a run of `setup` here."""
        if self._thread is None:
            self._gateway, self._cache = self._make_gateway()
            self._network = DirectNetwork()
            self._loop = asyncio.new_event_loop()
            self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
            self._thread.start()
        gateway = self._gateway
        # The entry's model and settings are for the agent's conversations, and not for those of `setup`.
        routes = gateway.route(self.model, env), gateway.route(Model(), env)
        self._startup = Startup(routes[0], self._network, chat_route=routes[1], sample=("agent.setup", ""))
        self._endpoint = self._call(gateway.open_endpoint(startup=self._startup))
        keys = placeholder_keys(self.model, env, offline=gateway.calls.policy.offline)
        return self._endpoint.environment(env) | keys | hook_variables(env)

    def end(self, *, timed_out: bool) -> Outage | None:
        """The outage that this run met, if any."""
        startup = self._startup
        startup.sample = None  # a service's later calls are part of trials, whose samples must stay independent
        self._gateway.require_no_fault()
        if timed_out and (startup.in_flight or startup.waited_for_embeddings):
            cause = "it was still waiting for its model at agent.setup_timeout. What is embedded is kept, so run again."
            return startup.outage or Outage(cause)
        return startup.outage

    def close(self) -> None:
        async def close() -> None:
            await self._gateway.close()
            await self._network.close()
            self._cache.flush()
            self._cache.close()

        if self._thread:
            self._call(close())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._thread = None
