"""Whatever the provider does, the scores are those of a clean run, or the verdict is `incomplete`."""

import json
import random
import time

import pytest

from tests.harness.upstream import Raw, completion, echo

STREAMS = """\
from openai import OpenAI
client = OpenAI()
def ask(text):
    stream = client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}], stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)
"""
OVERLOADED = {"error": {"message": "overloaded", "type": "server_error"}}


def whole(body):
    return completion(body, {"role": "assistant", "content": echo(body)})


def cut_short(body):
    reply = whole(body).body
    if body.get("stream"):
        return Raw(reply[:2])
    return Raw([json.dumps(reply).encode()[:40]], headers={"Content-Type": "application/json", "Content-Length": 999})


FAULTS = [
    lambda body: Raw(OVERLOADED, 429, {"Retry-After": 0}),
    *(lambda body, status=status: Raw(OVERLOADED, status) for status in (429, 500, 502, 503, 529)),
    lambda body: Raw(OVERLOADED),
    cut_short,
]


def flaky(share):
    chance = random.Random(8)
    return lambda body: chance.choice(FAULTS)(body) if chance.random() < share else whole(body)


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("attempts", [2, 14])
def test_three_calls_in_ten_fail(project, upstream, streams, attempts):
    if streams:
        project.write("llm.py", STREAMS)
    project.write("agent.py", "from llm import ask\ndef answer(m): return ask(ask(m) + open('prompt.txt').read())")
    retry = {"max_attempts": attempts, "backoff_base": 0}
    project.configure(models=[{"retry": retry}], gate={"method": "delta"})
    for number in range(20):
        project.task(f"t{number}", "good" if number < 2 else f"t{number}")
    project.branch()
    for prompt, clean_code in [("good too", 0), ("poor", 1)]:
        project.write("prompt.txt", prompt)
        upstream.reply = flaky(0.3)
        done = project.json("diff", "--no-cache")
        upstream.reply = whole
        clean = project.json("diff")
        assert clean.code == clean_code and done.code in ({clean_code} if attempts > 2 else {clean_code, 4})
        scored = {name: status for name, status in done.statuses.items() if status != "error"}
        assert scored.items() <= clean.statuses.items() and (done.code or len(scored) == 20)


def dripping(body, seconds):
    content = json.dumps(whole(body).body).encode()

    def drops():
        for start in range(10):
            time.sleep(seconds / 10)
            yield content[start * len(content) // 10 : (start + 1) * len(content) // 10]

    return Raw(drops(), headers={"Content-Type": "application/json", "Content-Length": len(content)})


@pytest.mark.parametrize("seconds", [[60], [0.8, 0.45]], ids=["for ever", "and ends just in time"])
def test_a_reply_that_drips_is_not_the_agents_timeout(project, upstream, seconds):
    project.write("agent.py", "from llm import ask\ndef answer(m): return ask(ask(m) + '!')")
    project.configure(models=[{"retry": {"max_attempts": 1}}], run={"timeout": 1.2})
    project.task("kind", "kind")
    upstream.reply = lambda body: dripping(body, seconds[echo(body).count("!")])
    assert project.json("run").json["verdict"] == "incomplete"
    upstream.reply = lambda body: dripping(body, 0.45 * echo(body).count("!"))
    assert project.only_trial()["score"] == 1
