"""What every reader of logs and traces gives, and what is gathered for writing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agenteval.jsondata import digest


@dataclass
class Call:
    tool: str
    args: Any
    id: str = ""
    result: Any = None
    is_answered: bool = False


@dataclass
class Turn:
    message: str
    calls: list[Call] = field(default_factory=list)
    answer: str = ""
    has_reply: bool = False

    @property
    def made(self) -> list[Call]:
        """The calls that a canned tool can replay."""
        return [call for call in self.calls if call.is_answered and isinstance(call.args, dict)]


@dataclass
class Conversation:
    where: str
    turns: list[Turn]
    history: list[dict[str, str]] = field(default_factory=list)  # what was said before the trace began
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)  # by name, any `description` and `parameters`
    name: str = ""  # a digest for its task's id, where an earlier release gave it one

    def steps(self, *, with_answers: bool) -> Iterator[str]:
        """A digest of each beginning of it, the whole last."""
        chain = digest(self.history)
        for turn in self.turns:
            calls = ([call.tool, call.args, call.result] for call in turn.made)
            for step in (turn.message, *calls, *([[turn.answer]] if with_answers and turn.answer else [])):
                yield (chain := digest([chain, step]))


class Skipped(NamedTuple):
    """The two read as one sentence, without its full stop."""

    where: str
    reason: str


class Draft(NamedTuple):
    task: dict[str, Any]
    header: str  # the comment at the top of its file
    where: str


@dataclass
class Harvest:
    drafts: list[Draft] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # others to write, by their path in the project
