"""A call's record in the trace, which is the same whatever the API."""

from agenteval.gateway.attempt import Attempt
from agenteval.gateway.call_cache import NO_BEARING_FIELDS
from agenteval.gateway.upstream import Answer
from agenteval.jsondata import shorten
from agenteval.wire.base import Body, Reply, Wire, parameters


def record_http_call(attempt: Attempt, path: str, answer: Answer, **fields: bool) -> None:
    attempt.repeatable &= answer.status < 300 and not answer.rejection
    attempt.recorder.add("http_call", answer.seconds * 1000, path=path, http_status=answer.status, **fields)


def record_model_call(attempt: Attempt, wire: Wire, asked: Body, sent: Body, answer: Answer, replayed: bool) -> None:
    reply = answer.reply or Reply(shorten(answer.complaint, 2000))
    unreadable = any(not isinstance(request.args, dict) for request in reply.tool_requests)
    attempt.repeatable &= answer.reply is not None
    entry = attempt.route.model
    replaced = {name: value for name, value in wire.own_settings(asked).items() if getattr(entry, name) is not None}
    attempt.recorder.add(
        "model_call",
        answer.seconds * 1000,
        status="rejected" if answer.reply is None else "parse_error" if unreadable else "success",
        model=sent.get("model"),
        requested_model=asked.get("model"),
        prompt=wire.prompt(sent),
        parameters={name: value for name, value in parameters(sent).items() if name not in NO_BEARING_FIELDS},
        raw_output=reply.raw,
        output={
            "text": reply.text,
            "tool_calls": [{"tool": request.name, "args": request.args} for request in reply.tool_requests],
            "finish_reason": reply.finish_reason,
        },
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        cached=replayed,
        **({"replaced": replaced} if replaced else {}),
    )
    for request, result in reply.provider_calls:
        attempt.recorder.provider_ran(request, result)
    attempt.recorder.model_asked(reply.tool_requests)
