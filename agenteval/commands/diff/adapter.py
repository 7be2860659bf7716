"""Lets a commit from before agenteval was set up run its own code, by copying in the adapter that it lacks.

The adapter is the file that the config's `agent` entry starts. Such a commit gets head's config, that file, and any
others that the file names and the commit lacks. So the branch that adopts agenteval is compared like any other, and
`bisect` can search older commits. If the adapter uses none of base's own files, head is scored alone.
"""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from agenteval.runner.agents.registry import kind_of
from agenteval.runner.facts import SubjectFacts
from agenteval.suite.library.sources import Sources
from agenteval.versions.repo.tree import Tree
from agenteval.versions.version import Version

_WORD = re.compile(r"[\w./-]+")
_IMPLIED_SUFFIXES = ("", ".js", ".mjs", ".cjs", ".ts", "/index.js", "/index.ts")


def with_adapter(version: Version, source: Version) -> Version:
    """Copies from `source` the entry point, and the files that it names in turn, where `version` lacks them."""
    if version.has_own_config:
        return version
    tree, source_tree = version.revision.tree, source.revision.tree
    sources = Sources(source_tree)
    copied: set[str] = set()
    wanted = {
        path
        for word in kind_of(version.config.agent).entry_points
        for path in (*_files_called(word, source_tree), *sources.modules_named(word))
    }
    while wanted:
        missing = {path for path in wanted - copied if path not in tree.paths and path not in source_tree.submodules}
        copied |= missing
        wanted = {named for path in missing for named in _named_in(path, sources, source_tree)}
    if not copied:
        return version
    revision = replace(version.revision, tree=tree.with_files_of(source_tree, copied))
    return replace(version, revision=revision, copied_files=frozenset(copied))


def _files_called(word: str, tree: Tree, folder: str = "") -> list[str]:
    path = posixpath.normpath(posixpath.join(folder, word))
    return [path + end for end in _IMPLIED_SUFFIXES if path + end in tree.paths]


def _named_in(path: str, sources: Sources, tree: Tree) -> Iterator[str]:
    if path.endswith(".py"):
        yield from sources.needed_by(path)
    for word in set(_WORD.findall(os.fsdecode(sources.read(path)))):
        for folder in ("", posixpath.dirname(path)):
            yield from _files_called(word.lstrip("/"), tree, folder)


def has_no_agent(base: SubjectFacts) -> bool:
    """Whether the branch brings the whole agent, so that base has nothing of its own to compare."""
    version, tree = base.version, base.version.revision.tree
    if not version.copied_files:
        return not version.has_own_config and base.never_finished
    used = set(base.used_files)
    if not base.kind.reads_are_watched:  # we cannot see what a script reads, so count every file that it names
        sources = Sources(tree)
        used |= {named for path in version.copied_files for named in _named_in(path, sources, tree)}
    own = [path for path in used - version.copied_files if path in tree.paths and path not in tree.submodules]
    return not any(tree.read(own).values())  # an empty __init__.py is no agent
