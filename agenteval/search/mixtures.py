"""Base with some of the changes applied: bit masks on the search's side, sets of lines on the caller's."""

from collections.abc import Sequence

from agenteval.search.ledger import Ledger
from agenteval.search.masks import members, union
from agenteval.search.trials import Count

Line = tuple[int, int]  # a hunk, and a line-level change within it, both from 0
Mixture = frozenset[Line]


class Mixtures:
    """Bit i of a mask stands for `changes[i]`: a whole hunk, or one line."""

    def __init__(self, ledger: Ledger[Mixture], changes: Sequence[Mixture], suspects: int) -> None:
        self.ledger, self.changes, self.suspects = ledger, changes, suspects
        self._evidence = 0
        self._readings_with = [0] * len(changes)
        for index, (mixture, _) in enumerate(ledger.readings):
            mask = sum(1 << i for i, change in enumerate(changes) if change <= mixture)
            # Earlier trials with only some suspects in them lie on none of this search's chains.
            if mask & suspects in (0, suspects):
                self._admit(index, mask)

    def lines(self, mask: int) -> Mixture:
        return frozenset().union(*(self.changes[change] for change in members(mask)))

    def draw(self, masks: Sequence[int]) -> list[bool | None]:
        first = len(self.ledger.readings)
        results = self.ledger.draw([self.lines(mask) for mask in masks])
        for index, mask in enumerate((m for m, high in zip(masks, results, strict=True) if high is not None), first):
            self._admit(index, mask)
        return results

    def calibrate(self) -> None:
        first = len(self.ledger.readings)
        self.ledger.calibrate()
        for index, (end, _) in enumerate(self.ledger.readings[first:], first):
            self._admit(index, (1 << len(self.changes)) - 1 if end else 0)

    def starts(self, mask: int) -> bool:
        """Costs a trial the first time. Its score is not used: the mixture may lie on no chain."""
        mixture = self.lines(mask)
        if mixture not in self.ledger.starts:
            self.ledger.draw([mixture])
        return self.ledger.starts[mixture]

    def total(self) -> Count:
        return self.ledger.count(self._evidence)

    def affected_by(self, causes: tuple[int, ...]) -> Count:
        """The trials on mixtures that have the whole of any one cause."""
        return self.ledger.count(union(map(self._readings_with_all, causes)))

    def _readings_with_all(self, cause: int) -> int:
        readings = self._evidence
        for change in members(cause):
            readings &= self._readings_with[change]
        return readings

    def _admit(self, index: int, mask: int) -> None:
        self._evidence |= 1 << index
        for change in members(mask):
            self._readings_with[change] |= 1 << index
