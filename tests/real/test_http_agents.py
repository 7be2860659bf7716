"""Servers on their real packages, connected by config alone, against a scripted model on loopback."""

import json
import shutil

import pytest

from tests.harness.upstream import calls
from tests.real.installs import node_modules_with, virtualenv_with

FASTAPI_APP = """\
import json, os, uuid
from fastapi import Cookie, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse
from openai import OpenAI
from pydantic import BaseModel

REMEMBERED = 10
app, client, threads = FastAPI(), OpenAI(), {}

class Ask(BaseModel):
    text: str
    thread: str | None = None

def talk(thread, text):
    messages = threads.setdefault(thread, [])
    messages.append({"role": "user", "content": text})
    return client.chat.completions.create(model="small", messages=messages[-REMEMBERED:]).choices[0].message.content

@app.post("/chat")
def chat(ask: Ask, authorization: str = Header()):
    if authorization != "Bearer " + os.environ["APP_TOKEN"]:
        raise HTTPException(401)
    thread = ask.thread or uuid.uuid4().hex
    return {"thread": thread, "data": {"reply": talk(thread, ask.text), "turns": len(threads[thread])}}

@app.post("/stream")
def stream(ask: Ask, sid: str | None = Cookie(None)):
    sid = sid or uuid.uuid4().hex
    events = [{"type": "token", "text": letter} for letter in talk(sid, ask.text)]
    events.append({"type": "end", "turns": len(threads[sid])})
    response = StreamingResponse((f"data: {json.dumps(e)}\\n\\n" for e in events), media_type="text/event-stream")
    response.set_cookie("sid", sid, httponly=True)
    return response
"""
AI_SDK_APP = """\
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import { convertToModelMessages, stepCountIs, streamText, tool, validateUIMessages } from "ai";
import { z } from "zod";

const RETURN_DAYS = 30;
const policy = tool({ inputSchema: z.object({}), execute: async () => `Returns take ${RETURN_DAYS} days.` });

createServer(async (request, response) => {
  const messages = await convertToModelMessages(await validateUIMessages(await json(request)));
  const result = streamText({ model: openai.chat("small"), messages, tools: { policy }, stopWhen: stepCountIs(3) });
  result.pipeUIMessageStreamToResponse(response);
}).listen(process.env.PORT, "127.0.0.1");
"""
BROKEN_STREAM = """\
const failing = (chunk, out) => out.enqueue(chunk.type === "finish" ? { type: "error", error: "lost" } : chunk);
const result = streamText({ experimental_transform: () => new TransformStream({ transform: failing }), """


@pytest.mark.parametrize(
    "mapping",
    [
        {
            "url": "http://127.0.0.1:${PORT}/chat",
            "headers": {"Authorization": "Bearer ${APP_TOKEN}"},
            "request": {"text": "{{ message }}", "thread": "{{ previous.thread }}"},
            "answer": "data.reply",
            "state": "data",
        },
        {
            "url": "http://127.0.0.1:${PORT}/stream",
            "request": {"text": "{{ message }}"},
            "answer": "[?type=='token'].text",
            "state": "[-1]",
        },
    ],
    ids=["by previous", "by a cookie, streamed"],
)
def test_a_fastapi_server_that_forgets_its_session_is_caught(empty, upstream, monkeypatch, mapping):
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv_with("fastapi", ["fastapi", "uvicorn", "openai"])))
    monkeypatch.setenv("APP_TOKEN", "stand-in-4410")
    empty.write("app.py", FASTAPI_APP)
    empty.configure(agent={"serve": "uvicorn app:app --port ${PORT}", **mapping})
    turns = [{"message": "My order is A-17."}, {"message": "Which order is mine?"}]
    empty.task("remembers", "A-17", turns=turns, expected={"turns": 2})
    empty.task("single", "single", expected={"turns": 1})
    empty.commit()
    empty.write("app.py", FASTAPI_APP.replace("REMEMBERED = 10", "REMEMBERED = 1"))
    done = empty.json("diff", "--concurrency", 1)
    assert (done.code, done.statuses) == (1, {"remembers": "regressed", "single": "unchanged"}), done.reasons
    assert done.tasks["single"]["head"]["score"] == done.tasks["remembers"]["base"]["score"] == 1


def test_an_ai_sdk_route_that_answers_wrongly_or_fails_midway_is_caught(empty, upstream):
    def reply(body):
        last = body["messages"][-1]
        return last["content"] if last["role"] == "tool" or "hello" in str(last) else calls(("policy", {}))

    upstream.reply = reply
    shutil.copytree(node_modules_with("ai-sdk", ["ai@6", "@ai-sdk/openai@3", "zod@4"]), empty.path / "node_modules")
    empty.write(".gitignore", "node_modules\n")
    empty.write("package.json", json.dumps({"dependencies": {"ai": "6"}}))
    empty.write("server.mjs", AI_SDK_APP)
    mapping = {"url": "http://127.0.0.1:${PORT}/api/chat", "request": {"messages": "{{ ui_messages }}"}}
    empty.configure(agent={"serve": "node server.mjs", **mapping})
    empty.task("hello", evaluation={"equals": "hello"})
    checks = {"equals": "Returns take 30 days.", "trajectory": {"calls": [{"tool": "policy"}]}}
    empty.task("returns", turns=[{"message": "hello"}, {"message": "Can I return it?"}], evaluation=checks)
    empty.commit()

    empty.write("server.mjs", AI_SDK_APP.replace("DAYS = 30", "DAYS = 14"))
    done = empty.json("diff", "--concurrency", 1)
    assert (done.code, done.statuses) == (1, {"hello": "unchanged", "returns": "regressed"}), done.reasons
    assert done.tasks["hello"]["head"]["score"] == done.tasks["returns"]["base"]["score"] == 1

    empty.write("server.mjs", AI_SDK_APP.replace("const result = streamText({ ", BROKEN_STREAM))
    trial = empty.only_trial("--task", "hello")
    assert trial["outcome"] == "crashed" and "stream reported an error" in trial["error"]
