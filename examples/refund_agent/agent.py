"""A shop's customer-service agent: one prompt and a tool-calling loop."""

import json
from pathlib import Path
from typing import Any

from openai import NOT_GIVEN, OpenAI

MODEL = "gpt-5.4-mini"
MAX_ROUNDS = 20
PROMPT = Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")

client = OpenAI()


def answer(message: str, context: dict[str, Any], history: list[dict[str, str]], tools: Any) -> str:
    messages: list[Any] = [
        {"role": "system", "content": f"{PROMPT}\nSession: {json.dumps(context, ensure_ascii=False)}"},
        *history,
        {"role": "user", "content": message},
    ]
    schemas: Any = tools.schemas or NOT_GIVEN  # the API rejects an empty list
    for _ in range(MAX_ROUNDS):
        reply: Any = client.chat.completions.create(model=MODEL, messages=messages, tools=schemas).choices[0].message
        if not reply.tool_calls:
            return reply.content or ""
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = tools.call(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "Sorry, I could not finish this request."
