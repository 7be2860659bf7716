"""Base with some of the changes applied, and which of these mixtures can start.

A set of changes is a bit mask on the search's side, and a set of lines on the caller's.
"""

from collections.abc import Callable, Iterable, Sequence

from agenteval.search.ledger import Ledger, members, union
from agenteval.search.trials import Count

ChangedLine = tuple[int, int]  # a hunk, and a line-level change within it, both from 0
Mixture = frozenset[ChangedLine]

_ATTEMPTS = 4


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


class HunkDependencies:
    """Which changes do not start without which others, learned from the mixtures that fail to start."""

    def __init__(self, count: int) -> None:
        self.everything = (1 << count) - 1
        self._needs = [1 << change for change in range(count)]  # transitive, and each change needs itself

    def with_dependencies(self, changes: int) -> int:
        return union(self._needs[change] for change in members(changes))

    def with_dependents(self, changes: int) -> int:
        return sum(1 << change for change, needs in enumerate(self._needs) if needs & changes)

    def unit(self, change: int) -> int:
        """The changes that start only together with this one."""
        return sum(1 << other for other in members(self._needs[change]) if self._needs[other] >> change & 1)

    def chain(self, start: int, changes: int) -> list[int]:
        """Ever larger versions, from `start` until it has all `changes`, one unit at a time and needs first."""
        versions = [start]
        for change in members(changes & ~start):
            for needed in sorted(members(self._needs[change] & ~versions[-1]), key=self._size):
                if not versions[-1] >> needed & 1:
                    versions.append(versions[-1] | self._needs[needed])
        return versions

    def learn(self, broken: int, starts: Callable[[int], bool]) -> None:
        """Find one more need that `broken` leaves unmet, by two binary searches. It must meet all known needs."""
        for _ in range(_ATTEMPTS):
            works, broken = _boundary(self.chain(0, broken), lambda version: not starts(version))
            lacking, mended = _boundary(self.chain(broken, self.everything), starts)
            needy, needed = broken & ~works, mended & ~lacking
            # The second search may have ended on a need of some change that it added along the way.
            rest = lacking & ~self.with_dependents(needy)
            if starts(self.with_dependencies(broken | needed)) or starts(rest):
                break
            broken = rest
        self._add(members(self.with_dependents(needy)), self.with_dependencies(needed))

    def _add(self, changes: Iterable[int], needed: int) -> None:
        for change in changes:
            self._needs[change] |= needed

    def _size(self, change: int) -> int:
        return self._needs[change].bit_count()


def _boundary(versions: list[int], holds: Callable[[int], bool]) -> tuple[int, int]:
    """Neighbours where `holds` turns true, given that it is false for the first version and true for the last."""
    low, high = 0, len(versions) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(versions[middle]) else (middle, high)
    return versions[low], versions[high]
