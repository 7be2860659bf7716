"""The user's regular expressions. Unlike `re`, `regex` can stop one that runs too long; it is loaded on first use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

MOST_SECONDS = 1


def compiled(pattern: str, *, ignore_case: bool = False) -> "regex.Pattern[str]":
    import regex

    return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
