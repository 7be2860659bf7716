"""What one command may change about the config."""

from collections.abc import Callable
from dataclasses import dataclass, field

from agenteval.config import Run
from agenteval.errors import AgentevalError
from agenteval.library.selection import Selection


@dataclass(frozen=True, kw_only=True)
class Options:
    selection: Selection = field(default_factory=Selection)
    trials: int | None = None
    concurrency: int | None = None
    model: str | None = None
    no_cache: bool = False
    offline: bool = False
    max_calls: int | None = None
    max_cost: float | None = None
    scheduler: str | None = None
    progress: Callable[[int, int], None] | None = None  # trials done, and trials asked for so far

    def __post_init__(self) -> None:
        if self.no_cache and self.offline:
            raise AgentevalError("--offline uses only the cache, and --no-cache forbids it. Choose one.")
        for name, least in (("trials", 1), ("concurrency", 1), ("max_calls", 0), ("max_cost", 0)):
            if (value := getattr(self, name)) is not None and not value >= least:
                raise AgentevalError(f"--{name.replace('_', '-')} must be at least {least}.")

    def applied_to(self, run: Run) -> Run:
        given = {name: getattr(self, name) for name in ("trials", "concurrency", "max_calls", "max_cost")}
        return run.model_copy(update={name: value for name, value in given.items() if value is not None})
