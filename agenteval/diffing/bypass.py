"""Model calls that go around the gateway: where the agent's source sends them, and what that leaves untested."""

import posixpath
import re
from collections.abc import Sequence

from agenteval.engine.subject import Subject
from agenteval.environments.version import Version
from agenteval.library.sources import Sources
from agenteval.repo.tree import LeftOut

_OVERRIDES = ("model", "base_url", "temperature", "top_p", "max_tokens", "system_prompt")
_SOURCE = re.compile(r"(?!.*(test|spec\.|node_modules/)).*\.(py|[cm]?[jt]s|go|rb|java|rs)$")
_MOST_FILES = 500
_COMMENT = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)
_VARIABLE = r"(OPENAI_BASE_URL|OPENAI_API_BASE|ANTHROPIC_BASE_URL|AZURE_OPENAI_ENDPOINT)"
_ADDRESS = r"(?P<at>base_url|baseURL|api_base|azure_endpoint)\s*[=:](?!=)"
_CLIENT = r"(OpenAI|Anthropic)\w*\((?:[^()]|\([^()]*\)){0,400}?"
_SETS_ADDRESS = (
    "gives the client its own address. Remove that, and put the address in OPENAI_BASE_URL, ANTHROPIC_BASE_URL or "
    "AZURE_OPENAI_ENDPOINT, or in the `base_url` of a `models` entry"
)
_CERTAIN = [(rf"{_CLIENT}{_ADDRESS}\s*f?[\"'`]http", _SETS_ADDRESS)]
# These explain a silence, but prove nothing while calls do arrive.
_LIKELY = [
    (
        r"(?P<at>load_dotenv|dotenv\W*\.config|loadEnv)\((?:[^()]|\([^()]*\))*override\s*[=:]\s*[Tt]rue",
        "lets .env replace the address that agenteval sets. Drop `override`, and set `agent.env_file: .env`",
    ),
    (
        rf"(?P<at>environ\[|process\.env\W+)[\"']?{_VARIABLE}[\"']?\]?\s*=(?!=)",
        "overwrites the address that agenteval sets. Set it only where it is unset",
    ),
    (rf"{_CLIENT}{_ADDRESS}(?![^\n]*{_VARIABLE})", _SETS_ADDRESS),
    (
        rf"(?m)^(?![^\n]*{_VARIABLE})[^\n]*(?P<at>https?://)[^\s\"'`]*/(chat/completions|v1/(messages|responses))",
        _SETS_ADDRESS,
    ),
]


def _agent_sources(version: Version, whole: bool) -> dict[str, str]:
    """What the agent's entry imports. For other languages that is unknown, so `whole` adds the rest."""
    agent, tree = version.config.agent, version.revision.tree
    names = [word.partition(":")[0] for word in [agent.python or "", *(agent.command or agent.serve or ())]]
    modules = [root + name.replace(".", "/") for name in names for root in ("", "src/")]
    entries = [*map(posixpath.normpath, names), *(stem + end for stem in modules for end in (".py", "/__init__.py"))]
    sources = Sources(tree)
    paths = sorted(sources.closure(path for path in entries if path in tree.paths and path not in tree.links))
    if whole and not agent.python:
        left_out, links = LeftOut(version.ignore), set(tree.links)
        rest = [path for path in tree.paths if _SOURCE.match(path) and path not in left_out and path not in links]
        paths += rest[:_MOST_FILES]
    sources.load(paths)
    return {path: _COMMENT.sub("", sources.read(path).decode(errors="replace")) for path in paths}


def own_address(subject: Subject) -> str | None:
    """The line that keeps calls from the gateway, and its fix. The line itself is not quoted: it may hold a key."""
    if subject.version.config.agent.is_bare_url:
        return None
    silent = subject.observed.silent
    sources = _agent_sources(subject.version, whole=silent)
    for pattern, advice in _CERTAIN + _LIKELY * silent:
        for path, text in sources.items():
            if match := re.search(pattern, text):
                line = text.count("\n", 0, match.start("at")) + 1
                return f"{path}:{line} {advice}."
    return None


def goes_around(head: Subject, base: Subject | None) -> bool:
    """Whether an agent that was not seen to call a model probably did."""
    called_before = base is not None and base.observed.answered_calls
    return head.observed.silent and bool(called_before or head.host.agent.is_bare_url or own_address(head))


def describe(subject: Subject, cause: str | None) -> str | None:
    if subject.observed.silent and subject.version.config.agent.is_bare_url:
        return "agenteval did not start this server, so no call was traced or cached. Add agent.serve for that."
    if subject.observed.silent:
        fix = "If the agent uses a model, let its client take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
        return f"No model call reached agenteval, so no call was traced or cached. {cause or fix}"
    return cause and f"Some model calls may not be traced or cached: {cause}"


def left_untested(subject: Subject, others: Sequence[Subject], cause: str | None) -> str | None:
    """Why a silent agent's scores cannot be trusted. One that uses no model at all is sound."""
    seen, model = subject.observed, subject.route.model
    if unapplied := [name for name in _OVERRIDES if getattr(model, name) is not None]:
        return f"the chosen model's settings ({', '.join(unapplied)}) were not applied"
    lost_sight = any(other.observed.tools_seen_in_traffic for other in others)
    if (cause or lost_sight) and (blind := sorted(seen.limited_tasks - seen.tasks_with_calls)):
        return f"the limits on tool calls or tokens in {', '.join(blind[:3])} could not be checked"
    return None
