"""`check` fails when the task's message is in no model request."""

import html
import json
from urllib.parse import quote_plus

import pytest

from agenteval.commands.guards.message import message_was_sent
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import HttpCallStep, MessageStep, ModelCallStep

MESSAGE = 'Où est "ma commande" <n° 7> & l\'été?\nÉcris à ann@example.com'


def verdict(message, prompt, *others):
    call = ModelCallStep(prompt=[{"role": "user", "content": [{"type": "text", "text": prompt}]}])
    return message_was_sent(Trace([MessageStep(text=message), *others, call]))


@pytest.mark.parametrize(
    "change", [str, json.dumps, ascii, html.escape, quote_plus, str.upper, lambda text: text[:-15]]
)
def test_a_message_is_found_however_it_is_written(change):
    assert verdict(MESSAGE, f"Answer this: {change(MESSAGE)} Be brief.") == "yes"


@pytest.mark.parametrize(
    ("message", "prompt", "expected"),
    [
        ('{"topic": "solar power", "year": 2031}', "Research solar power.", "yes"),
        ("注文はどこですか", "質問注文はどこですか回答", "yes"),
        (" ".join(f"w{n}" for n in range(500)), " ".join(f"w{n}" for n in range(20)), "yes"),
        ("What is the capital of France?", "What is the latest news of AI? Use capital letters.", "no"),
        ("hi", "Summarise this.", "no"),
        ("reports/may.pdf", "Summarise: sales rose.", "unknown"),
    ],
)
def test_parts_of_a_message_count_and_common_words_do_not(message, prompt, expected):
    assert verdict(message, prompt) == expected


def test_a_message_may_have_been_only_embedded():
    assert verdict("Where is it?", "Summarise.", HttpCallStep(path="/v1/embeddings")) == "unknown"


def test_check_fails_for_an_agent_that_ignores_the_message(project):
    task = {"input": {"message": "Mail ann@example.com"}}
    project.task("first", "good", **task)
    project.commit()
    assert project.cli("check").code == 0  # although the trace hides the address
    project.write("agent.py", "from llm import ask\ndef answer(message): return ask('good news about AI')")
    done = project.cli("check")
    assert done.code == 4 and "is in no model request" in " ".join(done.out.split()) and "Ready" not in done.out
    project.task("first", "good", as_written=["input.message"], **task)
    assert project.cli("check").code == 0
