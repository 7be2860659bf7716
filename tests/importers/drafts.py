"""Reads back what an import wrote."""

import json

import yaml


def drafts(project):
    return [yaml.safe_load(file.read_text("utf-8")) for file in sorted(project.path.glob("tasks/regression/*.yaml"))]


def story(draft):
    """Each turn as its message, its calls with what the canned tool replies, and its answer."""
    replies = {tool["name"]: tool["replies"] for tool in draft.get("tools", [])}

    def made(call):
        result = next(reply["result"] for reply in replies[call["tool"]] if reply["args"] == call["args"])
        return call["tool"], call["args"], result

    turns = zip(draft.get("turns") or [draft["input"]], draft["solution"], strict=True)
    return [(turn["message"], list(map(made, done["calls"])), done["answer"]) for turn, done in turns]


def as_lines(*values):
    return "".join(f"{json.dumps(value)}\n" for value in values)


def files_of(project):
    paths = (path for path in project.path.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {path.relative_to(project.path).as_posix(): path.read_bytes() for path in paths}
