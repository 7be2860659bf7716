"""The pictures, PDFs and text files that a task gives the agent: finding them under tasks/, and refusing bad ones.

A file must lie under `tasks/`. Its name is looked up beside the file that names it, beside a row's sheet, in
`tasks/_support/`, in `tasks/`, and then from the project's folder. Put a YAML or JSON file in `tasks/_support/`, or it
is read as tasks.

Its content decides its type: PNG, JPEG, GIF, WebP, PDF, or text in UTF-8. Any other type is refused, and so is a link,
a file that git ignores and one in Git LFS.

Its name and bytes are in the task's hash, and a hook's or scorer's `task` has it as `NAME@SHA256`. A file under
`tasks/` that `input.context` names is in no hash, but a diff counts the task as edited if it differs. `--tasks-from`
then replaces that value with the absolute path of the chosen version. Stored scores cannot tell such files apart, so
prefer `input.files`.
"""

import hashlib
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from agenteval.core.errors import Problem, suggest
from agenteval.core.jsondata import Location
from agenteval.suite.documents.parse import Source
from agenteval.suite.documents.schema import as_list
from agenteval.suite.library.sources import SUPPORT_DIR, TASKS_DIR, VersionFiles, is_task_file
from agenteval.suite.library.task import Task

LARGEST_FILE = 10 * 10**6  # bytes
LARGEST_TOTAL = 20 * 10**6  # for one task, since each model call of a conversation carries all of its files
_MOST_PROBLEMS = 20
# The first bytes of a PNG, a JPEG, a GIF, a WebP and a PDF, as in worker/input_files.py.
_PICTURE_OR_PDF = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|%PDF-", re.DOTALL)
_NAMED_AS_ONE = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")
_LINK = "120000"


@dataclass(frozen=True)
class TaskFile:
    """A file of a task, with the content that it has in the task's own version."""

    path: str
    content: bytes = field(repr=False)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def identity(self) -> str:
        """What stands for it in a loaded task, and so in the task's hash. The folder is left out, as a task's is."""
        return f"{self.name}@{self.digest}"


FilesByTurn = dict[int, list[TaskFile]]  # by the turn's number, from 1; a turn without files is left out


class NamedFile(NamedTuple):
    """One entry of a `files` list."""

    name: str  # as it is written
    turn: int
    at: Location
    places: list[str]  # the paths that it may mean, the first choice first

    def path_in(self, files: VersionFiles) -> str | None:
        return next((path for path in self.places if path in files.paths), None)


def places_for(name: str, folders: Iterable[str]) -> list[str]:
    """The paths under tasks/ that a name may mean: from these folders, from tasks/_support/, or from above that."""
    name = name.strip().replace("\\", "/")
    folders = list(folders)
    if ".." not in name.split("/"):
        folders += [SUPPORT_DIR, TASKS_DIR, ""]
    paths = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
    return [path for path in paths if path.startswith(TASKS_DIR)]


def named_files(raw: Any, source: Source, sheet: str | None) -> Iterator[NamedFile]:
    """The files that a raw task names. A name starts from the file that holds it, which may be a defaults file."""
    if not isinstance(raw, dict):
        return
    parts: list[tuple[int, Location, Any]] = [(1, ("input",), raw.get("input"))]
    parts += [(index + 1, ("turns", index), turn) for index, turn in enumerate(as_list(raw.get("turns")))]
    for turn, location, part in parts:
        listed = part.get("files") if isinstance(part, dict) else None
        for index, name in enumerate([] if listed in (None, "null", "~") else as_list(listed)):
            at = (*location, "files", index)
            beside = filter(None, (source.problem(at, "").path, sheet and sheet.partition("#")[0]))
            yield NamedFile(str(name), turn, at, places_for(str(name), map(posixpath.dirname, beside)))


def with_identities(task: Task, files: FilesByTurn) -> Task:
    """The task with each file's identity in place of its name. Those of the first turn are all under `input`."""
    if not files:
        return task

    def of_turn(number: int) -> dict[str, list[str]]:
        return {"files": [file.identity for file in files.get(number, [])]}

    turns = [turn.model_copy(update={"files": []}) for turn in task.turns[:1]]
    turns += [turn.model_copy(update=of_turn(number)) for number, turn in enumerate(task.turns[1:], 2)]
    return task.model_copy(update={"input": task.input.model_copy(update=of_turn(1)), "turns": turns})


class TaskFileReader:
    """Reads the files that one version's tasks name. Mistakes are added to `problems`."""

    def __init__(self, files: VersionFiles, problems: list[Problem]) -> None:
        self._files = files
        self._problems = problems
        self._read: dict[str, TaskFile] = {}
        self._faults: dict[str, str] = {}  # by path: why the file cannot be used
        self._reported: set[str] = set()

    @property
    def paths(self) -> set[str]:
        """Those of the files that were read."""
        return set(self._read)

    def load(self, named: Iterable[NamedFile]) -> None:
        """Reads these at once, which is much faster than one by one for the rows of a sheet."""
        paths = set(filter(None, (one.path_in(self._files) for one in named))) - self._read.keys()
        if not paths:
            return
        for path, (mode, content) in self._files.read_with_modes(sorted(paths)).items():
            self._read[path] = TaskFile(path, content)
            if fault := _fault_of(path, mode, content):
                self._faults[path] = f"{path} {fault}"

    def files_of(self, named: list[NamedFile], source: Source) -> FilesByTurn:
        self.load(named)
        found: FilesByTurn = {}
        size = 0
        for one in named:
            path = one.path_in(self._files)
            if path is None or path in self._faults:
                self._report(one, path, source)
                continue
            found.setdefault(one.turn, []).append(self._read[path])
            size += len(self._read[path].content)
        if size > LARGEST_TOTAL:
            text = f"with `{named[-1].name}`, this task's files hold over {LARGEST_TOTAL // 10**6} MB."
            self._problems.append(source.problem(named[-1].at, f"{text} Make them smaller, or split the task."))
        return found

    def _report(self, one: NamedFile, path: str | None, source: Source) -> None:
        """Each file is reported once, and a sheet whose every row is wrong does not fill the screen."""
        subject = path or next(iter(one.places), one.name)
        if subject not in self._reported and len(self._reported) < _MOST_PROBLEMS:
            self._reported.add(subject)
            self._problems.append(source.problem(one.at, self._faults[path] if path else self._why_missing(one)))

    def _why_missing(self, one: NamedFile) -> str:
        if "://" in one.name:
            return f"`{one.name}` is an address, whose content can change. Save the file beside the task, and name it."
        if not one.places:
            return f"`{one.name}` is outside {TASKS_DIR}. Put a copy beside the task, or in {SUPPORT_DIR}."
        text = f"there is no file `{one.name}` beside this one or in {SUPPORT_DIR}, or git ignores it."
        folders = {posixpath.dirname(place) for place in one.places}
        nearby = [path for path in self._files.paths if posixpath.dirname(path) in folders and not is_task_file(path)]
        hint = suggest(posixpath.basename(one.places[0]), map(posixpath.basename, nearby))
        return f"{text} {hint if hint.startswith('Did you mean') else 'Add it, or correct the name.'}"


def _fault_of(path: str, mode: str, content: bytes) -> str | None:
    """Why a file cannot be given to an agent, as the rest of a sentence that starts with its path."""
    if mode == _LINK:
        return "is a link. Commit the file itself."
    if is_task_file(path):
        return "would itself be read as tasks. Start its name with `_`."
    if content.startswith(b"version https://git-lfs."):
        return (
            "is only a Git LFS pointer in git. Take it out of LFS in .gitattributes, and run `git add --renormalize .`."
        )
    if len(content) > LARGEST_FILE:
        return f"holds {len(content) / 10**6:.1f} MB, and the limit is {LARGEST_FILE // 10**6} MB. Make it smaller."
    if _PICTURE_OR_PDF.match(content):
        return None
    if path.lower().endswith(_NAMED_AS_ONE):
        return "is named as a picture or a PDF, but holds something else. Save it again as PNG, JPEG or PDF."
    if not _is_text(content):
        return "is neither a picture (PNG, JPEG, GIF or WebP), a PDF nor text in UTF-8. Save it as one of those."
    return None


def _is_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False
