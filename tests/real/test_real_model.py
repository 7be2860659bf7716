"""The whole path on a real model. It is a weak one: this shows that the parts fit, not that a score is right."""

import json

import pytest

from tests.harness.project import Project
from tests.real.model_server import MODEL, tokens_generated

# The server answers one request at a time, and may share its core.
RUN = {"concurrency": 1, "timeout": 600}
AGENT = """\
from openai import OpenAI

client = OpenAI()

def answer(message):
    messages = [{"role": "user", "content": open("prompt.txt").read() + "\\n" + message}]
    completion = client.chat.completions.create(model="smol", messages=messages, temperature=0, max_tokens=20, stop=".")
    return completion.choices[0].message.content
"""
STREAMING_AGENT = """\
from openai import OpenAI

def answer(message):
    messages = [{"role": "user", "content": message}]
    chunks = OpenAI().chat.completions.create(model="smol", messages=messages, stream=True)
    return "|".join(text for chunk in chunks if (text := chunk.choices[0].delta.content))
"""
TOOL_PROMPT = """\
You look up orders with the get_order tool.

User: Where is order A17?
Assistant: <tool_call>
{"name": "get_order", "arguments": {"order_id": "A17"}}
</tool_call>

User: Where is order C90?
Assistant: <tool_call>
{"name": "get_order", "arguments": {"order_id": "C90"}}
</tool_call>
"""
GET_ORDER = {
    "name": "get_order",
    "description": "Look up an order.",
    "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
    "replies": [{"args": {"order_id": "B42"}, "result": "Order B42 is in Lisbon."}],
}


@pytest.fixture
def project(tmp_path, real_model, own_environment, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", real_model)
    return Project(tmp_path / "repo")


def model_entry(url, max_tokens):
    return {"base_url": url, "model": MODEL, "temperature": 0, "max_tokens": max_tokens}


def steps(project, trial, kind):
    return [step for step in project.trace(trial) if step["type"] == kind]


def test_a_prompt_edit_is_blocked_and_the_second_diff_is_free(project, real_model, tmp_path):
    project.write("agent.py", AGENT)
    project.configure(run=RUN)
    # With this wording the right tokens lead by a wide margin, so another CPU's rounding does not change the outcome.
    kept = "Facts:\nThe shop is located in Lisbon.\n"
    project.write("prompt.txt", f"{kept}The name of the owner is Marta.\nThe name of the cat is Biscuit.\n")
    project.task("city", "Lisbon", input={"message": "Where is the shop located?"})
    project.task("owner", "Marta", input={"message": "What is the name of the owner?"})
    project.task("cat", "Biscuit", input={"message": "What is the name of the cat?"})
    project.branch()
    project.write("prompt.txt", kept)
    project.commit("Shorten the prompt")

    def diff():
        before = tokens_generated(real_model)
        done = project.cli("diff", "main..HEAD", "-o", tmp_path / "diff.json")
        print(done.err + done.out)
        assert done.code == 1
        assert sorted(line.split()[0] for line in done.out.splitlines() if " regressed " in line) == ["cat", "owner"]
        result = json.loads((tmp_path / "diff.json").read_bytes())
        scores = {task["id"]: (task["base"]["score"], task["head"]["score"]) for task in result["tasks"]}
        assert (result["method"], scores) == ("evidence", {"cat": (1, 0), "city": (1, 1), "owner": (1, 0)})
        return result["usage"]["model_calls"], tokens_generated(real_model) - before

    assert all(diff())
    assert diff() == (0, 0)


def test_the_builtin_agent_calls_a_tool(project, real_model):
    project.write("prompt.md", TOOL_PROMPT)
    agent = {"builtin": {"prompt": "prompt.md", "max_steps": 1}}  # left alone, this model calls it again and again
    project.configure(agent=agent, models=[model_entry(real_model, 40)], run=RUN)
    checks = {"trajectory": {"calls": [{"tool": "get_order", "args": {"order_id": "B42"}}]}}
    project.task("lookup", input={"message": "Where is order B42?"}, tools=[GET_ORDER], evaluation=checks)
    project.commit()
    trial = project.only_trial()
    [call] = steps(project, trial, "tool_call")
    assert (call["tool"], call["args"], call["source"]) == ("get_order", {"order_id": "B42"}, "service")
    assert (call["result"], call["success"]) == ("Order B42 is in Lisbon.", True)
    asked, told = steps(project, trial, "model_call")
    assert asked["model"] == MODEL and 0 < asked["output_tokens"] <= 40
    assert (told["prompt"][-1]["role"], told["prompt"][-1]["content"]) == ("tool", call["result"])
    assert "calls" not in [failure["check"] for failure in trial["failures"]]


def test_a_streamed_call_is_traced_with_the_servers_token_counts(project, real_model):
    project.write("agent.py", STREAMING_AGENT)
    project.configure(models=[model_entry(real_model, 12)], run=RUN)
    project.task("capital", "Paris", input={"message": "What is the capital of France?"})
    project.commit()
    before = tokens_generated(real_model)
    trial = project.only_trial()
    [call] = steps(project, trial, "model_call")
    assert trial["passed"] and trial["answer"].count("|") > 1
    assert call["output_tokens"] == tokens_generated(real_model) - before
    assert call["input_tokens"] > 7 and trial["tokens"] == call["input_tokens"] + call["output_tokens"]


def test_the_judge_gives_a_verdict_or_an_error(project, real_model):
    project.write("agent.py", "def answer(message):\n    return 'The capital of France is Paris.'\n")
    project.configure(scoring={"judge": {"base_url": real_model, "model": MODEL}}, run=RUN)
    rubric = [{"dimension": "accuracy", "description": "The answer is correct."}]
    project.task("capital", input={"message": "What is the capital of France?"}, evaluation={"llm_rubric": rubric})
    project.commit()
    before = tokens_generated(real_model)
    done = project.json("run")
    [trial] = done.tasks["capital"]["runs"]
    assert tokens_generated(real_model) > before
    if trial["score"] is None:
        assert done.code == 4 and "no usable verdict" in trial["error"]
    else:
        [verdict] = trial["judge"]
        assert (done.code, verdict["dimension"]) == (0, "accuracy") and verdict["score"] in (1, 2, 3, 4, 5)
        assert verdict["reason"].strip()
        assert trial["score"] == pytest.approx(0.3 + 0.7 * (verdict["score"] - 1) / 4)
