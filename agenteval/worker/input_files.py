"""The pictures, PDFs and text files that come with a user's message."""

from __future__ import annotations

import base64
import os
import re
from pathlib import Path
from typing import Any

# A file's first bytes say what it is. Its name may be wrong, and providers refuse a picture with the wrong type.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


class InputFile:
    """One of a turn's files. Its `kind` is "image", "pdf" or "text": other files are refused when tasks load."""

    def __init__(self, path: str, content: bytes | None = None) -> None:
        """Without `content`, the file is read from `path`."""
        self.path = path
        self.name = os.path.basename(path)
        self._content = Path(path).read_bytes() if content is None else content
        matching = (media_type for media_type, signature in _SIGNATURES.items() if re.match(signature, self._content))
        self.media_type = next(matching, "text/plain")
        self.kind = {"application/pdf": "pdf", "text/plain": "text"}.get(self.media_type, "image")

    def read(self) -> bytes:
        return self._content

    def text(self) -> str:
        return self.read().decode("utf-8-sig")

    def labelled_text(self) -> str:
        """A text file as a model is given it: with its name, and set apart from the message."""
        return f'<file name="{self.name}">\n{self.text()}\n</file>'

    def base64(self) -> str:
        return base64.b64encode(self.read()).decode()

    def data_url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64()}"


def files_of(turn: dict[str, Any]) -> list[InputFile]:
    return [InputFile(path) for path in turn.get("files", ())]
