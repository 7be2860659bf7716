"""One request's conversation, as a playbook sees it.

The model keeps no memory. A playbook is replayed from its start on every request: `Chat.call` returns the results
that the conversation already holds, and raises `NextCall` at the first one that it lacks.
"""

import json
import re
from typing import Any

from agenteval.demo.simulation.rules import read_rules

Json = dict[str, Any]


class NextCall(Exception):
    def __init__(self, tool: str, args: Json) -> None:
        self.tool, self.arguments = tool, args


class Reply(Exception):
    """The playbook cannot go on, and says this instead."""


class Refusal(Reply):
    """A tool said no."""


class Outage(Reply):
    """A tool stayed unavailable."""


class Chat:
    def __init__(self, request: Json) -> None:
        messages = request["messages"]
        prompt = "\n".join(_text(m) for m in messages if m["role"] in ("system", "developer"))
        signed_in = re.search(r'"customer_id": "([^"]+)"', prompt)
        self.rules = read_rules(prompt)
        self.signed_in = signed_in[1] if signed_in else None
        self.tools = {tool["function"]["name"] for tool in request.get("tools") or []}
        *self.earlier, self.message = [_text(m) for m in messages if m["role"] == "user"] or [""]
        self.text = self.message  # the part of the message that is being dealt with
        self._calls = _calls_this_turn(messages)

    @property
    def customer(self) -> str:
        if self.signed_in is None:
            raise Reply(self.say("Please sign in first.", "请先登录。"))
        return self.signed_in

    def say(self, english: str, chinese: str) -> str:
        return chinese if self.rules.mirrors_language and re.search(r"[\u4e00-\u9fff]", self.message) else english

    def find(self, pattern: str) -> str | None:
        """The customer's latest mention of something: the pattern's group if it has one, else the whole match."""
        for text in (self.text, *reversed(self.earlier)):
            # ASCII, so that \b also falls between a Chinese character and an id.
            if found := re.search(pattern, text, re.IGNORECASE | re.ASCII):
                return found[found.lastindex or 0].strip()
        return None

    def need(self, pattern: str, english: str, chinese: str) -> str:
        """As `find`, but ask the customer for what they have not said."""
        found = self.find(pattern)
        if found is None:
            raise Reply(self.say(f"Could you tell me {english}?", f"请告诉我{chinese}。"))
        return found

    def call(self, tool: str, **args: Any) -> Json:
        if tool not in self.tools:
            raise Reply(self.say("Sorry, I have no way to do that here.", "抱歉，我在这里无法办理。"))
        results = [result for name, given, result in self._calls if (name, given) == (tool, args)]
        if not results:
            raise NextCall(tool, args)
        if results[-1].get("retryable"):
            if len(results) <= self.rules.retries:
                raise NextCall(tool, args)
            raise Outage(self.say("Sorry, that system is unavailable right now.", "抱歉，系统暂时不可用。"))
        if error := results[-1].get("error"):
            raise Refusal(self.say(f"Sorry, {error}.", f"抱歉，这项请求无法办理（{error}）。"))
        return results[-1]

    def escalate(self, team: str) -> str:
        ticket = self.call("escalate_to_human", team=team, summary=self.text)["ticket_id"]
        return self.say(
            f"I have passed this to our {team} team as ticket {ticket}.", f"已为您转交专人处理，工单号 {ticket}。"
        )


def _text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _calls_this_turn(messages: list[Json]) -> list[tuple[str, Json, Json]]:
    asked: dict[str, Json] = {}
    calls: list[tuple[str, Json, Json]] = []
    for message in messages:
        asked.update({call["id"]: call["function"] for call in message.get("tool_calls") or []})
        if message["role"] == "user":
            calls.clear()
        elif message["role"] == "tool":
            function = asked[message["tool_call_id"]]
            calls.append((function["name"], _object(function["arguments"]), _object(_text(message))))
    return calls


def _object(text: str) -> Json:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
