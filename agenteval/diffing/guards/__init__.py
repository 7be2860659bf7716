"""Guards hold a diff to the rule for `ok`. Each is a pure function from a comparison to findings."""

from collections.abc import Callable, Iterable

from agenteval.diffing.comparison import Comparison
from agenteval.diffing.guards import differences, running, scores
from agenteval.findings import Finding

Guard = Callable[[Comparison], Iterable[Finding]]

# Did each side run, and did every difference between them reach the trials? Searches ask this too.
FAIRNESS: tuple[Guard, ...] = (
    running.both_sides_ran,
    differences.requests_reached_the_provider,
    differences.requests_repeat,
    differences.each_side_had_its_packages,
)
GUARDS: tuple[Guard, ...] = (
    *FAIRNESS,
    running.head_still_starts,
    running.base_had_its_time,
    scores.trials_were_scored,
    scores.gate_found_nothing,
    scores.head_meets_thresholds,
    scores.usage_is_within_limits,
    scores.tasks_could_show_a_drop,
)
