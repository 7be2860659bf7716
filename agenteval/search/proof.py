"""Testing one explanation on trials drawn after it was chosen."""

from dataclasses import dataclass

from agenteval.search.masks import members, union
from agenteval.search.needs import Needs
from agenteval.search.trials import Count

# A false claim ever reaches an e-value of E with probability at most 1/E, however often it is looked at.
EVIDENCE_REVERT = 50.0
EVIDENCE_NEEDED = 20.0
ROUNDS_TO_REFUTE = 5  # a confident bet loses nearly everything on one unlucky round


@dataclass(slots=True)
class _Claim:
    """That one version does better than another."""

    better: int
    worse: int
    required: float
    evidence: float = 1.0


class Proof:
    """Versions and sets of changes are bit masks."""

    def __init__(self, causes: tuple[int, ...], needs: Needs) -> None:
        self.causes, self.guilty = causes, union(causes)
        self.applied = needs.with_needs(self.guilty)
        self.revert = needs.with_dependents(self.guilty)
        self.reverted = needs.everything & ~self.revert
        self.alone = [needs.with_needs(cause) for cause in causes]
        self.without = [_lesser_versions(cause, needs) for cause in causes]
        self._claims = [_Claim(self.reverted, self.applied, EVIDENCE_REVERT)]
        for alone, without in zip(self.alone, self.without, strict=True):
            if len(causes) > 1:
                self._claims.append(_Claim(self.reverted, alone, EVIDENCE_NEEDED))
            self._claims += [_Claim(lesser, alone, EVIDENCE_NEEDED) for lesser in without.values()]
        self._results: dict[int, list[bool]] = {}
        self.left_in_head: dict[int, Count] = {}  # for each of several causes, head with only the others reverted

    @property
    def refuted(self) -> bool:
        rounds = len(self._results.get(self.reverted, ()))
        return rounds >= ROUNDS_TO_REFUTE and self._claims[0].evidence < 1 / EVIDENCE_REVERT

    def next_round(self) -> list[int]:
        """The versions that the open claims compare. Empty once all are proved."""
        return list(dict.fromkeys(version for claim in self._open() for version in (claim.better, claim.worse)))

    def record(self, results: dict[int, bool], before: float, after: float) -> None:
        """Bet on one round at the rates expected before it was drawn. Poor rates cost trials, never validity."""
        mean = (before + after) / 2
        for claim in self._open():
            for version, rate in ((claim.better, before), (claim.worse, after)):
                claim.evidence *= rate / mean if results[version] else (1 - rate) / (1 - mean)
        for version, high in results.items():
            self._results.setdefault(version, []).append(high)

    def count(self, version: int) -> Count:
        return Count(sum(self._results[version]), len(self._results[version]))

    def _open(self) -> list[_Claim]:
        return [claim for claim in self._claims if claim.evidence < claim.required]


def _lesser_versions(cause: int, needs: Needs) -> dict[int, int]:
    """For each part of a cause, base with the rest of it."""
    alone = needs.with_needs(cause)
    units = (needs.unit(change) for change in members(cause))
    return {unit: alone & ~needs.with_dependents(unit) for unit in units if unit != alone}
