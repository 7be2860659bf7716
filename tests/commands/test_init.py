"""`init` with no flag proposes the agent entry."""

import pytest

from agenteval.config import CONFIG_PATH, parse_config

CHAT = "http://127.0.0.1:${PORT}/chat"
TOOLS_AND_HELPERS = """\
from shop.llm import complete
@function_tool
def search(query): ...
def clean(text): ...
def run_step(prompt, state): ...
def ask(prompt): ...
async def respond(message, history, *, retries=2): return ask(message)
"""
REPOSITORIES = {
    "a package": (
        {
            "src/shop/core.py": TOOLS_AND_HELPERS,
            "src/shop/llm.py": "import openai\ndef complete(messages, model): ...",
            "tests/test_agent.py": "import openai\ndef answer(message): ...",
            "broken.py": "def (",
            "prompts/system.md": "",
            "uv.lock": "",
            "package-lock.json": "",
            ".env": "KEY=1",
        },
        {"python": "shop.core:respond", "setup": "uv sync --frozen", "env_file": ".env"},
    ),
    "a class in a loose script": (
        {"my-bot/bot.py": "import anthropic\nclass Helper:\n def run(self, question): ...", "requirements.txt": ""},
        {"python": "my-bot/bot.py:Helper"},
    ),
    "a web app": (
        {"app.py": "import openai\napi = FastAPI()\n@api.post('/chat')\ndef chat(request): ..."},
        {"url": CHAT, "serve": ["python", "-m", "uvicorn", "app:api", "--port", "${PORT}"]},
    ),
    "a Node command": (
        {"llm.js": "import OpenAI from 'openai'", "cli.mjs": "process.stdin", "package-lock.json": "", "uv.lock": ""},
        {"command": ["node", "cli.mjs"], "setup": "npm ci"},
    ),
    "a Node server": (
        {"server.js": "require('openai'); app.post('/chat', f); app.listen(process.env.PORT)"},
        {"url": CHAT, "serve": ["node", "server.js"]},
    ),
    "only a prompt": ({"prompts/system.md": "", "prompts/a.md": ""}, {"builtin": {"prompt": "prompts/system.md"}}),
    "no agent": ({"util.py": "def clean(text): ..."}, {"python": "agent:answer"}),
}


@pytest.mark.parametrize("name", REPOSITORIES)
def test_the_likeliest_entry_is_written(empty, name):
    files, agent = REPOSITORIES[name]
    for path, content in files.items():
        empty.write(path, content)
    assert empty.cli("init").code == 0
    assert parse_config((empty.path / CONFIG_PATH).read_bytes()).agent.model_dump(exclude_defaults=True) == agent


def test_the_others_are_comments(project):
    (project.path / CONFIG_PATH).unlink()
    project.cli("init")
    config = (project.path / CONFIG_PATH).read_text()
    assert "\n  python: agent:answer\n  # Also found:" in config and '# builtin: {prompt: "prompt.txt"}' in config
