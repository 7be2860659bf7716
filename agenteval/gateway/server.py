"""The gateway that agents call. Each worker has an endpoint, an unguessable path that ties its calls to its trial."""

import asyncio
import secrets as randomness
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agenteval.core.trace.secrets import Secrets
from agenteval.gateway.addresses import FAMILIES, provider_url, sdk_environment
from agenteval.gateway.attempt import Attempt, GuardedEndpoint, Route
from agenteval.gateway.budget import Budget
from agenteval.gateway.call_cache import CallCache
from agenteval.gateway.network import own_settings
from agenteval.gateway.own_calls import at_its_provider
from agenteval.gateway.startup import Startup
from agenteval.gateway.upstream import Paces, Upstream
from agenteval.suite.config.agent import AgentConfig
from agenteval.suite.config.models import Model

if TYPE_CHECKING:
    from agenteval.gateway.listening import HttpServer

_SHARED_SETTINGS = {"model", "api_key_env", "concurrency", "retry", "price"}


@dataclass(frozen=True)
class WorkerEndpoint:
    """One worker's own URL at the gateway."""

    token: str
    url: str

    def base_url(self, family: str) -> str:
        return f"{self.url}/{family}/v1"

    @property
    def tools_url(self) -> str:
        return f"{self.url}/tools"

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The variables that lead the worker's SDKs, tools and request hook to this endpoint."""
        direct = ",".join(filter(None, [inherited.get("NO_PROXY") or inherited.get("no_proxy"), "127.0.0.1"]))
        env = {"NO_PROXY": direct, "no_proxy": direct, "AGENTEVAL_TOOLS_URL": self.tools_url}
        env["AGENTEVAL_MCP_URL"] = f"{self.url}/mcp"
        env["AGENTEVAL_GATEWAY"] = self.url  # for the request hook
        return env | sdk_environment(self.url, inherited)


class Gateway:
    """Starts the HTTP server on first use, makes routes, and knows which attempt each endpoint serves."""

    def __init__(self, calls: CallCache, budget: Budget, secrets: Secrets, project: Path) -> None:
        self._project = project
        self.calls = calls
        self._budget = budget
        self._secrets = secrets
        self._attempts: dict[str, Attempt] = {}
        self._guarded: dict[str, GuardedEndpoint] = {}
        self._startups: dict[str, Startup] = {}
        self._upstreams: dict[tuple[str | None, ...], Upstream] = {}
        self._paces: Paces = {}
        self._starting = asyncio.Lock()
        self._server: HttpServer | None = None

    def route(
        self, model: Model, env: Mapping[str, str], agent: AgentConfig | None = None, *, own: bool = False
    ) -> Route:
        """The route for a `models` entry. In agenteval's `own` calls, the model's name may pick the provider."""
        settings = own_settings(env, self._project)

        in_env = [value for name, value in env.items() if value and name.upper().endswith(("KEY", "TOKEN"))]

        def route_of(entry: Model, asked: str | None) -> Route:
            resolved = at_its_provider(entry, entry.model or asked or "", env) if own else entry
            key = env.get(resolved.api_key_env or "", "").strip() or None
            self._secrets.add(key or "")
            upstreams = {}
            for name, family in FAMILIES.items():
                if url := provider_url(name, resolved, env):
                    upstreams[name] = self._upstream(resolved, key, resolved.api_key_env or family.key_variable, url)
                    if resolved.api_key_env and not key:
                        upstreams[name].stop(
                            f"{resolved.api_key_env} is not set. Export it, or put it in agent.env_file."
                        )
            at_origin = partial(self._upstream, resolved, key, "the key that the agent sends it")
            recorded, direct = (agent.record, agent.direct) if agent else ([], [])
            return Route(
                entry, upstreams, key, at_origin, recorded, direct, network_settings=settings, environment_keys=in_env
            )

        by_model = {asked: route_of(model.for_model(asked), asked) for asked in model.by_model}
        return replace(route_of(model, None), by_model=by_model)

    def _upstream(self, model: Model, key: str | None, key_variable: str, url: str) -> Upstream:
        # Sides that use the same entry share its limit on concurrency, and its backoff.
        settings = model.model_dump_json(include=_SHARED_SETTINGS)
        identity = (url, key, settings)
        if identity not in self._upstreams:
            self._upstreams[identity] = Upstream(url, model, key_variable, self._budget, self._secrets, self._paces)
        return self._upstreams[identity]

    @property
    def url(self) -> str | None:
        """The server's URL. It is None until the first endpoint is opened."""
        return self._server.url if self._server else None

    async def open_endpoint(
        self, relay_url: str | None = None, guarded_by: Route | None = None, startup: Startup | None = None
    ) -> WorkerEndpoint:
        """A new endpoint. `guarded_by` says which hosts its worker may write to. Without it, any is allowed.

        With `startup`, it also serves the model calls that this allows while no trial is running.
        """
        async with self._starting:
            if self._server is None:
                from agenteval.gateway.listening import HttpServer

                server = HttpServer(self._attempts, self._guarded, self._startups, self.calls, self._secrets)
                await server.start()
                self._server = server
        token = randomness.token_urlsafe(18)
        if guarded_by:
            self._guarded[token] = GuardedEndpoint(guarded_by)
        if startup:
            self._startups[token] = startup
        return WorkerEndpoint(token, f"{relay_url or self.url}/{token}")

    def require_nothing_refused(self, endpoint: WorkerEndpoint) -> None:
        """Raises Outage if a request was refused while the worker started, so that its crash is not the agent's."""
        if refusal := self._guarded[endpoint.token].refusal:
            raise refusal

    @contextmanager
    def connected(self, endpoint: WorkerEndpoint, attempt: Attempt) -> Iterator[None]:
        """Counts the endpoint's calls towards this attempt."""
        self._attempts[endpoint.token] = attempt
        if guarded := self._guarded.get(endpoint.token):
            attempt.outage = attempt.outage or guarded.refusal
        if startup := self._startups.get(endpoint.token):
            attempt.outage = attempt.outage or startup.outage
        try:
            yield
        finally:
            del self._attempts[endpoint.token]
            for task in attempt.in_flight:
                task.cancel()
            self.require_no_fault()

    def require_no_fault(self) -> None:
        """A bug in the gateway, or a full disk, must not be scored as the agent's crash."""
        if self._server and self._server.fault:
            raise self._server.fault

    async def close(self) -> None:
        await self.calls.embeddings.close()
        if self._server:
            await self._server.close()
