"""Runs the trials that prove a proposal, and says in words why one was not proved."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agenteval.commands.drafts.artefacts import recites_the_prompt
from agenteval.commands.drafts.proposals import Refused
from agenteval.commands.prompt_trials import PromptEdit, PromptTrials, task_text
from agenteval.core.jsondata import Json, digest
from agenteval.core.observations import Seen
from agenteval.core.results.drafts import RejectionReason
from agenteval.core.trace.records import Trace
from agenteval.core.wording import shorten
from agenteval.gateway.budget import Outage
from agenteval.runner.trial import Trial
from agenteval.runner.writer import UnusableReply, Writer
from agenteval.stats.search.drafts import DraftResult, DraftTrial, Rejection, prove_drafts, prove_further_lines
from agenteval.stats.search.trials import DoesNotStart, NotEvaluated, Scored, SearchOutcome
from agenteval.suite.library.loading import Entry
from agenteval.versions.prompts.relevance import relevance
from agenteval.versions.prompts.rewording import reworded
from agenteval.versions.prompts.sent import Instructions

PARAPHRASE_ATTEMPTS = 3
_FURTHER_LINES = 8  # that a proved task is tried on; each that it does not need costs two trials


class Paraphrases:
    """Gets one paraphrase of a line from the writer, when a proof first needs it."""

    def __init__(self, trials: PromptTrials, writer: Writer) -> None:
        self._prompt, self._writer = trials.prompt, writer
        self.found: dict[int, str | None] = {}  # None: the writer gave none that can be used

    def of(self, number: int) -> str | None:
        """What stands for the line in its file. Raises Outage."""
        if number not in self.found:
            self.found[number] = self._ask(number)
        return self.found[number]

    def _ask(self, number: int) -> str | None:
        line = self._prompt.lines[number]
        rejected: list[Json] = []
        for _ in range(PARAPHRASE_ATTEMPTS):
            text = ""
            try:
                text = self._writer.reword(self._prompt.redacted[number].text, rejected)
                return reworded(line, self._prompt.sources[line.path], text)
            except (UnusableReply, ValueError) as error:
                self._writer.reject_last_reply()
                rejected.append({"paraphrase": shorten(text, 300), "why": str(error)})
        return None


@dataclass
class ProposalProof:
    """The trials of one proposal."""

    trials: PromptTrials
    paraphrases: Paraphrases
    entry: Entry
    number: int  # the line that it was proposed for
    result: DraftResult = field(default_factory=DraftResult)
    shown: Trace | None = None  # the trial that best tells the writer what went wrong
    _unexpected: dict[str, Trial] = field(default_factory=dict)  # the last such trial, by the reason that it speaks for
    _passed: Trial | None = None  # with the whole prompt
    _flaw: Refused | None = None  # why a trial could prove nothing

    @property
    def _subject(self) -> str:
        return "the edit" if self.number in self.trials.earlier else "the line"

    def prove(self) -> None:
        """Raises Refused unless the task is shown to guard its line."""
        task = self.entry.id
        self.trials.proposed[task] = self.entry
        self.result = prove_drafts({task: [self.number]}, self._run)[task]
        if self.result.rejection:
            raise self._refusal(self.result.rejection)

    def try_further(self, numbers: Sequence[int]) -> None:
        """Adds to `result` those of these lines that the task guards too. The nearest in subject are tried."""
        assert self._passed
        prompt, trace, task = self.trials.prompt, self._passed.trace, self.entry.id
        sent = Instructions.of(trace)
        nearness = relevance(prompt.lines, {task: task_text(self.entry, trace)})[task]
        ranked = sorted((at for at in numbers if prompt.is_among(at, sent)), key=lambda at: -nearness[at])
        prove_further_lines({task: self.result}, {task: ranked[:_FURTHER_LINES]}, self._run)

    def _run(self, batch: Sequence[DraftTrial]) -> list[SearchOutcome]:
        try:
            texts = {number: self.paraphrases.of(number) for one in batch for number in one.paraphrased}
        except Outage as outage:
            return [NotEvaluated(f"the writer could not be asked: {outage}")] * len(batch)
        usable = {number: text for number, text in texts.items() if text}
        if len(usable) < len(texts):
            self._flaw = Refused("unusable-reply", "The writer gave no usable paraphrase of the line to try it on.")
            return [DoesNotStart()] * len(batch)

        # The key depends on the checks too, so a proposal never reuses the trials that its writer was told about.
        series = f"draft-{digest([self.trials.subject.behaviour, self.entry.hash])[:12]}"
        edits = [PromptEdit(one.without, tuple((at, usable[at]) for at in sorted(one.paraphrased))) for one in batch]
        wanted = [(edit, one.task, f"{series}-{one.position}") for edit, one in zip(edits, batch, strict=True)]
        ran = self.trials.sampler.trials(wanted)
        return [self._read(edit, outcome, trial) for edit, (outcome, trial) in zip(edits, ran, strict=True)]

    def _read(self, edit: PromptEdit, outcome: SearchOutcome, trial: Trial | None) -> SearchOutcome:
        """The outcome as the proof should count it. A trial with a flaw ends the proof of its line."""
        if flaw := self._flaw_in(edit, outcome, trial):
            self._flaw = flaw
            return DoesNotStart()
        if trial and isinstance(outcome, Scored):
            if edit.without and outcome.passed:
                self._unexpected["passes-without"] = trial
            elif not edit.without and not outcome.passed:
                self._unexpected["fails-on-paraphrase" if edit.reworded else "fails-with"] = trial
            elif edit == PromptEdit():
                self._passed = self._passed or trial
        return outcome

    def _flaw_in(self, edit: PromptEdit, outcome: SearchOutcome, trial: Trial | None) -> Refused | None:
        is_edited = edit != PromptEdit()
        if trial is None or (is_edited and trial.failed):
            how = "when the line is reworded" if edit.reworded else f"without {self._subject}"
            return Refused("does-not-start", f"The agent crashes or does not start {how}, which proves nothing.")
        # A cap or an outage stops everything. A tool or a check that cannot cope with this task stops only the task.
        cannot_be_scored = isinstance(outcome, NotEvaluated) and trial.finished and not self.entry.task.rubric
        if cannot_be_scored or trial.observations.has(Seen.TOOL_CRASHED):
            return Refused("invalid", f"It could not be scored: {shorten(trial.result.error or '', 300)}")
        passed_whole = not is_edited and trial.result.passed
        if passed_whole and recites_the_prompt(trial.trace.answer_text, self.trials.prompt.redacted, self.number):
            return Refused("quotes-prompt", "The agent answers it by reciting its prompt. Test what it does.")
        return None

    def _refusal(self, rejection: Rejection) -> Refused:
        if rejection.reason == "stopped":
            return Refused("stopped", rejection.detail)
        if rejection.reason == "does-not-start":
            assert self._flaw
            return self._flaw
        passed = f"It passed {rejection.passed.high} of {rejection.passed.trials} trials"
        paraphrase = shorten((self.paraphrases.found.get(self.number) or "").strip(), 200)
        paraphrase = self.trials.runner.resources.redaction.text(paraphrase)
        said: dict[str, tuple[RejectionReason, str]] = {
            "passes-without": (
                "passes-without-line",
                f"{passed} without {self._subject}, so it does not need {self._subject}.",
            ),
            "fails-with": ("fails-with-line", f"{passed} with the line."),
            "flaky": ("flaky", f"{passed} with the line, which is not steady enough."),
            "fails-on-paraphrase": ("fails-on-paraphrase", f'{passed} with the line reworded as "{paraphrase}".'),
        }
        reason, detail = said[rejection.reason]
        if trial := self._unexpected.get("fails-with" if reason == "flaky" else rejection.reason):
            self.shown = trial.trace
            for failure in trial.result.failures[:1] if not trial.result.passed else ():
                detail += f" A failure: {shorten(failure.message, 200)}"
        return Refused(reason, detail)
