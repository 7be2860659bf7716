"""A small coding agent. It works in the current folder, and follows the AGENTS.md that it finds there."""

import json
import sys
from pathlib import Path

from openai import OpenAI

ARGUMENTS = {"type": "object", "properties": {"path": {"type": "string"}, "text": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": description, "parameters": ARGUMENTS}}
    for name, description in [
        ("read", "The text of the file at `path`."),
        ("write", "Put `text` in the file at `path`."),
    ]
]


def use(tool, path, text=""):
    if not Path(path).resolve().is_relative_to(Path.cwd()):
        return "Error: that is outside the project."
    try:
        return Path(path).read_text() if tool == "read" else f"Wrote {Path(path).write_text(text)} characters."
    except OSError as error:
        return f"Error: {error}"


files = ", ".join(sorted(str(path) for path in Path().rglob("*.py")))
messages = [
    {"role": "system", "content": f"You edit the project in {Path.cwd()}: {files}.\n\n{Path('AGENTS.md').read_text()}"},
    {"role": "user", "content": sys.argv[1]},
]
client = OpenAI()
for _ in range(20):
    reply = client.chat.completions.create(model="gpt-5.4-mini", messages=messages, tools=TOOLS).choices[0].message
    messages.append(reply.to_dict())
    if not reply.tool_calls:
        break
    for call in reply.tool_calls:
        result = use(call.function.name, **json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
print(reply.content)
