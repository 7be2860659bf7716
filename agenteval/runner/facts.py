"""What one subject's trials have shown so far, frozen for the guards to read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from agenteval.core.observations import Observations, Seen
from agenteval.core.wording import shorten
from agenteval.runner.agents.kind import AgentKind
from agenteval.runner.agents.registry import kind_of
from agenteval.runner.environments.host import OwnPackages
from agenteval.runner.repeats import Repeat
from agenteval.runner.runner import Runner
from agenteval.runner.subject import Subject
from agenteval.runner.trial import Trial
from agenteval.suite.config.models import Model
from agenteval.versions.version import Version

# A provider may put anything in that field, and baselines keep it.
_LONGEST_VERSION = 120
_MOST_VERSIONS = 20


@dataclass(frozen=True, kw_only=True)
class SubjectFacts:
    """One subject's trials, and the little that is known of it besides them."""

    version: Version
    model: Model
    trials: list[Trial]
    seen: Observations  # those of all its trials together
    start_failure: str | None  # redacted
    interpreter: str | None  # the Python that it ran on, if a missing module kept it from starting
    own_packages: OwnPackages | None  # if it has a `setup`, and that worked
    unsent_writes: list[str] = field(default_factory=list)  # the unlisted hosts that the agent tried to write to
    repeats: Mapping[Trial, Repeat] = field(default_factory=dict)

    @property
    def ref(self) -> str:
        return self.version.revision.ref

    @property
    def kind(self) -> AgentKind:
        return kind_of(self.version.config.agent)

    @cached_property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.finished]

    @cached_property
    def models(self) -> set[str]:
        """The names of the models that answered."""
        return self.seen.subjects(Seen.MODEL_ANSWERED)

    @cached_property
    def model_versions(self) -> list[str]:
        """The names that providers gave those models in their replies, redacted. They often carry a date."""
        versions = {
            shorten(trial.hide(version), _LONGEST_VERSION)
            for trial in self.trials
            for version in trial.observations.subjects(Seen.MODEL_VERSION)
        }
        return sorted(versions)[:_MOST_VERSIONS]

    @cached_property
    def used_files(self) -> set[str]:
        """The files of the project that the agent imported or read, as far as its reads can be watched."""
        return self.seen.subjects(Seen.FILE_READ)

    @property
    def never_finished(self) -> bool:
        return not self.finished and any(trial.failed for trial in self.trials)

    @cached_property
    def silent(self) -> bool:
        """Whether the agent answered, and no conversation with a model was seen."""
        return bool(self.finished) and not self.seen.has(Seen.MODEL_ANSWERED, Seen.REQUEST_REJECTED)

    def trials_with(self, kind: Seen) -> list[Trial]:
        return [trial for trial in self.trials if trial.observations.has(kind)] if self.seen.has(kind) else []


def facts_of(runner: Runner, subject: Subject) -> SubjectFacts:
    host, trials, failure = subject.host, runner.trials[subject], subject.agent.start_failure
    seen = Observations.of_all(trial.observations for trial in trials)
    lacks_module = "ModuleNotFoundError" in seen.subjects(Seen.START_RAISED)
    was_set_up = host.agent.setup and not host.preparation.met_outage
    return SubjectFacts(
        version=subject.version,
        model=subject.route.model,
        trials=sorted(trials, key=lambda trial: (trial.entry.id, trial.key)),
        seen=seen,
        unsent_writes=sorted(subject.route.unsent_writes),
        start_failure=failure and runner.resources.redaction.text(failure),
        interpreter=host.interpreter if lacks_module and not host.agent.setup else None,
        own_packages=host.own_packages if was_set_up and trials and not failure else None,
    )
