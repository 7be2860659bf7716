"""What every framework's module provides, and what they share.

They import their framework by name, when it is needed: it is the project's package, and not agenteval's.
"""

from __future__ import annotations

import dataclasses
from importlib import import_module
from typing import Any

from ..input_files import InputFile
from ..results import WrongEntry
from ..toolbox import Toolbox


class FrameworkAdapter:
    """Runs one trial's turns on a framework's agent object, without changing that object.

    `task_tools` says how each of the task's tools reached the agent. "stand-in" means that it replaces the agent's own
    tool of that name, whose description the model still gets. The rest are "added", or "not-offered".
    """

    def __init__(self, agent: Any, first_turn: dict[str, Any]) -> None:
        self.agent = agent
        self.context: dict[str, Any] = first_turn["context"]
        self.history: list[dict[str, str]] = first_turn["history"]  # from before the trial
        self.trial_id: str = first_turn["trial_id"]
        self.model: str | None = first_turn["model"]  # the config's, for an agent that has none of its own
        self.toolbox = Toolbox(first_turn["tools_url"], first_turn["tools"])
        self.schemas: dict[str, Any] = {tool["function"]["name"]: tool["function"] for tool in first_turn["tools"]}
        self.task_tools = dict.fromkeys(self.schemas, "not-offered")
        self.begin()

    def begin(self) -> None:
        """Sets up what the turns share."""

    def reply(self, message: str, files: list[InputFile]) -> Any:
        """What a Python agent would return, with the tools that it ran in `trajectory`. It may be async.

        `files` come with the message. A kind that the framework cannot take raises WrongEntry.
        """
        raise NotImplementedError

    def replaces_tool(self, name: str) -> bool:
        """Whether a task's tool replaces the agent's own tool of this name. Call it for each of the agent's tools."""
        if name in self.schemas:
            self.task_tools[name] = "stand-in"
        return name in self.schemas

    def tools_to_add(self) -> list[dict[str, Any]]:
        """The `name`, `description` and `parameters` of the task's tools that replace none of the agent's."""
        added = [name for name, how in self.task_tools.items() if how != "stand-in"]
        self.task_tools.update(dict.fromkeys(added, "added"))
        return [self.schemas[name] for name in added]


def refuse_files(files: list[InputFile], agent: str) -> None:
    """Raises if there are any, since an agent that never saw them would be scored as if it had."""
    if files:
        names = ", ".join(file.name for file in files)
        raise WrongEntry("python", f"{agent} cannot be given {names}. Name a function that takes `files` and runs it.")


def with_text_files(message: str, files: list[InputFile]) -> tuple[str, list[InputFile]]:
    """The message with the text files before it, and the pictures and PDFs that are left to send."""
    texts = [file.labelled_text() for file in files if file.kind == "text"]
    return "\n\n".join([*texts, message]), [file for file in files if file.kind != "text"]


def build(kind: Any, context: dict[str, Any]) -> Any:
    """The task's context as the type that the agent declares. A plain type, such as `str`, takes its only value."""
    pydantic = import_module("pydantic")
    value = next(iter(context.values())) if kind in (str, int, float, bool) and len(context) == 1 else context
    try:
        try:
            return pydantic.TypeAdapter(kind).validate_python(value)
        except pydantic.PydanticUserError:  # it has a field that pydantic does not know, such as a client
            names = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else context
            return kind(**{name: context[name] for name in names if name in context})
    except pydantic.ValidationError as error:
        cause = "; ".join(f"{'.'.join(map(str, one['loc'])) or 'its value'}: {one['msg']}" for one in error.errors())
    except TypeError as error:
        cause = str(error)
    message = (
        f"the agent needs a {getattr(kind, '__name__', kind)}, and the task's `input.context` makes none ({cause})."
    )
    raise WrongEntry(
        "python", f"{message} Give those values there, or name a function that builds it and runs the agent."
    )
