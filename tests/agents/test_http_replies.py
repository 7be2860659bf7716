"""Reading a server's reply, and the mistakes that a mapping can hold."""

import json

import jmespath
import pytest

from agenteval.core.errors import InputError
from agenteval.runner.agents.http.streams import events_of, known_result, require_whole
from agenteval.runner.agents.paths import likely_path
from agenteval.suite.config.file import parse_config
from agenteval.suite.http_mapping import RequestTemplate
from agenteval.worker.results import AgentFailed

SSE, TEXT, LINES = "text/event-stream", "text/plain", "application/x-ndjson"


def sse(*events):
    return "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)


def lines(*events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)


def chunk(text, finish=None):
    return {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": finish}]}


def delta(text, kind="text-delta"):
    return {"type": kind, "id": "0", "delta": text}


def read(text, kind):
    events = events_of(text, kind, guess_json_lines=False)
    require_whole(events, text)
    return events


START, STEP, FINISH = {"type": "text-start"}, {"type": "finish-step"}, {"type": "finish"}


@pytest.mark.parametrize(
    ("text", "kind", "answer"),
    [
        (sse(chunk("It "), chunk("is."), {"choices": [], "usage": {}}, "[DONE]"), SSE, "It is."),
        (sse(chunk("It "), chunk("is.", "stop")).replace("\n", "\r\n"), TEXT, "It is."),
        (lines(chunk("a\u2028b"), chunk(None, "stop")), TEXT, "a\u2028b"),
        (sse(delta("Hm", "reasoning-delta"), START, delta("One."), STEP, delta("Two."), FINISH), SSE, "One.\n\nTwo."),
        (sse(delta("Wrong"), {"type": "reset-step"}, delta("Right"), "[DONE]"), SSE, "Right"),
        (sse({"type": "tool-output-error", "errorText": "no"}, delta("Sorry."), "[DONE]"), SSE, "Sorry."),
        ('f:{"messageId":"1"}\ng:"Hm"\n0:"It "\n0:"is."\ne:{"finishReason":"stop"}\n', TEXT, "It is."),
        (": ping\n\n" + sse("Pay", " ", "1.50", " see", "[2]", '"x"', "[DONE]"), SSE, 'Pay 1.50 see[2]"x"'),
        (sse('"It\\n"', '"is."'), SSE, "It\nis."),
        ("data: one\ndata: two\n\n", SSE, "one\ntwo"),
    ],
)
def test_the_usual_streams_need_no_answer(text, kind, answer):
    assert known_result(read(text, kind))["output"] == answer


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        (sse(delta("Paris"), {"type": "error", "errorText": "boom"}, "[DONE]"), SSE, "boom"),
        (sse(delta("Paris"), {"type": "abort"}, "[DONE]"), SSE, "abort"),
        (sse(delta("Paris"), {"type": "finish", "finishReason": "error"}, "[DONE]"), SSE, "an error"),
        (sse(chunk("Paris"), {"error": {"message": "boom"}}, "[DONE]"), SSE, "boom"),
        (sse(chunk("Paris"), chunk("", "error")), SSE, "an error"),
        (sse("Paris") + "event: error\ndata: boom\n\n", SSE, "boom"),
        ('0:"Paris"\n3:"boom"\n', TEXT, "boom"),
        (lines({"text": "Paris"}, {"type": "RUN_ERROR", "message": "boom"}), LINES, "boom"),
        (lines({"text": "Paris"}) + '{"text": "Fra', LINES, "cut short"),
        (sse(chunk("Paris")), SSE, "ended before"),
        (sse(START, delta("Paris")), SSE, "ended before"),
        (": ping\n\n", SSE, "no event"),
    ],
)
def test_a_stream_that_fails_or_is_cut_has_no_answer(text, kind, cause):
    with pytest.raises(AgentFailed, match=cause):
        read(text, kind)


@pytest.mark.parametrize(
    ("text", "kind"), [("data: is Latin", TEXT), ("Plain pieces", SSE), ("1: first\n2: second\n", TEXT), ("", TEXT)]
)
def test_text_is_no_stream(text, kind):
    assert events_of(text, kind, guess_json_lines=True) is None


def test_an_event_is_its_data_with_its_name():
    text = 'event: token\ndata: 42\n\nevent: end\ndata: {"id": 1}\n\n' + sse({"tool": "find", "error": "none"})
    assert read(text, SSE) == [
        {"event": "token", "data": "42"},
        {"event": "end", "id": 1},
        {"tool": "find", "error": "none"},
    ]


def test_an_ai_sdk_stream_tells_of_its_tool_calls():
    text = '9:{"toolCallId":"1","toolName":"find","args":{"n":1}}\na:{"toolCallId":"1","result":"found"}\n0:"Yes"\n'
    assert known_result(read(text, TEXT))["trajectory"] == [{"name": "find", "arguments": {"n": 1}, "output": "found"}]


@pytest.mark.parametrize(
    ("reply", "streamed", "found"),
    [
        ({"id": "x" * 40, "data": {"reply-text": "Yes"}, "sources": ["long " * 30]}, False, "Yes"),
        ({"messages": [{"content": "A long question?"}, {"role": "ai", "content": "Yes"}]}, False, "Yes"),
        ({"choices": [{"message": {"content": "Yes", "reasoning_content": "Let me think"}}]}, False, "Yes"),
        ([{"type": "start", "id": "7"}, {"type": "piece", "v": "Y"}, {"type": "piece", "v": "es"}], True, ["Y", "es"]),
        ([{"thread_id": "7"}, "Y", "es"], True, ["Y", "es"]),
    ],
)
def test_the_likely_path_finds_the_answer(reply, streamed, found):
    assert jmespath.search(likely_path(reply, streamed=streamed), reply) == found


def test_a_retrieved_context_is_not_taken_for_the_answer():
    reply = {"context": ["The tower stands in Paris."], "answer": "Paris"}
    assert likely_path(reply, streamed=False) == "answer"


def test_what_is_filled_into_a_request_stays_data():
    template = RequestTemplate(
        "http://host/{{ trial_id }}?q={{ message }}",
        {"X-Key": "a ${KEY} {{ message }}", "X-Thread": "{{ previous.ids[0] }}"},
        {"text": "{{ message }}", "thread": "{{ previous.ids[0] }}", "new": "{{ previous is none }}"},
    )
    turn = {"message": "${HOME}/{{ 1 }}&", "history": [], "trial_id": "t"}
    assert template.fill(turn, {}, None) == (
        "http://host/t?q=%24%7BHOME%7D%2F%7B%7B%201%20%7D%7D%26",
        {"X-Key": ["a ", "KEY", " ${HOME}/{{ 1 }}&"]},
        {"text": turn["message"], "thread": None, "new": True},
    )
    later = template.fill(turn, {}, {"ids": [7]})
    assert (later.headers["X-Thread"], later.body["thread"], later.body["new"]) == (["7"], 7, False)


@pytest.mark.parametrize(
    ("keys", "line", "fix"),
    [
        ('request:\n    a: 1\n    b: "{{ mesage }}"', 5, "Did you mean `message`?"),
        ('request:\n    a: ["{{ message }"]', 4, "not a valid template"),
        ("request:\n    a: {{ message }}", 4, "Quote text"),
        ('request: {a: "${MESSAGE}"}', 3, 'write "{{ message }}"'),
        ('request: {a: "{message}"}', 3, "never sends the task's message"),
        ("answer: $.choices.0.text", 3, "Did you mean `choices[0].text`?"),
        ("answer: data.reply-text", 3, '"reply-text"'),
        ("state: merg(a, b)", 3, "Did you mean `merge`?"),
        ("headers:\n    A: b\n    Authorization: Bearer $TOKEN", 5, "${NAME}"),
        ("headers: {'Authorization: Bearer hunter22': x}", 3, "Write `Name: value`"),
    ],
)
def test_a_mistake_is_told_with_its_line_and_its_fix(keys, line, fix):
    with pytest.raises(InputError) as caught:
        parse_config(f"agent:\n  url: http://127.0.0.1:1/\n  {keys}\n".encode())
    assert any(problem.line == line and fix in problem.text for problem in caught.value.problems), caught.value
    assert "hunter22" not in str(caught.value)
