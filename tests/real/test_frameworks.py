"""The examples on their real packages, against a scripted model on loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from agenteval.jsondata import digest, leaves
from tests.harness import ROOT
from tests.harness.upstream import Raw
from tests.wire.replies import chat, message, response

EXAMPLES = ROOT / "examples/frameworks"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agenteval-tests"
ENDPOINTS = {
    "openai_agents": "/v1/responses",
    "pydantic_ai": "/v1/responses",
    "langgraph": "/v1/chat/completions",
    "anthropic": "/v1/messages",
    "node_openai": "/v1/chat/completions",
}


def installed(name):
    """A virtualenv, or a folder with node_modules. It is kept for as long as the example's list is unchanged."""
    wanted = EXAMPLES / name / ("package.json" if name == "node_openai" else "requirements.txt")
    folder = CACHE / f"{name}-{digest([wanted.read_text(), sys.version])[:12]}"
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if name == "node_openai":
            shutil.copy(wanted, folder)
            subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, check=True)
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", "-r", wanted], check=True)
        (folder / "complete").touch()
    return folder


@pytest.fixture
def example(empty, upstream, monkeypatch):
    def reply(body):
        """Calls the tool that fits the question, and then repeats its result."""
        write = response if "input" in body else message if "/messages" in upstream.paths[-1] else chat
        last = (body.get("input") or body["messages"])[-1]
        texts = [text for path, text in leaves(last) if path.endswith(("content", "output", "text"))]
        if "tool" in str(last) or "call_id" in last:
            return write(body, texts[0])
        return write(body, ("order_status", {"order_id": "A-17"}) if "A-17" in texts[0] else ("return_policy", {}))

    def set_up(name):
        shutil.copytree(EXAMPLES / name, empty.path, dirs_exist_ok=True)
        if name == "node_openai":
            shutil.copytree(installed(name) / "node_modules", empty.path / "node_modules", dirs_exist_ok=True)
        else:
            monkeypatch.setenv("VIRTUAL_ENV", str(installed(name)))
        upstream.reply = reply
        empty.commit()
        return empty

    return set_up


def edit(project, old, new):
    [file] = project.path.glob("agent.*")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def assert_traced(project, trial):
    calls = [(s["tool"], s["args"], s["result"]) for s in project.trace(trial) if s["type"] == "tool_call"]
    assert (calls, trial["tokens"]) == ([("order_status", {"order_id": "A-17"}, "shipped")], 30), trial
    assert trial["passed"]


@pytest.mark.parametrize("name", ENDPOINTS)
def test_a_regression_is_found_and_an_untouched_task_replays(example, upstream, name):
    project = example(name)
    edit(project, "RETURN_DAYS = 30", "RETURN_DAYS = 14")
    done = project.json("diff", "--concurrency", 1)
    assert (done.code, done.statuses) == (1, {"order_status": "unchanged", "return_window": "regressed"}), done.reasons
    assert (done.json["notices"], set(upstream.paths)) == ([], {ENDPOINTS[name]})
    base, head = (done.tasks["order_status"][side]["runs"] for side in ("base", "head"))
    for trial in (base[0], head[0]):
        assert_traced(project, trial)
    assert sum("shipped" in str(body) for body in upstream.requests) == len(base)
    assert all(step["cached"] for step in project.trace(head[0]) if step["type"] == "model_call")


CHAINED_STREAM = """\
result = Runner.run_streamed(agent, message, auto_previous_response_id=True)
    async for _ in result.stream_events():
        pass
    return result.final_output"""
AZURE = "/openai/deployments/gpt-5-mini/chat/completions?api-version=2024-10-21"
VARIANTS = [
    ("openai_agents", "return (await Runner.run(agent, message)).final_output", CHAINED_STREAM, "/v1/responses"),
    ("anthropic", "stream=True", "stream=False", "/v1/messages"),
    ("pydantic_ai", '"openai:', '"azure:', AZURE),
    ("langgraph", "ChatOpenAI", "AzureChatOpenAI", AZURE),
    ("node_openai", "new OpenAI()", 'new (await import("openai")).AzureOpenAI()', AZURE),
]


@pytest.mark.parametrize(("name", "old", "new", "path"), VARIANTS, ids=[variant[0] for variant in VARIANTS])
def test_streams_chains_and_azure(example, upstream, monkeypatch, name, old, new, path):
    project = example(name)
    edit(project, old, new)
    if path == AZURE:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", upstream.url.removesuffix("v1"))
        monkeypatch.setenv("OPENAI_API_VERSION", "2024-10-21")
    assert_traced(project, project.only_trial("--task", "order_status"))
    assert upstream.paths == [path] * 2


def test_a_thread_that_base_has_continued_is_drawn_again(example, upstream):
    project = example("anthropic")
    answer, continued = upstream.reply, []

    def reply(body):
        if previous := body["thread"].get("previous_message_id"):
            continued.append(previous)
            if continued.count(previous) > 1:
                return Raw({"error": {"type": "invalid_request_error", "message": "already continued"}}, 400)
        return answer(body)

    upstream.reply = reply
    project.cli("run", "--task", "return_window")
    edit(project, "Returns are accepted", "We take returns")
    assert project.only_trial("--task", "return_window")["passed"]
    assert (len(continued), len(set(continued))) == (3, 2)
