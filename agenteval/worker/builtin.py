"""The built-in agent: a tool-calling loop. Unlike the rest of this package, it runs in agenteval's own interpreter."""

from __future__ import annotations

import json
import os
from typing import Any

from . import messages_api, responses_api, workspace
from .content_parts import for_chat, needs_messages_api, with_files
from .input_files import files_of
from .isolation import CheckoutLayout
from .mcp_client import McpServer
from .results import AgentFailed, read_result
from .toolbox import Toolbox

ApiObject = dict[str, Any]
# DeepSeek, OpenRouter and Gemini want their reasoning back. Others refuse any field that they do not know.
_REASONING_FIELDS = ("reasoning_content", "reasoning_details", "extra_content")


class BuiltinAgent:
    """Asks the model and runs the tools that it calls, until it answers or reaches `max_steps`."""

    def __init__(self, spec: dict[str, Any], layout: CheckoutLayout) -> None:
        from openai import OpenAI  # not at the top: the project's interpreter loads this module too

        path = spec["prompt"] or spec["messages"] or spec["promptfoo"]
        with open(path, "rb") as file:  # a template too, so that it is seen to be used
            content = file.read()
        self._prompt = content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
        key = os.environ.get("OPENAI_API_KEY") or "agenteval-no-key"  # the gateway drops this, or puts in the right one
        self._client = OpenAI(api_key=key, max_retries=0, timeout=None)
        self._model, self._max_steps = spec["model"], spec["max_steps"]
        self._answering_model = spec["answering_model"]
        self._chat_refused = False
        self._pdf_form = spec["pdf_form"]
        self._mcp, self._layout = spec["mcp"], layout
        self._items: list[Any] = []
        self._trial = None

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        if "mistake" in turn:
            raise ValueError(turn["mistake"])
        if turn["trial_id"] != self._trial:
            for path in turn.get("made_from", ()):  # the runner read these from git, where no read is seen
                open(os.path.join(self._layout.project, path), "rb").close()
            self._begin(turn)
        else:
            self._items.append(self._with_files({"role": "user", "content": turn["message"]}, turn))
        tools = self._tools
        needs_responses = responses_api.is_needed(self._answering_model, with_tools=bool(tools.schemas))
        client_class = _ResponsesClient if needs_responses or self._chat_refused else _ChatCompletionsClient
        if needs_messages_api(self._items, self._pdf_form):
            client_class = _MessagesClient
        api = client_class(self._client, self._model, tools.schemas)
        steps = 0
        while True:
            try:
                text, calls, new_items = api.ask(for_chat(self._items, self._pdf_form), steps)
            except Exception as error:
                if type(api) is not _ChatCompletionsClient or not responses_api.is_asked_for(error):
                    raise
                self._chat_refused = True
                api = _ResponsesClient(self._client, self._model, tools.schemas)
                continue
            steps += len(calls)
            if steps > self._max_steps:
                self._items.append({"role": "assistant", "content": text})
                return read_result({"output": text, "status": "max_steps_reached"})
            self._items += new_items
            if not calls:
                return read_result({"output": text, "status": "completed"})
            # In the model's order, so that the state is the same on a replay.
            self._items += [api.run(call, tools) for call in calls]

    def _begin(self, turn: dict[str, Any]) -> None:
        self._trial, message = turn["trial_id"], turn["message"]
        workspace.enter(turn.get("workspace"))
        servers = [McpServer(command, self._layout) for command in self._mcp]
        self._tools = _Tools(turn["tools_url"], turn["tools"], servers)
        if turn["context"]:  # not in the system prompt, which a `models` entry may replace
            message = f"Context: {json.dumps(turn['context'], ensure_ascii=False)}\n\n{message}"
        usual = [{"role": "system", "content": self._prompt}, {"role": "user", "content": message}]
        opening = list(turn.get("opening") or usual)
        if turn.get("files"):  # they go with the user's last message, which a template need not have
            if not any(one["role"] == "user" for one in opening):
                opening.append({"role": "user", "content": []})
            at = max(index for index, one in enumerate(opening) if one["role"] == "user")
            opening[at] = self._with_files(opening[at], turn)
        *before, last = opening
        guides = [{"role": "system", "content": server.instructions} for server in servers if server.instructions]
        self._items = [*before[:1], *guides, *before[1:], *turn["history"], last]

    def _with_files(self, message: ApiObject, turn: dict[str, Any]) -> ApiObject:
        return {**message, "content": with_files(message["content"], files_of(turn))}


class _Tools(Toolbox):
    """The tools of the task and of the MCP servers. A task's tool replaces a server's tool of the same name."""

    def __init__(self, url: str, schemas: list[ApiObject], servers: list[McpServer]) -> None:
        of_task = {schema["function"]["name"]: schema for schema in schemas}
        offered: dict[str, ApiObject] = {}
        self._servers: dict[str, McpServer] = {}
        for server in servers:
            for schema in server.tools:
                name = schema["function"]["name"]
                if name in offered:
                    raise AgentFailed(f"two MCP servers have a tool named `{name}`. Rename one.")
                offered[name] = schema
                if name not in of_task:
                    self._servers[name] = server
        super().__init__(url, list({**of_task, **offered}.values()))

    def call(self, name: str, arguments: Any = None) -> str:
        return self._servers[name].call(name, arguments) if name in self._servers else super().call(name, arguments)


class _ChatCompletionsClient:
    """Talks to the model through OpenAI's Chat Completions API."""

    def __init__(self, client: Any, model: str, schemas: list[ApiObject]) -> None:
        self._client, self._model, self._schemas = client, model, schemas

    def ask(self, items: list[ApiObject], steps: int) -> tuple[str, list[ApiObject], list[ApiObject]]:
        """The reply's text, its tool calls, and what it adds to the conversation."""
        offer = {"tools": self._schemas} if self._schemas else {}
        reply = self._client.chat.completions.create(model=self._model, messages=items, **offer).choices[0].message
        text = reply.content or reply.refusal or ""
        calls = [_normalized_call(call, steps + number) for number, call in enumerate(reply.tool_calls or [])]
        new_items = {"content": reply.content, "tool_calls": calls} if calls else {"content": text}
        return text, calls, [{"role": "assistant", **new_items, **_reasoning_state(reply)}]

    def run(self, call: ApiObject, tools: Toolbox) -> ApiObject:
        function = call["function"]
        result = tools.call(function["name"], function["arguments"])
        try:
            json.loads(function["arguments"])
        except ValueError:
            function["arguments"] = "{}"  # some servers refuse a history that holds broken JSON
        return {"role": "tool", "tool_call_id": call["id"], "content": result}


class _ResponsesClient(_ChatCompletionsClient):
    """Talks to the model through OpenAI's Responses API."""

    def ask(self, items: list[ApiObject], steps: int) -> tuple[str, list[ApiObject], list[ApiObject]]:
        reply = responses_api.post(self._client, self._model, items, self._schemas)
        new_items = [item.to_dict() for item in reply.output]
        text = responses_api.answer_in(new_items)
        return text, [item for item in new_items if item["type"] == "function_call"], new_items

    def run(self, call: ApiObject, tools: Toolbox) -> ApiObject:
        result = tools.call(call["name"], call["arguments"] or "{}")
        return {"type": "function_call_output", "call_id": call["call_id"], "output": result}


class _MessagesClient(_ChatCompletionsClient):
    """Talks to the model through Anthropic's Messages API."""

    def ask(self, items: list[ApiObject], steps: int) -> tuple[str, list[ApiObject], list[ApiObject]]:
        message = messages_api.message_of(messages_api.post(self._client, self._model, items, self._schemas))
        return message["content"], message["tool_calls"], [message]


def _reasoning_state(part: Any) -> ApiObject:
    fields = {name: getattr(part, name, None) for name in _REASONING_FIELDS}
    return {name: value for name, value in fields.items() if value is not None}


def _normalized_call(call: Any, number: int) -> ApiObject:
    """Some servers leave out the id, or send the arguments as an object or as nothing."""
    arguments = call.function.arguments or "{}"
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    function = {"name": call.function.name or "unnamed", "arguments": arguments}
    return {"id": call.id or f"call_{number}", "type": "function", "function": function, **_reasoning_state(call)}
