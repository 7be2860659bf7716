"""Puts answers that people have marked to the judge, as a trial's grading would, so that they share its verdicts."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from agenteval.core.jsondata import map_texts
from agenteval.core.observations import Observations, Seen
from agenteval.core.trace.secrets import HIDDEN
from agenteval.gateway.budget import RAISE_THE_CAP
from agenteval.runner.execution import RawTrial
from agenteval.runner.judging import Judges, turns_of
from agenteval.runner.preferring import Conversation, compare_pair
from agenteval.runner.queue import TrialQueue
from agenteval.runner.resources import Resources
from agenteval.stats.agreement import Choice, Rating
from agenteval.suite.checks.check import CannotScore, JudgeQuestion
from agenteval.suite.checks.registry import Evaluation
from agenteval.suite.config.models import OwnModel
from agenteval.suite.library.labels import input_hash_of
from agenteval.suite.library.loading import Entry, Library
from agenteval.suite.library.task import Input, Task
from agenteval.suite.redaction import Hide
from agenteval.versions.store.marks import Mark

_REDACTED = re.compile(rf"\[(redacted|hash:\w+|e-mail hidden|card hidden)\]|{re.escape(HIDDEN)}")
_SIDES = {"base": "A", "first": "A", "head": "B", "second": "B"}  # every other verdict on a pair is a tie


@dataclass(frozen=True)
class JudgedMark:
    """A mark, with what the judge says of the same answer."""

    mark: Mark
    choice: Choice  # whether the judge's checks pass or, for a pair, "A", "B" or "tie"
    reason: str  # not redacted
    with_a_first: str = ""  # for a pair, the choice in that order alone
    flipped: bool = False

    @property
    def rating(self) -> Rating:
        return str(self.mark.mark) if self.mark.is_pair else self.mark.passed, self.choice

    @property
    def agrees(self) -> bool:
        person, judge = self.rating
        return person == judge


@dataclass
class MarkVerdicts:
    """What one version's rubrics and judge make of some marks."""

    judged: list[JudgedMark] = field(default_factory=list)
    unjudged: list[tuple[Mark, str]] = field(default_factory=list)  # each with why the judge gave no verdict
    unusable: list[tuple[Mark, str]] = field(default_factory=list)  # each with why it cannot be put to the judge
    examples: int = 0  # left out, since the judge is shown them


def is_example(mark: Mark, library: Library) -> bool:
    answers = [answer.text for answer in mark.answers]
    return any(example.is_about(mark.task_id, answers) for example in library.examples)


def usable_marks(resources: Resources, library: Library, judge: OwnModel | None, marks: Sequence[Mark]) -> list[Mark]:
    """The marks that this judge can be tested on, one for each answer. Examples are left out."""
    asker = _Asker(resources, resources.judges, library, judge, None)
    not_examples = (mark for mark in _one_for_each_answer(marks) if not is_example(mark, library))
    return [mark for mark in not_examples if not asker.why_unusable(mark)]


def cached_verdicts(
    resources: Resources, library: Library, judge: OwnModel | None, marks: Sequence[Mark]
) -> list[JudgedMark]:
    """The marks for which the cache has a verdict of this library's rubrics and this judge. No model is called.

    Examples are left out. `measure_agreement` takes the `rating` of each.
    """
    return _Asker(resources, resources.judges.from_cache_only(), library, judge, None).ask(marks, None).judged


def judge_marks(
    resources: Resources,
    library: Library,
    judge: OwnModel | None,
    marks: Sequence[Mark],
    on_verdict: Callable[[], None] | None = None,
) -> MarkVerdicts:
    """Asks the judge about each mark that it can be asked about, within the command's caps."""
    return _Asker(resources, resources.judges, library, judge, resources.deadline).ask(marks, on_verdict)


def _one_for_each_answer(marks: Sequence[Mark]) -> list[Mark]:
    """An answer can be marked for several `human` questions, and in a sample. Its latest mark counts."""
    latest = {}
    for mark in sorted(marks, key=lambda mark: (not mark.partial, mark.at)):
        latest[mark.task_id, mark.input_hash, *(answer.digest for answer in mark.answers)] = mark
    return list(latest.values())


def _is_from_a_trial(mark: Mark) -> bool:
    """Otherwise it is from a plain sheet, which has only the last answer."""
    return bool(mark.samples or mark.review_key)


@dataclass(frozen=True)
class _Asker:
    """Asks one version's judge."""

    resources: Resources
    judges: Judges
    library: Library
    judge: OwnModel | None
    deadline: float | None

    def ask(self, marks: Sequence[Mark], on_verdict: Callable[[], None] | None) -> MarkVerdicts:
        verdicts, usable = MarkVerdicts(), []
        for mark in _one_for_each_answer(marks):
            if is_example(mark, self.library):
                verdicts.examples += 1
            elif cause := self.why_unusable(mark):
                verdicts.unusable.append((mark, cause))
            else:
                usable.append(mark)

        async def ask_one(mark: Mark) -> JudgedMark | str:
            try:
                async with asyncio.timeout_at(self.deadline):
                    return await (self._pair(mark) if mark.is_pair else self._answer(mark))
            except TimeoutError:
                return f"stopped at max_seconds. {RAISE_THE_CAP}"
            except CannotScore as error:
                return str(error)
            finally:
                if on_verdict:
                    on_verdict()

        queue = TrialQueue(self.resources.settings.run.concurrency)
        answered = self.resources.complete(queue.run(usable, lambda mark: mark.task_id, ask_one))
        for mark, found in zip(usable, answered, strict=True):
            if isinstance(found, str):
                verdicts.unjudged.append((mark, found))
            else:
                verdicts.judged.append(found)
        return verdicts

    def why_unusable(self, mark: Mark) -> str | None:
        entry = self.library.entries.get(mark.task_id)
        if self.judge is None:
            return "the config has no `scoring.judge`"
        if entry is None:
            # A pair from `diff --inputs --prefer` has no task in the library, and holds all that the judge needs.
            is_whole = mark.is_pair and mark.question and not mark.context
            return None if is_whole else "there is no such task"
        task = entry.task
        if mark.input_hash not in ("", input_hash_of(task)):
            return "the task's input has changed since"
        if mark.partial:
            return "they are about an early turn only"
        if not _is_from_a_trial(mark) and (task.user or len(task.messages) > 1):
            return "the task has several turns, and a plain sheet has only the last; mark them with `agenteval review`"
        if mark.is_pair:
            return None if task.evaluation.prefer or mark.question else "the task has no `prefer`"
        if not task.rubric:
            return "the task has no `llm_rubric`, `reference` or `grounded`"
        needs_sources = any(isinstance(one, JudgeQuestion) and one.shows_sources for one in task.rubric)
        if (
            needs_sources
            and not _is_from_a_trial(mark)
            and (task.tools or not (task.input.context or entry.input_files))
        ):
            return "`grounded` needs the agent's sources, and a plain sheet has none; mark them with `agenteval review`"
        return None

    async def _answer(self, mark: Mark) -> JudgedMark:
        entry = self.library.entries[mark.task_id]
        trace = mark.answers[0].trace(entry.task.messages)
        # A mark from a trial has every call that was seen, so one with no call had no sources.
        seen = Observations()
        seen.add(Seen.CALLS_REPORTED)
        if _REDACTED.search(mark.answers[0].model_dump_json()):
            entry = _with_redacted_task(entry, self.resources.redaction.hider(entry, trace))
        judge = self.judges.for_trial(entry, "0", RawTrial(trace=trace, observations=seen, at=0))
        passed, reason = await self.resources.grader.by_judge_alone(
            entry, trace, self.resources.pools[entry.files], judge
        )
        return JudgedMark(mark, passed, reason)

    async def _pair(self, mark: Mark) -> JudgedMark:
        assert self.judge
        entry = self.library.entries.get(mark.task_id)
        criterion = (entry and entry.task.evaluation.prefer) or mark.question
        first, second = _conversations(mark, entry)
        verdict = await compare_pair(self.judges, self.judge, criterion, first, second, self.library.examples)
        flipped = verdict.outcome == "flipped"
        reason = verdict.reason or "The two answers are the same."
        if flipped:
            reason = f"Its verdict changed with the order. With A first: {reason}"
        choice, with_a_first = _SIDES.get(verdict.outcome, "tie"), _SIDES.get(verdict.with_base_first, "tie")
        return JudgedMark(mark, choice, reason, with_a_first, flipped)


def _with_redacted_task(entry: Entry, hide: Hide) -> Entry:
    """The task as the person saw it. Against its real reference or context, a redacted answer would look wrong."""

    def checks(evaluation: Evaluation) -> Evaluation:
        return evaluation.model_copy(update={"reference": evaluation.reference and hide(evaluation.reference)})

    task = entry.task
    turns = [turn.model_copy(update={"evaluation": checks(turn.evaluation)}) for turn in task.turns]
    fields = {name: getattr(task, name) for name in task.model_fields_set}
    given = Input.model_validate(map_texts(hide, task.input.model_dump(exclude_unset=True)))
    fields |= {"input": given, "turns": turns, "evaluation": checks(task.evaluation)}
    # A copy would keep the checks that the task has already worked out.
    return replace(entry, task=Task.model_construct(**fields))


def _conversations(mark: Mark, entry: Entry | None) -> list[Conversation]:
    if entry:
        return [Conversation.of(entry, answer.trace(entry.task.messages)) for answer in mark.answers]
    return [Conversation(turns_of(answer.trace()), patch=answer.patch) for answer in mark.answers]
