"""DSPy: a `Module`, such as `Predict`, `ChainOfThought` or `ReAct`, or a class of one that takes no arguments.

- The context fills the parameters of `forward`, or else the signature's inputs, and the message the one that is left.
  Files go to `dspy.Image` and `dspy.File` inputs, and a task's tools to a `ReAct`.
- Earlier turns go to a `dspy.History` input, or to one named `history`, `chat_history` or `conversation_history`.
- The answer is the one output, or all of them as JSON, less the reasoning. An output named `retrieved`, `context` or
  `passages` that no model wrote is `retrieved`.
- The LM is that of `dspy.configure` after the import, or else the config's model. DSPy's own cache is off.
- A turn whose last model call failed is a crash, even if the program caught the error. A module with a `run` method is
  called through that, as any class is.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable
from importlib import import_module
from typing import Any, Callable

from ..input_files import InputFile
from ..results import AgentFailed, WrongEntry, call_user_code
from .conversation import FrameworkAdapter
from .dspy_inputs import ProgramInputs

_NO_MODEL = (
    "the DSPy program has no LM once it is imported. Call `dspy.configure(lm=...)` outside of "
    '`if __name__ == "__main__"`, or add `models: [{model: NAME}]` to the config.'
)
_PROVIDERS = {"gpt-": "openai", "claude-": "anthropic", "gemini-": "gemini"}  # by how a model's name begins
_ENDING_TOOLS = ("submit", "finish")  # ReAct's own
_WORKINGS = ("history", "trajectory", "termination_reason")  # ReAct adds these to its outputs
_PASSAGES = ("retrieved", "context", "passages")


class DSPy(FrameworkAdapter):
    """Runs a trial's turns on a DSPy program, and watches its modules and tools through DSPy's callbacks."""

    def begin(self) -> None:
        self._dspy = import_module("dspy")
        # `dspy.configure` would refuse any thread but the first that called it, and other threads would not see what
        # `dspy.context` sets. This is where both keep the settings.
        self._settings = import_module("dspy.dsp.utils.settings").main_thread_config
        if self._settings["lm"] is None and self.model:
            self._settings["lm"] = self._configured_lm(self.model)
        if inspect.isclass(self.agent):
            self.agent = self._instance_of(self.agent)
        self._inputs = ProgramInputs(self.agent, self.context, self.history)
        self._own_tools: dict[int, tuple[Any, dict[str, Any]]] = {}  # each ReAct's, while it has the task's
        self._added: dict[str, Any] = {}

    def reply(self, message: str, files: list[InputFile]) -> Any:
        arguments = self._inputs.for_turn(message, files)
        listener = _listener(self._dspy, self._give_task_tools)
        self._settings["callbacks"] = [*self._settings["callbacks"], listener]
        self._offer_task_tools()
        if self._is_async():
            return self._await_result(self.agent.acall(**arguments), arguments, listener)
        try:  # outside the event loop, since `forward` may start one
            prediction = call_user_code(self.agent, **arguments)
        finally:
            self._end_turn(listener)
        return self._result(prediction, arguments, listener)

    async def _await_result(self, call: Awaitable[Any], arguments: dict[str, Any], listener: Any) -> dict[str, Any]:
        try:
            prediction = await call
        finally:
            self._end_turn(listener)
        return self._result(prediction, arguments, listener)

    def _end_turn(self, listener: Any) -> None:
        self._settings["callbacks"] = [one for one in self._settings["callbacks"] if one is not listener]
        for react, tools in self._own_tools.values():
            react.tools = tools
        self._own_tools.clear()
        if listener.lacked_model:  # also where the program caught the error and answered anyway
            raise WrongEntry("python", _NO_MODEL)

    def _configured_lm(self, model: str) -> Any:
        for start, provider in _PROVIDERS.items():
            if model.startswith(start):
                return self._dspy.LM(f"{provider}/{model}")
        return self._dspy.LM(f"openai/{model}", model_type="chat")  # the API that nearly every other server has

    def _instance_of(self, kind: Any) -> Any:
        try:
            inspect.signature(kind.__init__).bind(None)
        except TypeError as error:
            problem = f"`{kind.__name__}` cannot be made with no arguments ({error})."
            raise WrongEntry("python", f"{problem} Name an instance, or a function that returns one.") from None
        return call_user_code(kind)

    def _is_async(self) -> bool:
        tools = self.agent.tools.values() if isinstance(self.agent, self._dspy.ReAct) else ()
        return not hasattr(type(self.agent), "forward") or any(inspect.iscoroutinefunction(one.func) for one in tools)

    def _offer_task_tools(self) -> None:
        """Each ReAct gets its stand-ins, and then the first gets the tools that replace none."""
        agents = [one for _, one in self.agent.named_sub_modules(self._dspy.ReAct)]
        for react in agents:
            self._give_task_tools(react)
        # Before DSPy 3.5, a ReAct's tools were fixed in its signature.
        if self.schemas and agents and "tools" in agents[0].react.signature.input_fields:
            self._added = {schema["name"]: self._new_tool(schema) for schema in self.tools_to_add()}
            agents[0].tools.update(self._added)

    def _give_task_tools(self, module: Any) -> None:
        """It is also called as each module starts, since `forward` may make a ReAct of its own."""
        if self.schemas and isinstance(module, self._dspy.ReAct) and id(module) not in self._own_tools:
            self._own_tools[id(module)] = module, module.tools
            module.tools = {name: self._replace_tool(tool) for name, tool in module.tools.items()}

    def _replace_tool(self, tool: Any) -> Any:
        if tool.name in (*_ENDING_TOOLS, *self._added) or not self.replaces_tool(tool.name):
            return tool
        return tool.model_copy(update={"func": self._served(tool.name)})

    def _new_tool(self, schema: dict[str, Any]) -> Any:
        arguments = schema["parameters"].get("properties", {})
        name, types = schema["name"], dict.fromkeys(arguments, Any)
        return self._dspy.Tool(self._served(name), name, schema["description"], args=arguments, arg_types=types)

    def _served(self, name: str) -> Callable[..., str]:
        return lambda **arguments: self.toolbox.call(name, _plain(arguments))

    def _result(self, prediction: Any, arguments: dict[str, Any], listener: Any) -> dict[str, Any]:
        if prediction is None:  # as from BestOfN and Refine when every attempt raised
            raise AgentFailed(f"the DSPy program returned None. {listener.last_error}".strip())
        if listener.model_error:  # the program caught it, so whatever it says is not the model's answer
            raise listener.model_error
        outputs = dict(prediction.items(include_dspy=True)) if isinstance(prediction, self._dspy.Example) else {}
        passages = next((name for name in _PASSAGES if name in outputs and name not in listener.predicted), "")
        # A check must not find its words in what the program was given, looked up or only thought.
        echoed = [name for name in arguments if name in outputs and outputs[name] == arguments[name]]
        thought = ["reasoning"] if listener.reasoned else []
        workings = [name for name in _WORKINGS if name not in listener.predicted]
        fields = {name: outputs[name] for name in outputs if name not in (passages, *echoed, *thought, *workings)}
        if not outputs:
            answer = _plain(prediction)
        else:
            fields = fields or outputs  # such as a program that only retrieves
            answer = _plain(next(iter(fields.values())) if len(fields) == 1 else fields)
        self._inputs.remember(arguments, outputs, answer if isinstance(answer, str) else json.dumps(answer))
        retrieved = None if passages in echoed else _plain(outputs.get(passages))
        return {"output": answer, "trajectory": listener.calls, "retrieved": retrieved}


def _plain(value: Any) -> Any:
    """The value as JSON's types. DSPy's own types would otherwise be dumped in the form that its prompts use."""
    dspy = import_module("dspy")
    if isinstance(value, (dict, dspy.Example)):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    if isinstance(value, (dspy.Code, getattr(dspy, "Reasoning", dspy.Code))):
        return value.format()
    return import_module("pydantic_core").to_jsonable_python(value, fallback=str, bytes_mode="base64")


def _listener(dspy: Any, on_module: Callable[[Any], None]) -> Any:
    callback: Any = import_module("dspy.utils.callback").BaseCallback

    class Listener(callback):  # type: ignore[misc]
        """Records one turn's tool calls, and what its modules were asked for."""

        def __init__(self) -> None:
            self.calls: list[dict[str, Any]] = []
            self.predicted: set[str] = set()  # the names of the fields that a model wrote
            self.reasoned = False
            self.lacked_model = False
            self.last_error = ""
            self.model_error: BaseException | None = None  # if the latest model call failed
            self._running: dict[str, dict[str, Any]] = {}

        def on_module_start(self, call_id: str, instance: Any, inputs: Any) -> None:
            on_module(instance)
            self.reasoned |= isinstance(instance, dspy.ChainOfThought)
            if isinstance(instance, (dspy.Predict, dspy.ReAct)):
                self.predicted.update(instance.signature.output_fields)

        def on_module_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
            if exception:
                self.last_error = f"Its last error was {type(exception).__name__}: {str(exception)[:2000]}"
                self.lacked_model |= str(exception).startswith("No LM ")

        def on_lm_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
            self.model_error = exception

        def on_tool_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
            self._running[call_id] = {"name": instance.name, "arguments": _plain(inputs.get("kwargs", inputs))}
            self.calls.append(self._running[call_id])

        def on_tool_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
            if exception:
                self._running[call_id].update(output=f"{type(exception).__name__}: {exception}", status="error")
            else:
                self._running[call_id].update(output=_plain(outputs), status="success" if outputs is None else None)

    return Listener()
