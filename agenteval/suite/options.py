"""The flags that override the config for one command, and the trial settings that result."""

from dataclasses import dataclass, field
from enum import Enum, auto

from agenteval.core.errors import AgentevalError
from agenteval.suite.config.file import CacheConfig, Config, Run
from agenteval.suite.config.gate import Gate
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.selection import Selection


class CacheMode(Enum):
    """How a command uses the cache."""

    REUSE = auto()
    FRESH = auto()  # nothing from earlier commands is reused
    OFFLINE = auto()  # only the cache is used


@dataclass(frozen=True)
class TrialSettings:
    """The settings that trials run under: the config, with the command's flags applied."""

    run: Run
    cache: CacheConfig
    cache_mode: CacheMode
    scheduler: str | None
    max_seconds: float | None = None

    def least_trials(self, entry: Entry) -> int:
        return max(self.run.trials, entry.task.trials)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of every command that runs trials. A command's plan takes them apart."""

    selection: Selection = field(default_factory=Selection)
    model: str | None = None
    trials: int | None = None
    concurrency: int | None = None
    no_cache: bool = False
    offline: bool = False
    max_calls: int | None = None
    max_cost: float | None = None
    max_seconds: float | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.no_cache and self.offline:
            raise AgentevalError("--offline uses only the cache, and --no-cache forbids it. Choose one.")
        for name, least in (("trials", 1), ("concurrency", 1), ("max_calls", 0), ("max_cost", 0), ("max_seconds", 0)):
            if (value := getattr(self, name)) is not None and not value >= least:
                raise AgentevalError(f"--{name.replace('_', '-')} must be at least {least}.")

    def trial_settings(self, config: Config) -> TrialSettings:
        given = {name: getattr(self, name) for name in ("trials", "concurrency", "max_calls", "max_cost")}
        run = config.run.model_copy(update={name: value for name, value in given.items() if value is not None})
        mode = CacheMode.REUSE
        if self.no_cache or self.offline:
            mode = CacheMode.FRESH if self.no_cache else CacheMode.OFFLINE
        return TrialSettings(run, config.cache, mode, self.scheduler, self.max_seconds)


def with_thresholds(gate: Gate, threshold: float | None, min_pass_rate: float | None) -> Gate:
    given = {"threshold": threshold, "min_pass_rate": min_pass_rate}
    for name, value in given.items():
        if value is not None and not 0 <= value <= 1:
            raise AgentevalError(f"--{name.replace('_', '-')} must be from 0 to 1.")
    return gate.model_copy(update={name: value for name, value in given.items() if value is not None})
