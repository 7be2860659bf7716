"""The demo's scripted writer, played against the example agent without the product."""

import json
from pathlib import Path

import pytest

from agenteval.ui.demo.repository import PROMPT
from agenteval.ui.demo.writer import reply_as_writer

LINES = (Path(__file__).parents[2] / PROMPT).read_text("utf-8").splitlines()


def ask(name, **record):
    form = {"json_schema": {"name": name}}
    return json.loads(reply_as_writer({"response_format": form, "messages": [{"content": json.dumps(record)}]}))[name]


@pytest.mark.parametrize("rule", [line for line in LINES if line.startswith("- ")])
def test_each_rule_gets_a_case_from_the_examples_that_needs_it_in_any_wording(rule, shop, play):
    orders = ("ORD-2024-8950", "ORD-2024-8410")
    turn = {"tool_calls": [{"result": shop.query_order(order)} for order in orders]}
    task = ask("tasks", line=rule, examples=[{"id": "one", "what_happened": [turn]}])[0]
    paraphrase = ask("paraphrase", line=rule)
    assert task["input"]["context"] == {"customer_id": "C-1004"} and paraphrase != rule
    assert play(task) == play(task, (rule, paraphrase)) != play(task, (rule, ""))
