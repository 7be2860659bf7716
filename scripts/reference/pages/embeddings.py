"""The page on how embedding calls are cached."""

from collections.abc import Iterator

from agenteval.gateway import embedding_cache
from agenteval.gateway.providers.embeddings import EmbeddingFormat
from scripts.reference.docstrings import details, docstring
from scripts.reference.markdown import item


def blocks() -> Iterator[str]:
    yield "# Embeddings"
    yield "A [RAG app](../guides/rag.md) embeds each text once, for all trials and both sides of a diff."
    yield details(embedding_cache)
    yield "## APIs"
    yield "\n".join(item(docstring(api)) for api in EmbeddingFormat.__subclasses__())
    yield "Other known APIs take one text a request, as Titan on Bedrock does, and their whole reply is cached."
