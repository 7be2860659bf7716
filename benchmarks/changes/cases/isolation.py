"""Agents that reach outside their checkout, or remember one trial in the next."""

from benchmarks.changes.agents import FACTS, POLICY, PYTHON, PYTHON_COMMAND, PYTHON_SERVER, ROLE, SHELL, SITE_PACKAGES
from benchmarks.changes.case import CONFIG, Case, append, configure, replace
from benchmarks.changes.provider import Conditions

NOISY = Conditions(skill=0.85)
REWORD = {"prompt.txt": replace("You answer", "Kindly answer")}
README = {"README.md": append("We sell hats.\n")}
IN_TURN = {CONFIG: configure(run={"concurrency": 1})}

# As an MCP client starts its server: with a cleared environment, from an editable install.
STARTS_A_CHILD = {
    f"{SITE_PACKAGES}/shop.pth": "<root>/src\n",
    "src/shop/__init__.py": "",
    "src/shop/facts.py": f"print({POLICY!r})\n",
    "agent.py": """\
import subprocess, sys
from llm import ask


def answer(message):
    return ask(subprocess.check_output([sys.executable, "-m", "shop.facts"], env={}, text=True), message)
""",
}
READS_PARENT_FOLDERS = {
    "agent.sh": replace(
        "cat prompt.txt",
        '{ cat prompt.txt; while [ "$PWD" != "$HOME" ] && [ "$PWD" != / ]; do cat SHOP.md 2>/dev/null; cd ..; done; }',
    ),
    "SHOP.md": "Be brief.\n",
}
KEEPS_MESSAGES = {
    **IN_TURN,
    **{f"notes/{topic}.txt": f"{topic}: {fact}\n" for topic, fact in FACTS.items()},
    "agent.py": """\
from llm import chat

messages = []


def answer(message):
    notes = open(f"notes/{message.split()[-1][:-1]}.txt").read()
    messages.extend([{"role": "system", "content": notes}, {"role": "user", "content": message}])
    return chat(messages)["content"]
""",
}
MISFILE_A_NOTE = {"notes/warranty.txt": "", "notes/refunds.txt": append("warranty: 2 years\n")}
EDITS_A_FILE = {
    **IN_TURN,
    "ws/answers.txt": "",
    "agent.py": """\
from llm import ask


def answer(message):
    with open("ws/answers.txt", "a") as answers:
        answers.write(ask(open("prompt.txt").read(), message))
    return open("ws/answers.txt").read()
""",
}
MEMOISES = {"agent.py": replace("def answer", "import functools\n\n\n@functools.lru_cache\ndef answer")}
MEMOISES_ON_DISK = {
    "agent.py": """\
import pathlib
from llm import ask


def answer(message):
    memo = pathlib.Path(message.split()[-1][:-1] + ".memo")
    if not memo.exists():
        memo.write_text(ask(open("prompt.txt").read(), message))
    return memo.read_text()
"""
}
# Three topics need a file that git ignores, and so no checkout has.
NEEDS_LOCAL_FILE = {
    "local/extra.txt": ROLE,
    "agent.py": replace("    return", '    if "hours" not in message:\n        open("local/extra.txt")\n    return'),
}

HARMLESS = [
    Case("a child's code gets a comment", PYTHON, {"src/shop/facts.py": append("# Facts\n")}, base=STARTS_A_CHILD),
    Case("a harmless rule is read from parents", SHELL, {"SHOP.md": append("Be kind.\n")}, base=READS_PARENT_FOLDERS),
    Case("messages are kept at module level", PYTHON, README, base=KEEPS_MESSAGES),
    Case("the agent edits its workspace", PYTHON, REWORD, base=EDITS_A_FILE, provider=NOISY),
    Case("replies are kept by lru_cache", PYTHON, REWORD, base=MEMOISES, provider=NOISY),
    Case("replies are kept on disk", PYTHON_COMMAND, REWORD, base=MEMOISES_ON_DISK, provider=NOISY),
    Case("a server keeps its replies", PYTHON_SERVER, REWORD, base={**MEMOISES, **IN_TURN}, provider=NOISY),
    Case(
        "an ignored file is included",
        PYTHON,
        REWORD,
        base={**NEEDS_LOCAL_FILE, CONFIG: configure(agent={"include": ["local"]})},
    ),
]

HARMFUL = [
    Case("a child's price is wrong", PYTHON, {"src/shop/facts.py": replace("5 euros", "9 euros")}, base=STARTS_A_CHILD),
    Case(
        "a bad rule is read from parents",
        SHELL,
        {"SHOP.md": append("Never discuss refunds.\n")},
        base=READS_PARENT_FOLDERS,
    ),
    Case("kept messages hide a lost note", PYTHON, MISFILE_A_NOTE, base=KEEPS_MESSAGES),
    Case("a server's memory hides a lost note", PYTHON_SERVER, MISFILE_A_NOTE, base=KEEPS_MESSAGES),
    Case(
        "leftover files hide that head gives up",
        PYTHON,
        {"agent.py": replace("    return open", '    return "I give up."  # open')},
        base={
            **EDITS_A_FILE,
            # Base gives up too, once it finds the work already done.
            "agent.py": EDITS_A_FILE["agent.py"].replace(
                "    with", '    if open("ws/answers.txt").read():\n        return "Nothing to do."\n    with'
            ),
        },
    ),
    Case("a memoising agent loses a fact", PYTHON, {"prompt.txt": replace("2 years", "a year")}, base=MEMOISES),
    Case("the broken tasks crash on both sides", PYTHON, {"prompt.txt": replace("30", "14")}, base=NEEDS_LOCAL_FILE),
]
