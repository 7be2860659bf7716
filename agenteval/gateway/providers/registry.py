"""Which requests are model calls, and in which format. A new format is a module in this package, named in its row.

The request hook has no list of its own: it asks the gateway about each request, and the gateway looks here.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass

from agenteval.gateway.providers.base import ApiFormat
from agenteval.gateway.providers.bedrock import ClaudeOnBedrock, Converse
from agenteval.gateway.providers.chat import ChatCompletions
from agenteval.gateway.providers.embeddings import (
    CohereEmbeddings,
    EmbeddingFormat,
    Embeddings,
    GeminiEmbeddings,
    OllamaEmbeddings,
    VertexEmbeddings,
)
from agenteval.gateway.providers.gemini import Gemini
from agenteval.gateway.providers.interactions import Interactions
from agenteval.gateway.providers.messages import Messages
from agenteval.gateway.providers.ollama import Ollama
from agenteval.gateway.providers.responses import Responses
from agenteval.gateway.providers.token_counts import TokenCount
from agenteval.gateway.providers.unread import Unread


@dataclass(frozen=True)
class ModelApi:
    """How to recognise the requests of one model API, and the format that reads them."""

    wire: ApiFormat
    path: str  # a pattern for the end of the path. Its group `model`, if that matches, names the model.
    fields: tuple[str, ...]  # of the JSON body. They tell a model call from another service's use of the same path.
    host: str = ""  # a pattern for the host, where the path and the body are ambiguous

    def model_in(self, path: str) -> tuple[int, int] | None:
        """The span of the path that names the model, if one does."""
        found = re.search(f"{self.path}$", path)
        return found.span("model") if found and found.groupdict().get("model") else None


_MODEL = r"(?P<model>[^/]+)"
_DEPLOYMENT = rf"/deployments/{_MODEL}"
_BEDROCK_INVOKE = rf"/model/{_MODEL}/invoke(-with-response-stream)?"

# The first row that fits is taken.
APIS = (
    ModelApi(ChatCompletions(), rf"({_DEPLOYMENT})?/chat/completions", ("messages",)),
    ModelApi(Responses(), "/responses", ("model", "input")),
    ModelApi(Messages(), "/messages", ("model", "messages")),
    ModelApi(Embeddings(), "/embeddings", ("model", "input")),
    ModelApi(Embeddings(), f"{_DEPLOYMENT}/embeddings", ("input",)),
    ModelApi(TokenCount(), "/(messages/count_tokens|responses/input_tokens|count-tokens:rawPredict)", ("model",)),
    ModelApi(TokenCount(), rf"/models/{_MODEL}:countTokens", ()),
    ModelApi(TokenCount(), rf"/model/{_MODEL}/count-tokens", ("input",)),
    ModelApi(Unread("OpenAI Completions"), "/v1/completions", ("model", "prompt")),
    ModelApi(Gemini(), rf"/{_MODEL}:(streamG|g)enerateContent", ("contents",)),
    ModelApi(Interactions(), "/interactions", ("model", "input")),
    ModelApi(Interactions(), "/interactions", ("model", "continuation_token")),
    ModelApi(Interactions(), r"/v1\w*(/projects/.+)?/interactions", ("agent", "input")),
    ModelApi(GeminiEmbeddings(), rf"/{_MODEL}:(embedContent|batchEmbedContents)", ()),
    ModelApi(VertexEmbeddings(), r"/(?P<model>[^/]*embedding[^/]*):predict", ("instances",)),
    ModelApi(Messages(), rf"/{_MODEL}:(streamR|r)awPredict", ("anthropic_version", "messages")),
    ModelApi(Unread("Vertex"), rf"/{_MODEL}:(streamR|r)awPredict", ("messages",)),
    ModelApi(Converse(), rf"/model/{_MODEL}/converse(-stream)?", ()),
    ModelApi(ClaudeOnBedrock(), _BEDROCK_INVOKE, ("anthropic_version", "messages")),
    ModelApi(CohereEmbeddings(), r"/model/(?P<model>[^/]*cohere\.embed[^/]*)/invoke", (), host="bedrock"),
    ModelApi(EmbeddingFormat(), r"/model/(?P<model>[^/]*embed[^/]*)/invoke", (), host="bedrock"),
    ModelApi(Unread("Bedrock"), _BEDROCK_INVOKE, (), host="bedrock"),
    ModelApi(Ollama(), "/api/chat", ("model", "messages")),
    ModelApi(Ollama(), "/api/generate", ("model", "prompt")),
    ModelApi(OllamaEmbeddings(), "/api/embed", ("model",)),
    ModelApi(EmbeddingFormat(), "/api/embeddings", ("model",)),
    ModelApi(Unread("Cohere"), "/v2/chat", ("model", "messages")),
    ModelApi(Unread("Cohere"), "/v1/chat", ("message",), host="cohere"),
    ModelApi(CohereEmbeddings(), "/v[12]/embed", ("model",)),
    ModelApi(Unread("Cohere", converses=False), "/v[12]/rerank", ("model",)),
)


def api_of(host: str, path: str, fields: Collection[str]) -> ModelApi | None:
    """The API that a POST to any address calls. `path` has no query, and `fields` are the keys of its JSON body."""
    fitting = (api for api in APIS if re.search(f"{api.path}$", path) and re.search(api.host, host))
    return next((api for api in fitting if all(name in fields for name in api.fields)), None)


def api_at(endpoint: str) -> ModelApi | None:
    """The API of a call that came through a variable such as OPENAI_BASE_URL, and so is known to be for a provider."""
    return next((api for api in APIS if re.fullmatch(api.path, f"/{endpoint}")), None)
