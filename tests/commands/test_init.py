"""`init` with no flag proposes the agent entry."""

import re
from pathlib import Path

import pytest
import yaml

from agenteval.suite.config.file import CONFIG_PATH, parse_config
from tests.harness.project import LLM

CHAT = "http://127.0.0.1:${PORT}/chat"
ASK = "import openai\ndef ask(text, /, model): return openai.chat.completions.create(messages=[text])\n"
NODE_ASK = (
    "import OpenAI from 'openai'\nexport const ask = async (words) => {\n  return ai.responses.create({ words })\n}\n"
)
MAIN = "\nif __name__ == '__main__':\n "
CREW = "from crewai.project import CrewBase\n@CrewBase\nclass News:\n def crew(self): ..."
LLAMA = "from llama_index.core import VectorStoreIndex\n"
ADK = "from google.adk.agents import Agent\nhelper = Agent()\nroot_agent = Agent(sub_agents=[helper])\n"
DSPY = "import dspy\nclass Rag(dspy.Module):\n def __init__(self, k=3): ...\n def forward(self, question): ...\n"
SKILL = "---\nname: pdf\ndescription: Reads PDFs.\n---\nUse pdftotext.\n"
TOOLS_AND_HELPERS = """\
from shop.llm import complete
@function_tool
def search(query): ...
def clean(text): ...
def run_step(prompt, state): ...
def ask(prompt): return complete([prompt], "small")
async def respond(message, history, *, retries=2): return ask(message)
"""
REPOSITORIES = {
    "a package": (
        {
            "src/shop/core.py": TOOLS_AND_HELPERS,
            "src/shop/llm.py": "import openai\ndef complete(messages, model): openai.responses.create(input=messages)",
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
        {
            "my-bot/bot.py": "import anthropic\nclass Helper:\n def run(self, question):\n"
            "  self.said.append(question)\n"
            "  return self.step()\n def step(self): return self.client.messages.create(messages=self.said)",
            "requirements.txt": "",
        },
        {"python": "my-bot/bot.py:Helper"},
    ),
    "a web app": (
        {"app.py": f"{ASK}api = FastAPI()\n@api.post('/chat')\ndef chat(request): ask(request)"},
        {"url": CHAT, "serve": ["python", "-m", "uvicorn", "app:api", "--port", "${PORT}"]},
    ),
    "a Node command": (
        {
            "llm.js": NODE_ASK,
            "cli.mjs": "import { ask } from './llm.js'\nlet all = ''\n"
            "for await (const part of process.stdin) all += part\nask(all)",
            "package-lock.json": "",
            "uv.lock": "",
        },
        {"command": ["node", "cli.mjs"], "setup": "npm ci"},
    ),
    "a Node server": (
        {
            "server.js": "require('openai'); app.post('/chat', (req) => llm.invoke(req.body));"
            "app.listen(process.env.PORT)"
        },
        {"url": CHAT, "serve": ["node", "server.js"]},
    ),
    "a graph that langgraph.json names": (
        {
            "langgraph.json": '{"graphs": {"agent": "./src/react/graph.py:graph"}, "env": ".env"}',
            "src/react/__init__.py": "",
            "src/react/graph.py": "from langgraph.graph import StateGraph\nasync def call_model(state): ...\n"
            "def route(text): ...\ngraph = builder.compile()",
            ".env.example": "",
        },
        {"python": "react.graph:graph", "env_file": ".env"},
    ),
    "the agent that hands off to the others": (
        {
            "team.py": "from agents import Agent\nguardrail = Agent()\nfaq = Agent[Context]()\n"
            "triage = Agent(handoffs=[faq])"
        },
        {"python": "team:triage"},
    ),
    "a router with its own fields and sessions, in a folder of its own": (
        {
            "backend/requirements.txt": "",
            "backend/main.py": "from routes import router\napp = FastAPI()\napp.include_router(router, prefix='/v1')",
            "backend/routes.py": f"{ASK}router = APIRouter()\n"
            "class Ask(BaseModel):\n question: str\n thread_id: str | None = None\n"
            "@router.post('/ask')\ndef ask(body: Ask): return {'reply': ask(body.question), 'thread_id': thread}",
        },
        {
            "url": "http://127.0.0.1:${PORT}/v1/ask",
            "serve": ["sh", "-c", "cd backend && python -m uvicorn main:app --port ${PORT}"],
            "request": {"question": "{{ message }}", "thread_id": "{{ previous.thread_id | optional }}"},
            "answer": "reply",
        },
    ),
    "a script that pyproject.toml names": (
        {
            "pyproject.toml": '[project.scripts]\nfixer = "fixer.cli:main"',
            "src/fixer/__init__.py": "",
            "src/fixer/cli.py": "import litellm\ndef main():\n parser.add_argument('-t', '--task')\n"
            " litellm.completion(messages=[parser.parse_args().task])",
        },
        {"command": ["fixer", "--task", "${MESSAGE}"]},
    ),
    "an exported TypeScript function": (
        {
            "package.json": '{"devDependencies": {"tsx": "4"}}',
            "src/agent.ts": "import OpenAI from 'openai'\nexport async function answer({ message }: Input) {\n"
            "  return client.responses.create({ input: message })\n}",
        },
        {"node": "src/agent.ts:answer"},
    ),
    "a Next.js route": (
        {
            "package.json": '{"dependencies": {"next": "15", "ai": "^5.0.0"}}',
            "pnpm-lock.yaml": "",
            ".env.local": "",
            "app/(chat)/api/chat/route.ts": "import { convertToModelMessages } from 'ai'\n"
            "export async function POST(req) { const { messages } = await req.json()\n"
            "return streamText({ messages }) }",
        },
        {
            "url": "http://127.0.0.1:${PORT}/api/chat",
            "serve": ["npx", "--no", "--", "next", "dev", "--hostname", "127.0.0.1"],
            "request": {"messages": "{{ ui_messages }}"},
            "setup": "pnpm install --frozen-lockfile",
            "env_file": ".env.local",
        },
    ),
    "a script with no main block": (
        {"ask.py": f"import sys\n{ASK}print(ask(sys.argv[1], 'm'))", "AGENTS.md": ""},
        {"command": ["python", "ask.py", "${MESSAGE}"]},
    ),
    "only a prompt": ({"prompts/system.md": "", "prompts/a.md": ""}, {"builtin": {"prompt": "prompts/system.md"}}),
}
ENTRIES = {
    "ADK's root agent": ({"trip/__init__.py": "", "trip/agent.py": ADK, "AGENTS.md": ""}, "trip.agent:root_agent"),
    "ADK's app": ({"agent.py": ADK + "app = App(root_agent=root_agent)"}, "agent:app"),
    "CrewAI's template": (
        {
            "pyproject.toml": '[project.scripts]\nnews = "news.main:run"\ntrain = "news.main:train"',
            "src/news/__init__.py": "",
            "src/news/crew.py": CREW,
            "src/news/main.py": "import sys\nfrom news.crew import News\n"
            "def run(): News().crew().kickoff(inputs={'topic': 'AI'})\n"
            "def train(): News().crew().train(n_iterations=int(sys.argv[1]))",
        },
        "news.crew:News",
    ),
    "CrewAI's JSON template": (
        {"crew.jsonc": '// A crew.\n{"agents": ["writer"], "tasks": []}', "pyproject.toml": "", "AGENTS.md": ""},
        "crew.jsonc",
    ),
    "a flow of crews": (
        {
            "crew.py": CREW,
            "main.py": "from crewai.flow import Flow\nfrom crew import News\nclass Day(Flow[State]): News",
        },
        "main:Day",
    ),
    "a crew": ({"team.py": "from crewai import Agent, Crew\nwriter = Agent()\ncrew = Crew()"}, "team:crew"),
    "a DSPy class": ({"rag.py": DSPY}, "rag:Rag"),
    "a DSPy instance": ({"rag.py": DSPY + "rag = Rag(k=5)"}, "rag:rag"),
    "a DSPy predictor": ({"qa.py": "import dspy\nqa = dspy.ChainOfThought('question -> answer')"}, "qa:qa"),
    "a stored index": (
        {
            "rag.py": LLAMA
            + "if new:\n index = VectorStoreIndex.from_documents(d)\nelse:\n index = load_index_from_storage(s)"
        },
        "rag:index",
    ),
    "an index's engine": ({"rag.py": LLAMA + "index = VectorStoreIndex(d)\nbot = index.as_chat_engine()"}, "rag:bot"),
    "a function that builds one": ({"rag.py": LLAMA + "def build():\n return load().as_query_engine()"}, "rag:build"),
    "an agent whose model has a shell": (
        {"bot.py": ASK + "import os\ndef answer(message):\n command = ask(message, 'm')\n os.system(command)"},
        "bot:answer",
    ),
    "a global conversation": (
        {"bot.py": ASK + "said = []\ndef step(): return ask(said, 'm')\ndef chat(text):\n said.append(text)\n step()"},
        "bot:chat",
    ),
}
REPOSITORIES |= {name: (files, {"python": entry}) for name, (files, entry) in ENTRIES.items()}
NO_AGENT = {
    "no model": {"util.py": "def clean(text): ..."},
    "a shell helper": {
        "llm.py": ASK,
        "tools.py": "import subprocess\ndef run_command(cmd): subprocess.run(cmd, shell=True)",
    },
    "a shell behind a helper, and a model too": {
        "bot.py": ASK + "from subprocess import run as go\ndef sh(line, cwd): go(line, shell=True)\n"
        "def run(task):\n ask(task, 'm')\n sh(f'do {task}', '.')"
    },
    "a search tool": {"tools.py": "from langchain_tavily import TavilySearch\ndef ask(q): TavilySearch().invoke(q)"},
    "an argument that names the model": {
        "main.py": f"import openai, sys{MAIN}openai.responses.create(model=sys.argv[1], input='Hi')",
        "main.js": "import OpenAI from 'openai'\nai.responses.create({ model: process.argv[2], input: 'Hi' })",
    },
    "eval": {"bot.py": ASK + "def answer(question): return ask(eval(question), 'm')"},
    "a message that is only printed": {"bot.py": ASK + "def answer(message):\n print(message)\n return ask('Hi', 'm')"},
    "a script that ignores its arguments": {"main.py": f"{ASK}import sys{MAIN}print(sys.argv[1], ask('AI', 'm'))"},
    "an option that is not used": {"main.py": f"{ASK}{MAIN}parser.add_argument('--task')\n ask('AI', 'm')"},
    "a route with no model": {"app.py": f"{ASK}app = FastAPI()\n@app.post('/chat')\ndef save(body): db.add(body)"},
    "a Node script that ignores its arguments": {"main.js": "import OpenAI from 'openai'\nai.responses.create({})"},
    "a Node shell helper": {
        "a.js": NODE_ASK + "export function run({ message }) {\n  ask(message)\n  execSync(message)\n}"
    },
    "notes": {"prompts/CHANGELOG.md": "", "prompts/README.md": "", "prompt-changelog.md": "", "system-design.md": ""},
    "instructions and a prompt beside code that was not understood": {"llm.py": ASK, "AGENTS.md": "", "prompt.md": ""},
}


def init(project, files):
    for path, content in files.items():
        project.write(path, content)
    done = project.cli("init")
    assert done.code == 0, done.err
    return " ".join(done.out.split()), parse_config((project.path / CONFIG_PATH).read_bytes()).agent


@pytest.mark.parametrize("name", NO_AGENT)
def test_without_evidence_no_agent_is_found(empty, name):
    said, agent = init(empty, NO_AGENT[name])
    assert "No agent was found. Name yours" in said and agent.python == "agent:answer"


def test_a_streamlit_app_is_sent_to_its_recipe(empty):
    said, _ = init(
        empty, {"app.py": f"import streamlit as st\n{ASK}def answer(message): return ask(message, st.model)"}
    )
    assert "No agent was found" in said and "app.py is a Streamlit app" in said and "frameworks/README.md" in said


def test_a_crew_that_runs_on_import_is_pointed_out(empty):
    said, _ = init(empty, {"team.py": "from crewai import Crew\ncrew = Crew()\ncrew.kickoff()"})
    assert "team.py:3 runs on import" in said


def test_a_chat_loop_that_starts_on_import_is_pointed_out(empty):
    source = "from llama_index.core import VectorStoreIndex\nbot = index.as_chat_engine()\nbot.chat_repl()"
    said, _ = init(empty, {"bot.py": source})
    assert "bot.py:3 runs on import" in said


def test_a_reply_with_several_answers_has_the_unchecked_ones_named(empty):
    route = "@app.post('/chat')\ndef chat(request): return {'old': {'answer': ask(request)}, 'new': {'answer': two}}"
    said, agent = init(empty, {"app.py": f"{ASK}app = FastAPI()\n{route}"})
    assert agent.answer == "old.answer"
    assert "check only `old.answer` of its reply. To check `new.answer` instead" in said


def test_two_servers_with_the_same_route_are_told_apart(empty):
    server = f"{ASK}app = FastAPI()\n@app.post('/chat')\ndef chat(request): return {{'reply': ask(request), 'id': 1}}"
    said, _ = init(empty, {"app.py": server, "other.py": server})
    assert "/chat, in other.py" in said and "check only" not in said


@pytest.mark.parametrize(
    ("files", "program", "places"),
    [
        (
            {"AGENTS.md": "", "skills/pdf/SKILL.md": SKILL, "skills/pdf/ask.py": ASK + "def run(q): ask(q, 'm')"},
            "codex exec",
            "{AGENTS.md: AGENTS.md, skills/: .agents/skills/}",
        ),
        ({"SKILL.md": SKILL, "prompts/CHANGELOG.md": ""}, "codex exec", "{.: .agents/skills/pdf/}"),
        ({"pdf/SKILL.md": SKILL}, "codex exec", "{pdf/: .agents/skills/pdf/}"),
        ({"CLAUDE.md": "Use tabs."}, "claude", "{CLAUDE.md: CLAUDE.md}"),
    ],
)
def test_instructions_and_skills_get_a_coding_agent_and_a_task(empty, files, program, places):
    said, agent = init(empty, files)
    assert program in " ".join(agent.command) and f"workspace_files: {places}" in said
    assert "first" in empty.cli("tasks").out
    manual = (Path(__file__).parents[2] / "docs/guides/coding-agent.md").read_text()
    examples = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(agent:.*?)```", manual, re.DOTALL)]
    assert agent.command in [example["agent"]["command"] for example in examples]


def test_a_cached_function_with_no_arguments_builds_the_agent(empty):
    empty.write("bot.py", "import functools\n@functools.cache\ndef build(): return lambda message: 'Paris'")
    empty.cli("init", "--python", "bot:build")
    empty.task("first", "Paris")
    empty.commit()
    assert empty.only_trial()["score"] == 1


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
    assert "\n  python: agent:answer\n  # Also found:" in config and "# builtin: {prompt: prompt.txt}" in config


@pytest.mark.parametrize(
    ("sdk", "key"),
    [("import anthropic", "ANTHROPIC_API_KEY"), ("from google import genai\ngenai.Client()", "GEMINI_API_KEY")],
)
def test_close_candidates_and_a_missing_key_are_named_and_no_code_is_run(empty, monkeypatch, sdk, key):
    monkeypatch.delenv(key, raising=False)
    source = f"{sdk}\nopen('ran', 'w')\n"
    source += "def answer(message): llm.invoke(message)\ndef reply(message): llm.invoke(message)"
    empty.write("bot.py", source)
    said = " ".join(empty.cli("init").out.split())
    assert "`python: bot:answer`" in said and "could also be" in said and "python: bot:reply" in said
    assert f"seems to need {key}" in said
    assert not (empty.path / "ran").exists()


def test_a_file_inside_a_package_in_a_folder_of_its_own_can_be_run(empty, upstream):
    empty.write("backend/pyproject.toml", "")
    empty.write("backend/shop/__init__.py", "")
    empty.write("backend/shop/llm.py", LLM)
    empty.write("backend/shop/agent.py", "from .llm import ask\ndef answer(message): return ask(message + ' Paris')")
    assert "python: backend/shop/agent.py:answer" in empty.cli("init").out
    empty.task("first", "Paris")
    empty.commit("Add agenteval")
    assert empty.only_trial()["score"] == 1
