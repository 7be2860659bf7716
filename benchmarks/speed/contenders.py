"""The same agent without agenteval: `contenders.py NAME SHAPE TASKS CONCURRENCY`, in the agent's folder.

The agent is loaded, or its server started, once. Each contender fails unless every task passes.
"""

import asyncio
import importlib
import inspect
import json
import os
import socket
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

Agent = Callable[[str], Any]  # it gives the answer, and may be async


@contextmanager
def imported() -> Iterator[Agent]:
    sys.path.insert(0, os.getcwd())
    yield importlib.import_module("agent").answer


@contextmanager
def served() -> Iterator[Agent]:
    """The server is handed an open socket, so the first requests wait for it with no polling."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # as on a socket that uvicorn opens
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/chat"
        command = [sys.executable, "-m", "uvicorn", "agent:app", "--fd", str(listener.fileno())]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])

    def answer(message: str) -> str:
        body = json.dumps({"message": message}).encode()
        with urllib.request.urlopen(urllib.request.Request(url, body, {"Content-Type": "application/json"})) as reply:
            return json.load(reply)["output"]

    with server:
        try:
            yield answer
        finally:
            server.kill()


def floor(answer: Agent, messages: list[str], concurrency: int) -> bool:
    if not inspect.iscoroutinefunction(answer):
        with ThreadPoolExecutor(concurrency) as pool:
            return all(pool.map(lambda message: message in answer(message), messages))
    waiting = iter(messages)

    async def work() -> list[bool]:
        return [message in await answer(message) for message in waiting]

    async def everything() -> bool:
        return all(map(all, await asyncio.gather(*(work() for _ in range(concurrency)))))

    return asyncio.run(everything())


def pydantic_evals(answer: Agent, messages: list[str], concurrency: int) -> bool:
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Contains

    cases = [Case(name=message, inputs=message, evaluators=(Contains(message),)) for message in messages]
    report = Dataset(name="speed", cases=cases).evaluate_sync(answer, max_concurrency=concurrency, progress=False)
    return sum(result.value for case in report.cases for result in case.assertions.values()) == len(messages)


if __name__ == "__main__":
    name, shape, tasks, concurrency = sys.argv[1:]
    contender = {"floor": floor, "pydantic-evals": pydantic_evals}[name]
    with served() if shape == "server" else imported() as agent:
        passed = contender(agent, [f"question {number}." for number in range(int(tasks))], int(concurrency))
    sys.exit(not passed)
