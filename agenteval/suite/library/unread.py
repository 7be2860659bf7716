"""Finds the files in tasks/ that look like tasks, defaults or sheets, and that loading would pass over.

Files that would be passed over are refused too: a task file that is empty, that git ignores, or whose name ends like
`.yaml.txt`; a sheet that no task uses; and a file that is named nearly `_defaults.yaml`. To keep a file that is only
data, move it to `tasks/_support/`.
"""

import posixpath
import re
from collections.abc import Iterator
from difflib import get_close_matches

from agenteval.core.errors import Problem
from agenteval.suite.documents.parse import parse
from agenteval.suite.documents.sheets import is_text_file
from agenteval.suite.library.datasets import may_be_sheet, sheets_in
from agenteval.suite.library.sources import TASKS_DIR, VersionFiles, is_defaults_file

_WRONG_EXTENSION = re.compile(r"\.(ya?ml|jsonl?|csv|tsv)\.txt$|\.(yam|ymal|yalm)$", re.IGNORECASE)
_DATA_FILE = re.compile(r"\.(ya?ml|jsonl?|yam|ymal|yalm)(\.txt)?$", re.IGNORECASE)
_KEYS_OF_A_TASK = {"input", "turns", "dataset", "description", "evaluation", "expected"}


def files_passed_over(files: VersionFiles, without_tasks: set[str], given: set[str]) -> Iterator[Problem]:
    """A mistake for each such file. `without_tasks` are the task files that gave no task, and `given` are the
    files that tasks give the agent.
    """
    for path in without_tasks:
        yield Problem(path, 1, f"holds no task. Add one, or delete the file. To keep it, {_rename_as_data(path)}")
    sheets = []
    for path in filter(_is_in_a_task_folder, files.paths):
        name = posixpath.basename(path)
        if _is_nearly_defaults(name) and not is_defaults_file(path):
            fix = "Name it _defaults.yaml or, if it is only data, move it to tasks/_support/."
            yield Problem(path, 1, f"gives no task its defaults under this name. {fix}")
        elif name.startswith(("_", ".", "~$")) or path in given:
            continue
        elif _WRONG_EXTENSION.search(name):
            fix = f"Correct it or, if the file is only data, {_rename_as_data(path)}"
            yield Problem(path, 1, f"is not read, because of its extension. {fix}")
        elif may_be_sheet(path) and not is_text_file(path):  # most text files are notes or data
            sheets.append(path)
    # A workbook beside a used sheet of the same name is taken to be the file that the sheet is exported from.
    used = sheets_in(files) if sheets else set()
    exported = {posixpath.splitext(path)[0] for path in used}
    for path in sheets:
        stem, extension = posixpath.splitext(path)
        if path not in used and not (extension.lower() == ".xlsx" and stem in exported):
            fix = f"Add a task file beside it with `dataset: {posixpath.basename(path)}`."
            text = f"no task uses this sheet, so its rows are not tested. {fix} If it is only data, "
            yield Problem(path, 1, text + _rename_as_data(path))


def ignored_by_git(path: str, data: bytes) -> Iterator[Problem]:
    """A mistake if this file, which git ignores, holds tasks or defaults, and not other data such as output."""
    items = [item for document in parse(path, data, []) for _, item in document.items()]
    has_tasks = any(isinstance(item, dict) and _KEYS_OF_A_TASK & item.keys() for item in items)
    if is_defaults_file(path):
        yield Problem(path, 1, "git ignores this file, so its defaults are left out. Add it with `git add -f`.")
    elif has_tasks:
        fix = f"Add it with `git add -f`. To leave it out, {_rename_as_data(path)}"
        yield Problem(path, 1, f"git ignores this file, so its tasks are left out. {fix}")


def _is_in_a_task_folder(path: str) -> bool:
    return path.startswith(TASKS_DIR) and not any(folder.startswith(("_", ".")) for folder in path.split("/")[:-1])


def _is_nearly_defaults(name: str) -> bool:
    stem = _DATA_FILE.sub("", name).lower()
    if stem == name.lower() or not stem.startswith(("_", ".")) or stem.startswith(("._", ".#")):
        return False  # the last two are what macOS and Emacs keep beside a file
    return bool(get_close_matches(stem.lstrip("_."), ["defaults"], cutoff=0.8))


def _rename_as_data(path: str) -> str:
    return f"rename it to _{posixpath.basename(path)}."
