"""smolagents: any agent. The context is its `additional_args`. It takes pictures, but no PDFs.

A `CodeAgent` calls tools from its code, which no model traffic shows, so each tool is wrapped, and a remote executor is
refused. The step limit is `max_steps_reached`.
"""

from __future__ import annotations

import copy
from importlib import import_module
from typing import Any, Callable

from ..input_files import InputFile
from ..results import WrongEntry
from .conversation import FrameworkAdapter, refuse_files, with_text_files


class Smolagents(FrameworkAdapter):
    """Runs a trial's turns on a copy of a smolagents agent, whose tools record their calls."""

    def begin(self) -> None:
        self._calls: list[dict[str, Any]] = []
        self._first = True
        self.agent = self._watched_agent(self.agent)
        self.agent.tools.update({one["name"]: self._new_tool(one) for one in self.tools_to_add()})

    def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        message, media = with_text_files(message, files)
        refuse_files([file for file in media if file.kind == "pdf"], "a smolagents agent, which takes no PDF,")
        images = [import_module("PIL.Image").open(file.path) for file in media]
        first = self._first
        self._first = False
        self._calls = []
        context = self.context if first else None  # it stays in the agent's variables
        if first and self.history:  # its memory holds steps, not messages
            earlier = "".join(f"{one['role']}: {one['content']}\n" for one in self.history)
            message = f"The conversation so far:\n{earlier}\n{message}"
        result = self.agent.run(
            message, reset=first, images=images or None, additional_args=context, return_full_result=True
        )
        status = "max_steps_reached" if result.state == "max_steps_error" else None
        return {"output": result.output, "status": status, "trajectory": self._calls}

    def _watched_agent(self, agent: Any) -> Any:
        if (place := getattr(agent, "executor_type", "local")) != "local":
            message = f"the agent runs its code on {place}, where its tool calls cannot be seen."
            raise WrongEntry("python", f'{message} Use executor_type="local", or name a function that runs it.')
        copied = copy.copy(agent)
        copied.tools = {
            name: tool if name == "final_answer" else self._watched(tool) for name, tool in agent.tools.items()
        }
        copied.managed_agents = {name: self._watched_agent(one) for name, one in agent.managed_agents.items()}
        return copied

    def _watched(self, tool: Any) -> Any:
        copied = copy.copy(tool)
        run = self._served(tool) if self.replaces_tool(tool.name) else copied.forward

        def forward(*given: Any, **named: Any) -> Any:
            call = {"name": tool.name, "arguments": {**dict(zip(tool.inputs, given)), **named}}
            self._calls.append(call)
            try:
                result = run(*given, **named)
            except Exception as error:
                call.update(output=f"{type(error).__name__}: {error}", status="error")
                raise
            call.update(output=_snapshot(result), status="success" if result is None else None)
            return result

        copied.forward = forward
        return copied

    def _served(self, tool: Any) -> Callable[..., Any]:
        """Code needs the result as data, unless the tool promises text."""
        call = self.toolbox.call if tool.output_type == "string" else self.toolbox.result
        return lambda *given, **named: call(tool.name, {**dict(zip(tool.inputs, given)), **named})

    def _new_tool(self, schema: dict[str, Any]) -> Any:
        required = schema["parameters"].get("required", ())
        inputs = {
            name: {"type": "any", "description": "", **about, **({} if name in required else {"nullable": True})}
            for name, about in schema["parameters"].get("properties", {}).items()
        }
        about = {"name": schema["name"], "description": schema["description"], "inputs": inputs, "output_type": "any"}
        base = import_module("smolagents").Tool
        tool = type("TaskTool", (base,), {**about, "skip_forward_signature_validation": True})()
        tool.forward = self._served(tool)
        return tool


def _snapshot(result: Any) -> Any:
    """The agent's code may go on to change a list or dict that it was given."""
    return copy.copy(result) if isinstance(result, (list, dict)) else result
