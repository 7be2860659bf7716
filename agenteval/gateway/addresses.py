"""For each family of model APIs, the variables that point its SDKs at the gateway, and the URL and headers with which
the gateway forwards a call.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import quote, unquote

from agenteval.core.trace.secrets import Secrets
from agenteval.suite.config.models import Model

NO_KEY = "agenteval-no-key"  # SDKs refuse to start without a key, even where none is needed
_DEPLOYMENT = re.compile(r"deployments/([^/?]+)/")
_NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
}
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
HOOK_HEADER = "x-agenteval-to"  # the endpoint's token and the origin, on a request that the request hook redirected
_NOT_FORWARDED = (
    *("host", "content-length", "connection", "keep-alive", "transfer-encoding", "expect", "upgrade"),
    *("proxy-authorization", "proxy-connection", "content-encoding", HOOK_HEADER),
)


@dataclass(frozen=True)
class Family:
    """The environment variables that the SDKs of one provider read."""

    url_variables: tuple[str, ...]
    default_url: str | None
    key_variable: str
    other_logins: tuple[str, ...] = ()  # an SDK would prefer a placeholder key to any of these


FAMILIES = {
    "openai": Family(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": Family(
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"),
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_FEDERATION_RULE_ID", "ANTHROPIC_PROFILE"),
    ),
    "azure": Family(("AZURE_OPENAI_ENDPOINT",), None, "AZURE_OPENAI_API_KEY", ("AZURE_OPENAI_AD_TOKEN",)),
}
URL_VARIABLES = tuple(name for family in FAMILIES.values() for name in family.url_variables)


def _is_v1(url: str) -> bool:
    return url.partition("?")[0].rstrip("/").endswith("/v1")


def sdk_environment(endpoint_url: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """Variables send an agent's model calls to the gateway, and turn off the telemetry of openai-agents, CrewAI,
    LangSmith and Logfire. LiteLLM uses its bundled list of models unless `LITELLM_LOCAL_MODEL_COST_MAP=False`, and
    keeps exchanged tokens in memory unless `LITELLM_TOKEN_EXCHANGE_CACHE_DIR` is set.

    For Azure, set `AZURE_OPENAI_ENDPOINT`; the deployment is the model. Node's `AzureOpenAI` refuses an `endpoint`
    argument while `OPENAI_BASE_URL` is set, so leave the argument out.
    """
    env = dict(_NO_TELEMETRY)
    # Otherwise LiteLLM downloads its list of models at each import, and no such trial could be cached.
    env["LITELLM_LOCAL_MODEL_COST_MAP"] = inherited.get("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    # Otherwise its import notes the temporary folder, for a store of tokens, and each worker must import it anew.
    env["LITELLM_TOKEN_EXCHANGE_CACHE_DIR"] = inherited.get("LITELLM_TOKEN_EXCHANGE_CACHE_DIR", "")
    for name in ("openai", "anthropic"):
        env |= dict.fromkeys(FAMILIES[name].url_variables, f"{endpoint_url}/{name}/v1")
    # Only where it is set already, since some libraries take it as the sign to use Azure.
    if endpoint := inherited.get("AZURE_OPENAI_ENDPOINT"):
        env["AZURE_OPENAI_ENDPOINT"] = (
            f"{endpoint_url}/azure/openai/v1" if _is_v1(endpoint) else f"{endpoint_url}/azure"
        )
        if not inherited.get("OPENAI_API_BASE"):  # LangChain's Azure client refuses to have both
            del env["OPENAI_API_BASE"]
    return env


def placeholder_keys(model: Model, env: Mapping[str, str], *, offline: bool) -> dict[str, str]:
    """The agent logs in as it does alone, and may choose its provider by which keys are set. Since SDKs refuse to start
    without a key, it gets a placeholder, but only where none is needed: the entry has a `base_url` or an `api_key_env`,
    that provider's address variable is set, or `--offline` is given with no key at all. The placeholder is never sent
    on.
    """
    without_login = {}
    for name, family in FAMILIES.items():
        if not any(env.get(variable) for variable in (family.key_variable, *family.other_logins)):
            without_login[name] = family
    set_in_config = any(part.base_url or part.api_key_env for part in (model, *model.by_model.values()))
    needs_no_key = set_in_config or (offline and len(without_login) == len(FAMILIES))
    placeholders = {}
    for name, family in without_login.items():
        # An address without a key suggests a local server, except with Azure, which always has an address.
        has_address = any(env.get(variable) for variable in family.url_variables)
        if (has_address and needs_no_key) if name == "azure" else (has_address or needs_no_key):
            placeholders[family.key_variable] = NO_KEY
    return placeholders


def provider_url(name: str, model: Model, env: Mapping[str, str]) -> str | None:
    """The provider's base URL, to which a request's path is added."""
    family = FAMILIES[name]
    given = next(filter(None, map(env.get, family.url_variables)), family.default_url)
    url = given and (model.base_url or given)
    if not url or name == "openai" or _is_v1(url):
        return url
    base, mark, query = url.partition("?")
    if name == "azure":
        return re.sub(r"(?<!/)(/openai(/.*)?|/*)$", "", base, count=1) + "/openai"
    return f"{base.rstrip('/')}/v1{mark}{query}"


def family_meant(name: str, path: str, available: Collection[str]) -> str:
    """The family that a call is really for.

    Node's Azure client prefers OPENAI_BASE_URL to its own variable, and its key must not go to OpenAI.
    """
    return "azure" if name == "openai" and "azure" in available and "api-version=20" in path else name


@dataclass(frozen=True)
class Target:
    """The path at the provider that a call is forwarded to."""

    path: str  # relative to the provider's URL, with the query
    model: str | None = None  # set if the agent's path named the model, as it does for an Azure deployment
    model_at: tuple[int, int] | None = None  # the span of `path` that names the model, if one does

    @classmethod
    def of(cls, family: str, path: str, provider: str) -> "Target":
        """Adapts the agent's path to the provider's URL.

        Some of Anthropic's clients add `v1/` themselves and some do not. An Azure call that has a deployment and an
        `api-version` is rewritten for a provider whose URL ends in `/v1`.
        """
        named = _DEPLOYMENT.match(path)
        if family != "openai" and _is_v1(provider):
            if not path.startswith("v1/"):
                path = re.sub(r"api-version=[^&]*&?", "", path[named.end() if named else 0 :]).rstrip("?&")
            path = path.removeprefix("v1/")
        still_named = _DEPLOYMENT.match(path)
        return cls(path, unquote(named[1]) if named else None, still_named.span(1) if still_named else None)

    @property
    def endpoint(self) -> str:
        """The path without its version, deployment and query, such as `chat/completions`."""
        return re.sub(rf"^(v1/|{_DEPLOYMENT.pattern})", "", self.path).partition("?")[0].strip("/")

    def path_for(self, model: str) -> str:
        """The path, with this model in place of the one that it names."""
        if self.model_at is None or model == self.model:
            return self.path
        return self.path[: self.model_at[0]] + quote(model, safe="") + self.path[self.model_at[1] :]


def signed_headers(received: Mapping[str, str]) -> list[str]:
    """The names of the headers that Amazon's SigV4 signature covers. It is empty for an unsigned request."""
    authorization = next((value for name, value in received.items() if name.lower() == "authorization"), "")
    found = re.match(r"AWS4-.*SignedHeaders=([\w;-]+)", authorization)
    return found[1].split(";") if found else []


def end_to_end(received: Mapping[str, str]) -> dict[str, str]:
    """The headers that a proxy passes on.

    Those about compression are dropped, since bodies are decompressed on arrival and each hop asks for its own.
    """
    headers = {name.lower(): value for name, value in received.items() if name.lower() not in _NOT_FORWARDED}
    if "accept-encoding" not in signed_headers(headers):
        headers.pop("accept-encoding", None)
    return headers


def forwarded_headers(received: Mapping[str, str], key: str | None, secrets: Secrets) -> dict[str, str]:
    """The headers for the provider. `key` replaces the agent's own key, which is otherwise added to `secrets`."""
    headers = end_to_end(received)
    if signed_headers(headers) and not key:
        secrets.add(headers.get("x-amz-security-token", ""))
        return headers
    used = [name for name in KEY_HEADERS if name in headers]
    if key:
        names = used or ["authorization"]
        return headers | {name: f"Bearer {key}" if name == "authorization" else key for name in names}
    for name in used:
        if NO_KEY in headers[name]:
            del headers[name]
        else:
            secrets.add(headers[name].removeprefix("Bearer "))
    return headers
