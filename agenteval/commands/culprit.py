"""Blame's answer as hunks that are fit to publish, each with the commit that brought it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby

from agenteval.commands.searching import tally
from agenteval.config import CONFIG_PATH
from agenteval.engine.redaction import Redaction
from agenteval.findings import Finding
from agenteval.library.loading import Entry
from agenteval.repo.changes import ChangedFile, Changes, File
from agenteval.repo.history import RangeLog
from agenteval.results.reports import BlamedHunk
from agenteval.search.blame import Answer
from agenteval.search.hunks import Change, is_binary, split_lines
from agenteval.search.mixtures import ChangedLine, Mixture
from agenteval.trace.records import Trace

_URL_QUERY = re.compile(r"(https?://[^\s?]+)\?[^\s\"']+")  # in a model's address, it may hold a key
_PLACES_LISTED = 5


class Describer:
    def __init__(self, changes: Changes, log: RangeLog, redaction: Redaction, entry: Entry) -> None:
        self._pieces, self._log, self._redaction, self._entry = changes.pieces, log, redaction, entry
        self._additions, self._removals = cache(log.additions), cache(log.removals)

    def hunks(self, answer: Answer) -> list[BlamedHunk]:
        hunks = []
        for number, cause in enumerate(answer.causes, 1):
            without = {line: count for part, count in cause.without.items() for line in part}
            part_of = {line: part for part in cause.without for line in part}
            for run in self._runs(cause.lines, part_of):
                commit = self._origin(run[0])
                hunk = BlamedHunk(
                    path=self._pieces[run[0][0]].file.path,
                    line=self._line_number(run[0]),
                    patch=self._patch(run),
                    cause=number,
                    without=tally(without.get(run[0])),
                )
                if commit and commit != self._log.uncommitted:
                    hunk.commit, hunk.subject = commit, self._redaction.text(self._log.commits[commit].subject)
                hunks.append(hunk)
        return hunks

    def companions(self, answer: Answer) -> list[Finding]:
        """The innocent changes that had to move with the answer."""
        groups = (
            ("Base also got what the answer needs to start", answer.support),
            ("The revert also takes out what does not start without the answer", answer.revert - answer.lines),
        )
        return [
            Finding("lines-moved-too", "note", f"{text}: {self._places(lines)}.") for text, lines in groups if lines
        ]

    def _places(self, lines: Mixture) -> str:
        firsts = [next(own) for _, own in groupby(sorted(lines), key=lambda line: line[0])]
        places = [f"{self._pieces[line[0]].file.path}:{self._line_number(line)}" for line in firsts]
        return ", ".join([*places[:_PLACES_LISTED], "…"] if len(places) > _PLACES_LISTED else places)

    def _runs(self, lines: Mixture, part_of: dict[ChangedLine, Mixture]) -> Iterator[list[ChangedLine]]:
        """Neighbouring lines that came from one commit, and were proved as one."""

        def key(numbered: tuple[int, ChangedLine]) -> object:
            rank, line = numbered
            return line[0], line[1] - rank, part_of.get(line), self._origin(line)

        return ([line for _, line in run] for _, run in groupby(enumerate(sorted(lines)), key))

    def _change(self, line: ChangedLine) -> Change | None:
        hunk = self._pieces[line[0]].hunk
        return hunk[line[1]] if hunk else None

    def _line_number(self, line: ChangedLine) -> int:
        return change.line if (change := self._change(line)) else 1

    def _origin(self, line: ChangedLine) -> str | None:
        path, change = self._pieces[line[0]].file.path, self._change(line)
        if change is None:
            return self._log.last_to_touch(path)
        added_by = self._additions(path).get(change.line) if change.added else None
        return added_by or (self._removals(path).get(change.removed.rstrip(b"\r\n")) if change.removed else None)

    def _patch(self, run: Sequence[ChangedLine]) -> str:
        file = self._pieces[run[0][0]].file
        if changes := [change for line in run if (change := self._change(line))]:
            removed, added = [c.removed for c in changes if c.removed], [c.added for c in changes if c.added]
            old_start, new_start = changes[0].index + bool(removed), changes[0].line - (not added)
            header = f"@@ -{old_start},{len(removed)} +{new_start},{len(added)} @@"
        else:
            header = _file_header(file)
            sides = [b"" if file.edit or not side else side.content for side in (file.old, file.new)]
            removed, added = ([] if any(map(is_binary, sides)) else split_lines(side) for side in sides)
        hide = self._hider(file)
        lines = [header, *_marked("-", removed, file.old, hide), *_marked("+", added, file.new, hide)]
        return "".join(f"{line}\n" for line in lines)

    def _hider(self, file: ChangedFile) -> Callable[[str], str]:
        # The file stands in for a trace, so that rules on fields find their values in a JSON file too.
        texts = Trace([{"text": _text(side.content)} for side in (file.old, file.new) if side])
        redactor = self._redaction.redactor(self._entry, texts)

        def hide(text: str) -> str:
            return self._redaction.text(
                _URL_QUERY.sub(r"\1?…", text) if file.path.endswith(CONFIG_PATH) else text, redactor
            )

        return hide


def _text(content: bytes) -> str:
    return content.decode(errors="replace")


def _marked(mark: str, lines: list[bytes], file: File | None, hide: Callable[[str], str]) -> Iterator[str]:
    # A pattern may span lines, and then no line on its own matches it.
    public = hide(_text(file.content)) if file and lines else ""
    for line in lines:
        shown = hide(_text(line).rstrip("\r\n"))
        yield mark + (shown if shown in public else "[redacted]")


def _file_header(file: ChangedFile) -> str:
    if file.old is None or file.new is None:
        return "new file" if file.new else "deleted file"
    if file.old.mode != file.new.mode:
        return f"mode {file.old.mode} → {file.new.mode}"
    return "binary file changed" if is_binary(file.old.content) or is_binary(file.new.content) else "link changed"
