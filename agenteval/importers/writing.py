"""Writes all of an import's drafts, or none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agenteval.config import RedactionRule
from agenteval.errors import AgentevalError
from agenteval.importers.drafts import DEFAULT_RULES, as_yaml, draft_task
from agenteval.importers.logs import read_conversations
from agenteval.store.files import write_whole
from agenteval.trace.secrets import Secrets


@dataclass
class Imported:
    written: list[str] = field(default_factory=list)
    existing: int = 0
    skipped: list[str] = field(default_factory=list)


def import_logs(
    project: Path, logs: Sequence[Path], task_set: str, rules: Sequence[RedactionRule], salt: bytes, secrets: Secrets
) -> Imported:
    if not re.fullmatch(r"[^\W_][\w-]*", task_set):
        raise AgentevalError("--set takes letters, digits, `_` and `-`, and starts with a letter or digit.")
    drafts: dict[str, bytes] = {}
    imported = Imported()
    for log in logs:
        for number, record in enumerate(read_conversations(log), 1):
            if draft := draft_task(secrets.hide(record), [*rules, *DEFAULT_RULES], salt):
                path = f"tasks/{task_set}/{draft['id']}.yaml"
                drafts[path] = as_yaml(draft, f"{log} (conversation {number})")
            else:
                imported.skipped.append(f"{log}: conversation {number} has no user message with a reply")
    if not drafts:
        raise AgentevalError("No conversation was found. Give lists of chat messages, or objects with `messages`.")
    # A draft may have been moved to another set since.
    known = {path.name for path in (project / "tasks").rglob("*.yaml")}
    for path, content in drafts.items():
        if Path(path).name in known:
            imported.existing += 1
        else:
            write_whole(project / path, content)
            imported.written.append(path)
    return imported
