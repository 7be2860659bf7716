"""Which changes to the instructions and skills in the workspace did one side's trials reach?

Being copied into a workspace does not test an edit. A diff lists as untested:

- a skill's `description`, if the new text was in no request;
- a skill's body or any other text file but a README, if no trial sent its text or the new lines;
- a skill's script or asset, if no tool call named it or another of that skill;
- a deleted skill or file of one, if no task used it on base. To see that, base runs every task.

Settings, hooks and other files are never listed. What runs inside a workspace is not watched, so under
`gate.require_reach` an edit to them, or to a script that was started, gives `reach-unknown`.
"""

import posixpath
from collections.abc import Iterable

from agenteval.core.observations import Seen
from agenteval.core.results.reports import Unreached
from agenteval.runner.facts import SubjectFacts
from agenteval.versions.prompts.instructions import EditedInstructions, EditedPart


class InstructionReach:
    """Holds the edits to copied files against what the trials sent to a model, and named in its tool calls."""

    def __init__(self, side: SubjectFacts, why_requests_are_unknown: str | None) -> None:
        self._sent = side.seen.subjects(Seen.PHRASE_SENT)
        self._named = side.seen.subjects(Seen.FILE_NAMED)
        self._why_requests_are_unknown = why_requests_are_unknown

    def unreached(self, file: EditedInstructions) -> list[Unreached]:
        if self._why_requests_are_unknown:
            return []
        if file.is_prose:
            return [change for part in file.parts for change in self._unsent(file.path, part)]
        may_have_been_used = not file.skill_resources or any(map(self._was_named, file.skill_resources))
        return [] if may_have_been_used else [Unreached(kind="file", path=file.path)]

    def why_unknown(self, file: EditedInstructions) -> str | None:
        """Why the change is neither known to be reached nor listed. None if it is one of those."""
        if file.is_prose:
            has_unsent = any(self._unsent(file.path, part) for part in file.parts)
            return self._why_requests_are_unknown if has_unsent else None
        return None if self.unreached(file) else "what runs or is read in a workspace is not watched"

    def _was_sent(self, phrases: Iterable[str]) -> bool:
        return self._sent.issuperset(phrases)

    def _was_named(self, destination: str) -> bool:
        """Whether a tool call has the file's name. The folder is not compared, since a command may change into it."""
        name = posixpath.basename(destination)
        stem, suffix = posixpath.splitext(name)
        as_module = suffix == ".py" and any(word.rpartition(".")[2] == stem for word in self._named)
        return as_module or name.rpartition(" ")[2] in self._named

    def _unsent(self, path: str, part: EditedPart) -> list[Unreached]:
        was_loaded = any(self._was_sent(line.phrases) for line in part.telltales)
        if not was_loaded and not part.changed:
            return [Unreached(kind="line", path=path, line=part.telltales[0].line, name=part.name)]
        lines = (line for line in part.changed if not (was_loaded and self._was_sent(line.new_phrases)))
        return [Unreached(kind="line", path=path, line=line.number, name=part.name) for line in lines]
