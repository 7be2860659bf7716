"""CrewAI: a `Crew`, a `@CrewBase` class, a `crew.jsonc` (name the file), an `Agent`, or a `Flow` or its class.

A crew takes no message, so the context fills its placeholders, and the message the one that is left. The `inputs` of a
`crew.jsonc` are defaults. Earlier turns follow each task's description, and the answer is the last output. A tool has
the name that the model sees, so "Order status" is `order_status`. `human_input`, pictures and PDFs are refused.

A flow needs a model for its state, which the context fills and later turns keep. The message goes to the first open
field of `message`, `user_message`, `user_input`, `input`, `question`, `query` and `topic`, or else to the only open
one. The answer is what it returns, or else the rest of its state. It takes no `history` and none of a task's tools.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import re
import threading
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from ..input_files import InputFile
from ..results import WrongEntry, call_user_code
from .conversation import FrameworkAdapter, refuse_files, with_text_files

_PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}", re.ASCII)  # the names that CrewAI fills in
_MESSAGE_FIELDS = ("message", "user_message", "user_input", "input", "question", "query", "topic")
_KEPT_BY_A_STAND_IN = ("name", "description", "args_schema", "result_as_answer", "max_usage_count", "cache_function")


class CrewFile:
    """A crew that is defined in a `crew.jsonc` or `crew.json`, with no Python."""

    def __init__(self, path: str) -> None:
        try:
            loader = import_module("crewai.project.crew_loader")
        except ModuleNotFoundError as error:
            if error.name != "crewai.project.crew_loader":
                raise
            raise WrongEntry("python", "this release of CrewAI cannot read a crew from JSON. Upgrade it.") from None
        # Each trial loads its own crew, since a crew's memory opens a database that a fork cannot share.
        self.load = functools.partial(loader.load_crew, path)


class CrewAI(FrameworkAdapter):
    """What crews, agents and flows share: a turn is one kickoff, whose tool calls are recorded.

    CrewAI's own copies of its objects are not exact, so a turn sets what it needs on the object and then undoes it.
    """

    def begin(self) -> None:
        if inspect.isclass(self.agent):
            self.agent = call_user_code(self.agent)
        self._said = list(self.history)
        self._name_for_model = import_module("crewai.utilities.string_utils").sanitize_tool_name
        self._task_names = {self._name_for_model(name): name for name in self.schemas}
        self._running = threading.local()  # CrewAI runs the calls of one reply in threads

    def kickoff(self, message: str) -> Any:
        raise NotImplementedError

    def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        message, media = with_text_files(message, files)
        refuse_files(media, "a CrewAI object")
        hooks = import_module("crewai.hooks")
        calls: list[dict[str, Any]] = []

        def before(call: Any) -> None:
            self._running.arguments = call.tool_input

        def after(call: Any) -> None:
            calls.append({"name": self._name(call.tool_name), "arguments": call.tool_input, "output": call.tool_result})

        with contextlib.ExitStack() as self._undo:
            hooks.register_before_tool_call_hook(before)
            self._undo.callback(hooks.unregister_before_tool_call_hook, before)
            hooks.register_after_tool_call_hook(after)
            self._undo.callback(hooks.unregister_after_tool_call_hook, after)
            for setting in ("tracing", "stream"):  # `tracing=True` would upload the run, whatever the environment says
                if getattr(self.agent, setting, False):
                    self._set(self.agent, setting, False)
            result = self.kickoff(message)
        answer = _answer(result)
        text = str(getattr(result, "raw", answer))
        self._said += [{"role": "user", "content": message}, {"role": "assistant", "content": text}]
        return {"output": answer, "trajectory": calls}

    def _set(self, owner: Any, name: str, value: Any) -> None:
        """Sets an attribute until the turn ends."""
        self._undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def _name(self, tool_name: str) -> str:
        """The name that tasks know a tool by: "Order status" is `order_status`, as it is for the model."""
        name: str = self._name_for_model(tool_name)
        return self._task_names.get(name, name)

    def _offer_tools(self, owners: list[Any], first: list[Any]) -> None:
        """Puts stand-ins among the tools of these agents and tasks. Those in `first` get the added tools too."""
        if not self.schemas:
            return
        for owner in {id(owner): owner for owner in owners}.values():
            self._set(owner, "tools", [self._replace_tool(tool) for tool in owner.tools or ()])
        model_of = import_module("crewai.utilities.pydantic_schema_utils").create_model_from_schema
        for schema in self.tools_to_add():
            arguments = model_of(schema["parameters"], model_name="Arguments")
            tool = self._served(name=schema["name"], description=schema["description"], args_schema=arguments)
            for owner in first:
                owner.tools.append(tool)

    def _replace_tool(self, tool: Any) -> Any:
        if self.replaces_tool(self._name(tool.name)):
            return self._served(**{field: getattr(tool, field) for field in _KEPT_BY_A_STAND_IN})
        return tool

    def _served(self, **about: Any) -> Any:
        def call(**with_defaults: Any) -> str:
            as_written = getattr(self._running, "arguments", with_defaults)
            return self.toolbox.call(self._name(about["name"]), as_written)

        return import_module("crewai.tools.base_tool").Tool(func=call, **about)


class CrewAIAgent(CrewAI):
    """Runs a trial's turns on one CrewAI agent, with no crew."""

    def kickoff(self, message: str) -> Any:
        self.agent.interpolate_inputs(self.context)
        self._offer_tools([self.agent], first=[self.agent])
        return self.agent.kickoff([*self._said, {"role": "user", "content": message}])


class CrewAICrew(CrewAI):
    """Runs a trial's turns on a `Crew`, or on the one that a `@CrewBase` class or a `CrewFile` makes."""

    def begin(self) -> None:
        super().begin()
        self._defaults: dict[str, Any] = {}
        if isinstance(self.agent, CrewFile):
            self.agent, self._defaults = call_user_code(self.agent.load)
        elif hasattr(self.agent, "is_crew_class"):
            if not hasattr(self.agent, "crew"):
                cause = f"{type(self.agent).__name__} has no method called `crew`."
                raise WrongEntry("python", f"{cause} Name a function with no parameters that returns the Crew.")
            self.agent = call_user_code(self.agent.crew)
        tasks = self.agent.tasks
        if any(task.human_input for task in tasks):
            cause = "a task of the crew has human_input=True, and a trial has nobody at a terminal."
            raise WrongEntry("python", f"{cause} Name a function with no parameters that returns the crew without it.")
        self._members = [*self.agent.agents, *(task.agent for task in tasks if task.agent)]
        self._message_key = self._open_placeholder()

    def kickoff(self, message: str) -> Any:
        inputs = {**self._defaults, **self.context, self._message_key: message}
        if self._said:
            inputs["crew_chat_messages"] = json.dumps(self._said)  # as `crewai chat` passes them
        task = self.agent.tasks[0]
        first = [task.agent or self._members[0], *([task] if task.tools else [])]  # a task's tools hide its agent's
        self._offer_tools([*self._members, *self.agent.tasks], first)
        return self.agent.kickoff(inputs=inputs)

    def _open_placeholder(self) -> str:
        texts = _templates(self.agent.tasks, "description", "expected_output")
        texts += _templates(self._members, "role", "goal", "backstory")
        names = list(dict.fromkeys(_PLACEHOLDER.findall("\n".join(texts))))
        left = [name for name in names if name not in self.context]
        left = [name for name in left if self._defaults.get(name) in (None, "")] or left
        if len(left) == 1:
            return str(left[0])
        if left:
            cause = f"the crew takes {_listed(left)}, and it is not clear which is the message."
            advice = f"Give all but that one in the task's `input.context`, as in `context: {{{left[-1]}: ...}}`."
        elif names:
            cause = f"the task's `input.context` fills all that the crew takes ({_listed(names)})."
            advice = "Leave out the one that is for the message."
        else:
            cause = "the crew has no placeholder, so the task's message cannot reach it."
            advice = "Put one, such as {topic}, in a task's description, or name a function that takes the message."
        raise WrongEntry("python", f"{cause} {advice}")


class CrewAIFlow(CrewAI):
    """Runs a trial's turns on a `Flow`. Its steps make their own crews, so a task's tools are not offered."""

    def begin(self) -> None:
        super().begin()
        if self.history:
            raise WrongEntry("python", "a flow cannot be given `history`. Write the earlier messages as `turns`.")
        self._message_key = self._open_field()

    def kickoff(self, message: str) -> Any:
        inputs = {**({} if self._said else self.context), self._message_key: message}
        result = self.agent.kickoff(inputs=inputs)
        if result is not None:
            return result
        # A check must not find its words in what the task itself gave.
        return self.agent.state.model_dump(mode="json", exclude={"id", self._message_key, *self.context})

    def _open_field(self) -> str:
        fields = getattr(type(self.agent.state), "model_fields", None)
        if fields is None:
            cause = "the flow's state is a dict, so it is not clear which key is for the message."
            raise WrongEntry("python", f"{cause} Give it a model, as in Flow[State], or name a function that runs it.")
        left = [name for name in fields if name != "id" and name not in self.context]
        usual = [name for name in _MESSAGE_FIELDS if name in left]
        if usual or len(left) == 1:
            return str((usual or left)[0])
        cause = (
            f"it is not clear which field of the flow's state is for the message ({_listed(left) or 'none is left'})."
        )
        advice = "Give all but that one in the task's `input.context`, or name a function that runs the flow."
        raise WrongEntry("python", f"{cause} {advice}")


def _templates(owners: list[Any], *fields: str) -> list[str]:
    """These fields as they were written, also where an earlier kickoff has filled them in."""
    texts = []
    for owner in owners:
        texts += [getattr(owner, f"_original_{field}", None) or getattr(owner, field) or "" for field in fields]
    return texts


def _answer(result: Any) -> Any:
    if not hasattr(result, "raw"):  # a flow may return anything
        return result
    return getattr(result, "pydantic", None) or getattr(result, "json_dict", None) or result.raw


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
