"""How providers really refuse, count and hand back, and what the agent's own machine lets it reach."""

import json
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

from agenteval.gateway.own_calls import at_its_provider
from agenteval.gateway.providers.chat import ChatCompletions
from agenteval.gateway.providers.errors import Cause, cause_in_reply, cause_of
from agenteval.gateway.providers.gemini import Gemini
from agenteval.suite.config.models import Model
from tests.harness.project import LLM
from tests.harness.upstream import Raw, calls, completion, event
from tests.providers.replies import message, response

ONCE = {"retry": {"max_attempts": 1}}
POSTS = """\
import json, os, time, urllib.request
def post(path, **body):
    content = json.dumps({"model": "m", **body}).encode()
    return json.load(urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + path, content))
"""


@pytest.mark.parametrize(
    ("status", "text", "cause"),
    [
        (400, "You have reached your specified API usage limits.", Cause.NO_MONEY),
        (400, '[{"error": {"message": "API key not valid. Please pass a valid API key."}}]', Cause.BAD_KEY),
        (498, "Flex tier capacity exceeded", Cause.NO_CAPACITY),
        (403, '{"metadata": {"flagged_input": "my credit balance is too low"}}', Cause.REFUSED),
        (403, "This project has no access to the model", Cause.BAD_KEY),
        (429, "Request too large for this model", Cause.OVER_LIMIT),
        (429, "", Cause.SLOW_DOWN),
        (400, "prompt is too long", Cause.REFUSED),
    ],
)
def test_what_an_error_means(status, text, cause):
    assert cause_of(status, text) is cause


def test_an_error_inside_a_200_has_the_status_that_it_names():
    causes = [cause_in_reply({"code": code}) for code in (400, 429, 502)]
    assert causes == [Cause.REFUSED, Cause.SLOW_DOWN, Cause.NO_CAPACITY]


@pytest.mark.parametrize(
    ("refusal", "score"),
    [
        (Raw({"error": {"message": "You have reached your specified API usage limits."}}, 400), None),
        (Raw({"error": {"message": "No capacity."}}, 498), None),
        (Raw({"error": {"code": 403, "metadata": {"flagged_input": "x"}}}, 403), 0),
        (Raw({"error": {"code": 400, "message": "Too long."}}), 0),
    ],
)
def test_an_outage_has_no_score_and_a_refused_request_is_the_agents(project, upstream, refusal, score):
    upstream.reply = lambda body: refusal if "refused" in str(body) else "good"
    project.task("first", "good")
    project.task("refused", "good")
    project.configure(models=[ONCE], run={"concurrency": 1})
    done = project.json("run")
    assert (done.code, done.tasks["first"]["score"], done.tasks["refused"]["score"]) == (4 * (score is None), 1, score)


def test_calls_that_share_an_index_and_custom_calls_are_each_a_call():
    pieces = [
        {"index": 0, "id": "a", "function": {"name": "look", "arguments": "{}"}},
        {"index": 0, "id": "b", "function": {"name": "pay", "arguments": '{"n":'}},
        {"index": 0, "function": {"arguments": "1}"}},
        {"index": 1, "id": "c", "type": "custom", "custom": {"name": "shell", "input": "ls"}},
    ]
    stream = b"".join(event({"choices": [{"delta": {"tool_calls": [piece]}}]}) for piece in pieces) + b"data: [DONE]"
    asked = ChatCompletions().read(stream, streamed=True).tool_requests
    assert [(one.name, one.args) for one in asked] == [("look", {}), ("pay", {"n": 1}), ("shell", {"input": "ls"})]


def test_reasoning_that_only_the_total_holds_is_counted():
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 2120}
    reply = ChatCompletions().parse({"choices": [{"message": {"content": ""}}], "usage": usage})
    assert (reply.tokens.input + reply.tokens.output, reply.tokens.reasoning) == (2120, 2000)


@pytest.mark.parametrize(("model", "name"), [("gpt-6-luna", "max_completion_tokens"), ("small", "max_tokens")])
def test_a_token_limit_has_the_name_that_the_model_takes(model, name):
    for entry in (Model(model=model, max_tokens=5), Model(model=model)):
        assert ChatCompletions().override({"max_tokens": 5}, entry) == {"model": model, name: 5}


def test_an_entry_applies_to_gemini_in_either_spelling():
    body = {
        "model": "a",
        "generation_config": {"top_p": 1, "seed": 3},
        "system_instruction": {"parts": [{"text": "x"}]},
    }
    sent = Gemini().override(body, Model(top_p=0.5, system_prompt="y"))
    assert Gemini().own_settings(sent) == {"temperature": None, "top_p": 0.5, "max_tokens": None, "system_prompt": "y"}
    assert sent["generationConfig"] == {"seed": 3, "topP": 0.5} and "system_instruction" not in sent


def test_counting_tokens_is_free_and_a_new_user_id_is_replayed(project, upstream):
    agent = """
def answer(message):
    post("/messages/count_tokens", messages=[])
    return post("/messages", messages=[], metadata={"user_id": str(time.time())})["content"][0]["text"]
"""
    upstream.reply = lambda body: message(body, "good") if "metadata" in body else Raw({"input_tokens": 9})
    project.write("agent.py", POSTS + agent)
    project.task("kind", "good")
    project.configure(models=[{"price": {"input": 1e6, "output": 1e6}}])
    assert project.json("run").json["usage"]["cost"] == 15
    project.write("agent.py", f"{POSTS}{agent}# a comment")
    assert project.only_trial("--offline")["passed"]


def test_thinking_that_is_bound_to_masked_text_is_drawn_again(project, upstream):
    agent = """
def answer(message):
    system = f"Now: {time.time()}"
    sealed = post("/messages", system=system, messages=[])["content"][0]["text"]
    return post("/messages", system=system, messages=[sealed, open("prompt.txt").read()])["content"][0]["text"]
"""

    def reply(body):
        seal = str(hash(body["system"]) % 10**9).translate(str.maketrans("0123456789", "ghijklmnop"))
        if body["messages"] and body["messages"][0] != seal:
            return Raw({"error": {"message": "Invalid `signature` in `thinking` block"}}, 400)
        return message(body, "good" if body["messages"] else seal)

    upstream.reply = reply
    project.write("agent.py", POSTS + agent)
    project.task("kind", "good")
    project.configure(cache={"ignore": [r"(?<=Now: )[\d.]+"]})
    assert project.only_trial()["passed"]
    project.write("prompt.txt", "other")
    assert project.only_trial()["passed"] and len(upstream.requests) == 5


def test_a_websocket_is_no_crash_of_the_agents(project):
    project.write("llm.py", LLM.replace('"Content-Type"', '"Upgrade": "websocket", "Content-Type"'))
    project.task("kind", "good")
    assert "opened a WebSocket to chat/completions" in project.json("run").reasons


def test_an_agent_that_chooses_by_which_key_is_set_sees_no_stand_in(project, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "token-of-the-agent")
    project.write("agent.py", "import os\ndef answer(m): return str([n for n in os.environ if 'API_KEY' in n])")
    project.task("kind", evaluation={"must_not_contain": ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"]})
    assert project.only_trial()["passed"]


@pytest.fixture
def builtin(project):
    project.task("kind", "done", tools=[{"name": "look", "description": "Looks.", "replies": [{"result": "found"}]}])
    return lambda model: project.configure(agent={"builtin": {"prompt": "prompt.txt"}}, models=[{"model": model}])


@pytest.mark.parametrize(
    ("model", "variables", "path"),
    [
        ("claude-x", ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"), "/v1"),
        ("gemini-x", ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"), "/v1beta/openai"),
        ("deepseek-x", ("DEEPSEEK_BASE_URL", "DEEPSEEK_API_KEY"), ""),
    ],
)
def test_our_own_calls_need_only_the_providers_key(project, builtin, upstream, monkeypatch, model, variables, path):
    def reply(body):
        if "response_format" in body:
            return json.dumps({"scores": {"kind": {"score": 5, "reason": "Yes."}}})
        asking = calls(("look", {})) | {"reasoning_content": "Hm."}
        asking["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "sealed"}}
        return "done" if asking in body["messages"] else completion(body, asking | {"reasoning": "not wanted back"})

    upstream.reply = reply
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv(variables[0], upstream.url.removesuffix("/v1"))
    monkeypatch.setenv(variables[1], "key-of-the-provider")
    builtin(model)
    assert project.only_trial()["passed"]
    project.task("kind", evaluation={"llm_rubric": [{"dimension": "kind", "description": "It is kind."}]})
    project.write("agent.py", "def answer(message): return 'Hello.'")
    project.configure(scoring={"judge": {"model": model}})
    assert project.only_trial()["passed"]
    assert upstream.paths == 3 * [f"{path}/chat/completions"]
    assert {headers["authorization"] for headers in upstream.headers} == {"Bearer key-of-the-provider"}


def test_a_proxy_in_openais_variables_keeps_serving_other_providers_models():
    env = {"OPENAI_BASE_URL": "http://proxy/v1", "OPENAI_API_KEY": "a", "ANTHROPIC_API_KEY": "b"}
    assert at_its_provider(Model(), "claude-x", env) == Model()
    assert at_its_provider(Model(), "claude-x", {}).base_url == "https://api.anthropic.com/v1"


def test_the_builtin_agent_uses_responses_where_chat_takes_no_tools(project, builtin, upstream):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}

    def reply(body):
        raw = response(body, "done" if thought in body["input"] else ("look", {}))
        raw.body["output"].insert(0, thought)
        return raw

    upstream.reply = reply
    builtin("gpt-6-luna")
    trial = project.only_trial()
    assert (trial["passed"], trial["steps"], upstream.paths) == (True, 1, 2 * ["/v1/responses"])
    assert upstream.requests[1]["input"][-1]["output"] == "found"


@pytest.fixture
def behind_a_proxy(tmp_path):
    """A proxy, HTTP or SOCKS, that itself answers as https://llm.invalid. Gives its port and its certificate."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=llm.invalid -addext"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), "subjectAltName=DNS:llm.invalid", *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    said = json.dumps(completion({}, {"role": "assistant", "content": "good"}).body)

    def answer(line):
        if line.recv(4096).startswith(b"CONNECT llm.invalid:443"):
            line.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            line.sendall(b"\x05\x00")
            line.recv(4096)
            line.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with context.wrap_socket(line, server_side=True) as inner:
            while not inner.recv(65536).endswith(b"}"):
                pass
            inner.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {len(said)}\r\n\r\n{said}".encode())

    def serve():
        with suppress(OSError), listener.accept()[0] as line:
            answer(line)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], certificate


@pytest.mark.parametrize(
    ("proxy", "trust"),
    [
        ("HTTPS_PROXY=", "REQUESTS_CA_BUNDLE"),
        ("ALL_PROXY=http://", "NODE_EXTRA_CA_CERTS"),
        ("all_proxy=socks5h://", "SSL_CERT_FILE"),
    ],
)
def test_the_gateway_has_the_agents_proxy_and_certificates(project, behind_a_proxy, monkeypatch, proxy, trust):
    for name in ("https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.delenv(trust, raising=False)
    port, certificate = behind_a_proxy
    project.write(".env", f"{proxy}127.0.0.1:{port}\n{trust}={certificate}\n")
    project.task("kind", "good")
    entry = ONCE | {"base_url": "https://llm.invalid/v1"}
    project.configure(agent={"python": "agent:answer", "env_file": ".env"}, models=[entry])
    assert project.only_trial()["passed"]
