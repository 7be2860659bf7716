"""Reading and writing notes with git's own commands."""

import json
from pathlib import Path

FIXTURE = json.loads(Path(__file__).with_name("note_format_1.jsonl").read_text())


def lines_on(project, ref="HEAD"):
    if project.git("rev-parse", ref) not in project.git("notes", "--ref", "agenteval", "list"):
        return []
    return [json.loads(line) for line in project.git("notes", "--ref", "agenteval", "show", ref).splitlines()]


def put(project, *lines, ref="HEAD"):
    text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    project.git("notes", "--ref", "agenteval", "add", "-f", "-m", text, ref)
