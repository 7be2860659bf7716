"""Makes the `agent` config for a web route, in any framework, from the fields that the route reads and returns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agenteval.commands.candidates.code import MESSAGE_NAME
from agenteval.runner.agents.paths import likely_paths

_SESSION = re.compile(r"(?i)(session|thread|conversation|chat)(_?id)?|id")
_CHAT_PATH = re.compile(r"chat|ask|agent|answer|message|query|invoke|complet|assistant")


@dataclass(frozen=True)
class PostRoute:
    """A POST route that may serve an agent."""

    path: str
    reads: Mapping[str, bool] = field(default_factory=dict)  # each field of the body, and whether it is required
    returns: Any = None  # the shape of its JSON, with any text for each value
    messages: str = "messages"  # the template variable that has the conversation in the route's format

    @property
    def score(self) -> float:
        return (5.25 if self._message_field else 4) + (0.5 if _CHAT_PATH.search(self.path) else 0)

    @property
    def _message_field(self) -> str | None:
        """The field of the body that takes the user's message, preferring a required one."""
        names = sorted(self.reads, key=lambda name: not self.reads[name])
        known = (name for name in names if name == "messages" or MESSAGE_NAME.fullmatch(name))
        return next(known, None)

    def entry(self, serve: str | list[str]) -> dict[str, Any]:
        """The keys under `agent` that start the server with `serve` and call this route."""
        path = re.sub(r"\{[^}]*\}|<[^>]*>|\[[^]]*\]|:\w+", "{{ trial_id }}", self.path)
        entry: dict[str, Any] = {"url": f"http://127.0.0.1:${{PORT}}{path}", "serve": serve}
        templates = {name: self._template_for(name) for name in self.reads}
        values = {name: template for name, template in templates.items() if template}
        # `request` is needed only if the route's fields differ from those that agenteval sends by default.
        if self._message_field and any(name != value or name == "messages" for name, value in values.items()):
            entry["request"] = {name: f"{{{{ {value} }}}}" for name, value in values.items()}
        if self._answers:
            entry["answer"] = self._answers[0]
        return entry

    @property
    def _answers(self) -> list[str]:
        """The paths in the reply that are equally likely to be the answer. Empty if it needs no `answer`."""
        if isinstance(self.returns, dict) and "output" not in self.returns:
            return likely_paths(self.returns, streamed=False)
        return []

    @property
    def answer_advice(self) -> str:
        if len(self._answers) < 2:
            return ""
        chosen, *others = (f"`{path}`" for path in self._answers)
        return f"Tasks will check only {chosen} of its reply. To check {' or '.join(others)} instead, change `answer`."

    def _template_for(self, name: str) -> str | None:
        """The template expression that fills this field of the body. None if the field can be left out."""
        if name == self._message_field:
            return self.messages if name == "messages" else "message"
        if re.fullmatch(r"(?i)(chat_?|conversation_?)?history|messages", name):
            return "history"
        if _SESSION.fullmatch(name):
            server_assigns_it = not self.reads[name] and isinstance(self.returns, dict) and name in self.returns
            return f"previous.{name} | optional" if server_assigns_it else "trial_id"
        if not self.reads[name]:
            return None
        if re.fullmatch(r"(?i)user_?id", name):
            return "context.user_id | default(trial_id)"
        return name if name in ("context", "trial_id", "tools", "tools_url") else f"context.{name}"

    @property
    def advice(self) -> str:
        if not self._message_field:
            return "Write the body that it expects under `request`."
        unknown = [name for name in self.reads if self._template_for(name) == f"context.{name}"]
        return (
            f"Give each task {', '.join(unknown)} under input.context, or set its value in `request`."
            if unknown
            else ""
        )
