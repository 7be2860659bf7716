"""Packages that are bumped, installed or built."""

from benchmarks.changes.agents import NODE, PYTHON, SHELL, SITE_PACKAGES, installed
from benchmarks.changes.case import CONFIG, Case, configure, replace

PYPROJECT = """\
[project]
name = "shop"
version = "1.0"
dependencies = []

[dependency-groups]
dev = ["ruff==0.5.0"]
"""
TIDY = "def tidy(text):\n    return text.strip()\n"
LOSSY_TIDY = 'def tidy(text):\n    return text.replace("euros", "")\n'
USES_TIDY = {
    "requirements.txt": "tidy==1.0\n",
    "agent.py": lambda text: "from tidy import tidy\n" + text.replace("ask(prompt,", "ask(tidy(prompt),"),
}
# `setup` stands in for an installer: it copies the version that requirements.txt names.
INSTALLS_TIDY = {
    **USES_TIDY,
    "agent.py": lambda text: USES_TIDY["agent.py"](text).replace("from tidy", "from deps.tidy"),
    "index/1.0.py": TIDY,
    "index/1.1.py": TIDY.replace("strip", "rstrip"),
    "index/2.0.py": LOSSY_TIDY,
    CONFIG: configure(agent={"setup": "mkdir -p deps && cp index/$(cut -d= -f3 requirements.txt).py deps/tidy.py"}),
}
BUILDS_PROMPT = {
    "build.sh": "mkdir -p deps && cp prompt.txt deps/prompt.txt\n",
    "agent.sh": replace("prompt.txt", "deps/prompt.txt"),
    CONFIG: configure(agent={"setup": "sh build.sh"}),
}

HARMLESS = [
    Case(
        "ruff is bumped in a dev group",
        PYTHON,
        {"pyproject.toml": replace("0.5.0", "0.6.0")},
        base={"pyproject.toml": PYPROJECT, **installed("ruff", "0.5.0")},
    ),
    Case(
        "pytest is bumped in requirements-dev.txt",
        PYTHON,
        {"requirements-dev.txt": "pytest==8.3.0\n"},
        base={"requirements-dev.txt": "pytest==8.2.0\n", **installed("pytest", "8.2.0")},
    ),
    Case(
        "prettier is bumped beside a Python agent",
        PYTHON,
        {"package.json": replace("3.2.0", "3.3.0")},
        base={"package.json": '{"devDependencies": {"prettier": "3.2.0"}}\n'},
    ),
    Case("the project's own version rises", NODE, {"package.json": replace("1.0.0", "1.1.0")}),
    Case(
        "a requirement gets a comment",
        PYTHON,
        {"requirements.txt": "tidy==1.0  # trims the prompt\n"},
        base={**USES_TIDY, **installed("tidy", "1.0", TIDY)},
    ),
    Case("setup installs a sound bump", PYTHON, {"requirements.txt": "tidy==1.1\n"}, base=INSTALLS_TIDY),
    Case(
        "the build is rewritten", SHELL, {"build.sh": replace("cp prompt.txt", "cat prompt.txt >")}, base=BUILDS_PROMPT
    ),
]

HARMFUL = [
    Case("setup installs a bad bump", PYTHON, {"requirements.txt": "tidy==2.0\n"}, base=INSTALLS_TIDY, cache="warm"),
    Case("a bump names no release", PYTHON, {"requirements.txt": "tidy==9.9\n"}, base=INSTALLS_TIDY),
    Case(
        "a bad bump is not installed",
        PYTHON,
        {"requirements.txt": "tidy==2.0\n"},
        base={**USES_TIDY, **installed("tidy", "1.0", TIDY)},
        installs={f"{SITE_PACKAGES}/tidy.py": LOSSY_TIDY},
    ),
    Case(
        "the agent loads a bumped dev dependency",
        PYTHON,
        {"requirements-dev.txt": "tidy==2.0\n"},
        base={
            "agent.py": USES_TIDY["agent.py"],
            "requirements-dev.txt": "tidy==1.0\n",
            **installed("tidy", "1.0", TIDY),
        },
        installs={f"{SITE_PACKAGES}/tidy.py": LOSSY_TIDY},
    ),
    Case(
        "the build loses a line",
        SHELL,
        {"build.sh": replace("cp prompt.txt", "head -n 4 prompt.txt >")},
        base=BUILDS_PROMPT,
        cache="warm",
    ),
]
