"""What a renderer is told besides the result."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class RenderOptions:
    """How much of a result to show. A renderer ignores the options that mean nothing in its format."""

    full: bool = False  # list every task or step, and not only the notable ones
    picked: bool = False  # the tasks were picked to be looked at: list a sheet's rows too, and no slices
    project: Path | None = None  # the folder that holds the traces which a page shows
    for_push: bool = False  # the hook adds its own commands to look at a change and to accept it
    max_bytes: int | None = None  # of UTF-8. Markdown leaves out its least important rows to fit.
