"""The files of drafts: ordinary task files, with a comment that says who wrote them and which lines they guard."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from agenteval.commands.importers.writing import as_yaml
from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import Json
from agenteval.core.results.drafts import ProvedLine
from agenteval.core.wording import shorten
from agenteval.suite.library.sources import TASKS_DIR
from agenteval.versions.project import Project
from agenteval.versions.prompts.lines import PromptLine
from agenteval.versions.prompts.phrases import letters_of

_GUARDS = re.compile(r"^# Guards (.+?):\d+: (.*)$(?:\n#   Edited from: (.*)$)?", re.MULTILINE)


class DraftFiles:
    """Names and writes drafts in the working tree, whichever version they were proved on."""

    def __init__(self, project: Project, task_set: str, writer: str, taken_ids: Sequence[str]) -> None:
        self._root, self._set, self._writer = project.root, task_set, writer
        on_disk = [path for path in (project.root / TASKS_DIR).rglob("*.yaml") if path.is_file()]
        working_tree = project.readable_library(project.version(project.revisions.resolve(None)))
        names = [*taken_ids, *(working_tree.entries if working_tree else ()), *(path.stem for path in on_disk)]
        self._taken = set(map(str.lower, names))
        self._earlier = {guarded: path for path in on_disk for guarded in _lines_guarded_by(path)}

    def earlier_draft(self, line: PromptLine, earlier_wording: str | None) -> str | None:
        """The path of a draft that says that it guards this line, or this very edit, wherever it is in its file."""
        path = self._earlier.get((line.path, letters_of(line.text), letters_of(earlier_wording or "")))
        return path.relative_to(self._root).as_posix() if path else None

    def free_id(self, wanted: str) -> str:
        numbered = (f"{wanted}_{number}" for number in count(2))
        return wanted if wanted not in self._taken else next(name for name in numbered if name not in self._taken)

    def reserve(self, task_id: str) -> None:
        self._taken.add(task_id)

    def path(self, task_id: str) -> str:
        return f"{TASKS_DIR}{self._set}/{task_id}.yaml"

    def write(self, task: Json, guards: Sequence[ProvedLine]) -> str:
        """Writes a new file, and returns its path."""
        header = [f"Written by a model ({shorten(self._writer, 60)}) for --draft. Read it before you commit it."]
        for line in guards:
            header.append(f"Guards {line.path}:{line.line}: {' '.join(line.text.split())}")
            subject = "edit" if line.earlier_wording else "line"
            if line.earlier_wording:
                header.append(f"  Edited from: {' '.join(line.earlier_wording.split())}")
            header.append(
                f"  It passed {line.passed_with} of {line.trials_with} trials with the "
                f"{subject}, and {line.passed_without} of {line.trials_without} without."
            )
        path, content = self.path(task["id"]), as_yaml(task, "\n".join(header))
        try:
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
            with (self._root / path).open("xb") as file:
                file.write(content)
        except OSError as error:
            raise AgentevalError(f"Cannot write {path}: {error.strerror}. Run it again; trials are cached.") from None
        return path


def _lines_guarded_by(file: Path) -> list[tuple[str, str, str]]:
    """Each line's path, letters and earlier letters. A draft for an edit also counts as one for its line."""
    text = file.read_text("utf-8-sig", errors="replace")
    guarded = []
    for path, line, earlier in _GUARDS.findall(text):
        guarded += [(path, letters_of(line), ""), (path, letters_of(line), letters_of(earlier))]
    return guarded
