"""Files under tasks/ that a task's context names. They are in no task's hash, yet both sides must get the same."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace

from agenteval.core.jsondata import leaves
from agenteval.suite.library.loading import Entry, with_contents
from agenteval.suite.library.sources import is_defaults_file, is_task_file
from agenteval.suite.library.task_files import TaskFile, places_for
from agenteval.versions.repo.tree import Tree

_LONGEST_PATH = 1000


def differing_context_files(entry: Entry, trees: Sequence[Tree]) -> dict[str, str]:
    """The path of each such file in which the trees differ, by the context's text that names it."""
    found = {}
    for _, text in leaves(entry.task.input.context):
        if not isinstance(text, str) or "." not in text or len(text) > _LONGEST_PATH:
            continue
        places = places_for(text, [posixpath.dirname(entry.path)])
        path = next((place for place in places if any(place in tree.paths for tree in trees)), None)
        if path is None or is_task_file(path) or is_defaults_file(path) or any(path in tree.sheets for tree in trees):
            continue
        if len({tree.stamp(path) for tree in trees}) > 1:
            found[text] = path
    return found


def with_own_context_files(entry: Entry, trees: Sequence[Tree]) -> Entry:
    """The task, carrying its own copy of each such file in which one of the trees differs from the task's version.

    Its hash then covers them, so that no score that was earned on another copy stands in for a side.
    """
    own = entry.sources.files
    assert isinstance(own, Tree)
    paths = differing_context_files(entry, [own, *trees])
    files = {text: TaskFile(path, entry.sources.read(path)) for text, path in paths.items() if path in own.paths}
    if not files:
        return entry
    return with_contents(replace(entry, context_files=files), {file.path: file.digest for file in files.values()})
