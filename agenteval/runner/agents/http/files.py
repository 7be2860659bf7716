"""A task's files in a request to a server: as values for its template, and as the parts of an upload."""

import hashlib
from base64 import b64decode
from collections.abc import Container, Mapping, Sequence
from typing import Any

from agenteval.core.jsondata import as_text
from agenteval.suite.documents.schema import as_list
from agenteval.worker.content_parts import with_files
from agenteval.worker.input_files import InputFile

_FILE_KEYS = {"name", "media_type", "base64"}
_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A"})  # as browsers write a name in a form


def conversation_variables(
    turn: Mapping[str, Any], files_by_turn: Sequence[Sequence[InputFile]], names: Container[str]
) -> dict[str, Any]:
    """Those of `files`, `messages` and `ui_messages` that are in `names`. Each is made only then: it encodes files.

    The last of `files_by_turn` are this turn's.
    """
    conversation = [*turn["history"], {"role": "user", "content": turn["message"]}]
    # Each earlier turn has added a message and an answer to the history.
    first = len(conversation) + 1 - 2 * len(files_by_turn)
    files_at = {first + 2 * index: files for index, files in enumerate(files_by_turn)}
    said = [(message, files_at.get(number, [])) for number, message in enumerate(conversation)]
    variables: dict[str, Any] = {}
    if "files" in names:
        variables["files"] = list(map(_as_value, files_by_turn[-1]))
    if "messages" in names:
        variables["messages"] = [one | {"content": with_files(one["content"], files)} for one, files in said]
    if "ui_messages" in names:
        variables["ui_messages"] = [_ui_message(number, one, files) for number, (one, files) in enumerate(said)]
    return variables


def _ui_message(number: int, message: Mapping[str, Any], files: Sequence[InputFile]) -> dict[str, Any]:
    parts = [{"type": "text", "text": message["content"]}, *map(_ui_part, files)]
    return {"id": f"m{number}", "role": message["role"], "parts": parts}


def _ui_part(file: InputFile) -> dict[str, str]:
    return {"type": "file", "mediaType": file.media_type, "filename": file.name, "url": file.data_url()}


def _as_value(file: InputFile) -> dict[str, str]:
    value = {"name": file.name, "media_type": file.media_type, "base64": file.base64()}
    return value | {"text": file.text()} if file.kind == "text" else value


def as_multipart(fields: Mapping[str, Any]) -> tuple[str, bytes]:
    """The content type and the body of a form. A field that holds one of `files`, or a list of them, is an upload."""
    parts = [_form_part(name, one) for name, value in fields.items() for one in as_list(value) if one is not None]
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()
    divider = f"--{boundary}".encode()
    body = b"".join(divider + b"\r\n" + part + b"\r\n" for part in parts) + divider + b"--\r\n"
    return f"multipart/form-data; boundary={boundary}", body


def _form_part(name: str, value: Any) -> bytes:
    header = f'Content-Disposition: form-data; name="{name.translate(_ESCAPES)}"'
    if isinstance(value, dict) and value.keys() >= _FILE_KEYS:
        header += f'; filename="{value["name"].translate(_ESCAPES)}"\r\nContent-Type: {value["media_type"]}'
        content = b64decode(value["base64"])
    else:
        content = as_text(value).encode(errors="replace")
    return header.encode(errors="replace") + b"\r\n\r\n" + content
