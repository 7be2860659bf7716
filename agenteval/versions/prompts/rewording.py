"""Puts a model's paraphrase in the place of a prompt's line, in such a way that it stays text in any file."""

import re

from agenteval.versions.prompts.formats import Format, format_of
from agenteval.versions.prompts.lines import PromptLine, is_all_text
from agenteval.versions.prompts.phrases import letters_of, placeholders_in, split_at_placeholders
from agenteval.versions.prompts.sent import SentText

_LIST_MARK = re.compile(r"\s*(?:(?:[-*+•]|\d+[.)])\s+)?")
_ALWAYS_TEXT = " ,.;!?-"
_NEVER_TEXT = "\\{}$`"  # in some string or template, each of these starts an escape, a variable or code
_QUOTES = "'\""
_CURLY_QUOTES = str.maketrans(_QUOTES, "\u2019\u201d")
_LONGEST = 3  # times the line's own length


def can_be_reworded(line: PromptLine, sent: SentText) -> bool:
    """In a file of an unknown kind, a line that was not sent whole may be code around a string."""
    is_known = format_of(line.path) is Format.TEXT or not is_all_text(line.path)
    return is_known or sent.holds_as_whole_line(line)


def reworded(line: PromptLine, source: str, paraphrase: str) -> str:
    """What replaces the line in its file's `source`. Raises ValueError, with a message for the paraphrase's author."""
    written = source[line.start : line.end]
    paraphrase = _LIST_MARK.sub("", " ".join(paraphrase.split()), count=1)
    old, new = letters_of(_LIST_MARK.sub("", line.text, count=1)), letters_of(paraphrase)
    if old in new:
        raise ValueError("It repeats the line. Change its words.")
    if not len(old) / _LONGEST <= len(new) <= len(old) * _LONGEST + 20:
        raise ValueError("It is much longer or shorter than the line.")
    placeholders = placeholders_in(line.text)
    if placeholders_in(paraphrase) != placeholders or not all(one in written for one in placeholders):
        raise ValueError(f"It must have exactly these placeholders, in order: {' '.join(placeholders) or 'none'}.")

    parts = [_as_text(part, line, written) for part in split_at_placeholders(paraphrase)]
    text = "".join(part + placeholder for part, placeholder in zip(parts, [*placeholders, ""], strict=True))
    mark = _LIST_MARK.match(written)
    return f"{mark[0] if mark else ''}{text.strip()}{written[len(written.rstrip()) :]}"


def _as_text(words: str, line: PromptLine, written: str) -> str:
    """The words, with a space for each sign that might mean something to the file's format."""
    is_prose = format_of(line.path) is Format.TEXT
    if not is_prose:
        words = words.translate(_CURLY_QUOTES)
    # Any other sign is safe if the line has it already.
    signs = {*_ALWAYS_TEXT, *written, *(_QUOTES + ":()" if is_prose else "")} - set(_NEVER_TEXT)

    def is_text(character: str) -> bool:
        return character.isalnum() or character in signs or (character.isprintable() and not character.isascii())

    return "".join(character if is_text(character) else " " for character in words)
