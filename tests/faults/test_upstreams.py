"""Whatever the provider does, the scores are those of a clean run, or the verdict is `incomplete`."""

import json
import random
import threading
import time

import pytest

from agenteval.gateway.pacing import asked_wait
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


class Limited:
    """Allows `calls` in each window of `seconds`, and names the wait only in its message."""

    def __init__(self, calls, seconds):
        self.calls, self.seconds, self.lock = calls, seconds, threading.Lock()
        self.ends = self.used = self.answered = self.refused = 0

    def __call__(self, body):
        with self.lock:
            if (now := time.monotonic()) >= self.ends:
                self.ends, self.used = now + self.seconds, 0
            self.used += 1
            if self.used > self.calls:
                self.refused += 1
                return Raw({"error": {"message": f"Please try again in {self.ends - now:.3f}s."}}, 429)
            self.answered += 1
        return whole(body)


def test_a_rate_limit_uses_up_no_attempts_or_calls(project, upstream):
    project.configure(models=[{"retry": {"max_attempts": 1}}], run={"retries": 0})
    for number in range(20):
        project.task(f"t{number}", "good")
    upstream.reply = limit = Limited(1, 0.1)
    done = project.json("run", "--max-calls", 20)
    assert (done.code, limit.answered, done.json["usage"]["model_calls"]) == (0, 20, 20)
    assert 0 < limit.refused < 60  # unpaced, every waiting call would be refused in every window: 135 times
    assert "has a rate limit: waiting" in done.err


def test_a_provider_that_only_says_to_slow_down_is_given_up(project, upstream):
    project.configure(models=[{"retry": {"backoff_base": 0.001}}])
    project.task("kind", "good")
    upstream.reply = lambda body: Raw(OVERLOADED, 429, {"Retry-After": 0})
    done = project.json("run", "--trials", 5, "--concurrency", 1)
    assert (done.code, len(upstream.requests)) == (4, 8) and "refuses every call" in done.reasons


IMPATIENT = """\
import socket
from llm import ask
def patiently(text):
    socket.setdefaulttimeout(0.3)
    for _ in range(2):
        try:
            return ask(text)
        except OSError:
            pass
    return "sorry"
def answer(m):
    return "good" if all(patiently(f"{m} {n}") != "sorry" for n in range(5)) else "bad"
"""


def test_an_agent_whose_own_timeout_passes_in_our_queue_still_finishes(project, upstream):
    project.write("agent.py", IMPATIENT)
    project.task("kind", "good")
    upstream.reply = limit = Limited(1, 0.8)
    assert (project.only_trial()["score"], limit.answered) == (1, 5)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Please try again in 6.5s. Visit", 6.5),
        ("Please try again in 1m3s.", 63),
        ("Please try again in 20ms.", 0.02),
        ("Please retry after 2 seconds.", 2),
        ('{"retryDelay": "36s"}', 36),
        ("Please try again in a while.", None),
    ],
)
def test_the_wait_is_read_from_the_message(text, seconds):
    assert asked_wait({}, text) == seconds
