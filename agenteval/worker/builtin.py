"""The built-in agent: a tool-calling loop. Unlike the rest of this package, it runs in agenteval's own interpreter."""

from __future__ import annotations

import json
from typing import Any

from .isolation import Layout
from .results import read_result
from .toolbox import Toolbox


class BuiltinAgent:
    def __init__(self, spec: dict[str, Any], layout: Layout) -> None:
        from openai import OpenAI  # not at the top: the project's interpreter loads this module too

        with open(spec["prompt"] or spec["messages"], "rb") as file:  # a template too, so that it is seen to be used
            content = file.read()
        self._prompt = content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
        self._client = OpenAI(max_retries=0, timeout=None)
        self._model, self._max_steps = spec["model"], spec["max_steps"]
        self._messages: list[Any] = []

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        message, context, tools = turn["message"], turn["context"], Toolbox(turn["tools_url"], turn["tools"])
        if "mistake" in turn:
            raise ValueError(turn["mistake"])
        if not turn["history"]:
            self._messages = [{"role": "system", "content": self._prompt}]
            if context:  # not in the system prompt, which a `models` entry may replace
                message = f"Context: {json.dumps(context, ensure_ascii=False)}\n\n{message}"
        self._messages = turn.get("opening") or [*self._messages, {"role": "user", "content": message}]
        offer: dict[str, Any] = {"tools": tools.schemas} if tools.schemas else {}
        steps = 0
        while True:
            completion = self._client.chat.completions.create(model=self._model, messages=self._messages, **offer)
            reply = completion.choices[0].message
            text = reply.content or reply.refusal or ""
            calls = [_tidy(call, steps + number) for number, call in enumerate(reply.tool_calls or [])]
            steps += len(calls)
            if not calls or steps > self._max_steps:
                self._messages.append({"role": "assistant", "content": text})
                return read_result({"output": text, "status": "max_steps_reached" if calls else "completed"})
            self._messages.append({"role": "assistant", "content": reply.content, "tool_calls": calls})
            for call in calls:  # in the model's order, so that the state is the same on a replay
                function = call["function"]
                result = tools.call(function["name"], function["arguments"])
                self._messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
                try:
                    json.loads(function["arguments"])
                except ValueError:
                    function["arguments"] = "{}"  # some servers refuse a history that holds broken JSON


def _tidy(call: Any, number: int) -> dict[str, Any]:
    """Some servers leave out the id, or send the arguments as an object or as nothing."""
    arguments = call.function.arguments or "{}"
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": call.function.name or "unnamed", "arguments": arguments}
    return {"id": call.id or f"call_{number}", "type": "function", "function": function}
