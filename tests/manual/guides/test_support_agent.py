import json
import re

from tests.harness.manual import follow, read
from tests.harness.upstream import calls


def customer(messages):
    last = messages[-1]["content"]
    if "refunded" in last:
        return "###STOP###"
    return "A-17" if "Which order" in last else "My mug is cracked."


def model(body):
    """Keeps to the 30 days only if its prompt names them, and retries a refund that failed."""
    prompt, *messages = body["messages"]
    if "tools" not in body:
        return customer(messages)
    order_ids = re.findall(r"[AB]-\d+", " ".join(one["content"] for one in messages if one["role"] == "user"))
    results = [json.loads(one["content"]) for one in messages if one["role"] == "tool"]
    if not order_ids:
        return "Which order is it?"
    if not results:
        return calls(("get_order", {"order_id": order_ids[0]}))
    if results[0]["days_ago"] > 30 and "30 days" in prompt["content"]:
        return "Sorry, we give refunds only within 30 days."
    if "refunded" in results[-1]:
        return f"I have refunded {results[-1]['refunded']:.2f}."
    return calls(("refund", {"order_id": order_ids[0], "amount": results[0]["price_each"]}))


def test_the_guide_catches_a_refund_that_is_too_late(tmp_path, upstream):
    upstream.reply = model
    assert follow(read("guides/support-agent.md"), tmp_path) == [1]
