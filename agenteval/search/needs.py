"""Which changes do not start without which others, learned from the mixtures that fail to start."""

from collections.abc import Callable, Iterable

from agenteval.search.masks import members, union

_ATTEMPTS = 4


class Needs:
    """Sets of changes are bit masks."""

    def __init__(self, count: int) -> None:
        self.everything = (1 << count) - 1
        self._needs = [1 << change for change in range(count)]  # transitive, and each change needs itself

    def with_needs(self, changes: int) -> int:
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
            if starts(self.with_needs(broken | needed)) or starts(rest):
                break
            broken = rest
        self._add(members(self.with_dependents(needy)), self.with_needs(needed))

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
