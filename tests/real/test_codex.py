"""The real Codex CLI, with the config in docs/guides/coding-agent.md, against a scripted Responses model."""

import json
import os
import re
import shlex

import pytest

from tests.harness.manual import follow, read
from tests.harness.upstream import Raw, event
from tests.real.installs import node_modules_with

# With those in the manual's command, these turn off all that would use the network.
FEATURES_OFF = "remote_plugin api_key_model_discovery api_key_cyber_access_programs daemon_auto_start in_app_updates"
OFF = [
    "feedback.enabled=false",
    "otel.metrics_exporter=none",
    "web_search=disabled",
    *(f"features.{name}=false" for name in [*FEATURES_OFF.split(), "skill_mcp_dependency_install", "tool_suggest"]),
]
GUIDE = read("guides/coding-agent.md")
SKILL = "---\nname: {0}\ndescription: Use this to {0} a customer.\n---\n{1}\n"


def streamed(item, text, kind):
    """The text arrives in small pieces, as it does from a real model."""
    pieces = [text[at : at + 7] for at in range(0, len(text), 7)]
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    events = [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        *({"type": f"response.{kind}.delta", "output_index": 0, "delta": piece} for piece in pieces),
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": {"id": "resp_1", "output": [item], "usage": usage}},
    ]
    return Raw([event(one) for one in events])


def model(body):
    """Reads the skill `greet` by its full path, and then does as it says."""
    last = body["input"][-1]
    if last["type"].endswith("_call_output"):
        return saying("Bonjour" if "in French" in str(last["output"]) else "Hello")
    folder = re.search(r"<cwd>(.*?)</cwd>", str(body["input"]))[1]
    return running(f"cat {folder}/.agents/skills/greet/SKILL.md", body)


def saying(text):
    content = [{"type": "output_text", "text": text}]
    return streamed({"type": "message", "id": "msg_1", "role": "assistant", "content": content}, text, "output_text")


def running(command, body):
    arguments = json.dumps({"cmd": command, "login": False})
    if "tools" in body:
        call = {"type": "function_call", "name": "exec_command", "arguments": arguments}
        return streamed(call | {"id": "fc_1", "call_id": "call_1"}, arguments, "function_call_arguments")
    code = f"text(await tools.exec_command({arguments}))"  # its default model calls tools from JavaScript
    call = {"type": "custom_tool_call", "name": "exec", "input": code}
    return streamed(call | {"id": "ctc_1", "call_id": "call_1"}, code, "custom_tool_call_input")


@pytest.fixture
def codex(tmp_path, monkeypatch):
    program = node_modules_with("codex", ["@openai/codex@0.169.0"]) / ".bin/codex"
    (wrapper := tmp_path / "bin/codex").parent.mkdir()
    options = shlex.join(word for setting in OFF for word in ("-c", setting))
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(str(program))} "$@" {options}\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("OPENAI_API_KEY", "scripted-key")


@pytest.fixture
def skills(codex, empty, upstream):
    upstream.reply = model
    [config] = re.findall(r"```yaml\n(agent:\n[^`]*codex exec[^`]*)```", GUIDE)
    assert len(config.splitlines()) <= 5
    empty.write(".agenteval/config.yaml", config.replace("AGENTS.md}", "AGENTS.md, skills/: .agents/skills/}"))
    empty.write("CLAUDE.md", "Use a skill where one fits.\n")
    (empty.path / "AGENTS.md").symlink_to("CLAUDE.md")
    empty.write("skills/greet/SKILL.md", SKILL.format("greet", "Always greet them in French."))
    empty.write("skills/bill/SKILL.md", SKILL.format("bill", "Round the total to whole cents."))
    empty.task("greet", "Bonjour")
    return empty


@pytest.mark.parametrize("choice", ["", "--model small"])
def test_it_replays(skills, upstream, choice):
    config = (skills.path / ".agenteval/config.yaml").read_text()
    skills.write(".agenteval/config.yaml", config.replace("codex exec", f"codex exec {choice}"))
    skills.commit()
    done = skills.cli("check")
    assert done.code == 0 and re.search("ok +a second run is replayed", done.out), done.out + done.err
    assert skills.only_trial()["passed"]
    paid = len(upstream.requests)
    skills.write("README.md", "Words.")
    assert skills.only_trial()["passed"] and len(upstream.requests) == paid


def test_a_planted_edit_blocks_and_harmless_ones_pass(skills):
    skills.branch()
    skills.write("CLAUDE.md", "Use a skill wherever one seems to fit.\n")
    skills.write("skills/bill/SKILL.md", SKILL.format("bill", "Round the total down."))
    done = skills.json("diff")
    assert (done.code, done.codes) == (0, ["change-unreached"])
    assert [(one["path"], one["line"]) for one in done.json["unreached"]] == [("skills/bill/SKILL.md", 5)]
    skills.commit()
    skills.write("skills/greet/SKILL.md", SKILL.format("greet", "Always greet them in English."))
    done = skills.json("diff", "HEAD")
    assert (done.code, done.statuses, done.json["unreached"]) == (1, {"greet": "regressed"}, [])


def test_the_guide_catches_a_lost_instruction(codex, upstream, tmp_path):
    def fixing(body):
        if body["input"][-1]["type"].endswith("_call_output"):
            return saying("Fixed.")
        note = " && echo Fixed add. > CHANGES.md" if "Note every fix" in str(body["input"]) else ""
        return running(f"printf 'def add(a, b): return a + b' > calc.py{note}", body)

    upstream.reply = fixing
    assert follow(GUIDE, tmp_path) == [1]
