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
    """The file that holds the system prompt. Give one of `prompt`, `messages` and `promptfoo`."""
    messages: ProjectPath | None = None
    """The file that holds a prompt template, which each task fills."""
    promptfoo: ProjectPath | None = None
    """A promptfoo config, whose first prompt is run."""
    max_steps: Positive = 20
    """The most tool calls in one turn."""
    mcp: list[CommandLine] = []
    """The commands of MCP servers to test, as in `[[python, -m, shop.server]]`."""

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
    """A [Python function, class or framework object](agents.md#python), as `module:name` or `path/file.py:name`."""
    node: NodeEntry | None = None
    """A [JavaScript or TypeScript function](agents.md#node), as `file:export`."""
    command: AgentCommand | None = None
    """A [program](agents.md#command) and its arguments."""
    url: AgentUrl | None = None
    """The address of an [HTTP server](agents.md#url), which gets a POST for each turn."""
    serve: Serve | None = None
    """The command that [starts that server](agents.md#serve) on `${PORT}`: a list of words, or a line for the shell."""
    headers: Headers = {}
    """More headers for `url`. `${NAME}` is an environment variable, which must be set. An empty header is left out."""
    request: RequestBody = None
    """The [body to send](agents.md#the-request) to `url`, as a template. By default, the JSON that a `command`
    reads.
    """
    answer: ReplyPath | None = None
    """Where [the answer](agents.md#the-reply) is in a reply or a function's data, as in `messages[-1].content`."""
    state: ReplyPath | None = None
    """Where the reply has an object to lay over the task's `state`, for `expected` to check."""
    builtin: Builtin | None = None
    """[No code of your own](agents.md#builtin): agenteval runs your prompt with the task's tools."""
    interpreter: Text | None = None
    """The Python, 3.9 or later, that runs the agent and `tasks/_support/`, and leads `PATH`. It needs no agenteval. By
    default it is the first that exists of: a `.venv` that `setup` made; the active virtualenv or conda environment,
    other than `base`; `.venv` or `venv` in the project or at the top of the repository; agenteval's own.
    """
    preload: bool = True
    """On Linux, slow packages such as `openai` are imported once, and each trial is a fork. Set `false` if your code
    must run before they load. Each trial then gets a new process.
    """
    reuse: bool = False
    """Lets one process or server take trial after trial, which is faster. Only for an agent that keeps no state:
    nothing checks that.
    """
    ignore: Texts = []
    """Folders or globs that cannot affect the agent, such as `docs/` or `../web`. A change to them is never tested: it
    skips the pre-push hook, and keeps a Python agent's cached trials.
    """
    setup: Text | None = None
    """A shell command that [installs or builds](agents.md#dependencies) each version in its checkout."""
    setup_timeout: Seconds = 1800
    """The seconds that `setup` may take."""
    env_file: Text | None = None
    """A file of variables to load, such as `.env`. Those that are already set win. A missing file is skipped, as in
    CI.
    """
    include: Annotated[list[ProjectPath], BeforeValidator(as_list)] = []
    """Files or folders outside git, copied from the working tree into every checkout. Both sides get the same, so build
    anything that comes from your code, such as `dist/`, in `setup`. A missing one is an error.
    """
    workspace_files: Annotated[list[WorkspaceEntry], BeforeValidator(as_list)] = []
    """Each version's own files to copy into a task's workspace, such as a coding agent's instructions. A list keeps
    their paths: `[AGENTS.md, .agents/]`. A mapping moves them, and gives every task a workspace:
    `{skills/: .agents/skills/}`. The source `.` is the project, less `tasks/`, `baselines/`, `.agenteval/` and `.git*`.
    A link is copied as what it leads to, which must be in the repository.
    """
    home: Annotated[list[HomePath], BeforeValidator(as_list)] = []
    """Paths in your home folder to copy into [each trial's](agents.md#the-home-folder), up to 50 MB each. List none in
    which the agent keeps prompts or replies, since both sides would use them.
    """
    home_shared: Annotated[list[HomePath], BeforeValidator(as_list)] = []
    """The same, but linked and of any size. A trial can change these files of yours."""
    env: Texts = []
    """Variables whose change always reruns cached trials. Those that the agent reads count anyway, so this is for the
    ones that describe a CI job or a terminal, such as `PATH`, and for those to send to a cluster.
    """
    errors: Texts = []
    """Exceptions that mean an outage, such as `redis.exceptions.ConnectionError`. A crash scores 0, but an outage has
    no score and makes the verdict `incomplete`, so name none that a bug could raise. In Python a name also matches base
    classes and causes. For a command or a server, it is looked for in the error and the end of the log.
    """
    record: Annotated[list[HostPattern], BeforeValidator(as_list)] = []
    """Hosts whose [replies are cached](agents.md#external-http-requests) like model calls, such as `api.tavily.com`,
    `*.example.com` or `localhost:8080`.
    """
    direct: Annotated[list[HostPattern], BeforeValidator(as_list)] = []
    """Hosts that the agent calls directly in every trial, even to write. Model calls to them are not traced."""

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
        misplaced = (key for key in HTTP_KEYS if key != "answer" or not (self.python or self.node))
        if not self.url and (key := next((key for key in misplaced if getattr(self, key)), None)):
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
