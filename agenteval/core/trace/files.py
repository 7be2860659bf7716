"""A trace names a picture, a PDF or another file by reference, and its content is stored once elsewhere.

A step lists the files whose base64 was taken out of its record, where `[file sha256:DIGEST]` stands in its place. That
is done for data URLs, for each model API's own fields, and for a picture or PDF anywhere else, as in a tool's result.
A file that was sent as plain text stays in the prompt. Checks and scorers get the base64 as it was sent.

The content is in `.agenteval/runs/ID/files/DIGEST.EXT`, where the extension is `png`, `jpg`, `gif`, `webp`, `pdf`,
`txt` or `bin`. Runs share one copy by hard links, so it goes with the last run that names it. For a text file, the
digest and size are those of the redacted text.
"""

import hashlib
import re
from typing import Any, TypedDict, cast

from agenteval.core.jsondata import objects_in
from agenteval.core.wording import file_size

PICTURE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
PDF_TYPE = "application/pdf"
MARKER = re.compile(r"\[file sha256:([0-9a-f]{64})\]")  # what a stored record has in place of a file's base64
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    PDF_TYPE: rb"%PDF-",
}
_EXTENSIONS = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp", PDF_TYPE: "pdf"}
_TEXT_TYPE = re.compile(r"text/.*|.*[/+](json|xml|yaml)")


class FileReference(TypedDict):
    """A file that a step names."""

    name: str  # without its folder; empty if the sender gave none
    media_type: str
    size: int  # in bytes
    digest: str  # the SHA-256 of its content, in hex


def reference_to(name: str, media_type: str, content: bytes) -> FileReference:
    digest = hashlib.sha256(content).hexdigest()
    return FileReference(name=name, media_type=media_type, size=len(content), digest=digest)


def marker_for(digest: str) -> str:
    return f"[file sha256:{digest}]"


def references_in(value: Any) -> list[FileReference]:
    """The sound references in a stored step's `files`, which may be damaged or come from elsewhere."""
    sound = []
    for one in objects_in(value):
        has_fields = all(isinstance(one.get(name), kind) for name, kind in FileReference.__annotations__.items())
        if has_fields and MARKER.fullmatch(marker_for(one["digest"])):
            sound.append(cast(FileReference, one))
    return sound


def is_text(media_type: str) -> bool:
    """Whether such a file is handled as text. SVG and HTML are, so that nothing ever runs them."""
    return _TEXT_TYPE.fullmatch(media_type) is not None


def media_type_of(content: bytes, declared: str = "") -> str:
    """What the file is. Its content counts for more than what its sender declared."""
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content):
            return media_type
    if is_text(declared):
        return declared
    if b"\0" not in content and content.decode(errors="ignore").encode() == content:
        return "text/plain"
    return declared if declared and declared not in _SIGNATURES else "application/octet-stream"


def extension_of(media_type: str) -> str:
    return _EXTENSIONS.get(media_type, "txt" if is_text(media_type) else "bin")


def description(file: FileReference) -> str:
    """The file for a reader. The start of its digest tells apart two files that are otherwise alike."""
    return f"{file['name'] or 'unnamed'} ({file['media_type']}, {file_size(file['size'])}, {file['digest'][:8]})"
