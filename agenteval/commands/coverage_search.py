"""Finds out which of a prompt's lines the tasks guard, by running them without those lines."""

from collections.abc import Collection, Sequence
from functools import partial

from agenteval.commands.prompt_trials import PromptEdit, PromptTrials
from agenteval.core.jsondata import digest
from agenteval.core.observations import Seen
from agenteval.core.results.searches import CoveredLine, FileLine
from agenteval.stats.search.coverage import Ablation, Coverage, Lines, cover
from agenteval.stats.search.trials import DoesNotStart, NotEvaluated, SearchOutcome
from agenteval.versions.prompts.sent import Instructions, SentText

_TOOL_PRIOR = 0.2  # a task is less likely to need a tool's description than a rule that shares as many words


class CoverageSearch:
    """Searches for the tasks that need each of some lines, and describes what it found."""

    def __init__(self, trials: PromptTrials) -> None:
        self._trials, self._prompt = trials, trials.prompt
        self._deleted: set[int] = set()  # the lines without which a trial has called a model
        self._no_longer_sent: set[int] = set()  # those of them that the model was then not sent
        # The tasks whose first trial has no result, each with the reason.
        self.stopped = {task: one.reason for task, one in trials.first.items() if isinstance(one, NotEvaluated)}

    def run(self, numbers: Collection[int]) -> Coverage:
        """Searches among these lines. The others stay in the prompt."""
        trials, prompt = self._trials, self._prompt
        if self.stopped and not any(trace.finished for trace in trials.traces.values()):
            return Coverage(open=set(numbers), stopped=self.stopped)
        odds = {task: dict[int, float]() for task in trials.entries}
        for number in numbers:
            prior = _TOOL_PRIOR if prompt.is_in_tool(number) else 1
            for task in {*(prompt.sent_to[number] or trials.entries), *self.stopped}:
                odds[task][number] = trials.relevance[task][number] * prior
        places = [(prompt.lines[number].path, prompt.lines[number].start) for number in numbers]
        series = f"coverage-{digest([trials.subject.behaviour, places])[:12]}"
        found = cover(odds, trials.first, partial(self._ablate, series), trials.version.config.gate.min_delta)
        found.stopped |= self.stopped
        return found

    def _ablate(self, series: str, ablations: Sequence[Ablation]) -> list[SearchOutcome]:
        wanted = [(PromptEdit(one.without), one.task, f"{series}-{one.position}") for one in ablations]
        outcomes: list[SearchOutcome] = []
        for one, (outcome, trial) in zip(ablations, self._trials.sampler.trials(wanted), strict=True):
            asked_a_model = trial is not None and trial.observations.has(Seen.MODEL_ANSWERED)
            unchecked = one.without - self._no_longer_sent
            if trial and one.without and trial.failed and not asked_a_model:  # deleting broke a template or a request
                outcome = DoesNotStart()
            elif trial and asked_a_model and unchecked:
                self._record_deletion(unchecked, Instructions.of(trial.trace))
            outcomes.append(outcome)
        return outcomes

    def _record_deletion(self, numbers: Lines, sent: Instructions) -> None:
        self._deleted |= numbers
        for number in numbers:
            # Where an edit only cut words, base's wording holds all of head's.
            earlier = self._trials.earlier_text(number)
            is_in_earlier = earlier is not None and SentText([earlier]).holds(self._prompt.redacted[number])
            if is_in_earlier or not self._prompt.is_among(number, sent):
                self._no_longer_sent.add(number)

    def describe(self, number: int, found: Coverage) -> CoveredLine:
        prompt = self._prompt
        line = prompt.redacted[number]
        duplicates = [prompt.lines[other] for pair in found.guards if number in pair for other in pair - {number}]
        covered = CoveredLine(
            path=line.path, line=line.line, text=line.text, status="unknown", in_tool=prompt.is_in_tool(number)
        )
        tasks = found.guards.get(frozenset({number}))
        if tasks:
            covered.status, covered.tasks = "guarded", sorted(tasks)
        elif number in found.essential:
            covered.reason = "The agent does not start without it."
        elif number in found.open:
            covered.reason = "The search stopped before it was settled."
        elif number in self._deleted - self._no_longer_sent and not duplicates:
            covered.reason = "The model is still sent it when it is deleted here, so it comes from somewhere else."
        elif number not in self._deleted:
            covered.reason = "No task that passes was tried without it."
        else:
            covered.status = "unguarded"
            covered.twins = [FileLine(path=one.path, line=one.line) for one in duplicates]
            covered.reason = "" if prompt.all_text.holds(line) else "It was not seen in any request."
        return covered
