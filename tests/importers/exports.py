"""One conversation, as each convention records it and each tool exports it."""

import json

QUESTION, ANSWER, ARGS, RESULT = "Where is order 7?", "It has left the depot.", {"order": 7}, {"status": "sent"}
STORY = [(QUESTION, [("track", ARGS, RESULT)], ANSWER)]
FUNCTION = {"name": "track", "arguments": json.dumps(ARGS)}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": QUESTION},
    {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": FUNCTION}]},
    {"role": "tool", "tool_call_id": "c1", "content": json.dumps(RESULT)},
    {"role": "assistant", "content": ANSWER},
]


def span(attributes=(), *, name=None, parent="root", events=()):
    return {"attributes": dict(attributes), "name": name, "parent": parent, "events": events}


def flat(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, child in children for name, leaf in flat(f"{prefix}.{key}", child).items()}


def two_calls(messages, make):
    """The call that asks for the tool, and the one that answers."""
    return [make(messages[:end], messages[end]) for end in (-3, -1)]


def flattened(given, reply):
    def plain(message):
        return message | {"tool_calls": [{"id": one["id"], **one["function"]} for one in message.get("tool_calls", [])]}

    return span(flat("gen_ai.prompt", list(map(plain, given))) | flat("gen_ai.completion", [plain(reply)]))


def as_events(given, reply):
    events = [(f"gen_ai.{one['role']}.message", {"gen_ai.event.content": json.dumps(one)}) for one in given]
    return span(events=[*events, ("gen_ai.choice", {"index": 0, "message": json.dumps(reply)})])


def in_parts(given, reply):
    return span({"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps([reply])})


def inference(given, reply, **place):
    def wrapped(message):
        return {"message": message | {"tool_calls": [{"tool_call": one} for one in message.get("tool_calls", [])]}}

    messages = flat("llm.input_messages", list(map(wrapped, given))) | flat("llm.output_messages", [wrapped(reply)])
    return span({"openinference.span.kind": "LLM", **messages}, **place)


def adk(given, reply):
    request, response = json.dumps({"contents": given}), json.dumps({"content": reply})
    return span({"gcp.vertex.agent.llm_request": request, "gcp.vertex.agent.llm_response": response})


def tool(name="track", args=ARGS, result=RESULT, **place):
    given = {"gen_ai.tool.call.arguments": json.dumps(args), "gen_ai.tool.call.result": json.dumps(result)}
    return span({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **given}, **place)


def exchange(question, answer=ANSWER):
    return flattened([{"role": "user", "content": question}], {"role": "assistant", "content": answer})


PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": QUESTION}]},
    {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "track", "arguments": ARGS}]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": RESULT}]},
    {"role": "assistant", "parts": [{"type": "reasoning", "content": "Hm."}, {"type": "text", "content": ANSWER}]},
]
GEMINI = [
    {"role": "user", "parts": [{"text": QUESTION}]},
    {"role": "model", "parts": [{"function_call": {"name": "track", "args": ARGS}}]},
    {"role": "user", "parts": [{"function_response": {"name": "track", "response": RESULT}}]},
    {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": ANSWER}]},
]
ASKS, ANSWERS = two_calls(PARTS, in_parts)
VERCEL_CALL = {"toolCallId": "c1", "toolName": "track", "input": ARGS}
CONVENTIONS = {
    "GenAI, flattened": two_calls(CHAT, flattened),
    "GenAI, as events": two_calls(CHAT, as_events),
    "GenAI, in parts": [ASKS, ANSWERS],
    "GenAI, with a tool's span": [ASKS, tool(), ANSWERS],
    "GenAI, only new messages": [ASKS, in_parts(PARTS[2:3], PARTS[3])],
    "GenAI, only the last call": [ANSWERS],
    "OpenInference": two_calls(CHAT, inference),
    "ADK": two_calls(GEMINI, adk),
    "Vercel": [
        span({"ai.prompt.messages": json.dumps(CHAT[:2]), "ai.response.toolCalls": json.dumps([VERCEL_CALL])}),
        span(
            {
                "ai.toolCall.name": "track",
                "ai.toolCall.args": json.dumps(ARGS),
                "ai.toolCall.result": json.dumps(RESULT),
            }
        ),
        span({"ai.prompt.messages": json.dumps(CHAT[:4]), "ai.response.text": ANSWER}),
    ],
}


def _placed(spans, root, start):
    """Under one root, each with an id and a start in seconds. They are not in order of time."""
    every = [span(root, name="root", parent=None), *spans]
    return [(one["name"] or f"s{number}", start + number, one) for number, one in enumerate(every)][::-1]


def otlp(spans, trace="t1", *, root=(), start=1, keys=("resourceSpans", "scopeSpans")):
    def typed(attributes):
        kinds = {str: "stringValue", int: "intValue"}
        return [{"key": key, "value": {kinds[type(value)]: str(value)}} for key, value in attributes.items()]

    written = [
        {"traceId": trace, "spanId": name, "parentSpanId": one["parent"] or "", "startTimeUnixNano": f"{at}000000000"}
        | {"attributes": typed(one["attributes"])}
        | {"events": [{"name": event, "attributes": typed(fields)} for event, fields in one["events"]]}
        for name, at, one in _placed(spans, root, start)
    ]
    return {keys[0]: [{keys[1]: [{"spans": written}]}]}


def jaeger(spans):
    def tags(attributes):
        return [{"key": key, "value": value} for key, value in attributes.items()]

    written = [
        {"spanID": name, "startTime": at * 10**6, "tags": tags(one["attributes"])}
        | {"references": [{"refType": "CHILD_OF", "spanID": one["parent"]}] if one["parent"] else []}
        | {"logs": [{"fields": tags({"event": event} | fields)} for event, fields in one["events"]]}
        for name, at, one in _placed(spans, (), 1)
    ]
    return {"data": [{"traceID": "t1", "spans": written}]}


def langfuse(*observations):
    written = [
        {"id": f"o{at}", "type": kind, "name": "track", "startTime": f"2025-01-01T00:00:0{at}.000Z"}
        | {"input": given, "output": output}
        for at, (kind, given, output) in enumerate(observations)
    ]
    return {"trace": {"id": "t1"}, "observations": written[::-1]}
