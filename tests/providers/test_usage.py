"""What a reply is billed for, and that limits and caps see it."""

import json

import pytest

from agenteval.core.prices import listed_rates, rates_of_reply
from agenteval.gateway.providers.bedrock import Converse
from agenteval.gateway.providers.chat import ChatCompletions
from agenteval.gateway.providers.embeddings import CohereEmbeddings, Embeddings
from agenteval.gateway.providers.gemini import Gemini
from agenteval.gateway.providers.interactions import Interactions
from agenteval.gateway.providers.messages import Messages
from agenteval.gateway.providers.responses import Responses
from tests.harness.upstream import Raw, completion, event
from tests.providers.replies import named

CLAUDE = "claude-sonnet-4-5"  # $3 and $15 for a million tokens, and more once a prompt is over 200,000
PLAIN = {"input_tokens": 1000, "output_tokens": 100}
CHAT = {"prompt_tokens": 1000, "completion_tokens": 100}
HOUR = {"cache_creation_input_tokens": 10_000, "cache_creation": {"ephemeral_1h_input_tokens": 10_000}}
COMPACTION = {"type": "compaction", "input_tokens": 199_500, "output_tokens": 0}
ADVISOR = {"type": "advisor_message", "model": "claude-opus-4-5", **PLAIN}


def tokens_of(wire, **reply):
    return wire.read(json.dumps(reply).encode(), streamed=False).tokens


@pytest.mark.parametrize(
    ("more", "count", "dollars"),
    [
        ({}, 0, 0),
        ({"server_tool_use": {"web_search_requests": 5}}, 0, 0.05),
        (HOUR, 10_000, 0.06),
        ({"iterations": [COMPACTION, {"type": "message", **PLAIN}]}, 199_500, 0.5985),
        ({"iterations": [ADVISOR]}, 1100, 0.0075),
    ],
)
def test_fees_cache_tiers_and_iterations_are_paid_for(more, count, dollars):
    tokens = tokens_of(Messages(), model=CLAUDE, content=[], usage=PLAIN | more)
    start = named("message_start", message={"model": CLAUDE, "usage": PLAIN})
    stream = start + named("message_delta", delta={}, usage=more) + named("message_stop")
    assert Messages().read(stream, streamed=True).tokens == tokens
    assert tokens.input + tokens.output == 1100 + count
    assert listed_rates("api.anthropic.com", CLAUDE)(tokens) == pytest.approx(0.0045 + dollars)


def test_a_search_in_responses_has_a_fee_and_opening_a_page_has_none():
    output = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "search", "open_page")]
    with_searches, without = (tokens_of(Responses(), output=items, usage=PLAIN) for items in (output, []))
    rates = listed_rates("api.openai.com", "gpt-5")
    assert rates(with_searches) - rates(without) == pytest.approx(0.02)


@pytest.mark.parametrize(("written", "dollars"), [(100, 0.0075), (0, 0)])
def test_a_fallback_is_priced_as_its_model_and_a_declined_attempt_is_paid_if_it_wrote(written, dollars):
    declined = {"type": "message", "model": "claude-opus-4-5", "input_tokens": 1000, "output_tokens": written}
    usage = PLAIN | {"iterations": [declined, {"type": "fallback_message", "model": CLAUDE, **PLAIN}]}
    stream = named("message_start", message={"model": "claude-opus-4-5", "usage": PLAIN})
    stream += named("content_block_start", index=0, content_block={"type": "fallback", "to": {"model": CLAUDE}})
    stream += named("message_delta", delta={}, usage=usage) + named("message_stop")
    tokens = Messages().read(stream, streamed=True).tokens
    assert listed_rates("api.anthropic.com", "claude-opus-4-5")(tokens) == pytest.approx(0.0045 + dollars)


def test_responses_own_account_of_its_hosted_tools_is_paid():
    images = {"input_tokens": 0, "input_tokens_details": {"text_tokens": 0, "image_tokens": 0}, "total_tokens": 1000}
    images |= {"output_tokens": 1000, "output_tokens_details": {"image_tokens": 1000}}
    reply = {"usage": PLAIN, "output": [{"type": "web_search_call"}]}
    reply["tools"] = [{"type": "image_generation", "model": "gpt-image-1"}]

    def cost(**tool_usage):
        return listed_rates("api.openai.com", "gpt-5")(tokens_of(Responses(), **reply, tool_usage=tool_usage))

    assert cost(web_search={"num_requests": 3}) - cost() == pytest.approx(0.02)
    assert cost(web_search={"num_requests": 0}) - cost() == pytest.approx(-0.01)
    assert cost(image_gen=images) - cost() == pytest.approx(0.04)


def gemini_cost(model, grounding=None, **usage):
    usage |= {"promptTokenCount": 1000}
    tokens = tokens_of(Gemini(), modelVersion=model, candidates=[{"groundingMetadata": grounding}], usageMetadata=usage)
    return listed_rates("generativelanguage.googleapis.com", model)(tokens)


@pytest.mark.parametrize(("model", "fee"), [("gemini-2.5-flash", 0.035), ("gemini-3-flash-preview", 0.028)])
def test_geminis_searches_have_a_fee(model, fee):
    assert gemini_cost(model, {"webSearchQueries": ["a", "b"]}) - gemini_cost(model) == pytest.approx(fee)
    usage = {"total_input_tokens": 1000, "grounding_tool_count": [{"type": "google_search", "count": 2}]}
    stream = event({"event_type": "step.stop", "index": 0, "usage": usage})
    stream += event({"event_type": "interaction.completed", "interaction": {"status": "completed", "model": model}})
    tokens = Interactions().read(stream, streamed=True).tokens
    assert listed_rates("generativelanguage.googleapis.com", model)(tokens) - gemini_cost(model) == pytest.approx(fee)


def test_geminis_service_tier_is_priced():
    model = "gemini-4-argon"
    assert gemini_cost(model, serviceTier="flex") < gemini_cost(model) < gemini_cost(model, serviceTier="priority")
    assert gemini_cost(model, trafficType="ON_DEMAND_PRIORITY") == gemini_cost(model, serviceTier="priority")


def test_a_missing_count_is_known_only_from_the_total():
    def counted(**usage):
        return tokens_of(ChatCompletions(), choices=[{"message": {}}], usage=usage)

    assert counted(prompt_tokens=7, total_tokens=7)[:2] == (7, 0)
    assert counted(completion_tokens=2, total_tokens=9)[:2] == (7, 2)
    assert counted(prompt_tokens=7) is None


def test_a_stream_keeps_its_service_tier():
    def cost(tier):
        chunk = {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": CHAT, "service_tier": tier}
        return listed_rates("api.openai.com", "gpt-5.4")(ChatCompletions().read(event(chunk), streamed=True).tokens)

    assert cost("flex") < cost("default") == cost(None) < cost("priority")


def test_counts_that_contradict_each_other_are_still_priced():
    usage = CHAT | {"prompt_tokens_details": {"cached_tokens": 2000}}
    tokens = tokens_of(ChatCompletions(), choices=[{"message": {}}], usage=usage)
    assert listed_rates("api.anthropic.com", CLAUDE)(tokens) == pytest.approx(0.0021)


@pytest.mark.parametrize("usage", [None, {}, [], "none", CHAT | {"prompt_tokens": -1}, CHAT | {"prompt_tokens": "9"}])
def test_a_reply_with_no_readable_usage_is_still_a_reply(usage):
    assert tokens_of(ChatCompletions(), choices=[{"message": {}}], usage=usage) is None


def test_embeddings_are_counted_and_priced_by_the_replys_model():
    reply = {"model": "text-embedding-3-small", "data": [{"embedding": [1]}], "usage": {"prompt_tokens": 10**6}}
    tokens = tokens_of(Embeddings(), **reply)
    assert rates_of_reply("mine.openai.azure.com", tokens)(tokens) == pytest.approx(0.02)
    assert tokens_of(CohereEmbeddings(), embeddings=[[1]], meta={"billed_units": {"input_tokens": 7}}).input == 7


def test_geminis_long_form_of_a_name_is_priced():
    assert listed_rates("generativelanguage.googleapis.com", "models/gemini-2.5-flash")


@pytest.mark.parametrize(("answered_by", "cost"), [(CLAUDE, pytest.approx(0.0045)), ("home-made", None)])
def test_a_deployment_is_priced_by_the_replys_model(project, upstream, answered_by, cost):
    said = {"role": "assistant", "content": "good"}
    upstream.reply = lambda body: Raw(completion(body, said).body | {"model": answered_by, "usage": CHAT})
    project.task("kind", "good")
    project.configure(models=[{"model": "my-deployment"}])
    done = project.json("run", "--trials", 1)
    assert (done.json["usage"]["tokens"], done.json["usage"]["cost"]) == (1100, cost)
    assert done.tasks["kind"]["runs"][0]["cost"] == cost
    assert project.json("run", "--trials", 1).tasks["kind"]["runs"][0]["cost"] == cost


SEARCHING = f"""\
import json, os, urllib.request
def answer(message):
    body = json.dumps({{"model": "{CLAUDE}", "max_tokens": 9, "messages": [{{"role": "user", "content": message}}]}})
    url = os.environ["OPENAI_BASE_URL"] + "/messages"
    request = urllib.request.Request(url, body.encode(), {{"content-type": "application/json"}})
    return json.load(urllib.request.urlopen(request))["content"][0]["text"]
"""


def test_a_trials_cost_and_the_cap_see_a_fee(project, upstream):
    usage = PLAIN | {"server_tool_use": {"web_search_requests": 5}}
    upstream.reply = lambda body: Raw({"model": CLAUDE, "content": [{"type": "text", "text": "good"}], "usage": usage})
    project.write("agent.py", SEARCHING)
    project.task("kind", "good")
    assert project.only_trial()["cost"] == pytest.approx(0.0545)
    done = project.json("run", "--no-cache", "--trials", 3, "--max-cost", 0.08)
    assert (done.code, done.json["usage"]["model_calls"]) == (4, 1)


def test_gemini_and_bedrock_count_cached_and_reasoning_tokens():
    usage = {"promptTokenCount": 90, "toolUsePromptTokenCount": 10, "cachedContentTokenCount": 40}
    usage |= {"candidatesTokenCount": 5, "thoughtsTokenCount": 15}
    assert tokens_of(Gemini(), candidates=[{}], usageMetadata=usage)[:5] == (100, 20, 40, 0, 15)
    usage = {"inputTokens": 50, "cacheReadInputTokens": 40, "cacheWriteInputTokens": 10, "outputTokens": 20}
    assert tokens_of(Converse(), output={"message": {"content": []}}, usage=usage)[:5] == (100, 20, 40, 10, 0)
