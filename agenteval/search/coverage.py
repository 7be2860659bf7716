"""Which tasks need which lines of a prompt, by group testing. It does no I/O, so a benchmark can stand in for agents.

Each task ranks the lines by how likely it is to need them, and runs without the first few. One trial thus speaks of
many lines, and a noisy binary search finds the first that it needs. That only raises a suspicion. The proof is in
new trials, for each of which a coin decides whether the line is there: if the line does not matter, no outcome can
foretell the coin, whatever the noise. Bets that it does are pooled over the line's tasks, and a line is guarded when
they have multiplied their stake by 1 / ERROR_RATE, which luck does with at most that chance (Ville's inequality).
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import NamedTuple

from agenteval.search.trials import DoesNotStart, NotEvaluated, Outcome, Scored

ERROR_RATE = 0.01  # that a line which no task needs is called guarded
VERSIONS_AT_ONCE = 4  # not --concurrency, since a search resumes only if it asks for the same trials

_NOISE = 0.1  # how often a trial is taken to mislead. It steers the search, and the proof does not rest on it.
_SUSPECTED, _CLEARED = 0.7, 0.975
_GIVEN_UP = 1 / 30  # what is left of one task's bets on a line
_MOST_PROOF_TRIALS, _MOST_SEARCH_TRIALS, _MOST_FALSE_LEADS = 40, 40, 3
_TRIES_WHOLE = 3  # for a task to pass with the whole prompt
_SCORE_NOISE = 0.25  # a judge's score moves this much on its own

Lines = frozenset[int]
WHOLE: Lines = frozenset()
_Search = Generator[Lines, Outcome, None]


class Ablation(NamedTuple):
    """One trial without some lines. Derive its key from `position`, and a repeated search replays from the cache."""

    task: str
    without: Lines
    position: int


@dataclass
class Coverage:
    guards: dict[Lines, list[str]] = field(default_factory=dict)  # one line, or two of which either is enough
    essential: set[int] = field(default_factory=set)  # the agent does not start without these
    open: set[int] = field(default_factory=set)  # some task that stopped may need these
    stopped: dict[str, str] = field(default_factory=dict)  # with the reason
    failing: list[str] = field(default_factory=list)  # with the whole prompt, too
    erratic: list[str] = field(default_factory=list)  # they fail too often for any one line to be the cause


class _Stopped(Exception):
    pass


class _Broken(Exception):
    """The agent does not start without these lines."""


def cover(
    likeness: Mapping[str, Mapping[int, float]],
    first: Mapping[str, Outcome],
    run: Callable[[Sequence[Ablation]], Sequence[Outcome]],
    min_delta: float,
) -> Coverage:
    """`likeness` has, for each task, the lines that it was sent and how near its subject each is, from 0 to 1.

    `first` is each task's trial with the whole prompt.
    """
    shared = _Shared(min_delta, frozenset().union(*likeness.values()))
    tasks = {name: _Task(name, lines, shared) for name, lines in likeness.items() if lines}
    found, positions = shared.found, Counter[str]()
    _run_all({name: task.search(first[name]) for name, task in tasks.items()}, run, positions)

    # A ban matters only beside the line that leads to the deed, so a task can pass without both. Each task therefore
    # looks again, with the lines that others need in place.
    while (needed := WHOLE.union(*found.guards)) != shared.kept:
        shared.kept, done = needed, {*found.stopped, *found.failing, *found.erratic}
        _run_all({name: task.search_again() for name, task in tasks.items() if name not in done}, run, positions)
    return found


def _run_all(
    searches: Mapping[str, _Search], run: Callable[[Sequence[Ablation]], Sequence[Outcome]], positions: Counter[str]
) -> None:
    wanted = {task: lines for task, own in searches.items() for lines in islice(own, 1)}
    versions: list[Lines] = []
    while wanted:
        # A version is slow to start, so one stays while it is wanted, and the most wanted come next.
        demand = Counter(lines for lines in wanted.values() if lines)
        versions = sorted(demand, key=lambda lines: (lines not in versions, -demand[lines]))[:VERSIONS_AT_ONCE]
        batch = [
            Ablation(task, lines, positions[task]) for task, lines in wanted.items() if lines in (WHOLE, *versions)
        ]
        for trial, outcome in zip(batch, run(batch), strict=True):
            positions[trial.task] += 1
            try:
                wanted[trial.task] = searches[trial.task].send(outcome)
            except StopIteration:
                del wanted[trial.task]


@dataclass
class _Shared:
    min_delta: float
    lines: Lines
    kept: Lines = WHOLE  # no longer left out
    found: Coverage = field(default_factory=Coverage)
    wealth: dict[Lines, float] = field(default_factory=lambda: defaultdict(lambda: 1.0))
    needed_by: Counter[int] = field(default_factory=Counter)
    proved: set[Lines] = field(default_factory=set)


class _Task:
    """Each method that needs a trial yields the lines to leave out, and is sent the outcome."""

    def __init__(self, name: str, likeness: Mapping[int, float], shared: _Shared) -> None:
        self._name, self._likeness, self._shared, self._found = name, likeness, shared, shared.found
        self._open = set(likeness)
        self._doubted: set[int] = set()  # suspected, and not confirmed
        self._usual = Scored(0, False)
        self._coin = random.Random(name)

    def search(self, first: Outcome) -> _Search:
        with self._until_stopped():
            yield from self._find_usual(first)
            if self._usual.passed or self._usual.score > self._shared.min_delta:
                yield from self._find_all()
            else:
                self._found.failing.append(self._name)

    def search_again(self) -> _Search:
        if self._open & self._shared.kept:
            self._open -= self._shared.kept
            with self._until_stopped():
                yield from self._find_all()

    @contextmanager
    def _until_stopped(self) -> Iterator[None]:
        try:
            yield
        except _Stopped as stop:
            self._found.stopped[self._name] = str(stop)
            self._found.open |= self._open

    def _find_usual(self, first: Outcome) -> _Search:
        tries = [_scored(first)]
        while not tries[-1].passed and len(tries) < _TRIES_WHOLE:
            tries.append(_scored((yield WHOLE)))
        self._usual = tries[-1] if tries[-1].passed else min(tries, key=lambda trial: trial.score)

    def _does_worse(self, without: Lines) -> Generator[Lines, Outcome, bool]:
        outcome = yield without
        if isinstance(outcome, DoesNotStart) and without:
            raise _Broken(without)
        trial, usual, margin = _scored(outcome), self._usual, self._shared.min_delta
        if usual.passed:
            return not trial.passed or trial.score < usual.score - max(margin, _SCORE_NOISE)
        return not trial.passed and trial.score < usual.score - margin

    def _find_all(self) -> _Search:
        seen: list[tuple[Lines, bool]] = []
        false_leads = 0
        while false_leads < _MOST_FALSE_LEADS:
            self._open -= self._found.essential
            seen = [(without & self._open, worse) for without, worse in seen if not worse or without <= self._open]
            try:
                if (suspect := (yield from self._first_needed(self._open, WHOLE, seen))) is None:
                    return
                if (yield from self._explain(*suspect, seen)):
                    self._open.remove(suspect[0])
                else:
                    self._doubted.add(suspect[0])
                    false_leads += 1
            except _Broken as broken:
                yield from self._find_essential(sorted(broken.args[0]))
        self._found.erratic.append(self._name)

    def _explain(self, line: int, before: Lines, seen: list[tuple[Lines, bool]]) -> Generator[Lines, Outcome, bool]:
        """Whether the task does worse for want of this line: on its own, or with some of those `before` it."""
        alone = frozenset({line})
        if (yield from self._confirm(alone, seen)):
            return True
        for _ in range(2):
            seen.append((before | alone, (yield from self._does_worse(before | alone))))
            if not before or not seen[-1][1]:
                return False
        if (partner := (yield from self._first_needed(set(before), alone, []))) is None:
            return False
        # One failure of the partner alone would make this a plain need of it, which the search goes on to find.
        if (yield from self._does_worse(frozenset({partner[0]}))):
            return False
        yield from self._confirm(alone | {partner[0]}, [])
        return True

    def _first_needed(
        self, lines: set[int], also: Lines, seen: list[tuple[Lines, bool]]
    ) -> Generator[Lines, Outcome, tuple[int, Lines] | None]:
        """The first line in the ranking that the task seems to need, and those before it. `also` is always left out.

        The sets in `seen` are nested, and the ranking keeps each of them at its front.
        """
        for _ in range(_MOST_SEARCH_TRIALS if lines else 0):
            priors = self._priors(lines)
            left_out = Counter(line for without, _ in seen for line in without)
            ranked = sorted(lines, key=lambda line: (-left_out[line], -priors[line], line))
            *chances, none = _chances_of_being_first([priors[line] for line in ranked], seen)
            if none >= _CLEARED and seen:
                return None
            best = max(range(len(ranked)), key=chances.__getitem__)
            if chances[best] >= _SUSPECTED:
                return ranked[best], frozenset(ranked[:best])
            totals = list(accumulate(chances))
            size = len(ranked) if none > 0.5 else 1 + min(range(len(ranked)), key=lambda i: abs(totals[i] - 0.5))
            without = frozenset(ranked[:size])
            # With the lines that it is never sent gone too, it can share its version with other tasks.
            unsent = self._shared.lines.difference(self._likeness, self._shared.kept) if size == len(ranked) else WHOLE
            seen.append((without, (yield from self._does_worse(without | also | unsent - self._found.essential))))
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

    def _confirm(self, lines: Lines, seen: list[tuple[Lines, bool]]) -> Generator[Lines, Outcome, bool]:
        shared = self._shared
        lead = sum(1 if worse else -1 for without, worse in seen if without == lines)  # of failures without them
        own, right, wrong = 1.0, 0, 0
        for _ in range(_MOST_PROOF_TRIALS):
            is_proved = lines in shared.proved
            if is_proved and lead >= 2:
                self._found.guards.setdefault(lines, []).append(self._name)
                shared.needed_by.update(lines)
                return True
            if lead <= -2 if is_proved else own < _GIVEN_UP:
                break
            is_left_out = is_proved or self._coin.random() < 0.5
            worse = yield from self._does_worse(lines if is_left_out else WHOLE)
            lead += is_left_out and (1 if worse else -1)
            if not is_proved:
                sureness = max(0.6, (right + 10 * (1 - _NOISE)) / (right + wrong + 10))
                foretold = worse == is_left_out
                gain = 2 * (sureness if foretold else 1 - sureness)
                own, right, wrong = own * gain, right + foretold, wrong + (not foretold)
                shared.wealth[lines] *= gain
                if shared.wealth[lines] >= 1 / ERROR_RATE:
                    shared.proved.add(lines)
        return False

    def _find_essential(self, lines: list[int]) -> _Search:
        """Without all of these the agent does not start. A binary search finds one that has to stay."""
        starts, fails = 0, len(lines)
        while fails - starts > 1 and not self._found.essential.intersection(lines):
            middle = (starts + fails) // 2
            if isinstance((yield frozenset(lines[:middle])), DoesNotStart):
                fails = middle
            else:
                starts = middle
        if not self._found.essential.intersection(lines):
            self._found.essential.add(lines[fails - 1])


def _scored(outcome: Outcome) -> Scored:
    if isinstance(outcome, Scored):
        return outcome
    raise _Stopped(outcome.reason if isinstance(outcome, NotEvaluated) else "the agent does not start")


def _chances_of_being_first(priors: Sequence[float], seen: Sequence[tuple[Lines, bool]]) -> list[float]:
    """For each place in the ranking, that the first line which is needed stands there; and last, that none is."""
    weights, none_so_far = [], 1.0
    for place, prior in enumerate([*priors, 1.0]):
        weight, none_so_far = none_so_far * prior, none_so_far * (1 - prior)
        for without, worse in seen:
            weight *= 1 - _NOISE if worse == (place < len(without)) else _NOISE
        weights.append(weight)
    total = sum(weights)
    return [weight / total for weight in weights]
