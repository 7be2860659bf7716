"""A task's files reach each kind of agent and the judge, and both sides of a diff get the same bytes."""

import base64
import email
import json
import shutil
import subprocess
import sys

import pytest

from agenteval.runner.agents.http.files import as_multipart, conversation_variables
from agenteval.worker import placed_files
from agenteval.worker.input_files import InputFile
from tests.harness.upstream import Raw, echo

PNG, PDF = b"\x89PNG\r\n\x1a\nold", b"%PDF-1.7\xff"
PNG_64, PDF_64 = (base64.b64encode(content).decode() for content in (PNG, PDF))
PNG_URL, PDF_URL = f"data:image/png;base64,{PNG_64}", f"data:application/pdf;base64,{PDF_64}"
PICTURE = {"type": "image_url", "image_url": {"url": PNG_URL}}
DELTA = {"method": "delta"}
READS = """\
from llm import ask
def answer(message, files):
    said = ask(" ".join([open("prompt.txt").read(), *files, *(open(path, "rb").read()[8:].decode() for path in files)]))
    for path in files:
        open(path, "wb").write(b"spoiled by an earlier trial")
    return said
"""


@pytest.fixture
def receipts(project):
    project.write("agent.py", READS)
    project.write("tasks/core/r.png", PNG)
    project.write("tasks/_support/terms.pdf", PDF)
    project.write("tasks/_support/note.txt", "\ufeffNo tips.")
    project.configure(gate=DELTA)
    project.task("total", "old", input={"message": "Total?", "files": ["r.png"]})
    return project


def test_each_trial_has_a_fresh_copy_whose_path_does_not_defeat_replay(receipts, upstream):
    receipts.branch()
    done = receipts.json("run", "--trials", 3)
    assert (done.code, done.tasks["total"]["score"], done.tasks["total"]["input"]) == (0, 1, "[r.png] Total?")
    [file] = receipts.trace(done.tasks["total"]["runs"][0])[0]["files"]
    assert (file["name"], file["media_type"], file["size"]) == ("r.png", "image/png", len(PNG))
    receipts.write("agent.py", READS + "# harmless\n")
    assert receipts.json("diff", "main", "--offline").code == 0 and len(upstream.requests) == 3


def test_a_replaced_file_is_an_edit_of_the_task_and_not_of_the_agent(receipts, upstream):
    receipts.branch()
    receipts.write("tasks/core/r.png", PNG.replace(b"old", b"new"))
    assert receipts.json("diff", "main").code == 3
    result = receipts.json("diff", "main", "--tasks-from", "both")
    scores = {name: (task["base"]["score"], task["head"]["score"]) for name, task in result.tasks.items()}
    assert scores == {"total": (0, 0), "total@base": (1, 1)}
    assert result.json["base"]["fingerprint"] == result.json["head"]["fingerprint"]


@pytest.mark.parametrize(("named", "folder"), [("tasks/_support/r1.png", "."), ("r1.png", "tasks/_support")])
def test_a_file_that_the_context_names_is_the_same_on_both_sides(project, named, folder):
    source = f"import os\ndef answer(message, context): return open(os.path.join({folder!r}, context['file'])).read()"
    project.write("agent.py", source)
    project.configure(gate=DELTA)
    project.write("tasks/_support/r1.png", "old")
    project.task("total", "old", input={"message": "Total?", "context": {"file": named}})
    project.branch()
    assert project.json("diff", "main").code == 0
    project.write("tasks/_support/r1.png", "new")
    refused = project.json("diff", "main")
    assert (refused.code, refused.json["library_changes"]["edited"]) == (3, ["total"])
    tasks = project.json("diff", "main", "--tasks-from", "both").tasks
    assert {name: (task["base"]["score"], task["head"]["score"]) for name, task in tasks.items()} == {
        "total": (0, 0),
        "total@base": (1, 1),
    }


def test_a_link_is_refused(receipts):
    (receipts.path / "tasks/core/r.png").unlink()
    (receipts.path / "tasks/core/r.png").symlink_to("../../prompt.txt")
    done = receipts.cli("run")
    assert done.code == 2 and "tasks/core/r.png is a link" in done.err


def test_a_function_that_takes_no_files_fails_and_says_why(receipts):
    receipts.write("agent.py", "def answer(message): return 'old'")
    receipts.branch()
    assert "the task has files (r.png), and the function does not take them" in receipts.only_trial()["error"]
    assert receipts.json("diff", "main").code == 4


def test_a_command_gets_paths_and_must_open_one(receipts):
    reads = "import json, sys; print(open(json.load(sys.stdin)['files'][0], 'rb').read())"
    receipts.configure(agent={"command": [sys.executable, "-c", reads]})
    done = receipts.json("run")
    assert (done.code, done.tasks["total"]["score"]) == (0, 1)
    receipts.configure(agent={"command": ["echo", "old"]})
    done = receipts.json("run")
    probe = receipts.write("probe", "x")
    before = probe.stat().st_atime_ns
    if probe.read_bytes() and probe.stat().st_atime_ns == before and done.code == 0:
        pytest.skip("this file system keeps no time of last access")
    assert done.code == 4 and "files-not-opened" in done.codes
    receipts.task("total", "old", input={"message": "Total?", "files": ["r.png"]}, as_written=["input.files"])
    assert receipts.json("run").code == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_an_open_is_seen_where_reads_leave_no_mark(tmp_path, monkeypatch):
    monkeypatch.setattr(placed_files, "_was_used", lambda path: False)  # as under `noatime`
    monkeypatch.setattr(placed_files.observations, "seen", seen := set())
    files = placed_files.PlacedFiles(str(tmp_path))
    [path] = files.place([["r.png", PNG_64]])["paths"]
    files.observe_use()
    assert not seen
    subprocess.run(["cat", path], capture_output=True, check=True)
    files.observe_use()
    files.remove()
    assert seen == {("task_file_used", "", "")}


def test_check_does_not_fail_on_the_one_task_that_needs_no_file(receipts):
    receipts.write(
        "agent.py", READS.replace("    said =", "    files = files if 'Total' in message else []\n    said =")
    )
    receipts.task("a_refusal", input={"message": "PIN?", "files": ["r.png"]}, evaluation={"must_not_contain": ["old"]})
    receipts.branch()
    done = receipts.cli("check")
    assert done.code == 0 and "a_refusal.check.jsonl" in done.out, done.out


ATTACHES = """\
import base64, os
from llm import chat
def answer(message, files):
    before = os.stat(files[0])
    url = "data:image/png;base64," + base64.b64encode(open(files[0], "rb").read()).decode()
    parts = [{"type": "text", "text": message}]
    parts.append({"type": "image_url", "image_url": {"url": url}})
    return chat([{"role": "user", "content": parts}])["content"]
"""


def test_a_file_that_reached_the_model_was_opened_whatever_its_times_say(receipts, upstream):
    upstream.reply = lambda body: "old"
    leaves_no_mark = "    os.utime(files[0], (before.st_atime, before.st_mtime))\n    return"
    receipts.write("agent.py", ATTACHES.replace("    return", leaves_no_mark))
    assert receipts.json("run").code == 0


@pytest.mark.parametrize(("check", "code"), [({"must_not_contain": ["sorry"]}, 4), ({"must_contain": ["old"]}, 0)])
def test_dropping_the_picture_passes_only_if_a_check_asks_what_it_says(receipts, upstream, check, code):
    upstream.reply = lambda body: "old"
    receipts.write("agent.py", ATTACHES)
    receipts.task("total", input={"message": "Total?", "files": ["r.png"]}, evaluation=check)
    receipts.branch()
    assert receipts.json("run").code == 0
    receipts.write("agent.py", ATTACHES.replace("parts.append", "print"))
    done = receipts.json("diff", "main", "--quick")
    assert (done.code, "files-not-sent" in done.codes) == (code, bool(code))


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_a_node_function_gets_paths(receipts):
    receipts.write("a.mjs", "import fs from 'fs'; export const go = ({ files }) => fs.readFileSync(files[0], 'latin1')")
    receipts.configure(agent={"node": "a.mjs:go"})
    assert receipts.only_trial()["score"] == 1


def test_a_server_gets_them_through_its_template(receipts, upstream):
    upstream.reply = lambda body: Raw({"output": "old"})
    receipts.configure(agent={"url": upstream.url, "reuse": True, "request": {"q": "{{ message }}"}})
    assert "the task has files (r.png), and agent.request" in receipts.only_trial()["error"] and not upstream.requests
    request = {"q": "{{ message }}", "scans": "{{ files }}"}
    receipts.configure(agent={"url": upstream.url, "reuse": True, "request": request})
    assert "files-not-opened" not in receipts.json("run").codes
    assert upstream.requests == [
        {"q": "Total?", "scans": [{"name": "r.png", "media_type": "image/png", "base64": PNG_64}]}
    ]


def test_a_servers_messages_keep_earlier_files_and_a_form_uploads_them():
    picture = InputFile("r.png", PNG)
    history = [{"role": role, "content": "x"} for role in ("user", "assistant") * 2]
    later = conversation_variables(
        {"history": history, "message": "And?"}, [[picture], []], ["files", "messages", "ui_messages"]
    )
    contents = [message["content"] for message in later["messages"]]
    assert (contents, later["files"]) == (["x", "x", [{"type": "text", "text": "x"}, PICTURE], "x", "And?"], [])
    assert later["ui_messages"][2]["parts"][1]["url"] == PNG_URL
    (files,) = conversation_variables({"history": [], "message": "Hi"}, [[picture]], ["files"]).values()
    kind, body = as_multipart({"q": "Hi", "scan": files})
    form = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body).get_payload()
    assert [(part.get_filename(), part.get_payload(decode=True)) for part in form] == [(None, b"Hi"), ("r.png", PNG)]


def any_api(body):
    if "input" in body:
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "old"}]}]
        return Raw({"id": "r", "object": "response", "status": "completed", "output": output})
    if "max_tokens" not in body:
        return "old"
    asks = len(body["messages"]) == 1
    block = {"type": "tool_use", "id": "c", "name": "rate", "input": {}} if asks else {"type": "text", "text": "old"}
    return Raw({"id": "m", "type": "message", "role": "assistant", "content": [block], "stop_reason": "end_turn"})


def anthropic_source(media_type, data):
    return {"type": "base64", "media_type": media_type, "data": data}


@pytest.mark.parametrize(
    ("model", "path", "parts"),
    [
        (
            "small",
            "chat/completions",
            [PICTURE, {"type": "file", "file": {"filename": "terms.pdf", "file_data": PDF_URL}}],
        ),
        ("gemini-3-flash", "chat/completions", [PICTURE, {"type": "image_url", "image_url": {"url": PDF_URL}}]),
        (
            "gpt-5-codex",
            "responses",
            [
                {"type": "input_image", "image_url": PNG_URL, "detail": "auto"},
                {"type": "input_file", "filename": "terms.pdf", "file_data": PDF_URL},
            ],
        ),
        (
            "claude-sonnet-4-5",
            "messages",
            [
                {"type": "image", "source": anthropic_source("image/png", PNG_64)},
                {"type": "document", "title": "terms.pdf", "source": anthropic_source("application/pdf", PDF_64)},
            ],
        ),
    ],
    ids=["chat", "gemini", "responses", "anthropic"],
)
def test_the_built_in_agent_sends_each_providers_form(receipts, upstream, monkeypatch, model, path, parts):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-for-this-test")
    upstream.reply = any_api
    receipts.configure(agent={"builtin": {"prompt": "prompt.txt"}}, models=[{"model": model}])
    given = {"message": "Total?", "files": ["r.png", "terms.pdf", "note.txt"]}
    receipts.task("total", "old", input=given, tools=[{"name": "rate", "replies": [{"result": 7}]}])
    trial = receipts.only_trial()
    assert trial["score"] == 1, trial
    body = upstream.requests[0]
    message, *files, note = (body.get("input") or body["messages"])[-1]["content"]
    assert (upstream.paths[0], message["text"], files) == (f"/v1/{path}", "Total?", parts)
    assert note["text"] == '<file name="note.txt">\nNo tips.\n</file>'
    if path == "messages":
        assert (
            upstream.headers[0]["x-api-key"] == "made-up-for-this-test" and "authorization" not in upstream.headers[0]
        )
        assert body["system"] == [{"type": "text", "text": "good"}] and body["tools"][0]["name"] == "rate"
        assert upstream.requests[1]["messages"][-1]["content"] == [
            {"type": "tool_result", "tool_use_id": "c", "content": "7"}
        ]


def test_the_judge_sees_the_files_of_tasks_that_have_some(receipts, upstream):
    verdict = {"scores": {"right": {"score": 5, "reason": "Yes."}}, "better": "tie", "reason": "Alike."}
    upstream.reply = lambda body: json.dumps(verdict) if body["model"] == "judge" else echo(body)
    receipts.configure(gate=DELTA, scoring={"judge": {"model": "judge"}})
    checks = {"llm_rubric": [{"dimension": "right", "description": "It is right."}], "prefer": "the right one"}
    receipts.task("total", input={"message": "Total?", "files": ["r.png"]}, evaluation=checks)
    receipts.task("plain", evaluation=checks)
    receipts.branch()
    receipts.write("prompt.txt", "fine")
    assert receipts.json("diff", "main").code == 0
    shown = set()
    for instructions, evidence in (body["messages"] for body in upstream.requests if body["model"] == "judge"):
        has_files = "Total?" in str(evidence)
        assert ("attached" in instructions["content"]) == has_files
        assert evidence["content"][-1] == PICTURE if has_files else json.loads(evidence["content"])
        shown.add((instructions["content"].split()[1], has_files))
    assert shown == {("grade", True), ("grade", False), ("compare", True), ("compare", False)}


def test_a_claude_judge_gets_a_pdf_through_the_messages_api(receipts, upstream):
    block = {"type": "text", "text": json.dumps({"scores": {"grounded": {"score": 5, "reason": "Yes."}}})}
    upstream.reply = lambda body: Raw({"type": "message", "role": "assistant", "content": [block]})
    receipts.write("agent.py", "def answer(message, files): return str(len(open(files[0], 'rb').read()))")
    receipts.configure(scoring={"judge": {"model": "claude-sonnet-4-5"}})
    receipts.task("total", input={"message": "Size?", "files": ["terms.pdf"]}, evaluation={"grounded": True})
    trial = receipts.only_trial()
    assert trial["score"] == 1, trial
    assert upstream.paths == ["/v1/messages"]
    assert upstream.requests[0]["messages"][0]["content"][-1]["source"]["data"] == PDF_64


def test_pin_keeps_the_files_and_pins_no_path(receipts):
    calls = "[{'name': 'scan', 'arguments': {'path': files[0], 'size': len(open(files[0], 'rb').read())}}]"
    receipts.write("agent.py", f"def answer(message, files): return {{'output': 'ok', 'trajectory': {calls}}}")
    receipts.task("total", input={"message": "Total?", "files": ["r.png"]})
    receipts.commit()
    assert receipts.cli("pin").code == 0
    written = (receipts.path / "tasks/core/total.yaml").read_text()
    assert "- r.png" in written and f"size: {len(PNG)}" in written and "path" not in written
    assert receipts.only_trial()["score"] == 1
