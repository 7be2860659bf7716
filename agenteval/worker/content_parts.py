"""Files as parts of a model request, for the built-in agent and the judge. Both keep Chat Completions' form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .input_files import InputFile

# How a provider takes a PDF. Gemini's Chat Completions takes it as it does a picture. Anthropic's takes none, so such a
# request goes to its Messages API.
AS_FILE, AS_PICTURE, BY_MESSAGES_API = "as_file", "as_picture", "by_messages_api"
Part = dict[str, Any]


def text_part(text: str) -> Part:
    return {"type": "text", "text": text}


def file_part(file: InputFile) -> Part:
    if file.kind == "text":
        return text_part(file.labelled_text())
    if file.kind == "pdf":
        return {"type": "file", "file": {"filename": file.name, "file_data": file.data_url()}}
    return {"type": "image_url", "image_url": {"url": file.data_url()}}


def with_files(content: str | list[Part], files: Sequence[InputFile]) -> str | list[Part]:
    """A message's content, and then the files. Text alone stays one string, which every server takes."""
    if isinstance(content, str) and all(file.kind == "text" for file in files):
        return "\n\n".join([content, *(file.labelled_text() for file in files)])
    own = [text_part(content)] if isinstance(content, str) else content
    return [*own, *map(file_part, files)]


def needs_messages_api(messages: Sequence[dict[str, Any]], pdf_form: str) -> bool:
    lists = (message["content"] for message in messages if isinstance(message.get("content"), list))
    return pdf_form == BY_MESSAGES_API and any(part.get("type") == "file" for parts in lists for part in parts)


def for_chat(messages: Sequence[dict[str, Any]], pdf_form: str) -> list[dict[str, Any]]:
    """The messages, with each PDF in the form that this provider's Chat Completions takes."""
    adapted = []
    for message in messages:
        if pdf_form == AS_PICTURE and isinstance(message.get("content"), list):
            message = {**message, "content": [_as_picture(part) for part in message["content"]]}
        adapted.append(message)
    return adapted


def _as_picture(part: Part) -> Part:
    return (
        {"type": "image_url", "image_url": {"url": part["file"]["file_data"]}} if part.get("type") == "file" else part
    )


def for_responses(item: dict[str, Any]) -> dict[str, Any]:
    """An item of a conversation, with a user's parts as OpenAI's Responses API names them."""
    if item.get("role") != "user" or not isinstance(item.get("content"), list):
        return item
    return {**item, "content": [_responses_part(part) for part in item["content"]]}


def _responses_part(part: Part) -> Part:
    if part.get("type") == "text":
        return {"type": "input_text", "text": part["text"]}
    if part.get("type") == "image_url":
        return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
    return {"type": "input_file", **part["file"]} if part.get("type") == "file" else part
