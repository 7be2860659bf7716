"""LangGraph and LangChain: a compiled graph, or any runnable.

- The message goes to `messages`, and to one of `message`, `input`, `question`, `query`, `user_input` and
  `user_message`, or else to the only input that the context does not fill. Pictures and PDFs need `messages`.
- The context fills inputs of the same name, `configurable`, and a graph's runtime `context`.
- A graph's turns are one thread, with checkpoints and any missing store in memory. A runnable gets earlier turns as
  `messages`, `chat_history` or `history`, or keeps its own session.
- The answer is the first of: `structured_response`; the last message, unless it is the user's; `output`, `answer`,
  `final_answer`, `response`, `result`, `generation` or `text`; all that is not an input.
- What a retriever finds is `retrieved`, by its `source` or else its `id`. The recursion limit is a crash.
- An `interrupt` is the turn's answer, and the next message resumes it. With `HumanInTheLoopMiddleware`, a message that
  begins with "yes", "ok", "sure", "approve", "confirm" or "go ahead" approves the calls. Any other rejects them, or is
  the tool's result where only `respond` is allowed. A call counts in the turn that settles it.
- Tools are bound when a graph is built. So a task with `tools` is `incomplete`, unless the agent's own tools POST their
  arguments to `$AGENTEVAL_TOOLS_URL/NAME`.
"""

from __future__ import annotations

import functools
from collections.abc import Collection
from importlib import import_module
from typing import Any

from ..input_files import InputFile
from ..results import WrongEntry, field_of
from .approvals import answer_interrupt
from .conversation import FrameworkAdapter, build, refuse_files, with_text_files
from .sources import retrieved_document

_MESSAGE_KEYS = ("message", "input", "question", "query", "user_input", "user_message")
_HISTORY_KEYS = ("messages", "chat_history", "history")
_ANSWER_KEYS = ("output", "answer", "final_answer", "response", "result", "generation", "text")
_TAKES_TEXT = "an agent whose input is text, and not `messages`,"


class LangChain(FrameworkAdapter):
    """Runs a trial's turns on a LangChain runnable."""

    def begin(self) -> None:
        self._messages = import_module("langchain_core.messages")
        self._history: list[Any] = self._messages.convert_to_messages(self.history)
        if self._history and hasattr(self.agent, "get_session_history"):
            self.agent.get_session_history(self.trial_id).add_messages(self._history)

    async def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        message, media = with_text_files(message, files)
        listener, given = _listener_class()(), self._input(message, media)
        result = await self.agent.ainvoke(given, self._config(listener))
        answer = self._answer(result, given if isinstance(given, dict) else ())
        self._history += [self._said(message, media), self._messages.AIMessage(str(answer))]
        return {"output": answer, "trajectory": listener.calls, "retrieved": listener.retrieved}

    def _config(self, listener: Any) -> dict[str, Any]:
        ids = {"thread_id": self.trial_id, "session_id": self.trial_id}
        return {"callbacks": [listener], "configurable": {**self.context, **ids}}

    def _said(self, message: str, media: list[InputFile]) -> Any:
        content = [*map(_content_block, media), {"type": "text", "text": message}] if media else message
        return self._messages.HumanMessage(content)

    def _input(self, message: str, media: list[InputFile]) -> Any:
        fields = dict(self.agent.get_input_schema().model_fields)
        history = [] if hasattr(self.agent, "get_session_history") else self._history  # that one keeps its own
        conversation = [*history, self._said(message, media)]
        takes = str(getattr(fields.pop("root", None), "annotation", ""))
        if not fields:
            if "Message" in takes:
                return conversation
            refuse_files(media, _TAKES_TEXT)
            is_dict = "dict" in takes.lower()
            return {**self.context, "input": message, "chat_history": history} if is_dict else message
        required = [name for name, field in fields.items() if field.is_required()]
        key = self._message_key(fields, required)
        if key or fields["messages"].annotation is str:
            refuse_files(media, _TAKES_TEXT)
        given = dict(self.context)
        for name in fields.keys() & _HISTORY_KEYS - self.context.keys():
            as_text = fields[name].annotation is str
            past = history if key else conversation
            given[name] = self._messages.get_buffer_string(past) if as_text else past
        if key:
            given[key] = message
        if missing := [name for name in required if name not in given]:
            raise WrongEntry(
                "python", f"the runnable also takes {_names(missing)}. Give that in the task's `input.context`."
            )
        return given

    def _message_key(self, fields: Collection[str], required: Collection[str]) -> str | None:
        """None where the message is only the last of `messages`."""
        open_keys = [name for name in required if name not in self.context and name not in _HISTORY_KEYS]
        key = next((name for name in _MESSAGE_KEYS if name in fields and name not in self.context), None)
        if key or "messages" in fields:
            return key
        if len(open_keys) == 1:
            return open_keys[0]
        raise WrongEntry(
            "python",
            f"the agent takes {_names(fields)}, and it is not clear which is the message. Give all but that one in "
            "the task's `input.context`, or name a function that calls the agent.",
        )

    def _answer(self, result: Any, inputs: Collection[str]) -> Any:
        if isinstance(result, self._messages.BaseMessage):
            return _text(result)
        if isinstance(result, list) and result and isinstance(result[-1], self._messages.BaseMessage):
            result = {"messages": result}
        if not isinstance(result, dict):
            return result
        if result.get("structured_response") is not None:
            return result["structured_response"]
        for last in self._messages.convert_to_messages(result.get("messages", [])[-1:]):
            if last.type != "human":
                return _text(last)
        # A chain returns its inputs too, and a check must not find its words in those.
        made = {name: value for name, value in result.items() if name not in inputs and name != "messages"}
        key = next((name for name in _ANSWER_KEYS if made.get(name) is not None), None)
        if inputs and (key or len(made) == 1) and self._returns_state(result, inputs):
            return self._answer(made[key or next(iter(made))], ())
        return made or ""

    def _returns_state(self, result: dict[str, Any], inputs: Collection[str]) -> bool:
        """Whether the dict is the chain's state. If not, it is itself the answer, as from a JSON parser."""
        return any(name in result for name in inputs) or (len(result) == 1 and next(iter(result)) in _ANSWER_KEYS)


class LangGraph(LangChain):
    """Runs a trial's turns on a compiled LangGraph graph.

    As on LangGraph's server, a trial is a thread. Its checkpoints are in memory, whatever the graph's own saver.
    """

    def begin(self) -> None:
        super().begin()
        saver = import_module("langgraph.checkpoint.memory").InMemorySaver(serde=_ByReference())
        store = self.agent.store or import_module("langgraph.store.memory").InMemoryStore()
        self._graph = self.agent.copy({"checkpointer": saver, "store": store})
        kind = self.agent.context_schema
        self._runtime = build(kind, self.context) if kind else self.context or None
        self._state: Any = {}

    async def reply(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        message, media = with_text_files(message, files)
        listener, given = _listener_class()(), self._input(message, media)
        config, start = self._config(listener), given
        if asked := field_of(self._state, "__interrupt__"):
            refuse_files(media, "a graph that waits at an interrupt")
            value, listener.calls = answer_interrupt(asked[0], message)
            start = import_module("langgraph.types").Command(resume={asked[0].id: value})
        try:
            self._state = await self._graph.ainvoke(start, config, context=self._runtime)
        except NotImplementedError as error:
            if "sync" not in str(error):
                raise
            # A middleware or a tool has no async form. The graph goes on from its last checkpoint.
            self._state = self._graph.invoke(None, config, context=self._runtime)
        if questions := field_of(self._state, "__interrupt__"):
            answer = questions[0].value
        else:
            answer = self._answer(self._state, given if isinstance(given, dict) else ())
        return {"output": answer, "trajectory": listener.calls, "retrieved": listener.retrieved}

    def _input(self, message: str, media: list[InputFile]) -> Any:
        builder = getattr(self.agent, "builder", None)
        if builder is None:  # an @entrypoint
            return super()._input(message, media)
        channels = builder.schemas[builder.input_schema]
        said = [*(() if self._state else self._history), self._said(message, media)]
        if "__root__" in channels:
            return said
        key = self._message_key(channels, [name for name in channels if name not in _ANSWER_KEYS])
        given = {} if self._state else {name: self.context[name] for name in channels if name in self.context}
        if "messages" in channels:
            has_reducer = type(channels["messages"]).__name__ != "LastValue"
            given["messages"] = said if has_reducer else [*self._state.get("messages", ()), *said]
        else:
            refuse_files(media, _TAKES_TEXT)
        return {**given, key: message} if key else given

    def _returns_state(self, result: dict[str, Any], inputs: Collection[str]) -> bool:
        return True


class _ByReference:
    """A checkpoint's serializer that keeps each value as it is, since a state may hold what cannot be written out."""

    def __init__(self) -> None:
        self._values: list[Any] = []

    def dumps_typed(self, value: Any) -> tuple[str, bytes]:
        self._values.append(_copy_containers(value))
        return "reference", b"%d" % (len(self._values) - 1)

    def loads_typed(self, stored: tuple[str, bytes]) -> Any:
        return _copy_containers(self._values[int(stored[1])])


def _copy_containers(value: Any) -> Any:
    if type(value) is dict:
        return {key: _copy_containers(item) for key, item in value.items()}
    return list(map(_copy_containers, value)) if type(value) is list else value


def _content_block(file: InputFile) -> dict[str, Any]:
    """LangChain's standard block, which each chat model turns into its provider's form."""
    data = {"base64": file.base64(), "mime_type": file.media_type}
    if file.kind == "image":
        return {"type": "image", **data}
    return {"type": "file", **data, "extras": {"filename": file.name}}


def _text(message: Any) -> str:
    """A message's text, without its reasoning and other content blocks."""
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return "".join(
        one if isinstance(one, str) else one["text"] for one in blocks if field_of(one, "type", "text") == "text"
    )


def _names(names: Collection[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


@functools.lru_cache(maxsize=None)
def _listener_class() -> Any:
    handler: Any = import_module("langchain_core.callbacks").BaseCallbackHandler

    class Listener(handler):  # type: ignore[misc]
        """Records every tool and retriever that runs, also where no model asked for it."""

        run_inline = True

        def __init__(self) -> None:
            self.calls: list[dict[str, Any]] = []
            self.retrieved: list[Any] | None = None
            self._searches: set[Any] = set()
            self._running: dict[Any, dict[str, Any]] = {}

        def on_tool_start(self, serialized: Any, text: str, *, run_id: Any, inputs: Any = None, **_: Any) -> None:
            arguments = {"input": text} if inputs is None else inputs
            self._running[run_id] = {"name": serialized["name"], "arguments": arguments}
            self.calls.append(self._running[run_id])

        def on_tool_end(self, output: Any, *, run_id: Any, **_: Any) -> None:
            is_message = getattr(output, "type", None) == "tool"
            failed = is_message and output.status == "error"
            self._running[run_id].update(
                output=output.content if is_message else output, status="error" if failed else None
            )

        def on_tool_error(self, error: BaseException, *, run_id: Any, **_: Any) -> None:
            if any(kind.__name__ == "GraphInterrupt" for kind in type(error).__mro__):
                self._running[run_id].update(status="unanswered")  # it starts again when the graph resumes
            else:
                self._running[run_id].update(output=f"{type(error).__name__}: {error}", status="error")

        def on_retriever_start(self, *_: Any, run_id: Any, **__: Any) -> None:
            self._searches.add(run_id)

        def on_retriever_end(self, documents: Any, *, parent_run_id: Any = None, **_: Any) -> None:
            if parent_run_id in self._searches:  # the retriever around this one reranks or drops what it found
                return
            found = [retrieved_document(one.page_content, (one.metadata.get("source"), one.id)) for one in documents]
            self.retrieved = [*(self.retrieved or ()), *found]

    return Listener
