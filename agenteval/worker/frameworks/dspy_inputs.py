"""What a DSPy program takes, and which of its inputs gets the message, the history and each file."""

from __future__ import annotations

import inspect
import re
from importlib import import_module
from typing import Any, NamedTuple

from ..input_files import InputFile
from ..results import WrongEntry
from .conversation import build, refuse_files, with_text_files

_HISTORY_NAMES = ("history", "chat_history", "conversation_history")
_MESSAGE_NAMES = ("message", "question", "query", "input", "user_input", "user_message")
_MEDIA_TYPES = {"Image": "image", "File": "pdf"}  # DSPy's type for each kind of file


class _Input(NamedTuple):
    """One input of a program. Its annotation may be text, as under `from __future__ import annotations`."""

    annotation: Any
    required: bool

    def mentions(self, type_name: str) -> bool:
        types = re.sub(r"Literal\[.*?\]", "", str(self.annotation))  # a choice may be called "History" or "File"
        return bool(re.search(rf"\b{type_name}\b", types))

    @property
    def is_list(self) -> bool:
        return self.mentions("([Ll]ist|Sequence)")

    @property
    def file_kind(self) -> str | None:
        return next((kind for name, kind in _MEDIA_TYPES.items() if self.mentions(name)), None)


class ProgramInputs:
    """Builds the arguments of each turn's call, and keeps the conversation in the form that the program takes."""

    def __init__(self, program: Any, context: dict[str, Any], history: list[dict[str, str]]) -> None:
        self._dspy = import_module("dspy")
        self._signatures = _signatures_in(program)
        reacts = [one for _, one in program.named_sub_modules(self._dspy.ReAct)]
        self._answer_name = list(reacts[0].signature.output_fields)[-1] if reacts else "answer"
        self._inputs = self._declared_by(program)
        self._given = {name: self._typed(name, value) for name, value in context.items() if name in self._inputs}
        left = {name: one for name, one in self._inputs.items() if name not in context}
        self._history_name = next((name for name, one in left.items() if _is_history(name, one)), None)
        self._file_inputs = {name: one for name, one in left.items() if one.file_kind}
        self._message_name = self._choose(
            [name for name in left if name not in (self._history_name, *self._file_inputs)]
        )
        if history and not self._history_name:
            problem = "the task has a `history`, and the DSPy program has no input for one."
            raise WrongEntry("python", f"{problem} Add a `dspy.History` input, or name a function that calls it.")
        self._said = list(history)
        self._events: list[dict[str, Any]] = []  # DSPy keeps a message and its answer in one entry
        for at, one in enumerate(history):
            event = self._event(one["role"], one["content"])
            if at and (history[at - 1]["role"], one["role"]) == ("user", "assistant"):
                self._events[-1].update(event)
            else:
                self._events.append(event)

    def for_turn(self, message: str, files: list[InputFile]) -> dict[str, Any]:
        message, media = with_text_files(message, files)
        for name, one in self._file_inputs.items():
            fitting = [file for file in media if file.kind == one.file_kind][: None if one.is_list else 1]
            media = [file for file in media if file not in fitting]
            if fitting:  # it stays for later turns, which may ask more about it
                values = list(map(self._as_value, fitting))
                self._given[name] = values if one.is_list else values[0]
            elif one.required and name not in self._given:
                raise WrongEntry("python", f"the DSPy program needs a file for `{name}`. List one in `input.files`.")
        refuse_files(media, "a DSPy program with no free `dspy.Image` or `dspy.File` input")
        arguments = dict(self._given)
        if self._message_name:
            arguments[self._message_name] = message
        else:
            refuse_files([file for file in files if file.kind == "text"], "a DSPy program with no input for text")
        if self._history_name:
            arguments[self._history_name] = self._history(self._inputs[self._history_name])
        return arguments

    def remember(self, arguments: dict[str, Any], outputs: dict[str, Any], answer: str) -> None:
        """Adds a finished turn to the history."""
        message = arguments.get(self._message_name or "", "")
        self._said += [{"role": "user", "content": message}, {"role": "assistant", "content": answer}]
        if isinstance(outputs.get("history"), self._dspy.History):  # as from ReAct, with its tool calls
            self._events = list(outputs["history"].messages)
        elif signature := self._chat_signature():
            asked = {name: value for name, value in arguments.items() if name != self._history_name}
            made = {name: value for name, value in outputs.items() if name in signature.output_fields}
            self._events.append({**asked, **self._event("user", message), **(made or self._event("assistant", answer))})

    def _declared_by(self, module: Any) -> dict[str, _Input]:
        """The parameters of `forward` or, where it takes only `**kwargs`, the inputs of what it wraps."""
        forward = getattr(type(module), "forward", None) or getattr(type(module), "aforward", None)
        if forward is None:
            raise WrongEntry("python", f"`{type(module).__name__}` has no `forward`. Name a DSPy program that has one.")
        named = {}
        for one in list(inspect.signature(forward).parameters.values())[1:]:
            if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL):
                annotation = self._field_type(one.name) if one.annotation is one.empty else one.annotation
                named[one.name] = _Input(annotation, one.default is one.empty)
        if named:
            return named
        if fields := getattr(getattr(module, "signature", None), "input_fields", None):
            named = {name: _field_input(field) for name, field in fields.items()}
            if isinstance(module, self._dspy.ReAct) and "history" in module.react.signature.input_fields:
                named["history"] = _Input(self._dspy.History, False)
            return named
        inner = [one for _, one in module.named_sub_modules() if one is not module]
        return self._declared_by(inner[0]) if inner else {}

    def _field_type(self, name: str) -> Any:
        """A parameter with no annotation is taken to be the signature's field of that name."""
        having = [one for one in self._signatures if name in one.input_fields]
        if having:
            return having[0].input_fields[name].annotation
        return self._dspy.History if name in _HISTORY_NAMES and self._chat_signature() else None

    def _typed(self, name: str, value: Any) -> Any:
        kind = self._inputs[name].annotation
        return build(kind, value) if isinstance(value, dict) and hasattr(kind, "model_validate") else value

    def _choose(self, left: list[str]) -> str | None:
        """The input for the message. None where the program takes only files."""
        required = [name for name in left if self._inputs[name].required]
        usual = [name for name in left if name in _MESSAGE_NAMES]
        candidates = required or usual or left
        if len(candidates) == 1:
            return candidates[0]
        if not candidates and self._file_inputs:
            return None
        if candidates:
            names = ", ".join(f"`{name}`" for name in candidates)
            problem = f"the DSPy program takes {names}. Give all but the message's in the task's `input.context`"
        else:
            problem = "the DSPy program has no input left for the message. Leave one out of the task's `input.context`"
        raise WrongEntry("python", f"{problem}, or name a function that calls the program.")

    def _as_value(self, file: InputFile) -> Any:
        if file.kind == "image":
            return self._dspy.Image(url=file.data_url())
        return self._dspy.File(file_data=file.data_url(), filename=file.name)

    def _history(self, wanted: _Input) -> Any:
        if wanted.mentions("History"):
            return self._dspy.History(messages=list(self._events))
        if wanted.is_list:
            return list(self._said)
        return "\n".join(f"{one['role']}: {one['content']}" for one in self._said)

    def _chat_signature(self) -> Any:
        """The signature that reads the history. DSPy sends only the keys of an entry that are its fields."""
        for signature in self._signatures:
            if any(_field_input(field).mentions("History") for field in signature.input_fields.values()):
                return signature
        return None

    def _event(self, role: str, text: str) -> dict[str, Any]:
        signature = self._chat_signature()
        if signature is None:
            return {(self._message_name or "message") if role == "user" else self._answer_name: text}
        if role != "user":
            is_react = "tool_calls" in signature.output_fields and hasattr(self._dspy, "ToolCallResults")
            return {"tool_calls": self._submitted(text)} if is_react else {list(signature.output_fields)[-1]: text}
        texts = [name for name, field in signature.input_fields.items() if _field_input(field).mentions("str")]
        preferred = [name for name in (self._message_name or "", *_MESSAGE_NAMES) if name in texts]
        return dict.fromkeys([*preferred, *texts][:1], text)

    def _submitted(self, answer: str) -> Any:
        """An answer as ReAct keeps one: a call of its `submit` tool, with the call's result."""
        outputs = {self._answer_name: answer}
        call = {"id": f"earlier_{len(self._events)}", "name": "submit", "args": outputs}
        calls = self._dspy.ToolCalls(tool_calls=[call])
        results = self._dspy.ToolCallResults.from_tool_calls_and_values(calls, [outputs], [False])
        return calls.model_copy(update={"tool_call_results": results})


def _signatures_in(program: Any) -> list[Any]:
    """Those of all its predictors. `named_predictors` would leave out the parts that were optimized."""
    return [one.signature for _, one in program.named_sub_modules(import_module("dspy").Predict)]


def _field_input(field: Any) -> _Input:
    may_be_none = re.search(r"\b(None|Optional)\b", str(field.annotation))
    return _Input(field.annotation, field.is_required() and not may_be_none)


def _is_history(name: str, one: _Input) -> bool:
    return one.mentions("History") or name in _HISTORY_NAMES
