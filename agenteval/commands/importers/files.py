"""Keeps the files that came with a logged conversation's messages, and names those that cannot be kept."""

from collections.abc import Callable

from agenteval.commands.importers.conversation import LoggedFile, Skipped
from agenteval.core.trace.files import PDF_TYPE, PICTURE_TYPES, extension_of, is_text, reference_to
from agenteval.core.wording import file_size, shorten
from agenteval.suite.library.sources import SUPPORT_DIR
from agenteval.suite.library.task_files import LARGEST_FILE, LARGEST_TOTAL

_FOLDER = "logged"  # in tasks/_support/, so that a draft still finds its files once it is moved to another set


class KeptFiles:
    """The files of one draft. Each is named by its digest, so that drafts share it and its own name stays private."""

    def __init__(self, task_id: str, redact: Callable[[str], str]) -> None:
        self.contents: dict[str, bytes] = {}  # by their path in the project
        self.skipped: list[Skipped] = []
        self._task_id = task_id
        self._redact = redact
        self._size = 0

    def names_for(self, files: list[LoggedFile]) -> list[str]:
        """What a turn's `files` lists."""
        return list(filter(None, map(self._kept, files)))

    def _kept(self, file: LoggedFile) -> str | None:
        if isinstance(file, str):
            address = shorten(self._redact(file.partition("?")[0]), 200)  # the query of a signed URL is a key
            self._skip(
                f"{address}, which the log only links to. Nothing is fetched: save it, and list it under `files`"
            )
            return None
        media_type, content = file.reference["media_type"], file.content
        if is_text(media_type) and b"\0" not in content:
            content = self._redact(content.decode("utf-8-sig", "replace")).encode()
        elif media_type not in (*PICTURE_TYPES, PDF_TYPE):
            self._skip(f"a file of the type {media_type}. A task takes only pictures, PDFs and text in UTF-8")
            return None
        if len(content) > LARGEST_FILE or self._size + len(content) > LARGEST_TOTAL:
            self._skip(f"a file of {file_size(len(content))}, which is more than the task can take")
            return None
        self._size += len(content)
        name = f"{_FOLDER}/{reference_to('', media_type, content)['digest'][:12]}.{extension_of(media_type)}"
        self.contents[SUPPORT_DIR + name] = content
        return name

    def _skip(self, what: str) -> None:
        self.skipped.append(Skipped(self._task_id, f"lacks {what}"))
