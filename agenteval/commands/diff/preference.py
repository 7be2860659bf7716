"""Puts the first pairs of a diff to the judge, for `prefer`, and adds what it found to the diff's claim."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from agenteval.commands.diff.plan import PREFER, DiffPlan
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.results.behaviour import Preference, TaskPreference
from agenteval.core.results.reports import BASE_SUFFIX
from agenteval.core.wording import plural, shorten
from agenteval.gateway.budget import RAISE_THE_CAP
from agenteval.runner.pair_sampler import PairSampler
from agenteval.runner.preferring import Conversation, PairVerdict, compare_pair, questions
from agenteval.runner.resources import Resources
from agenteval.stats.gate import Decision, SampleKey
from agenteval.stats.preference import PreferenceDecision, decide_preference, joint_claim, winner_of
from agenteval.suite.checks.check import CannotScore
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.config.models import OwnModel

_LONGEST_REASON = 500
PairKeys = tuple[SampleKey, SampleKey]  # base's and head's


@dataclass(frozen=True)
class Judged:
    """What came of asking the judge in one diff."""

    result: Preference | None = None  # None: no task asks for a preference
    decision: PreferenceDecision | None = None  # on the tasks that no trailer accepts; None if there are none
    unjudged: dict[str, str] = field(default_factory=dict)  # by task, why a pair of it has no verdict
    settled: frozenset[str] = frozenset()  # the tasks whose change the judge has decided, or a trailer accepts


@dataclass(frozen=True)
class _JudgedPair:
    """The judge's verdict on one pair, redacted, and how many more characters head's answers have."""

    keys: PairKeys
    verdict: PairVerdict
    extra_length: int


def require_judge(plan: DiffPlan, resources: Resources) -> None:
    """Raises if `prefer` could not be judged, before the agent's calls are paid for."""
    for name in plan.criteria:
        judge = _judge_of(plan, name)
        if plan.settings.run.max_cost is not None and not resources.own_models.has_price(judge):
            raise AgentevalError("max_cost needs a `price` on scoring.judge. Add one, or use max_calls.")


def pairs_to_judge(plan: DiffPlan, sampler: PairSampler) -> list[PairKeys]:
    """Only the first trials are unbiased. A baseline holds no conversations, so its tasks get pairs of their own."""
    pairs = []
    for name in plan.criteria if "base" in sampler.subjects else ():
        series = "" if sampler.request(SampleKey(name, "base", 0)) else PREFER
        for index in range(plan.rounds[name]):
            pairs.append((SampleKey(name, "base", index, series), SampleKey(name, "head", index, series)))
    return pairs


def judge_sides(plan: DiffPlan, sampler: PairSampler, decision: Decision) -> Judged:
    """Asks the judge, and makes the decision's claim that of the scores and the judge together."""
    if not plan.criteria or any(subject.agent.start_failure for subject in sampler.subjects.values()):
        return Judged()
    if "base" not in sampler.subjects:
        cause = "base is only a baseline, which holds no conversations. Fetch its commit."
        return Judged(Preference(), unjudged=dict.fromkeys(plan.criteria, cause))

    pairs = pairs_to_judge(plan, sampler)
    sampler.run([key for keys in pairs for key in keys])
    by_task, unjudged = _ask(plan, sampler, pairs)
    outcomes = {name: [pair.verdict.outcome for pair in own] for name, own in by_task.items()}
    result = _summary(plan, sampler, by_task)
    if not outcomes:
        return Judged(result, unjudged=unjudged)

    of_all = decide_preference(list(outcomes.values()), plan.claim)
    result.claim = of_all.claim
    # Scores with no claim, as where base did not run every task, leave the judge only the power to say `worse`.
    if decision.claim or decision.head_score is None or of_all.claim == "worse":
        delta = (decision.head_score or 0) - (decision.base_score or 0)
        decision.claim = joint_claim(decision.claim, delta, of_all, plan.claim)
    accepted = frozenset(name for name in outcomes if _is_accepted(plan, name))
    counted = [own for name, own in outcomes.items() if name not in accepted]
    of_counted = decide_preference(counted, plan.claim) if counted else None
    is_settled = of_counted and of_counted.settles and not unjudged
    return Judged(result, of_counted, unjudged, frozenset(outcomes) if is_settled else accepted)


def calls_to_expect(plan: DiffPlan, sampler: PairSampler) -> Iterator[Finding]:
    """For --dry-run. A pair whose trials have yet to run may turn out equal, and then costs no call."""
    judges, calls = sampler.runner.resources.judges, 0
    pairs = pairs_to_judge(plan, sampler)
    for keys in pairs:
        name = keys[0].task_id
        if conversations := _cached_conversations(sampler, keys):
            base, head = conversations
            asked = questions(plan.criteria[name], base, head, plan.entries[name].examples)
            calls += sum(not judges.has_verdict(_judge_of(plan, name), messages) for messages in asked)
        else:
            calls += 2
    if pairs:
        message = (
            f"The judge will compare {plural(len(pairs), 'pair')} of answers, in up to {calls:,} more model calls."
        )
        yield catalogue.PREFERENCE_CALLS(message)


def _judge_of(plan: DiffPlan, task: str) -> OwnModel:
    if judge := plan.entries[task].scoring.judge or plan.head.config.scoring.judge:
        return judge
    raise AgentevalError(f"`prefer` needs a judge. Add `scoring: {{judge: {{model: NAME}}}}` to {CONFIG_PATH}.")


def _is_accepted(plan: DiffPlan, task: str) -> bool:
    return bool(plan.accepted & {"suite", PREFER, task, task.removesuffix(BASE_SUFFIX)})


def _ask(
    plan: DiffPlan, sampler: PairSampler, pairs: list[PairKeys]
) -> tuple[dict[str, list[_JudgedPair]], dict[str, str]]:
    """By task, the pairs that have a verdict, and the cause where one has none."""
    runner = sampler.runner

    async def judge(keys: PairKeys) -> _JudgedPair | str | None:
        try:
            async with asyncio.timeout_at(runner.resources.deadline):
                return await _judge_pair(plan, sampler, keys)
        except TimeoutError:
            return f"stopped at max_seconds. {RAISE_THE_CAP}"
        except CannotScore as error:
            return _hidden(sampler, keys, str(error))

    async def judge_all() -> list[_JudgedPair | str | None]:
        return await runner.queue.run(pairs, lambda keys: keys[0].task_id, judge)

    by_task: dict[str, list[_JudgedPair]] = defaultdict(list)
    unjudged: dict[str, str] = {}
    for (key, _), found in zip(pairs, runner.complete(judge_all(), []), strict=True):
        if isinstance(found, str):
            unjudged[key.task_id] = found
        elif found:
            by_task[key.task_id].append(found)
    return by_task, unjudged


async def _judge_pair(plan: DiffPlan, sampler: PairSampler, keys: PairKeys) -> _JudgedPair | None:
    """None where a side crashed or timed out, which fails its trial with no need of a judge."""
    name, trials = keys[0].task_id, [sampler.trials[key] for key in keys]
    if any(trial.failed or trial.result.outcome == "crashed" for trial in trials):
        return None
    for trial in trials:
        if not trial.finished:
            raise CannotScore(f"a trial did not finish: {trial.result.error}")
    # A trial that the cache does not keep has only its redacted trace. Both sides are then read that way.
    base, head = _cached_conversations(sampler, keys) or [Conversation.of(one.entry, one.trace) for one in trials]
    if not (base.turns and head.turns):
        raise CannotScore("a trial's trace could not be read.")
    verdict = await compare_pair(
        sampler.runner.resources.judges,
        _judge_of(plan, name),
        plan.criteria[name],
        base,
        head,
        plan.entries[name].examples,
    )
    reason = shorten(_hidden(sampler, keys, verdict.reason), _LONGEST_REASON)
    return _JudgedPair(keys, PairVerdict(verdict.outcome, reason), head.length - base.length)


def _cached_conversations(sampler: PairSampler, keys: PairKeys) -> list[Conversation] | None:
    conversations = []
    for request in map(sampler.request, keys):
        raw = sampler.runner.cached(request) if request else None
        if request is None or raw is None:
            return None
        conversations.append(Conversation.of(request.entry, raw.trace))
    return conversations


def _hidden(sampler: PairSampler, keys: PairKeys, text: str) -> str:
    """The judge may quote either side, so the redactions of both apply."""
    base, head = (sampler.trials[key] for key in keys)
    return head.hide(base.hide(text))


def _summary(plan: DiffPlan, sampler: PairSampler, by_task: dict[str, list[_JudgedPair]]) -> Preference:
    summary = Preference(tasks=[])
    for name, pairs in by_task.items():
        outcomes = [pair.verdict.outcome for pair in pairs]
        winner = winner_of(outcomes)
        summary.head += winner == "head"
        summary.base += winner == "base"
        summary.ties += winner == "tie"
        summary.flipped += outcomes.count("flipped")
        summary.judged += len(outcomes) - outcomes.count("equal")
        behind_it = [pair for pair in pairs if pair.verdict.outcome == winner]
        extra_length = sum(pair.extra_length for pair in behind_it)
        summary.longer_won += (winner == "head" and extra_length > 0) or (winner == "base" and extra_length < 0)
        shown = (behind_it or pairs)[0]
        base, head = (sampler.results[key].trace for key in shown.keys)
        reason = shown.verdict.reason if behind_it else ""
        criterion = _hidden(sampler, shown.keys, plan.criteria[name])
        summary.tasks.append(
            TaskPreference(
                task=name, winner=winner, criterion=criterion, reason=reason, base_trace=base, head_trace=head
            )
        )
    summary.tasks.sort(key=lambda task: (("base", "head", "tie").index(task.winner), task.task))
    return summary
