"""The smallest set of changes that breaks a task: first the hunks, then the lines within them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from agenteval.search.causes import Proof
from agenteval.search.isolate import Report, isolate
from agenteval.search.ledger import Ledger, PassCriterion, Stopped
from agenteval.search.mixtures import Mixture, Mixtures
from agenteval.search.trials import Count, OnProgress, Progress, RunTrials


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Lines that break the task together, with no help from another cause."""

    lines: Mixture
    alone: Count  # base with only this cause
    # The same, less each of its parts in turn. Empty where that would leave just base.
    without: dict[Mixture, Count]
    left_in_head: Count | None  # head with only the other causes reverted, if there are others


@dataclass(frozen=True, kw_only=True)
class Answer:
    """Every count is of trials drawn after the answer was chosen."""

    lines: Mixture  # the lines of all the causes
    causes: tuple[Cause, ...]
    support: Mixture  # innocent, but applied with `lines` because they do not start otherwise
    revert: Mixture  # what to take out of head: `lines`, and whatever does not start without them
    base_with: Count  # base with `lines` and `support`
    head_without: Count  # head less `revert`


@dataclass(frozen=True, kw_only=True)
class BlameResult:
    status: Literal["found", "unchanged", "stopped"]
    reason: str = ""  # why there is no answer; with an answer, why it could not be narrowed from whole hunks
    answer: Answer | None = None
    criterion: PassCriterion = field(default_factory=PassCriterion)
    trials: int = 0


def blame(
    line_counts: Sequence[int],
    run: RunTrials[Mixture],
    *,
    width: int = 1,
    max_trials: int = 600,
    min_delta: float = 0.05,
    on_progress: OnProgress = lambda progress: None,
) -> BlameResult:
    """Search hunks that have `line_counts` line-level changes each; a count of 1 keeps a hunk whole.

    A trial's version is the set of (hunk, line) changes to apply to base: none is base, and all is head.
    """
    if any(count < 1 for count in line_counts):
        raise ValueError("every hunk must have at least one change")
    if not line_counts:
        return BlameResult(status="unchanged", reason="base and head are the same version")
    hunks = [frozenset((hunk, line) for line in range(count)) for hunk, count in enumerate(line_counts)]
    base: Mixture = frozenset()
    ledger = Ledger(run, base, base.union(*hunks), width=width, max_trials=max_trials, min_delta=min_delta)

    def reporter(stage: Literal["hunks", "lines"]) -> Report:
        return lambda chance, proving: on_progress(
            Progress(stage=stage, trials=ledger.spent, probability=chance, proving=proving)
        )

    result = _blame_hunks(hunks, ledger, reporter("hunks"))
    if result.answer and any(line > 0 for _, line in result.answer.lines):
        result = _narrow(result.answer, hunks, ledger, reporter("lines"))
    return replace(result, criterion=ledger.criterion, trials=ledger.spent)


def _blame_hunks(hunks: list[Mixture], ledger: Ledger[Mixture], report: Report) -> BlameResult:
    try:
        ledger.open()
        mixtures = Mixtures(ledger, hunks, suspects=(1 << len(hunks)) - 1)
        proof = isolate(mixtures, report, calibrate=True)
    except Stopped as stop:
        return BlameResult(status="stopped", reason=str(stop))
    if proof is None:
        return BlameResult(status="unchanged", reason="the task does no worse at head than at base")
    return BlameResult(status="found", answer=_answer(proof, mixtures))


def _narrow(proved: Answer, hunks: list[Mixture], ledger: Ledger[Mixture], report: Report) -> BlameResult:
    lines = [frozenset([line]) for line in sorted(proved.lines)]
    innocent = [hunk for hunk in hunks if not hunk <= proved.lines]
    mixtures = Mixtures(ledger, lines + innocent, suspects=(1 << len(lines)) - 1)
    try:
        proof = isolate(mixtures, report, calibrate=False)
    except Stopped as stop:
        return BlameResult(status="found", answer=proved, reason=str(stop))
    if proof is None:
        return BlameResult(status="found", answer=proved, reason="no set of its lines could be proved")
    return BlameResult(status="found", answer=_answer(proof, mixtures))


def _answer(proof: Proof, mixtures: Mixtures) -> Answer:
    lines = mixtures.lines
    causes = (
        Cause(
            lines=lines(cause),
            alone=proof.count(alone),
            without={lines(part): proof.count(lesser) for part, lesser in without.items()},
            left_in_head=proof.left_in_head.get(cause),
        )
        for cause, alone, without in zip(proof.causes, proof.alone, proof.without, strict=True)
    )
    return Answer(
        lines=lines(proof.guilty),
        causes=tuple(causes),
        support=lines(proof.applied & ~proof.guilty),
        revert=lines(proof.revert),
        base_with=proof.count(proof.applied),
        head_without=proof.count(proof.reverted),
    )
