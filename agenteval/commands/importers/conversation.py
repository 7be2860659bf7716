"""The types that importers share: a logged conversation, and the tasks and files that are to be written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agenteval.core.jsondata import digest
from agenteval.core.trace.attachments import Attachment

NO_TEXT = "(no text)"  # a task needs a message, also where the user sent only a picture
LoggedFile = Attachment | str  # text is the URL or the id of a file that the log does not hold


@dataclass
class LoggedCall:
    """A logged tool call, with its result if the log has one."""

    tool: str
    args: Any
    id: str = ""
    result: Any = None
    is_answered: bool = False
    is_expected: bool = False  # a test case requires it, also where it gives no result


@dataclass
class LoggedTurn:
    """One user message, and the tool calls and the answer that followed it."""

    message: str
    calls: list[LoggedCall] = field(default_factory=list)
    answer: str = ""
    has_reply: bool = False
    files: list[LoggedFile] = field(default_factory=list)  # those that came with the message

    @property
    def made(self) -> list[LoggedCall]:
        """The calls that a canned tool can replay, and those that a test case requires."""
        return [call for call in self.calls if (call.is_answered or call.is_expected) and isinstance(call.args, dict)]


@dataclass
class LoggedConversation:
    """A logged conversation, in the same form whichever format it was read from."""

    where: str  # its place in the source, for messages
    turns: list[LoggedTurn]
    history: list[dict[str, str]] = field(default_factory=list)  # what was said before the trace began
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)  # by name, any `description` and `parameters`
    name: str = ""  # the digest in its task's id; a reader sets it only to keep the id that a release gave
    left_out: list[str] = field(default_factory=list)  # what its source has and a draft cannot hold

    def prefix_digests(self, *, with_answers: bool) -> list[str]:
        """A digest of the conversation up to each of its steps. The last one covers all of it."""
        digests = []
        latest = digest(self.history)
        for turn in self.turns:
            files = [file if isinstance(file, str) else file.reference["digest"] for file in turn.files]
            steps: list[Any] = [{turn.message: files} if files else turn.message]
            steps += [[call.tool, call.args, call.result] for call in turn.made]
            if with_answers and turn.answer:
                steps.append([turn.answer])
            for step in steps:
                latest = digest([latest, step])
                digests.append(latest)
        return digests


class Skipped(NamedTuple):
    """Something that was not imported. `where` and `reason` read as one sentence, without its full stop."""

    where: str
    reason: str


class Draft(NamedTuple):
    """A task that is ready to be checked and written."""

    task: dict[str, Any]
    header: str  # the comment at the top of its file
    where: str
    files: Mapping[str, bytes] = {}  # those that it names, by their path in the project
    skipped: Sequence[Skipped] = ()  # what it had to leave out


@dataclass
class PendingImport:
    """Everything that an import has gathered: tasks and files to write, and what it skipped."""

    drafts: list[Draft] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # files other than tasks, by their path in the project
