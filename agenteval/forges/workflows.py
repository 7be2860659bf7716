"""A CI job that fits the project: its installer, its keys, and the pipelines that it already has."""

import json
import posixpath
import re
import sys
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from agenteval.agents.registry import kind_of
from agenteval.commands.candidates.code import Code, in_folder
from agenteval.commands.candidates.keys import keys_needed
from agenteval.commands.init import write_new
from agenteval.config import Config
from agenteval.environments.installers import Language, PackageManager, home_of
from agenteval.gateway.own_calls import at_its_provider
from agenteval.library.sources import Sources
from agenteval.repo.git import Repo
from agenteval.repo.remotes import default_branch
from agenteval.repo.revisions import Revisions
from agenteval.trace.secrets import SECRET_NAME

_GITLAB_JOB, _GITLAB_CONFIG = ".gitlab/agenteval.yml", ".gitlab-ci.yml"
_PATHS = {"github": ".github/workflows/agenteval.yml", "gitlab": _GITLAB_JOB}
# `pip install -e .` refuses a folder with several modules at its top, and the agent's own code needs no install.
_ONLY_DEPENDENCIES = [
    "python3 -m venv .venv",
    """python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]"""
    r""".get("dependencies", []), sep="\n")' > .venv/requirements.txt""",
    ".venv/bin/pip install -q -r .venv/requirements.txt",
]


@dataclass
class _Needs:
    keys: list[str]
    python: str
    node: bool = False
    commands: list[str] = field(default_factory=list)  # run in the project's folder; programs go into $tools/bin


def write_workflow(repo: Repo, config: Config, forge: str) -> tuple[dict[str, bool], list[str]]:
    """Each file, from the top of the repository, and whether it was written; and what is left to do."""
    needs = _needs(Code(Revisions(repo).working_files()), config)
    environment = Environment(
        "<%", "%>", "<<", ">>", loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["quoted"] = lambda value: json.dumps(value, ensure_ascii=False)
    stage, on_requests = _pipelines(repo.top / _GITLAB_CONFIG)
    text = environment.get_template(f"{forge}.yml").render(
        needs=needs,
        branch=default_branch(repo, "origin") or "main",
        project=repo.prefix.rstrip("/") or ".",
        stage=stage,
        on_requests=on_requests,
    )
    contents = {_PATHS[forge]: f"{text}\n"}
    if forge == "github":
        steps = [f"In {_PATHS[forge]}, replace YOUR_ORG/agenteval with the repository that holds agenteval."]
        steps += (f"Add the repository secret {key}." for key in needs.keys)
    else:
        contents[_GITLAB_CONFIG] = f"include:\n  - local: {_GITLAB_JOB}\n"
        steps = [f"See that {_GITLAB_CONFIG} has `include: [{{local: {_GITLAB_JOB}}}]`."]
        steps.append(f"Set the CI/CD variables listed at the top of {_GITLAB_JOB}.")
    return write_new(repo.top, contents), steps


def _pipelines(path: Path) -> tuple[str, bool]:
    """A stage that exists, and whether the job may run in merge request pipelines.

    Beside branch pipelines it may not: it would be alone in its own, the only one "Pipelines must succeed" checks.
    """
    if not path.is_file():
        return "test", True
    text, stages = path.read_text("utf-8-sig", "replace"), []
    with suppress(yaml.YAMLError, AttributeError, TypeError):
        stages = [name for name in yaml.load(text, yaml.BaseLoader).get("stages", []) if name not in (".pre", ".post")]
    # Without `workflow`, jobs that have no rules stay in the branch's pipeline.
    workflow = re.search(r"(?m)^workflow:.*(?:\n(?:[ #].*)?)*", text)
    on_requests = re.search(
        r"merge_request_event|CI_MERGE_REQUEST_I|MergeRequest-Pipelines", workflow[0] if workflow else ""
    )
    refused = re.search(r"(merge_request_event|CI_MERGE_REQUEST_I).*\n\s*when: never", workflow[0] if workflow else "")
    return "test" if "test" in stages or not stages else str(stages[-1]), bool(on_requests and not refused)


def _needs(code: Code, config: Config) -> _Needs:
    agent, kind, sources = config.agent, kind_of(config.agent), Sources(code.files)
    named = (path for word in kind.entry_points for path in (posixpath.normpath(word), *sources.modules_named(word)))
    entries = [path for path in named if path in code.python or path in code.node]
    needs = _Needs(_keys(code, config, entries), _python_version(code))
    languages: list[Language] = [kind.language] if kind.language else ["python", "node"]
    for language in languages if not agent.builtin or agent.builtin.mcp else []:
        folder, manager = home_of(code.files.paths, language, entries[-1] if entries else "")
        needs.node |= language == "node" and bool(manager or kind.language)
        if manager:
            needs.commands += _get_program(manager)
            needs.commands += [] if agent.setup else _install(code, folder, manager)
    return needs


def _get_program(manager: PackageManager) -> list[str]:
    if manager.name in ("pip", "npm"):
        return []
    if manager.language == "node":
        return [f'npm install --global --prefix "$tools" {manager.name}']
    return [
        f'python3 -m venv "$tools/venv" && "$tools/venv/bin/pip" install -q {manager.name}',
        f'ln -s "$tools/venv/bin/{manager.name}" "$tools/bin/"',
    ]


def _install(code: Code, folder: str, manager: PackageManager) -> list[str]:
    project = _pyproject(code, folder).get("project")
    is_listed = (
        isinstance(project, dict) and not project.get("scripts") and "dependencies" not in project.get("dynamic", ())
    )
    commands = _ONLY_DEPENDENCIES if manager.file == "pyproject.toml" and is_listed else [manager.install]
    return [f"({in_folder(folder, command)})" if folder else command for command in commands]


def _pyproject(code: Code, folder: str) -> dict[str, object]:
    with suppress(KeyError, tomllib.TOMLDecodeError):
        return tomllib.loads(code.text(posixpath.join(folder, "pyproject.toml")))
    return {}


def _python_version(code: Code) -> str:
    """The project's, but none that agenteval cannot run on."""
    pinned = code.text(".python-version") if ".python-version" in code.files.paths else ""
    required = re.search(r"'requires-python': '([^']*)", str(_pyproject(code, "")))
    minor = re.search(r"3\.(\d+)", pinned or (required[1] if required else ""))
    return f"3.{max(11, int(minor[1])) if minor else sys.version_info.minor}"


def _keys(code: Code, config: Config, entries: list[str]) -> list[str]:
    model, own = config.choose_model(None), [one for one in (config.scoring.judge, config.scoring.user) if one]
    keys = [part.api_key_env for part in (model, *model.by_model.values())]
    of_agent = [name for path in entries for name in keys_needed(code, path)]
    if kind_of(config.agent).needs_model:
        of_agent = [at_its_provider(model, model.model or "", {}).api_key_env or "OPENAI_API_KEY"]
    keys += of_agent or ([] if model.api_key_env else ["OPENAI_API_KEY"])
    for one in own:
        entry = model.model_construct(base_url=one.base_url, api_key_env=one.api_key_env)
        keys.append(at_its_provider(entry, one.model, {}).api_key_env or "OPENAI_API_KEY")
    keys += (name for name in config.agent.variables if SECRET_NAME.search(name))
    return list(dict.fromkeys(filter(None, keys)))
