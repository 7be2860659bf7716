"""A diff repeats a request dozens of times, so one that may change something leaves the machine only if the user says
so.

| A request | Result |
|---|---|
| That the task's `http` answers | It gets that answer. |
| To a host under `agent.record` | It is sent once, and then replayed. |
| To `agent.direct`, loopback, a model's provider, or the login of Google, Azure or AWS | It is sent. |
| Of telemetry, such as Sentry's, PostHog's, LangSmith's or Langfuse's | It gets an empty 200. |
| Any other GET | It is sent, and its trial is not cached. |
| Any other POST, PUT, PATCH or DELETE | It gets a 403, and the verdict is `incomplete`. |

This also holds during the import, and for tools, hooks and scorers. With `--offline`, only loopback is reached.
"""

import ipaddress
import re
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from urllib.parse import urlsplit

from agenteval.core.url_patterns import host_of, is_among
from agenteval.gateway.attempt import Route
from agenteval.gateway.budget import Outage

_WRITES = ("POST", "PUT", "PATCH", "DELETE")


def _any_of(*addresses: str) -> re.Pattern[str]:
    """A pattern for the start of `host/path`, which also fits the subdomains of each host."""
    return re.compile(rf"([\w-]+\.)*({'|'.join(addresses)})")


# Where a service does more than collect, such as serve prompts or feature flags, only its collecting paths are here.
_TELEMETRY = _any_of(
    r"posthog\.com/(?!decide|flags|api/)",
    r"ingest(\.\w+)?\.sentry\.io/",
    r"smith\.langchain\.com/(api/v1/)?(runs(?!/query)|otel|feedback)",
    r"langfuse\.com/api/public/(ingestion|otel|scores|media)",
    r"api\.openai\.com/v1/traces/",
    r"telemetry\.(crewai\.com|nextjs\.org|traceloop\.com)[:/]",
    r"(api\.segment\.io|api2?\.amplitude\.com|api\.mixpanel\.com|google-analytics\.com|scarf\.sh)/",
    r"[\w-]*intake[\w.-]*\.datadoghq\.(com|eu)/",
    r"(logfire-\w+\.pydantic\.dev|otlp\.arize\.com|api\.honeycomb\.io|nr-data\.net|trace\.wandb\.ai)[:/]",
    r"(api\.agentops\.ai|in\.applicationinsights\.azure\.com|dc\.services\.visualstudio\.com)/",
    r"(api\.braintrust\.dev/logs|(os-)?api\.agno\.com/(v1/)?telemetry|huggingface\.co/api/telemetry)",
    r"[^/]+(/.*)?/v1/traces$",  # any OpenTelemetry collector
)
_MODELS = _any_of(
    r"api\.(openai\.com|anthropic\.com|mistral\.ai|groq\.com|cohere\.(com|ai)|together\.(xyz|ai)|x\.ai)/",
    r"(api\.(deepseek\.com|fireworks\.ai|voyageai\.com)|openrouter\.ai|router\.huggingface\.co)/",
    r"(generativelanguage|([\w-]+-)?aiplatform)\.googleapis\.com/",
    r"(openai|services\.ai|inference\.ai)\.azure\.com/",
    r"bedrock-runtime[\w.-]*\.amazonaws\.com/",
)
_LOGINS = _any_of(
    r"(oauth2|sts|iamcredentials)\.googleapis\.com/",
    r"(accounts\.google\.com/o|www\.googleapis\.com)/oauth2/",
    r"login\.(microsoftonline\.(com|us)|microsoft\.com|windows\.net)/",
    r"(sts|sts-fips|oidc)(\.[\w-]+)?\.amazonaws\.com/",
    r"(169\.254\.169\.254|\[fd00:ec2::254\])/latest/api/token",
)
# Libraries look here for newer files while they load, and use their own copy if there is no network.
_UPDATE_CHECKS = ("raw.githubusercontent.com", "huggingface.co")


class Ruling(Enum):
    """What becomes of a request."""

    SEND = auto()
    DISCARD = auto()  # it is telemetry, and the agent is told that it arrived
    FAIL = auto()  # it fails as it would with no network, and the trial goes on
    REFUSE = auto()  # it fails, and the trial gets no score


class NotSent(Outage):
    """A request was kept from leaving the machine."""

    def __init__(self, route: Route, method: str | None, host: str, *, offline: bool) -> None:
        if offline:
            super().__init__(f"--offline lets nothing out, so a request to {host} was not sent.")
        else:
            super().__init__(
                f"a {method} to {host} was not sent. {how_to_allow([host], route.recorded_hosts, route.direct_hosts)}"
            )


def how_to_allow(hosts: list[str], recorded_hosts: Sequence[str], direct_hosts: Sequence[str]) -> str:
    """The lines to add to the config, which keep the hosts that it has."""
    recorded, direct = (", ".join([*listed, *hosts]) for listed in (recorded_hosts, direct_hosts))
    return (
        f"If it only reads, as a search does, put `record: [{recorded}]` under `agent`. If it changes something, "
        f"answer it under the task's `http`, or put `direct: [{direct}]` under `agent` to send it in every trial."
    )


def is_loopback(origin: str) -> bool:
    name = urlsplit(origin).hostname or "localhost"
    with suppress(ValueError):
        address = ipaddress.ip_address(name.removeprefix("::ffff:"))
        return address.is_loopback or address.is_unspecified
    return name == "localhost" or name.endswith(".localhost")


def is_a_provider(origin: str) -> bool:
    """Whether this is the host of a well-known provider, which serves nothing but its models' APIs."""
    return bool(_MODELS.match(f"{host_of(origin)}/"))


def is_for_the_model(route: Route, origin: str, path: str) -> bool:
    """Whether a request goes to a model's provider, or logs in to one."""
    host = host_of(origin)
    configured = (host_of(upstream.base_url) for one in route.all for upstream in one.upstreams.values())
    return bool(_MODELS.match(host + path) or _LOGINS.match(host + path)) or host in configured


def ruling_on(route: Route, method: str | None, origin: str, path: str, *, offline: bool, in_trial: bool) -> Ruling:
    """`method` is None for a connection whose requests cannot be seen."""
    host = host_of(origin)
    if is_loopback(origin):
        return Ruling.SEND
    is_listed = route.is_direct(host) or route.records(host)
    is_telemetry = _TELEMETRY.match(host + (path or "/"))
    if is_telemetry and method in _WRITES and (offline or not is_listed):
        return Ruling.DISCARD
    if offline:
        is_optional = is_telemetry or host + path == "api.smith.langchain.com/info"
        return Ruling.FAIL if is_optional or (not in_trial and is_among(host, _UPDATE_CHECKS)) else Ruling.REFUSE
    if method not in _WRITES or is_listed or is_for_the_model(route, origin, path):
        return Ruling.SEND
    return Ruling.REFUSE
