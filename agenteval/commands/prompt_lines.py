"""Finds the lines of a version's files that its model was sent as instructions.

Each task runs once, and a line counts if it was sent in a system message, around the user's message, or as the
description of a tool or its argument. In code, JSON, TOML and YAML, that is a line of a string.

`--file` examines only the named files, and also brings in their lines that were not sent in that run, or were sent
elsewhere, such as in a tool's result. Short headings, bare tags, labels of one or two words, and short strings that
were sent as part of a longer line never count.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from agenteval.core.errors import AgentevalError
from agenteval.core.trace.records import Trace
from agenteval.suite.library.sources import TASKS_DIR, is_task_file
from agenteval.suite.redaction import Hide
from agenteval.versions.prompts.formats import LARGEST_FILE, may_hold_a_prompt
from agenteval.versions.prompts.lines import PromptLine, is_all_text, lines_of
from agenteval.versions.prompts.phrases import letters_of
from agenteval.versions.prompts.sent import Instructions, SentText, texts_in
from agenteval.versions.repo.tree import Tree

MOST_LINES = 1000


class PromptLines:
    """The lines of the agent's prompts, as one trial of each task shows them. A line is known by its index."""

    def __init__(
        self, tree: Tree, traces: Mapping[str, Trace], used_files: Collection[str], named: Sequence[str], hide: Hide
    ) -> None:
        """`traces` are by task. If any files are `named`, only they are examined."""
        self.lines: list[PromptLine] = []
        self.sources: dict[str, str] = {}  # the text of each file that was examined
        self.all_text = SentText(text for trace in traces.values() for text in texts_in(trace))
        self._hide = hide
        self._sent = {task: Instructions.of(trace) for task, trace in traces.items()}
        likely = (path for path in tree.paths if tree.is_file(path) and (path in used_files or may_hold_a_prompt(path)))
        self._find(tree.read(named or list(likely)), are_named=bool(named))
        self.redacted = list(map(self._redacted, self.lines))  # as they appear in a stored trace
        # For each line, the tasks that were sent it.
        self.sent_to = [
            [task for task, sent in self._sent.items() if _is_instruction(line, sent)] for line in self.redacted
        ]

    def _find(self, files: Mapping[str, bytes], *, are_named: bool) -> None:
        everything = Instructions.together(self._sent.values())
        for path, content in files.items():
            if b"\0" in content or len(content) > LARGEST_FILE:
                if are_named:
                    raise AgentevalError(
                        f"{path} is not UTF-8 text of up to {LARGEST_FILE:,} bytes. Name another file."
                    )
                continue
            self.sources[path] = source = content.decode(errors="surrogateescape")
            lines = [line for line in lines_of(path, source) if not line.is_structure]
            sent = [line for line in lines if _is_instruction(self._redacted(line), everything)]
            if are_named:
                self.lines += [line for line in lines if is_all_text(path) or line.is_sentence or line in sent]
            elif any(_shows_its_file_is_a_prompt(self._redacted(line), everything) for line in sent):
                self.lines += sent
        if len(self.lines) > MOST_LINES:
            raise AgentevalError(
                f"The prompts have {len(self.lines):,} lines, and coverage takes up to {MOST_LINES:,}. "
                "Name fewer files at a time with --file."
            )

    def _redacted(self, line: PromptLine) -> PromptLine:
        return replace(line, text=self._hide(line.text))

    def is_in_tool(self, number: int) -> bool:
        return any(_is_in(self.redacted[number], self._sent[task].tools) for task in self.sent_to[number][:1])

    def is_among(self, number: int, sent: Instructions) -> bool:
        return _is_instruction(self.redacted[number], sent)

    def not_examined(self) -> list[str]:
        """Lines that were sent for every task, and so are no task's data, but whose source was not found."""
        prompts = [sent.prompts for sent in self._sent.values() if "".join(sent.prompts.texts).strip()]
        if not prompts:
            return []
        examined = [phrase for line in self.redacted for phrase in line.phrases]
        missed = []
        for line in lines_of("sent.txt", "\n".join(prompts[0].texts)):
            letters = letters_of(line.text)
            has_source = any(phrase in letters for phrase in examined)
            if not (line.is_structure or has_source) and all(_is_in(line, other) for other in prompts[1:]):
                missed.append(" ".join(line.text.split()))
        return list(dict.fromkeys(missed))


def _is_in(line: PromptLine, sent: SentText) -> bool:
    """Whether the line was sent, and not by coincidence. A few words, or a task's text, must fill a whole line."""
    if line.is_sentence and not is_task_file(line.path):
        return sent.holds(line)
    return sent.holds_as_whole_line(line)


def _where_to_look(line: PromptLine, sent: Instructions) -> list[SentText]:
    """The only prompts under tasks/ are the descriptions of tools."""
    return [sent.tools] if line.path.startswith(TASKS_DIR) else [sent.prompts, sent.tools]


def _is_instruction(line: PromptLine, sent: Instructions) -> bool:
    return any(_is_in(line, text) for text in _where_to_look(line, sent))


def _shows_its_file_is_a_prompt(line: PromptLine, sent: Instructions) -> bool:
    return any(text.holds_beyond_chance(line) for text in _where_to_look(line, sent))
