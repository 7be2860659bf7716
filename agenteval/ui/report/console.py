"""Printing to the terminal. Results go to stdout; progress, notes and errors go to stderr."""

import os
import re
import sys
from collections.abc import Iterable

import click

from agenteval.core.jsondata import encode
from agenteval.ui.report.text import safe


def say(text: str, *, err: bool = False) -> None:
    """Prints text that is already safe. A character that the stream cannot encode is escaped."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    printable = text.encode(encoding, "backslashreplace").decode(encoding)
    click.echo(printable, err=err, color=False if os.environ.get("NO_COLOR") else None)


def as_json(value: object) -> str:
    """Indented JSON. The C1 control characters are escaped too, because a terminal would act on them."""
    text = encode(value, indent=2).decode()
    return re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text)


def without_secrets(text: str) -> str:
    from agenteval.core.trace.secrets import Secrets

    return Secrets.of_this_process().conceal(text)


def warn(text: str, kind: str = "") -> None:
    """Prints any text on stderr, without keys or control characters. `kind` is a prefix such as `note` or `error`."""
    prefix = click.style(f"{kind}: ", fg="red" if kind == "error" else "yellow") if kind else ""
    say(prefix + "\n".join(map(safe, without_secrets(text).split("\n"))), err=True)


def print_notices(notices: Iterable[object]) -> None:
    for notice in notices:
        warn(str(notice).replace("\n", " "), "note")
