"""LlamaIndex: an index, a query engine, a retriever, a chat engine, an agent, an `AgentWorkflow` or a `Workflow`.

The first three get each message by itself, and a retriever's answer is the text that it found. Source nodes are
`retrieved`, after any reranking, also where a function of yours returns an engine's response. A chunk's id is its
file's path in the project, or else the id that you gave it, or its `file_name`, `url` or `source`.

For an agent or a workflow, the turns share one `Context`, and the task's context goes to `ctx.store` and to
`initial_state` or the start event. The message goes to that event's one open field or, if it declares none, to
`user_msg`, `message`, `query`, `question` and `input`. An `InputRequiredEvent` is the turn's answer. Only agents take a
task's tools, pictures and PDFs. Their limit on iterations is `max_steps_reached`.
"""

from __future__ import annotations

import copy
from importlib import import_module
from typing import Any

from ..input_files import InputFile
from ..results import AgentFailed, WrongEntry
from .conversation import FrameworkAdapter, refuse_files, with_text_files
from .llama_index_sources import Searches, as_retrieved

_MESSAGE_KEYS = ("user_msg", "message", "query", "question", "input")
_STEP_LIMIT = "Max iterations of"  # how the error starts; it has no class of its own


class LlamaQueryEngine(FrameworkAdapter):
    """Asks a query engine each message by itself, since it has no memory."""

    def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        return read_response(self.agent.query(_as_text(message, files, "a query engine")))


class LlamaIndex(LlamaQueryEngine):
    """Asks an index through its default query engine."""

    def begin(self) -> None:
        self.agent = self.agent.as_query_engine()


class LlamaRetriever(FrameworkAdapter):
    """Runs a retriever, whose answer is the text that it found."""

    def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        found = self.agent.retrieve(_as_text(message, files, "a retriever"))
        return {"output": "\n\n".join(one.get_content() for one in found), "retrieved": as_retrieved(found)}


class LlamaChatEngine(FrameworkAdapter):
    """Runs a trial's turns on a chat engine, which keeps them in its own memory."""

    def begin(self) -> None:
        self._said = [*self.agent.chat_history, *_chat_messages(self.history)] if self.history else []

    def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        text = _as_text(message, files, "a chat engine")
        if not self._said:
            return read_response(self.agent.chat(text))
        # Some engines do not store a history that they are given, so each turn gets it again.
        result = read_response(self.agent.chat(text, chat_history=list(self._said)))
        self._said += _exchange(text, result["output"])
        return result


class LlamaWorkflow(FrameworkAdapter):
    """Runs a trial's turns on a workflow, in one context. A request for input is the turn's answer."""

    def begin(self) -> None:
        self._workflows = import_module("llama_index.core.workflow")
        self._agents = import_module("llama_index.core.agent.workflow")
        self._searches = Searches()
        self._run_context = self._workflows.Context(self.agent)
        self._history = _chat_messages(self.history)
        self._is_first = True
        self._question: Any = None  # the event with which the running workflow asked for input

    async def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        if self._is_first:
            for name, value in self.context.items():
                await self._run_context.store.set(name, value)
        with self._searches.listening():
            if self._question is None:
                self._run = self.agent.run(ctx=self._run_context, **self._start(message, files))
                self._events = self._run.stream_events()
            else:
                self._resume(_as_text(message, files, "a workflow that waits for input"))
            self._is_first = False
            calls = await self._follow_events()
            result = await self._outcome()
        self._history = self._history + _exchange(message, result["output"])
        return {**result, "trajectory": calls, "retrieved": result.get("retrieved") or self._searches.retrieved()}

    def _start(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        """The fields of the start event. One that declares none gets the message under each usual name."""
        text, fields = _as_text(message, files, "a workflow"), self.agent.start_event_class.model_fields
        history = {"chat_history": list(self._history)}
        if not fields:
            return {**dict.fromkeys(_MESSAGE_KEYS, text), **history, **self.context}
        given = {name: value for name, value in {**history, **self.context}.items() if name in fields}
        missing = [name for name, field in fields.items() if field.is_required() and name not in given]
        keys = missing or [name for name in _MESSAGE_KEYS if name in fields and name not in given][:1]
        if len(keys) != 1:
            raise WrongEntry(
                "python",
                f"the workflow takes {', '.join(f'`{name}`' for name in fields)}, and it is not clear which is the "
                "message. Give all but that one in the task's `input.context`, or name a function that runs it.",
            )
        return {**given, keys[0]: text}

    def _resume(self, message: str) -> None:
        """The reply repeats the question's own fields, such as `user_name`, which the waiting step may require."""
        fields = {name: value for name, value in self._question.items() if name != "prefix"}
        self._question = None
        self._run.ctx.send_event(self._workflows.HumanResponseEvent(**{**fields, "response": message}))

    async def _follow_events(self) -> list[dict[str, Any]]:
        """The tool calls until the workflow ends or asks for input."""
        calls: list[dict[str, Any]] = []
        running: dict[str, dict[str, Any]] = {}
        async for event in self._events:
            if isinstance(event, self._workflows.InputRequiredEvent):
                self._question = event
                break
            if isinstance(event, self._agents.ToolCallResult) and event.tool_id in running:
                output = event.tool_output
                running.pop(event.tool_id).update(output=output.content, status="error" if output.is_error else None)
            elif isinstance(event, self._agents.ToolCall):
                running[event.tool_id] = {"name": event.tool_name, "arguments": event.tool_kwargs}
                calls.append(running[event.tool_id])
        # A tool that asked for input is run again from its start, and is reported when it ends.
        return [call for call in calls if "output" in call]

    async def _outcome(self) -> dict[str, Any]:
        if self._question is not None:
            return {"output": self._question.get("prefix") or str(self._question)}
        try:
            result = await self._run
        except Exception as error:
            if not str(error).startswith(_STEP_LIMIT):
                raise
            return {"output": "", "status": "max_steps_reached"}
        if isinstance(result, self._agents.AgentOutput):
            return {"output": self._answer(result)}
        if hasattr(result, "async_response_gen") and hasattr(result, "get_response"):
            result = await result.get_response()
        if hasattr(result, "__aiter__"):
            return {"output": "".join([str(getattr(piece, "delta", piece) or "") async for piece in result])}
        return read_response(result) if is_response(result) else {"output": result}

    def _answer(self, result: Any) -> Any:
        return result.response.content if result.structured_response is None else result.structured_response


class LlamaAgent(LlamaWorkflow):
    """Runs a trial's turns on a copy of a FunctionAgent, a ReActAgent or an AgentWorkflow."""

    def begin(self) -> None:
        self._tools = import_module("llama_index.core.tools")
        if hasattr(self.agent, "root_agent"):
            self.agent = copy.copy(self.agent)
            self.agent.agents = {name: self._with_stand_ins(one) for name, one in self.agent.agents.items()}
            first = self.agent.agents[self.agent.root_agent]
        else:
            first = self.agent = self._with_stand_ins(self.agent)
        first.tools += map(self._new_tool, self.tools_to_add())
        state = self.agent.initial_state  # the model is shown it, so the context adds no key of its own
        self.agent.initial_state = {name: self.context.get(name, value) for name, value in state.items()}
        super().begin()

    def _start(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        llms = import_module("llama_index.core.llms")
        text, media = with_text_files(message, files)
        said = llms.ChatMessage(role="user", blocks=[*map(_block, media), llms.TextBlock(text=text)])
        return {"user_msg": said, **({"chat_history": self._history} if self._is_first else {"memory": self._memory})}

    async def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        result = await super().reply(message, files)
        # A context is written out between runs, and loses its memory on the way.
        self._memory: Any = await self._run_context.store.get("memory", default=None)
        return result

    def _answer(self, result: Any) -> Any:
        last = getattr(self.agent, "agents", {}).get(result.current_agent_name, self.agent)
        is_structured = any(one.output_cls or one.structured_output_fn for one in (self.agent, last))
        if is_structured and result.structured_response is None:  # LlamaIndex only warns of that
            raise AgentFailed("the agent could not make its structured output from the model's reply.")
        return super()._answer(result)

    def _with_stand_ins(self, agent: Any) -> Any:
        copied = copy.copy(agent)
        copied.tools = [
            self._served(tool.metadata) if self.replaces_tool(tool.metadata.name) else tool
            for tool in agent.tools or ()
        ]
        return copied

    def _new_tool(self, schema: dict[str, Any]) -> Any:
        metadata = self._tools.ToolMetadata(name=schema["name"], description=schema["description"])
        metadata.get_parameters_dict = lambda: copy.deepcopy(schema["parameters"])
        return self._served(metadata)

    def _served(self, metadata: Any) -> Any:
        async def call(**arguments: Any) -> str:
            return await self.toolbox.acall(metadata.name, arguments)

        return self._tools.FunctionTool(async_fn=call, metadata=metadata)


def is_response(result: Any) -> bool:
    """Whether this is what a query engine or a chat engine returns."""
    return type(result).__module__.startswith("llama_index.") and hasattr(result, "source_nodes")


def read_response(response: Any) -> dict[str, Any]:
    """An engine's response as an agent's result. A stream is read to its end."""
    if type(response).__name__ == "StreamingAgentChatResponse":
        answer = "".join(response.response_gen)
    elif type(response).__name__.endswith("StreamingResponse"):
        answer = str(response)
    else:
        answer = getattr(response, "response", response)
    return {"output": answer, "retrieved": as_retrieved(getattr(response, "source_nodes", ()))}


def _chat_messages(history: list[dict[str, str]]) -> list[Any]:
    kind = import_module("llama_index.core.llms").ChatMessage
    return [kind(role=one["role"], content=one["content"]) for one in history]


def _exchange(message: str, answer: Any) -> list[Any]:
    return _chat_messages([{"role": "user", "content": message}, {"role": "assistant", "content": str(answer)}])


def _as_text(message: str, files: list[InputFile], agent: str) -> str:
    text, media = with_text_files(message, files)
    refuse_files(media, agent)
    return text


def _block(file: InputFile) -> Any:
    llms = import_module("llama_index.core.llms")
    if file.kind == "image":
        return llms.ImageBlock(image=file.read(), image_mimetype=file.media_type)
    return llms.DocumentBlock(data=file.read(), document_mimetype=file.media_type, title=file.name)
