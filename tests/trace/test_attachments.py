"""Attached files are found in every API's form, and nothing else is taken for one."""

import base64
import json

import pytest

from agenteval.core.jsondata import encode
from agenteval.core.trace.attachments import attachments_in, links_in, may_hold_attachments, with_attachments_replaced
from agenteval.gateway.providers.ollama import Ollama
from tests.harness.pictures import PDF, png

PNG, OTHER, CSV = png(), bytes(range(256)), b"a,b\n1,2\n"


def b64(content):
    return base64.b64encode(content).decode()


def url(media_type, content):
    return f"data:{media_type};base64,{b64(content)}"


PICTURE = (PNG, "image/png", "")
ANTHROPIC = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": b64(PNG)}}
FORMS = {
    "chat": ({"type": "image_url", "image_url": {"url": url("image/png", PNG)}}, *PICTURE),
    "chat, wrong type": ({"type": "image_url", "image_url": {"url": url("image/jpeg", PNG)}}, *PICTURE),
    "chat file": ({"file": {"filename": "a/t.pdf", "file_data": b64(PDF)}}, PDF, "application/pdf", "t.pdf"),
    "chat audio": ({"input_audio": {"data": b64(OTHER), "format": "mp3"}}, OTHER, "audio/mp3", ""),
    "responses": ({"type": "input_image", "image_url": url("image/png", PNG)}, *PICTURE),
    "responses file": ({"filename": "t.csv", "file_data": url("text/csv", CSV)}, CSV, "text/csv", "t.csv"),
    "messages": (ANTHROPIC, *PICTURE),
    "messages tool result": ({"type": "tool_result", "content": [ANTHROPIC]}, *PICTURE),
    "gemini": ({"inlineData": {"mimeType": "video/mp4", "data": b64(OTHER)}}, OTHER, "video/mp4", ""),
    "gemini sdk": (
        {"inline_data": {"mime_type": "image/png", "data": base64.urlsafe_b64encode(PNG).decode()}},
        *PICTURE,
    ),
    "bedrock": ({"image": {"format": "png", "source": {"bytes": b64(PNG)}}}, *PICTURE),
    "bedrock document": ({"format": "csv", "name": "t", "source": {"bytes": b64(CSV)}}, CSV, "text/plain", "t"),
    "ollama": ({"role": "user", "name": "ann", "images": [b64(PNG)]}, *PICTURE),
    "ollama generate": (Ollama().prompt({"prompt": "Hi", "images": [b64(PNG)]}), *PICTURE),
    "a tool's JSON": ({"role": "tool", "content": json.dumps({"screenshot": b64(PNG)})}, *PICTURE),
    "in lines": ({"shot": base64.encodebytes(PNG).decode()}, *PICTURE),
    "in Markdown": (f"See ![it]({url('image/png', PNG)}).", *PICTURE),
    "a page as a picture": (url("image/png", b"<script></script>"), b"<script></script>", "text/plain", ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_is_found_in_each_form(form):
    value, content, media_type, name = FORMS[form]
    assert may_hold_attachments(encode(value))
    [found] = attachments_in(value)
    assert (found.content, found.reference["media_type"], found.reference["name"]) == (content, media_type, name)
    assert len(encode(with_attachments_replaced(value, lambda _: "x"))) < 200
    assert with_attachments_replaced(value, lambda attachment: attachment.encoded) == value
    assert not list(links_in([value]))


def test_text_and_signatures_are_no_files():
    others = [
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Refunds"}},
        {"type": "thinking", "signature": b64(OTHER)},
        {"data": "abcd", "bytes": "1024"},
        f"https://example.com/9j/{'a' * 60}",
        "Write data:image/png;base64, and then the picture.",
    ]
    assert not attachments_in(others)


def test_a_file_that_is_only_linked_is_named():
    parts = [
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        {"type": "input_file", "file_id": "file-1"},
        {"fileData": {"fileUri": "gs://b/c.pdf"}},
        {"type": "tool_use", "input": {"url": "https://example.com/page"}},
    ]
    assert list(links_in([{"role": "user", "content": parts}])) == [
        "https://example.com/a.png",
        "file-1",
        "gs://b/c.pdf",
    ]
