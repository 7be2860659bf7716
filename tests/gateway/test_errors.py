"""Whose fault a provider's error is, and what the agent gets of redirects and reply headers."""

import json
import time
import urllib.error
import urllib.request
import zlib
from contextlib import closing
from datetime import datetime
from sqlite3 import connect

import pytest

from agenteval.gateway.providers.base import BadReply
from agenteval.gateway.providers.chat import ChatCompletions
from agenteval.gateway.providers.errors import Cause, cause_in_reply, cause_of
from agenteval.gateway.providers.gemini import Gemini
from agenteval.gateway.providers.interactions import Interactions
from agenteval.gateway.providers.messages import Messages
from agenteval.gateway.reply_headers import for_replay
from tests.harness.upstream import Raw, completion, event
from tests.providers.replies import message, response

KEY = "sk-live-0123456789abcdef"
CLIENT = """\
import http.client, json, os
def send(method, path, variable="OPENAI_BASE_URL", **body):
    _, _, host, base = os.environ[variable].split("/", 3)
    connection = http.client.HTTPConnection(host)
    key = os.environ["OPENAI_API_KEY"]
    content = json.dumps({"model": "small", **body}) if body else None
    connection.request(method, f"/{base}/{path}", content, {"x-api-key": key, "x-own-login": key})
    return connection.getresponse()
"""
BEDROCK = "Model produced invalid sequence as part of ToolUse."
OLLAMA = """error parsing tool call: raw='{"note": "insufficient_quota, rate limit"]'"""


def good(body):
    return completion(body, {"role": "assistant", "content": "good"})


@pytest.fixture
def one(project, outside, monkeypatch):
    """A project with one task, whose provider is `outside`."""
    monkeypatch.setenv("OPENAI_BASE_URL", f"{outside.url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", outside.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    project.task("kind", "good")
    project.configure(models=[{"retry": {"max_attempts": 2, "backoff_base": 0}}], run={"retries": 0, "concurrency": 1})
    return project


@pytest.mark.parametrize(
    ("status", "text", "cause"),
    [
        (424, BEDROCK, Cause.MODEL_FAILED),
        (500, OLLAMA, Cause.MODEL_FAILED),
        (500, "Failed to parse tool call arguments as JSON", Cause.MODEL_FAILED),
        (500, "The model produced invalid content.", Cause.MODEL_FAILED),
        (400, '{"code": "tool_use_failed"}', Cause.MODEL_FAILED),
        (424, "An error occurred while streaming the response.", Cause.NO_CAPACITY),
        (403, '{"code": "misalignment_policy_violation"}', Cause.REFUSED),
        (403, "PERMISSION_DENIED: You do not have permission to access the File a1", Cause.REFUSED),
        (403, "AccessDeniedException: no identity-based policy allows the action", Cause.BAD_KEY),
        (400, "You're out of extra usage.", Cause.NO_MONEY),
        (429, '{"error":{"code":"quota_exceeded"}}', Cause.NO_MONEY),
        (403, "<html>Blocked</html>", Cause.FORBIDDEN),
        (401, "Missing scopes: model.request", Cause.BAD_KEY),
    ],
)
def test_whose_fault_an_error_is(status, text, cause):
    assert cause_of(status, text) is cause


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("malformed_function_call", Cause.MODEL_FAILED),
        ("safety", Cause.REFUSED),
        ("authentication", Cause.BAD_KEY),
        ("too_many_requests", Cause.SLOW_DOWN),
        ("api_error", Cause.NO_CAPACITY),
    ],
)
def test_a_failed_interaction_has_the_cause_that_its_code_names(code, cause):
    error = {"code": code, "message": "The language model stopped."}
    whole = json.dumps({"status": "failed", "errors": [error]}).encode()
    for content, streamed in ((whole, False), (event({"event_type": "error", "error": error}), True)):
        with pytest.raises(BadReply) as caught:
            Interactions().read(content, streamed)
        assert caught.value.cause is cause


def test_a_finish_reason_may_blame_the_account_or_the_models_call():
    with pytest.raises(BadReply) as caught:
        Gemini().parse({"candidates": [{"finishReason": "PUP_LIMITED_DISABLED"}]})
    assert caught.value.cause is Cause.FORBIDDEN
    assert Gemini().parse({"candidates": [{"finishReason": "UNEXPECTED_TOOL_CALL"}]}).malformed_call
    assert (
        Messages().parse({"content": [{"type": "tool_use"}], "stop_reason": "schema_enforcement_failed"}).malformed_call
    )


def test_a_key_need_not_be_allowed_what_calls_no_model():
    errors = [(403, "permission_error"), (401, "Missing scopes: api.model.read"), (401, "Incorrect API key")]
    assert [cause_of(*error, calls_model=False) for error in errors] == [Cause.REFUSED, Cause.REFUSED, Cause.BAD_KEY]


def test_errors_inside_a_reply_follow_the_same_rules():
    errors = [OLLAMA, {"type": "modelStreamErrorException", "message": BEDROCK}, {"type": "not_found_error"}]
    assert list(map(cause_in_reply, errors)) == [Cause.MODEL_FAILED, Cause.MODEL_FAILED, Cause.REFUSED]
    choice = {"message": {}, "finish_reason": "error", "error": {"code": 502, "message": BEDROCK}}
    with pytest.raises(BadReply) as caught:
        ChatCompletions().parse({"choices": [choice]})
    assert caught.value.cause is Cause.MODEL_FAILED


@pytest.mark.parametrize(
    "failure",
    [Raw({"error": OLLAMA}, 500), Raw([event({"error": OLLAMA})], headers={"Content-Type": "text/event-stream"})],
    ids=["as a status", "in a stream"],
)
def test_the_models_own_failure_is_scored_and_is_not_tried_again(one, outside, failure):
    agent = "def answer(m): return send('POST', 'chat/completions', messages=[], stream=True).read() and 'good'"
    one.write("agent.py", CLIENT + agent)
    outside.reply = lambda request: failure
    trial = one.only_trial()
    assert (trial["score"], len(outside.received)) == (0, 1) and "error parsing tool call" in trial["error"]


@pytest.mark.parametrize(
    ("refusal", "score"),
    [
        (Raw({"error": {"code": "misalignment_policy_violation"}}, 403), 0),
        (Raw(b"<html>Blocked</html>", 403), None),
        (Raw(status=302, headers={"Location": "/login"}), None),
        (Raw(status=307, headers={"Location": "/v1/chat/completions"}), None),
        (Raw(status=307), None),
    ],
)
def test_one_refused_request_does_not_stop_the_next(one, outside, refusal, score):
    one.task("first", "good")
    outside.reply = lambda request: refusal if b"first" in request.body else good({})
    done = one.json("run")
    assert b"first" in outside.received[0].body
    assert (done.tasks["first"]["score"], done.tasks["kind"]["score"]) == (score, 1)


def test_the_agent_gets_the_403_for_the_list_of_models(one, outside):
    one.write("agent.py", CLIENT + "def answer(m): return str(send('GET', 'models').status)")
    outside.reply = lambda request: Raw({"error": {"type": "permission_error"}}, 403)
    assert one.only_trial()["answer"] == "403"


def test_a_redirect_on_the_same_host_is_followed_with_the_key(one, outside):
    moved = Raw(status=308, headers={"Location": "/new"})
    outside.reply = lambda request: good({}) if request.path == "/new" else moved
    assert one.only_trial()["passed"]
    first, second = outside.received
    assert (second.body, second.headers["authorization"]) == (first.body, f"Bearer {KEY}")


def test_no_redirect_takes_the_key_to_another_host(one, outside):
    with closing(type(outside)()) as other:
        other.reply = lambda request: Raw(b"good")
        outside.reply = lambda request: Raw(status=307, headers={"Location": f"{other.url}/file"})
        assert f"a redirect to {other.url}" in one.json("run").reasons and not other.received

        one.write("agent.py", CLIENT + "def answer(m): return send('GET', 'files/1/content').read().decode()")
        assert one.only_trial()["passed"]
        outside.reply = lambda request: Raw(status=302, headers={"Location": f"{other.url}/file?key={KEY}"})
        done = one.json("run", "--no-cache")
        assert done.code == 4 and KEY not in done.out + done.err
        assert len(other.received) == 1 and KEY not in str(other.received)


@pytest.mark.parametrize(
    "call",
    ["'chat/completions', messages=[]", "'chat/completions', messages=[], stream=True", "'embeddings', input=['a']"],
)
def test_reply_headers_are_passed_on_and_replayed_without_secrets_or_waits(one, outside, call):
    def reply(request):
        body = json.loads(request.body)
        raw = good(body) if "messages" in body else Raw({"data": [{"index": 0, "embedding": [0.5]}]})
        raw.headers = {"Content-Type": "text/event-stream"} if body.get("stream") else {}
        raw.headers |= {"X-Request-Id": "req_1", "Set-Cookie": "login=crumbs", "X-Echo": KEY}
        raw.headers |= {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-limit-tokens": "60"}
        return raw

    names = ["x-request-id", "x-ratelimit-remaining-tokens", "set-cookie", "x-echo"]
    agent = f"def answer(m):\n  reply = send('POST', {call})\n  reply.read()\n"
    agent += f"  return ' '.join(str(reply.getheader(name)) for name in {names})\n"
    outside.reply = reply
    one.write("agent.py", CLIENT + agent)
    assert one.only_trial()["answer"] == "req_1 0 None [key hidden]"
    one.write("agent.py", f"{CLIENT}{agent}# a comment")
    assert one.only_trial("--offline")["answer"] == "req_1 60 None [key hidden]"
    with closing(connect(one.path / ".git/agenteval/cache/cache.db")) as database:
        rows = [value for (value,) in database.execute("SELECT value FROM Cache")]
    stored = b"".join(value if value.startswith(b"{") else zlib.decompress(value) for value in rows)
    assert b"x-echo" in stored and b"crumbs" not in stored and KEY.encode() not in stored


def test_a_replayed_rate_limit_is_already_reset_in_each_providers_form():
    resets = ["6m0s", "59.5", "2999-01-01T00:00:00Z", "32000000000", "32000000000000"]
    span, seconds, date, stamp, millis = (for_replay({"x-ratelimit-reset": r})["x-ratelimit-reset"] for r in resets)
    assert (span, seconds) == ("0s", "0")
    for moment in (datetime.fromisoformat(date).timestamp(), int(stamp), int(millis) / 1000):
        assert time.time() - 60 < moment <= time.time()
    spent = {"retry-after": "30", "anthropic-ratelimit-tokens-remaining": "0", "anthropic-ratelimit-tokens-limit": "9"}
    assert list(for_replay(spent).values()) == ["0", "9", "9"]


USES_A_CONTAINER = """
def answer(message):
    first = json.load(send("POST", "responses", input=message))
    tools = [{"type": "code_interpreter", "container": first["output"][0]["container_id"]}]
    return send("POST", "responses", input=open("prompt.txt").read(), tools=tools).read().decode()
"""
DOWNLOADS_A_FILE = """
def answer(message):
    first = json.load(send("POST", "v1/messages", "ANTHROPIC_BASE_URL", messages=[]))
    file = first["content"][0]["content"]["content"][0]["file_id"]
    open("prompt.txt").read()
    return send("GET", f"v1/files/{file}/content", "ANTHROPIC_BASE_URL").read().decode()
"""


@pytest.mark.parametrize(
    ("agent", "gone"),
    [
        (USES_A_CONTAINER, Raw({"error": {"message": "Container is expired."}}, 400)),
        (USES_A_CONTAINER, Raw({"error": {"message": "Internal server error"}}, 500)),
        (USES_A_CONTAINER, Raw({"output": [{"type": "result", "error_code": "container_expired"}]})),
        (DOWNLOADS_A_FILE, Raw({"error": {"type": "not_found_error"}}, 404)),
    ],
    ids=["container", "container, as a 500", "container, as a result", "file"],
)
def test_a_container_or_file_that_the_provider_dropped_is_made_again(one, outside, agent, gone):
    kept = []

    def reply(request):
        if "held_" in str(request):
            return response({}, "good") if any(held in str(request) for held in kept) else gone
        kept.append(f"held_{len(outside.received)}_")
        if request.path.endswith("responses"):
            raw = response({}, "made")
            raw.body["output"].insert(0, {"type": "code_interpreter_call", "id": "ci_1", "container_id": kept[-1]})
        else:
            raw, result = message({}, "made"), {"content": [{"file_id": kept[-1]}]}
            raw.body["content"].insert(0, {"type": "code_execution_tool_result", "content": result})
        return raw

    outside.reply = reply
    one.write("agent.py", CLIENT + agent)
    assert one.only_trial()["passed"]
    kept.clear()
    one.write("prompt.txt", "other")
    assert one.only_trial()["passed"] and len(kept) == 1


def test_a_chat_call_outside_a_trial_is_refused_once_the_agent_has_started(one, outside):
    """The judge is asked after the agent's trial is over, so the provider calls the agent's address just then."""
    statuses = []

    def reply(request):
        body = json.loads(request.body)
        if "response_format" not in body:
            return good(body)
        address = json.loads(outside.received[0].body)["messages"][0]["content"]
        try:
            late = json.dumps({"model": "small", "messages": []}).encode()
            statuses.append(urllib.request.urlopen(f"{address}/chat/completions", late).status)
        except urllib.error.HTTPError as error:
            statuses.append(error.code)
        verdict = json.dumps({"scores": {"kind": {"score": 5, "reason": "Yes."}}})
        return completion(body, {"role": "assistant", "content": verdict})

    outside.reply = reply
    one.write(
        "agent.py", "import os\nfrom llm import ask\nask(os.environ['OPENAI_BASE_URL'])\ndef answer(m): return 'Hi.'"
    )
    one.task("kind", evaluation={"llm_rubric": [{"dimension": "kind", "description": "It is kind."}]})
    one.configure(scoring={"judge": {"model": "judge"}})
    assert one.only_trial()["passed"]
    assert (statuses, len(outside.received)) == ([403], 2)


def test_the_judges_model_is_tried_again_when_it_fails(one, outside):
    verdict = json.dumps({"scores": {"kind": {"score": 5, "reason": "Yes."}}})
    replies = [completion({}, {"role": "assistant", "content": verdict}), Raw({"error": OLLAMA}, 500)]
    outside.reply = lambda request: replies.pop()
    one.write("agent.py", "def answer(m): return 'Hi.'")
    one.task("kind", evaluation={"llm_rubric": [{"dimension": "kind", "description": "It is kind."}]})
    one.configure(models=[{"retry": {"backoff_base": 0}}], scoring={"judge": {"model": "judge"}})
    assert one.only_trial()["passed"]
    assert outside.received[0].body == outside.received[1].body
