"""A function on the openai SDK, which remembers the messages that it has seen."""

from openai import AsyncOpenAI

LOG = None
client = AsyncOpenAI()
seen = []


async def answer(message):
    mark = "again" if seen else "first"
    seen.append(message)
    reply = await client.chat.completions.create(model="mock", messages=[{"role": "user", "content": message}])
    if LOG:
        with open(LOG, "a") as log:
            print(message, file=log)
    return f"{mark}: {reply.choices[0].message.content}"
