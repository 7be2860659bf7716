"""Measures the judge against people's marks, for one version or for two. It runs no agent.

`agenteval judge` gives *agreement*, the share of marked answers on which the judge and a person say the same, and
Cohen's *kappa*, which is 0 for chance and 1 for full agreement. The intervals treat marks as independent.

- The judge passes an answer if all the task's `llm_rubric`, `reference` and `grounded` checks pass. A mark from 1 to 5
  passes with 3. An answer with several marks counts once, by the latest.
- Pairs get figures of their own. They are judged by the task's `prefer`, or else by the question that the person was
  asked. A verdict that flips with the order agrees only with the mark `tie`.
- Verdicts are cached, and shared with trials. What was redacted for the person is redacted for the judge.
- A mark is left out if its task is gone, has another input or asks the judge nothing, or if the answer is among the
  `scoring.judge.examples` of either version.
- A plain sheet has no tool calls, sources or earlier answers. Use `agenteval review` for tasks that need those.
- With a range, both versions judge the marks on disk. McNemar's exact test, two-sided at 5%, compares them. That takes
  at least six marks that only one version agrees with.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding, verdict
from agenteval.core.results.judge import Disagreement, JudgeChange, JudgeFigures, JudgeResult, PairFigures
from agenteval.core.results.reports import OnTrial
from agenteval.core.wording import first_few_counted, plural, shorten
from agenteval.runner.marked_answers import JudgedMark, MarkVerdicts, is_example, judge_marks
from agenteval.runner.resources import Resources
from agenteval.stats.agreement import Rating, compare_judges, measure_agreement
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.library.loading import Library
from agenteval.suite.options import Options
from agenteval.versions.project import Project, stamp
from agenteval.versions.store.mark_sheets import marks_from_sheet
from agenteval.versions.store.marks import Mark
from agenteval.versions.store.reviews import read_marks, reviews_without_answers
from agenteval.versions.version import Version

_LONGEST_ANSWER = 2000
_LONGEST_REASON = 500


@dataclass(frozen=True, kw_only=True)
class JudgeRequest:
    """The arguments of `agenteval judge`."""

    sheet: Path | None = None  # None: the marks of the reviews
    range: str | None = None  # None: the working tree alone
    min_agreement: float | None = None
    options: Options = field(default_factory=Options)

    def __post_init__(self) -> None:
        if self.min_agreement is not None and not 0 <= self.min_agreement <= 1:
            raise AgentevalError("--min-agreement must be from 0 to 1, such as 0.8.")


def check_judge(project: Project, request: JudgeRequest, progress: OnTrial | None = None) -> JudgeResult:
    versions = _versions(project, request.range)
    head, library = versions[-1], project.library(versions[-1])
    project.require_whole(library, head.revision)
    if head.config.scoring.judge is None:
        raise AgentevalError(f"There is no judge. Add `scoring: {{judge: {{model: NAME}}}}` to {CONFIG_PATH}.")
    given = _selected_marks(project, request, library)
    # An example of either side is left out of both, so that they are measured on the same marks.
    marks = [mark for mark in given if not any(is_example(mark, project.library(one)) for one in versions)]

    with Resources(versions, request.options.trial_settings(head.config)) as resources:
        *of_base, of_head = _ask(project, resources, versions, marks, progress)
        change = _change(of_base[0], of_head) if of_base else None
        findings = [
            *_left_out(project, request, of_head),
            *_unjudged(resources, of_head, "the judge"),
            *(finding for side in of_base for finding in _unjudged(resources, side, "base's judge")),
            *_by_kind(of_head, request.min_agreement),
            *(_compared(change) if of_base and of_head.judged else ()),
            *resources.findings,
        ]
        disagreements = [_disagreement(resources, library, one) for one in of_head.judged if not one.agrees]

    answers = [one.rating for one in of_head.judged if not one.mark.is_pair]
    pairs = [one for one in of_head.judged if one.mark.is_pair]
    return JudgeResult(
        **dict(_figures(answers or [one.rating for one in pairs])),
        verdict=verdict(["judged"] if of_head.judged else [], findings),
        findings=findings,
        usage=resources.usage,
        model=head.config.scoring.judge.model,
        head=stamp(head, library, None),
        base=stamp(versions[0], project.library(versions[0]), None) if of_base else None,
        pairs=_pair_figures(pairs) if pairs else None,
        change=change,
        examples=len(given) - len(marks),
        disagreements=disagreements,
    )


def _versions(project: Project, spec: str | None) -> list[Version]:
    """Head, after base if there is a range."""
    if spec is None:
        return [project.version(project.revisions.resolve(None))]
    sides = project.revisions.resolve_range(spec)
    head = project.version(sides.head)
    return [project.version(sides.base, head.config), head]


def _selected_marks(project: Project, request: JudgeRequest, library: Library) -> list[Mark]:
    marks = marks_from_sheet(request.sheet) if request.sheet else read_marks(project.root)
    if not request.options.selection:
        return marks
    chosen = set(request.options.selection.choose(library.entries.values()))
    return [mark for mark in marks if mark.task_id in chosen]


def _ask(
    project: Project, resources: Resources, versions: Sequence[Version], marks: Sequence[Mark], progress: OnTrial | None
) -> list[MarkVerdicts]:
    """Each version's verdicts. Head is asked first, so that a cap is spent on the judge that is to be used."""
    for judge in filter(None, (version.config.scoring.judge for version in versions)):
        if resources.settings.run.max_cost is not None and not resources.own_models.has_price(judge):
            raise AgentevalError("max_cost needs a `price` on scoring.judge. Add one, or use max_calls.")
    done = 0

    def count_one() -> None:
        nonlocal done
        done += 1
        if progress:
            progress(resources.usage.model_copy(update={"trials": done}), len(marks) * len(versions))

    sides = [
        judge_marks(resources, project.library(version), version.config.scoring.judge, marks, count_one)
        for version in reversed(versions)
    ]
    return sides[::-1]


def _figures(ratings: Sequence[Rating]) -> JudgeFigures:
    if not ratings:
        return JudgeFigures()
    found = measure_agreement(ratings)
    return JudgeFigures(
        marks=found.marks,
        agreement=found.agreement,
        agreement_interval=found.agreement_interval,
        kappa=found.kappa,
        kappa_interval=found.kappa_interval,
        always_pass=found.always_pass,
        too_lenient=found.too_lenient.count,
        too_harsh=found.too_harsh.count,
        marked_fail=found.too_lenient.of,
        marked_pass=found.too_harsh.of,
    )


def _pair_figures(pairs: Sequence[JudgedMark]) -> PairFigures:
    ratings = [one.rating for one in pairs]
    return PairFigures(
        **dict(_figures(ratings)),
        flipped=sum(one.flipped for one in pairs),
        always_commonest=measure_agreement(ratings).always_commonest,
        one_order=_figures([(str(one.mark.mark), one.with_a_first) for one in pairs]),
    )


def _disagreement(resources: Resources, library: Library, judged: JudgedMark) -> Disagreement:
    mark, redaction = judged.mark, resources.redaction
    entry = library.entries.get(mark.task_id)

    def hidden(text: str, limit: int) -> str:
        for answer in mark.answers:
            text = redaction.hider(entry, answer.trace())(text) if entry else redaction.text(text)
        return shorten(text, limit)

    words: dict[Any, str] = {True: "pass", False: "fail"}
    person, judge = (words.get(choice, str(choice)) for choice in judged.rating)
    first, *second = [hidden(answer.text, _LONGEST_ANSWER) for answer in mark.answers]
    return Disagreement(
        task=mark.task_id,
        answer=first,
        answer_b=second[0] if second else None,
        mark=person,
        judge=judge,
        reason=hidden(judged.reason, _LONGEST_REASON),
    )


def _change(base: MarkVerdicts, head: MarkVerdicts) -> JudgeChange | None:
    by_base = {one.mark.id: one.agrees for one in base.judged}
    agreed = [(by_base[one.mark.id], one.agrees) for one in head.judged if one.mark.id in by_base]
    if not agreed:
        return None
    shift = compare_judges(agreed)
    return JudgeChange(
        direction=("more" if shift.delta > 0 else "less") if shift.is_beyond_noise() else "within_noise",
        marks=len(agreed),
        base_agreement=sum(of_base for of_base, _ in agreed) / len(agreed),
        head_agreement=sum(of_head for _, of_head in agreed) / len(agreed),
        delta=shift.delta,
        interval=shift.interval,
        gained=shift.gained,
        lost=shift.lost,
        p_value=shift.p_value,
    )


def _compared(change: JudgeChange | None) -> Iterator[Finding]:
    if change is None:
        yield catalogue.JUDGES_NOT_COMPARED("Base has a verdict on none of these marks, so only head is measured.")
    elif change.direction == "less":
        moved = f"from {change.base_agreement:.0%} to {change.head_agreement:.0%}"
        yield catalogue.JUDGE_AGREES_LESS(f"Agreement with people fell {moved}, by more than noise explains.")


def _left_out(project: Project, request: JudgeRequest, verdicts: MarkVerdicts) -> Iterator[Finding]:
    tasks_by_cause = defaultdict(list)
    for mark, cause in verdicts.unusable:
        tasks_by_cause[cause].append(mark.task_id)
    for review in () if request.sheet else reviews_without_answers(project.root):
        tasks_by_cause["an earlier release stored them without the answer's text"].append(review.task_id)
    for cause, tasks in tasks_by_cause.items():
        names = first_few_counted(list(dict.fromkeys(tasks)), 5)
        yield catalogue.MARKS_LEFT_OUT(f"The figures leave out {plural(len(tasks), 'mark')} of {names}: {cause}.")
    if not verdicts.judged and not verdicts.unjudged:
        yield catalogue.NO_USABLE_MARKS("There is no mark that the judge can be tested on.")


def _unjudged(resources: Resources, verdicts: MarkVerdicts, whose: str) -> Iterator[Finding]:
    if verdicts.unjudged:
        mark, cause = verdicts.unjudged[0]
        cause = shorten(resources.redaction.text(cause), _LONGEST_REASON).rstrip(".")
        count = len(verdicts.unjudged)
        yield catalogue.MARKS_UNJUDGED(
            f"{plural(count, 'mark')} got no verdict from {whose}. For {mark.task_id}: {cause}."
        )


def _by_kind(verdicts: MarkVerdicts, least: float | None) -> Iterator[Finding]:
    """Single answers and pairs are different questions to the judge, so each kind must do well by itself."""
    for noun, is_pair in (("answer", False), ("pair", True)):
        judged = [one for one in verdicts.judged if one.mark.is_pair == is_pair]
        if not judged:
            continue
        found = measure_agreement([one.rating for one in judged])
        marked = plural(found.marks, f"marked {noun}")
        # A mark with no verdict might have agreed, so it cannot be what fails the gate.
        unjudged = sum(mark.is_pair == is_pair for mark, _ in verdicts.unjudged)
        at_best = (sum(one.agrees for one in judged) + unjudged) / (found.marks + unjudged)
        if least is not None and at_best < least:
            message = f"Agreement on {marked} is {found.agreement:.1%}, under the minimum of {least:.1%}."
            yield catalogue.AGREEMENT_UNDER_MIN(message)
        if found.no_better_than_chance:
            yield catalogue.JUDGE_NO_BETTER_THAN_CHANCE(f"On {marked}, the judge does no better than chance.")
        elif found.kappa is not None and found.kappa <= 0:
            message = f"On {marked}, the judge did no better than chance, but they are too few to be sure."
            yield catalogue.JUDGE_UNPROVEN(message)
        if found.kappa is None:
            message = f"People gave all {marked} the same mark, so a judge that always says that would agree fully."
            yield catalogue.MARKS_ALL_ALIKE(message)
