"""What is kept out of a command's traces and results: keys, and what the user's rules name."""

from collections.abc import Callable, Sequence
from functools import partial

from agenteval.config import RedactionRule
from agenteval.library.loading import Entry
from agenteval.trace.records import Trace
from agenteval.trace.redaction import Redactor, user_data
from agenteval.trace.secrets import Secrets


class Redaction:
    def __init__(self, rules: Sequence[RedactionRule], salt: bytes) -> None:
        self.secrets = Secrets()
        self._rules = rules
        self._salt = salt
        self._general = Redactor(rules, salt)

    def redacts(self, entry: Entry) -> bool:
        return bool(self._rules or entry.task.redact)

    def redactor(self, entry: Entry, trace: Trace | None = None) -> Redactor:
        if not self.redacts(entry):
            return self._general
        task = entry.task
        context = [task.input.context, task.state, task.expected, trace and user_data(trace.steps)]
        context += [call.args for _, checks in task.evaluations() for call in checks.trajectory.calls]
        return Redactor([*self._rules, *task.redact], self._salt, context)

    def text(self, text: str, redactor: Redactor | None = None) -> str:
        return (self._general if redactor is None else redactor).text(self.secrets.hide(text))

    def hider(self, entry: Entry, trace: Trace) -> Callable[[str], str]:
        """For text about this task, which may quote values from this trace."""
        return partial(self.text, redactor=self.redactor(entry, trace))
