"""Where an agent's source seems to send model calls around the gateway. It is a hint, and never decides a verdict."""

import posixpath
import re

from agenteval.agents.registry import kind_of
from agenteval.environments.version import Version
from agenteval.library.sources import Sources
from agenteval.repo.tree import LeftOut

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
    kind, tree = kind_of(version.config.agent), version.revision.tree
    names = [word.partition(":")[0] for word in kind.entry_points]
    modules = [root + name.replace(".", "/") for name in names for root in ("", "src/")]
    entries = [*map(posixpath.normpath, names), *(stem + end for stem in modules for end in (".py", "/__init__.py"))]
    sources = Sources(tree)
    paths = sorted(sources.closure(path for path in entries if path in tree.paths and path not in tree.links))
    if whole and not kind.reads_are_watched:
        left_out, links = LeftOut(version.ignore), set(tree.links)
        rest = [path for path in tree.paths if _SOURCE.match(path) and path not in left_out and path not in links]
        paths += rest[:_MOST_FILES]
    sources.load(paths)
    return {path: _COMMENT.sub("", sources.read(path).decode(errors="replace")) for path in paths}


def find_bypass(version: Version, silent: bool) -> str | None:
    """The line that keeps calls from the gateway, and its fix. The line itself is not quoted: it may hold a key."""
    sources = _agent_sources(version, whole=silent)
    for pattern, advice in [*_CERTAIN, *_LIKELY] if silent else _CERTAIN:
        for path, text in sources.items():
            if match := re.search(pattern, text):
                line = text.count("\n", 0, match.start("at")) + 1
                return f"{path}:{line} {advice}."
    return None
