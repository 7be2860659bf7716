"""The record of one trial, from what was asked for to what came of it."""

from dataclasses import dataclass, field

from agenteval.core.behaviour import Features
from agenteval.core.jsondata import digest
from agenteval.core.observations import Observations, Seen
from agenteval.core.results.reports import FAILED, FINISHED, TrialOutcome, TrialResult
from agenteval.core.trace.records import Trace
from agenteval.gateway.requests import ModelRequest
from agenteval.runner.subject import Subject
from agenteval.suite.library.loading import Entry
from agenteval.suite.redaction import Hide
from agenteval.versions.store.runs import trace_of

_SAMPLE_LENGTH = 10


@dataclass(frozen=True)
class TrialRequest:
    """Asks for one trial of one task on one subject. Equal requests get the same trial, from the cache."""

    subject: Subject
    entry: Entry
    key: str  # "0", "1", … are shared by every command; any other key is a new sample, for the judge too


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Trial:
    """A trial that has been run and graded.

    Its `result` is redacted. Its observations and model requests are not, so any text from them goes through `hide`.
    """

    request: TrialRequest
    result: TrialResult
    outcome: TrialOutcome  # how the agent's run ended. The result's outcome is also an error where grading failed.
    observations: Observations = field(default_factory=Observations)
    model_requests: list[ModelRequest] = field(default_factory=list)
    hide: Hide = str
    unreviewed: TrialResult | None = None  # the result without people's scores, where it has any
    features: Features | None = None  # its behaviour, redacted, if it finished and the runner was asked to read that
    calls_digest: str = ""  # the same for two trials that got the same model replies; empty with no call
    reusable: bool = False  # whether the cache keeps it
    at: float = 0  # when its oldest model call was made

    @property
    def entry(self) -> Entry:
        return self.request.entry

    @property
    def key(self) -> str:
        return self.request.key

    @property
    def sample(self) -> str:
        """A short digest that a trial shares with its cached and replayed copies, and with no other of its task."""
        return digest(f"{self.calls_digest} {self.key} {self.at}")[:_SAMPLE_LENGTH]

    @property
    def trace(self) -> Trace:
        """Redacted. It is read from the run's folder each time, since thousands of traces would not fit in memory."""
        project = self.request.subject.version.revision.tree.repo.project
        return trace_of(project, self.result)

    @property
    def finished(self) -> bool:
        return self.outcome in FINISHED

    @property
    def failed(self) -> bool:
        """Whether the agent crashed or timed out."""
        return self.outcome in FAILED

    @property
    def cut_short(self) -> bool:
        """Whether its worker may have ended before it could report what it had read and called."""
        return self.outcome in ("timeout", "error") or self.observations.has(Seen.PROCESS_DIED, Seen.RAN_AWAY)

    def task_tools(self, how: str) -> list[str]:
        """The task's tools that reached the agent in this way, as `Seen.TASK_TOOL_GIVEN` names the ways."""
        return [one.subject for one in self.observations.of_kind(Seen.TASK_TOOL_GIVEN) if one.detail == how]
