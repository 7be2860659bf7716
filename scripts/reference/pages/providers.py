"""The page of model providers, from the gateway's formats, its causes of errors and its other modules."""

from collections.abc import Iterator

from agenteval.core import prices
from agenteval.gateway import addresses, destinations, model_calls, network, own_calls, redirects, reply_headers
from agenteval.gateway import upstream as retries
from agenteval.gateway.providers import other_endpoints
from agenteval.gateway.providers.embeddings import EmbeddingFormat
from agenteval.gateway.providers.errors import Cause
from agenteval.gateway.providers.registry import APIS
from agenteval.gateway.providers.token_counts import TokenCount
from agenteval.gateway.providers.unread import Unread
from agenteval.worker import responses_api
from scripts.reference.docstrings import docstring, field_docstring
from scripts.reference.markdown import item, table


def blocks() -> Iterator[str]:
    yield from ["# Model providers", docstring(model_calls)]
    yield "## APIs"
    yield "Each client ran against a scripted local server, streamed and not. **No hosted service was called.**"
    formats = dict.fromkeys(type(api.wire) for api in APIS)
    yield "\n".join(
        item(docstring(one)) for one in formats if not issubclass(one, (EmbeddingFormat, TokenCount, Unread))
    )
    unread = dict.fromkeys(api.wire.unread_format for api in APIS if isinstance(api.wire, Unread))
    yield f"Other formats of these are cached, but not read: {', '.join(unread)}."
    yield docstring(other_endpoints)
    yield from ["## How a call reaches the gateway", docstring(destinations), docstring(addresses.sdk_environment)]
    yield from ["## Keys, proxies and headers", docstring(addresses.placeholder_keys)]
    yield from map(docstring, [network, redirects, reply_headers])
    yield from ["## The judge and the built-in agent", docstring(own_calls), _by_name(), docstring(responses_api)]
    yield from ["## Cost", docstring(prices)]
    yield from ["## Retries", docstring(retries)]
    yield "## Errors"
    yield "[errors.py](../../agenteval/gateway/providers/errors.py) has how each provider words each cause."
    causes = ([cause.name.replace("_", " ").capitalize(), field_docstring(Cause, cause.name)] for cause in Cause)
    yield table(["Cause", "Result"], causes)


def _by_name() -> str:
    def either(names: tuple[str, ...]) -> str:
        return " or ".join(f"`{name}`" for name in names)

    rows = [
        [f"`{prefix}`", either(provider.key_variables), either(provider.url_variables)]
        for prefix, provider in own_calls.BY_PREFIX.items()
    ]
    openai = addresses.FAMILIES["openai"]
    rows.append(["Anything else", either((openai.key_variable,)), either(openai.url_variables)])
    return table(["Name starts with", "Key", "Another address"], rows)
