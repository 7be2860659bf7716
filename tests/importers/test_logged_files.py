"""A logged picture becomes a file of its draft."""

import base64
import json

import pytest

from tests.harness.pictures import PDF, png
from tests.importers.drafts import as_lines, drafts
from tests.importers.exports import otlp, span

ENCODED = base64.b64encode(png()).decode()
TEXT = {"type": "text", "text": "What is the total?"}
REPLY = {"role": "assistant", "content": "12"}


def inline(media_type, content):
    url = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def chat(*parts):
    return {"messages": [{"role": "user", "content": [TEXT, *parts]}, REPLY]}


def traced(*parts):
    given = json.dumps([{"role": "user", "parts": list(parts)}])
    return otlp([span({"gen_ai.input.messages": given, "gen_ai.output.messages": json.dumps([REPLY])})])


def contents(project, turn):
    return [(project.path / "tasks/_support" / name).read_bytes() for name in turn["files"]]


LOGS = {
    "chat": lambda: chat(inline("image/png", png())),
    "messages": lambda: chat(
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}}
    ),
    "ollama": lambda: {"messages": [{"role": "user", "content": "Total?", "images": [ENCODED]}, REPLY]},
    "a span with no text": lambda: traced({"type": "blob", "mime_type": "image/png", "content": ENCODED}),
}


@pytest.mark.parametrize("log", LOGS)
def test_a_logged_picture_is_kept(project, log):
    done = project.cli("import", project.write("log.jsonl", as_lines(LOGS[log]())))
    [draft] = drafts(project)
    assert contents(project, draft["input"]) == [png()] and "Pictures and PDFs are not redacted" in done.out


def test_each_turn_keeps_its_files_and_the_drafts_load(project):
    later = [inline("application/pdf", PDF), inline("text/csv", b"to\nann@example.com")]
    two_turns = {"messages": [*chat(inline("image/png", png()))["messages"], *chat(*later)["messages"]]}
    project.cli("import", project.write("log.jsonl", as_lines(two_turns, chat(inline("image/png", png(1))))))
    single, longer = sorted(drafts(project), key=lambda draft: "turns" in draft)
    assert contents(project, single["input"]) == [png(1)] and contents(project, longer["turns"][0]) == [png()]
    pdf, text = contents(project, longer["turns"][1])
    assert pdf == PDF and text.startswith(b"to\n[hash:")
    assert len(project.json("tasks").tasks) == 2


def test_a_link_is_named_and_not_fetched(project, upstream):
    link = {"type": "image_url", "image_url": {"url": f"{upstream.url}/r.png?sig=private"}}
    sound = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    done = project.cli("import", project.write("log.jsonl", as_lines(chat(link, sound))))
    said = done.out + done.err
    assert f"lacks {upstream.url}/r.png, which the log only links to" in said and "audio/wav" in said
    assert "private" not in said and drafts(project)[0]["input"] == {"message": TEXT["text"]}
    assert not (project.path / "tasks/_support").exists()
