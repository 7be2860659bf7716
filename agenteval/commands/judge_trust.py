"""How far the judge behind a run or a diff can be trusted, going by people's marks.

With marks in `.agenteval/reviews.jsonl`, a report says how well the judge agrees with them. A judge is *no better than
chance* if kappa's interval reaches down to 0 and stays under a useful kappa. The verdict is then at best `incomplete`,
unless a commit has `Agenteval-Accept: judge`. Base's marks outrank the branch's, so deleting marks does not lift that.

Cached verdicts cost nothing. Where they leave open whether the judge beats chance, as on a fresh CI machine, it is
asked about a batch of marks at a time, until the interval is above 0. These calls come after the trials and count
towards the caps. `--dry-run` leaves them out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.jsondata import digest
from agenteval.core.wording import shorten
from agenteval.runner.marked_answers import JudgedMark, cached_verdicts, judge_marks, usable_marks
from agenteval.runner.resources import Resources
from agenteval.stats.agreement import LEAST_MARKS, AgreementFigures, can_test_a_judge, measure_agreement
from agenteval.suite.config.models import OwnModel
from agenteval.suite.library.loading import Library
from agenteval.versions.store.marks import Mark

_MOST_MARKS = 100
"""Marks that a run or a diff asks the judge about, at most"""
_LONGEST_CAUSE = 300


def known_marks(resources: Resources) -> list[Mark]:
    """The marks of all the command's versions. Base's outrank head's, so a branch cannot delete or reverse one."""
    marks: dict[str, Mark] = {}
    for reviews in resources.grader.reviews:
        marks = reviews.marks | marks
    return list(marks.values())


@dataclass(frozen=True)
class JudgeTrust:
    """Tests one judge, with one library's rubrics, on people's marks."""

    resources: Resources
    library: Library
    judge: OwnModel | None
    accepted: bool | None = None  # whether a commit accepts a poor judge; None where no trailer applies, as in a run

    def findings(self, *, of_pairs: bool) -> Iterator[Finding]:
        """One line on how well the judge agrees with the marks of single answers, or with those of pairs."""
        marks = [mark for mark in known_marks(self.resources) if mark.is_pair == of_pairs]
        if not marks:
            return
        marks = usable_marks(self.resources, self.library, self.judge, marks)
        judged, cause = self._verdicts(marks)
        noun = "pairs" if of_pairs else "answers"
        if cause:
            cause = shorten(self.resources.redaction.text(cause), _LONGEST_CAUSE).rstrip(".")
            yield catalogue.JUDGE_UNCHECKED(f"The judge could not be tested on the marked {noun}: {cause}.")
        if not judged:
            return
        figures = _measured(judged)
        part = "" if figures.marks == len(marks) else f" of the {len(marks):,}"
        line = f"The judge agreed with people on {figures.agreement:.0%} of {figures.marks:,}{part} marked {noun}"
        line += f" ({_beside_chance(figures)})."
        if not figures.no_better_than_chance:
            yield catalogue.JUDGE_AGREEMENT(line)
        elif self.accepted:
            yield catalogue.JUDGE_AGREEMENT(f"{line} That is no better than chance, which a commit accepts.")
        else:
            kind = catalogue.JUDGE_NO_BETTER_THAN_CHANCE
            fix = "Read where they differ with `agenteval judge`, then edit the rubric or use a stronger judge."
            if self.accepted is not None:
                fix += " To go on without, commit `Agenteval-Accept: judge`."
            yield kind(f"{line} That is no better than chance, so its verdicts show nothing.", fix)

    def _verdicts(self, marks: Sequence[Mark]) -> tuple[list[JudgedMark], str]:
        """The verdicts that are known or worth asking for and, if some that were needed could not be had, why."""
        judged = cached_verdicts(self.resources, self.library, self.judge, marks)
        if not can_test_a_judge([mark.mark if mark.is_pair else mark.passed for mark in marks]):
            return judged, ""
        cached = {one.mark.id for one in judged}
        # This order is as good as random, and the same on every machine.
        waiting = sorted((mark for mark in marks if mark.id not in cached), key=lambda mark: digest(mark.id))
        cause = ""
        while waiting and len(judged) < _MOST_MARKS and not _beats_chance(judged):
            count = min(LEAST_MARKS, _MOST_MARKS - len(judged))
            verdicts = judge_marks(self.resources, self.library, self.judge, waiting[:count])
            judged, waiting = judged + verdicts.judged, waiting[count:]
            if verdicts.unjudged:
                _, cause = verdicts.unjudged[0]
            if len(verdicts.unjudged) > len(verdicts.judged):
                break  # It is an outage or a cap, and not one hard answer.
        is_settled = _beats_chance(judged) or (judged and _measured(judged).no_better_than_chance)
        return judged, "" if is_settled else cause


def _measured(judged: Sequence[JudgedMark]) -> AgreementFigures:
    return measure_agreement([one.rating for one in judged])


def _beats_chance(judged: Sequence[JudgedMark]) -> bool:
    interval = _measured(judged).kappa_interval if len(judged) >= LEAST_MARKS else None
    return interval is not None and interval[0] > 0


def _beside_chance(figures: AgreementFigures) -> str:
    if figures.kappa_interval is None:
        return "all have the same mark, which cannot test a judge"
    low, high = figures.kappa_interval
    kappa = f"kappa {figures.kappa:z.2f}, 95% interval {low:z.2f} to {high:z.2f}"
    return kappa if figures.always_pass is None else f'{kappa}; always saying "pass" gets {figures.always_pass:.0%}'
