"""Books meeting rooms, with tools of its own that write to a real database."""

import json

from database import transaction
from openai import OpenAI

PROMPT = "You book meeting rooms. Use the tools, then say what happened. If a room is taken, book no other."
PARAMETERS = {
    "type": "object",
    "properties": {"room": {"type": "string"}, "day": {"type": "string", "description": "YYYY-MM-DD"}},
    "required": ["room", "day"],
}
client = OpenAI()


def book(guest, room, day):
    """Book a room for a day."""
    with transaction() as db:
        added = db.execute("INSERT OR IGNORE INTO bookings VALUES (?, ?, ?)", (guest, room, day)).rowcount
    return {"booked": room} if added else {"error": "that room is taken"}


def cancel(guest, room, day):
    """Cancel the guest's booking."""
    with transaction() as db:
        gone = db.execute("DELETE FROM bookings WHERE (guest, room, day) = (?, ?, ?)", (guest, room, day)).rowcount
    return {"cancelled": room} if gone else {"error": "there is no such booking"}


TOOLS = {"book": book, "cancel": cancel}
SCHEMAS = [
    {"type": "function", "function": {"name": name, "description": tool.__doc__, "parameters": PARAMETERS}}
    for name, tool in TOOLS.items()
]


def chat(guest, message):
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": message}]
    for _ in range(10):
        reply = (
            client.chat.completions.create(model="gpt-5.4-mini", messages=messages, tools=SCHEMAS).choices[0].message
        )
        if not reply.tool_calls:
            return reply.content or ""
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = TOOLS[call.function.name](guest, **json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
    return "Sorry, I could not finish this request."


def answer(message, trial_id):
    """The entry for agenteval. Each trial is a guest of its own, whose id stays out of the prompt."""
    return chat(trial_id, message)
