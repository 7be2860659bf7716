"""What a CI job needs in order to run a project's agent: its files, keys, languages and install commands.

- The installer comes from the dependency files nearest to the agent: uv, Poetry, PDM, Pipenv, pip, npm, pnpm or
  Yarn. With `agent.setup`, the job only fetches the installer's program.
- Python is that of `.python-version` or `requires-python`, but at least 3.11. Node is added where the agent needs
  it.
- The keys are those that the source and the config name, and those of OpenAI's, Azure's, Anthropic's and Tavily's
  SDKs. Add any that another library reads by itself.
- Submodules are cloned, unless `agent.ignore` lists them all. A private one needs a `token` on GitHub's checkout
  step, or on GitLab must allow this project's job token.
- Git LFS files are fetched. On GitHub that happens before any of the project's code runs, and leaves no token on
  disk.
"""

import posixpath
import re
import sys
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field

from agenteval.commands.candidates.code import Code, in_folder
from agenteval.commands.candidates.keys import keys_needed
from agenteval.core.trace.secrets import SECRET_NAME
from agenteval.gateway.own_calls import at_its_provider
from agenteval.runner.agents.registry import kind_of
from agenteval.suite.config.file import Config
from agenteval.suite.library.sources import SUPPORT_DIR, Sources
from agenteval.versions.installers import Language, PackageManager, home_of
from agenteval.versions.repo.git import Repo
from agenteval.versions.repo.revisions import Revisions
from agenteval.versions.repo.tree import LeftOut

# `pip install -e .` refuses a folder with several modules at its top, and the agent's own code needs no install.
_ONLY_DEPENDENCIES = [
    "python3 -m venv .venv",
    """python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]"""
    r""".get("dependencies", []), sep="\n")' > .venv/requirements.txt""",
    ".venv/bin/pip install -q -r .venv/requirements.txt",
]


@dataclass
class JobNeeds:
    """What the job must set up before agenteval runs."""

    keys: list[str]  # the names of the variables that hold API keys
    python: str  # a version, such as 3.12
    node: bool = False
    submodules: bool = False
    lfs: bool = False
    commands: list[str] = field(default_factory=list)  # run in the project's folder; programs go into $tools/bin


def job_needs(repo: Repo, config: Config) -> JobNeeds:
    code, agent = Code(Revisions(repo).working_files()), config.agent
    kind, entries = kind_of(agent), _entry_files(code, config)
    needs = JobNeeds(_keys(code, config, entries), _python_version(code))
    left_out = LeftOut(agent.ignore, code.files)
    needs.submodules = any(path not in left_out or path.startswith(SUPPORT_DIR) for path in code.files.submodules)
    needs.lfs = _uses_lfs(repo)
    if agent.builtin and not agent.builtin.mcp:  # It runs none of the project's code.
        return needs
    languages: list[Language] = [kind.language] if kind.language else ["python", "node"]
    for language in languages:
        folder, manager = home_of(code.files.paths, language, entries[-1] if entries else "")
        if language == "node" and (manager or kind.language):
            needs.node = True
        if manager:
            needs.commands += _install_manager(manager)
            if not agent.setup:
                needs.commands += _install_packages(code, folder, manager)
    return needs


def _uses_lfs(repo: Repo) -> bool:
    """Whether the attributes of the repository, or of a submodule, put files in Git LFS."""
    search = ("--quiet", "-E", "^[^#]*filter=lfs", "--", ":(glob)**/.gitattributes")
    return any(repo.ask("grep", where, *search) is not None for where in ("--untracked", "--recurse-submodules"))


def _entry_files(code: Code, config: Config) -> list[str]:
    """The Python and JavaScript files that the agent's config names."""
    sources, named = Sources(code.files), []
    for word in kind_of(config.agent).entry_points:
        named += [posixpath.normpath(word), *sources.modules_named(word)]
    return [path for path in named if path in code.python or path in code.node]


def _install_manager(manager: PackageManager) -> list[str]:
    """The commands that install the package manager itself."""
    if manager.name in ("pip", "npm"):
        return []
    if manager.language == "node":
        return [f'npm install --global --prefix "$tools" {manager.name}']
    return [
        f'python3 -m venv "$tools/venv" && "$tools/venv/bin/pip" install -q {manager.name}',
        f'ln -s "$tools/venv/bin/{manager.name}" "$tools/bin/"',
    ]


def _install_packages(code: Code, folder: str, manager: PackageManager) -> list[str]:
    project = _pyproject(code, folder).get("project")
    lists_dependencies = (
        isinstance(project, dict) and not project.get("scripts") and "dependencies" not in project.get("dynamic", ())
    )
    commands = _ONLY_DEPENDENCIES if manager.file == "pyproject.toml" and lists_dependencies else [manager.install]
    return [f"({in_folder(folder, command)})" if folder else command for command in commands]


def _pyproject(code: Code, folder: str) -> dict[str, object]:
    with suppress(KeyError, tomllib.TOMLDecodeError):
        return tomllib.loads(code.text(posixpath.join(folder, "pyproject.toml")))
    return {}


def _python_version(code: Code) -> str:
    """The project's Python version, raised to 3.11 if it is older, since agenteval needs that."""
    pinned = code.text(".python-version") if ".python-version" in code.files.paths else ""
    required = re.search(r"'requires-python': '([^']*)", str(_pyproject(code, "")))
    minor = re.search(r"3\.(\d+)", pinned or (required[1] if required else ""))
    return f"3.{max(11, int(minor[1])) if minor else sys.version_info.minor}"


def _keys(code: Code, config: Config, entries: list[str]) -> list[str]:
    """The names of the variables that hold the keys of the agent, the judge and the simulated user."""
    model = config.choose_model(None)
    keys = [part.api_key_env for part in (model, *model.by_model.values())]
    of_agent = [name for path in entries for name in keys_needed(code, path)]
    if kind_of(config.agent).needs_model:
        of_agent = [at_its_provider(model, model.model or "", {}).api_key_env or "OPENAI_API_KEY"]
    keys += of_agent or ([] if model.api_key_env else ["OPENAI_API_KEY"])
    for scorer in filter(None, (config.scoring.judge, config.scoring.user)):
        entry = model.model_construct(base_url=scorer.base_url, api_key_env=scorer.api_key_env)
        keys.append(at_its_provider(entry, scorer.model, {}).api_key_env or "OPENAI_API_KEY")
    keys += (name for name in config.agent.variables if SECRET_NAME.search(name))
    return list(dict.fromkeys(filter(None, keys)))
