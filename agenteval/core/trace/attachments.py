"""Finds the files that are attached to messages and tool results, in any provider's or framework's form.

A file is base64 in a data URL, in a field that some API has for it, or anywhere at all if it starts as a picture or a
PDF does. The last covers tool results, where each program has a form of its own.
"""

import base64
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from agenteval.core.jsondata import Json, leaves
from agenteval.core.trace.files import MARKER, FileReference, media_type_of, reference_to

_BASE64 = r"(?:[A-Za-z0-9+/_-]{76}\r?\n)*+[A-Za-z0-9+/_-]*+={0,2}"  # Google's SDK uses the URL-safe alphabet
_STARTS = ("iVBORw0KGg", "/9j/", "_9j_", "R0lGOD", "UklGR", "JVBERi0")  # PNG, JPEG twice, GIF, WebP and PDF
_IN_TEXT = re.compile(
    rf"(?:data:(?P<type>[\w.+/-]*)(?:;[\w-]+=[^;,\s]*)*;base64,|(?<![\w+/-])(?=(?:{'|'.join(_STARTS)})[\w+/-]{{40}}))"
    rf"(?P<encoded>{_BASE64})",
    re.ASCII,
)
_WHOLE_FIELD = re.compile(rf"{_BASE64}\n?")
_TYPE_FIELDS = ("media_type", "mime_type", "mimeType", "mediaType")
_NAME_FIELDS = ("filename", "displayName", "display_name", "title")
_SIGNS = (*_STARTS, "base64", '"bytes"', '"file_data"', '"input_audio"', *(f'"{name}"' for name in _TYPE_FIELDS))
_ENCODED_SIGNS = tuple(sign.encode() for sign in _SIGNS)
_FILE_PARTS = ("image_url", "input_image", "image", "document", "file", "input_file", "fileData", "file_data", "uri")
_LINK_FIELDS = ("url", "image_url", "image", "file_url", "file_id", "fileUri", "file_uri", "uri")


@dataclass(frozen=True)
class Attachment:
    """A file that was found, with the text that it was sent as."""

    reference: FileReference
    content: bytes
    encoded: str


Replace = Callable[[Attachment], str]


def may_hold_attachments(data: bytes) -> bool:
    """A quick test of JSON text, so that most of it need not be searched."""
    return any(sign in data for sign in _ENCODED_SIGNS)


def with_attachments_replaced(value: Any, replace: Replace, name: str = "") -> Any:
    """A copy of JSON data in which `replace` has given the text for each file's base64."""
    if isinstance(value, str):
        return _replaced_in_text(value, replace, name)
    if isinstance(value, list):
        return [with_attachments_replaced(child, replace) for child in value]
    if not isinstance(value, dict):
        return value
    name = _name_in(value) or name
    copy: Json = {}
    for key, child in value.items():
        if key == "input_audio" and isinstance(child, dict) and isinstance(child.get("data"), str):
            copy[key] = child | {"data": _replaced_field(child["data"], replace, name, f"audio/{child.get('format')}")}
        elif isinstance(child, str) and _is_file_field(value, key):
            copy[key] = _replaced_field(child, replace, name, _first_text(value, _TYPE_FIELDS))
        else:
            copy[key] = with_attachments_replaced(child, replace, name)
    return copy


def attachments_in(value: Any) -> list[Attachment]:
    found: list[Attachment] = []

    def note(attachment: Attachment) -> str:
        found.append(attachment)
        return ""

    with_attachments_replaced(value, note)
    return found


def links_in(value: Any) -> Iterator[str]:
    """The URL or the provider's id of each file that these messages or parts name without holding it."""
    if isinstance(value, list):
        for child in value:
            yield from links_in(child)
    elif isinstance(value, dict):
        if value.get("type") in _FILE_PARTS or any(isinstance(value.get(key), dict) for key in _FILE_PARTS):
            for path, text in leaves(value):
                if path.rpartition(".")[2] in _LINK_FIELDS and isinstance(text, str) and text and not _is_inline(text):
                    yield text
        else:
            yield from links_in([value.get(key) for key in ("content", "output", "toolResult")])


def _is_inline(text: str) -> bool:
    return bool(_IN_TEXT.match(text) or MARKER.search(text))


def _first_text(fields: Json, names: tuple[str, ...]) -> str:
    return next((fields[name] for name in names if isinstance(fields.get(name), str)), "")


def _name_in(fields: Json) -> str:
    """`name` is a file's only in Bedrock's documents. Elsewhere it is a tool's or a speaker's."""
    is_document = "format" in fields and "source" in fields
    return _first_text(fields, ("name",) if is_document else _NAME_FIELDS)


def _is_file_field(fields: Json, key: str) -> bool:
    if key in ("bytes", "file_data"):  # Bedrock's and OpenAI's
        return key == "file_data" or len(fields) == 1
    is_plain_text = "text" in (fields.get("type"), fields.get("source_type"))
    holds_content = key in ("data", "base64", "blob") or (key == "content" and fields.get("type") == "blob")
    return holds_content and not is_plain_text and bool(_first_text(fields, _TYPE_FIELDS))


def _replaced_field(text: str, replace: Replace, name: str, declared: str) -> str:
    if _WHOLE_FIELD.fullmatch(text):
        return _replaced(text, replace, name, declared)
    return _replaced_in_text(text, replace, name)


def _replaced_in_text(text: str, replace: Replace, name: str) -> str:
    def with_file_replaced(found: re.Match[str]) -> str:
        prefix = text[found.start() : found.start("encoded")]
        return prefix + _replaced(found["encoded"], replace, name, found["type"] or "")

    if not any(sign in text for sign in (";base64,", *_STARTS)):
        return text
    return _IN_TEXT.sub(with_file_replaced, text)


def _replaced(encoded: str, replace: Replace, name: str, declared: str) -> str:
    try:
        content = base64.urlsafe_b64decode(encoded + "==")  # which reads both alphabets, and ignores spare padding
    except ValueError:
        return encoded
    if not content:
        return encoded
    media_type = media_type_of(content, declared.partition(";")[0].lower())
    return replace(Attachment(reference_to(PurePosixPath(name).name, media_type, content), content, encoded))
