"""The pictures, PDFs, text files and system prompts of a page. Each is embedded once, however many steps name it."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup, escape

from agenteval.core.results.reports import TrialResult
from agenteval.core.trace.files import PDF_TYPE, PICTURE_TYPES, FileReference, description, is_text, media_type_of
from agenteval.core.trace.sensitive import hide_sensitive
from agenteval.core.wording import file_size, plural
from agenteval.ui.report.text import safe
from agenteval.versions.store.runs import content_of

FILES_UNTIL = 10_000_000  # bytes of files in one page
LONGEST_TEXT = 200_000  # bytes of one text file
PROMPTS_UNTIL = 1_000_000  # bytes of system prompts. An agent that retrieves may have another in every trial.


@dataclass(frozen=True)
class PageFile:
    """A file as the page has it. With no `kind` it is only named, and `absence` says why."""

    id: str
    title: str
    kind: str = ""  # picture, pdf or text
    content: Markup = field(default=Markup(), repr=False)  # a data URL, or the escaped text
    absence: str = ""


class PageFiles:
    """Embeds files in the order in which they are asked for, while there is room."""

    def __init__(self, project: Path | None) -> None:
        self.project = project
        self._files: dict[str, PageFile] = {}  # by digest
        self._room = FILES_UNTIL
        self._prompts: dict[str, PageFile] = {}  # by text
        self._room_for_prompts = PROMPTS_UNTIL

    @property
    def embedded(self) -> list[PageFile]:
        return [file for file in self._files.values() if file.kind]

    @property
    def prompts(self) -> list[PageFile]:
        return list(self._prompts.values())

    def prompt(self, text: str) -> PageFile:
        """A system prompt. Trials that were sent the same text get the same number."""
        if text not in self._prompts:
            length, content = plural(len(text), "character"), _escaped(text)
            size = len(content.encode("ascii", "xmlcharrefreplace"))
            if size > self._room_for_prompts:
                absence = f"left out, as a page holds {file_size(PROMPTS_UNTIL)} of prompts"
                return PageFile("", f"System prompt ({length})", absence=absence)
            self._room_for_prompts -= size
            number = len(self._prompts) + 1
            self._prompts[text] = PageFile(f"prompt-{number}", f"System prompt {number} ({length})", "text", content)
        return self._prompts[text]

    def shown(self, reference: FileReference, trial: TrialResult) -> PageFile:
        digest = reference["digest"]
        if digest not in self._files:
            self._files[digest] = self._read(reference, trial)
        file = self._files[digest]
        return PageFile(file.id, description(reference), file.kind, absence=file.absence)

    def _read(self, reference: FileReference, trial: TrialResult) -> PageFile:
        id, title = f"file-{reference['digest'][:16]}", description(reference)
        too_large = PageFile(id, title, absence=f"left out, as a page holds {file_size(FILES_UNTIL)} of files")
        if reference["size"] > self._room:
            return too_large
        content = content_of(self.project, trial, reference)
        if content is None:
            return PageFile(id, title, absence="not on this machine")
        if len(content) > self._room:
            return too_large
        # The content alone decides how it is embedded, so nothing that a browser would run can pass for a picture.
        media_type = media_type_of(content, reference["media_type"])
        if media_type in (*PICTURE_TYPES, PDF_TYPE):
            kind = "pdf" if media_type == PDF_TYPE else "picture"
            embedded = Markup(f"data:{media_type};base64,{base64.b64encode(content).decode()}")
        elif not is_text(media_type):
            return PageFile(id, title, absence="not a picture, a PDF or text")
        elif len(content) > LONGEST_TEXT:
            return PageFile(id, title, absence=f"left out, as a page holds texts of up to {file_size(LONGEST_TEXT)}")
        else:
            kind, embedded = "text", _escaped(content.decode("utf-8-sig", "replace"))
        self._room -= len(content)
        return PageFile(id, title, kind, embedded)


def _escaped(text: str) -> Markup:
    return escape("\n".join(map(safe, hide_sensitive(text).expandtabs().splitlines())))
