"""LlamaIndex's source nodes as `retrieved`: those of a response, and those that a workflow's searches find."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

from .sources import retrieved_document


def as_retrieved(found: Iterable[Any]) -> list[Any]:
    """A chunk is known by its document, so that a task still holds when the documents are cut differently."""
    documents = []
    for node in (scored.node for scored in found):
        about = node.metadata
        names = (about.get("file_path"), node.ref_doc_id, node.node_id, *map(about.get, ("file_name", "url", "source")))
        documents.append(retrieved_document(node.get_content(), names))
    return documents


class Searches:
    """A span handler that gathers what engines and retrievers find, also inside a tool that returns only text.

    Only the outermost search counts, since an engine may rerank or drop what its retriever found.
    """

    def __init__(self) -> None:
        self._kinds = (
            import_module("llama_index.core.base.base_query_engine").BaseQueryEngine,
            import_module("llama_index.core.base.base_retriever").BaseRetriever,
            import_module("llama_index.core.chat_engine.types").BaseChatEngine,
            import_module("llama_index.core.tools").RetrieverTool,
        )
        self._searching: set[str] = set()  # the spans of searches, and all spans inside them
        self._outermost: set[str] = set()
        self._found: list[Any] | None = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        dispatcher = import_module("llama_index.core.instrumentation").get_dispatcher()
        self._found = None
        dispatcher.span_handlers = [*dispatcher.span_handlers, self]
        try:
            yield
        finally:
            dispatcher.span_handlers = [handler for handler in dispatcher.span_handlers if handler is not self]

    def retrieved(self) -> list[Any] | None:
        """None if nothing was searched."""
        return None if self._found is None else as_retrieved(self._found)

    def span_enter(self, id_: str, instance: Any = None, parent_id: str | None = None, **_: Any) -> None:
        if parent_id in self._searching:
            self._searching.add(id_)
        elif isinstance(instance, self._kinds):
            self._searching.add(id_)
            self._outermost.add(id_)

    def span_exit(self, id_: str, result: Any = None, **_: Any) -> None:
        if id_ not in self._outermost:
            return
        result = getattr(result, "raw_output", result)
        nodes = result if isinstance(result, list) else getattr(result, "source_nodes", None)
        if nodes is not None and not any(map(_describes_a_tool, nodes)):
            self._found = [*(self._found or ()), *nodes]

    def span_drop(self, **_: Any) -> None:
        """A search that raised has found nothing."""

    def capture_propagation_context(self) -> dict[str, Any]:
        """Workflows ask each span handler for what it wants to have carried into their steps."""
        return {}

    def restore_propagation_context(self, context: dict[str, Any]) -> None:
        """Nothing was carried."""


def _describes_a_tool(scored: Any) -> bool:
    """An agent's `tool_retriever` searches its tools, which are no documents."""
    return bool(scored.node.get_content().startswith(f"Tool name: {scored.node.metadata.get('name')}\n"))
