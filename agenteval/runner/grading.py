"""Grades a trial: runs its task's checks on the raw trace, and works out its scores and the reason for each failure."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from agenteval.core.jsondata import digest, objects_in, to_text
from agenteval.core.observations import Observations
from agenteval.core.results.reports import FAILED, Failure, JudgeScore, Review, TrialResult
from agenteval.core.trace.messages import text_of
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import to_record
from agenteval.core.wording import shorten
from agenteval.gateway.budget import Outage
from agenteval.runner.cost import cost_of
from agenteval.runner.environments.machines import Environment
from agenteval.runner.judging import TrialJudge, verdict_sample
from agenteval.runner.tools.support import InlineScript, SupportPool
from agenteval.suite.checks.answer import AnswerBan, AnswerRequirement
from agenteval.suite.checks.check import (
    CannotScore,
    Check,
    CheckOutcome,
    Classes,
    Criterion,
    Evidence,
    JudgeQuestion,
    Label,
    Needs,
    Reviewers,
)
from agenteval.suite.checks.labels import UNFINISHED, WRONG_ANSWER, explain, why_unfinished
from agenteval.suite.checks.reasoning import without_reasoning
from agenteval.suite.config.models import Model
from agenteval.suite.config.scoring import LabelRule, Scoring
from agenteval.suite.library.labels import human_mark_id
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.support import SupportFunction
from agenteval.suite.library.task import Task
from agenteval.versions.store.reviews import Reviews

_TEXT_LIMITS = {"answer": 300, "error": 1500, "message": 500, "reason": 500}
_REVIEW_LIMIT = 20_000
R = TypeVar("R", bound=BaseModel)


class CheckRun(NamedTuple):
    """One result of a check, with the evidence that it was given."""

    check: Check[Any]
    seen: Evidence
    result: CheckOutcome


@dataclass(frozen=True)
class Graded:
    """What grading makes of one trial. Nothing in it is redacted yet."""

    result: TrialResult
    unreviewed: TrialResult | None = None  # the result without a person's score, if one is part of `result`


def measure(key: str, trace: Trace, model: Model | None) -> TrialResult:
    """A trial's result before any check has run: its outcome, counts, time and cost."""
    calls = trace.model_calls
    return TrialResult(
        key=key,
        outcome=trace.outcome,
        score=None,
        error=trace.end.error,
        answer=trace.answer_text,
        steps=len(trace.calls),
        tokens=trace.tokens,
        latency_ms=trace.end.latency_ms,
        cost=cost_of(trace, model),
        tool_errors=sum(not call.success for call in trace.calls),
        duplicate_calls=len(trace.duplicate_calls),
        parse_errors=sum(call.status == "parse_error" for call in calls),
    )


async def run_checks(
    task: Task,
    trace: Trace,
    reviewers: Reviewers,
    model: Model | None = None,
    *,
    judged: bool = True,
    classes: Classes | None = None,
) -> list[CheckRun]:
    """Runs the task's checks. Of a trial that did not finish, only the outcome is checked. Raises CannotScore."""
    evidence = {turn: _evidence(trace, turn, model, classes or {}) for turn, _ in task.evaluations()}
    ran = []
    for check, turn, wanted in task.checks:
        seen = evidence[turn]
        if not trace.finished and check.needs is not Needs.OUTCOME:
            continue
        if not judged and check.needs is Needs.JUDGE:
            continue
        if check.only_forbids and check.needs is Needs.ANSWER and seen.is_silent:
            continue  # an empty answer earns no credit for what it does not say
        results = [CheckRun(check, seen, result) for result in await check.ask(wanted, seen, reviewers)]
        if turn is None and trace.farewell and isinstance(check, AnswerRequirement | AnswerBan):
            # The parting words may have been a "yes", so the reply can meet a requirement, and can break a ban.
            later = replace(seen, answer=without_reasoning(trace.farewell.text), answered_at=trace.farewell.step_index)
            others = [CheckRun(check, later, result) for result in await check.ask(wanted, later, reviewers)]
            results = (min if check.only_forbids else max)(results, others, key=_share_passed)
        ran += results
    return ran


def _share_passed(ran: Sequence[CheckRun]) -> float:
    return fmean([one.result.passed for one in ran] or [True])


def _evidence(trace: Trace, turn: int | None, model: Model | None, classes: Classes) -> Evidence:
    part = trace.turn(turn)
    timed = part.last_answer if turn else trace.end
    return Evidence(
        turn=turn,
        answer=without_reasoning(part.answer_text),
        answered_at=part.last_answer.step_index if part.last_answer else None,
        steps=part.steps,
        calls=part.calls,
        earlier_calls=[call for call in trace.calls if turn and call.turn < turn],
        duplicate_calls=part.duplicate_calls,
        tokens=part.tokens,
        cost=cost_of(part, model),
        seconds=timed.latency_ms / 1000 if timed else 0,
        end=trace.end,
        classes=classes,
    )


def score(
    measured: TrialResult, ran: Sequence[CheckRun], settings: Scoring, own_rules: Sequence[LabelRule]
) -> TrialResult:
    """Combines the results of the checks into the trial's scores.

    A trial passes if every check does. Its score runs from 0 to 1, and the config's `scoring` has the weights:

    - *Process* is the share of trajectory checks that pass. Each that fails is a *violation*.
    - *Result* is the share of the other checks that pass, or 1 with none. A rubric's weighted mean, scaled to run from
      0 to 1, makes up `judge_weight` of it. Each failed `reference`, `grounded`, `run` or `files.unchanged` then halves
      it.
    - The *score* is the result, less `penalty` for each violation. With `combine: weighted`, the result makes up
      `result_weight` of it, and process the rest.

    So by default, passing one of two checks with one violation scores 0.5 - 0.1 = 0.4. A crash or timeout scores 0.
    """
    failures = [_failure(one, own_rules) for one in ran if not one.result.passed]
    if measured.outcome in FAILED:
        return as_failed(measured, failures[0])
    if not failures and all(one.check.needs is Needs.OUTCOME for one in ran):
        return measured  # finishing earns no score by itself

    rules, process, grades = [], [], []
    for check, _, given in ran:
        if given.grade is not None:
            grades.append(given.grade)
        elif check.needs in (Needs.TRAJECTORY, Needs.OUTCOME):
            process.append(given.passed)
        else:
            rules.append(given.passed)
    result, process_score = fmean(rules or [True]), fmean(process or [True])
    by_judge = fmean(grades) if grades else None
    if by_judge is not None:
        result = (1 - settings.judge_weight) * result + settings.judge_weight * by_judge
    result /= 2 ** sum(given.vital and not given.passed for _, _, given in ran)
    if settings.combine == "penalty":
        final = max(0.0, result - settings.penalty * process.count(False))
    else:
        final = settings.result_weight * result + (1 - settings.result_weight) * process_score
    scores = {"score": round(final, 6), "result_score": round(result, 6), "process_score": round(process_score, 6)}
    return measured.model_copy(update=scores | {"judge_score": by_judge, "passed": not failures, "failures": failures})


def with_values(result: TrialResult, outcomes: Iterable[tuple[Check[Any], CheckOutcome]]) -> TrialResult:
    """Adds what the checks measured. A value that several turns give is their mean, and the label is the last one."""
    given: dict[tuple[str, str], list[float]] = {}
    label = None
    for check, outcome in outcomes:
        label = outcome.label or label
        for name, value in outcome.values.items():
            given.setdefault((check.name, name), []).append(value)
    values = {}
    for (check_name, name), numbers in given.items():
        only_verdicts = all(isinstance(number, bool) for number in numbers)
        # Two checks may use one name, as a scorer and a rubric's dimension can.
        values[f"{check_name}:{name}" if name in values else name] = all(numbers) if only_verdicts else fmean(numbers)
    return result.model_copy(update={"values": values, "label": label}) if values or label else result


def with_worst_values(result: TrialResult, entry: Entry) -> TrialResult:
    """A trial that crashed or timed out counts as wrong in every metric that its task has."""
    outcomes = []
    for check, _, wanted in entry.task.checks:
        outcomes += [(check, outcome) for outcome in check.unanswered(wanted, entry.classes)]
    return with_values(result, outcomes)


def without_score(result: TrialResult) -> TrialResult:
    """For a task with no check. A failure stays, but a score of 0 would count in means where its successes do not."""
    return result.model_copy(update={"score": None, "result_score": None, "process_score": None})


def as_failed(result: TrialResult, failure: Failure) -> TrialResult:
    return result.model_copy(update={"score": 0.0, "result_score": 0.0, "process_score": 0.0, "failures": [failure]})


def _failure(failed: CheckRun, own_rules: Sequence[LabelRule]) -> Failure:
    """Explains a failed check. The config's label rules come before the check's own, and replace those of one name."""
    check, seen, result = failed
    own = [
        Label(rule.name, rule.labels, rule.suggestion, rule.has, rule.lacks)
        for rule in own_rules
        if (not rule.check or check.name in rule.check) and (not rule.tool or result.tool in rule.tool)
    ]
    replaced = {rule.name for rule in own_rules}
    message, built_in = result.message, check.labels
    if WRONG_ANSWER in built_in and (cause := why_unfinished(seen)):
        message, built_in = f"{cause}: {message}", (*UNFINISHED, *built_in)
    matching, step = explain(result, seen, own + [rule for rule in built_in if rule.name not in replaced])
    return Failure(
        check=check.name,
        message=f"turn {seen.turn}: {message}" if seen.turn else message,
        step=step,
        labels=list(dict.fromkeys(label for rule in matching for label in rule.labels)),
        suggestion=next((rule.suggestion for rule in matching if rule.suggestion), ""),
    )


@dataclass(frozen=True)
class Grader:
    """Grades trials, with the config's label rules and the stored reviews."""

    environment: Environment
    label_rules: Sequence[LabelRule]
    reviews: Sequence[Reviews]  # the first that has a score for an answer counts

    async def grade(
        self,
        entry: Entry,
        key: str,
        trace: Trace,
        model: Model | None,
        pool: SupportPool,
        judge: TrialJudge | None,
        observations: Observations,
    ) -> Graded:
        """Runs the task's checks on the trace. With no `judge`, the checks that need one are left out."""
        measured = measure(key, trace, model)
        if trace.outcome == "error":
            return Graded(measured)
        reviewers = _Reviewers(self, entry, key, trace, pool, judge, observations)
        try:
            ran = await run_checks(entry.task, trace, reviewers, model, judged=judge is not None, classes=entry.classes)
        except (CannotScore, Outage) as error:
            return Graded(measured.model_copy(update={"outcome": "error", "error": str(error)}))
        measured.judge, measured.reviews = reviewers.judged, reviewers.asked
        if trace.finished:
            measured = with_values(measured, [(one.check, one.result) for one in ran])
        else:
            measured = with_worst_values(measured, entry)
        result = score(measured, ran, entry.scoring, self.label_rules)
        if not entry.task.checked:
            return Graded(without_score(result))
        without_people = [one for one in ran if one.check.needs is not Needs.PERSON]
        unreviewed = None
        if len(without_people) < len(ran):
            unreviewed = score(measured, without_people, entry.scoring, self.label_rules)
        return Graded(result, unreviewed)

    async def by_judge_alone(
        self, entry: Entry, trace: Trace, pool: SupportPool, judge: TrialJudge | None
    ) -> tuple[bool, str]:
        """Whether every check that the judge answers passes, and the judge's reasons. Raises CannotScore."""
        reviewers = _Reviewers(self, entry, "0", trace, pool, judge, Observations())
        outcomes: list[CheckOutcome] = []
        for check, turn, wanted in entry.task.checks:
            if check.needs is Needs.JUDGE:
                outcomes += await check.ask(wanted, _evidence(trace, turn, None, entry.classes), reviewers)
        faults = [outcome.message for outcome in outcomes if not outcome.passed]
        reasons = [f"{given.reason} ({given.dimension}: {given.score:g} of 5)" for given in reviewers.judged]
        return not faults, "; ".join(faults or reasons)


@dataclass
class _Reviewers:
    """Answers the checks of one trial, and keeps what the judge said and what people were asked."""

    grader: Grader
    entry: Entry
    key: str
    trace: Trace
    pool: SupportPool
    ask_judge: TrialJudge | None
    observations: Observations  # the trial's, to which its scorers add
    rubric_scores: dict[str, JudgeScore] = field(default_factory=dict)
    judged: list[JudgeScore] = field(default_factory=list)
    asked: list[Review] = field(default_factory=list)

    @property
    def judge_pass(self) -> float | None:
        return self.entry.scoring.judge_pass

    async def judge(self, criterion: Criterion, seen: Evidence) -> tuple[float, str]:
        if self.ask_judge is None:
            raise CannotScore("this task needs a judge. Add `scoring.judge` to the config.")
        if isinstance(criterion, JudgeQuestion):
            given = await self.ask_judge.answer(criterion, seen.turn)
            self.judged.append(given)
            return given.score, given.reason
        if not self.rubric_scores:
            self.rubric_scores = {one.dimension: one for one in await self.ask_judge.score_rubric()}
            self.judged += self.rubric_scores.values()
        given = self.rubric_scores[criterion.in_turn(seen.turn).dimension]
        return given.score, given.reason

    async def scorer(self, name: str, seen: Evidence, args: dict[str, Any] | None = None) -> Any:
        offered = {
            "answer": seen.answer,
            "state": seen.end.state,
            "calls": [to_record(call) for call in seen.calls],
            "trace": [to_record(step) for step in seen.steps],
            "task": self.entry.task.model_dump(),
        }
        if "retrieved" not in (args or {}):  # a task's own argument may have that name
            offered["retrieved"] = seen.retrieved or []
        return await self._run("score", self.entry.scorers[name], offered, args or {})

    async def javascript(self, code: str, seen: Evidence, args: dict[str, Any]) -> Any:
        offered = {"code": code, "output": seen.answer, "context": self._context(seen, args)}
        return await self._run("javascript", InlineScript("a JavaScript scorer", self.entry.path), offered, {})

    async def assertion(self, language: str, given: dict[str, Any], seen: Evidence, config: dict[str, Any]) -> Any:
        context = self._context(seen, config)
        for call in self.trace.model_calls[:1]:  # in promptfoo, `prompt` is what the model was sent
            messages = objects_in(call.prompt)
            context["prompt"] = text_of(messages[0].get("content")) if len(messages) == 1 else to_text(messages)
        script = InlineScript("a promptfoo assertion", self.entry.path)
        return await self._run(f"{language} assertion", script, given | {"context": context}, {})

    def _context(self, seen: Evidence, args: dict[str, Any]) -> dict[str, Any]:
        """The `context` that JavaScript scorers and promptfoo's assertions get, in promptfoo's shape."""
        message = self.trace.messages[: seen.turn][-1]
        variables = {"message": message, **self.entry.task.input.context}
        context: dict[str, Any] = {"vars": variables, "prompt": message, "test": {"vars": variables}, "config": args}
        calls = [to_record(call) for call in seen.calls]
        context["retrieved"] = seen.retrieved or []
        return context | {"providerResponse": {"output": seen.answer}, "state": seen.end.state, "calls": calls}

    async def _run(
        self, action: str, code: SupportFunction | InlineScript, offered: dict[str, Any], args: dict[str, Any]
    ) -> Any:
        sample = scorer_sample(self.entry, self.key)
        reply = await self.grader.environment.run(
            lambda machine: self.pool.run(machine, action, code, offered, self.observations, sample, args=args)
        )
        return reply["result"]

    def file(self, name: str) -> dict[str, Any]:
        return self.entry.data[name]

    def person(self, question: str, seen: Evidence) -> int | None:
        key = digest([seen.turn, seen.whole_answer.strip()])
        mark_id = human_mark_id(self.entry.task, question, key)
        scores = (reviews.score_of(mark_id, (self.entry.hash, key)) for reviews in self.grader.reviews)
        given = next(filter(None, scores), None)
        message = "\n".join(self.trace.messages[: seen.turn])
        asked = {"question": question, "message": message, "answer": seen.answer, "turn": seen.turn}
        self.asked.append(Review.model_validate(asked | {"key": key, "mark_id": mark_id, "score": given}))
        return given


def scorer_sample(entry: Entry, key: str) -> tuple[str, str]:
    """The sample under which the model calls of a trial's scorers are cached."""
    return f"scorer of {entry.task.id}", verdict_sample(key)


def publishable(result: TrialResult, hide: Callable[[str], str], trace_path: str | None) -> TrialResult:
    """The result for reports. It is redacted before it is shortened, since half a value would not match its rule."""

    def clean(record: R, limit: int | None = None, **more: Any) -> R:
        texts = {name: text for name, text in vars(record).items() if text and name in _TEXT_LIMITS}
        hidden = {name: shorten(hide(text), limit or _TEXT_LIMITS[name]) for name, text in texts.items()}
        return record.model_copy(update=hidden | more)

    return clean(
        result,
        trace=trace_path,
        failures=[clean(failure) for failure in result.failures],
        judge=[clean(given) for given in result.judge],
        reviews=[clean(review, _REVIEW_LIMIT) for review in result.reviews],
    )
