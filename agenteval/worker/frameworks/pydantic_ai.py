"""pydantic-ai: an `Agent`. The context is its `deps`, of its `deps_type`.

Earlier turns are its `message_history`. It takes pictures and PDFs. Its request limit is `max_steps_reached`.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..input_files import InputFile
from .conversation import FrameworkAdapter, build, with_text_files


class PydanticAI(FrameworkAdapter):
    """Runs a trial's turns on a pydantic-ai agent."""

    def begin(self) -> None:
        self._sdk = import_module("pydantic_ai")
        kinds = import_module("pydantic_ai.messages")
        self._messages: list[Any] = [
            kinds.ModelRequest([kinds.UserPromptPart(one["content"])])
            if one["role"] == "user"
            else kinds.ModelResponse([kinds.TextPart(one["content"])])
            for one in self.history
        ]
        kind = self.agent.deps_type
        deps = (self.context or None) if kind in (object, type(None)) else build(kind, self.context)
        added = [self._task_tools()] if self.schemas else []
        if self.history:  # the agent adds its system prompt only to an empty one
            added.append(import_module("pydantic_ai.capabilities").ReinjectSystemPrompt())
        self._options = {"deps": deps, **({"capabilities": added} if added else {})}

    async def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        message, media = with_text_files(message, files)
        parts = [self._sdk.BinaryContent(file.read(), media_type=file.media_type) for file in media]
        prompt = [*parts, message] if parts else message
        known = len(self._messages)
        with self._sdk.capture_run_messages() as messages:
            try:
                result = await self.agent.run(prompt, message_history=self._messages, **self._options)
            except self._sdk.UsageLimitExceeded:
                return {"output": "", "status": "max_steps_reached", "trajectory": _calls(messages[known:])}
        self._messages = result.all_messages()
        return {"output": result.output, "trajectory": _calls(result.new_messages())}

    def _task_tools(self) -> Any:
        """A capability for one run, which wraps all of the agent's toolsets."""
        sdk, conversation = self._sdk, self
        wrapper: Any = sdk.WrapperToolset
        capability: Any = import_module("pydantic_ai.capabilities").AbstractCapability

        class Toolset(wrapper):  # type: ignore[misc]
            """The agent's tools, with the task's tools added or put in their place."""

            async def get_tools(self, ctx: Any) -> dict[str, Any]:
                own = await self.wrapped.get_tools(ctx)
                for name in own:
                    conversation.replaces_tool(name)
                added = sdk.FunctionToolset(list(map(conversation._new_tool, conversation.tools_to_add())))
                return {**own, **await added.get_tools(ctx)}

            async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
                if name not in conversation.schemas:
                    return await self.wrapped.call_tool(name, tool_args, ctx, tool)
                calls = _parts(ctx.messages, "tool-call")
                matching = [part for part in calls if part.tool_call_id == ctx.tool_call_id]
                [call] = matching[-1:]
                return await conversation.toolbox.acall(name, call.args)  # as the model wrote them

        class TaskTools(capability):  # type: ignore[misc]
            """The capability that installs that toolset."""

            def get_wrapper_toolset(self, toolset: Any) -> Any:
                return Toolset(toolset)

        return TaskTools()

    def _new_tool(self, schema: dict[str, Any]) -> Any:
        async def call(**arguments: Any) -> str:
            return await self.toolbox.acall(schema["name"], arguments)

        return self._sdk.Tool.from_schema(call, schema["name"], schema["description"], schema["parameters"])


def _parts(messages: list[Any], *kinds: str) -> list[Any]:
    return [part for message in messages for part in message.parts if part.part_kind in kinds]


def _calls(messages: list[Any]) -> list[dict[str, Any]]:
    calls: list[dict[str, Any]] = []
    latest: dict[str, dict[str, Any]] = {}  # some providers use an id again
    for part in _parts(messages, "tool-call", "tool-return", "retry-prompt"):
        if part.part_kind == "tool-call":
            latest[part.tool_call_id] = {"name": part.tool_name, "arguments": part.args or {}}
            calls.append(latest[part.tool_call_id])
        elif call := latest.get(part.tool_call_id):
            worked = part.part_kind == "tool-return" and getattr(part, "outcome", "success") == "success"
            call.update(output=part.content, status=None if worked else "error")
    return calls
