"""Each family of APIs: the variables that lead its SDKs to us, and the address and headers that go on to it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from urllib.parse import quote, unquote

from agenteval.config import Model
from agenteval.trace.secrets import Secrets

NO_KEY = "agenteval-no-key"  # SDKs refuse to start without a key, even where none is needed
_DEPLOYMENT = re.compile(r"deployments/([^/?]+)/")
_NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
}
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
HOOK_HEADER = "x-agenteval-to"  # the endpoint's token and the origin, on a request that the hook has sent here
_NOT_FORWARDED = (
    *("host", "content-length", "connection", "keep-alive", "transfer-encoding", "expect", "upgrade"),
    *("proxy-authorization", "proxy-connection", "content-encoding", HOOK_HEADER),
)


@dataclass(frozen=True)
class Family:
    url_variables: tuple[str, ...]
    default_url: str | None
    key_variable: str
    other_logins: tuple[str, ...] = ()  # an SDK would prefer a stand-in for the key to any of these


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
    env = dict(_NO_TELEMETRY)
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


def stand_in_keys(model: Model, env: Mapping[str, str], *, offline: bool) -> dict[str, str]:
    """Only where no key is needed, since an agent may choose its provider or its login by which keys are set."""
    lacking = {
        name: one for name, one in FAMILIES.items() if not any(map(env.get, (one.key_variable, *one.other_logins)))
    }
    entry_has_the_way = any(part.base_url or part.api_key_env for part in (model, *model.by_model.values()))
    needs_none = entry_has_the_way or (offline and len(lacking) == len(FAMILIES))
    stand_ins = {}
    for name, family in lacking.items():
        has_address = any(map(env.get, family.url_variables))  # such as that of a local server. Azure always has one.
        if (has_address and needs_none) if name == "azure" else (has_address or needs_none):
            stand_ins[family.key_variable] = NO_KEY
    return stand_ins


def provider_url(name: str, model: Model, env: Mapping[str, str]) -> str | None:
    """What a request's path is added to."""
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
    """Node's Azure client prefers OPENAI_BASE_URL to its own variable, and its key must not go to OpenAI."""
    return "azure" if name == "openai" and "azure" in available and "api-version=20" in path else name


@dataclass(frozen=True)
class Target:
    path: str  # from the provider's URL, with the query
    model: str | None = None  # where the agent's path named it, as for Azure's deployments
    model_at: tuple[int, int] | None = None  # where `path` still does

    @classmethod
    def of(cls, family: str, path: str, provider: str) -> "Target":
        """Some of Anthropic's clients add `v1/` themselves and some do not. A dated Azure call can go to any `/v1`."""
        named = _DEPLOYMENT.match(path)
        if family != "openai" and _is_v1(provider):
            if not path.startswith("v1/"):
                path = re.sub(r"api-version=[^&]*&?", "", path[named.end() if named else 0 :]).rstrip("?&")
            path = path.removeprefix("v1/")
        still_named = _DEPLOYMENT.match(path)
        return cls(path, unquote(named[1]) if named else None, still_named.span(1) if still_named else None)

    @property
    def endpoint(self) -> str:
        return re.sub(rf"^(v1/|{_DEPLOYMENT.pattern})", "", self.path).partition("?")[0].strip("/")

    def path_for(self, model: str) -> str:
        if self.model_at is None or model == self.model:
            return self.path
        return self.path[: self.model_at[0]] + quote(model, safe="") + self.path[self.model_at[1] :]


def signed_headers(received: Mapping[str, str]) -> list[str]:
    """Those that Amazon's SigV4 covers, along with the host, the path and the body. Empty if it is not signed."""
    authorization = next((value for name, value in received.items() if name.lower() == "authorization"), "")
    return found[1].split(";") if (found := re.match(r"AWS4-.*SignedHeaders=([\w;-]+)", authorization)) else []


def end_to_end(received: Mapping[str, str]) -> dict[str, str]:
    """Bodies are decompressed on arrival, and each hop asks for its own compression."""
    headers = {name.lower(): value for name, value in received.items() if name.lower() not in _NOT_FORWARDED}
    if "accept-encoding" not in signed_headers(headers):
        headers.pop("accept-encoding", None)
    return headers


def forwarded_headers(received: Mapping[str, str], key: str | None, secrets: Secrets) -> dict[str, str]:
    """`key` replaces the agent's own, which is otherwise added to `secrets`."""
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
