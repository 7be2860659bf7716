"""`builtin`: agenteval's own tool-calling loop, with your prompt and the task's tools. `models` must name a model.

A template under `messages` is Jinja, and gets `message`, `context` and each key of the context. A YAML or JSON file is
a list of `{role, content}`, and any other is one user message. If it never uses `message`, that follows as a user
message. A name that the context lacks is a crash, so write `{{ plan | default("basic") }}` where it may be missing.

With `mcp`, each trial starts that version's own MCP servers on stdio, and the model gets their tools and instructions.
So an edited description or a broken tool shows as a regression. A task's tool of the same name takes the calls. A name
such as `orders.find` is `orders_find` to the model and in checks. Resources, prompts, sampling and requests for input
are not supported. The revisions are 2024-11-05 to 2025-11-25, and 2026-07-28.
"""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal

from agenteval.core.errors import AgentevalError, InputError, Problem
from agenteval.core.jsondata import as_text
from agenteval.gateway.attempt import Attempt
from agenteval.runner.agents.kind import AgentKind, Ask, Session
from agenteval.runner.environments.workers import Launch, Message
from agenteval.suite.config.agent import AgentConfig
from agenteval.suite.documents import promptfoo
from agenteval.suite.documents.parse import Document, decode, parse, unreadable
from agenteval.suite.documents.schema import Schema, validate
from agenteval.suite.library.sources import VersionFiles
from agenteval.suite.templates import Template, TemplateError


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.builtin
    path, has_servers = agent.builtin.messages or agent.builtin.promptfoo, bool(agent.builtin.mcp)
    fill = _promptfoo_opening if agent.builtin.promptfoo else opening
    return AgentKind(
        launch=Launch("builtin:BuiltinAgent", preload=["openai"], in_our_interpreter=True, logs_errors=has_servers),
        arguments=agent.builtin.model_dump(),
        sessions=lambda host: (
            partial(_TemplateSession, partial(fill, path, host.version.revision.tree)) if path else Session
        ),
        reads_are_watched=not (has_servers or agent.builtin.promptfoo),
        needs_model=True,
        language=None if has_servers else "python",
    )


@dataclass
class _TemplateSession(Session):
    """Adds the filled prompt template to a trial's first turn."""

    fill: Callable[[Message], Message]
    has_opened: bool = False

    async def take_turn(self, ask: Ask, turn: Message, attempt: Attempt) -> Message:
        if not self.has_opened:
            self.has_opened = True
            turn = turn | self.fill(turn)
        return await ask(turn)


class _ChatMessage(Schema):
    """One message of a prompt template."""

    role: Literal["system", "developer", "user", "assistant"]
    content: str


def opening(path: str, files: VersionFiles, turn: Message) -> Message:
    """The messages that start a conversation. They are filled here, since a worker cannot import agenteval."""
    if path not in files.paths:
        return {"mistake": f"git ignores {path}, so versions of it cannot be told apart. Take it out of .gitignore."}
    try:
        document = _read(path, files.read([path])[path])
    except InputError as error:
        return {"mistake": " ".join(map(str, error.problems))}
    variables = {"context": turn["context"], **turn["context"], "message": turn["message"]}
    try:
        template = Template(document.value)
        messages = template.fill(variables, lambda value, *_: as_text(value)) or []
    except TemplateError as error:
        hint = " Other names come from the task's `input.context`." if str(error).startswith("unknown name") else ""
        return {"mistake": str(Problem(path, document.line(error.location) + error.line - 1, f"{error}{hint}"))}
    messages = [message for message in messages if message.get("content")]
    # The template does not use the message, so it is added. Otherwise the model would never get it.
    if "message" not in template.names:
        messages.append({"role": "user", "content": turn["message"]})
    return {"opening": messages}


def _promptfoo_opening(path: str, files: VersionFiles, turn: Message) -> Message:
    made_from: list[str] = []

    def read(name: str) -> bytes:
        name = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        if name not in files.paths:
            raise AgentevalError(f"git has no file {name}.")
        made_from.append(name)
        return files.read([name])[name]

    try:
        config = promptfoo.read_data(path, read(posixpath.basename(path)))
        prompt, *_ = promptfoo.prompts_of(config if isinstance(config, dict) else {}, read)
        named = {name: value for name, value in turn["context"].items() if str(value).startswith(promptfoo.FILE)}
        from_files = promptfoo.filled_variables(named, read, turn["context"])
        variables = {"message": turn["message"], **turn["context"], **from_files}
        messages = promptfoo.messages_of(prompt, variables)
        # If the prompt uses no variable, the message is added so that the model sees it.
        if not turn["context"] and messages == promptfoo.messages_of(prompt, {}):
            messages.append({"role": "user", "content": turn["message"]})
        return {"opening": messages, "made_from": made_from}
    except AgentevalError as error:
        return {"mistake": f"{path}: {error}"}


@lru_cache(maxsize=32)
def _read(path: str, data: bytes) -> Document:
    """A list of chat messages. A file of text is one message from the user."""
    if not path.lower().endswith((".yaml", ".yml", ".json")):
        return Document(path, [{"role": "user", "content": decode(path, data).replace("\r\n", "\n").strip("\n")}])
    problems: list[Problem] = []
    documents = parse(path, data, problems)
    if not problems and (len(documents) != 1 or not isinstance(documents[0].value, list)):
        raise unreadable(path, 1, "must hold one list of messages, each with a `role` and a `content`.")
    for document in documents:
        for at, message in document.items():
            validate(_ChatMessage, message, document, at, problems)
    if problems:
        raise InputError(problems)
    return documents[0]
