"""A FastAPI server on the openai SDK."""

from fastapi import FastAPI
from openai import AsyncOpenAI
from pydantic import BaseModel

app = FastAPI()
client = AsyncOpenAI()
seen = []


class Turn(BaseModel):
    """The body of a request."""

    message: str


@app.post("/chat")
async def chat(turn: Turn):
    mark = "again" if seen else "first"
    seen.append(turn.message)
    reply = await client.chat.completions.create(model="mock", messages=[{"role": "user", "content": turn.message}])
    return {"output": f"{mark}: {reply.choices[0].message.content}"}
