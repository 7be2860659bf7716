"""The projects that cases start from: one shop's support agent, written in several ways, with no packages.

Each has a config, a README.md, a prompt.txt that holds FACTS, and one task for each of those four topics.
"""

import sys
from collections.abc import Iterable
from typing import Any

import yaml

from benchmarks.changes.case import CONFIG, Edits, Files

FACTS = {"refunds": "30 days", "shipping": "5 euros", "warranty": "2 years", "hours": "nine to five"}
POLICY = "".join(f"{topic}: {fact}\n" for topic, fact in FACTS.items())
ROLE = "You answer questions for a shop.\n"
TASKS = "tasks/core/shop.yaml"
TOOLS_FILE = "tasks/_support/tools.py"
SITE_PACKAGES = f".venv/lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"


def tasks(topics: Iterable[str] = FACTS, **keys: Any) -> str:
    """The text of TASKS. A topic's first task has its name, and later ones are numbered."""
    library: dict[str, Any] = {}
    for topic in topics:
        name = f"{topic}_{len(library)}" if topic in library else topic
        checks = {"must_contain": [FACTS[topic]]}
        library[name] = {"id": name, "input": {"message": f"What about {topic}?"}, "evaluation": checks, **keys}
    return yaml.safe_dump(list(library.values()))


def suite(size: int) -> Edits:
    """A larger suite, whose tasks all run at once, up to ten."""
    topics = (list(FACTS) * size)[:size]
    return {TASKS: tasks(topics), CONFIG: lambda text: text.replace("concurrency: 2", "concurrency: 10")}


def installed(package: str, version: str, source: str = "") -> Edits:
    """A package of one module in the working tree's virtualenv."""
    info = f"{package}-{version}.dist-info"
    return {
        f"{SITE_PACKAGES}/{package}.py": source,
        f"{SITE_PACKAGES}/{info}/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n",
        f"{SITE_PACKAGES}/{info}/RECORD": f"{package}.py,,\n{info}/METADATA,,\n{info}/RECORD,,\n",
    }


def _project(agent: dict[str, Any], files: Files) -> Files:
    return {
        CONFIG: yaml.safe_dump({"agent": agent, "run": {"concurrency": 2}}),
        ".gitignore": ".venv/\n__pycache__/\n.agenteval/runs/\n/deps/\n/local/\n",
        "README.md": "# Shop\n",
        "prompt.txt": ROLE + POLICY,
        TASKS: tasks(),
        **files,
    }


_LLM_PY = """\
import json, os, urllib.request

HEADERS = {"Content-Type": "application/json"}
TIMEOUT = 60


def chat(messages, model="large", **settings):
    body = json.dumps({"model": model, "messages": messages, **settings}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], **HEADERS}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    with urllib.request.urlopen(request, timeout=TIMEOUT) as reply:
        return json.load(reply)["choices"][0]["message"]


def ask(prompt, message, **settings):
    return chat([{"role": "system", "content": prompt}, {"role": "user", "content": message}], **settings)["content"]
"""
_AGENT_PY = """\
from llm import ask


def answer(message):
    prompt = open("prompt.txt").read()
    return ask(prompt, message)
"""
_TOOL_LOOP_PY = """\
from llm import chat

MAX_STEPS = 3


def answer(message, tools):
    messages = [{"role": "system", "content": open("prompt.txt").read()}, {"role": "user", "content": message}]
    for _ in range(MAX_STEPS):
        reply = chat(messages, tools=tools.schemas)
        if not reply.get("tool_calls"):
            return reply["content"]
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = tools.call(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return "I gave up."
"""
_TOOLS_PY = '''\
from policy import POLICY


def look_up(topic: str):
    """The policy on refunds, shipping, warranty or hours."""
    return f"{topic}: {POLICY[topic]}"
'''
_CLI_PY = """\
import json, sys
from agent import answer

print(answer(json.loads(sys.stdin.readline())["message"]))
"""
_SERVER_PY = """\
import json, os
from http.server import BaseHTTPRequestHandler, HTTPServer
from agent import answer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        turn = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"output": answer(turn["message"])}).encode()
        self.send_response(200 if self.path == "/chat" else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
_AGENT_JS = """\
const fs = require("fs"), http = require("http");
const { json } = require("stream/consumers");

exports.answer = async (message) => {
  const prompt = fs.readFileSync("prompt.txt", "utf8");
  const body = { model: "large", messages: [{ role: "system", content: prompt }, { role: "user", content: message }] };
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${process.env.OPENAI_API_KEY}` };
  const url = `${process.env.OPENAI_BASE_URL}/chat/completions`;
  const send = (done) => http.request(url, { method: "POST", headers }, done).end(JSON.stringify(body));
  const reply = await json(await new Promise(send));
  return reply.choices[0].message.content;
};
"""
_CLI_JS = """\
const turn = JSON.parse(require("fs").readFileSync(0, "utf8"));
require("./agent").answer(turn.message).then(console.log);
"""
_SERVER_JS = """\
const { json } = require("stream/consumers");
const { answer } = require("./agent");

require("http").createServer(async (request, response) => {
  const turn = await json(request);
  response.end(await answer(turn.message));
}).listen(process.env.PORT, "127.0.0.1");
"""
_AGENT_SH = r"""message=$(sed 's/.*"message": *"\([^"]*\)".*/\1/')
prompt=$(cat prompt.txt | tr '\n' ';')
printf '{"model": "large", "messages": [{"role": "system", "content": "%s"}, {"role": "user", "content": "%s"}]}' \
  "$prompt" "$message" |
  curl -sS -H "Authorization: Bearer $OPENAI_API_KEY" -H "Content-Type: application/json" -d @- \
    "$OPENAI_BASE_URL/chat/completions" |
  sed 's/.*"content": *"\([^"]*\)".*/\1/'
"""
_PYTHON = {"llm.py": _LLM_PY, "agent.py": _AGENT_PY}
_NODE = {"agent.js": _AGENT_JS, "package.json": '{"name": "shop", "version": "1.0.0"}\n'}
_URL = "http://127.0.0.1:${PORT}/chat"

PYTHON = _project({"python": "agent:answer"}, _PYTHON)
PYTHON_COMMAND = _project({"command": ["python3", "cli.py"]}, {**_PYTHON, "cli.py": _CLI_PY})
PYTHON_SERVER = _project({"url": _URL, "serve": "python3 server.py"}, {**_PYTHON, "server.py": _SERVER_PY})
NODE = _project({"command": ["node", "cli.js"]}, {**_NODE, "cli.js": _CLI_JS})
NODE_SERVER = _project({"url": _URL, "serve": "node server.js"}, {**_NODE, "server.js": _SERVER_JS})
SHELL = _project({"command": ["sh", "agent.sh"]}, {"agent.sh": _AGENT_SH})
# Its facts are not in the prompt: they come from the tasks' tool, which imports them from policy.py.
WITH_TOOLS = {
    **PYTHON,
    "agent.py": _TOOL_LOOP_PY,
    "prompt.txt": ROLE,
    "policy.py": f"POLICY = {FACTS!r}\n",
    TOOLS_FILE: _TOOLS_PY,
    TASKS: tasks(tools=["look_up"]),
}
