"""The lines of a file that may be a prompt, whether a model was sent them, and the file without some of them."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import yaml

from agenteval.library.sources import is_task_file

_ONE_LINE = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_LIKE_PYTHON = re.compile(r'#[^\n]*|("""(?:\\.|.)*?"""|' + r"'''(?:\\.|.)*?'''|" + _ONE_LINE + ")", re.DOTALL)
_LIKE_C = re.compile(r'//[^\n]*|/\*.*?\*/|(""".*?"""|`(?:\\.|[^`\\])*`|' + _ONE_LINE + ")", re.DOTALL)
_STRINGS = {
    **dict.fromkeys((".py", ".toml", ".rb", ".sh"), _LIKE_PYTHON),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".json"), _LIKE_C),
    **dict.fromkeys((".go", ".rs", ".java", ".kt", ".cs", ".swift"), _LIKE_C),
}
_PROSE = (".md", ".mdx", ".mdc", ".txt", ".j2", ".jinja", ".jinja2", ".prompt", ".prompty", ".xml", ".hbs", ".tmpl")
_YAML = (".yaml", ".yml")
_QUOTES_PROMPTS = re.compile(r"(^|/)(docs?/|tests?/|__tests__/|readme|changelog|test_)|[._](test|spec)\.|-lock\.", re.I)
_LINE = re.compile(r"[^\r\n]+")
_LINE_IN_STRING = re.compile(r"(?:\\[^n\r\n]|[^\\\r\n])+|\\n")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\(.)")
_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\$?\{[^{}]*\}|\$\w+|%(?:\(\w+\))?[sd]")
_CHINESE = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_CHINESE}]{{1,2}}|[^\W_{_CHINESE}]+")
_SPACED_WORD = re.compile(rf"[{_CHINESE}]{{1,2}}|[^\W{_CHINESE}][^\s{_CHINESE}]*")  # a name such as get_order_id is one
# A heading, a tag or a label gives no instruction. A longer one may.
_STRUCTURE = re.compile(r"#( \S+){1,4}|##+( \S+){1,7}|</?[\w-]+>|\w+( \w+)?:")
_FEWEST_WORDS, _SURE_WORDS = 3, 6
_STEM = 5


@dataclass(frozen=True)
class PromptLine:
    """A line of text, or of a string in code. One line of a file may hold several."""

    path: str
    line: int
    text: str
    start: int
    end: int
    filler: str = ""  # what has to stand in its place

    @cached_property
    def pieces(self) -> list[str]:
        """What a model would be sent of it: all but its placeholders."""
        return [flat(piece) for piece in _PLACEHOLDER.split(self.text) if _WORD.search(piece)]

    @cached_property
    def _words(self) -> int:
        return len(_SPACED_WORD.findall(" ".join(self.pieces)))

    @property
    def is_sentence(self) -> bool:
        return self._words >= _FEWEST_WORDS and not self.is_structure

    @property
    def is_structure(self) -> bool:
        return _STRUCTURE.fullmatch(self.text) is not None

    def is_in(self, sent: str) -> bool:
        """`sent` has a line break at each end. A few words count only as a line of their own."""
        if not self.is_sentence or is_task_file(self.path):
            return f"\n{flat(self.text)}\n" in sent
        return all(piece in sent for piece in self.pieces)

    def is_surely_in(self, sent: str) -> bool:
        """The fewer the words, the likelier that they are in it by chance."""
        if not (self.is_sentence and self.is_in(sent)):
            return False
        return self._words >= _SURE_WORDS or f"\n{self.pieces[0]}" in sent or f"{self.pieces[-1]}\n" in sent


def flat(text: str) -> str:
    """Code wraps and indents a prompt in ways that the model never sees."""
    return " ".join(text.split())


def may_hold_a_prompt(path: str) -> bool:
    """By its name. A manual or a test may quote a prompt, but deleting it there would change nothing."""
    return path.lower().endswith((*_STRINGS, *_YAML, *_PROSE)) and not _QUOTES_PROMPTS.search(path)


def is_prose(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() not in (*_STRINGS, *_YAML)


def lines_of(path: str, source: str) -> list[PromptLine]:
    lines, number, counted = [], 1, 0
    for start, end, has_escapes, filler in _texts(path, source):
        spans = list((_LINE_IN_STRING if has_escapes else _LINE).finditer(source, start, end))
        for found in (found for found in spans if found[0] != "\\n"):
            text = _ESCAPE.sub(_unescaped, found[0]) if has_escapes else found[0]
            number, counted = number + source.count("\n", counted, found.start()), found.start()
            own = filler if len(spans) == 1 else ""
            lines.append(PromptLine(path, number, text.strip().lstrip("\ufeff"), *found.span(), own))
    return [line for line in lines if line.pieces]


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else {"t": " ", "r": " "}.get(found[2], found[2])


def _texts(path: str, source: str) -> Iterator[tuple[int, int, bool, str]]:
    """Where each text starts and ends, whether backslashes escape in it, and what stands for an empty one."""
    suffix = PurePosixPath(path).suffix.lower()
    if suffix in _YAML:
        with suppress(yaml.YAMLError):  # what comes before a mistake still counts
            for token in yaml.scan(source):
                if isinstance(token, yaml.ScalarToken):
                    start, end = token.start_mark.index, token.end_mark.index
                    if token.style in ("|", ">"):
                        yield source.find("\n", start), end, False, ""
                    elif token.style:
                        yield start + 1, end - 1, token.style == '"', ""
                    else:
                        yield start, end, False, '""'
    elif suffix in _STRINGS:
        for found in filter(lambda found: found[1], _STRINGS[suffix].finditer(source)):
            quotes = 3 if found[1].startswith(('"""', "'''")) else 1
            yield found.start() + quotes, found.end() - quotes, True, ""
    else:
        yield 0, len(source), False, ""


def without(source: str, lines: Iterable[PromptLine]) -> str:
    """Quotes and code stay, so that the file still loads. A line that is left empty goes."""
    for line in sorted(lines, key=lambda line: -line.start):
        before, after = source[: line.start], source[line.end :]
        if not line.filler and (not before or before.endswith("\n")) and after.startswith(("\n", "\r\n")):
            after = after.partition("\n")[2]
        source = before + line.filler + after
    return source


def likeness(lines: Sequence[PromptLine], stories: Mapping[str, str]) -> dict[str, list[float]]:
    """How near each line is to what happened in each task, from 0 to 1. Words that few tasks share count the most."""
    stems = {task: _stems(story) for task, story in stories.items()}
    own = [_stems(line.text) for line in lines]
    tasks_with = Counter(stem for task in stems.values() for stem in task)
    lines_with = Counter(stem for line in own for stem in line)
    weights = {
        stem: math.log((len(stems) + 1) / count) / lines_with[stem]
        for stem, count in tasks_with.items()
        if lines_with[stem]
    }
    scores = {task: [sum(weights[stem] for stem in line & words) for line in own] for task, words in stems.items()}
    return {task: [score / (max(row) or 1) for score in row] for task, row in scores.items()}


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in _WORD.findall(text.lower())}
