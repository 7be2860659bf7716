"""Lets the rows of a dataset trade places: where a change fixes some rows and breaks others, the sheet is judged whole.

A sheet is judged whole only once new trials have shown that one of its rows was fixed. Otherwise a row that base failed
by bad luck would excuse every break. The rows of any other sheet, critical rows and rows that broke a ban are left to
be tested one by one, as hand-written tasks are.

- A row is fixed if new pairs confirm its gain, or the sheet is clearly better as a whole. Every row runs on both
  sides, also in a quick diff.
- A sheet is confirmed worse if, in up to four new pairs of every row, losses outweigh gains by more than chance
  explains. With one row fixed, that takes about eight broken ones. It blocks, and up to three of its rows are
  confirmed.
- Otherwise the rows that fell are `traded`. If the sheet is not shown to be within the margin, it gets a note, on
  which `--strict` blocks.
- Rows that head adds or edits trade only with each other, so a new expected answer excuses no break.
- Sheets are tested each on its own and all together. A fixed row excuses no lost class, and no metric past its
  `max_drop`.
- Under `delta`, rows trade if one is higher and the sheet lost no more than the margin. Where base cannot be run,
  the rows of a sheet that looks worse are tested one by one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from agenteval.stats.gate.claim_rounds import FIRST_SHARE
from agenteval.stats.gate.claims import losses_outweigh_gains, mean_is_above
from agenteval.stats.gate.confirm import Confirmation
from agenteval.stats.gate.evidence import (
    HEAD,
    MIN_CONSISTENT_TRIALS,
    PAIR,
    ROUNDING,
    Pair,
    TaskEvidence,
    all_below,
    level,
    together,
)
from agenteval.stats.gate.figures import first_pairs
from agenteval.stats.gate.interface import GateQuestion, SheetDecision
from agenteval.stats.gate.stored import run_remaining

FIXED_SERIES = "fixed"
SHEET_SERIES = "sheet"
FALSE_FIX = 0.05  # the most that a sheet in which nothing was fixed may risk being judged whole
FIRST_CANDIDATES = 4  # rows that look fixed are rerun in batches, which double in size
MAX_FIXES_TESTED = 12
LOOKS = ((1, 0.85), (2, 0.075), (4, 0.075))  # (new pairs of each row by then, share of the sheet's alpha)
WORTH_TESTING = 0.3  # a sheet gets new pairs only while its p-value is below this
MIN_SHARE_FOR_OTHERS = 0.1  # of alpha, for the test of retries and for the tasks that are tested one by one

Rows = Mapping[TaskEvidence, Sequence[Pair]]


@dataclass
class Trades:
    """The sheets that were judged whole, and the rows that therefore get no test of their own."""

    sheets: list[SheetDecision] = field(default_factory=list)
    rows: set[TaskEvidence] = field(default_factory=set)
    of_worse_sheets: set[TaskEvidence] = field(default_factory=set)  # those among `rows` whose sheet blocks
    alpha: float = 0.0  # how much of the question's alpha their tests took

    def add(self, name: str, rows: Rows, question: GateQuestion, *, worse: bool = False) -> None:
        changes = _changes(rows)
        fixed, broken = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
        sheet = SheetDecision(name=name, claim="undecided", fixed=fixed, broken=broken)
        if worse:
            sheet.claim = "worse"
        elif _is_no_worse(rows, question):
            sheet.claim = "no_worse"
        self.sheets.append(sheet)
        free = [row for row in rows if _may_be_traded(row, rows[row], question)]
        self.rows.update(free)
        self.of_worse_sheets.update(free if worse else ())


async def trade_live(tasks: Sequence[TaskEvidence], question: GateQuestion) -> Trades:
    """Judge the sheets in which a row was fixed, where base can be run. The first trials must have been run."""
    sheets = _sheets(tasks, question)
    has_fix = await together(_has_fixed_row(rows, question) for rows in sheets.values())
    sheets = {name: rows for (name, rows), fixed in zip(sheets.items(), has_fix, strict=True) if fixed}
    every_row = {row: pairs for rows in sheets.values() for row, pairs in rows.items()}
    free = sum(_may_be_traded(row, pairs, question) for row, pairs in every_row.items())
    if not free:
        return Trades()
    trades = Trades(alpha=question.alpha * min(free / len(tasks), 1 - MIN_SHARE_FOR_OTHERS))

    # Small losses in several sheets add up, so several are also tested as one, with half of their alpha.
    new_pairs: dict[TaskEvidence, list[Pair]] = defaultdict(list)
    alpha = trades.alpha / 2 if len(sheets) > 1 else trades.alpha
    worse = await together(_is_worse(rows, new_pairs, question, alpha / len(sheets)) for rows in sheets.values())
    if len(sheets) > 1 and not any(worse) and await _is_worse(every_row, new_pairs, question, alpha):
        worse = [sum(_changes(rows)) < 0 for rows in sheets.values()]
    for (name, rows), is_worse in zip(sheets.items(), worse, strict=True):
        trades.add(name, rows, question, worse=is_worse)
    return trades


async def trade_against_stored(tasks: Sequence[TaskEvidence], question: GateQuestion) -> Trades:
    """The same where base is only stored. A sheet that looks worse is left to the tests that rule out an outage."""
    trades = Trades()
    for name, rows in _sheets(tasks, question).items():
        no_worse = _is_no_worse(rows, question)
        if not no_worse and losses_outweigh_gains(_changes(rows), question.alpha):
            continue
        for row in _look_fixed(rows)[:MAX_FIXES_TESTED]:
            await run_remaining(row)
            # Too few stored trials cannot tell a fix from base's bad luck.
            if no_worse or len(row.base) >= MIN_CONSISTENT_TRIALS:
                await row.run([HEAD] * MIN_CONSISTENT_TRIALS, FIXED_SERIES)
                if all_below(row.head, row.base, row.min_delta) and not (row.errored or row.copies):
                    trades.add(name, rows, question)
                    break
    return trades


def trade_at_face_value(tasks: Sequence[TaskEvidence], question: GateQuestion) -> Trades:
    """For the `delta` method: rows trade where one was fixed and the sheet lost no more than the margin."""
    trades = Trades()
    for rows in _sheets(tasks, question).values():
        within_margin = all(fmean(gaps) >= -question.claim.margin - ROUNDING for gaps in _in_score_and_passes(rows))
        if within_margin and _look_fixed(rows):
            trades.rows.update(row for row in rows if _may_be_traded(row, rows[row], question))
    return trades


def _sheets(tasks: Iterable[TaskEvidence], question: GateQuestion) -> dict[str, Rows]:
    """Each sheet's rows with their first pairs, but for rows that are accepted or have no pair."""
    sheets: dict[str, dict[TaskEvidence, list[Pair]]] = defaultdict(dict)
    for task in tasks:
        name = question.sheets.get(task.task_id)
        if name and task.task_id not in question.accepted and (pairs := first_pairs(task, question)):
            sheets[name][task] = pairs
    return dict(sheets)


def _may_be_traded(row: TaskEvidence, pairs: Sequence[Pair], question: GateQuestion) -> bool:
    if row.task_id in question.critical:
        return False
    fell = any(pair.drop(row.min_delta) > 0 for pair in pairs)
    return not (fell and question.broke_a_ban(row.task_id))


def _change(row: TaskEvidence, pairs: Sequence[Pair]) -> float:
    """How much better head did on this row, from -1 to 1. Passing and the score count equally."""
    gaps = [(level([pair.head]) - level([pair.base])) / 2 if pair.drop(row.min_delta) else 0.0 for pair in pairs]
    return fmean(gaps or [0.0])


def _changes(rows: Rows) -> list[float]:
    return [_change(row, pairs) for row, pairs in rows.items()]


def _in_score_and_passes(rows: Rows) -> tuple[list[float], list[float]]:
    """Each row's difference in score, and in pass rate. With partial credit, one can fall far more than the other."""

    def by_row(difference: Callable[[Pair], float]) -> list[float]:
        return [fmean(map(difference, pairs)) for pairs in rows.values() if pairs]

    return by_row(lambda pair: pair.head.score - pair.base.score), by_row(
        lambda pair: pair.head.passed - pair.base.passed
    )


def _is_no_worse(rows: Rows, question: GateQuestion) -> bool:
    rule = question.claim
    return all(mean_is_above(gaps, -rule.margin, rule.alpha * FIRST_SHARE) for gaps in _in_score_and_passes(rows))


def _look_fixed(rows: Rows) -> list[TaskEvidence]:
    """The rows on which head did better, the likeliest to be real first."""
    higher = [row for row, pairs in rows.items() if _change(row, pairs) > 0]
    return sorted(higher, key=lambda row: level(row.known) - level(row.head))


async def _has_fixed_row(rows: Rows, question: GateQuestion) -> bool:
    """Whether some row is shown to be fixed: by the sheet's gain as a whole, or by new pairs of that row."""
    # Base's old trials may be from a bad day, so they cannot show a gain.
    ran_together = not any(row.old_base for row in rows)
    if ran_together and losses_outweigh_gains([-change for change in _changes(rows)], FALSE_FIX / 10):
        return True
    waiting = _look_fixed(rows)
    gains = Confirmation(FALSE_FIX * 0.9, direction=-1)
    size = FIRST_CANDIDATES
    while waiting and len(gains.tested) < MAX_FIXES_TESTED:
        batch, waiting, size = waiting[:size], waiting[size:], size * 2
        found = await together(row.run([PAIR], FIXED_SERIES) for row in batch)
        for row, pairs in zip(batch, found, strict=True):
            change = _change(row, pairs)
            if pairs and not change and row.asked("head", FIXED_SERIES) == 1:
                waiting.append(row)  # on a noisy agent, one tie may be bad luck
            elif change > 0 and len(gains.tested) < MAX_FIXES_TESTED:
                await gains.test([row])
                if gains.confirmed:
                    return True
    return False


async def _is_worse(
    rows: Rows, new_pairs: dict[TaskEvidence, list[Pair]], question: GateQuestion, alpha: float
) -> bool:
    """Whether new pairs of every row confirm a loss that is not shown to be within the margin.

    The first pairs only raise the doubt, since base's may be old, or head's may have met a burst of bad answers.
    """
    latest = rows
    for count, share in LOOKS:
        if _is_no_worse(latest, question) or not losses_outweigh_gains(_changes(latest), WORTH_TESTING):
            return False
        wanted = {row: count - row.asked("head", SHEET_SERIES) for row in rows if row.usable}
        found = await together(row.run([PAIR] * more, SHEET_SERIES) for row, more in wanted.items())
        for row, pairs in zip(wanted, found, strict=True):
            new_pairs[row] += pairs
        latest = {row: new_pairs[row][:count] for row in rows}
        if losses_outweigh_gains(_changes(latest), alpha * share):
            return not _is_no_worse(latest, question)
        if not any(row.varies for row in rows):
            return False  # more pairs would only say the same
    return False
