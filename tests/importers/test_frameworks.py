"""The user's conversation is found among side calls, under scaffolding, and in each tracer's export."""

import base64
import json

import pytest

from agenteval.commands.importers.conversation import Skipped
from agenteval.commands.importers.registry import read_conversations
from tests.harness.pictures import png
from tests.importers.drafts import as_lines, drafts, files_of, story
from tests.importers.exports import ANSWER, ARGS, CHAT, QUESTION, RESULT, STORY, inference, otlp, span

ENCODED = base64.b64encode(png()).decode()
PICTURE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}


def chat(system, *texts):
    said = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]
    return [{"role": "system", "content": system}, *said]


def call(system, *texts, **place):
    *given, reply = chat(system, *texts)
    return inference(given, reply, **place)


def told(*values):
    found = [one for one in read_conversations(as_lines(*values), "log") if not isinstance(one, Skipped)]
    return [(turn.message, turn.answer) for one in found for turn in one.turns]


MAIN = call("Be brief.", QUESTION, ANSWER)
GUARD = span({"openinference.span.kind": "GUARDRAIL"}, name="guard")
SIDE_CALLS = {
    "guardrail spans": [
        GUARD,
        call("", "Is it rude?", "No.", parent="guard"),
        MAIN,
        call("", ANSWER, "Fine.", parent="guard"),
    ],
    "a guardrail with no span": [MAIN, call("Is this homework?", QUESTION, '{"homework": false}')],
    "a planner's template": [call("", f"List the steps for: {QUESTION}", "Look it up."), MAIN],
    "a planner's step": [
        call("You are a planner.", QUESTION, "1. Find the order."),
        call("", "Find the order.", ANSWER),
    ],
    "a plan in the prompt": [
        call("You are a planner.", QUESTION, "Look."),
        call("", f"{QUESTION}\nPlan: Look.", ANSWER),
    ],
    "a titler that goes on": [MAIN, call("Be brief.", QUESTION, ANSWER, "Write a title for this chat.", "Order 7")],
    "a titler in German": [MAIN, call("Erfinde eine Überschrift.", f"{QUESTION}\n{ANSWER}", "Bestellung 7")],
    "a critic": [MAIN, call("You are a critic.", ANSWER, "That is clear enough.")],
    "a hand-off to a trip planner": [
        call("Greet.", QUESTION, "One moment."),
        call("You are a trip planner.", QUESTION, ANSWER),
    ],
}


@pytest.mark.parametrize("name", SIDE_CALLS)
def test_a_side_call_is_not_the_conversation(name):
    assert told(otlp(SIDE_CALLS[name])) == [(QUESTION, ANSWER)]


def test_a_titler_of_its_own_is_no_turn_and_no_draft():
    titler = ("Generate a short title for the conversation.", QUESTION, "Order 7")
    session = {"session.id": "s"}
    assert told(otlp([MAIN], root=session), otlp([call(*titler)], "t2", root=session, start=9)) == [(QUESTION, ANSWER)]
    assert told(chat(*titler)) == []
    assert told(chat("", QUESTION, ANSWER, "Title this chat.", "Order 7")) == [(QUESTION, ANSWER)]


def test_a_short_answer_in_the_same_chat_is_kept():
    spans = [MAIN, call("Be brief.", QUESTION, ANSWER, "Suggest a title for my book.", "The Depot")]
    assert told(otlp(spans)) == [(QUESTION, ANSWER), ("Suggest a title for my book.", "The Depot")]


REACT = "Use this form:\nThought: why\nAction: a tool\nAction Input: JSON\nAnswer: the answer"
STEP = 'Thought: Look.\nAction: track\nAction Input: {"order": 7}'
ASKED = "\n\nRespond with the corresponding output fields, starting with `[[ ## answer ## ]]`."
SCAFFOLDS = {
    "CrewAI": (
        "You are a clerk.\nYour personal goal is: help",
        f"\nCurrent Task: {QUESTION}\n\nThis is the expected criteria for your final answer: a line\n\nThought:",
        f"{STEP}\nObservation: sent",
        "Analyze the tool result. If requirements are met, answer.",
        f"I know it now\nFinal Answer: {ANSWER}",
    ),
    "DSPy, with a demo": (
        "Your input fields are:",
        "[[ ## question ## ]]\nWhere is order 1?",
        "[[ ## answer ## ]]\nLost.",
        f"[[ ## context ## ]]\nA record\n\n[[ ## question ## ]]\n{QUESTION}{ASKED}",
        f"[[ ## reasoning ## ]]\nHm.\n\n[[ ## answer ## ]]\n{ANSWER}\n\n[[ ## completed ## ]]",
    ),
    "DSPy, in JSON": ("", f"[[ ## ticket ## ]]\n{QUESTION}{ASKED}", json.dumps({"reasoning": "Hm.", "reply": ANSWER})),
    "DSPy, ReAct in tags": (
        "",
        f"<question>\n{QUESTION}\n</question>\n\n<turn_budget>\nTurn 1\n</turn_budget>",
        "<next_thought>\nLook.\n</next_thought>",
        "<turn_budget>\nTurn 2\n</turn_budget>\n\nOutput format (replace placeholders):\n<a>\n{a}\n</a>",
        f"<tool_calls>\n{json.dumps({'tool_calls': [{'name': 'submit', 'args': {'answer': ANSWER}}]})}\n</tool_calls>",
    ),
    "smolagents": (
        "End with final_answer.",
        f"New task:\n{QUESTION}",
        "<code>\nprint(track(7))\n</code>",
        "Call id: call_1\nObservation:\nsent",
        f"Thought: Done.\n<code>\nfinal_answer({ANSWER!r})\n</code>",
    ),
    "LlamaIndex, ReAct": (REACT, QUESTION, STEP, "Observation: sent", f"Thought: Done.\nAnswer: {ANSWER}"),
    "LlamaIndex, a query": (
        "",
        f"A record\nUse it and not prior knowledge, answer the query.\nQuery: {QUESTION}\nAnswer: ",
        ANSWER,
    ),
    "LangChain, ReAct": ("", f"{REACT}\n\nBegin!\n\nQuestion: {QUESTION}\n{STEP}", f"Done.\nFinal Answer: {ANSWER}"),
}


@pytest.mark.parametrize("name", SCAFFOLDS)
def test_scaffolding_is_taken_off_in_logs_and_in_traces(name):
    assert told(chat(*SCAFFOLDS[name])) == told(otlp([call(*SCAFFOLDS[name])])) == [(QUESTION, ANSWER)]


def test_a_planning_call_of_smolagents_gives_no_draft():
    assert told(chat("", f"You are a world expert at analyzing a situation. Task: {QUESTION}", "Look.")[1:]) == []


def test_an_ordinary_chat_keeps_words_that_frameworks_use():
    texts = ("Current Task: add 2 and 2", "Thought: easy.\nFinal Answer: 4", "Observation: you are quick", "Thanks.")
    assert told(chat("Be brief.", *texts)) == [texts[:2], texts[2:]]


def observations(question=QUESTION):
    messages = [{"role": "user", "content": question}, *CHAT[2:]]
    rows = [
        ("AGENT", {"messages": messages[:1]}, ANSWER),
        ("GUARDRAIL", "Is it rude?", "No."),
        ("GENERATION", messages[:1], messages[1]),
        ("TOOL", ARGS, RESULT),
        ("GENERATION", messages[:3], messages[3]),
    ]
    return [
        {"id": f"o{at}", "traceId": "t1", "type": kind, "name": "track", "startTime": f"2026-01-01T00:00:0{at}Z"}
        | {"parentObservationId": "o0" if at else None, "input": json.dumps(given), "output": json.dumps(output)}
        for at, (kind, given, output) in enumerate(rows)
    ][::-1]


def runs(question=QUESTION, trace="r"):
    def message(kind, **fields):
        return {
            "lc": 1,
            "type": "constructor",
            "id": ["langchain", "schema", "messages", f"{kind}Message"],
            "kwargs": fields,
        }

    said = [
        message("Human", content=question),
        message("AI", content="", tool_calls=[{"name": "track", "args": ARGS, "id": "c1"}]),
        message("Tool", content=json.dumps(RESULT), tool_call_id="c1"),
        message("AI", content=ANSWER),
    ]
    rows = [
        ("chain", {"messages": said[:1]}, {"messages": said}),
        ("llm", {"messages": [said[:1]]}, {"generations": [[{"text": "", "message": said[1]}]]}),
        ("tool", {"input": str(ARGS)}, {"output": said[2]}),
        ("llm", {"messages": [said[:3]]}, {"generations": [[{"text": ANSWER, "message": said[3]}]]}),
    ]
    return [
        {"id": f"{trace}{at}", "trace_id": trace, "parent_run_id": f"{trace}0" if at else None, "session_id": "project"}
        | {
            "run_type": kind,
            "name": "track",
            "start_time": f"2026-01-01 00:00:0{at}",
            "inputs": given,
            "outputs": output,
        }
        for at, (kind, given, output) in enumerate(rows)
    ]


def evalset(between, *parts, **case):
    turn = {"userContent": {"parts": [{"text": QUESTION}, *parts]}, "finalResponse": {"parts": [{"text": ANSWER}]}}
    cases = [{"evalId": "one", "conversation": [turn | {"intermediateData": between}], **case}]
    return {"eval_set_id": "orders", "eval_cases": cases}


USE, RESPONSE = {"name": "track", "args": ARGS}, {"name": "track", "response": RESULT}
EVENTS = [{"content": {"parts": [part]}} for part in ({"functionCall": USE}, {"functionResponse": RESPONSE})]
EXPORTS = {
    "Langfuse, lines": observations(),
    "Langfuse, pages": [
        {"data": observations()[:2], "meta": {"cursor": "x"}},
        {"data": observations()[2:], "meta": {}},
    ],
    "LangSmith, flat": [{"runs": runs()}],
    "LangSmith, nested": [runs()[0] | {"child_runs": runs()[1:]}],
    "LangSmith, only the root": runs()[:1],
    "LangSmith, all but the root": runs()[1:],
    "ADK, lists": [evalset({"tool_uses": [USE], "tool_responses": [RESPONSE]})],
    "ADK, events": [evalset({"invocationEvents": EVENTS})],
}


def imported(project, *values):
    return project.cli("import", project.write("../export.json", as_lines(*values)))


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_gives_the_same_draft(empty, name):
    assert imported(empty, *EXPORTS[name]).code == 0
    assert list(map(story, drafts(empty))) == [STORY]


def test_a_langfuse_tool_that_raised_has_its_error_as_its_result():
    asked, raised = {"role": "user", "content": QUESTION}, {"level": "ERROR", "statusMessage": "no such order"}
    root, tool = (one for one in observations()[::-1] if one["type"] in ("AGENT", "TOOL"))
    reply = observations()[0] | {"input": json.dumps([asked])}
    [found] = read_conversations(as_lines(root, tool | raised | {"output": None}, reply), "log")
    assert [one.result for one in found.turns[0].calls] == [{"error": "no such order"}]


def test_the_runs_of_one_langsmith_project_are_not_one_conversation():
    assert len(list(read_conversations(as_lines(*runs(), *runs("And 8?", "s")), "log"))) == 2


WITH_PICTURE = [{"type": "text", "text": QUESTION}, PICTURE]
PICTURED = {
    "Langfuse": observations(WITH_PICTURE),
    "LangSmith": runs(WITH_PICTURE),
    "LangSmith, only the root": runs(WITH_PICTURE)[:1],
    "ADK": [evalset({}, {"inlineData": {"mimeType": "image/png", "data": ENCODED}})],
}


@pytest.mark.parametrize("name", PICTURED)
def test_a_picture_is_kept(empty, name):
    imported(empty, *PICTURED[name])
    [file] = drafts(empty)[0]["input"]["files"]
    assert (empty.path / "tasks/_support" / file).read_bytes() == png()


def test_a_picture_that_the_tracer_stores_apart_is_named(empty):
    stored = {
        "type": "image",
        "source": {"media_type": "image/png", "data": "@@@langfuseMedia:type=image/png|id=m1@@@"},
    }
    assert "id=m1" in imported(empty, *observations([WITH_PICTURE[0], stored])).err
    assert "lacks the attachment scan" in imported(empty, runs()[0] | {"attachments": {"scan": {}}}).err


def test_an_evalsets_call_with_no_result_is_required_and_not_canned(project):
    done = imported(project, evalset({"tool_uses": [USE]}, session_input={"state": {"user": 1}}))
    [draft] = drafts(project)
    assert draft["evaluation"] == {"trajectory": {"required_tools": ["track"]}} and "tools" not in draft
    assert "lacks its session's initial state" in done.err
    checked = project.cli("check")
    assert checked.code == 0, checked.out


def without(records, *names):
    return [{key: value for key, value in record.items() if key not in names} for record in records]


REFUSED = {
    "fields=core,basic,io": {"data": without(observations(), "input", "output")},
    "goes on in the next page": {"data": observations()[:2], "meta": {"cursor": "x"}},
    "outside its guardrails": {"data": observations()[3:4]},
    "no `inputs` or `outputs`": without(runs(), "inputs", "outputs"),
    "no reply to it": runs()[0] | {"outputs": None, "error": "Timeout"},
    "simulated user": evalset({}, conversation_scenario={"starting_prompt": "Hi"}),
    "whose format is not known": {"parent_id": "a", "input": "SELECT 1", "output": "1"},
    "has no list of messages": {"name": "app"},
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_file_with_no_conversation_is_refused_for_the_true_reason(empty, reason):
    done = imported(empty, REFUSED[reason])
    assert done.code == 2 and reason in done.err and files_of(empty) == {}
