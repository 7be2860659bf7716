"""The scores that the private cache keeps of each tree on each model."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from agenteval.core.cache import Cache
from agenteval.core.jsondata import digest
from agenteval.suite.checks.registry import SCORING_VERSION

CachedScores = dict[str, dict[str, Any]]  # by a task's hash and then a trial's key, the fields of a `PastTrial`


class PastTrial(NamedTuple):
    """The score and the cost of one earlier trial."""

    score: float
    passed: bool
    calls_digest: str = ""
    calls: int | None = None  # a note has none of these
    cost: float | None = None
    seconds: float | None = None
    tokens: int | None = None
    finished: bool = False
    sample: str = ""


_SAMPLE, _SCORE, _PASSED = map(PastTrial._fields.index, ("sample", "score", "passed"))


def read_cached_scores(cache: Cache, model: str, tree: str) -> CachedScores:
    scores: CachedScores = (cache.get("scores", _key(model, tree)) or {}).get("tasks", {})
    return scores


def cached_results(cache: Cache, model: str, tree: str) -> Iterator[tuple[str, str, str, float, bool]]:
    """Each trial's task hash, key, sample and score, and whether it passed.

    It builds no `PastTrial`, since it may be asked for 100,000s of trials.
    """
    for task, trials in read_cached_scores(cache, model, tree).items():
        for key, row in trials.items():
            yield task, key, row[_SAMPLE], row[_SCORE], row[_PASSED]


def write_cached_scores(cache: Cache, model: str, tree: str, scores: CachedScores) -> None:
    """The cache's next flush writes them."""
    cache.put_later("scores", _key(model, tree), {"tasks": scores})


def _key(model: str, tree: str) -> str:
    return digest([tree, model, SCORING_VERSION])
