"""The explanations that blame weighs, grown one change at a time.

There are too many sets of changes to list. But along a chain of versions, each one change larger than the last,
only the last change of a cause shows. So an explanation starts as a guess at that change, and when the guess leads
it is split: that is all, or an earlier change is needed too, or a later change breaks the task on its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from agenteval.search.masks import union
from agenteval.search.needs import Needs

PRIOR_REGRESSED = 0.7
PRIOR_HELPS = 0.03
SHARE_TOGETHER = 0.2
SHARE_ANOTHER = 0.1


@dataclass(frozen=True, slots=True)
class Explanation:
    """A version is affected if it has every change of any one of the `causes`. Sets of changes are bit masks."""

    causes: tuple[int, ...]
    prior: float
    earlier: int = 0  # the changes that may yet join the last cause
    complete: bool = False
    helps: bool = False  # a gain, kept as a rival because it too makes mixtures near head beat those near base
    chains: tuple[int, ...] = ()  # which of `Explanations.chains` bear on it


class Explanations:
    def __init__(self, needs: Needs, suspects: int) -> None:
        self._needs, self._suspects = needs, suspects
        self.chains: list[list[int]] = []
        self.all = list(self._branch(Explanation((), 1.0), (), 0, needs.chain(0, suspects), PRIOR_REGRESSED))
        share = PRIOR_HELPS / len(self.all)
        self.all += [Explanation(guess.causes, share, complete=True, helps=True) for guess in self.all]

    def split(self, index: int) -> None:
        needs, guess = self._needs, self.all[index]
        *settled, last = guess.causes
        together = needs.chain(needs.with_needs(last), guess.earlier)
        others = needs.everything & ~needs.with_dependents(union(guess.causes))
        # A cause made only of earlier changes would have shown first, so the next one ends in a later change.
        another = needs.chain(needs.with_needs(others & guess.earlier), others & self._suspects)
        children = [
            *self._branch(guess, tuple(settled), last, together, SHARE_TOGETHER),
            *self._branch(guess, guess.causes, 0, another, SHARE_ANOTHER),
        ]
        chains = (*guess.chains, len(self.chains) - 2, len(self.chains) - 1)
        prior = guess.prior - sum(child.prior for child in children)
        self.all[index] = Explanation(guess.causes, prior, complete=True, chains=chains)
        self.all += children

    def _branch(
        self, parent: Explanation, settled: tuple[int, ...], partial: int, chain: list[int], share: float
    ) -> Iterator[Explanation]:
        """A guess for each step of the chain: that it completes the `partial` cause."""
        self.chains.append(chain)
        chains = (*parent.chains, len(self.chains) - 1)
        steps = [(before, after & ~before) for before, after in pairwise(chain) if after & ~before & self._suspects]
        for before, added in steps:
            earlier = before & self._suspects & ~partial
            yield Explanation((*settled, partial | added), parent.prior * share / len(steps), earlier, chains=chains)
