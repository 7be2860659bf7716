"""Runs several tasks' searches side by side, in batches that need few versions of the prompt at once."""

from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from agenteval.stats.search.trials import SearchOutcome, V

VERSIONS_AT_ONCE = 4  # fixed, and not --concurrency, since a search resumes only if it asks for the same trials


def run_in_batches(
    searches: Mapping[str, Generator[list[V], list[SearchOutcome], None]],
    whole: V,
    run: Callable[[list[tuple[str, V]]], Sequence[SearchOutcome]],
) -> None:
    """Drives each task's search to its end. One yields a version for each trial that it wants, and gets the outcomes.

    `run` is given each trial's task and version. The `whole` prompt is always in use, and does not count as a version.
    """
    wanted: dict[str, list[V]] = {}
    for task, search in searches.items():
        with suppress(StopIteration):
            wanted[task] = next(search)
    in_use: set[V] = set()
    while wanted:
        # A version is slow to start, so one stays while it is wanted, and the most wanted come next.
        demand = Counter(version for versions in wanted.values() for version in versions if version != whole)
        ranked = sorted(demand, key=lambda version: (version not in in_use, -demand[version]))
        in_use = {whole, *ranked[:VERSIONS_AT_ONCE]}
        ready = {task: versions for task, versions in wanted.items() if in_use.issuperset(versions)}
        outcomes = iter(run([(task, version) for task, versions in ready.items() for version in versions]))
        for task, versions in ready.items():
            try:
                wanted[task] = searches[task].send(list(islice(outcomes, len(versions))))
            except StopIteration:
                del wanted[task]
