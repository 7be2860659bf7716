"""Which checks `pin` chooses from traces, and how new trials confirm them."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agenteval.commands.pin.checks import checks_for
from agenteval.commands.pin.reading import conduct_of
from agenteval.commands.pin.values import ValueFilter
from agenteval.core.trace.records import Trace
from agenteval.core.trace.sensitive import hide_sensitive
from agenteval.core.trace.steps import AnswerStep, EndStep, ModelCallStep, ToolCallStep
from agenteval.runner.grading import run_checks
from agenteval.stats.pinning import CHOOSING, CONFIRMING, MOST_NEW_TRIALS, find_steady
from agenteval.suite.documents.adding import as_block
from agenteval.suite.documents.parse import parse
from agenteval.suite.library.task import Task

GIVEN = {"id": "a", "description": "Fly on 2024-05-20."}
TASK = Task.model_validate(GIVEN)


def trace(*calls, answer="Done.", offered=(), **end):
    model = ModelCallStep(parameters={"tools": list(offered)}, tool_schemas={name: {} for name in offered})
    made = [ToolCallStep(tool=tool, args=args, status="success", step_index=n) for n, (tool, args) in enumerate(calls)]
    return Trace([model, *made, AnswerStep(text=answer), EndStep(status="completed", **end)])


def search(trace_of):
    def run(wanted):
        for n in wanted["a"]:
            one = trace_of(n)
            yield "a", one and conduct_of(TASK, one, ValueFilter(TASK, hide_sensitive))

    return find_steady({"a": CHOOSING}, run)["a"]


def checks(one):
    return checks_for(TASK, search(lambda n: one).steady)


def passes(keys, one):
    [document] = parse("a.yaml", as_block(GIVEN | keys).encode(), [])
    return all(ran.result.passed for ran in asyncio.run(run_checks(Task.model_validate(document.value), one, None)))


def test_a_trial_that_drops_a_check_does_not_confirm_the_rest():
    found = search(lambda n: trace(("find", {}), *[("pay", {})] * (n != 10)))
    assert (found.confirmed, found.trials, found.held) == (True, 11 + CONFIRMING, CONFIRMING)
    assert checks_for(TASK, found.steady) == {"evaluation": {"trajectory": {"required_tools": ["find"]}}}


def test_a_further_call_fails_only_if_the_tool_may_act_and_its_count_never_varied():
    usual = [("getOrder", {"id": "A-1"}), ("pay", {"amount": 5}), ("note", {})]
    keys = checks_for(TASK, search(lambda n: trace(*usual, *[("note", {})] * (n == 7))).steady)
    assert not passes(keys, trace(*usual, ("pay", {"amount": 5})))
    assert not passes(keys, trace(*usual, ("pay", {"amount": 500})))
    assert passes(keys, trace(*usual, ("getOrder", {"id": "B-2"}), ("note", {}), ("note", {})))


def test_a_late_crash_or_endless_variation_confirms_nothing():
    assert not search(lambda n: None if n == CHOOSING + CONFIRMING - 1 else trace(("find", {}))).confirmed
    found = search(lambda n: trace(*[(f"tool_{k}", {}) for k in range(n // 10, 30)]))
    assert not found.confirmed and found.trials <= CHOOSING + MOST_NEW_TRIALS


def test_only_a_tool_that_was_offered_is_forbidden_and_silence_is_not_pinned():
    assert checks(trace()) == checks(trace(answer="", offered=["pay"])) == checks(trace(answer="42")) == {}
    assert checks(trace(offered=["pay"])) == {"evaluation": {"trajectory": {"max_steps": 0}}}


@pytest.mark.parametrize(
    "argument",
    [
        *({"x": text} for text in ("2026-12-31", "31/12", "Dec 31", "Friday", "14:05", "/tmp/a", "ORD-20261231")),
        *({"x": text} for text in ("3f2a9c01-b7de-4c", "http://127.0.0.1:4000", "{{ name }}", "${HOME}", "[redacted]")),
        *({"x": 1798712345}, {"startDay": 31}, {"x": ["2026-12-31"]}, {"password": "plum"}, {"x": "a@example.com"}),
        {"x": "please find the order for this customer"},
    ],
)
def test_a_volatile_private_or_reworded_value_is_left_out(argument):
    steady = {"date": "2024-05-20", "id": "ORD-17"}
    [call] = checks(trace(("find", steady | argument)))["evaluation"]["trajectory"]["calls"]
    assert call["args"] == steady


def test_a_value_that_looks_like_a_matcher_is_asked_for_as_it_is():
    keys = checks(trace(("find", {"where": {"$contains": "a"}})))
    assert passes(keys, trace(("find", {"where": {"$contains": "a"}})))
    assert not passes(keys, trace(("find", {"where": "cat"})))


def test_state_is_pinned_only_where_the_agent_gave_it():
    assert checks(trace(state={"rows": 3})) == {}
    assert checks(trace(state={"rows": 3, "none": None}, returned_state=True)) == {"expected": {"rows": 3}}


SCALARS = st.sampled_from([None, True, 1, 1.0, 1e-7, "1", "no", "1e3", "null", "", " a", "a: b", "é #1", "<<", "*a"])
KEYS = st.sampled_from(["a", "b", "a.b", "$near", "$absent", "<<", "1"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4)
MAPPINGS = st.dictionaries(KEYS, VALUES, max_size=3)


@given(st.lists(st.tuples(st.sampled_from("fg"), MAPPINGS), min_size=1, max_size=4), MAPPINGS, st.randoms())
def test_the_written_checks_pass_every_trial_that_they_came_from(calls, state, chance):
    traces = [
        trace(*chance.sample(calls, max(1, len(calls) - n % 2)), offered="fgh", state=state, returned_state=True)
        for n in range(3)
    ]
    keys = checks_for(TASK, search(lambda n: traces[n % 3]).steady)
    assert all(passes(keys, one) for one in traces)
