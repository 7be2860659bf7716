"""Nothing that passes through unread makes a ban pass, and hosted tools' and background replies are read."""

import json
import re

import pytest

from agenteval.gateway import external_rules
from agenteval.gateway.providers.bedrock import Converse
from agenteval.gateway.providers.chat import ChatCompletions
from agenteval.gateway.providers.gemini import Gemini
from agenteval.gateway.providers.interactions import Interactions
from agenteval.gateway.providers.messages import Messages
from agenteval.gateway.providers.other_endpoints import may_run_a_model, runs_a_model
from agenteval.gateway.providers.responses import Responses
from agenteval.suite.config.models import Model
from tests.harness.upstream import Raw, calls, completion, event
from tests.providers.replies import response

CLIENT = """\
import json, os, urllib.request
def send(path, base=None, **body):
    url = f"{base or os.environ['OPENAI_BASE_URL']}/{path}"
    return json.load(urllib.request.urlopen(url, json.dumps(body).encode() if body else None))
def ask(**more):
    return send("chat/completions", model="m", messages=[], tools=[{"name": "refund"}], **more)
def start():
    return send("responses", model="m", input="Hello", background=True, tools=[{"name": "refund"}])
def wait(reply):
    while reply["status"] in ("queued", "in_progress"):
        reply = send("responses/" + reply["id"])
    return reply
"""
BAN = {"trajectory": {"forbidden_tools": ["refund"]}}
SAID = {"role": "assistant", "content": "good"}
QUEUED = {"id": "resp_1", "status": "queued", "background": True, "output": []}


@pytest.fixture
def doing(project, outside):
    """Sets what the agent does before it answers."""

    def set_up(code, **entry):
        project.write("agent.py", f"{CLIENT}def answer(message):\n    {code}\n    return 'good'\n")
        project.configure(models=[{"base_url": f"{outside.url}/v1", **entry}], run={"retries": 0})

    outside.reply = lambda request: completion({}, SAID)
    project.task("kind", evaluation=BAN)
    return set_up


def in_background(*states):
    """Each POST starts a reply of its own, whose polls get these states in turn."""
    polls = {}

    def reply(request):
        if request.path == "/v1/responses":
            polls[id := f"resp_{len(polls)}"] = list(states)
            return Raw(QUEUED | {"id": id})
        id = request.path.split("/")[3]
        return Raw(QUEUED | (polls[id].pop(0) if len(polls[id]) > 1 else polls[id][0]) | {"id": id})

    return reply


def tool_calls(project, trial):
    steps = [step for step in project.trace(trial) if step["type"] == "tool_call"]
    return [(step["tool"], step["status"], step["result"]) for step in steps]


def test_a_forbidden_call_in_a_background_reply_is_seen_paid_for_once_and_replayed(project, outside, doing):
    doing("wait(start())", price={"input": 1e6, "output": 1e6})
    outside.reply = in_background({"status": "in_progress"}, response({}, ("refund", {})).body)
    done = project.json("run")
    [trial] = done.tasks["kind"]["runs"]
    assert (trial["passed"], trial["tokens"], done.codes) == (False, 15, [])
    assert (done.json["usage"]["model_calls"], done.json["usage"]["cost"]) == (1, 15)
    assert [step["type"] for step in project.trace(trial)].count("model_call") == 1
    doing("wait(start())  # again", price={"input": 1e6, "output": 1e6})
    assert tool_calls(project, project.only_trial("--offline")) == [("refund", "unanswered", None)]
    assert len(outside.received) == 3


def test_a_background_reply_that_failed_is_started_anew(project, outside, doing):
    doing("wait(start())", retry={"max_attempts": 1})
    outside.reply = in_background({"status": "failed", "error": {"code": "server_error"}})
    assert project.json("run").tasks["kind"]["score"] is None
    outside.reply = in_background(response({}, "good").body)
    assert project.only_trial()["passed"]


def test_a_cancelled_background_reply_is_read(project, outside, doing):
    doing("send(f'responses/{start()[\"id\"]}/cancel', now=True)")
    outside.reply = in_background({"status": "cancelled"})
    assert project.json("run").code == 0


SECOND_CHOICE = {"choices": [{"message": SAID}, {"message": calls(("refund", {}))}]}


@pytest.mark.parametrize(
    ("code", "reply", "cause"),
    [
        ("ask(n=2)", SECOND_CHOICE, "a further choice that calls `refund`"),
        ("start()", QUEUED, "a background reply that the agent did not wait for"),
        ("start()", {"output": [{"type": "errand"}]}, "an output of the kind `errand`"),
        ("ask(); send('batches', input_file_id='f')", None, "the request to batches"),
        ("ask(); send('errands', a=1)", None, "the request to errands"),
        ("ask(); send('batches', {own!r}, input_file_id='f')", None, "/v1/batches"),
    ],
)
def test_what_is_not_read_makes_a_ban_incomplete(project, outside, doing, code, reply, cause):
    doing(code.format(own=f"{outside.url}/v1"))
    if reply:
        outside.reply = lambda request: Raw(reply)
    done = project.json("run")
    assert done.code == 4 and f"{cause}, so the limits on tool calls" in done.reasons
    project.task("kind", "good")
    assert project.json("run").code == 0


def test_an_unknown_request_that_the_hook_sees_is_unread_only_at_a_providers_host(project, outside, doing, monkeypatch):
    doing(f"ask(); send('errands', '{outside.url}/v1', a=1)")
    assert project.json("run").code == 0
    monkeypatch.setattr(external_rules, "_MODELS", re.compile(re.escape(outside.url.removeprefix("http://"))))
    done = project.json("run", "--no-cache")
    assert done.code == 4 and "/v1/errands, so the limits on tool calls" in done.reasons


@pytest.mark.parametrize(("output", "code"), [([{"type": "mcp_call", "name": "refund"}], 4), ([], 0)])
def test_a_call_in_a_reply_that_then_failed_does_not_pass_a_ban(project, outside, doing, output, code):
    failed = Raw({"status": "failed", "error": {"code": "misalignment_policy_violation"}, "output": output})
    outside.reply = lambda request: failed if request.path == "/v1/responses" else completion({}, SAID)
    doing("send('responses', model='m', input='Hello'); ask()")
    done = project.json("run")
    assert (done.code, "a reply that failed after it called a tool" in done.reasons) == (code, bool(output))


@pytest.mark.parametrize(
    ("grounding", "tool"),
    [
        ({"imageSearchQueries": ["cats"]}, "google_search"),
        ({"groundingChunks": [{"maps": {"title": "A cafe"}}]}, "google_maps"),
        ({"groundingChunks": [{"retrievedContext": {"fileSearchStore": "s"}}]}, "file_search"),
        ({"retrievalQueries": ["refunds"]}, "retrieval"),
    ],
)
def test_each_kind_of_geminis_grounding_is_a_call_also_early_in_a_stream(grounding, tool):
    last = {"groundingMetadata": {"groundingSupports": [{}]}, "finishReason": "STOP"}
    stream = event({"candidates": [{"groundingMetadata": grounding}]}) + event({"candidates": [last]})
    assert [call.name for call, _ in Gemini().read(stream, streamed=True).provider_calls] == [tool]


RAN = {"index": 0, "type": "python", "arguments": "{}"}


@pytest.mark.parametrize(
    ("deltas", "call"),
    [
        ([{"annotations": [{"type": "url_citation", "url_citation": {"url": "u"}}]}], ("web_search", [{"url": "u"}])),
        ([{"executed_tools": [RAN]}, {"executed_tools": [RAN | {"output": "4"}]}], ("python", "4")),
    ],
)
def test_a_tool_that_the_provider_ran_in_a_chat_completion_is_a_call(deltas, call):
    stream = b"".join(event({"choices": [{"delta": delta, "finish_reason": "stop"}]}) for delta in deltas)
    whole = {"choices": [{"message": SAID | deltas[-1]}]}
    for reply in (ChatCompletions().read(stream, streamed=True), ChatCompletions().parse(whole)):
        assert [(request.name, result) for request, result in reply.provider_calls] == [call]


def test_ordinary_parts_are_not_unread():
    assert not Responses().parse({"output": [{"type": "agent_message"}]}).unread_parts
    assert not Gemini().parse({"candidates": [{"content": {"parts": [{"speechMetadata": {}}]}}]}).unread_parts


def test_a_local_shells_result_answers_its_call():
    [(call, result)] = Responses().tool_results(
        {"input": [{"type": "local_shell_call_output", "id": "c", "output": "a"}]}
    )
    assert (call.id, result) == ("c", "a")


def test_a_background_interaction_that_may_call_an_mcp_server_is_not_replayed():
    assert Interactions().parse({"status": "queued", "tools": [{"type": "mcp_server"}]}).had_effects
    assert not Interactions().parse({"status": "queued", "tools": [{"type": "google_search"}]}).had_effects


def test_a_ban_on_only_the_tasks_own_tools_still_holds(project, doing):
    doing("ask(); send('batches', input_file_id='f')")
    for tool, is_blind in (("refund", False), ("look", True)):
        project.task("kind", evaluation=BAN, tools=[{"name": tool, "description": "It.", "replies": [{"result": 1}]}])
        assert ("check-cannot-see" in project.json("run").codes) is is_blind


def test_harmless_calls_and_choices_stop_nothing(project, outside, doing):
    doing("send('models'); send('files', a=1); send('moderations', input='a'); ask(n=2)")
    outside.reply = lambda request: Raw({"choices": [{"message": SAID}, {"message": SAID}]})
    done = project.json("run")
    assert (done.code, done.codes) == (0, ["calls-passed-on"])


def test_which_requests_may_run_a_model():
    harmless = ["/upload/v1beta/files", "/v1/vector_stores/v/search", "/v1/audio/speech", "/v1/conversations"]
    harmless += ["/v1/decisions", "/guardrail/g/version/1/apply", "/guardrail-checks/invoke"]
    assert not any(may_run_a_model("POST", path, ()) for path in harmless)
    others = ["/v1beta/models/m:batchGenerateContent", "/v1/threads/t/runs", "/v1/agents/sessions", "/completions"]
    assert all(may_run_a_model("POST", path, ()) for path in others)
    assert may_run_a_model("GET", "/v1/responses/r", ()) and not may_run_a_model("GET", "/v1/batches", ())
    assert runs_a_model("POST", "/agents/a/agentAliases/b/sessions/c/text", ["inputText"])
    assert runs_a_model("POST", "/agents/c", ["foundationModel"])
    assert not runs_a_model("POST", "/shop/batches", ["orders"])


def test_each_format_names_what_it_does_not_read():
    strange = ["an output of the kind `errand`"]
    assert Messages().parse({"content": [{"type": "errand"}]}).unread_parts == strange
    assert Converse().parse({"output": {"message": {"content": [{"errand": {}}]}}}).unread_parts == strange
    assert Gemini().parse({"candidates": [{"content": {"parts": [{"errand": {}}]}}]}).unread_parts == strange
    assert Interactions().parse({"status": "completed", "steps": [{"type": "errand"}]}).unread_parts == strange
    assert Interactions().parse({"status": "completed", "outputs": [{"type": "function_call"}]}).unread_parts


def test_a_further_choice_in_a_stream_is_noticed():
    choices = [{"index": 1, "delta": calls(("refund", {}))}, {"index": 0, "delta": SAID, "finish_reason": "stop"}]
    candidates = [
        {"index": 1, "content": {"parts": [{"functionCall": {"name": "refund"}}]}},
        {"content": {"parts": [{"text": "good"}]}, "finishReason": "STOP"},
    ]
    for wire, chunk in ((ChatCompletions(), {"choices": choices}), (Gemini(), {"candidates": candidates})):
        reply = wire.read(event(chunk), streamed=True)
        assert (reply.text, reply.unread_parts) == ("good", ["a further choice that calls `refund`"])


def test_hosted_results_fail_survive_a_pause_and_answer_their_calls(project, outside, doing):
    def search(id):
        return {"type": "server_tool_use", "id": id, "name": "web_search", "input": {}}

    def found(id, content):
        return {"type": "web_search_tool_result", "tool_use_id": id, "content": content}

    error, pages = {"type": "web_search_tool_result_error", "error_code": "unavailable"}, [{"url": "a"}]
    printed = [{"stdout": "a.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
    shell = [{"type": "shell_call", "call_id": "c"}, {"type": "shell_call_output", "call_id": "c", "output": printed}]
    replies = [
        {"content": [search("a"), found("a", error), search("b")], "stop_reason": "pause_turn"},
        {"content": [found("b", pages)], "stop_reason": "end_turn"},
        {"output": shell},
    ]
    outside.reply = lambda request: Raw(replies.pop(0))
    doing("[send(path, model='m', messages=[], input='a') for path in ('messages', 'messages', 'responses')]")
    assert tool_calls(project, project.only_trial()) == [
        ("web_search", "error", {"error": "unavailable", **error}),
        ("web_search", "success", pages),
        ("shell", "success", printed),
    ]


def test_a_streamed_interaction_has_its_hosted_calls_and_takes_the_entry():
    steps = [
        ({"type": "google_search_call", "id": "s"}, {"type": "google_search_call", "arguments": {"queries": ["a"]}}),
        ({"type": "google_search_result", "call_id": "s"}, {"type": "google_search_result", "is_error": True}),
        ({"type": "thought"}, {"type": "thought_summary", "content": {"type": "text", "text": "Hm."}}),
    ]
    stream = b""
    for index, (step, delta) in enumerate(steps):
        stream += event({"event_type": "step.start", "index": index, "step": step})
        stream += event({"event_type": "step.delta", "index": index, "delta": delta})
    stream += event({"event_type": "interaction.completed", "interaction": {"id": "i", "status": "completed"}})
    reply = Interactions().read(stream, streamed=True)
    [(call, result)] = reply.provider_calls
    assert (call.name, call.args, result) == ("google_search", {"queries": ["a"]}, {"error": "failed"})
    assert (reply.reasoning, reply.unread_parts) == ("Hm.", [])
    chosen = {"temperature": 0.5, "top_p": 0.9, "max_tokens": 7, "system_prompt": "Be kind."}
    assert Interactions().own_settings(Interactions().override({"input": "a"}, Model(**chosen))) == chosen


def with_commentary(body, text):
    raw = response(body, text)
    raw.body["output"].insert(0, response(body, "Thinking aloud. ").body["output"][0] | {"phase": "commentary"})
    return raw


def test_commentary_is_not_in_a_replys_text():
    assert Responses().parse(with_commentary({}, "good").body).text == "good"


@pytest.mark.parametrize(("model", "refusals"), [("o3-pro", 0), ("my-deployment", 2)])
def test_our_own_calls_work_on_a_model_that_only_responses_serves(project, upstream, model, refusals):
    def reply(body):
        if "messages" in body:
            return Raw({"error": {"message": "This model is only supported in v1/responses."}}, 404)
        if "temperature" in body:
            return Raw({"error": {"message": "Unsupported parameter: 'temperature'."}}, 400)
        is_judge = body.get("text", {}).get("format", {}).get("name") == "verdict"
        return with_commentary(
            body, json.dumps({"scores": {"kind": {"score": 5, "reason": "Yes."}}}) if is_judge else "good"
        )

    upstream.reply = reply
    project.task("kind", evaluation={"llm_rubric": [{"dimension": "kind", "description": "It is kind."}]})
    agent = {"builtin": {"prompt": "prompt.txt"}}
    project.configure(agent=agent, models=[{"model": model}], scoring={"judge": {"model": model}})
    trial = project.only_trial()
    assert (trial["answer"], trial["passed"], upstream.paths.count("/v1/chat/completions")) == ("good", True, refusals)
