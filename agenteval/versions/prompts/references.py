"""Which files the agent's code could load, although no trial did.

The agent could load a file if base read it, if it reads others of that type in the same folder (other than the
project's top one), or if its code names the file, its folder or a pattern such as `f"topics/{topic}.md"`.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from agenteval.versions.prompts.formats import CODE, LARGEST_FILE, Format, format_of, may_hold_a_prompt
from agenteval.versions.prompts.lines import is_all_text, lines_of
from agenteval.versions.repo.tree import Tree

_IMPORT = re.compile(r"\b(?:import|require)\b\s*(?:\([^()]*\)|.*)|\bfrom\s+\S+")
_TEMPLATE_INCLUDE = re.compile(r"""(?:\b(?:include|extends|import|render)\s+["']|\{\{>\s*)([\w./-]+)""")
_VARIABLE_PART = re.compile(r"\$?\{[^{}]*\}|%s")
_VARIABLE_ROOT = re.compile(rf"^(?:{_VARIABLE_PART.pattern})/")
_LEADING_DOTS = re.compile(r"^[./]*/")
_PACKAGE_FILES = ("__init__", "index")
_LONGEST_PATH = 200


class References:
    """The imports and paths in the files that the agent read, and in the modules that those could import."""

    def __init__(self, tree: Tree, read: Collection[str]) -> None:
        self._tree, self._read = tree, read

    def names(self, path: str) -> bool:
        """Whether the code imports this very file, or has its name in a string."""
        if format_of(path) in CODE and _module_name(path) in self._imported_words:
            return True
        for _, text in self._paths:
            # A path from outside the project, such as /app/rules.md, is longer than the file's own.
            is_from_outside = _ends_with(text, path) and text not in self._tree.paths
            if is_from_outside or _ends_with(path, _VARIABLE_ROOT.sub("", text)):
                return True
        return False

    def has_pattern_for(self, path: str) -> bool:
        """Whether the code builds a path that could be this one, as with `f"{topic}.md"`, or names its folder."""
        folder, suffix = posixpath.dirname(path), posixpath.splitext(path)[1]
        for source, text in self._paths:
            pattern = f"*{suffix}" if text == suffix else _VARIABLE_PART.sub("*", text)
            if folder and f"/{_VARIABLE_ROOT.sub('', text)}/" in f"/{folder}/":
                return True
            if not (suffix and "*" in pattern and pattern.endswith(suffix)):
                continue
            # A pattern without a folder is taken to be relative to the project, or to the file that holds it.
            is_in_reach = "/" in pattern or folder in ("", posixpath.dirname(source))
            if is_in_reach and fnmatchcase(f"/{path}", f"*/{pattern.removeprefix('*/')}"):
                return True
        return False

    @cached_property
    def _sources(self) -> dict[str, str]:
        """The text of each file that was read, and of each module that is imported from there, even lazily."""
        modules = defaultdict(list)
        for path in self._tree.paths:
            if format_of(path) in CODE and may_hold_a_prompt(path) and not path.startswith("../"):
                modules[_module_name(path)].append(path)
        sources: dict[str, str] = {}
        waiting = [path for path in self._read if format_of(path) is not Format.TABLE]
        while waiting:
            contents = self._tree.read(list(filter(self._tree.is_file, waiting)))
            waiting = []
            for path, content in contents.items():
                if path in sources or len(content) > LARGEST_FILE:
                    continue
                sources[path] = content.decode(errors="replace")
                for word in _words_imported_by(path, sources[path]):
                    waiting += modules.pop(word, [])
        return sources

    @cached_property
    def _imported_words(self) -> set[str]:
        return {word for path, source in self._sources.items() for word in _words_imported_by(path, source)}

    @cached_property
    def _paths(self) -> set[tuple[str, str]]:
        """Each string that could be a path or part of one, after the file that holds it."""
        paths = set()
        for path, source in self._sources.items():
            if is_all_text(path):
                texts = _TEMPLATE_INCLUDE.findall(source)
            else:
                texts = [line.text for line in lines_of(path, source) if len(line.text) <= _LONGEST_PATH]
            paths |= {(path, _LEADING_DOTS.sub("", text).rstrip("/")) for text in texts}
        return paths


def _words_imported_by(path: str, source: str) -> Iterator[str]:
    if format_of(path) in CODE:
        for statement in _IMPORT.findall(source):
            yield from re.findall(r"[\w-]+", statement)


def _module_name(path: str) -> str:
    folder, name = posixpath.split(posixpath.splitext(path)[0])
    return posixpath.basename(folder) if name in _PACKAGE_FILES else name


def _ends_with(path: str, tail: str) -> bool:
    return f"/{path}".endswith(f"/{tail}")
