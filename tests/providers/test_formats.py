import json

import pytest

from agenteval.gateway.addresses import NO_KEY, Target, family_meant, placeholder_keys, provider_url
from agenteval.gateway.providers.base import BadReply
from agenteval.gateway.providers.chat import ChatCompletions
from agenteval.gateway.providers.embeddings import Embeddings
from agenteval.gateway.providers.errors import Cause
from agenteval.gateway.providers.messages import Messages
from agenteval.gateway.providers.responses import Responses
from agenteval.gateway.server import WorkerEndpoint
from agenteval.suite.config.models import Model
from tests.providers.replies import chat, content_of, message, named, response

FORMATS = [(ChatCompletions(), chat), (Responses(), response), (Messages(), message)]
SYSTEM, USER = {"role": "system", "content": "old"}, {"role": "user", "content": "hi"}


def read(wire, body):
    return wire.read(json.dumps(body).encode(), streamed=False)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("wire", "write"), FORMATS)
def test_every_format_reads_alike(wire, write, stream):
    body = wire.with_usage({"stream": stream})
    text, call = (wire.read(content_of(write(body, said)), stream) for said in ("好 good", ("look", {"q": "深圳"})))
    assert (text.text, text.tool_requests, text.tokens.input, text.tokens.output) == ("好 good", [], 10, 5)
    assert [(request.name, request.args) for request in call.tool_requests] == [("look", {"q": "深圳"})]


def counts(reply):
    tokens = reply.tokens
    return tokens and (tokens.input, tokens.cached, tokens.cache_write, tokens.output, tokens.reasoning)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"total_tokens": 2120, "completion_tokens_details": {"reasoning_tokens": 2000}}, (100, 0, 0, 2020, 2000)),
        ({"total_tokens": 2120}, (100, 0, 0, 2020, 2000)),
        ({"total_tokens": 120, "completion_tokens_details": {"reasoning_tokens": 15}}, (100, 0, 0, 20, 15)),
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, (100, 60, 30, 20, 0)),
        ({"prompt_tokens_details": None, "prompt_cache_hit_tokens": 60}, (100, 60, 0, 20, 0)),
        ({"total_tokens": 120, "prompt_tokens": None}, (100, 0, 0, 20, 0)),
        ({"prompt_tokens": None}, None),
    ],
)
def test_chat_counts_include_cached_and_reasoning_tokens(more, expected):
    usage = {"prompt_tokens": 100, "completion_tokens": 20} | more
    assert counts(read(ChatCompletions(), {"choices": [{"message": {}}], "usage": usage})) == expected


@pytest.mark.parametrize("stream", [False, True])
def test_the_other_formats_count_cached_tokens_too(stream):
    assert counts(Responses().read(content_of(response({"stream": stream}, "a")), stream)) == (10, 4, 0, 5, 0)
    assert counts(Messages().read(content_of(message({"stream": stream}, "a")), stream)) == (10, 5, 2, 5, 0)


@pytest.mark.parametrize(("wire", "write"), FORMATS[1:])
def test_a_stream_cut_anywhere_is_no_reply(wire, write):
    content = content_of(write({"stream": True}, "ok"))
    for end in range(len(content.rstrip())):
        with pytest.raises(BadReply):
            wire.read(content[:end], streamed=True)


@pytest.mark.parametrize("wire", [Responses(), Messages(), Embeddings()])
@pytest.mark.parametrize("body", [{}, {"output": None, "content": None}, {"output": [1], "content": "a", "data": [1]}])
def test_another_shape_is_no_reply(wire, body):
    with pytest.raises(BadReply):
        read(wire, body)


@pytest.mark.parametrize(
    ("wire", "error", "blames_request"),
    [
        (Messages(), named("error", error={"type": "overloaded_error"}), False),
        (Messages(), named("error", error={"type": "invalid_request_error"}), True),
        (Responses(), named("error", code="server_error"), False),
        (Responses(), named("error", error={"type": "invalid_request_error", "code": "rate_limit_exceeded"}), False),
        (Responses(), named("error", code="context_length_exceeded"), True),
        (
            Responses(),
            named("response.failed", response={"status": "failed", "error": {"code": "invalid_prompt"}}),
            True,
        ),
        (Responses(), named("response.failed", response={"status": "failed"}), False),
    ],
)
def test_an_error_in_a_stream_is_the_providers_or_the_agents(wire, error, blames_request):
    with pytest.raises(BadReply) as caught:
        wire.read(error, streamed=True)
    assert (caught.value.cause is Cause.REFUSED) == blames_request


def test_a_reply_that_ran_out_of_tokens_is_still_the_models():
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": []}
    assert read(Responses(), cut).finish_reason == "max_output_tokens"


@pytest.mark.parametrize(
    ("wire", "body", "limit"),
    [
        (Responses(), {"instructions": "old", "input": "hi"}, "max_output_tokens"),
        (Responses(), {"input": [SYSTEM, USER]}, "max_output_tokens"),
        (Responses(), {"input": [USER]}, "max_output_tokens"),
        (Messages(), {"system": [{"type": "text", "text": "old"}], "messages": [USER]}, "max_tokens"),
    ],
)
def test_overrides(wire, body, limit):
    assert wire.override(body, Model()) == body
    sent = wire.override(body | {"top_p": 1}, Model(model="big", temperature=0, max_tokens=7, system_prompt="new"))
    assert wire.prompt(sent) == [{"role": "system", "content": "new"}, USER]
    assert (sent["model"], wire.parameters(sent)) == ("big", {"temperature": 0, "top_p": 1, limit: 7})


def test_a_thread_keeps_the_system_prompt_that_it_began_with():
    body = {"messages": [USER], "thread": {"type": "continue", "previous_message_id": "msg_1"}}
    assert Messages().override(body, Model(system_prompt="new")) == body


def test_a_result_marked_as_an_error_is_a_failure():
    block = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "gone"}], "is_error": True}
    [(request, result)] = Messages().tool_results({"messages": [{"role": "user", "content": [block]}]})
    assert (request.id, result) == ("a", {"error": "gone"})


def test_tools_that_the_provider_ran():
    search = {"type": "web_search_call", "id": "ws", "action": {"query": "q"}}
    remote = {"type": "mcp_call", "id": "m", "name": "refund", "arguments": '{"n": 1}', "output": "done"}
    used = {"type": "mcp_tool_use", "id": "m", "name": "refund", "input": {"n": 1}}
    result = {"type": "mcp_tool_result", "tool_use_id": "m", "content": "done"}
    replies = [read(Responses(), {"output": [item]}) for item in (search, remote)]
    replies.append(read(Messages(), {"content": [used, result]}))
    assert [(call.name, call.args, out, r.had_effects) for r in replies for call, out in r.provider_calls] == [
        ("web_search", {"action": {"query": "q"}}, None, False),
        ("refund", {"n": 1}, "done", True),
        ("refund", {"n": 1}, "done", True),
    ]


def test_a_tools_settings_stay_out_of_the_trace():
    body = {"tools": [{"type": "mcp", "authorization": "private"}]}
    assert "private" not in str(
        [Responses().parameters(body), Responses().read(content_of(response(body, "a")), False).raw]
    )


DATED = "deployments/small/chat/completions?api-version=2024"


@pytest.mark.parametrize(
    ("family", "given", "path", "url"),
    [
        ("anthropic", "http://h", "v1/messages?beta=true", "http://h/v1/messages?beta=true"),
        ("anthropic", "http://h/v1", "v1/messages", "http://h/v1/messages"),
        ("anthropic", "http://h/proxy/", "messages", "http://h/proxy/v1/messages"),
        ("azure", "http://h/", DATED, "http://h/openai/deployments/big/chat/completions?api-version=2024"),
        (
            "azure",
            f"http://h/openai/{DATED}",
            "responses?api-version=2024",
            "http://h/openai/responses?api-version=2024",
        ),
        ("azure", "http://openai", "v1/responses", "http://openai/openai/v1/responses"),
        ("azure", "http://h/openai/v1", "v1/responses", "http://h/openai/v1/responses"),
        ("azure", "http://h/v1", DATED, "http://h/v1/chat/completions"),
    ],
)
def test_where_a_call_goes(family, given, path, url):
    provider = provider_url(family, Model(), {"ANTHROPIC_BASE_URL": given, "AZURE_OPENAI_ENDPOINT": given})
    target = Target.of(family, path, provider)
    assert f"{provider}/{target.path_for('big')}" == url
    assert target.endpoint in ("messages", "responses", "chat/completions")


def test_an_azure_call_never_goes_to_openai():
    assert [family_meant("openai", path, ["azure"]) for path in (DATED, "chat/completions")] == ["azure", "openai"]


def test_telemetry_is_off_whatever_the_caller_has_set():
    assert WorkerEndpoint("", "").environment({"LANGSMITH_TRACING": "true"})["LANGSMITH_TRACING"] == "false"


def test_litellm_downloads_its_model_list_only_if_the_caller_says_so():
    name, endpoint = "LITELLM_LOCAL_MODEL_COST_MAP", WorkerEndpoint("", "")
    assert [endpoint.environment(given)[name] for given in ({}, {name: "False"})] == ["True", "False"]


def test_litellm_keeps_tokens_on_disk_only_where_the_caller_says():
    name, endpoint = "LITELLM_TOKEN_EXCHANGE_CACHE_DIR", WorkerEndpoint("", "")
    assert [endpoint.environment(given)[name] for given in ({}, {name: "/tokens"})] == ["", "/tokens"]


LOGINS = dict.fromkeys(["CLAUDE_CODE_OAUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_ENDPOINT"], "x")


@pytest.mark.parametrize(
    ("entry", "env", "offline", "families"),
    [
        ({}, {}, False, ""),
        ({}, {"ANTHROPIC_API_KEY": "x", "AZURE_OPENAI_ENDPOINT": "x"}, False, ""),
        ({}, {"ANTHROPIC_API_KEY": "x"}, True, ""),
        ({}, {}, True, "OPENAI ANTHROPIC"),
        ({}, {"OPENAI_BASE_URL": "x"}, False, "OPENAI"),
        ({"api_key_env": "KEY"}, {"AZURE_OPENAI_ENDPOINT": "x"}, False, "OPENAI ANTHROPIC AZURE_OPENAI"),
        ({"api_key_env": "KEY"}, LOGINS, False, "OPENAI"),
    ],
)
def test_a_stand_in_key_is_given_only_where_no_key_is_needed(entry, env, offline, families):
    expected = {f"{family}_API_KEY": NO_KEY for family in families.split()}
    assert placeholder_keys(Model(**entry), env, offline=offline) == expected
