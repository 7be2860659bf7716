"""A trial that is asked for, and one that is scored."""

from dataclasses import dataclass

from agenteval.engine.subject import Subject
from agenteval.gate import Sample
from agenteval.library.loading import Entry
from agenteval.results.reports import TrialResult


@dataclass(frozen=True)
class Job:
    subject: Subject
    entry: Entry
    key: str  # "0", "1", … are shared by every command; any other key is a new sample, for the judge too


@dataclass(frozen=True)
class Trial:
    result: TrialResult
    unreviewed: TrialResult | None = None  # without people's scores, where it has any
    drawn_by: str = ""
    steps: str = ""
    tool_crashed: bool = False
    reusable: bool = False  # the cache keeps it
    at: float = 0  # when its oldest model call was made

    @property
    def sample(self) -> Sample:
        return Sample(self.result.score, self.result.passed, self.drawn_by, self.steps)
