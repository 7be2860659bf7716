"""The small pieces of a sentence that messages and reports share."""

from collections.abc import Callable, Sequence


def first_few(names: Sequence[str], limit: int) -> str:
    """The names as a list in text, cut after `limit` with "…"."""
    return ", ".join([*names[:limit], "…"] if len(names) > limit else names)


def first_few_counted(names: Sequence[str], limit: int, quote: Callable[[str], str] = str) -> str:
    """The names as a list in text, cut after `limit` with "and N more"."""
    listed = ", ".join(map(quote, names[:limit]))
    return f"{listed} and {len(names) - limit:,} more" if len(names) > limit else listed


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def file_size(count: int) -> str:
    if count < 1000:
        return plural(count, "byte")
    return f"{count / 1000:.0f} kB" if count < 999_500 else f"{count / 1_000_000:.1f} MB"
