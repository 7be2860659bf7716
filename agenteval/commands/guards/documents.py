"""Finds the changes to a retrieval app that its trials could not see, because their index was built beforehand.

Such an index is in `agent.include`, in git, or in a database elsewhere. Both sides search the same one, whatever head
does to the documents or to the code that cuts them up.
"""

import posixpath
import re
from collections.abc import Collection
from functools import cached_property

from agenteval.commands.diff.comparison import Comparison
from agenteval.core.observations import Seen
from agenteval.core.results.reports import Unreached
from agenteval.suite.library.sources import TASKS_DIR
from agenteval.versions.prompts.formats import (
    CODE,
    DATA,
    LARGEST_FILE,
    Format,
    format_of,
    is_project_document,
    may_hold_a_prompt,
)
from agenteval.versions.repo.tree import LeftOut, Tree
from agenteval.versions.version import may_build

_INDEX_NAME = re.compile(
    r"(^|[/_.-])(index|storage|docstore)(/|_|\.json|\.bin|\.pkl|$)|vector|embedding|chroma|faiss|lance|qdrant|\.np[yz]$",
    re.IGNORECASE,
)
_INDEX_FILE = re.compile(r"(docstore\.json|vector_store\.json|chroma\.sqlite3|\.faiss)$")
_INDEXES = re.compile(r"embed|vector|chroma|faiss|lancedb|qdrant|pinecone|weaviate|bm25", re.IGNORECASE)
_CHUNK_SETTING = re.compile(r"chunk_?(size|overlap)|(Splitter|NodeParser|Chunker)\w*\(", re.IGNORECASE)
# Native code often reads these, and that cannot be watched.
_BINARY_DOCUMENTS = (".pdf", ".docx", ".pptx", ".xlsx", ".epub")


class PrebuiltIndex:
    """Holds head's edits against an index that its trials did not build."""

    def __init__(self, comparison: Comparison, read: Collection[str]) -> None:
        """`read` are the files that a trial of either side read."""
        head = comparison.head
        self._version, self._agent, self._read = head.version, head.version.config.agent, read
        self._tree = head.version.revision.tree
        self._base = comparison.base.version.revision.tree if comparison.base else self._tree
        self._embeds = head.seen.has(Seen.TEXT_EMBEDDED)
        self._reads_are_known = not head.seen.has(Seen.PROGRAM_UNWATCHED, Seen.NODE_RAN)

    @cached_property
    def _changed(self) -> list[str]:
        left_out = LeftOut(self._version.ignore, self._base, self._tree)
        paths = sorted(self._base.changed_paths(self._tree))
        return [path for path in paths if path not in left_out and not path.startswith((TASKS_DIR, "."))]

    @cached_property
    def _included(self) -> str | None:
        """The entry of `agent.include` that holds an index."""
        for name in self._agent.include:
            place = self._tree.repo.project / name
            inside = [child.name for child in place.iterdir()] if place.is_dir() else []
            if "node_modules" not in name and any(map(_INDEX_NAME.search, [name, *inside])):
                return name.rstrip("/")
        return None

    @cached_property
    def _stored(self) -> str | None:
        """The index that both sides get from the working tree or from git."""
        if self._included or may_build(self._agent.setup):
            return self._included
        committed = sorted(filter(_INDEX_FILE.search, self._tree.paths))
        was_rebuilt = not set(committed).isdisjoint(self._changed)
        return committed[0] if committed and not was_rebuilt else None

    @cached_property
    def _is_elsewhere(self) -> bool:
        """Whether the trials embed their questions, and nothing unwatched can have built their index."""
        has_its_own = may_build(self._agent.setup) or any(map(_INDEX_FILE.search, self._tree.paths))
        return self._embeds and self._reads_are_known and not has_its_own

    @property
    def advice(self) -> str:
        cure = "Build the index in agent.setup"
        if self._included:
            return f"Both sides search the same {self._included}. {cure}, and take it out of agent.include."
        return f"If the index is built from it beforehand, both sides search the same one. {cure}."

    @cached_property
    def untested(self) -> list[Unreached]:
        if not (self._changed and (self._stored or self._is_elsewhere)):
            return []
        documents = [Unreached(kind="file", path=path) for path in self._changed if self._is_unread_document(path)]
        return documents + (self._changed_chunkers() if self._stored else [])

    def _is_unread_document(self, path: str) -> bool:
        if path in self._read or is_project_document(path) or format_of(path) in CODE:
            return False
        if self._stored and path.startswith(f"{self._stored}/"):
            return False
        is_binary, folder = path.lower().endswith(_BINARY_DOCUMENTS), posixpath.dirname(path)
        if not self._stored and (format_of(path) is Format.UNKNOWN or self._reads_in(folder)):
            return False  # the agent may read it unseen, or read it with its neighbours
        if self._is_named_by_indexer(folder.partition("/")[0] or path):
            return format_of(path) is not Format.UNKNOWN or is_binary
        is_prose = format_of(path) is Format.TEXT and may_hold_a_prompt(path)
        return bool(self._stored and folder) and (is_prose or is_binary)

    def _reads_in(self, folder: str) -> bool:
        return bool(folder) and any(posixpath.dirname(path) == folder for path in self._read)

    @cached_property
    def _indexers(self) -> list[str]:
        """The text of each program that may build the index."""
        code = [path for path in self._tree.paths if format_of(path) in CODE and may_hold_a_prompt(path)]
        texts = _texts(self._tree, code).values()
        return [text for text in texts if _INDEXES.search(text) or (self._included and self._included in text)]

    def _is_named_by_indexer(self, name: str) -> bool:
        in_a_path = re.compile(rf"""["'`](\.*/)*{re.escape(name)}["'`/]""")
        return any(map(in_a_path.search, self._indexers))

    def _changed_chunkers(self) -> list[Unreached]:
        """The new lines that set how documents are cut. The agent may load their file, and still not use them."""
        paths = [path for path in self._changed if format_of(path) in (*CODE, *DATA) and may_hold_a_prompt(path)]
        before, found = _texts(self._base, paths), []
        for path, text in _texts(self._tree, paths).items():
            old_lines = {line.strip() for line in before.get(path, "").splitlines()}
            for number, line in enumerate(map(str.strip, text.splitlines()), start=1):
                if line not in old_lines and _CHUNK_SETTING.search(line) and not line.startswith(("#", "//")):
                    found.append(Unreached(kind="chunking", path=path, line=number))
        return found


def _texts(tree: Tree, paths: list[str]) -> dict[str, str]:
    contents = tree.read([path for path in paths if path in tree.paths and tree.is_file(path)])
    return {path: content.decode(errors="replace") for path, content in contents.items() if len(content) < LARGEST_FILE}
