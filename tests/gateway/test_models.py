"""Agents with several models, and what their calls cost."""

import pytest

from agenteval.core.prices import Tokens, listed_rates
from agenteval.gateway.own_calls import has_price
from agenteval.suite.config.models import Model
from tests.harness.upstream import Raw, Upstream, completion

GUARDED = """\
from llm import chat
def answer(message):
    chat([{"role": "system", "content": "Is it safe?"}], model="guard")
    return chat([{"role": "system", "content": open("prompt.txt").read()}], model="large", temperature=1)["content"]
"""
PRICE = {"input": 1e5, "output": 1e5}


@pytest.fixture
def guarded(project):
    project.write("agent.py", GUARDED)
    project.task("kind", "good")
    return project


def test_each_model_has_its_own_settings_address_key_and_cost(guarded, upstream, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "key-of-the-other")
    other = Upstream()
    large = {"model": "small", "base_url": other.url, "api_key_env": "OTHER_KEY", "price": PRICE}
    guarded.configure(models=[{"top_p": 0.5, "for": {"large": large, "guard": {"price": {"input": 1e4, "output": 0}}}}])
    done = guarded.json("run")
    assert [(body["model"], "top_p" in body) for body in upstream.requests + other.requests] == [
        ("guard", False),
        ("small", False),
    ]
    assert ["authorization" in one.headers[0] for one in (upstream, other)] == [False, True]
    assert {name: own["cost"] for name, own in done.json["usage"]["by_model"].items()} == {"guard": 0.1, "small": 1.5}
    assert (done.tasks["kind"]["runs"][0]["cost"], done.codes) == (1.6, [])
    assert "$1.60 (guard $0.10, small $1.50)" in guarded.cli("run", "--no-cache").out
    other.close()


def test_one_model_among_several_is_replaced_and_a_wrong_name_is_no_test(guarded, upstream):
    assert guarded.json("run", "--model", "large=new").codes == []
    assert [body["model"] for body in upstream.requests] == ["guard", "new"]
    done = guarded.json("run", "--model", "lagre=new")
    assert done.code == 4 and "never asked for lagre" in done.reasons and "guard, large" in done.reasons
    assert "settings-not-applied" in done.codes
    assert "write OLD=NEW" in guarded.cli("run", "--model", "large=").err


@pytest.mark.parametrize(("entry", "named"), [({"model": "new"}, "guard; large"), ({"system_prompt": "good"}, "safe?")])
def test_an_override_that_takes_the_guardrail_too_says_so(guarded, entry, named):
    guarded.configure(models=[entry])
    [finding] = guarded.json("run").json["findings"]
    assert finding["code"] == "override-hits-several" and named in finding["message"]
    guarded.configure(models=[entry | {"for": {"guard": {}}}])
    assert guarded.json("run").codes == []


@pytest.mark.parametrize(("old", "new"), [("temperature=1", "temperature=2"), ('"large"', '"small"')])
def test_an_edit_that_is_replaced_for_one_model_is_untested(guarded, old, new):
    same = {"model": "small", "temperature": 0}
    guarded.configure(models=[{"for": {"large": same, "small": same}}])
    guarded.branch()
    guarded.write("agent.py", GUARDED.replace(old, new))
    assert "edit-overridden" in guarded.json("diff").codes


def test_a_misspelt_for_is_named_with_its_line(guarded):
    guarded.configure(models=[{"fro": {}}, {"name": "b", "for": {"large": {"modle": "x"}}}])
    said = guarded.cli("run").err
    assert "config.yaml:4" in said and "for" in said and "by_model" not in said and "`model`" in said


def test_a_listed_price_needs_no_config_and_losing_the_prompt_cache_costs_more(project, upstream):
    def reply(body):
        cached = 9000 if "good" in str(body) and "now" not in str(body) else 0
        usage = {"prompt_tokens": 10_000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": cached}}
        return Raw(completion(body, {"role": "assistant", "content": "good"}).body | {"usage": usage})

    upstream.reply = reply
    project.task("kind", "good")
    project.configure(models=[{"model": "claude-sonnet-4-5"}], gate={"max_increase": {"cost": 1}})
    project.branch()
    assert project.only_trial("--max-cost", 1)["cost"] == pytest.approx((1000 * 3 + 9000 * 0.3) / 1e6)
    project.write("prompt.txt", "now good")
    assert project.json("diff").codes == ["usage-rose"]
    project.configure(models=[{"model": "claude-sonnet-4-5", "price": {"input": 2, "output": 0, "cached_input": 1}}])
    project.write("prompt.txt", "good")
    assert project.only_trial()["cost"] == pytest.approx(0.011)


def test_an_open_model_is_priced_only_where_its_host_is_known():
    assert listed_rates("api.deepseek.com", "deepseek-chat")(Tokens(1000, 10)) > 0
    assert listed_rates("llm.example", "deepseek-chat") is listed_rates("api.openai.com", "made-up") is None


def test_before_any_call_a_model_is_priced_where_it_would_be_asked():
    entry = Model(model="deepseek-chat")
    assert has_price(entry, {})
    assert has_price(entry, {"OPENAI_BASE_URL": "https://api.deepseek.com/v1"})
    assert not has_price(entry, {"OPENAI_BASE_URL": "http://localhost:8000/v1"})


def test_an_entry_for_a_model_that_these_tasks_do_not_use_is_only_a_note(guarded):
    guarded.configure(models=[{"for": {"large": {"model": "new"}, "spare": {"model": "other"}}}])
    done = guarded.json("run")
    assert (done.code, done.codes) == (0, ["settings-partly-applied"]) and "spare" in done.err
