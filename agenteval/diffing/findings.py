"""What stands between a set of scores and `ok`, beyond single tasks."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from agenteval.config import Gate
from agenteval.diffing import bypass
from agenteval.diffing.cache_misses import SideBySide
from agenteval.engine.engine import Engine
from agenteval.engine.subject import Subject
from agenteval.jsondata import shorten
from agenteval.library.sources import SUPPORT_DIR
from agenteval.results.reports import Report, TrialResult

_ERRORS_LISTED = 3


@dataclass
class Findings:
    blocking: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def conclude(self, report: Report, *, regressed: bool = False) -> None:
        report.verdict = "regressed" if regressed or self.blocking else "incomplete" if self.untested else "ok"
        report.reasons = list(dict.fromkeys(self.blocking + self.untested))
        report.notices = list(dict.fromkeys(self.notices))

    def note_errors(self, runs: Iterable[TrialResult]) -> None:
        causes = Counter(run.error for run in runs if run.score is None)
        for cause, count in causes.most_common(_ERRORS_LISTED):
            self.untested.append(f"{count} trial{'s' * (count != 1)} could not be evaluated: {cause}")
        if others := sum(count for _, count in causes.most_common()[_ERRORS_LISTED:]):
            self.untested.append(f"{others} more could not be evaluated, for other causes.")

    def note_thresholds(self, gate: Gate, score: float | None, pass_rate: float | None, share_scored: float) -> None:
        for name, value, least in (("mean score", score, gate.threshold), ("pass rate", pass_rate, gate.min_pass_rate)):
            # It blocks only if even full marks on the tasks with no score could not have saved it.
            if value is not None and least is not None and value * share_scored + 1 - share_scored < least - 1e-9:
                self.blocking.append(f"The {name}, {value:.3f}, is under the threshold of {least:g}.")

    def note_subjects(self, engine: Engine, subjects: Sequence[Subject]) -> None:
        for subject in subjects:
            seen, where = subject.observed, f"At {subject.version.revision.ref}"
            if failure := subject.agent.start_failure:
                self.untested.append(
                    f"{where} the agent does not start: {engine.redaction.text(failure)}{_start_hint(subject)}"
                )
            elif seen.failed and not seen.finished:
                self.untested.append(f"{where} the agent finished no trial: {shorten(seen.first_failure, 500)}")
            elif seen.finished:
                self._note_bypass(subject, subjects)
            if seen.retried:
                self.notices.append(
                    f"{where}, {seen.retried} of {seen.finished} finished trials first crashed or timed out."
                )
            if seen.untraced_paths:
                self.notices.append(
                    f"Passed on, but not traced or cached: {', '.join(sorted(seen.untraced_paths)[:5])}."
                )
            if read := sorted(path for path in subject.host.uncovered_reads if not path.startswith(SUPPORT_DIR)):
                self.notices.append(
                    f"The agent reads {read[0]}, which its fingerprint leaves out. Take it out of agent.ignore."
                )
        if len(subjects) == 2:
            sides = SideBySide(subjects[0], subjects[1], engine.gateway.masks)
            self.notices += filter(None, [sides.defeated_cache()])
            self.untested += filter(None, [sides.masked_edit(), sides.overridden_edit()])
        self.notices += engine.notices

    def _note_bypass(self, subject: Subject, subjects: Sequence[Subject]) -> None:
        *earlier, head = subjects
        where = f"At {subject.version.revision.ref}"
        if subject is not head:  # a fault that only base has must not hold up its own fix
            if subject.observed.silent and head.observed.answered_calls:
                self.notices.append(f"{where} no model call reached agenteval, so there was nothing to replay.")
            return
        cause = bypass.own_address(subject)
        if subject.observed.silent and not cause and any(other.observed.answered_calls for other in earlier):
            self.notices.append(f"{where} no model call reached agenteval, though base made some. See why it stopped.")
        else:
            self.notices += filter(None, [bypass.describe(subject, cause)])
        if subject.observed.silent and (gap := bypass.left_untested(subject, earlier, cause)):
            self.untested.append(f"{where} no model call reached agenteval, so {gap}.")


def _start_hint(subject: Subject) -> str:
    failure = subject.agent.start_failure or ""
    if "ModuleNotFoundError" in failure:
        return f". It ran with {subject.host.interpreter}; check the `agent` entry, or set agent.interpreter."
    if "FileNotFoundError" in failure or "was not found" in failure:
        return ". A checkout has no file that git ignores: list those under agent.include, or make them in agent.setup."
    return ""
