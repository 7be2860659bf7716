"""What `run` returns when it is given several models."""

from typing import Annotated, Literal

from pydantic import Field

from agenteval.core.results.reports import DiffResult, RunResult, Summary, VerdictResult
from agenteval.core.results.summary import summarize


class ModelsResult(VerdictResult):
    """One run of the same version for each model."""

    kind: Literal["models"] = "models"
    runs: Annotated[list[RunResult], Field(min_length=1)]

    def common_summaries(self) -> list[Summary]:
        """Each model's summary over the tasks that all have a score for, so that an outage favours no model."""
        unscored = {task.id for run in self.runs for task in run.tasks if task.score is None}
        return [summarize([task for task in run.tasks if task.id not in unscored]) for run in self.runs]


ScoredResult = RunResult | DiffResult | ModelsResult  # the results that score tasks
