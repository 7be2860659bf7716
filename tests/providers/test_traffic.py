"""The formats through the gateway, from agents that use only the standard library."""

import pytest

from tests.harness.upstream import Raw
from tests.providers.replies import chat, message, named, response

CLIENT = """\
import http.client, json, os
def post(variable, path, **body):
    _, _, host, base = os.environ[variable].split("/", 3)
    connection = http.client.HTTPConnection(host)
    connection.request("POST", f"/{base}/{path}", json.dumps({"model": "small", **body}), {"api-key": "own-key-1"})
    text = connection.getresponse().read().decode()
    events = [json.loads(line[5:]) for line in text.splitlines() if line.startswith("data:")]
    return events or json.loads(text)
"""
CHAINED = """\
from client import post
def answer(message):
    first = post("OPENAI_BASE_URL", "responses", input=message)
    result = {"type": "function_call_output", "call_id": first["output"][0]["call_id"]}
    result["output"] = open("prompt.txt").read()
    last = post("OPENAI_BASE_URL", "responses", input=[result], previous_response_id=first["id"])
    return last["output"][0]["content"][0]["text"]
"""
STREAMS = """\
from client import post
def answer(message):
    events = post("ANTHROPIC_BASE_URL", "v1/messages", messages=[], stream=True)
    return "".join(event.get("delta", {}).get("text", "") for event in events)
"""


@pytest.fixture
def one(project):
    project.write("client.py", CLIENT)
    project.task("kind", "good")
    return project


def remembering(known):
    def reply(body):
        if "previous_response_id" not in body:
            first = response(body, ("look", {"q": 1}))
            known.append(first.body["id"])
            return first
        if body["previous_response_id"] not in known:
            return Raw({"error": {"message": "Previous response not found."}}, 400)
        return response(body, body["input"][0]["output"])

    return reply


def test_a_response_that_the_provider_forgot_is_drawn_again(one, upstream):
    one.write("agent.py", CHAINED)
    upstream.reply = remembering(known := [])
    one.cli("run")
    known.clear()
    one.write("prompt.txt", "good again")
    trial = one.only_trial()
    calls = [(step["tool"], step["args"], step["result"]) for step in one.trace(trial) if step["type"] == "tool_call"]
    assert (trial["answer"], calls, len(upstream.requests)) == ("good again", [("look", {"q": 1}, "good again")], 5)


def test_a_provider_that_never_keeps_responses_fails_the_agent(one, upstream):
    one.write("agent.py", CHAINED)
    reply = remembering(known := [])
    upstream.reply = lambda body: known.clear() or reply(body)
    assert one.only_trial()["outcome"] == "crashed"


@pytest.mark.parametrize(
    ("error", "requests", "code"),
    [("overloaded_error", 2, 0), ("invalid_request_error", 1, 4), ("credit balance is too low", 1, 4)],
)
def test_only_an_outage_in_a_stream_is_tried_again(one, upstream, error, requests, code):
    one.configure(run={"retries": 0})
    one.write("agent.py", STREAMS)
    broken = [Raw([*message({"stream": True}, "good").body[:-2], named("error", error={"type": error})])]
    upstream.reply = lambda body: broken.pop() if broken else message(body, "good")
    assert (one.cli("run").code, upstream.paths) == (code, ["/v1/messages"] * requests)


def test_embeddings_are_cached_and_are_not_the_models_answer(one, upstream):
    one.write("agent.py", "from client import post\ndef answer(m): return str(post('OPENAI_BASE_URL', 'embeddings'))")
    one.configure(models=[{"model": "big"}])
    upstream.reply = lambda body: Raw({"data": [{"embedding": "good"}], "usage": {"prompt_tokens": 3}})
    one.cli("run")
    one.write("unrelated.py", "")
    done = one.json("run")
    [trial] = done.tasks["kind"]["runs"]
    assert (trial["passed"], trial["tokens"], upstream.requests) == (True, 0, [{"model": "small"}])
    assert "Only the agent's embeddings reached" in done.err and "calls-passed-on" not in done.codes
    assert "calls-unseen" in done.codes


def test_a_reply_with_effects_is_not_replayed(one, upstream):
    one.write("agent.py", "from client import post\ndef answer(m): return str(post('OPENAI_BASE_URL', 'responses'))")
    upstream.reply = lambda body: Raw({"output": [{"type": "mcp_call", "name": "refund", "arguments": "{}"}]})
    one.cli("run")
    one.write("unrelated.py", "")
    assert (one.only_trial()["steps"], len(upstream.requests)) == (1, 2)


def test_azures_deployment_is_the_model(one, upstream, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", upstream.url.removesuffix("v1"))
    call = "post('AZURE_OPENAI_ENDPOINT', 'openai/deployments/mine/chat/completions?api-version=1')"
    one.write("agent.py", f"from client import post\ndef answer(m): return str({call})")
    upstream.reply = lambda body: chat(body, "good")
    step = one.trace(one.only_trial("--model", "big"))[1]
    assert (step["requested_model"], step["model"], upstream.headers[0]["api-key"]) == ("mine", "big", "own-key-1")
    assert upstream.paths == ["/openai/deployments/big/chat/completions?api-version=1"]
