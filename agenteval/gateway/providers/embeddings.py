"""The APIs that embed text. Each format takes a request apart into its texts, and builds a reply from their vectors."""

import base64
import struct
from typing import Any

from agenteval.core.jsondata import objects_in
from agenteval.core.prices import Tokens
from agenteval.gateway.providers.base import ApiFormat, BadReply, Body, ModelReply, first_count
from agenteval.gateway.providers.usage import read_tokens

# The counts that genai-prices does not read: those of Voyage, Ollama, Titan and Gemini.
_OTHER_COUNTS = ("usage.total_tokens", "prompt_eval_count", "inputTextTokenCount", "usageMetadata.promptTokenCount")


class EmbeddingFormat(ApiFormat):
    """An API that embeds. This class serves those that take one text a request, whose whole reply is then cached.

    A subclass is for an API that takes a batch.
    """

    converses = False
    batch_field = ""  # the request's field that holds the texts
    unkeyed: tuple[str, ...] = ("keep_alive",)  # the request's fields that cannot change a vector
    largest_batch: int | None = None  # that the API's own provider accepts

    def texts(self, body: Body) -> list[Any]:
        """What each vector is asked for. It is empty if the request cannot be taken apart."""
        batch = body.get(self.batch_field)
        return batch if isinstance(batch, list) else []

    def vector_settings(self, body: Body) -> Body:
        """All in the request that can change a vector, besides its text."""
        return {name: value for name, value in body.items() if name not in (self.batch_field, *self.unkeyed)}

    def asking_for(self, body: Body, texts: list[Any]) -> Body:
        """The request, with only these of its texts."""
        return body | {self.batch_field: texts}

    def vectors(self, raw: Body) -> list[Any]:
        """The vectors in a reply, in the order of the texts."""
        return [raw]

    def reply(self, body: Body, vectors: list[Any], tokens: int) -> Body:
        """The reply to a request whose texts have these vectors."""
        return dict(vectors[0])

    def tokens(self, raw: Body) -> Tokens:
        known = read_tokens(raw, "openai", "embeddings") or read_tokens(raw, "cohere", "embeddings")
        return known if known and known.input else Tokens(first_count(raw, *_OTHER_COUNTS), 0)

    def parse(self, raw: Body) -> ModelReply:
        if not all(self.vectors(raw)):
            raise BadReply("the reply holds an empty embedding")
        tokens = self.tokens(raw)
        return ModelReply(raw, tokens=tokens if tokens.input else None)


def _as_batch(given: Any) -> list[Any]:
    """One text is a string, or a list of token ids."""
    if not given:
        return []
    is_batch = isinstance(given, list) and not isinstance(given[0], int)
    return given if is_batch else [given]


class Embeddings(EmbeddingFormat):
    """OpenAI's `/embeddings`, which Azure and many other servers also offer."""

    batch_field = "input"
    unkeyed = ("user", "encoding_format")
    largest_batch = 2048

    def texts(self, body: Body) -> list[Any]:
        # Some servers can give quantised vectors, whose base64 does not hold floats.
        has_floats = body.get("encoding_format") in (None, "float", "base64") and not body.get("output_dtype")
        return _as_batch(body.get("input")) if has_floats else []

    def vectors(self, raw: Body) -> list[Any]:
        return [row["embedding"] for row in sorted(raw["data"], key=lambda row: row.get("index") or 0)]

    def reply(self, body: Body, vectors: list[Any], tokens: int) -> Body:
        encoded = map(_as_base64 if body.get("encoding_format") == "base64" else _as_floats, vectors)
        rows = [{"object": "embedding", "index": index, "embedding": one} for index, one in enumerate(encoded)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": rows, "model": body.get("model"), "usage": usage}


def _as_base64(vector: str | list[float]) -> str:
    return vector if isinstance(vector, str) else base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()


def _as_floats(vector: str | list[float]) -> list[float]:
    if isinstance(vector, list):
        return vector
    packed = base64.b64decode(vector)
    return list(struct.unpack(f"<{len(packed) // 4}f", packed))


class OllamaEmbeddings(EmbeddingFormat):
    """Ollama's `/api/embed`."""

    batch_field = "input"

    def texts(self, body: Body) -> list[Any]:
        return _as_batch(body.get("input"))

    def vectors(self, raw: Body) -> list[Any]:
        return list(raw["embeddings"])

    def reply(self, body: Body, vectors: list[Any], tokens: int) -> Body:
        return {"model": body.get("model"), "embeddings": vectors, "prompt_eval_count": tokens}


class GeminiEmbeddings(EmbeddingFormat):
    """Gemini's `embedContent` and `batchEmbedContents`. The second takes a list of requests to the first."""

    batch_field = "requests"
    largest_batch = 100

    def texts(self, body: Body) -> list[Any]:
        requests = objects_in(body["requests"]) if "requests" in body else [body]
        return [{name: value for name, value in one.items() if name != "model"} for one in requests]

    def vector_settings(self, body: Body) -> Body:
        return {}  # each text has its own, and the path names the model

    def asking_for(self, body: Body, texts: list[Any]) -> Body:
        if "requests" not in body:
            return body
        model = {"model": body["requests"][0]["model"]} if "model" in body["requests"][0] else {}
        return body | {"requests": [model | text for text in texts]}

    def vectors(self, raw: Body) -> list[Any]:
        return list(raw["embeddings"]) if "embeddings" in raw else [raw["embedding"]]

    def reply(self, body: Body, vectors: list[Any], tokens: int) -> Body:
        return {"embeddings": vectors} if "requests" in body else {"embedding": vectors[0]}


class VertexEmbeddings(EmbeddingFormat):
    """Vertex AI's `predict`, on an embedding model."""

    batch_field = "instances"
    largest_batch = 250

    def vectors(self, raw: Body) -> list[Any]:
        return list(raw["predictions"])

    def reply(self, body: Body, vectors: list[Any], tokens: int) -> Body:
        return {"predictions": vectors}

    def tokens(self, raw: Body) -> Tokens:
        return Tokens(sum(first_count(row, "embeddings.statistics.token_count") for row in raw["predictions"]), 0)


class CohereEmbeddings(EmbeddingFormat):
    """Cohere's `/embed`, also on Bedrock. Where a request names types of vector, each text gets one of each."""

    batch_field = "texts"
    largest_batch = 96

    def vectors(self, raw: Body) -> list[Any]:
        given = raw["embeddings"]
        if isinstance(given, list):
            return given
        by_type = {name: rows for name, rows in given.items() if rows}
        return [dict(zip(by_type, of_text, strict=True)) for of_text in zip(*by_type.values(), strict=True)]

    def reply(self, body: Body, vectors: list[Any], tokens: int) -> Body:
        common = {"id": "agenteval", "texts": body["texts"], "meta": {"billed_units": {"input_tokens": tokens}}}
        if isinstance(vectors[0], list):
            return common | {"response_type": "embeddings_floats", "embeddings": vectors}
        by_type = {name: [vector[name] for vector in vectors] for name in vectors[0]}
        return common | {"response_type": "embeddings_by_type", "embeddings": by_type}
