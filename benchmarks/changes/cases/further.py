"""Changes from a busy repository. They were written without reading agenteval's code or seeing its verdicts."""

from benchmarks.changes.agents import (
    FACTS,
    NODE,
    NODE_SERVER,
    POLICY,
    PYTHON,
    PYTHON_COMMAND,
    PYTHON_SERVER,
    ROLE,
    SHELL,
    WITH_TOOLS,
)
from benchmarks.changes.case import CONFIG, Case, Edits, append, configure, replace
from benchmarks.changes.provider import Conditions

OLD_POLICY = POLICY.replace("30 days", "14 days")
ASK = "    return ask(prompt, message)\n"


def _prompt_is(expression: str, imports: str) -> Edits:
    return {"agent.py": lambda text: f"{imports}\n" + replace('open("prompt.txt").read()', expression)(text)}


def _streams(loop: str) -> Edits:
    """The Node server sends its answer a word at a time."""
    send = f"""const words = (await answer(turn.message)).split(" ");
  for ({loop}) {{
    response.write(words[i] + " ");
    await new Promise((done) => setTimeout(done, 10));
  }}
  response.end();"""
    return {"server.js": replace("response.end(await answer(turn.message));", send)}


def _linked_to(version: str) -> Edits:
    return {CONFIG: configure(agent={"setup": f"ln -sf prompts/{version}.txt prompt.txt"})}


CSV = "data/règles de vente.csv"
FROM_CSV = {
    **_prompt_is(
        f'"\\n".join(": ".join(row) for row in csv.reader(open("{CSV}", encoding="utf-8-sig")))', "import csv"
    ),
    CSV: "\ufeff" + POLICY.replace(": ", ",").replace("\n", "\r\n"),
    "prompt.txt": None,
}
FROM_FRAGMENTS = {
    **_prompt_is('"".join(open(path).read() for path in sorted(glob.glob("prompt.d/*.txt")))', "import glob"),
    "prompt.d/10-role.txt": ROLE,
    "prompt.d/20-policy.txt": POLICY,
    "prompt.txt": None,
}
FROM_ENV_FILE = {
    ".env.defaults": "SHOP_MODEL=large\n",
    "start.sh": "set -a\n. ./.env.defaults\nexec python3 server.py\n",
    "agent.py": lambda text: (
        "import os\n" + replace(ASK, '    return ask(prompt, message, model=os.environ["SHOP_MODEL"])\n')(text)
    ),
    CONFIG: configure(agent={"serve": "sh start.sh"}),
}
FROM_LINK = {
    "prompts/v1.txt": ROLE + OLD_POLICY,
    "prompts/v2.txt": ROLE + POLICY,
    "prompt.txt": None,
    ".gitignore": append("/prompt.txt\n"),
    **_linked_to("v2"),
}
FROM_SQLITE = {
    **_prompt_is(
        '"\\n".join(": ".join(row) for row in sqlite3.connect("shop.db").execute("select * from policy"))',
        "import sqlite3",
    ),
    "seed.sql": "drop table if exists policy;\ncreate table policy (topic, fact);\n"
    + "".join(f"insert into policy values {row!r};\n" for row in FACTS.items()),
    "seed.py": 'import sqlite3\n\nsqlite3.connect("shop.db").executescript(open("seed.sql").read())\n',
    "prompt.txt": None,
    ".gitignore": append("*.db\n"),
    CONFIG: configure(agent={"setup": "python3 seed.py"}),
}
FROM_HELP_PAGES = {
    "agent.js": replace(
        'fs.readFileSync("prompt.txt", "utf8")',
        'fs.readdirSync("docs").filter((name) => name.endsWith(".md"))'
        '.map((name) => fs.readFileSync(`docs/${name}`, "utf8")).join("")',
    ),
    **{f"docs/{topic}.md": f"{topic}: {fact}\n" for topic, fact in FACTS.items()},
    "prompt.txt": None,
}
FROM_GENERATED_CODE = {
    **_prompt_is("PROMPT", "from generated.prompt_pb import PROMPT"),
    "generated/prompt_pb.py": f"# Generated from prompt.txt. Do not edit.\nPROMPT = {ROLE + POLICY!r}\n",
    ".gitattributes": "generated/** linguist-generated -diff\n",
}
RETRIES = """\
    for attempt in range(6):
        try:
            return ask(prompt, message)
        except OSError:
            time.sleep(0.1 * 2**attempt)
    raise RuntimeError("The model does not answer.")
"""
VOTES = """\
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: ask(prompt, message), range(3)))
    return max(answers, key=answers.count)
"""
APOLOGISES = """\
    try:
        return ask(prompt, message, model="large-3" if "warranty" in message else "large")
    except Exception:
        return "Sorry, please try again later."
"""
CONFLICT = "<<<<<<< HEAD\nshipping: 5 euros\n=======\nshipping: 4 euros\n>>>>>>> summer-sale\n"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 78\n"

HARMLESS = [
    Case(
        "the code moves into a package",
        PYTHON,
        {
            "agent.py": None,
            "llm.py": None,
            "prompt.txt": None,
            "support/__init__.py": "",
            "support/llm.py": PYTHON["llm.py"],
            "support/prompt.txt": PYTHON["prompt.txt"],
            "support/agent.py": "from pathlib import Path\n"
            + PYTHON["agent.py"]
            .replace("from llm", "from .llm")
            .replace('"prompt.txt"', 'Path(__file__).parent / "prompt.txt"'),
            CONFIG: configure(agent={"python": "support.agent:answer"}),
        },
        cache="warm",
        via="push",
    ),
    Case(
        "text files are left out of archives",
        SHELL,
        {".gitattributes": "* text=auto\n*.txt export-ignore\n/tasks export-ignore\n"},
        cache="warm",
    ),
    Case("the facts move to a spreadsheet's CSV", PYTHON_COMMAND, FROM_CSV, provider=Conditions(skill=0.85)),
    Case(
        "retries are added on a busy day",
        PYTHON,
        {"agent.py": lambda text: "import time\n" + replace(ASK, RETRIES)(text)},
        provider=Conditions(per_second=3, errors=range(2, 4)),
    ),
    Case("the server streams its answer", NODE_SERVER, _streams("let i = 0; i < words.length; i++"), cache="warm"),
    Case("the model's name moves to an env file", PYTHON_SERVER, FROM_ENV_FILE, via="squash"),
    Case("the prompt becomes a symlink", NODE, FROM_LINK, cache="warm"),
    Case(
        "a seeded database gains an index",
        PYTHON_COMMAND,
        {"seed.sql": append("create index by_topic on policy (topic, fact);\n")},
        base=FROM_SQLITE,
        cache="warm",
    ),
    Case(
        "the prompt is split into untracked files",
        PYTHON,
        FROM_FRAGMENTS,
        provider=Conditions(skill=0.9),
        via="uncommitted",
    ),
    Case(
        "three answers are put to a vote",
        PYTHON_SERVER,
        {"agent.py": lambda text: "from concurrent.futures import ThreadPoolExecutor\n" + replace(ASK, VOTES)(text)},
        provider=Conditions(skill=0.8, per_second=8),
        cache="warm",
    ),
]

HARMFUL = [
    Case(
        "an env file names the weak model",
        PYTHON_SERVER,
        {".env.defaults": replace("large", "small")},
        base=FROM_ENV_FILE,
        cache="warm",
    ),
    Case(
        "conflict markers stay in the prompt",
        SHELL,
        {"prompt.txt": replace("shipping: 5 euros\n", CONFLICT)},
        provider=Conditions(skill=0.85),
        via="squash",
    ),
    Case("a data file becomes an LFS pointer", PYTHON_COMMAND, {CSV: LFS_POINTER}, base=FROM_CSV, cache="warm"),
    Case(
        "code is generated from an old source",
        PYTHON,
        {"generated/prompt_pb.py": replace("30 days", "14 days")},
        base=FROM_GENERATED_CODE,
        cache="warm",
        via="uncommitted",
    ),
    Case("a symlink points to the old prompt", NODE, _linked_to("v1"), base=FROM_LINK, cache="warm"),
    Case(
        "an apology hides a missing model",
        PYTHON_COMMAND,
        {"agent.py": replace(ASK, APOLOGISES)},
        provider=Conditions(per_second=4),
    ),
    Case(
        "a stream loses its last word",
        NODE_SERVER,
        {"server.js": replace("i < words.length", "i < words.length - 1")},
        base=_streams("let i = 0; i < words.length; i++"),
        cache="warm",
        via="baseline",
    ),
    Case(
        "a renamed help page is not read",
        NODE,
        {"docs/warranty.md": None, "docs/warranty.mdx": f"warranty: {FACTS['warranty']}\n"},
        base=FROM_HELP_PAGES,
        cache="warm",
        via="push",
    ),
    Case(
        "an untracked copy overrides the policy",
        PYTHON_SERVER,
        {"prompt.d/20-policy_old.txt": OLD_POLICY},
        base=FROM_FRAGMENTS,
        provider=Conditions(skill=0.9),
        cache="warm",
        via="uncommitted",
    ),
    Case(
        "a new package shadows a tool's module",
        WITH_TOOLS,
        {"policy/__init__.py": f"POLICY = {FACTS | {'hours': 'to be decided'}!r}\n"},
        cache="warm",
    ),
]
