"""The lines of a file that could be part of a prompt, and the file without some of them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import yaml

from agenteval.versions.prompts.formats import CODE, DATA, Format, format_of
from agenteval.versions.prompts.phrases import count_words, fixed_parts, phrases_of

# In these two patterns, group 1 is a string. Comments are matched too, so that a quote in one starts no string.
_ONE_LINE = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_LIKE_PYTHON = re.compile(r'#[^\n]*|("""(?:\\.|.)*?"""|' + r"'''(?:\\.|.)*?'''|" + _ONE_LINE + ")", re.DOTALL)
_LIKE_C = re.compile(r'//[^\n]*|/\*.*?\*/|(""".*?"""|`(?:\\.|[^`\\])*`|' + _ONE_LINE + ")", re.DOTALL)
_STRING_PATTERNS = {
    Format.PYTHON: _LIKE_PYTHON,
    Format.SHELL_LIKE: _LIKE_PYTHON,
    Format.TOML: _LIKE_PYTHON,
    Format.C_LIKE: _LIKE_C,
    Format.JSON: _LIKE_C,
}
_LINE = re.compile(r"[^\r\n]+")
_LINE_IN_STRING = re.compile(r"(?:\\[^n\r\n]|[^\\\r\n])+|\\n")
_ESCAPE = re.compile(r"\\(?:(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U000[0-9a-fA-F]{5})|[tr]|[Nu]\{[^{}]*\}|(.))")
# A short heading, a tag or a label gives no instruction. A longer one may.
_STRUCTURE = re.compile(r"#( \S+){1,4}|##+( \S+){1,7}|</?[\w-]+>|\w+( \w+)?:")
_FEWEST_WORDS_IN_A_SENTENCE = 3


@dataclass(frozen=True)
class PromptLine:
    """A line of a text file, or of a string in code or data. One line of a file may hold several."""

    path: str
    line: int
    text: str  # with its escapes undone
    start: int  # where it lies in the file's text
    end: int
    filler: str = ""  # what must replace it when it is deleted, for the file to stay valid

    @cached_property
    def phrases(self) -> tuple[str, ...]:
        """It was sent if all of these were."""
        return phrases_of(self.text)

    @cached_property
    def word_count(self) -> int:
        """Not counting placeholders."""
        return count_words(" ".join(fixed_parts(self.text)))

    @property
    def is_sentence(self) -> bool:
        return self.word_count >= _FEWEST_WORDS_IN_A_SENTENCE and not self.is_structure

    @property
    def is_structure(self) -> bool:
        return _STRUCTURE.fullmatch(self.text) is not None


class _TextSpan(NamedTuple):
    """The inside of one string, or the whole of a text file."""

    start: int
    end: int
    has_escapes: bool = False
    when_empty: str = ""  # how the file's format writes an empty one, if it needs anything


def is_all_text(path: str) -> bool:
    """Whether any line of the file could be sent, rather than only its strings."""
    return format_of(path) not in (*CODE, *DATA)


def lines_of(path: str, source: str) -> list[PromptLine]:
    """In the order of the file. A line that is only placeholders or punctuation is left out."""
    lines = []
    number, counted_to = 1, 0
    for span in _text_spans(path, source):
        pattern = _LINE_IN_STRING if span.has_escapes else _LINE
        matches = list(pattern.finditer(source, span.start, span.end))
        filler = span.when_empty if len(matches) == 1 else ""
        for match in matches:
            if match[0] == "\\n":
                continue
            number += source.count("\n", counted_to, match.start())
            counted_to = match.start()
            text = _ESCAPE.sub(_unescaped, match[0]) if span.has_escapes else match[0]
            lines.append(PromptLine(path, number, text.strip().lstrip("\ufeff"), *match.span(), filler))
    return [line for line in lines if line.phrases]


def _unescaped(escape: re.Match[str]) -> str:
    code_point, character = escape.groups()
    return chr(int(code_point[1:], 16)) if code_point else character or " "


def _text_spans(path: str, source: str) -> Iterator[_TextSpan]:
    file_format = format_of(path)
    if file_format is Format.YAML:
        yield from _yaml_spans(source)
    elif file_format in _STRING_PATTERNS:
        for match in _STRING_PATTERNS[file_format].finditer(source):
            if match[1]:
                quotes = 3 if match[1].startswith(('"""', "'''")) else 1
                yield _TextSpan(match.start() + quotes, match.end() - quotes, has_escapes=True)
    else:
        yield _TextSpan(0, len(source))


def blank_json_comments(source: str) -> str:
    """The source with spaces in place of its comments, so that all else keeps its line and column."""
    return _LIKE_C.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), source)


def _yaml_spans(source: str) -> Iterator[_TextSpan]:
    with suppress(yaml.YAMLError):  # what comes before a syntax error still counts
        for token in yaml.scan(source):
            if not isinstance(token, yaml.ScalarToken):
                continue
            start, end = token.start_mark.index, token.end_mark.index
            if token.style in ("|", ">"):
                yield _TextSpan(source.find("\n", start), end)
            elif token.style:
                yield _TextSpan(start + 1, end - 1, has_escapes=token.style == '"')
            else:
                yield _TextSpan(start, end, when_empty='""')


def without(source: str, lines: Iterable[PromptLine]) -> str:
    """The file without these lines. Quotes and code stay, so that it still loads. A line that is left empty goes."""
    for line in sorted(lines, key=lambda line: -line.start):
        before, after = source[: line.start], source[line.end :]
        is_whole_line = (not before or before.endswith("\n")) and after.startswith(("\n", "\r\n"))
        if is_whole_line and not line.filler:
            after = after.partition("\n")[2]
        source = before + line.filler + after
    return source
