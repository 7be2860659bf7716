"""Did every difference between the two versions reach the trials?"""

from collections.abc import Iterator

from agenteval.commands.diff.comparison import Comparison
from agenteval.commands.diff.withheld import WHOLE, Gap, credential_gaps, gaps, text_of, withholds
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.wording import first_few
from agenteval.gateway.misses import RequestDifference
from agenteval.gateway.requests import MASKED, REPLACED, UNKEYED
from agenteval.runner.facts import SubjectFacts
from agenteval.suite.options import CacheMode


def requests_reached_the_provider(comparison: Comparison) -> Iterator[Finding]:
    base, head, heading = comparison.base, comparison.head, comparison.plan.heading
    if base is None:
        changed = comparison.decision and heading.base.fingerprint != heading.head.fingerprint
        if changed and any(withholds(trial, head.model) for trial in head.trials):
            message = (
                "Part of the agent's requests is replaced by the `models` entry or masked by cache.ignore. "
                f"{heading.base.ref} holds no requests, so an edit to that part would go untested."
            )
            yield catalogue.BASE_REQUESTS_UNKNOWN(message)
        return
    reported: set[str] = set()
    for gap in gaps(base, head):
        if gap.part not in reported and not gap.part.startswith(UNKEYED) and gap.is_an_edit(head.repeats):
            reported.add(gap.part)
            yield _untested_edit(gap, base, head, model_was_chosen=heading.head.model is not None)
    yield from _credentials_shared_a_reply(base, head, offline=comparison.plan.settings.cache_mode is CacheMode.OFFLINE)


def _credentials_shared_a_reply(base: SubjectFacts, head: SubjectFacts, *, offline: bool) -> Iterator[Finding]:
    for gap in credential_gaps(base, head):
        before, after = gap.base[0].request, gap.head.request
        ran_without_key = offline and not (text_of(before, gap.part) and text_of(after, gap.part))
        if before.account == after.account and not ran_without_key and gap.is_an_edit(head.repeats):
            task, name = gap.head.trial.entry.id, gap.part.removeprefix(UNKEYED)
            message = f"In {task} the sides differ in `{name}`, but they got the same reply, so that is untested."
            fix = "Run once without --offline." if offline else "Run the diff again: the cache now keeps them apart."
            yield catalogue.EDIT_NOT_IN_CACHE_KEY(message, fix, task=task)
            return


def _untested_edit(gap: Gap, base: SubjectFacts, head: SubjectFacts, *, model_was_chosen: bool) -> Finding:
    task, name = gap.head.trial.entry.id, gap.part.partition(":")[2]
    before, after = (call.steady_text(gap.part, head.repeats) for call in (gap.base[0], gap.head))

    def hide(text: str) -> str:
        return gap.base[0].trial.hide(gap.head.trial.hide(text))

    if gap.part == WHOLE:
        message = f"In {task} the sides' requests differ, but the provider got the same one, so that is untested."
        return catalogue.EDIT_NOT_SENT(message, task=task)
    if gap.part == MASKED:
        shown = RequestDifference("the masked text", before, after).shown(hide)
        message = f"cache.ignore hides an edit, so head got replies to another request. In {task}, see {shown}."
        return catalogue.EDIT_MASKED(message, f"Narrow the pattern on {base.ref}.", task=task)
    if gap.part == f"{REPLACED}model" and model_was_chosen:  # a comparison on one model is what was asked for
        before, after = gap.base[0].request.model, gap.head.request.model
        chosen = head.model.for_model(after).model or after
        message = f"Base asks for {hide(before)} and head for {hide(after)}, but both got {hide(chosen)}."
        return catalogue.MODEL_EDIT_SET_ASIDE(message, task=task)
    shown = RequestDifference(name, before or "the entry's", after).shown(hide)
    message = (
        f"The `models` entry replaces the agent's own {name}, so a change to it is untested. In {task}, see {shown}."
    )
    return catalogue.EDIT_OVERRIDDEN(message, f"Take `{name}` out of the entry.", task=task)


def requests_repeat(comparison: Comparison) -> Iterator[Finding]:
    return varying_requests(comparison.head)


def varying_requests(side: SubjectFacts) -> Iterator[Finding]:
    for trial, repeat in side.repeats.items():
        if miss := repeat.miss:
            task, hide = trial.entry.id, repeat.hide
            how = "has effects at the provider, or its reply repeats a value that varies, so it is never replayed"
            if miss.differences:
                how = f"first differs at {miss.differences[0].shown(hide)}"
            elif miss.fields:
                how = f"differs in {hide(first_few(list(miss.fields), 5))}"
            message = (
                "The agent's requests vary from run to run, which defeats the cache. "
                f"In {task}, {hide(miss.call)} {how}."
            )
            yield catalogue.REQUESTS_VARY(message, miss.fix(hide), task=task)
            return
