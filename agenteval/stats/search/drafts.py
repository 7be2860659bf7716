"""Proves that a proposed task guards a line of a prompt: it passes steadily with the line, and fails without it.

A screen of two to four trials turns most useless proposals away. The proof then uses new trials, in two sequential
tests: that the task passes more than half of the time with the line, and that it fails more than half of the time
without it. The evidence of each is an e-value, and both must reach 1 / ERROR_RATE. A task of which either claim is
false is therefore kept with a chance of at most ERROR_RATE (Ville's inequality), and one that ignores the line far more
rarely. Last, the task must still pass when the line is paraphrased.

Only passes and failures count. A score that falls while the task still passes proves nothing here.
"""

import math
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from agenteval.stats.search.batching import run_in_batches
from agenteval.stats.search.coverage import ERROR_RATE, WHOLE, Lines
from agenteval.stats.search.trials import DoesNotStart, HighCount, NotEvaluated, Scored, SearchOutcome

_STEADY = 0.9  # how often a good task is taken to do as expected. It sets the cost, and the proof does not rest on it.
_COIN = 0.5  # the rate that the proof rules out, on each side
_BRITTLE = 0.1  # the pass rate that the trials on a paraphrase rule out
_FUTILE_E_VALUE = 1 / 30  # a test gives up below this, which loses a good task at most once in 30
_SCREEN_TRIES = 2  # on each side
_MAX_PROOF_TRIALS = 40  # on each side
_MAX_PARAPHRASE_TRIALS = 11
_TRIALS_AT_ONCE = 4  # of one test; more would be wasted on a task that is about to be rejected

Reason = Literal["passes-without", "fails-with", "flaky", "fails-on-paraphrase", "does-not-start", "stopped"]
# These are faults of the task, whichever line showed them, so they also undo the lines that it was proved to guard.
_FAULTS_OF_THE_TASK: tuple[Reason, ...] = ("fails-with", "flaky", "fails-on-paraphrase", "stopped")


class PromptVariant(NamedTuple):
    """The prompt with some lines left out, or some paraphrased. With neither, it is the whole prompt."""

    without: Lines = WHOLE
    paraphrased: Lines = WHOLE


class DraftTrial(NamedTuple):
    """One trial of a proposed task. Derive its key from `position`, and a repeated proof replays from the cache."""

    task: str
    without: Lines
    paraphrased: Lines
    position: int


# Runs one batch, concurrently if it likes, and returns the outcomes in the same order.
RunDraftTrials = Callable[[Sequence[DraftTrial]], Sequence[SearchOutcome]]


class LineProof(NamedTuple):
    """How many trials passed, of those that prove a line guarded. The screen's trials are not among them."""

    with_line: HighCount
    without_line: HighCount
    paraphrased: HighCount


class Rejection(NamedTuple):
    """Why a task is not shown to guard a line."""

    reason: Reason
    passed: HighCount = HighCount(0, 0)  # of the trials that the reason speaks of
    detail: str = ""  # what stopped the trials


@dataclass
class DraftResult:
    """What became of one proposal. It is to be kept if it guards any line."""

    guards: dict[int, LineProof] = field(default_factory=dict)
    rejected: dict[int, Rejection] = field(default_factory=dict)  # the other lines that were tried
    trials: int = 0

    @property
    def rejection(self) -> Rejection | None:
        """Why it guards no line: a fault of the task if one was found, or else the reason for its first line."""
        if self.guards:
            return None
        reasons = list(self.rejected.values())
        faults = [one for one in reasons if one.reason in _FAULTS_OF_THE_TASK]
        return next(iter(faults or reasons), None)


class DraftCost(NamedTuple):
    """How many trials one proposal takes."""

    typical: int  # if it is kept, and always does as expected; one that is plainly useless takes two or three
    most: int


def prove_drafts(candidates: Mapping[str, Sequence[int]], run: RunDraftTrials) -> dict[str, DraftResult]:
    """Try each proposed task on each of the lines that it is meant to guard, in the order given."""
    proofs = {task: _TaskProof(steady=None) for task in candidates}
    _run_proofs({task: proof.prove(candidates[task]) for task, proof in proofs.items()}, run, proofs)
    return {task: proof.result for task, proof in proofs.items()}


def prove_further_lines(
    kept: Mapping[str, DraftResult], lines: Mapping[str, Sequence[int]], run: RunDraftTrials
) -> None:
    """Try tasks that were kept on more `lines`, and add what is found to their results in `kept`.

    A task has already shown that it passes steadily, so a line that it does not need costs two trials. It keeps the
    lines that it has, whatever happens here.
    """
    proofs, steps = {}, {}
    for task, further in lines.items():
        result = kept[task]
        proofs[task] = _TaskProof(steady=next(iter(result.guards.values())).with_line, result=result)
        steps[task] = proofs[task].try_lines(further)
    _run_proofs(steps, run, proofs)


def trials_per_draft(lines: int = 1) -> DraftCost:
    """The cost of a proposal that is tried on this many lines."""
    one_side = 1 + _RateTest(PromptVariant(), True).trials_to_proof
    paraphrase = _RateTest(PromptVariant(), True, rules_out=_BRITTLE).trials_to_proof
    one_side_at_most = _SCREEN_TRIES + _MAX_PROOF_TRIALS
    # Until one line is proved, the trials with the whole prompt go on from where the last line left them.
    return DraftCost(
        typical=one_side + lines * (one_side + paraphrase),
        most=one_side_at_most + lines * (one_side_at_most + _MAX_PARAPHRASE_TRIALS),
    )


@dataclass
class _RateTest:
    """A sequential test that a task's trials on one prompt pass, or fail, more often than `rules_out`."""

    prompt: PromptVariant
    should_pass: bool
    rules_out: float = _COIN
    max_trials: int = _MAX_PROOF_TRIALS
    passes: int = 0
    trials: int = 0

    @property
    def tally(self) -> HighCount:
        return HighCount(self.passes, self.trials)

    @property
    def e_value(self) -> float:
        as_expected = self.passes if self.should_pass else self.trials - self.passes
        gain, loss = _STEADY / self.rules_out, (1 - _STEADY) / (1 - self.rules_out)
        return gain**as_expected * loss ** (self.trials - as_expected)

    @property
    def trials_to_proof(self) -> int:
        """How many more trials it needs, if all of them go as expected."""
        return max(0, math.ceil(math.log(1 / ERROR_RATE / self.e_value, _STEADY / self.rules_out)))

    @property
    def is_futile(self) -> bool:
        return self.e_value < _FUTILE_E_VALUE or self.trials + self.trials_to_proof > self.max_trials


class _Rejected(Exception):
    """The task is not shown to guard the line that is being tried."""

    def __init__(self, rejection: Rejection) -> None:
        self.rejection = rejection


_Steps = Generator[list[PromptVariant], list[SearchOutcome], None]


class _TaskProof:
    """One task's proof. A method that needs trials yields the prompt for each, and is sent their outcomes."""

    def __init__(self, steady: HighCount | None, result: DraftResult | None = None) -> None:
        self.result = result or DraftResult()
        self._whole = _RateTest(PromptVariant(), should_pass=True)
        if steady:
            self._whole.passes, self._whole.trials = steady

    def prove(self, lines: Sequence[int]) -> _Steps:
        yield from self.try_lines(lines)
        if any(one.reason in _FAULTS_OF_THE_TASK for one in self.result.rejected.values()):
            self.result.guards.clear()

    def try_lines(self, lines: Sequence[int]) -> _Steps:
        """Try one line after another, until a fault of the task shows."""
        for line in lines:
            if line in self.result.guards or line in self.result.rejected:
                continue
            try:
                yield from self._try_line(line)
            except _Rejected as rejected:
                self.result.rejected[line] = rejected.rejection
                if rejected.rejection.reason in _FAULTS_OF_THE_TASK:
                    return

    def _try_line(self, line: int) -> _Steps:
        only = frozenset({line})
        whole = self._whole
        without = _RateTest(PromptVariant(without=only), should_pass=False)
        # Most useless proposals pass whatever the prompt says, so that side is screened first.
        yield from _screen(without, "passes-without")
        if not whole.trials:
            yield from _screen(whole, "fails-with")

        yield from _decide([whole, without])
        if whole.is_futile:
            raise _Rejected(Rejection("flaky" if whole.passes else "fails-with", whole.tally))
        if without.is_futile:
            raise _Rejected(Rejection("passes-without", without.tally))

        paraphrased = _RateTest(PromptVariant(paraphrased=only), True, _BRITTLE, _MAX_PARAPHRASE_TRIALS)
        yield from _decide([paraphrased])
        if paraphrased.is_futile:
            raise _Rejected(Rejection("fails-on-paraphrase", paraphrased.tally))
        self.result.guards[line] = LineProof(whole.tally, without.tally, paraphrased.tally)


def _screen(test: _RateTest, reason: Reason) -> _Steps:
    """Reject the task unless one of a few trials goes as `test` expects. They do not count towards the test."""
    for _ in range(_SCREEN_TRIES):
        (outcome,) = yield [test.prompt]
        if _passed(outcome) == test.should_pass:
            return
    raise _Rejected(Rejection(reason, HighCount(0 if test.should_pass else _SCREEN_TRIES, _SCREEN_TRIES)))


def _decide(tests: Sequence[_RateTest]) -> _Steps:
    """Run the tests until all are proved or one is futile. They take turns, so a provider's bad spell meets each."""
    while not any(test.is_futile for test in tests):
        wanted = []
        for turn in range(_TRIALS_AT_ONCE):
            wanted += [test for test in tests if turn < test.trials_to_proof]
        if not wanted:
            return
        outcomes = yield [test.prompt for test in wanted]
        for test, outcome in zip(wanted, outcomes, strict=True):
            test.passes += _passed(outcome)
            test.trials += 1


def _passed(outcome: SearchOutcome) -> bool:
    match outcome:
        case Scored():
            return outcome.passed
        case DoesNotStart():
            raise _Rejected(Rejection("does-not-start"))
        case NotEvaluated():
            raise _Rejected(Rejection("stopped", detail=outcome.reason))


def _run_proofs(steps: Mapping[str, _Steps], run: RunDraftTrials, proofs: Mapping[str, _TaskProof]) -> None:
    def next_trial(task: str, prompt: PromptVariant) -> DraftTrial:
        result = proofs[task].result
        result.trials += 1
        return DraftTrial(task, prompt.without, prompt.paraphrased, position=result.trials - 1)

    run_in_batches(steps, PromptVariant(), lambda batch: run([next_trial(*wanted) for wanted in batch]))
