"""An API of the server's own shape, through the command line."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from agenteval.runner.environments.workers import with_output
from tests.harness.upstream import Raw, Upstream, event

DELTA = {"method": "delta"}
SERVED = {"url": "http://127.0.0.1:${PORT}/chat", "serve": "python server.py ${PORT}"}
SERVER = """\
import json, os, sys, time
from http.server import BaseHTTPRequestHandler, HTTPServer
from llm import ask

READY_AT = time.time() + float(os.environ.get("WARM_UP", 0))

class Handler(BaseHTTPRequestHandler):
    def do_OPTIONS(self):
        if time.time() > READY_AT:
            self.send_error(405)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if time.time() < READY_AT:
            return self.send_error(503) if os.environ["MEANWHILE"] == "503" else None
        said = ask(f"good {body['message']}")
        if body["message"] == "busy":
            return self.send_error(503)
        user = self.headers.get("X-User")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"reply": f"{said} for {user}", "draft": "poor"}).encode())

HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture
def api(project):
    server = Upstream()
    server.configure = lambda **keys: project.configure(
        agent={"url": server.url, **keys, "reuse": True}, run={"concurrency": 1, "retries": 0}
    )
    yield server
    server.close()


def test_a_session_lasts_for_one_trial(project, api):
    def reply(body):
        thread = body["thread"] or len(api.requests)
        cookies = {"Set-Cookie": f"sid={thread}; HttpOnly; Secure"}
        return Raw({"thread": thread, "said": [{"text": "good"}], "cart": {"items": thread}}, headers=cookies)

    api.reply = reply
    request = {"text": "{{ message }}", "thread": "{{ previous.thread }}"}
    api.configure(request=request, answer="said[-1].text", state="{cart: cart}", headers={"cookie": "a=b"})
    for name, thread in (("a", 1), ("b", 3)):
        project.task(name, "good", turns=[{"message": "one"}, {"message": "two"}], expected={"cart.items": thread})
    done = project.json("run")
    assert [task["score"] for task in done.tasks.values()] == [1, 1] and done.code == 0
    assert [body["thread"] for body in api.requests] == [None, 1, None, 3]
    assert [sent["cookie"] for sent in api.headers] == ["a=b", "a=b; sid=1", "a=b", "a=b; sid=3"]


def test_a_request_may_name_the_workspace(project, api):
    api.reply = lambda body: Raw({"output": Path(body["at"], "note.txt").read_text() if body["at"] else "nowhere"})
    api.configure(request={"text": "{{ message }}", "at": "{{ workspace }}"})
    project.write("tasks/_support/workspaces/desk/note.txt", "good")
    project.task("with", "good", workspace="desk")
    project.task("without", "nowhere")
    assert [task["score"] for task in project.json("run").tasks.values()] == [1, 1]


PIECES = [event({"type": "piece", "text": text}) for text in ("go", "od")]


@pytest.mark.parametrize(
    ("reply", "keys", "told"),
    [
        (
            {"data": {"reply": "good"}},
            {"answer": "reply"},
            'agent.answer (.agenteval/config.yaml:3) found nothing in the reply: {"data": {"reply": "good"}}. '
            'Try `answer: "data.reply"`.',
        ),
        (PIECES, {"answer": "join('', [?type=='token'].text)"}, """Try `answer: "[?type=='piece'].text"`"""),
        (PIECES, {}, """Try `answer: "[?type=='piece'].text"`"""),
        ([*PIECES, event({"type": "error"})], {"answer": "[*].text"}, "reported an error"),
        ({"output": "good"}, {"state": "cart"}, "agent.state (.agenteval/config.yaml:3) found nothing"),
        ({"output": "good"}, {"request": {"user": "{{ context.user }}"}}, "config.yaml:4): unknown key `user`"),
    ],
)
def test_a_mapping_that_does_not_fit_is_no_answer(project, api, reply, keys, told):
    api.reply = lambda body: Raw(reply)
    api.configure(**keys)
    project.task("kind", evaluation={"must_not_contain": ["poor"]})
    done = project.json("run")
    assert done.code == 4 and told in done.reasons


def test_a_servers_log_follows_its_advice_after_one_full_stop():
    server = SimpleNamespace(output=lambda: "POST /chat")
    assert with_output(server, "Correct the path.") == "Correct the path. Its last output: POST /chat"


def test_the_pieces_that_a_path_finds_in_a_stream_are_joined(project, api):
    api.reply = lambda body: Raw(PIECES)
    api.configure(answer="[?type=='piece'].text")
    project.task("kind", evaluation={"equals": "good"})
    assert project.only_trial()["passed"]


def test_a_variable_that_is_not_set_stops_the_command(project, api):
    api.configure(headers={"Authorization": "Bearer ${SHOP_PASS}"})
    project.task("kind", "good")
    done = project.cli("run")
    assert done.code == 2 and "config.yaml:4) needs SHOP_PASS, which is not set" in done.err and not api.requests


@pytest.fixture
def served(project):
    project.write("server.py", SERVER)
    project.task("kind", "good")
    return project


def test_a_changed_mapping_is_tested_and_base_needs_none(served, upstream):
    served.configure(agent=SERVED, gate=DELTA)
    served.branch()
    served.configure(agent=SERVED | {"answer": "draft"}, gate=DELTA)
    done = served.json("diff")
    assert done.statuses == {"kind": "regressed"}
    assert "reply-taken-whole" not in [finding["code"] for finding in done.json["findings"]]


def test_a_header_is_never_kept_and_a_new_value_is_tried(served, monkeypatch):
    served.configure(agent=SERVED | {"answer": "reply", "headers": {"X-User": "${WHO}", "X-Plan": "gold-7731"}})
    served.task("kind", "for ada-4412")
    served.branch()
    printed = []
    for value, passes, cached in (("ada-4412", True, 0), ("ada-4412", True, 1), ("bob-9055", False, 0)):
        monkeypatch.setenv("WHO", value)
        printed.append(done := served.json("run"))
        assert (done.tasks["kind"]["runs"][0]["passed"], done.json["usage"]["cached_trials"]) == (passes, cached)
    served.configure(agent=SERVED | {"answer": "reply", "headers": {"X-User": "${WHO}", "X-Plan": "iron-2210"}})
    printed.append(served.json("diff"))
    assert "agent.headers.X-Plan: changed" in json.dumps(printed[-1].json)
    files = [path for path in served.path.rglob("*") if path.is_file() and path.name != "config.yaml"]
    kept = b"".join([*(path.read_bytes() for path in files), *((done.out + done.err).encode() for done in printed)])
    assert b"for [key hidden]" in kept and not any(value in kept for value in (b"bob-9055", b"gold-7731", b"iron-2210"))


@pytest.mark.parametrize("meanwhile", ["503", "hang up"])
def test_a_server_may_open_its_port_before_it_is_ready(served, monkeypatch, meanwhile):
    monkeypatch.setenv("MEANWHILE", meanwhile)
    monkeypatch.setenv("WARM_UP", "2")
    served.configure(agent=SERVED | {"answer": "reply"}, run={"retries": 0, "timeout": 1.5})
    assert served.only_trial()["passed"]


def test_a_request_that_reached_the_model_is_not_sent_again(served, upstream):
    served.configure(agent=SERVED, run={"retries": 0})
    served.task("kind", "good", input={"message": "busy"})
    trial = served.only_trial()
    assert "HTTP 503" in trial["error"] and [step["type"] for step in served.trace(trial)].count("model_call") == 1
