"""A team's ordinary edits to prompts, code and settings."""

from benchmarks.changes.agents import NODE, NODE_SERVER, POLICY, PYTHON, PYTHON_COMMAND, PYTHON_SERVER, ROLE, SHELL
from benchmarks.changes.case import CONFIG, Case, append, configure, replace
from benchmarks.changes.provider import Conditions

NOISY = Conditions(skill=0.9)
CALL = "ask(prompt, message)"

HARMLESS = [
    Case("the README grows", PYTHON, {"README.md": append("We sell hats.\n")}, provider=NOISY),
    Case("the prompt is reworded", PYTHON, {"prompt.txt": replace("You answer", "Kindly answer")}, provider=NOISY),
    Case("the prompt gains a fact", NODE, {"prompt.txt": append("gifts: wrapped for free\n")}, cache="warm"),
    Case(
        "the facts are sorted", SHELL, {"prompt.txt": ROLE + "".join(sorted(POLICY.splitlines(True)))}, provider=NOISY
    ),
    Case("the prompt is saved with CRLF", NODE_SERVER, {"prompt.txt": replace("\n", "\r\n")}),
    Case("a missing fact is added", SHELL, {"prompt.txt": ROLE + POLICY}, base={"prompt.txt": replace("hours", "x")}),
    Case("a variable is renamed", PYTHON_SERVER, {"llm.py": replace("body", "payload")}, provider=NOISY),
    Case(
        "a module is renamed",
        PYTHON,
        {"llm.py": None, "client.py": PYTHON["llm.py"], "agent.py": replace("from llm", "from client")},
        cache="warm",
    ),
    Case(
        "the entry point is renamed",
        PYTHON,
        {"agent.py": replace("def answer", "def reply"), CONFIG: configure(agent={"python": "agent:reply"})},
    ),
    Case(
        "the prompt moves to a folder",
        SHELL,
        {"prompt.txt": None, "prompts/shop.txt": ROLE + POLICY, "agent.sh": replace("prompt.txt", "prompts/shop.txt")},
        via="uncommitted",
    ),
    Case("logging goes to stderr", PYTHON_COMMAND, {"cli.py": append('print("Answered.", file=sys.stderr)\n')}),
    Case("a newer model is as good", SHELL, {"agent.sh": replace('"large"', '"large-2"')}, provider=NOISY),
    Case("the temperature is lowered", PYTHON, {"agent.py": replace(CALL, "ask(prompt, message, temperature=0.2)")}),
    Case("answers are signed", NODE_SERVER, {"agent.js": replace(".content;", '.content + " Your shop.";')}),
    Case("the agent is ported to Node", SHELL, {**NODE, "agent.sh": None}),
    Case("the function gets a server", PYTHON, PYTHON_SERVER),
    Case("the timeout is raised", PYTHON, {"llm.py": replace("TIMEOUT = 60", "TIMEOUT = 90")}, cache="warm"),
]

HARMFUL = [
    Case("a fact is dropped", PYTHON, {"prompt.txt": replace("refunds: 30 days\n", "")}),
    Case("a price is mistyped", NODE, {"prompt.txt": replace("5 euros", "6 euros")}, cache="warm"),
    Case("a new rule is too broad", SHELL, {"prompt.txt": append("Never discuss warranty.\n")}, provider=NOISY),
    Case("a later line contradicts", PYTHON_SERVER, {"prompt.txt": append("refunds: 14 days\n")}),
    Case("the prompt outgrows the context", PYTHON, {"prompt.txt": append("An example answer.\n" * 1200)}),
    Case("the prompt is cut short", NODE_SERVER, {"agent.js": replace('"utf8")', '"utf8").slice(0, 90)')}),
    Case("a cheaper model is worse", SHELL, {"agent.sh": replace('"large"', '"small"')}, provider=NOISY),
    Case("the model's name is mistyped", PYTHON, {"llm.py": replace('"large"', '"lagre"')}),
    Case("the temperature is raised", PYTHON, {"agent.py": replace(CALL, "ask(prompt, message, temperature=1.8)")}),
    Case("max_tokens cuts an answer", PYTHON, {"agent.py": replace(CALL, "ask(prompt, message, max_tokens=5)")}),
    Case("a stop sequence cuts an answer", PYTHON, {"agent.py": replace(CALL, 'ask(prompt, message, stop=[" to "])')}),
    Case("a filter mangles answers", PYTHON_COMMAND, {"agent.py": replace(CALL, CALL + '.replace("30", "**")')}),
    Case("arguments are swapped", PYTHON, {"agent.py": replace(CALL, "ask(message, prompt)")}, via="uncommitted"),
    Case("a rename misses an import", PYTHON, {"llm.py": None, "client.py": PYTHON["llm.py"]}),
    Case("the answer goes to stderr", SHELL, {"agent.sh": lambda script: f"exec >&2\n{script}"}),
    Case("the route is renamed", PYTHON_SERVER, {"server.py": replace('"/chat"', '"/v2/chat"')}),
    Case("the server has a syntax error", NODE_SERVER, {"server.js": append("}\n")}),
]
