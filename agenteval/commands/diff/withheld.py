"""Finding the differences between two sides' requests that never reached the provider.

The sides are compared on each part that the gateway withholds (gateway/requests.py). Where they differ, the cause is
either an edit or a value such as the time. Repeating both trials tells which: an edit comes out the same again.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from agenteval.gateway.requests import MASKED, REPLACED, UNKEYED, ModelRequest, is_credential, setting_as_text
from agenteval.runner.facts import SubjectFacts
from agenteval.runner.repeats import Repeat
from agenteval.runner.trial import Trial
from agenteval.suite.config.models import Model

WHOLE = "whole"  # the request's digest stands for any withheld part that has no name of its own
_TOKEN = re.compile(r"[A-Za-z0-9_:.+-]+|.", re.DOTALL)  # a timestamp or an id is one token
# How many calls of other tasks are tried to explain a gap as a timestamp. The limit can only report more gaps.
_MOST_FROM_OTHER_TASKS = 50
Repeats = Mapping[Trial, Repeat]


class TrialCall(NamedTuple):
    """One model call, identified by its trial and its position in that trial."""

    trial: Trial
    position: int

    @property
    def request(self) -> ModelRequest:
        return self.trial.model_requests[self.position]

    def repeated(self, repeats: Repeats) -> ModelRequest:
        """The same call in the trial's repeat. If there is none, returns the call itself, as if nothing varied."""
        again = repeats[self.trial].model_requests if self.trial in repeats else []
        same_place = again[self.position : self.position + 1]
        same_call = [request for request in (*same_place, *again) if request.sent == self.request.sent]
        return [*same_call, *same_place, self.request][0]

    def steady_text(self, part: str, repeats: Repeats) -> str:
        """The part's text for a message, with a star for each value that varies from run to run."""
        text, again = (text_of(request, part) for request in (self.request, self.repeated(repeats)))
        one, other = _TOKEN.findall(text), _TOKEN.findall(again)
        if len(one) != len(other):
            return text
        return "".join(a if a == b else "*" for a, b in zip(one, other, strict=True))


def text_of(request: ModelRequest, part: str) -> str:
    return request.asked if part == WHOLE else request.withheld.get(part, "")


@dataclass(frozen=True)
class Gap:
    """A withheld part of one of head's requests that matches none of base's comparable calls."""

    part: str
    head: TrialCall
    base: Sequence[TrialCall]  # the nearest first

    def is_an_edit(self, repeats: Repeats) -> bool:
        own, own_again = (text_of(request, self.part) for request in (self.head.request, self.head.repeated(repeats)))
        when_sent = self.head.request.masked_when_sent if self.part == MASKED else None
        if when_sent not in (None, own) and _fits(when_sent or "", own, own_again):
            return False
        for call in self.base:
            other, other_again = (text_of(request, self.part) for request in (call.request, call.repeated(repeats)))
            if _fits(other_again, own, own_again) or _fits(own_again, other, other_again):
                return False
        return True

    def varies_on_both_sides(self, repeats: Repeats) -> bool:
        """Whether each of the four runs had a value of its own. A key that was rotated gives only two."""
        calls = (self.head, self.base[0])
        requests = [*(call.request for call in calls), *(call.repeated(repeats) for call in calls)]
        return len({text_of(request, self.part) for request in requests}) == len(requests)


def _fits(text: str, first: str, second: str) -> bool:
    """Whether `text` differs from two runs of one version only where those differ from each other."""
    tokens, one, other = (_TOKEN.findall(each) for each in (text, first, second))
    if len(one) == len(other):
        return len(tokens) == len(one) and all(
            a != b or token == a for token, a, b in zip(tokens, one, other, strict=True)
        )
    start = _shared_start(one, other)
    end = _shared_start(one[start:][::-1], other[start:][::-1])
    return tokens[:start] == one[:start] and tokens[::-1][:end] == one[::-1][:end]


def _shared_start(one: list[str], other: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _calls(side: SubjectFacts) -> Iterator[TrialCall]:
    return (TrialCall(trial, position) for trial in side.trials for position in range(len(trial.model_requests)))


def gaps(base: SubjectFacts, head: SubjectFacts) -> Iterator[Gap]:
    matches: dict[tuple[str, str], list[TrialCall]] = defaultdict(list)  # by task and what the provider got
    # Base's calls by task (None for any task) and part, and then by the withheld text.
    by_text: dict[tuple[str | None, str], dict[str, TrialCall]] = defaultdict(dict)
    for call in _calls(base):
        matches[call.trial.entry.id, call.request.sent].append(call)
        for part, text in call.request.withheld.items():
            for task in (call.trial.entry.id, None):
                by_text[task, part].setdefault(text, call)

    diverged: set[Trial] = set()
    for call in _calls(head):
        task, request = call.trial.entry.id, call.request
        if same := matches.get((task, request.sent)):
            yield from _gaps_between_matches(call, same, base.model, head.model)
            continue
        for part, text in request.withheld.items():
            replayed_other_text = part == MASKED and request.masked_when_sent not in (None, text)
            if replayed_other_text or (
                part.startswith(REPLACED) and not _entries_explain(part, text, request, base.model, head.model)
            ):
                # Once the conversations have diverged, head may take a path that base took only in another task.
                known = by_text[task, part]
                anywhere = by_text[None, part] if call.trial in diverged else {}
                if (known or anywhere) and text not in known and text not in anywhere:
                    yield Gap(part, call, [*known.values(), *islice(anywhere.values(), _MOST_FROM_OTHER_TASKS)])
        diverged.add(call.trial)


def credential_gaps(base: SubjectFacts, head: SubjectFacts) -> Iterator[Gap]:
    """The gaps in credentials whose trials were repeated, which tells an edit from a token that is new in each run."""
    if head.repeats:
        for gap in gaps(base, head):
            if is_credential(gap.part) and gap.head.trial in head.repeats and gap.base[0].trial in base.repeats:
                yield gap


def _gaps_between_matches(call: TrialCall, matches: list[TrialCall], base: Model, head: Model) -> Iterator[Gap]:
    matches = sorted(matches, key=lambda match: match.trial.key != call.trial.key)
    request, nearest = call.request, matches[0].request
    parts = [part for part in request.withheld | nearest.withheld if text_of(request, part) != text_of(nearest, part)]
    if request.asked != nearest.asked and all(part.startswith(UNKEYED) for part in parts):
        parts.append(WHOLE)
    for part in parts:
        text = text_of(request, part)
        explained = part.startswith(REPLACED) and _entries_explain(part, text or None, request, base, head)
        is_a_label = part.startswith(UNKEYED) and not is_credential(part)  # as a trace id is, or the client's name
        if not explained and not is_a_label and all(text_of(match.request, part) != text for match in matches):
            yield Gap(part, call, matches)


def _entries_explain(part: str, text: str | None, request: ModelRequest, base: Model, head: Model) -> bool:
    """The sides' `models` entries differ in this setting, and head's own value is the one that the provider got."""
    old, new = (getattr(entry.for_model(request.model), part.removeprefix(REPLACED)) for entry in (base, head))
    return old != new and (text is None or text == setting_as_text(new))


def withholds(trial: Trial, entry: Model) -> bool:
    """Whether something that the agent chose was replaced or masked."""
    for request in trial.model_requests:
        for part, text in request.withheld.items():
            entry_has = getattr(entry.for_model(request.model), part.removeprefix(REPLACED), None)
            if not part.startswith(UNKEYED) and text != setting_as_text(entry_has):
                return True
    return False


def in_doubt(base: SubjectFacts, head: SubjectFacts, changed: bool) -> tuple[list[Trial], list[Trial]]:
    """Base's and head's trials that are worth repeating. `changed` says whether the agent differs at all."""
    pairs: list[tuple[Trial, Trial]] = []
    unkeyed: set[str] = set()
    for gap in gaps(base, head):
        if gap.part not in unkeyed:  # one trial shows whether a header varies, and many agents send one that does
            pairs.append((gap.base[0].trial, gap.head.trial))
        if gap.part.startswith(UNKEYED):
            unkeyed.add(gap.part)
    pairs += islice(_unexpectedly_different(base, head, changed), 1)  # one example is enough for a note on cost
    return list(dict.fromkeys(one for one, _ in pairs)), list(dict.fromkeys(other for _, other in pairs))


def _unexpectedly_different(base: SubjectFacts, head: SubjectFacts, changed: bool) -> Iterator[tuple[Trial, Trial]]:
    """Trials whose requests differ although the agent does not, or only in digits, as they would for a timestamp."""
    by_key = {(trial.entry.id, trial.key): trial for trial in base.trials}
    for trial in head.trials:
        if other := by_key.get((trial.entry.id, trial.key)):
            shared = {request.sent for request in other.model_requests}
            first = next((request for request in trial.model_requests if request.sent not in shared), None)
            if first and any(not changed or request.outline == first.outline for request in other.model_requests):
                yield other, trial
