"""Google ADK: an agent, a workflow or an `App`. Name the `App` to have its plugins run.

A trial is one session, in memory, whose state is the context. It takes pictures and PDFs. The answer is the last final
response, the output of a workflow's last node, or all the answers of a closing `ParallelAgent`. A task's tool stands in
for that of any sub-agent too, and tool callbacks still run. A blocked reply is a crash, and so is waiting for an
approval, a login or input. The limit on model calls is `max_steps_reached`.
"""

from __future__ import annotations

import asyncio
import copy
import re
from importlib import import_module
from typing import Any

from ..input_files import InputFile
from ..results import AgentFailed, WrongEntry
from .conversation import FrameworkAdapter, with_text_files

_USER = "user"
_ASKS_A_PERSON = {
    "adk_request_confirmation": "a tool call's approval",
    "adk_request_credential": "a login",
    "adk_request_input": "a person's input",
}


class GoogleADK(FrameworkAdapter):
    """Runs a trial's turns in one session of an ADK runner that keeps everything in memory."""

    def begin(self) -> None:
        self._types = import_module("google.genai.types")
        app, app_class = self.agent, import_module("google.adk.apps").App
        if not isinstance(app, app_class):
            app = app_class(name="app", root_agent=app)
        watched = app.model_copy(update={"plugins": [self._plugin(), *app.plugins]})
        # Early releases of ADK have a default for `app_name`, and refuse it beside an app.
        self._runner = import_module("google.adk.runners").InMemoryRunner(app=watched, app_name=None)
        self._session: Any = None
        self._first_agent: str | None = None  # the first to call a model, which gets the added tools
        self._calls: list[dict[str, Any]] = []

    async def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        if self._session is None:
            await self._open_session()
        self._calls = []
        message, media = with_text_files(message, files)
        parts = [self._types.Part.from_bytes(data=file.read(), mime_type=file.media_type) for file in media]
        said = self._types.Content(role="user", parts=[*parts, self._types.Part(text=message)])
        run = self._runner.run_async(user_id=_USER, session_id=self._session.id, new_message=said)
        try:
            events = [event async for event in run]
        except import_module("google.adk.agents.invocation_context").LlmCallsLimitExceededError:
            return {"output": "", "status": "max_steps_reached", "trajectory": self._calls}
        except KeyError as error:
            missing = re.search("Context variable not found: (`.+?`)", str(error))
            if not missing:
                raise
            cause = f"an instruction needs {missing[1]}, which is not in the session's state."
            advice = "Give it in the task's `input.context`, or as an earlier agent's `output_key`."
            raise WrongEntry("python", f"{cause} {advice}") from None
        return {"output": _answer(events), "trajectory": self._calls}

    async def _open_session(self) -> None:
        sessions, root = self._runner.session_service, self._runner.agent
        self._session = await sessions.create_session(
            app_name=self._runner.app_name, user_id=_USER, session_id=self.trial_id, state=self.context
        )
        event = import_module("google.adk.events").Event
        for one in self.history:
            author, role = ("user", "user") if one["role"] == "user" else (root.name, "model")
            content = self._types.Content(role=role, parts=[self._types.Part(text=one["content"])])
            await sessions.append_event(self._session, event(invocation_id="history", author=author, content=content))
        if self.schemas:
            await self._find_tools(root, sees_plugins=True)

    async def _find_tools(self, node: Any, sees_plugins: bool) -> None:
        """Notes which of the task's tools some agent has already, so that they are not added to the first one too."""
        tools = await node.canonical_tools() if hasattr(node, "canonical_tools") else []
        if hasattr(node, "tool"):  # a workflow's node that is a tool
            tools = [node.tool]
        for tool in tools:
            if self.replaces_tool(tool.name) and not sees_plugins:
                cause = f"the task cannot stand in for `{tool.name}`, whose AgentTool has include_plugins=False."
                raise WrongEntry("python", f"{cause} Remove that, or name a function that runs the agent.")
            if hasattr(tool, "include_plugins") and tool.name not in self.schemas:
                await self._find_tools(tool.agent, sees_plugins and tool.include_plugins)
        graph = getattr(node, "graph", None)
        for child in [*getattr(node, "sub_agents", ()), *getattr(graph, "nodes", ())]:
            await self._find_tools(child, sees_plugins)

    def _plugin(self) -> Any:
        """A plugin sees every agent's requests and tool calls, however deep the agent lies."""
        conversation = self
        base: Any = import_module("google.adk.plugins.base_plugin").BasePlugin
        running: dict[Any, dict[str, Any]] = {}

        class TaskTools(base):  # type: ignore[misc]
            """Offers the task's tools, and records the calls of all tools."""

            async def before_model_callback(self, *, callback_context: Any, llm_request: Any) -> None:
                conversation._offer_tools(callback_context.agent_name, llm_request)

            async def before_tool_callback(self, *, tool: Any, tool_args: Any, tool_context: Any) -> Any:
                call = {"name": tool.name, "arguments": copy.deepcopy(tool_args)}
                running[tool_context.function_call_id] = call
                conversation._calls.append(call)
                if conversation.replaces_tool(tool.name) and "run_async" not in vars(tool):  # no model asked for it
                    result = await conversation._served(tool).run_async(args=tool_args)
                    return {} if result is None else result  # None would let the real tool run
                return None

            async def after_tool_callback(self, *, tool_context: Any, result: Any, **_: Any) -> None:
                running[tool_context.function_call_id]["output"] = copy.copy(result)

            async def on_tool_error_callback(self, *, tool_context: Any, error: Exception, **_: Any) -> None:
                call = running.get(tool_context.function_call_id, {})
                call.update(output=f"{type(error).__name__}: {error}", status="error")

        return TaskTools(name="agenteval")

    def _offer_tools(self, agent_name: str, request: Any) -> None:
        """Changes the tools of one request, so that the agent's own callbacks still guard each call."""
        for name, tool in request.tools_dict.items():
            if self.replaces_tool(name):
                request.tools_dict[name] = self._served(tool)
        self._first_agent = self._first_agent or agent_name
        if agent_name == self._first_agent:
            request.append_tools([self._new_tool(schema) for schema in self.tools_to_add()])

    def _served(self, tool: Any) -> Any:
        async def run_async(*, args: dict[str, Any], **_: Any) -> Any:
            return await asyncio.to_thread(self.toolbox.result, tool.name, args)

        copied = copy.copy(tool)
        copied.run_async = run_async
        return copied

    def _new_tool(self, schema: dict[str, Any]) -> Any:
        about = {"name": schema["name"], "description": schema["description"]}
        tool = import_module("google.adk.tools.base_tool").BaseTool(**about)
        declaration = self._types.FunctionDeclaration(**about, parameters_json_schema=schema["parameters"])
        tool._get_declaration = lambda: declaration
        return self._served(tool)


def _answer(events: list[Any]) -> Any:
    """The last final response. Where agents end side by side, it is all of theirs, in the order of their names."""
    answers: dict[str, Any] = {}  # by branch, which is empty unless agents run side by side
    branch, failure = "", None
    for event in events:
        for call in event.get_function_calls():
            if waits_for := _ASKS_A_PERSON.get(call.name):
                raise AgentFailed(f"the agent waits for {waits_for}. Name a function that runs it and answers.")
        said = _said(event)
        if said is not None:
            branch, failure = event.branch or "", None
            answers[branch] = said
        elif event.error_code:  # ADK reports a blocked or malformed reply as an event, and raises nothing
            failure = f"`{event.author}` gave no answer: {event.error_message or event.error_code}"
    if failure:
        raise AgentFailed(failure)
    parent = branch.rpartition(".")[0]
    beside = sorted(name for name in answers if parent and name.rpartition(".")[0] == parent)
    return "\n\n".join(str(answers[name]) for name in beside) if len(beside) > 1 else answers.get(branch, "")


def _said(event: Any) -> Any:
    """What the event gives the user as an answer, or None."""
    if not event.is_final_response():
        return None
    parts = (event.content and event.content.parts) or ()
    text = "".join(part.text for part in parts if part.text and not part.thought)
    if text:
        return text
    if event.actions.skip_summarization and not event.actions.escalate:  # `exit_loop` escalates
        for one in event.get_function_responses():
            return one.response["result"] if list(one.response or ()) == ["result"] else one.response
    return getattr(event, "output", None)  # from a workflow's function
