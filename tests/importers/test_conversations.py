"""Trace exports and chat logs into drafts."""

import json

import pytest

from agenteval.commands.importers import registry
from tests.harness import shared
from tests.importers.drafts import as_lines, drafts, files_of, story
from tests.importers.exports import (
    ANSWER,
    ANSWERS,
    ARGS,
    ASKS,
    CHAT,
    CONVENTIONS,
    FUNCTION,
    GEMINI,
    QUESTION,
    RESULT,
    STORY,
    VERCEL_CALL,
    adk,
    exchange,
    flattened,
    inference,
    jaeger,
    langfuse,
    otlp,
    span,
    tool,
    two_calls,
)

YEAR = [("get_current_time", {"timezone": "America/New_York"}, "2025-09-16"), ("write_file", {"text": "2025"}, "")]
JOKES = [
    (f"get_{kind}_suggestion", {"topic": "programming"}, word)
    for kind, word in [("pun", "Pun idea"), ("dad_joke", "Dad joke idea"), ("one_liner", "One-liner idea")]
]
HELM = [("helm_list_releases", {}, "kagent-crds")]
# For each turn: how the question starts, each call with a piece of its result, and a piece of the answer.
PUBLIC = {
    "anyagent_openai": [("Find what year it is", YEAR, "Write the year to a file")],
    "anyagent_google": [
        ("Find what year it is", [*YEAR, ("final_output", None, "success")], "Write the year to a file")
    ],
    "jaeger_kagent_adk_helm": [("list all Helm releases", HELM, "two Helm releases installed")],
    "otlp_tempo_batches_kagent": [("list all helm releases", HELM, "two Helm releases currently deployed")],
    "langfuse_microsoft-agent": [
        ("What's the weather in Tokyo?", [("get_weather", {"location": "Tokyo, Japan"}, "stormy")], "high around 23°C")
    ],
    "langfuse_openai-agents": [
        ("What's the weather in Tokyo?", [("get_weather", {"city": "Tokyo"}, "sunny")], "currently sunny")
    ],
    "langfuse_pydantic-ai-tools": [("Select and call THREE", JOKES, "dark mode"), ("Now write", [], "too many bugs")],
    "otlp_openinference_rag_earnings_agent": [("what was meta's revenue in Q4 2023", [], "was $40.1 billion")],
}


def imported(project, *values):
    done = project.json("import", project.write("../export.json", as_lines(*values)))
    assert done.code == 0, done.err
    return done.json


def stories(project, *values):
    assert imported(project, *values)["skipped"] == []
    return sorted(map(story, drafts(project)), key=str)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_export_gives_its_question_calls_and_answer(project, name):
    assert project.json("import", shared(f"data/traces/{name}.json")).json["skipped"] == []
    [draft] = drafts(project)
    for (message, calls, answer), (start, wanted, piece) in zip(story(draft), PUBLIC[name], strict=True):
        assert message.startswith(start) and len(message) < 200 and piece in answer
        for (called, args, result), (tool_name, logged, word) in zip(calls, wanted, strict=True):
            assert called == tool_name and logged in (None, args) and word in str(result)


def test_the_drafts_of_the_public_exports_pass_check_and_a_second_import_changes_nothing(project):
    exports = [shared(f"data/traces/{name}.json") for name in PUBLIC]
    first, before = project.json("import", *exports).json, files_of(project)
    again = project.json("import", *reversed(exports)).json
    assert len(first["tasks"]) == len(again["existing"]) == 8 and again["tasks"] == [] and files_of(project) == before
    done = project.cli("check")
    assert done.code == 0, done.out


@pytest.mark.parametrize("name", CONVENTIONS)
@pytest.mark.parametrize("export", [otlp, jaeger])
def test_every_convention_gives_the_same_draft(empty, name, export):
    assert stories(empty, export(CONVENTIONS[name])) == [STORY]


def one_span_a_line():
    spans = otlp([ASKS, ANSWERS])["resourceSpans"][0]["scopeSpans"][0]["spans"]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]} for one in spans]


ANTHROPIC = [
    {"role": "user", "content": QUESTION},
    {
        "role": "assistant",
        "content": [
            {"type": "text", "text": "I will look."},
            {"type": "tool_use", "id": "c1", "name": "track", "input": ARGS},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": json.dumps(RESULT)}]},
    {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": ANSWER}]},
]
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": QUESTION}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "id": "fc1", "call_id": "c1", **FUNCTION},
    {"type": "function_call_output", "call_id": "c1", "output": json.dumps(RESULT)},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
]
SHAPES = {
    "OTLP lines": one_span_a_line(),
    "OTLP list": [one_span_a_line()],
    "OTLP, exported twice": [otlp([ASKS, tool(), ANSWERS])] * 2,
    "Tempo": [otlp([ASKS, ANSWERS], keys=("batches", "instrumentationLibrarySpans"))],
    "Tempo, newer": [{"trace": otlp([ASKS, ANSWERS], keys=("batches", "scopeSpans"))}],
    "Langfuse, chat": [langfuse(("GENERATION", CHAT[:2], CHAT[2]), ("GENERATION", {"messages": CHAT[:4]}, CHAT[4]))],
    "Langfuse, Vercel": [
        langfuse(
            ("GENERATION", {"prompt": QUESTION}, [VERCEL_CALL]), ("TOOL", ARGS, RESULT), ("GENERATION", None, ANSWER)
        )
    ],
    "Langfuse, LangChain": [
        langfuse(
            ("GENERATION", CHAT[:2], CHAT[2]),
            ("GENERATION", [*CHAT[:3], {"role": "track", "content": json.dumps(RESULT)}], CHAT[4]),
        )
    ],
    "Langfuse, a printed reply": [langfuse(("GENERATION", CHAT[:4], str(CHAT[4])))],
    "Langfuse, Agno": [
        langfuse(
            ("GENERATION", [f"role='user' content={QUESTION!r} name=None tool_call_id=None"], CHAT[2]),
            ("GENERATION", [f"role='tool' content={json.dumps(RESULT)!r} name=None tool_call_id='c1'"], CHAT[4]),
        )
    ],
    "tools listed as JSON text": [otlp([ASKS, ANSWERS], root={"llm.tools": json.dumps([{"name": "track"}])})],
    "Anthropic": [ANTHROPIC],
    "Anthropic, with its reply": [
        {"request": {"system": "Be brief.", "messages": ANTHROPIC[:3]}, "response": ANTHROPIC[3]}
    ],
    "Responses": [RESPONSES],
    "Responses, with its reply": [{"input": RESPONSES[:4], "output": RESPONSES[4:]}],
    "each request": [{"messages": CHAT[:end], "response": {"choices": [{"message": CHAT[end]}]}} for end in (2, 4)],
    "keys of a promptfoo config": [{"prompts": ["v2"], "providers": ["a"], "messages": CHAT}],
    "those keys, further in": [{"log": CHAT, "meta": {"id": 1, "prompts": ["v2"], "providers": ["a"]}}],
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_of_file_gives_the_same_draft(empty, name):
    assert stories(empty, *SHAPES[name]) == [STORY]


def test_a_call_that_two_libraries_recorded_and_a_model_inside_a_tool_are_not_repeated(empty):
    outer, copy = inference(CHAT[:2], CHAT[2], name="outer"), flattened(CHAT[:2], CHAT[2]) | {"parent": "outer"}
    inside = exchange("Sum up the record.", "Sent.") | {"parent": "tool"}
    assert stories(empty, otlp([outer, copy, tool(name="track") | {"name": "tool"}, inside, ANSWERS])) == [STORY]


def test_a_tool_that_runs_before_the_model_belongs_to_the_question_and_not_to_the_filled_template(empty):
    spans = [tool(), exchange(f"Use this record: {RESULT}. Question: {QUESTION}")]
    assert stories(empty, otlp(spans, root={"input.value": json.dumps({"question": QUESTION})})) == [STORY]


def test_results_without_ids_go_to_their_calls_in_order(empty):
    again = json.loads(json.dumps(GEMINI[1:3]).replace("7", "8").replace("sent", "lost"))
    messages = [*GEMINI[:3], *again, GEMINI[3]]
    [[(_, calls, _)]] = stories(empty, otlp([adk(messages[:end], messages[end]) for end in (1, 3, 5)]))
    assert calls == [("track", ARGS, RESULT), ("track", {"order": 8}, {"status": "lost"})]


def test_the_traces_of_a_session_are_turns_and_what_came_before_them_is_history(empty):
    earlier = [{"role": ("user", "assistant")[number % 2], "content": f"m{number}"} for number in range(12)]
    session = {"session.id": "s"}
    first = otlp(two_calls([*earlier, *CHAT[1:]], flattened), "t1", root=session)
    second = otlp([exchange("Thanks.", "Bye.")], "t2", root=session, start=50)
    assert stories(empty, second, first) == [[*STORY, ("Thanks.", [], "Bye.")]]
    assert drafts(empty)[0]["input"]["history"] == earlier


def test_repeats_are_merged_unless_a_tool_gave_another_result(empty):
    same = [otlp([exchange("Hello", answer)], answer) for answer in ("Hi.", "Good day.")]
    differing = [otlp([ASKS, tool(result=result), ANSWERS], result) for result in ("sent", "lost")]
    assert [turn[0] for [turn] in stories(empty, *same, *differing)] == ["Hello", QUESTION, QUESTION]


def test_a_broken_trace_or_line_is_skipped_and_counted(empty):
    traces = [otlp([exchange(f"Question {number}")], f"t{number}") for number in range(5)]
    del traces[1]["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"][0]["key"]
    lines = as_lines(*traces, otlp([span()], "silent")).splitlines()
    lines[3] = lines[3][:90]
    done = empty.cli("import", empty.write("export.jsonl", "\n".join(lines)).name)
    assert done.code == 0 and "Wrote 3 draft tasks" in done.out and "Skipped 3 parts" in done.out
    assert "export.jsonl: trace t1 is damaged: 'key' is missing." in done.err
    assert "export.jsonl:4 is not valid JSON." in done.err and "trace silent has no user message" in done.err


def test_a_call_without_a_name_is_not_made_up(empty):
    nameless = json.loads(json.dumps(CHAT).replace('"track"', "null"))
    [skipped] = imported(empty, nameless, CHAT)["skipped"]
    assert skipped["where"].endswith("conversation 1") and list(map(story, drafts(empty))) == [STORY]


WHOLE = otlp([ASKS, ANSWERS])
BAD_FILES = {
    "cut": (json.dumps(WHOLE, indent=1)[:-40], "if the file was cut, export it again"),
    "cut lines": (as_lines(WHOLE, WHOLE)[:-40], "bad.json:2: not valid JSON"),
    "cut second document": (json.dumps(WHOLE, indent=1) + '\n{\n "batches"', "not valid JSON"),
    "prose": ("Notes on the agent", "is not in a known format. Give chat logs, a trace export"),
    "other JSON": ('{"name": "app", "prompts": 3}', "Give chat logs, a trace export"),
    "fenced": (f"```json\n{as_lines(WHOLE)}```", "Markdown code fence"),
    "empty": ("", "No conversation was found"),
    "binary": (b"\x1f\x8b\x08\x00\xff", "not UTF-8"),
    "deep": ("[" * 100_000, "nested too deep"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_and_nothing_is_written_from_any(empty, name):
    content, words = BAD_FILES[name]
    done = empty.cli("import", empty.write("../good.json", as_lines(WHOLE)), empty.write("../bad.json", content))
    assert done.code == 2 and "bad.json" in done.err and words in done.err and files_of(empty) == {}


def test_a_file_past_the_limit_is_refused_unread(empty):
    with (file := empty.path.parent / "large.json").open("wb") as sparse:
        sparse.truncate(registry.MAX_BYTES + 1)
    done = empty.cli("import", file)
    assert done.code == 2 and "large.json is larger than 200 MB. Split it." in done.err


def test_no_key_reaches_a_draft(empty, monkeypatch):
    monkeypatch.setenv("DEPOT_API_KEY", known := "plain-words-of-a-key")
    tail = "a1B2" * 6
    forms = ["sk-ant-{}", "AIza{}", "ghp_{}", "Bearer {}", "api_key={}", "AWS_SECRET_ACCESS_KEY = {}", "token: {}"]
    forms += ["postgres://app:{}@db/x", "https://maps.example/?key={}", "-----BEGIN PRIVATE KEY-----\n{}"]
    text = " ".join([known, *(form.format(tail) for form in forms)])
    args, result = {"headers": {"Authorization": "Basic dXNlcg"}, "q": text}, {"client_secret": "hunter2", text: text}
    described = tool(args=args, result=result)
    described["attributes"]["gen_ai.tool.description"] = text
    said = [{"role": role, "content": text} for role in ("user", "assistant", "user")]
    imported(empty, otlp([described, flattened(said, {"role": "assistant", "content": f"hunter2 {text}"})]))
    [written] = files_of(empty).values()
    assert not [key for key in (known, tail, "dXNlcg", "hunter2") if key.encode() in written]
    assert {"history", "message"} <= drafts(empty)[0]["input"].keys() and b"description" in written
