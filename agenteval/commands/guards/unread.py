"""Could something that passed through the gateway unread have hidden what a task forbids or limits?"""

from collections import defaultdict
from collections.abc import Iterator

from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.observations import Observations, Seen
from agenteval.runner.facts import SubjectFacts
from agenteval.runner.trial import Trial

_WORDING = {
    Seen.FORMAT_UNREAD: "model calls in the {} format",
    Seen.PART_UNREAD: "{}",
    Seen.ENDPOINT_UNREAD: "the request to {}",
}


def unread_traffic_hid_nothing(side: SubjectFacts) -> Iterator[Finding]:
    if formats := ", ".join(sorted(side.seen.subjects(Seen.FORMAT_UNREAD))):
        cause = f"agenteval cannot read model calls in the {formats} format"
        yield catalogue.FORMAT_UNREAD(f"{cause}, so they are cached, but their tool calls and tokens are unknown.")
    if parts := ", or ".join(sorted(side.seen.subjects(Seen.PART_UNREAD))[:3]):
        yield catalogue.FORMAT_UNREAD(f"agenteval cannot read {parts}, so the trace may lack some tool calls.")
    blind: dict[str, list[Trial]] = defaultdict(list)
    for trial in side.finished:
        if trial.observations.has(*_WORDING) and _has_blind_check(trial):
            blind[trial.entry.id].append(trial)
    if blind:
        first = blind[min(blind)][0]
        message = (
            f"agenteval cannot read {first.hide(_what_was_unread(first.observations))}, so the limits on tool calls "
            f"or tokens in {', '.join(sorted(blind)[:3])} could not be checked."
        )
        yield catalogue.CHECK_CANNOT_SEE(message, task=min(blind))


def _what_was_unread(seen: Observations) -> str:
    unread = [words.format(subject) for kind, words in _WORDING.items() for subject in sorted(seen.subjects(kind))]
    return ", or ".join(unread[:3])


def _has_blind_check(trial: Trial) -> bool:
    seen, entry = trial.observations, trial.entry
    counted_in_part = seen.has(Seen.ENDPOINT_UNREAD) and seen.has(Seen.MODEL_ANSWERED)
    for check, _, wanted in entry.task.checks:
        if check.must_see == "tokens" and (counted_in_part or not seen.has(Seen.TOKENS_COUNTED)):
            return True
        # The calls that were seen may not be all, so only the agent's own report of them counts.
        if check.must_see == "tool_calls" and not seen.has(Seen.CALLS_REPORTED):
            # Every call of the task's own tools is seen, so a check that names only those still holds.
            named = set(check.tools(wanted))
            if not (named and named.issubset(entry.tools)):
                return True
    return False
