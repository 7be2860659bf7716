"""Finds which tasks need which lines of a prompt, by group testing.

Each task ranks the lines by how likely it is to need them, and runs without the first few. One trial thus tests many
lines, and a noisy binary search finds the first line that the task needs. That only makes the line a suspect. The proof
uses new trials, in each of which a coin decides whether the line is there. If the line does not matter, no outcome can
predict the coin, whatever the noise. The evidence that outcomes do predict it is an e-value, pooled over the line's
tasks. The line is guarded once that reaches 1 / ERROR_RATE, which happens by luck with a chance of at most ERROR_RATE
(Ville's inequality).
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, count
from typing import NamedTuple

from agenteval.stats.search.batching import run_in_batches
from agenteval.stats.search.trials import DoesNotStart, NotEvaluated, Scored, SearchOutcome

ERROR_RATE = 0.01  # the chance that a line which no task needs is called guarded

_NOISE = 0.1  # how often a trial is taken to mislead. It steers the search, and the proof does not rest on it.
_SUSPECTED = 0.7  # the probability at which a line is put to the proof
_CLEARED = 0.975  # the probability at which a task is taken to need none of the lines
_FUTILE_E_VALUE = 1 / 30  # a task stops testing a line when its own evidence falls below this
_MAX_PROOF_TRIALS = 40
_MAX_SEARCH_TRIALS = 40
_MAX_FALSE_LEADS = 3  # suspects that fail the proof, before the task counts as erratic
_TRIES_WHOLE = 3  # how many tries a task gets to pass with the whole prompt
_SCORE_NOISE = 0.25  # a judge's score moves this much on its own

Lines = frozenset[int]
WHOLE: Lines = frozenset()  # leaving no line out gives the whole prompt
_Steps = Generator[list[Lines], list[SearchOutcome], None]


class Ablation(NamedTuple):
    """One trial without some lines. Derive its key from `position`, and a repeated search replays from the cache."""

    task: str
    without: Lines
    position: int


@dataclass
class Coverage:
    """What the search found: the tasks that guard each line, and the tasks that could not tell."""

    guards: dict[Lines, list[str]] = field(default_factory=dict)  # one line, or two of which either is enough
    essential: set[int] = field(default_factory=set)  # the agent does not start without these
    open: set[int] = field(default_factory=set)  # some task that stopped may need these
    stopped: dict[str, str] = field(default_factory=dict)  # each task that could not finish, with the reason
    failing: list[str] = field(default_factory=list)  # tasks that fail even with the whole prompt
    erratic: list[str] = field(default_factory=list)  # tasks that fail too often for any one line to be the cause


class _TaskStopped(Exception):
    """A task's search cannot go on. The message says why."""


class _Ablated(NamedTuple):
    """The result of one trial in a task's search."""

    without: Lines
    worse: bool


class _Suspect(NamedTuple):
    """A line that a task seems to need, and the lines that are ranked before it."""

    line: int
    before: Lines


class _EssentialLineMissing(Exception):
    """The agent does not start without these lines."""


def cover(
    likeness: Mapping[str, Mapping[int, float]],
    first: Mapping[str, SearchOutcome],
    run: Callable[[Sequence[Ablation]], Sequence[SearchOutcome]],
    min_delta: float,
) -> Coverage:
    """Find the lines that each task needs.

    `likeness` has, for each task, the lines that it was sent and how near each is to its subject, from 0 to 1. `first`
    is each task's trial with the whole prompt.
    """
    shared = _SharedState(min_delta, frozenset().union(*likeness.values()))
    tasks = {name: _TaskSearch(name, lines, shared) for name, lines in likeness.items() if lines}
    found, positions = shared.found, {name: count() for name in tasks}

    def run_batch(batch: list[tuple[str, Lines]]) -> Sequence[SearchOutcome]:
        return run([Ablation(task, without, next(positions[task])) for task, without in batch])

    run_in_batches({name: task.search(first[name]) for name, task in tasks.items()}, WHOLE, run_batch)

    # A line that forbids something matters only beside the line that prompts it, so a task can pass when both are
    # left out. Each task therefore searches again, with the lines that other tasks need kept in place.
    while True:
        needed = WHOLE.union(*found.guards)
        if needed == shared.kept:
            break
        shared.kept = needed
        done = {*found.stopped, *found.failing, *found.erratic}
        searches = {name: task.search_again() for name, task in tasks.items() if name not in done}
        run_in_batches(searches, WHOLE, run_batch)
    return found


@dataclass
class _SharedState:
    """What the searches of all tasks have in common, including the pooled evidence for each line."""

    min_delta: float
    lines: Lines
    kept: Lines = WHOLE  # lines that some task needs, which are no longer left out
    found: Coverage = field(default_factory=Coverage)
    e_values: dict[Lines, float] = field(default_factory=lambda: defaultdict(lambda: 1.0))
    needed_by: Counter[int] = field(default_factory=Counter)
    proved: set[Lines] = field(default_factory=set)


class _TaskSearch:
    """One task's search. A method that needs a trial yields the lines to leave out, as `run_in_batches` asks."""

    def __init__(self, name: str, likeness: Mapping[int, float], shared: _SharedState) -> None:
        self._name, self._likeness, self._shared, self._found = name, likeness, shared, shared.found
        self._open = set(likeness)  # the lines that it may still turn out to need
        self._doubted: set[int] = set()  # suspected, and not confirmed
        self._usual = Scored(0, False)  # how it does with the whole prompt
        self._coin = random.Random(name)

    def search(self, first: SearchOutcome) -> _Steps:
        with self._until_stopped():
            yield from self._find_usual(first)
            if self._usual.passed or self._usual.score > self._shared.min_delta:
                yield from self._find_all()
            else:
                self._found.failing.append(self._name)

    def search_again(self) -> _Steps:
        if self._open & self._shared.kept:
            self._open -= self._shared.kept
            with self._until_stopped():
                yield from self._find_all()

    @contextmanager
    def _until_stopped(self) -> Iterator[None]:
        try:
            yield
        except _TaskStopped as stop:
            self._found.stopped[self._name] = str(stop)
            self._found.open |= self._open

    def _find_usual(self, first: SearchOutcome) -> _Steps:
        tries = [_scored(first)]
        while not tries[-1].passed and len(tries) < _TRIES_WHOLE:
            (outcome,) = yield [WHOLE]
            tries.append(_scored(outcome))
        self._usual = tries[-1] if tries[-1].passed else min(tries, key=lambda trial: trial.score)

    def _does_worse(self, without: Lines) -> Generator[list[Lines], list[SearchOutcome], bool]:
        (outcome,) = yield [without]
        if isinstance(outcome, DoesNotStart) and without:
            raise _EssentialLineMissing(without)
        trial, usual, margin = _scored(outcome), self._usual, self._shared.min_delta
        if usual.passed:
            return not trial.passed or trial.score < usual.score - max(margin, _SCORE_NOISE)
        return not trial.passed and trial.score < usual.score - margin

    def _find_all(self) -> _Steps:
        """Find and prove one needed line after another, until none is left or too many leads were false."""
        seen: list[_Ablated] = []
        false_leads = 0
        while false_leads < _MAX_FALSE_LEADS:
            self._open -= self._found.essential
            # A bad result says nothing about the open lines if a line that is now settled may have caused it.
            seen = [
                _Ablated(without & self._open, worse) for without, worse in seen if not worse or without <= self._open
            ]
            try:
                suspect = yield from self._first_needed(self._open, WHOLE, seen)
                if suspect is None:
                    return
                if (yield from self._explain(suspect, seen)):
                    self._open.remove(suspect.line)
                else:
                    self._doubted.add(suspect.line)
                    false_leads += 1
            except _EssentialLineMissing as missing:
                yield from self._find_essential(sorted(missing.args[0]))
        self._found.erratic.append(self._name)

    def _explain(self, suspect: _Suspect, seen: list[_Ablated]) -> Generator[list[Lines], list[SearchOutcome], bool]:
        """Whether the task does worse without the suspect: alone, or together with a line ranked before it."""
        alone = frozenset({suspect.line})
        if (yield from self._confirm(alone, seen)):
            return True
        # The prompt may say the same thing twice, so that the task fails only when both lines are gone.
        for _ in range(2):
            worse = yield from self._does_worse(suspect.before | alone)
            seen.append(_Ablated(suspect.before | alone, worse))
            if not suspect.before or not worse:
                return False
        partner = yield from self._first_needed(set(suspect.before), alone, [])
        if partner is None:
            return False
        # If the task fails without the partner alone, it simply needs that line, which the search goes on to find.
        if (yield from self._does_worse(frozenset({partner.line}))):
            return False
        yield from self._confirm(alone | {partner.line}, [])
        return True

    def _first_needed(
        self, lines: set[int], also: Lines, seen: list[_Ablated]
    ) -> Generator[list[Lines], list[SearchOutcome], _Suspect | None]:
        """The first line in the ranking that the task seems to need, if any. `also` is left out of every trial.

        The sets of lines in `seen` are nested, and the ranking keeps each of them at its front.
        """
        for _ in range(_MAX_SEARCH_TRIALS if lines else 0):
            priors = self._priors(lines)
            left_out = Counter(line for without, _ in seen for line in without)
            ranked = sorted(lines, key=lambda line: (-left_out[line], -priors[line], line))
            *chances, none = _chances_of_being_first([priors[line] for line in ranked], seen)
            if none >= _CLEARED and seen:
                return None
            best = max(range(len(ranked)), key=chances.__getitem__)
            if chances[best] >= _SUSPECTED:
                return _Suspect(ranked[best], frozenset(ranked[:best]))
            # Leave out as many lines as make a worse result about as likely as not.
            totals = list(accumulate(chances))
            size = len(ranked) if none > 0.5 else 1 + min(range(len(ranked)), key=lambda i: abs(totals[i] - 0.5))
            without = frozenset(ranked[:size])
            # Leaving out the lines that this task is never sent too lets it share a version with other tasks.
            unsent = self._shared.lines.difference(self._likeness, self._shared.kept) if size == len(ranked) else WHOLE
            worse = yield from self._does_worse(without | also | (unsent - self._found.essential))
            seen.append(_Ablated(without, worse))
        if lines and not also:
            self._found.erratic.append(self._name)
        return None

    def _priors(self, lines: set[int]) -> dict[int, float]:
        """A line that is about the task's subject, or that other tasks need, is the likelier to be needed."""
        weights = {line: (0.1 + self._likeness[line]) ** 2 for line in self._likeness}
        total, needed_by = sum(weights.values()), self._shared.needed_by
        most = 5 + 2 * max(needed_by.values(), default=0)
        return {
            line: 0.001 if line in self._doubted else min(0.5, weights[line] / total + 0.3 * needed_by[line] / most)
            for line in lines
        }

    def _confirm(self, lines: Lines, seen: list[_Ablated]) -> Generator[list[Lines], list[SearchOutcome], bool]:
        """Whether this task guards `lines`.

        The lines must first be proved to matter, by the evidence of all tasks. Then this task must have done worse
        without them in at least two more trials than it did not.
        """
        shared = self._shared
        net_failures = sum(1 if trial.worse else -1 for trial in seen if trial.without == lines)
        own_e_value = 1.0
        right = wrong = 0  # how often the outcome predicted the coin
        for _ in range(_MAX_PROOF_TRIALS):
            is_proved = lines in shared.proved
            if is_proved and net_failures >= 2:
                self._found.guards.setdefault(lines, []).append(self._name)
                shared.needed_by.update(lines)
                return True
            is_futile = net_failures <= -2 if is_proved else own_e_value < _FUTILE_E_VALUE
            if is_futile:
                break
            is_left_out = is_proved or self._coin.random() < 0.5
            worse = yield from self._does_worse(lines if is_left_out else WHOLE)
            if is_left_out:
                net_failures += 1 if worse else -1
            if is_proved:
                continue
            # The accuracy is estimated from earlier trials only, starting from ten imagined ones.
            accuracy = max(0.6, (right + 10 * (1 - _NOISE)) / (right + wrong + 10))
            if worse == is_left_out:
                factor = 2 * accuracy
                right += 1
            else:
                factor = 2 * (1 - accuracy)
                wrong += 1
            own_e_value *= factor
            shared.e_values[lines] *= factor
            if shared.e_values[lines] >= 1 / ERROR_RATE:
                shared.proved.add(lines)
        return False

    def _find_essential(self, lines: list[int]) -> _Steps:
        """Without all of these the agent does not start. A binary search finds one that has to stay."""
        starts, fails = 0, len(lines)
        while fails - starts > 1 and not self._found.essential.intersection(lines):
            middle = (starts + fails) // 2
            (outcome,) = yield [frozenset(lines[:middle])]
            if isinstance(outcome, DoesNotStart):
                fails = middle
            else:
                starts = middle
        if not self._found.essential.intersection(lines):
            self._found.essential.add(lines[fails - 1])


def _scored(outcome: SearchOutcome) -> Scored:
    if isinstance(outcome, Scored):
        return outcome
    raise _TaskStopped(outcome.reason if isinstance(outcome, NotEvaluated) else "the agent does not start")


def _chances_of_being_first(priors: Sequence[float], seen: Sequence[_Ablated]) -> list[float]:
    """For each place in the ranking, the chance that the first needed line is there. Last, the chance that none is."""
    weights, none_so_far = [], 1.0
    for place, prior in enumerate([*priors, 1.0]):
        weight = none_so_far * prior
        none_so_far *= 1 - prior
        for trial in seen:
            was_left_out = place < len(trial.without)
            weight *= 1 - _NOISE if trial.worse == was_left_out else _NOISE
        weights.append(weight)
    total = sum(weights)
    return [weight / total for weight in weights]
