"""The `agent.setup` that fits a project's dependency files."""

from collections.abc import Collection, Sequence

_PIP = "python3 -m venv .venv && .venv/bin/pip install -q"
_PYTHON = {
    "uv.lock": "uv sync --frozen",
    "poetry.lock": "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
    "pdm.lock": "pdm sync",
    "Pipfile.lock": "PIPENV_VENV_IN_PROJECT=1 pipenv sync",
    "requirements.txt": f"{_PIP} -r requirements.txt",
    "pyproject.toml": f"{_PIP} -e .",
    "setup.py": f"{_PIP} -e .",
}
_NODE = {
    "package-lock.json": "npm ci",
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "package.json": "npm install",
}


def runs_node(command: Sequence[str]) -> bool:
    return bool(command) and command[0].rpartition("/")[2] in ("node", "npx", "npm", "pnpm", "yarn", "tsx")


def setup_for(paths: Collection[str], *, python: bool, locked_only: bool = False) -> str | None:
    commands = _PYTHON if python else _NODE
    return next((commands[name] for name in commands if name in paths and ("lock" in name or not locked_only)), None)
