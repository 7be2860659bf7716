"""The folders whose names differ from one trial or version to the next, and that an agent may quote to its model."""

import re

TRIAL_FOLDERS = {
    "checkout": re.compile(r"checkouts/[\w.-]+/tree\b"),
    "workspace": re.compile(r"agenteval-workspace-[0-9a-f]{16}"),  # as worker/workspace.py names them
    "home": re.compile(r"agenteval-home-[0-9a-f]{16}"),  # it holds the temporary folder too; see worker/home.py
}


def without_trial_folders(text: str) -> str:
    """The text as it would be in any trial, with a word such as <workspace> for each of those folders."""
    for name, pattern in TRIAL_FOLDERS.items():
        text = pattern.sub(f"<{name}>", text)
    return text
