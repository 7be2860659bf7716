"""Finds agents that are only text: a prompt, or a coding agent's instructions and skills."""

import posixpath
import re
from collections.abc import Iterator

from agenteval.commands.candidates.code import Candidate, Code, yaml_line

_PROMPT = re.compile(
    r"(?i)(^|/)(prompts?/[^/]+|([^/]*[_.-])?prompts?([_.-][^/]*)?|system([_-]message)?|instructions)\.(md|txt)$"
)
_ABOUT_THE_PROJECT = re.compile(
    r"(?i)readme|change_?s|change[_-]?log|history|release|news|licen[cs]e|contributing|requirements|todo|guide|notes"
)
# docs/guides/coding-agent.md shows the same two commands.
_CODEX = [
    "sh",
    "-c",
    "codex exec --skip-git-repo-check --sandbox workspace-write --disable plugins --disable apps"
    " -c analytics.enabled=false -c check_for_update_on_startup=false -c model_provider=agenteval"
    " -c model_providers.agenteval.name=agenteval -c model_providers.agenteval.env_key=OPENAI_API_KEY"
    ' -c model_providers.agenteval.base_url="$OPENAI_BASE_URL" "$1"',
    "sh",
    "${MESSAGE}",
]
_CLAUDE_CODE = [
    *("env", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"),
    *("claude", "-p", "${MESSAGE}", "--permission-mode", "acceptEdits"),
]
_TASK_PATH = "tasks/core/first.yaml"
_TASK = """\
id: first
input:
  {message}
# Until it has a check, a diff lists what changed, and gives no score. For example:
# evaluation:
#   must_contain: [words that a good answer has]
#   files: {{changed: ['*.md']}}
"""


def prompts(code: Code) -> Iterator[Candidate]:
    for path in code.paths:
        if _PROMPT.search(path) and not _ABOUT_THE_PROJECT.search(posixpath.basename(path)):
            score = 3.5 if "system" in path.lower() else 3
            yield Candidate(score, path, {"builtin": {"prompt": path}}, "Name a `model` under `models`.")


def instructions(code: Code) -> Iterator[Candidate]:
    """Codex CLI or Claude Code, with the repository's instructions and skills in its workspace."""
    own = [path for path in code.skills if not re.search(r"(^|/)(tests?|tasks|node_modules|templates?)/", path)]
    # Skills in a hidden folder are there for work on the repository, and are often links to the others.
    published = [path for path in own if not path.startswith(".")]
    skills = sorted(published or own)
    guides = [name for name in ("AGENTS.md", "CLAUDE.md") if name in code.files.paths]
    if not skills and not guides:
        return
    for_claude = "AGENTS.md" not in guides and (bool(guides) or skills[0].startswith(".claude/"))
    places = _skill_places(code, skills, ".claude/skills/" if for_claude else ".agents/skills/")
    entry = {
        "command": _CLAUDE_CODE if for_claude else _CODEX,
        "workspace_files": {name: name for name in guides[:1]} | places,
    }
    if skills:
        # Codex sends a skill's text whenever a message has its name after a dollar sign.
        name = f"{'' if for_claude else '$'}{_skill_name(code, skills[0])}"
        message = f"Use the {name} skill on a small example of your own, and say what you did."
    else:
        message = "Add a small example file that follows this project's conventions, and say which ones you followed."
    program, key = ("Claude Code", "ANTHROPIC_API_KEY") if for_claude else ("Codex CLI", "OPENAI_API_KEY")
    advice = (
        f"No code here calls a model, so {program} will run with your {'skills' if skills else guides[0]}. "
        f"Install it, and set {key}.\nIt acts with your rights: see agenteval's docs/guides/coding-agent.md."
    )
    task = _TASK.format(message=yaml_line("message", message))
    score = 4 if published else 3.25
    yield Candidate(score, [*skills, *guides][0], entry, advice, starter_files={_TASK_PATH: task})


def _skill_places(code: Code, skills: list[str], target: str) -> dict[str, str]:
    """Where each folder of skills goes in the workspace, so that every skill is directly under `target`."""
    if "SKILL.md" in skills:
        return {".": f"{target}{_skill_name(code, 'SKILL.md')}/"}
    folders = [posixpath.dirname(path) for path in skills]
    parents = set(map(posixpath.dirname, folders))
    if len(parents) == 1 and "" not in parents:
        return {f"{parents.pop()}/": target}
    by_name = {posixpath.basename(folder): folder for folder in folders}
    return {f"{folder}/": f"{target}{name}/" for name, folder in by_name.items()}


def _skill_name(code: Code, path: str) -> str:
    declared = re.search(r"""^name:\s*["']?([\w-]+)["']?\s*$""", code.text(path), re.MULTILINE)
    return declared[1] if declared else posixpath.basename(posixpath.dirname(path)) or "skill"
