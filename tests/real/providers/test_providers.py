"""Each provider's own SDK, unchanged, against a scripted server on loopback."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.real.installs import kept, virtualenv_with
from tests.real.test_frameworks import calls_in

HERE = Path(__file__).parent
PYTHON = ["google-genai", "boto3", "anthropic[bedrock,vertex]", "litellm", "ollama", "openai"]
NODE = ["@google/genai", "@ai-sdk/google", "ai", "zod"]
CLIENTS = [
    *("google_genai", "google_vertex", "boto3", "anthropic_bedrock", "anthropic_vertex"),
    *("litellm", "ollama", "openai", "node_google_genai", "node_ai_sdk"),
    *("openai_background", "google_interactions", "google_background"),
]
STAY_ON_LOOPBACK = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "HF_HUB_OFFLINE": "1",
}


@pytest.fixture(scope="module")
def virtualenv():
    return virtualenv_with("providers", PYTHON)


@pytest.fixture(scope="module")
def provider(virtualenv, tmp_path_factory):
    """Its address, and the file that has a line for each request."""
    log = tmp_path_factory.mktemp("provider") / "requests"
    with subprocess.Popen([virtualenv / "bin/python", HERE / "server.py", log], stdout=subprocess.PIPE) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}", log
        server.kill()


@pytest.mark.parametrize("client", CLIENTS)
def test_it_is_traced_and_replayed_and_a_regression_is_caught(empty, provider, virtualenv, monkeypatch, client):
    url, log = provider
    if client.startswith("node"):
        install = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund", "--ignore-scripts", *NODE]
        packages = kept("node-providers", NODE, lambda folder: [install])
        shutil.copytree(packages / "node_modules", empty.path / "node_modules", symlinks=True)
        file, agent = "clients.mjs", {"node": f"clients.mjs:{client}"}
    else:
        file, agent = "clients.py", {"python": f"clients:{client}"}
    for name, value in (STAY_ON_LOOPBACK | {"PROVIDER": url, "VIRTUAL_ENV": str(virtualenv)}).items():
        monkeypatch.setenv(name, value)
    shutil.copy(HERE / file, empty.path)
    empty.write(".gitignore", "node_modules\n")
    empty.write("prompt.txt", "good")
    empty.configure(agent=agent, gate={"method": "delta"}, run={"retries": 0})
    for task in ("whole", "streamed"):
        empty.task(task, "shipped")
    empty.branch()

    for task in empty.json("run").tasks.values():
        [trial] = task["runs"]
        assert (trial["error"], trial["passed"], trial["tokens"]) == (None, True, 240), task["id"]
        assert calls_in(empty, trial) == [("order_status", {"order_id": "A-17"}, "in transit")]
        calls = [step for step in empty.trace(trial) if step["type"] == "model_call"]
        counts = [(call["input_tokens"], call["cached_tokens"], call["output_tokens"]) for call in calls]
        assert counts == 2 * [(100, 0 if client == "ollama" else 40, 20)]
        assert calls[0]["model"] == "small" and calls[0]["parameters"]["tools"][0].startswith("order_status")

    before = log.read_text()
    empty.write("README.md", "This makes the agent run again.")
    replayed = empty.json("diff").json
    assert (replayed["verdict"], replayed["findings"], log.read_text()) == ("ok", [], before)
    assert replayed["usage"]["cached_calls"] >= 8

    empty.write("prompt.txt", "bad")
    assert empty.json("diff").statuses == {"whole": "regressed", "streamed": "regressed"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_program_on_litellm_is_loaded_and_warmed_once_for_all_workers(empty, virtualenv, monkeypatch):
    """The warm-up hides its errors, so only this shows that it still fits LiteLLM."""
    program = """\
        import litellm
        from litellm.llms.custom_httpx.http_handler import _ssl_context_cache
        print("seed", hash("text"), "contexts", len(_ssl_context_cache))
        """
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv))
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    empty.write("agent.py", program)
    empty.configure(agent={"command": ["python", "agent.py"]}, run={"concurrency": 4})
    for task in "abcd":
        empty.task(task, "seed")
    empty.branch()
    [answer] = {task["runs"][0]["answer"] for task in empty.json("run").tasks.values()}
    assert answer.endswith("contexts 1")
