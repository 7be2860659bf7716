"""Drafts tasks for unguarded lines, one line after another: ask the writer, refuse or prove, and tell it why.

The writer is shown the line, the prompt around it, the tools and the three nearest tasks, all redacted. It proposes
up to three tasks at a time, and may use `llm_rubric` only from its second attempt. The first that is proved is
written at once, and then tried on up to eight other unguarded lines. A kept task takes about 21 trials if it is
steady, and most rejected ones two or three. A repeat gets the same proposals: for new ones, use another writer or
`--no-cache`.

The line must have been sent in some task's first trial. A tool's description counts only if `--file` names its file,
and two lines that say the same get no draft. Nor does a line while a file's `# Guards` comment names it: delete that
file to get another.
"""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agenteval.commands.drafts.artefacts import near_duplicate, require_real_test
from agenteval.commands.drafts.briefing import briefing, what_happened
from agenteval.commands.drafts.files import DraftFiles
from agenteval.commands.drafts.proposals import ProposalReader, Refused
from agenteval.commands.drafts.proving import PARAPHRASE_ATTEMPTS, Paraphrases, ProposalProof
from agenteval.commands.importers.writing import as_yaml, require_set_name
from agenteval.commands.prompt_trials import PromptTrials
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError, InputError
from agenteval.core.findings import Finding
from agenteval.core.jsondata import Json
from agenteval.core.results.drafts import DraftedTask, Drafting, ProvedLine, RejectedProposal, UndraftedLine
from agenteval.core.results.searches import CoveredLine
from agenteval.core.wording import plural, shorten
from agenteval.gateway.budget import Outage
from agenteval.gateway.own_calls import has_price
from agenteval.runner.writer import PROPOSALS_PER_REPLY, UnusableReply, Writer, writer_model
from agenteval.stats.search.drafts import LineProof, trials_per_draft
from agenteval.suite.config.models import Model
from agenteval.suite.library.loading import Entry, load_new_task
from agenteval.suite.library.sources import is_task_file
from agenteval.suite.options import Options
from agenteval.versions.prompts.rewording import can_be_reworded
from agenteval.versions.version import Version, agent_environment

ATTEMPTS = 3  # requests to the writer, for one line
DEFAULT_SET = "drafts"
_BYTES_PER_TOKEN = 4  # roughly, since each model has its own tokenizer
_FEEDBACK_SHOWN = 6
# After one of these, a proposal may well have needed the line.
_SIGNS_OF_USE = {"flaky", "fails-on-paraphrase", "does-not-start"}


@dataclass(frozen=True)
class DraftRequest:
    """The arguments of --draft."""

    task_set: str = DEFAULT_SET
    began: float = field(default_factory=time.monotonic)  # when the command did, for --max-seconds

    def require_possible(self, version: Version, options: Options) -> None:
        """Raises if nothing could be drafted, before any trial is paid for."""
        require_set_name(self.task_set)
        writer = writer_model(version.config.scoring)
        if options.trial_settings(version.config).run.max_cost is not None:
            entry = Model(**writer.model_dump(exclude={"prompt", "examples"}))
            if not has_price(entry, agent_environment(version.revision.tree, version.config.agent)):
                role = "writer" if version.config.scoring.writer else "judge"
                raise AgentevalError(f"max_cost needs a `price` on scoring.{role}. Add one, or use max_calls.")


def cost_of_drafting() -> Finding:
    """What --dry-run can say of it. How many lines need a draft is known only once the tasks have run."""
    return catalogue.MORE_TRIALS_POSSIBLE(
        f"For each unguarded line, --draft asks the writer up to {ATTEMPTS + PARAPHRASE_ATTEMPTS} times, and tries up "
        f"to {ATTEMPTS * PROPOSALS_PER_REPLY} proposals. One that is kept takes about {trials_per_draft().typical} "
        "trials, and most others take 2 or 3."
    )


class Drafter:
    """Drafts tasks for one version. Each is written as soon as it is proved, so a stop loses none."""

    def __init__(self, trials: PromptTrials, request: DraftRequest) -> None:
        self._trials, self._prompt, self._set = trials, trials.prompt, request.task_set
        self._scoring = trials.version.config.scoring
        self._library = trials.project.library(trials.version)
        self._hide = trials.runner.resources.redaction.text
        model = writer_model(self._scoring)
        self._writer = Writer(model, trials.runner.resources)
        self._paraphrases = Paraphrases(trials, self._writer)
        self._reader = ProposalReader(trials.entries)
        self._files = DraftFiles(trials.project, self._set, model.model, [*self._library.entries, *trials.entries])
        self._open: list[int] = []  # the lines that have no draft yet
        self._kept: list[Entry] = []
        self._given_up: dict[int, UndraftedLine] = {}
        self.result = Drafting(writer=model.model)
        self.stopped = ""  # why, if a cap or an outage ended the work

    def draft(self, unguarded: Mapping[int, CoveredLine]) -> list[Finding]:
        """Drafts for these lines, and fills in `result`."""
        for number, line in unguarded.items():
            if obstacle := self._obstacle(number, line):
                self._give_up(number, obstacle)
            else:
                self._open.append(number)
        for number in list(self._open):
            if number in self._open and not self.stopped:
                self._draft_line(number)
        for number in self._open:
            if number not in self._given_up:
                self._give_up(number, "Drafting stopped before it was settled.")
        # A stopped command keeps them, or resuming would spend its cap on the same requests again.
        if not self.stopped:
            self._writer.forget_unusable_replies()
        self.result.undrafted = [line for _, line in sorted(self._given_up.items())]

        sets = self._trials.version.config.run.sets
        if self.result.drafts and sets and self._set not in sets:
            return [catalogue.DRAFTS_NOT_RUN(f"`run.sets` leaves out `{self._set}`, so no diff runs the drafts.")]
        return []

    def _obstacle(self, number: int, covered: CoveredLine) -> str:
        """Why the writer is not asked about this line, if it is not."""
        line = self._prompt.redacted[number]
        if covered.reason or not self._prompt.sent_to[number]:
            return covered.reason or "No task's model was sent it as an instruction."
        if covered.twins:
            twin = f"{covered.twins[0].path}:{covered.twins[0].line}"
            if number in self._trials.earlier:
                return f"The change to {twin} makes this edit needless. Undo one of the two."
            return f"{twin} makes it needless. Delete one of the two."
        if earlier := self._files.earlier_draft(line, self._trials.earlier_text(number)):
            return f"{earlier} was drafted for it already. To get another, delete that."
        if is_task_file(line.path):
            return "It describes a tool of one task's own. Move the tool to tasks/_support/."
        if not can_be_reworded(line, self._prompt.all_text):
            return "It cannot safely be reworded in a file of this kind. Move it to a text file."
        return ""

    def _draft_line(self, number: int) -> None:
        feedback: list[Json] = []
        tried: list[Entry] = []
        already_rejected = len(self.result.rejected)
        serves_tools = any(entry.tools for entry in self._trials.entries.values())
        for attempt in range(ATTEMPTS):
            record = briefing(self._trials, number, set(self._open) - {number}, attempt)
            if feedback:
                record["rejected"] = feedback[-_FEEDBACK_SHOWN:]
            # A judge costs a call in every later trial, and is noisy, so other checks get the first chance.
            allows_rubric = attempt > 0 and self._scoring.judge is not None
            try:
                proposals = self._writer.propose(record, serves_tools=serves_tools, allows_rubric=allows_rubric)
            except Outage as outage:
                self.stopped = self._hide(f"the writer could not be asked: {outage}")
                return
            except UnusableReply as error:
                self._writer.reject_last_reply()
                feedback.append(self._reject(number, Refused("unusable-reply", str(error))))
                continue

            candidates = []
            for proposal in proposals:
                try:
                    task = self._reader.task(proposal, record["examples"][0]["id"], allows_rubric=allows_rubric)
                    candidates.append((proposal, task))
                except Refused as refused:
                    feedback.append(self._reject(number, refused, proposal))
            for proposal, task in sorted(candidates, key=lambda pair: "llm_rubric" in pair[1].get("evaluation", {})):
                told = self._try(number, proposal, task, tried)
                if told is None or self.stopped:
                    return
                feedback.append(told)
                if self._paraphrases.found.get(number, "") is None:
                    self._give_up(number, "The writer gave no usable paraphrase of it, so no proof could be finished.")
                    return
        self._explain(number, self.result.rejected[already_rejected:])

    def _try(self, number: int, proposal: Json, task: Json, tried: list[Entry]) -> Json | None:
        """Keeps the task, or else returns what to tell the writer."""
        task = task | {"id": self._files.free_id(task["id"])}
        proof = None
        try:
            entry = self._load(task)
            require_real_test(entry.task, self._prompt.redacted[number])
            if same := near_duplicate(entry.task, [*tried, *self._kept, *self._library.entries.values()]):
                which = "an earlier proposal" if any(same is one for one in tried) else f"the task {same.id}"
                raise Refused("duplicate", f"It is nearly the same as {which}.")
            self._files.reserve(entry.id)
            tried.append(entry)
            proof = ProposalProof(self._trials, self._paraphrases, entry, number)
            proof.prove()
        except Refused as refused:
            told = self._reject(number, refused, proposal)
            return told | {"what_happened": what_happened(proof.shown)} if proof and proof.shown else told
        self._keep(task, proof)
        return None

    def _load(self, task: Json) -> Entry:
        """The task as the library will read it from its file, so that what is proved is what is written."""
        try:
            return load_new_task(self._files.path(task["id"]), as_yaml(task, ""), self._library, self._scoring)
        except InputError as error:
            raise Refused("invalid", f"It is not a valid task: {shorten(error.problems[0].text, 300)}") from None

    def _keep(self, task: Json, proof: ProposalProof) -> None:
        further = []
        for number in self._open:
            try:
                require_real_test(proof.entry.task, self._prompt.redacted[number])
                further.append(number)
            except Refused:
                continue
        proof.try_further([number for number in further if number != proof.number])
        guards = [self._proved(number, one) for number, one in proof.result.guards.items()]
        path = self._files.write(task, guards)
        self.result.drafts.append(DraftedTask(id=task["id"], path=path, guards=guards[0], also_guards=guards[1:]))
        self._kept.append(proof.entry)
        for number in proof.result.guards:
            self._open.remove(number)
            self._given_up.pop(number, None)

    def _proved(self, number: int, proof: LineProof) -> ProvedLine:
        line = self._prompt.redacted[number]
        return ProvedLine(
            path=line.path,
            line=line.line,
            text=line.text,
            earlier_wording=self._trials.earlier_text(number),
            passed_with=proof.with_line.high,
            trials_with=proof.with_line.trials,
            passed_without=proof.without_line.high,
            trials_without=proof.without_line.trials,
        )

    def _reject(self, number: int, refused: Refused, proposal: Any = None) -> Json:
        """Records a rejection, and returns what to tell the writer."""
        line, detail = self._prompt.lines[number], self._hide(str(refused))
        given = proposal.get("input") if isinstance(proposal, dict) else None
        message = given.get("message") if isinstance(given, dict) else None
        message = shorten(self._hide(message), 200) if isinstance(message, str) else ""
        self.result.rejected.append(
            RejectedProposal(reason=refused.reason, detail=detail, path=line.path, line=line.line, message=message)
        )
        if refused.reason == "stopped":
            self.stopped = detail
        # What was not allowed may be of any size, so only its message is sent back.
        was_read = refused.reason not in ("unusable-reply", "invalid", "not-allowed")
        return {"task": proposal if was_read else {"input": {"message": message}}, "why": detail}

    def _explain(self, number: int, rejected: list[RejectedProposal]) -> None:
        reasons = [one.reason for one in rejected]
        needless = reasons.count("passes-without-line")
        made_no_difference = needless and _SIGNS_OF_USE.isdisjoint(reasons)
        if made_no_difference and number in self._trials.earlier:  # this says nothing of the line as a whole
            passed = f"{plural(needless, 'task')} passed with base's wording too"
            self._give_up(number, f"No proposal could tell the edit: {passed}. A mere rewording needs no task.")
        elif made_no_difference:
            reason = f"No proposal could tell its absence: {plural(needless, 'task')} passed without it."
            self._give_up(number, reason, dead_weight=True)
        else:
            self._give_up(number, f"No proposal was kept in {ATTEMPTS} attempts. The last: {rejected[-1].detail}")

    def _give_up(self, number: int, reason: str, *, dead_weight: bool = False) -> None:
        line = self._prompt.redacted[number]
        tokens = math.ceil(len(self._prompt.lines[number].text.encode(errors="replace")) / _BYTES_PER_TOKEN)
        self._given_up[number] = UndraftedLine(
            path=line.path, line=line.line, text=line.text, reason=reason, dead_weight=dead_weight, tokens=tokens
        )
