"""Finds the changes on head that no trial read, sent to the model or ran.

Listed are a Python function that no trial called, a file that the agent could load and no trial read, a line of
prose that was never sent, and a document or a chunker's setting behind an index that was built beforehand. They get
a note, or make the diff `incomplete` under `gate.require_reach`.

A change is listed only where the trials would have shown it being used. Under `gate.require_reach`, a change that they
could not have shown gets a finding of its own.

An empty list does not show that every change was tested. One call or read by any trial of the version is enough,
even if no check depends on it. Never listed are:

- Settings and constants that are not prose, tables such as CSV, binary files, comments, layout, deletions, tasks and
  the files in `agent.ignore`.
- A file that nothing in the agent refers to, other than Python. A README, change log, licence or test counts only if
  the agent reads or names that very file.

The trials cannot show:

- Functions that are not Python, or which files a program that is not Python reads. In PHP, C, C++ and Elixir,
  strings are not seen either.
- Lines, where some model calls are in no trace, such as those of a task's tool.
- Files and functions, where a trial was cut short or `agent.setup` does more than install Python packages.
- What is inside a file that is very large or cannot be parsed; or anything, where base is not run.

Under `gate.require_reach`, see for yourself that the tasks cover such a change, and commit it with the trailer
`Agenteval-Accept: reach-unknown`. That accepts no drop, and no change that is listed.
"""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cached_property

from agenteval.commands.diff.comparison import Comparison
from agenteval.commands.diff.plan import REACH_UNKNOWN
from agenteval.commands.guards.documents import PrebuiltIndex
from agenteval.commands.guards.instructions import InstructionReach
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.observations import Observation, Seen
from agenteval.core.results.reports import Unreached
from agenteval.core.results.unreached import in_one_sentence, places
from agenteval.core.wording import shorten
from agenteval.runner.facts import SubjectFacts
from agenteval.versions.prompts.edits import EditedFile, EditedLine
from agenteval.versions.prompts.formats import CODE, Format, format_of, is_project_document, may_hold_a_prompt
from agenteval.versions.prompts.lines import PromptLine
from agenteval.versions.prompts.passages import Passage, Purpose
from agenteval.versions.prompts.references import References
from agenteval.versions.repo.revisions import ACCEPT_TRAILER
from agenteval.versions.version import may_build


def changes_were_reached(comparison: Comparison) -> Iterator[Finding]:
    plan, reach = comparison.plan, _Reach(comparison)
    unreached = reach.unreached()
    if unreached:
        message = in_one_sentence(unreached)
        fix = "Add a task that reaches it." if len(places(unreached)) == 1 else "Add tasks that reach them."
        in_index = {change.path for change in reach.index.untested}
        others = [change for change in unreached if change.path not in in_index]
        if in_index:
            fix = f"{reach.index.advice} {fix}" if others else reach.index.advice
        if plan.gate.require_reach:
            unused = next((change.path for change in others if reach.seems_unused(change.path)), None)
            if unused:
                fix += f" If the agent can never use {unused}, list it under agent.ignore, and merge that first."
            yield catalogue.REACH_REQUIRED(f"{message} gate.require_reach does not allow that.", fix)
        else:
            yield catalogue.CHANGE_UNREACHED(message, fix)
    if not (plan.gate.require_reach and comparison.head.finished):
        return
    unchecked = _what_could_not_be_checked(comparison, reach)
    if unchecked:
        message = f"gate.require_reach could not check {unchecked}."
        if REACH_UNKNOWN in plan.accepted:
            yield catalogue.REACH_ACCEPTED(f"{message} A commit accepts that.")
        else:
            trailer = f"{ACCEPT_TRAILER}: {REACH_UNKNOWN}"
            fix = f"See for yourself that the tasks cover the change, then commit it with the trailer `{trailer}`."
            yield catalogue.REACH_UNKNOWN(message, fix)


def _what_could_not_be_checked(comparison: Comparison, reach: "_Reach") -> str | None:
    plan = comparison.plan
    if comparison.base is None:
        adds_the_agent = plan.base.version is not None
        is_same = plan.heading.base.fingerprint == plan.heading.head.fingerprint
        return None if adds_the_agent or is_same else "any change, because base was not run"
    causes = reach.causes_of_doubt()
    paths = [path for path, cause in causes.items() if cause]
    if not paths:
        return None
    first, *others = paths
    more = f". Nor could it check {shorten(', '.join(others), 200)}" if others else ""
    return f"{first}, because {causes[first]}{more}"


def unreached_changes(comparison: Comparison) -> list[Unreached]:
    return _Reach(comparison).unreached()


def edited_lines_sent(comparison: Comparison) -> int:
    return _Reach(comparison).edited_lines_sent()


def _files_read(side: SubjectFacts | None) -> set[str]:
    if side is None:
        return set()
    return side.seen.subjects(Seen.FILE_READ, Seen.SUPPORT_FILE_READ, Seen.CALLS_WATCHED, Seen.CALLS_UNWATCHED)


def _why_traces_are_partial(side: SubjectFacts) -> str | None:
    has_unread_calls = side.seen.has(Seen.FORMAT_UNREAD, Seen.CALL_NOT_TRACED, Seen.ENDPOINT_UNREAD)
    bypasses_gateway = side.seen.has(Seen.SUPPORT_CALLED_MODEL, Seen.CLIENT_UNHOOKED, Seen.CALLED_BETWEEN_TRIALS)
    return "some model calls may be in no trace" if side.silent or has_unread_calls or bypasses_gateway else None


def _shown_name(qualified: str) -> str:
    return qualified.replace(".<locals>", "")


class _Reach:
    """Holds head's edits against what its trials read, sent and called."""

    def __init__(self, comparison: Comparison) -> None:
        head = comparison.head
        self._plan, self._base, self._head = comparison.plan, comparison.base, head
        self._agent = head.version.config.agent
        self._read = _files_read(head)
        self._read_by_either = self._read | _files_read(comparison.base)
        self.index = PrebuiltIndex(comparison, self._read_by_either)
        self._watched = head.seen.subjects(Seen.CALLS_WATCHED) - head.seen.subjects(Seen.CALLS_UNWATCHED)
        self._unsent_phrases = comparison.plan.phrases - head.seen.subjects(Seen.PHRASE_SENT)
        self._references = References(head.version.revision.tree, self._read)
        # A copied file that the agent also imports from its checkout is watched like any other code.
        self._copied = set(head.version.workspace_files.sources.values()) - self._watched
        self._instructions = [file for file in self._plan.edited_instructions if file.path in self._copied]
        self._instruction_reach = InstructionReach(head, self._why_requests_are_unknown)

    # What the trials could not show. Each property is the reason, or None where they could.

    @cached_property
    def _why_calls_are_unknown(self) -> str | None:
        if any(trial.cut_short for trial in self._head.trials):
            return "a trial was cut short"
        if may_build(self._agent.setup):
            return "agent.setup may use the changed files"
        return None

    @cached_property
    def _why_reads_are_unknown(self) -> str | None:
        if self._head.seen.has(Seen.PROGRAM_UNWATCHED, Seen.NODE_RAN):
            return "the agent runs a program that is not Python"
        return self._why_calls_are_unknown

    @cached_property
    def _why_requests_are_unknown(self) -> str | None:
        return _why_traces_are_partial(self._head)

    # Which files belong to the agent.

    @cached_property
    def edits(self) -> list[EditedFile]:
        """The edited files, less manuals, tests and the like that the agent has no use for."""
        return [file for file in self._plan.edits if may_hold_a_prompt(file.path) or self._agent_uses(file.path)]

    @cached_property
    def _edits_in_checkout(self) -> list[EditedFile]:
        return [file for file in self.edits if file.path not in self._copied]

    def _agent_uses(self, path: str) -> bool:
        """Whether a trial read the file or others like it in its folder, or the agent's code names it."""
        return path in self._read_by_either or self._reads_others_like(path) or self._references.names(path)

    def _reads_others_like(self, path: str) -> bool:
        folder, suffix = posixpath.dirname(path), posixpath.splitext(path)[1]
        # The top folder holds files of every purpose, and tests or a README may lie beside the files they are about.
        if not folder or is_project_document(path) or (format_of(path) in CODE and not may_hold_a_prompt(path)):
            return False
        siblings = (other for other in self._read_by_either if posixpath.dirname(other) == folder)
        return any(posixpath.splitext(other)[1] == suffix for other in siblings)

    def _agent_could_load(self, file: EditedFile) -> bool:
        if self._agent_uses(file.path):
            return True
        has_prompt = any(edited.passage.purpose is Purpose.PROMPT for edited in file.passages)
        return has_prompt and self._references.has_pattern_for(file.path)

    def seems_unused(self, path: str) -> bool:
        """Whether it is safe to suggest `agent.ignore`. Ignoring a file that is in use would hide regressions."""
        return self._was_never_read(path) and path not in self._read_by_either and not self._references.names(path)

    # What the trials did with them.

    def _was_never_read(self, path: str) -> bool:
        return not (path in self._read or self._why_reads_are_unknown)

    def _was_sent(self, phrases: Iterable[str]) -> bool:
        return self._unsent_phrases.isdisjoint(phrases)

    def _sent_a_sentence_of(self, lines: Iterable[PromptLine]) -> bool:
        return any(line.is_sentence and self._was_sent(line.phrases) for line in lines)

    def _unsent(self, lines: Iterable[EditedLine]) -> list[int]:
        return [line.number for line in lines if not self._was_sent(line.new_phrases)]

    def _was_called(self, path: str, function: str) -> bool:
        return Observation(Seen.FUNCTION_CALLED, path, function) in self._head.seen

    def _is_prompt(self, passage: Passage) -> bool:
        return passage.purpose is Purpose.PROMPT or self._sent_a_sentence_of(passage.lines)

    def edited_lines_sent(self) -> int:
        sent = set()
        for file in self.edits:
            for edited in file.passages:
                if self._is_prompt(edited.passage):
                    sent |= {(file.path, line.number) for line in edited.changed if self._was_sent(line.new_phrases)}
        return len(sent)

    def unreached(self) -> list[Unreached]:
        if self._base is None or not self._head.finished:
            return []
        found = [change for file in self._edits_in_checkout for change in self._unreached_in(file)]
        unread = {change.path for change in found if change.kind == "file"}
        found += [change for change in self.index.untested if change.path not in unread]
        found += [change for file in self._instructions for change in self._instruction_reach.unreached(file)]
        return found + self._untested_removals(self._base)

    def _untested_removals(self, base: SubjectFacts) -> list[Unreached]:
        """Taking a file out of the workspace is tested only by a task that used it on base."""
        on_base = InstructionReach(base, _why_traces_are_partial(base))
        unused = (file for file in self._plan.removed_instructions if on_base.unreached(file))
        return [Unreached(kind="removal", path=file.path) for file in unused]

    def causes_of_doubt(self) -> dict[str, str | None]:
        """For each edited file, why its change is neither known to be reached nor listed, or None."""
        causes = {file.path: self._why_unknown(file) for file in self._edits_in_checkout}
        if self._base:
            on_base = InstructionReach(self._base, _why_traces_are_partial(self._base))
            causes |= {file.path: on_base.why_unknown(file) for file in self._plan.removed_instructions}
        return causes | {file.path: self._instruction_reach.why_unknown(file) for file in self._instructions}

    def _unreached_in(self, file: EditedFile) -> list[Unreached]:
        if file.path.startswith("../") and file.path not in self._read:  # another project in the same repository
            return []
        never_read = self._was_never_read(file.path)
        if never_read and not file.functions:
            is_listed = file.is_parsed if format_of(file.path) is Format.PYTHON else self._agent_could_load(file)
            return [Unreached(kind="file", path=file.path)] if is_listed else []
        uncalled = set()
        if never_read or (file.path in self._watched and not self._why_calls_are_unknown):
            uncalled = {one.name for one in file.functions if not self._was_called(file.path, one.name)}
        found = []
        for function in file.functions:
            is_inside_another = any(function.name.startswith(f"{outer}.") for outer in uncalled)
            if function.name in uncalled and not is_inside_another:
                name = _shown_name(function.name)
                found.append(Unreached(kind="function", path=file.path, line=function.line, name=name))
        if not never_read and not self._why_requests_are_unknown:
            found += self._unsent_lines(file, uncalled)
        return sorted(found, key=lambda change: change.line or 0)

    def _unsent_lines(self, file: EditedFile, uncalled: set[str]) -> list[Unreached]:
        """The new prose that is in no trace. That of a function which is itself listed is left out."""
        names: dict[int, str | None] = {}
        for edited in file.passages:
            passage = edited.passage
            if self._is_prompt(passage) and passage.name not in uncalled:
                name = _shown_name(passage.name) if passage.name else None
                names |= dict.fromkeys(self._unsent(edited.changed), name)
        if not names or not (self._sent_a_sentence_of(file.lines) or self._agent_could_load(file)):
            return []
        return [Unreached(kind="line", path=file.path, line=number, name=name) for number, name in names.items()]

    def _why_unknown(self, file: EditedFile) -> str | None:
        """Why part of the file's change is neither known to be reached nor listed. None if no part is."""
        if self._was_never_read(file.path):
            return None
        listed = {change.line for change in self._unreached_in(file)}
        changed = [line for edited in file.passages for line in edited.changed]
        has_unlisted_prose = not listed.issuperset(self._unsent(changed))
        if has_unlisted_prose and self._why_requests_are_unknown:
            return self._why_requests_are_unknown
        # If all that changed is lines that were sent or listed, it does not matter whether the file was read.
        needs_reads = has_unlisted_prose or file.functions or file.has_new_code or not changed
        if needs_reads and file.path not in self._read:
            return self._why_reads_are_unknown
        if not file.is_parsed:
            return "it is too large, or cannot be parsed"
        is_other_language = format_of(file.path) in CODE and format_of(file.path) is not Format.PYTHON
        if file.has_new_code or (has_unlisted_prose and is_other_language):
            return "calls are watched only in Python"
        if all(self._was_called(file.path, function.name) for function in file.functions):
            return None
        return self._why_calls_are_unknown if file.path in self._watched else "its calls cannot be watched"
