"""What was seen during a trial, besides its trace and its score.

Whoever sees a thing records it on the trial as an `Observation`. The layers in between pass it on unread, and the
guards turn it into findings. worker/observations.py has the kinds that are recorded inside the agent's processes.
"""

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum, auto
from functools import lru_cache
from typing import NamedTuple

from agenteval.core.findings import FindingKind


class Seen(StrEnum):
    """The kinds of observation. Each comment names the subject and then, if there is one, the detail."""

    # Files. A path starts at the project's folder, unless the file lies outside it.
    FILE_READ = auto()  # a file that the agent imported or read
    IGNORED_FILE_READ = auto()  # one that the fingerprint leaves out; its content's id
    OUTSIDE_FILE_READ = auto()  # one that git does not have; its size and time
    OTHER_VERSION_READ = auto()  # one of another version, such as the working tree's
    SUPPORT_FILE_READ = auto()  # a file of the project that a tool, a hook or a scorer read
    CHECKOUT_WRITTEN = auto()  # a write reached the checkout from a copy of it, so trials must run one at a time
    FILE_NAMED = auto()  # a word that could be a file's name, in a tool call of a trial that has a workspace
    HOME_FILE_MISSED = auto()  # a path that was looked for in the trial's home, and that only the user's home has
    TASK_FILE_USED = auto()  # the agent opened one of its task's `files`, or was sent one
    FILE_ATTACHED = auto()  # in a task that has `files`, a model was sent some picture, PDF or other attachment

    # Environment variables.
    VARIABLE_READ = auto()  # its name; a salted digest of its value
    ALL_VARIABLES_READ = auto()  # any of them may have been read; the detail is a salted digest of them

    # Code.
    FUNCTION_CALLED = auto()  # a Python file; the function's qualified name
    CALLS_WATCHED = auto()  # a Python file whose functions report their calls
    CALLS_UNWATCHED = auto()  # one that also ran without that, as a script does under `multiprocessing`
    PROGRAM_UNWATCHED = auto()  # a program ran that is neither Python nor Node, and so reports nothing

    # Packages.
    MODULE_SOUGHT = auto()  # a Python module that was imported, or tried
    MODULE_MISSING = auto()  # one that the project's own code could not import
    PYTHON_PACKAGE_FOLDER = auto()  # a site-packages folder on the path
    NODE_RAN = auto()
    NODE_PACKAGE_SOUGHT = auto()  # a package that was asked for, found or not
    NODE_PACKAGE_READ = auto()  # the folder of one that was read

    # Model calls.
    MODEL_ANSWERED = auto()  # the model
    MODEL_VERSION = auto()  # the name that the provider gave the model in its reply
    REQUEST_REJECTED = auto()  # the model; the provider's words for the first request that it rejected
    KEY_REFUSED = auto()  # the provider refused the key of one of the agent's calls
    STREAM_CUT_SHORT = auto()  # the agent hung up on a stream that was held back to test its timeouts
    PHRASE_SENT = auto()  # a phrase of a changed prompt that is in the trace
    TOKENS_COUNTED = auto()
    TEXT_EMBEDDED = auto()  # the agent asked for an embedding, which is no conversation with a model
    CALL_NOT_TRACED = auto()  # the path of a request that was passed on to the provider unread
    ENDPOINT_UNREAD = auto()  # the path of an unread request that may have had a model call tools, such as a batch
    PART_UNREAD = auto()  # in words, a part of a reply that may be a tool call, and is not in the trace as one
    FORMAT_UNREAD = auto()  # the API format of a call that was cached, but whose tool calls and tokens are unknown
    OVERRIDES_SKIPPED = auto()  # the model of a call that the `models` entry should have changed, and could not
    SUPPORT_CALLED_MODEL = auto()  # a tool, a hook or a scorer made a model call, which is in no trace

    # External HTTP requests.
    HOST_CALLED = auto()  # the host; who answered, as in the trace
    HTTP_UNMATCHED = auto()  # the method and URL of a request that no entry of the task's `http` fitted
    CALLED_BETWEEN_TRIALS = auto()  # an origin that was called while no trial was running
    CLIENT_UNHOOKED = auto()  # an HTTP client, with its version, that the request hook could not patch

    # Tools and state.
    TOOL_OFFERED = auto()  # a tool that the model was told of
    TOOL_CALLED = auto()  # a tool; the call's status
    CALLS_REPORTED = auto()  # the agent gave its own list of tool calls, if only an empty one
    TASK_TOOL_GIVEN = auto()  # one of the task's tools; "added", "stand-in" or "not-offered", as in the trace
    TASK_TOOL_USED = auto()
    TOOL_CRASHED = auto()
    SUPPORT_RAISED = auto()  # the name of an exception, or of one of its bases, that code in tasks/_support/ raised
    STATE_RETURNED = auto()
    REPLY_TAKEN_WHOLE = auto()  # the path in an agent's JSON at which its answer seems to be

    # The trial itself.
    RETRIED = auto()  # the error with which its first attempt crashed or timed out
    RAN_AWAY = auto()  # it was stopped for using far more model calls or tokens than its task ever did
    PROCESS_DIED = auto()  # so it may not have reported all that it read and called
    START_RAISED = auto()  # the name of an exception, or of one of its bases, that kept the agent from starting
    CONTAMINATED = auto()  # another trial may have changed its files, so it runs again
    OWN_ERROR = auto()  # an exception in agenteval's own code, in one of the agent's processes
    FINDING = auto()  # a finding's code; its message


class Observation(NamedTuple):
    """One thing that was seen. Its texts are not redacted."""

    kind: Seen
    subject: str = ""
    detail: str = ""


class Observations:
    """The observations of one trial, or of several together.

    A process observes hundreds of things while it starts, and they belong to every trial that it takes. So
    observations are kept in groups, and trials share a group and do not copy it.
    """

    __slots__ = ("_own", "_shared")

    def __init__(self, groups: Iterable[frozenset[Observation]] = ()) -> None:
        self._shared = set(groups)
        self._own: set[Observation] = set()

    @classmethod
    def of_all(cls, several: Iterable["Observations"]) -> "Observations":
        groups = {group for one in several for group in one.groups}
        return cls([frozenset().union(*groups)])

    def add(self, kind: Seen, subject: str = "", detail: str = "") -> None:
        self._own.add(Observation(kind, subject, detail))

    def add_finding(self, kind: FindingKind, message: str) -> None:
        """Reports a finding about this trial. The command redacts the message, and names the task."""
        self.add(Seen.FINDING, kind.code, message)

    def include(self, *groups: frozenset[Observation]) -> None:
        self._shared.update(groups)

    @property
    def groups(self) -> list[frozenset[Observation]]:
        return [group for group in (*self._shared, frozenset(self._own)) if group]

    def __contains__(self, observation: Observation) -> bool:
        return observation in self._own or any(observation in group for group in self._shared)

    def _matching(self, kinds: tuple[Seen, ...]) -> list[Observation]:
        found = [one for one in self._own if one.kind in kinds]
        for group in self._shared:
            by_kind = _by_kind(group)
            for kind in kinds:
                found += by_kind.get(kind, ())
        return found

    def of_kind(self, *kinds: Seen) -> list[Observation]:
        return sorted(set(self._matching(kinds)))

    def subjects(self, *kinds: Seen) -> set[str]:
        return {one.subject for one in self._matching(kinds)}

    def has(self, *kinds: Seen) -> bool:
        for group in self._shared:
            if not _by_kind(group).keys().isdisjoint(kinds):
                return True
        return any(one.kind in kinds for one in self._own)


@lru_cache(maxsize=1024)
def _by_kind(group: frozenset[Observation]) -> dict[Seen, list[Observation]]:
    """An index, which spares each of thousands of trials a pass over the same large group."""
    index = defaultdict(list)
    for one in group:
        index[one.kind].append(one)
    return index


def with_home_advice(message: str, seen: Observations) -> str:
    """A failure's message, with the line of config that passes through the files that the trial looked for in vain."""
    missed = seen.subjects(Seen.HOME_FILE_MISSED)
    innermost = sorted(path for path in missed if not any(other.startswith(f"{path}/") for other in missed))
    if not innermost or "`home: [" in message:
        return message
    return (
        f"{message.removesuffix('.')}. Each trial has its own home folder, and this one looked there for a file that "
        f"only yours has. If it needs that, add `home: [{', '.join(innermost[:5])}]` under `agent` in the config."
    )
