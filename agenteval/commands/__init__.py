"""What each command does, with no printing. Each returns a `Result`. Start with diff/diff.py."""

# The modules that other parts may import. None is loaded until it is needed.
__all__ = [
    "bisect",
    "blame",
    "check",
    "ci_needs",
    "compare",
    "coverage",
    "diff",
    "drafts",
    "drift",
    "importing",
    "init",
    "judge",
    "listing",
    "log",
    "marks_import",
    "model_gaps",
    "pin",
    "progress",
    "push_check",
    "pushes",
    "review",
    "run",
    "saved",
    "searching",
]
