"""The `agent` section of the config: how to start the agent, and what it needs."""

import posixpath
import re
import shlex
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from agenteval.core.url_patterns import HostPattern, is_among
from agenteval.suite.config.values import ProjectPath, inside_project, shaped
from agenteval.suite.documents.schema import (
    Positive,
    Schema,
    Seconds,
    Text,
    Texts,
    as_list,
)
from agenteval.suite.http_mapping import AgentUrl, Headers, ReplyPath, RequestBody, variables_in

_SERVED_URL = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\]):\$\{PORT\}([/?]|$)")
HTTP_KEYS = ("url", "serve", "headers", "request", "answer", "state")
# Words, joined by NUL, that end in a shell or an interpreter and its option for code, such as `env bash -lc`.
_RUNS_NEXT_WORD = re.compile(
    r"(^|[/\0])((ba|da|z|k|fi)?sh|python[\d.]*|node|perl|ruby)(\0-[^\0]*|\0pipefail)*\0(-[a-z]*[cep]|--eval)(\0-[^\0]*)*$"
)


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _message_is_no_code(command: list[str]) -> list[str]:
    for at in (at for at, word in enumerate(command) if word == "${MESSAGE}"):
        if not at or _RUNS_NEXT_WORD.search("\0".join(command[:at])):
            example = """[sh, -c, 'my-agent "$1"', sh, "${MESSAGE}"]"""
            raise ValueError(f"this would run the message as code. Give it as an argument, as in {example}.")
    return command


def _words_or_shell(value: Any) -> Any:
    needs_shell = isinstance(value, str) and re.search(r"[&|;<>`\n]|\$(?!PORT\b|\{PORT\})|^\w+=", value.strip())
    return ["sh", "-c", value] if needs_shell else _words(value)


CommandLine = Annotated[list[str], BeforeValidator(_words, json_schema_input_type=list[str] | str), Field(min_length=1)]
Serve = Annotated[
    list[str], BeforeValidator(_words_or_shell, json_schema_input_type=list[str] | str), Field(min_length=1)
]
EntryPoint = Annotated[
    str, shaped(r"[\w./-]+(:[\w.]+|\.jsonc?)", "write it as module:name, such as myapp.agent:answer.")
]
NodeEntry = Annotated[
    str,
    shaped(r"[^:]+:[\w$.]+", "write it as file:export, such as src/agent.ts:answer."),
    AfterValidator(inside_project),
]
AgentCommand = Annotated[CommandLine, AfterValidator(_message_is_no_code)]


class Builtin(Schema):
    """An agent that agenteval runs itself, from a prompt file."""

    prompt: ProjectPath | None = None
    messages: ProjectPath | None = None
    promptfoo: ProjectPath | None = None  # a suite's config, whose first prompt is run
    max_steps: Positive = 20
    mcp: list[CommandLine] = []

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        self.require_one_of("prompt", "messages", "promptfoo")
        return self


def _in_home(path: str) -> str:
    inside = posixpath.normpath(re.sub(r"^(~|\$HOME|\$\{HOME\})(/|$)", "", path))
    if inside.partition("/")[0] in ("", ".", ".."):
        raise ValueError(f"`{path}` is not a path inside the home folder. Write it from there, as in .myapp/token.")
    return inside


HomePath = Annotated[Text, AfterValidator(_in_home)]


def _in_workspace(path: str) -> str:
    """A closing slash is kept, since it says that a file goes into this folder."""
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts or path.startswith("~"):
        raise ValueError(f"`{path}` is outside the workspace. Give a path inside it, such as .agents/skills/.")
    inside = str(PurePosixPath(path))
    return f"{inside}/" if path.endswith("/") or inside == "." else inside


def _workspace_entry(entry: Any) -> str | dict[str, str]:
    paths = [*entry, *entry.values()] if isinstance(entry, dict) else [entry]
    if not all(isinstance(path, str) and path.strip() for path in paths):
        raise ValueError("give a path, or a path and its place in the workspace, as in {skills/: .agents/skills/}.")
    if isinstance(entry, dict):
        return {inside_project(source): _in_workspace(destination) for source, destination in entry.items()}
    return inside_project(entry)


WorkspaceEntry = Annotated[str | dict[str, str], BeforeValidator(_workspace_entry)]


class AgentConfig(Schema):
    """How to start the agent, and what it needs in order to run."""

    python: EntryPoint | None = None
    node: NodeEntry | None = None
    command: AgentCommand | None = None
    url: AgentUrl | None = None
    serve: Serve | None = None
    headers: Headers = {}
    request: RequestBody = None
    answer: ReplyPath | None = None
    state: ReplyPath | None = None
    builtin: Builtin | None = None
    interpreter: Text | None = None
    preload: bool = True
    reuse: bool = False
    ignore: Texts = []
    setup: Text | None = None
    setup_timeout: Seconds = 1800
    env_file: Text | None = None
    include: Annotated[list[ProjectPath], BeforeValidator(as_list)] = []
    workspace_files: Annotated[list[WorkspaceEntry], BeforeValidator(as_list)] = []
    home: Annotated[list[HomePath], BeforeValidator(as_list)] = []
    home_shared: Annotated[list[HomePath], BeforeValidator(as_list)] = []
    env: Texts = []
    errors: Texts = []
    record: Annotated[list[HostPattern], BeforeValidator(as_list)] = []
    direct: Annotated[list[HostPattern], BeforeValidator(as_list)] = []

    @model_validator(mode="after")
    def _recorded_or_direct(self) -> Self:
        if both := [host for host in self.record if is_among(host, self.direct)]:
            raise ValueError(f"{both[0]} is under both `record` and `direct`. Take it out of one.")
        return self

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.serve and not _SERVED_URL.match(self.url or ""):
            example = "http://127.0.0.1:${PORT}/chat"
            raise ValueError(f"`serve` needs a `url` such as {example}. Each server gets its own port.")
        self.require_one_of("python", "node", "command", "url", "builtin")
        if not self.url and (key := next((key for key in HTTP_KEYS if getattr(self, key)), None)):
            raise ValueError(f"`{key}` is for an agent behind a `url`. Remove it.")
        if self.url and not self.serve:
            if "${PORT}" in self.url:
                raise ValueError("${PORT} is for a server that agenteval starts. Add `serve`, or give the real port.")
            if not re.match(r"https?://(\[.+\]|[^:/?]+)(:\d{1,5})?([/?]|$)", self.url):
                raise ValueError("the port in `url` must be a number.")
        return self

    @property
    def workspace_destinations(self) -> list[tuple[str, str]]:
        """Each file or folder of `workspace_files`, with its place in the workspace."""
        mappings = (entry if isinstance(entry, dict) else {entry: entry} for entry in self.workspace_files)
        return [pair for mapping in mappings for pair in mapping.items()]

    @property
    def variables(self) -> list[str]:
        """The environment variables whose values can change what the agent does."""
        return [*self.env, *variables_in(self.headers)]
