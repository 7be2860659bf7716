"""A range of commits as a graph of distinct versions."""

from collections.abc import Sequence
from dataclasses import dataclass

from agenteval.search.masks import members, union


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    parents: tuple[str, ...]
    fingerprint: str


class History:
    """Node 0 is base and the last node is head; parents come before children.

    A commit whose fingerprint has been seen is that earlier node again. So a revert steps back, and the commits
    that it undid drop out, because head no longer descends from them.
    """

    def __init__(self, base: Commit, commits: Sequence[Commit]) -> None:
        first, parents, head = _distinct_versions(base, commits)
        kept = list(members(_ancestors(parents)[head]))
        renumbered = {old: new for new, old in enumerate(kept)}
        self.ids = [first[old] for old in kept]
        self.parents = [[renumbered[parent] for parent in parents[old]] for old in kept]
        self._ancestors = _ancestors(self.parents)
        # A node's ancestors are those of its largest parent and a few more, which keeps sums over them near linear.
        self._steps: list[tuple[int, list[int]]] = []
        for node in range(1, len(kept)):
            largest = max(self.parents[node], key=lambda parent: self._ancestors[parent].bit_count())
            self._steps.append((largest, list(members(self._ancestors[node] & ~self._ancestors[largest]))))

    def sum_over_ancestors(self, values: Sequence[float]) -> list[float]:
        """For each node, the sum of its own value and those of its ancestors."""
        sums = [values[0]]
        for parent, added in self._steps:
            total = sums[parent]
            for node in added:
                total += values[node]
            sums.append(total)
        return sums

    def union_over_descendants(self, masks: Sequence[int]) -> list[int]:
        """For each node, the union of its own mask and those of its descendants."""
        unions = list(masks)
        for node in reversed(range(len(unions))):
            for parent in self.parents[node]:
                unions[parent] |= unions[node]
        return unions


def _distinct_versions(base: Commit, commits: Sequence[Commit]) -> tuple[list[str], list[list[int]], int]:
    """Each version's first commit and parents, and which version is head."""
    in_range = {commit.id for commit in commits}
    by_fingerprint, by_id = {base.fingerprint: 0}, {base.id: 0}
    first = [base.id]
    parents: list[list[int]] = [[]]
    node = 0
    for commit in commits:
        if any(parent in in_range and parent not in by_id for parent in commit.parents):
            raise ValueError(f"commit {commit.id} is listed before one of its parents")
        node = by_id[commit.id] = by_fingerprint.setdefault(commit.fingerprint, len(first))
        if node == len(first):
            first.append(commit.id)
            parents.append([by_id.get(parent, 0) for parent in commit.parents] or [0])
    return first, parents, node


def _ancestors(parents: Sequence[Sequence[int]]) -> list[int]:
    ancestors: list[int] = []
    for node, own in enumerate(parents):
        ancestors.append(1 << node | union(ancestors[parent] for parent in own))
    return ancestors
