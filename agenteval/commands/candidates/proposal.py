"""Proposes the `agent` section that `init` writes, and the steps that are left for the user."""

import os
import posixpath
import shlex
import shutil
from dataclasses import dataclass, field

from agenteval.commands.candidates.code import Candidate, Code, in_folder, yaml_line
from agenteval.commands.candidates.keys import keys_needed
from agenteval.commands.candidates.ranking import find_candidates, is_aside, rivals, streamlit_apps
from agenteval.commands.candidates.texts import instructions, prompts
from agenteval.core.errors import AgentevalError
from agenteval.core.wording import shorten
from agenteval.suite.config.agent import AgentConfig
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.versions.installers import Language, home_of, runs_node
from agenteval.versions.repo.git import Repo
from agenteval.versions.repo.revisions import Revisions
from agenteval.versions.version import read_env_file

_EXAMPLE_LINES = [
    "# python: myapp.agent:answer             # a function, a class with `run`, or a framework's agent",
    "# node: src/agent.ts:answer              # an exported function",
    "# command: [my-agent, '${MESSAGE}']      # a program that prints the answer",
    "# url: http://127.0.0.1:${PORT}/chat     # a server, which `serve: COMMAND` starts",
    "# builtin: {prompt: prompts/system.md}   # no code: our own tool-calling loop",
]
_OTHERS_LISTED = 5
_NONE_FOUND = (
    f"No agent was found. Name yours under `agent` in {CONFIG_PATH}, which has an example of each kind:\n"
    "`python: myapp.agent:answer`, say, for a function that takes the message and returns the answer."
)


@dataclass
class Proposal:
    """The lines of an `agent` section, and what the user still has to do."""

    lines: list[str]  # under `agent:`
    steps: list[str] = field(default_factory=list)
    heavy: bool = False  # running ten such agents at once would overload a laptop
    starter_files: dict[str, str] = field(default_factory=dict)

    def add(self, key: str, value: str, why: str, *, enabled: bool = True) -> None:
        """Add a key with `why` as its comment. Unless `enabled`, the line is commented out."""
        self.lines.append(f"{'' if enabled else '# '}{yaml_line(key, value)}   # {why}")


def propose(repo: Repo, python: str | None, command: str | None) -> Proposal:
    """Use the agent that `--command` or `--python` names, or else the likeliest one in the repository."""
    code = Code(Revisions(repo).working_files())
    chosen: Candidate | None = None
    language: Language = "python"
    if command:
        words = _split_command(command)
        language = "node" if runs_node(words) else "python"
        proposal = Proposal([yaml_line("command", words), *_EXAMPLE_LINES])
    elif python:
        proposal = Proposal([yaml_line("python", python), *_EXAMPLE_LINES])
    elif found := _candidates(code):
        chosen = found[0]
        language = chosen.language
        proposal = _of_candidates(found)
        proposal.steps += _about_streamlit(code)
    else:
        lines = ["python: agent:answer   # no agent was found, so name yours", *_EXAMPLE_LINES]
        proposal = Proposal(lines, [_NONE_FOUND, *_about_streamlit(code)])
    if not (chosen and chosen.starter_files):  # a coding agent works in the task's workspace, without these packages
        _add_packages(proposal, code, language, chosen)
    _add_variables(proposal, code, chosen)
    return proposal


def _candidates(code: Code) -> list[Candidate]:
    """What may be the agent, the likeliest first.

    Where code calls a model, the agent is in that code, found or not, and no prompt or AGENTS.md stands for it.
    """
    if in_code := find_candidates(code):
        return [*in_code, *prompts(code)]
    if code.any_uses_a_model(path for path in code.python + code.node if not is_aside(path)):
        return []
    return sorted([*instructions(code), *prompts(code)], key=lambda candidate: -candidate.score)


def _about_streamlit(code: Code) -> list[str]:
    return [
        f"{path} is a Streamlit app. To test it, follow the recipe in agenteval's examples/frameworks/README.md."
        for path in streamlit_apps(code)[:1]
    ]


def _split_command(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise AgentevalError(f"--command: {str(error).lower()}. Quote it as you would in a shell.") from None


def _of_candidates(found: list[Candidate]) -> Proposal:
    chosen, others = found[0], found[1 : _OTHERS_LISTED + 1]
    shown = chosen.lines[-1 if chosen.starter_files else 0]  # a coding agent's command is too long to show
    lines, step = chosen.lines, f"See that `{shorten(shown, 200)}` in {CONFIG_PATH} is your agent."
    if others:
        lines += ["# Also found:", *(f"# {line}" for other in others for line in other.lines)]
    if close := rivals(found)[:_OTHERS_LISTED]:
        step += " It could also be one of these, which the file has as comments:"
        step += "".join(f"\n  {_told_apart(other, found)}" for other in close)
    return Proposal(lines, [step, *filter(None, [chosen.advice])], chosen.heavy, chosen.starter_files)


def _told_apart(candidate: Candidate, found: list[Candidate]) -> str:
    """The first line of its entry, with its file if that line is another's too, as for two servers with one route."""
    is_shared = any(other is not candidate and other.lines[0] == candidate.lines[0] for other in found)
    return f"{candidate.lines[0]}, in {candidate.path}" if is_shared else candidate.lines[0]


def _add_packages(proposal: Proposal, code: Code, language: Language, chosen: Candidate | None) -> None:
    """Add `setup` and `interpreter`, if the agent's folder has a package manager."""
    folder, manager = home_of(code.files.paths, language, chosen.path if chosen else "")
    if manager is None:
        return
    # Without a lock file, a new install could differ from the packages that the agent is known to work with.
    installs = manager.locked or bool(chosen and chosen.needs_setup)
    install = manager.install.removesuffix(" --no-root") if chosen and chosen.needs_setup else manager.install
    proposal.add("setup", in_folder(folder, install), "gives each version its own packages", enabled=installs)
    if installs and not shutil.which(manager.name):
        proposal.steps.append(f"Install {manager.name}, which `setup` runs.")
    if folder and language == "python":
        interpreter = f"{folder}/.venv/bin/python"
        exists = (code.files.repo.project / interpreter).exists()
        proposal.add("interpreter", interpreter, "the virtualenv in that folder", enabled=installs or exists)


def _add_variables(proposal: Proposal, code: Code, chosen: Candidate | None) -> None:
    """Add `env_file`, and a step for any key that the agent seems to need and that is not set."""
    project = code.files.repo.project
    is_code = bool(chosen and chosen.is_code)
    folders = [code.home(chosen.path), ""] if chosen and is_code else [""]
    names = [posixpath.join(folder, name) for folder in folders for name in (".env.local", ".env")]
    if chosen and chosen.env_file:
        names.insert(0, chosen.env_file)
    existing = (name for name in names if (project / name).is_file())
    expected = (name for name in names if (project / f"{name}.example").is_file())
    env_file = next(existing, None) or next(expected, None)
    proposal.add("env_file", env_file or ".env", "read from the working tree, for both sides", enabled=bool(env_file))

    known = {**read_env_file(code.files, AgentConfig.model_construct(env_file=env_file)), **os.environ}
    needed = keys_needed(code, chosen.path) if chosen and is_code else []
    if missing := [name for name in needed if not known.get(name)]:
        where = f"your environment or in {env_file}" if env_file else "your environment"
        proposal.steps.append(f"The agent seems to need {' and '.join(missing)}. Set that in {where}.")
