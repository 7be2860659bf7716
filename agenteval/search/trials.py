"""How a search asks for trials. It does no I/O, so a benchmark can stand in for real agents."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

V = TypeVar("V", bound=Hashable)


@dataclass(frozen=True, slots=True)
class SearchDraw(Generic[V]):
    """One run of the task on one version.

    Positions count up from 0 and depend only on the search's arguments and earlier outcomes. Derive the trial
    key from the position: every trial is then a new sample, and a repeated search replays from the cache.
    """

    version: V
    position: int


@dataclass(frozen=True, slots=True)
class Scored:
    score: float
    passed: bool


@dataclass(frozen=True, slots=True)
class DoesNotStart:
    """This version cannot run at all, and never will. A crash during the task is `Scored(0, False)`."""


@dataclass(frozen=True, slots=True)
class NotEvaluated:
    """An outage or a spent budget. The search stops and passes the reason on."""

    reason: str


Outcome = Scored | DoesNotStart | NotEvaluated

# Runs one batch, concurrently if it likes, and returns the outcomes in the same order.
RunTrials = Callable[[Sequence[SearchDraw[V]]], Sequence[Outcome]]


class Count(NamedTuple):
    high: int  # trials that met the search's criterion: normally, those that passed
    trials: int


@dataclass(frozen=True, kw_only=True)
class Progress:
    stage: Literal["commits", "hunks", "lines"]
    trials: int
    probability: float  # of the leading answer, which may be that nothing changed
    proving: bool = False


OnProgress = Callable[[Progress], None]
