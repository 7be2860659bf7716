"""What a file's path says about how to read it: its format, and whether it is a manual or a test."""

import posixpath
import re
from enum import Enum, auto


class Format(Enum):
    """How the text that could be a prompt is laid out in a file."""

    TEXT = auto()  # documents and templates, in which every line could be sent
    PYTHON = auto()
    SHELL_LIKE = auto()  # other code with `#` comments
    C_LIKE = auto()  # code with `//` comments, such as JavaScript
    OTHER_CODE = auto()  # code whose strings are not looked for
    JSON = auto()
    YAML = auto()
    TOML = auto()
    TABLE = auto()
    RESOURCE = auto()  # web pages, queries and settings, which are rarely prompts
    UNKNOWN = auto()  # read like TEXT, once the agent is known to use it


_SUFFIXES = {
    Format.TEXT: ".txt .md .mdx .mdc .rst .xml .prompt .prompty .j2 .jinja .jinja2 .mustache .hbs .liquid .tmpl",
    Format.PYTHON: ".py",
    Format.SHELL_LIKE: ".sh .bash .rb",
    Format.C_LIKE: ".js .mjs .cjs .jsx .ts .mts .cts .tsx .go .rs .java .kt .cs .swift",
    Format.OTHER_CODE: ".php .c .cc .cpp .ex",
    Format.JSON: ".json .jsonc",
    Format.YAML: ".yaml .yml",
    Format.TOML: ".toml",
    Format.TABLE: ".csv .tsv .jsonl .ndjson",
    Format.RESOURCE: ".html .htm .css .svg .sql .graphql .ini .cfg .conf .env .log",
}
_FORMAT_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
CODE = (Format.PYTHON, Format.SHELL_LIKE, Format.C_LIKE, Format.OTHER_CODE)
DATA = (Format.JSON, Format.YAML, Format.TOML)
LARGEST_FILE = 500_000  # bytes; a larger file was generated, and is slow to parse

# The last four are matched only at the top, since `rules/security.md` may well be a prompt.
_PROJECT_DOCUMENT = re.compile(
    r"((^|/)(readme|changelog|contributing|licen[cs]e|code_of_conduct)([-_.][^/]*)?|^(changes|notice|authors|security))"
    r"\.(md|mdx|rst|txt)$",
    re.IGNORECASE,
)
_DEVELOPMENT_FILE = re.compile(
    r"(^|/)(docs?|tests?|__tests__|testdata|fixtures|\.gitlab|node_modules)/"
    r"|(^|/)\.github/(?!prompts/|instructions/|agents/|skills/|copilot-instructions)"
    r"|(^|/)(test_[^/]*|[^/]*_test|tests|conftest|setup|noxfile)\.py$"
    r"|[._](test|spec)\.([cm]?[jt]sx?|go|rb)$|\.d\.ts$|-lock\.(json|yaml)$",
    re.IGNORECASE,
)


def format_of(path: str) -> Format:
    return _FORMAT_BY_SUFFIX.get(posixpath.splitext(path)[1].lower(), Format.UNKNOWN)


def is_project_document(path: str) -> bool:
    """Whether it is a README, a change log or the like, which may lie in any folder and is written for people."""
    return _PROJECT_DOCUMENT.search(path) is not None


def may_hold_a_prompt(path: str) -> bool:
    """Whether a file is worth examining although nothing shows that the agent uses it.

    Manuals and tests often quote a prompt without being its source. A file that the agent reads is examined whatever
    this says.
    """
    if format_of(path) in (Format.TABLE, Format.RESOURCE, Format.UNKNOWN):
        return False
    return not (is_project_document(path) or _DEVELOPMENT_FILE.search(path))
