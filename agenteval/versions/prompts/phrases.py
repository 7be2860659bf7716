"""The words by which a prompt's line is recognised in a request, however the agent filled in, wrapped or escaped it."""

import html
import re

_PLACEHOLDER = re.compile(
    r"""
      \$\{(?:[^{}]|\{[^{}]*\})*\}?        # ${code}, which may go on past the end of the line
    | \{(?:[^{}]|\{[^{}]*\})*\}           # {name}, {{ name }}, {% logic %}
    | \{[\w.]+[\[(]$ | ^[\])][^{}]*\}     # the two halves of one that a quote cuts, as in f"{order["id"]}"
    | \$\w+
    | %(?:\(\w+\))?[-+\#\d.]*[sdirf]      # %s, %.2f, %(name)s
    | \[[\w.-]+(?:[ ][\w.-]+){0,3}\]      # [NAME], [customer name]
    | __\w+__
    | <[^\s<>][^<>]*>                     # <name>, and tags or comments that the agent may strip
    | [=|\t]                              # separators, at which the agent may split the line
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_NOT_A_LETTER = re.compile(r"[\W_]+")
UNSPACED_SCRIPTS = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, Japanese and Chinese
# A name such as get_order_id is one word. In a script without spaces, two characters count as a word.
_WORD = re.compile(rf"[{UNSPACED_SCRIPTS}]{{1,2}}|[^\W{UNSPACED_SCRIPTS}][^\s{UNSPACED_SCRIPTS}]*")
_FEWEST_LETTERS, _FEWEST_WORDS = 8, 2  # in a distinctive phrase


def letters_of(text: str) -> str:
    """Only the letters and digits of the text, in lower case, with HTML and JSON escapes undone."""
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "", html.unescape(text))
    return _NOT_A_LETTER.sub("", text.casefold())


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


def placeholders_in(line: str) -> list[str]:
    return _PLACEHOLDER.findall(line)


def split_at_placeholders(line: str) -> list[str]:
    """What lies before, between and after the line's placeholders, even if that is nothing."""
    return _PLACEHOLDER.split(line)


def fixed_parts(line: str) -> list[str]:
    """The text between the line's placeholders."""
    return [part for part in split_at_placeholders(line) if letters_of(part)]


def phrases_of(line: str) -> tuple[str, ...]:
    """The letters that a request must hold for the line to count as sent.

    Short parts are left out where the line has longer ones: they may be a key or a label that the agent drops.
    """
    parts = fixed_parts(line)
    distinctive = [part for part in parts if _is_distinctive(part)]
    return tuple(letters_of(part) for part in distinctive or parts)


def _is_distinctive(part: str) -> bool:
    return len(letters_of(part)) >= _FEWEST_LETTERS and count_words(part) >= _FEWEST_WORDS
