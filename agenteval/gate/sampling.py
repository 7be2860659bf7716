"""How the gate asks for scored trials. It does no I/O, so a benchmark can stand in for real agents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

Side = Literal["base", "head"]


@dataclass(frozen=True, slots=True)
class Draw:
    """One trial. Asking for the same one again gives the same sample, not a new one.

    The unnamed series is shared with `run`, baselines and other diffs, so its base side may be days old.
    A named series belongs to this pair of versions alone, so both of its sides are drawn together.
    """

    task_id: str
    side: Side
    index: int
    series: str = ""


@dataclass(frozen=True, slots=True)
class Sample:
    score: float | None  # None: could not be evaluated
    passed: bool
    drawn_by: str = ""  # differs between two samples whose model calls were made by different commands
    steps: str = ""  # equal and not empty on both sides of a pair: head replayed every call of base


class Sampler(Protocol):
    def draw(self, draws: Sequence[Draw]) -> list[Sample]:
        """Run the trials concurrently. Ask for both sides of a pair in one call."""

    def history(self, task_id: str) -> Sequence[Sample]:
        """Base's scored trials from before these two versions were first compared. Free, and the same every time.

        They may include trials of the unnamed series that `draw` will return again, and may predate provider drift.
        """

    def stored_only(self, task_id: str) -> int | None:
        """Where base cannot be run, how many trials of the unnamed series are stored for it. Otherwise None."""
