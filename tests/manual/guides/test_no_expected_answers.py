import json

from tests.harness.manual import follow, read


def model(body):
    """As the agent it heeds the limit on words. As the judge it prefers the longer answer."""
    instructions, message = (one["content"] for one in body["messages"])
    if "Which to prefer" in instructions:
        record = json.loads(message)
        better = max(("first", "second"), key=lambda side: len(record[side]["turns"][0]["answer"]))
        return json.dumps({"reason": "It says what to do next.", "better": better})
    if "five words" in instructions:
        return "See your account."
    return "Sign in and open My orders, then pick the order. If that does not help, send us its number."


def test_a_change_is_listed_then_judged_and_accepted(tmp_path, upstream):
    upstream.reply = model
    assert follow(read("guides/no-expected-answers.md"), tmp_path) == [4, 1, 0]
