"""The prose in the strings of a JavaScript, TypeScript or TOML file, and the code around it. Nothing is parsed."""

import re
from collections.abc import Iterator

from agenteval.diffing.edits.passages import IN_A_SCHEMA, NAMES_A_PROMPT, Line, Passage, lines_in
from agenteval.search.prompts import PromptLine, lines_of

_PROSE = "\0"  # stands for each character of it
# One with a template inside is cut in two, so either end may be missing.
_EXPRESSION = re.compile(r"\$\{(?:[^{}]|\{[^{}]*\})*\}?|^[^{}]*\}")
_NO_TEXT = re.compile(r"\$?\{[^{}]*\}|\\n")
_ENDS_A_PASSAGE = re.compile(r"\w|[\"'`]\s*[:=;]")
_NAME = r"([\w$.-]+)[\"']?\s*(?::\s*[\w<>\[\], ]+(?==))?"  # with its type
_KEY = re.compile(rf"(?<![\w$.-]){_NAME}(?::|\+?=(?![=>]))")
_DECLARED = re.compile(rf"(?:[a-z]+ )*[\"']?{_NAME}[:=(]")
_TABLE = re.compile(r"\[+([\w.\"' -]+)\]+\s*(#|$)")
_MESSAGE = re.compile(r"\brole[\"']?\s*[:=][^{}]*\bcontent[\"']?\s*[:=][^{},]*$")
_FOR_PEOPLE = re.compile(r"(\b(console|log|logger)\.\w+|Error)\(\s*.$")
_COMMENT = re.compile(r"(?<!\S)//[^\n]*|^[ \t]*/\*(?:(?!/\*).)*?\*/", re.MULTILINE | re.DOTALL)
_JOINED_PROSE = re.compile(r"([\"'`])\0(?:\0|\\n|\1[+,]\1)*\1")
_LOOKS_BACK = 200  # characters; a minified file is one line


class Strings:
    def __init__(self, path: str, source: str) -> None:
        self._source, self._has_tables = source, path.endswith(".toml")
        self._prose = {one: _prose_of(one) for one in lines_of(path, source)}
        letters = list(source)
        for one in filter(self._prose.get, self._prose):
            letters[one.start : one.end] = _PROSE * (one.end - one.start)
        self._masked = "".join(letters)

    @property
    def code(self) -> str:
        """The same for two scripts that differ only in prose, comments or layout."""
        code = "".join(_COMMENT.sub("", self._masked).split())
        expressions = (found for one, lines in self._prose.items() if lines for found in _EXPRESSION.findall(one.text))
        return re.sub(f"{_PROSE}+", _PROSE, _JOINED_PROSE.sub(_PROSE, code)) + "".join(expressions)

    @property
    def text(self) -> str:
        return " ".join(word for one in self._prose for word in one.text.split())

    @property
    def passages(self) -> list[Passage]:
        passages, outer = [], self._outer_names()
        for first, lines in self._runs():
            before = self._masked[max(0, first.start - _LOOKS_BACK) : first.start]
            names = outer[first.line - 1] + _KEY.findall(before.rpartition("\n")[2])[-1:]
            # What a trace cannot show, or is not for a model, has no name and stands alone. So it is never listed.
            if any(map(IN_A_SCHEMA.search, names)) or _FOR_PEOPLE.search(before):
                passages += [Passage(None, [line]) for line in lines]
            else:
                is_named = any(map(NAMES_A_PROMPT.search, names)) or bool(_MESSAGE.search(before))
                passages.append(Passage(names[-1] if names else None, lines, is_named))
        return passages

    def _runs(self) -> Iterator[tuple[PromptLine, list[Line]]]:
        """The first line and the prose of each string, or of strings with no code between them."""
        runs: list[list[PromptLine]] = []
        for one in self._prose:
            if not runs or _ENDS_A_PASSAGE.search(_NO_TEXT.sub("", self._source[runs[-1][-1].end : one.start])):
                runs.append([])
            runs[-1].append(one)
        for run in runs:
            if lines := [line for one in run for line in self._prose[one]]:
                yield run[0], lines

    def _outer_names(self) -> list[list[str]]:
        """For each line of the file: its table, and what it and the lines that it is indented under declare."""
        names: list[list[str]] = []
        table: list[str] = []
        under: list[tuple[int, str]] = []
        for line in self._masked.split("\n"):
            text = line.lstrip()
            if self._has_tables and (header := _TABLE.match(text)):
                table, under = [header[1]], []
            elif declared := _DECLARED.match(text[:_LOOKS_BACK]):
                depth = len(line) - len(text)
                under = [*(one for one in under if one[0] < depth), (depth, declared[1])]
            elif text[:1].isalpha():
                under = [one for one in under if one[0] < len(line) - len(text)]
            names.append([*table, *(name for _, name in under)])
        return names


def _prose_of(line: PromptLine) -> list[Line]:
    return lines_in(_EXPRESSION.sub("{}", line.text), line.line, line.line)
