"""What the routes of any web framework share: the entry for a route, from the fields that it reads and returns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agenteval.agents.http.paths import likely_path
from agenteval.commands.candidates.code import MESSAGE_NAME

_SESSION = re.compile(r"(?i)(session|thread|conversation|chat)(_?id)?|id")
_CHATTY = re.compile(r"chat|ask|agent|answer|message|query|invoke|complet|assistant")


@dataclass(frozen=True)
class Route:
    path: str
    reads: Mapping[str, bool] = field(default_factory=dict)  # each field of the body, and whether it is required
    returns: Any = None  # the shape of its JSON, with any text for each value
    messages: str = "messages"  # the variable that holds a conversation as it wants one

    @property
    def score(self) -> float:
        return (5.25 if self._input else 4) + (0.5 if _CHATTY.search(self.path) else 0)

    @property
    def _input(self) -> str | None:
        names = sorted(self.reads, key=lambda name: not self.reads[name])
        known = (name for name in names if name == "messages" or MESSAGE_NAME.fullmatch(name))
        return next(known, None)

    def entry(self, serve: str | list[str]) -> dict[str, Any]:
        path = re.sub(r"\{[^}]*\}|<[^>]*>|\[[^]]*\]|:\w+", "{{ trial_id }}", self.path)
        entry: dict[str, Any] = {"url": f"http://127.0.0.1:${{PORT}}{path}", "serve": serve}
        values = {name: value for name in self.reads if (value := self._value(name))}
        # Without `request`, a server gets these under the same names.
        if self._input and any(name != value or name == "messages" for name, value in values.items()):
            entry["request"] = {name: f"{{{{ {value} }}}}" for name, value in values.items()}
        if isinstance(self.returns, dict) and "output" not in self.returns:
            entry |= {"answer": answer} if (answer := likely_path(self.returns, streamed=False)) else {}
        return entry

    def _value(self, name: str) -> str | None:
        if name == self._input:
            return self.messages if name == "messages" else "message"
        if re.fullmatch(r"(?i)(chat_?|conversation_?)?history|messages", name):
            return "history"
        if _SESSION.fullmatch(name):
            gives_it_out = not self.reads[name] and isinstance(self.returns, dict) and name in self.returns
            return f"previous.{name} | optional" if gives_it_out else "trial_id"
        if not self.reads[name]:
            return None
        if re.fullmatch(r"(?i)user_?id", name):
            return "context.user_id | default(trial_id)"
        return name if name in ("context", "trial_id", "tools", "tools_url") else f"context.{name}"

    @property
    def advice(self) -> str:
        if not self._input:
            return "Write the body that it expects under `request`."
        unknown = [name for name in self.reads if self._value(name) == f"context.{name}"]
        return f"Give each task {', '.join(unknown)} under input.context, or fix it in `request`." if unknown else ""
