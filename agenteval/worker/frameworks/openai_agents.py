"""OpenAI Agents SDK: an `Agent`. A later turn goes to the agent that gave the last answer.

The context is its `context`, of the type in `Agent[Context]`. It takes pictures and PDFs. A tripped guardrail answers
"Blocked by the guardrail NAME.", a tool that waits for approval is a crash, and the turn limit is `max_steps_reached`.
"""

from __future__ import annotations

import copy
import typing
from importlib import import_module
from typing import Any

from ..input_files import InputFile
from ..results import AgentFailed, field_of
from .conversation import FrameworkAdapter, build, with_text_files

_TOOL_RAISED = "An error occurred while running the tool"  # what the SDK tells the model


class _NotInContext(AttributeError):
    """The agent read a missing context value. A plain AttributeError from here would count as agenteval's bug."""


class _UntypedContext(dict):  # type: ignore[type-arg]
    """For an agent that declares no type, whose tools may read `context.name` or `context["name"]`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise _NotInContext(f"the task's `input.context` has no `{name}`")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class OpenAIAgents(FrameworkAdapter):
    """Runs a trial's turns on an agent of the OpenAI Agents SDK."""

    def begin(self) -> None:
        self._sdk = import_module("agents")
        [kind] = typing.get_args(getattr(self.agent, "__orig_class__", None)) or [Any]  # from Agent[Context](...)
        self._context = _UntypedContext(self.context) if kind in (Any, type(None)) else build(kind, self.context)
        self._items: list[Any] = list(self.history)
        self._copies: dict[int, tuple[Any, Any]] = {}  # with its original, whose id must stay in use
        if self.schemas:
            self.agent = self._with_task_tools(self.agent)
            self.agent.tools += map(self._new_tool, self.tools_to_add())

    async def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        sdk, items = self._sdk, [*self._items, {"role": "user", "content": _content(message, files)}]
        try:
            result = await sdk.Runner.run(self.agent, items, context=self._context)
        except sdk.MaxTurnsExceeded as error:
            return {"output": "", "status": "max_steps_reached", "trajectory": _calls(error.run_data)}
        except (sdk.InputGuardrailTripwireTriggered, sdk.OutputGuardrailTripwireTriggered) as error:
            name = error.guardrail_result.guardrail.get_name()
            return {"output": f"Blocked by the guardrail {name}.", "trajectory": _calls(error.run_data)}
        except getattr(sdk, "ModelRefusalError", ()) as error:  # older releases return a refusal as the output
            return self._refused(error, items)
        if getattr(result, "interruptions", None):
            raise AgentFailed("the agent waits for a tool call's approval. Name a function that runs it and decides.")
        self.agent, self._items = result.last_agent, result.to_input_list()
        return {"output": result.final_output, "trajectory": _calls(result)}

    def _refused(self, error: Any, items: list[Any]) -> dict[str, Any]:
        """The model's refusal is the answer, and the conversation goes on after it."""
        run = error.run_data
        made = [item.to_input_item() for item in run.new_items]
        self.agent, self._items = run.last_agent, [*items, *made, {"role": "assistant", "content": error.refusal}]
        return {"output": error.refusal, "trajectory": _calls(run)}

    def _with_task_tools(self, agent: Any) -> Any:
        """A copy of the agent, and of each that it can hand off to."""
        if id(agent) not in self._copies:
            copied = copy.copy(agent)
            self._copies[id(agent)] = agent, copied
            copied.tools = list(map(self._replace_tool, agent.tools))
            copied.handoffs = list(map(self._handoff, agent.handoffs))
        return self._copies[id(agent)][1]

    def _handoff(self, handoff: Any) -> Any:
        if isinstance(handoff, self._sdk.Agent):
            return self._with_task_tools(handoff)

        async def invoke(*given: Any) -> Any:
            return self._with_task_tools(await handoff.on_invoke_handoff(*given))

        reference = getattr(handoff, "_agent_ref", None)
        target = reference() if reference else None
        if target:
            self._with_task_tools(target)  # now, so that its tools are not added to the first agent too
        copied = copy.copy(handoff)
        copied.on_invoke_handoff = invoke
        return copied

    def _replace_tool(self, tool: Any) -> Any:
        if isinstance(tool, self._sdk.FunctionTool) and self.replaces_tool(tool.name):
            tool = copy.copy(tool)
            tool.on_invoke_tool = self._invoker(tool.name)
        return tool

    def _new_tool(self, schema: dict[str, Any]) -> Any:
        name = schema["name"]
        return self._sdk.FunctionTool(
            name, schema["description"], schema["parameters"], self._invoker(name), strict_json_schema=False
        )

    def _invoker(self, name: str) -> Any:
        async def invoke(_: Any, arguments: str) -> str:
            return await self.toolbox.acall(name, arguments)

        return invoke


def _content(message: str, files: list[InputFile]) -> Any:
    message, media = with_text_files(message, files)
    return [*map(_content_part, media), {"type": "input_text", "text": message}] if media else message


def _content_part(file: InputFile) -> dict[str, str]:
    if file.kind == "image":
        return {"type": "input_image", "image_url": file.data_url(), "detail": "auto"}
    return {"type": "input_file", "file_data": file.data_url(), "filename": file.name}


def _calls(run: Any) -> list[dict[str, Any]]:
    calls: dict[str, dict[str, Any]] = {}
    for item in run.new_items if run else ():
        raw = item.raw_item
        if field_of(raw, "type") == "function_call":
            calls[field_of(raw, "call_id")] = {"name": field_of(raw, "name"), "arguments": field_of(raw, "arguments")}
        elif field_of(raw, "type") == "function_call_output" and (call := calls.get(field_of(raw, "call_id"))):
            call["output"] = output = getattr(item, "output", field_of(raw, "output"))
            call["status"] = "error" if str(output).startswith(_TOOL_RAISED) else None
    return list(calls.values())
