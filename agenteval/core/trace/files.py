"""The reference by which a trace names a picture, a PDF or another file, whose content is stored once elsewhere."""

import hashlib
from typing import TypedDict


class FileReference(TypedDict):
    """A file that a step names."""

    name: str  # without its folder; empty if the sender gave none
    media_type: str
    size: int  # in bytes
    digest: str  # the SHA-256 of its content, in hex


def reference_to(name: str, media_type: str, content: bytes) -> FileReference:
    digest = hashlib.sha256(content).hexdigest()
    return FileReference(name=name, media_type=media_type, size=len(content), digest=digest)
