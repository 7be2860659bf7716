"""The same work without agenteval: `contenders.py NAME TASKS CONCURRENCY`. Each fails unless every task passes."""

import asyncio
import sys
import tempfile
from collections.abc import Awaitable, Callable


def sdk_agent() -> Callable[[str], Awaitable[str]]:
    from openai import AsyncOpenAI

    client = AsyncOpenAI()

    async def answer(message: str) -> str:
        reply = await client.chat.completions.create(model="mock", messages=[{"role": "user", "content": message}])
        return reply.choices[0].message.content or ""

    return answer


def floor(messages: list[str], concurrency: int) -> bool:
    answer, waiting = sdk_agent(), iter(messages)

    async def work() -> list[bool]:
        return [message in await answer(message) for message in waiting]

    async def everything() -> bool:
        return all(map(all, await asyncio.gather(*(work() for _ in range(concurrency)))))

    return asyncio.run(everything())


def pydantic_evals(messages: list[str], concurrency: int) -> bool:
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Contains

    cases = [Case(name=message, inputs=message, evaluators=(Contains(message),)) for message in messages]
    report = Dataset(name="speed", cases=cases).evaluate_sync(sdk_agent(), max_concurrency=concurrency, progress=False)
    return sum(result.value for case in report.cases for result in case.assertions.values()) == len(messages)


def inspect_ai(messages: list[str], concurrency: int) -> bool:
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import includes

    task = Task(dataset=[Sample(input=message, target=message) for message in messages], scorer=includes())
    with tempfile.TemporaryDirectory() as logs:
        [log] = eval(task, model="openai-api/openai/mock", max_connections=concurrency, display="none", log_dir=logs)
        return log.results.scores[0].metrics["accuracy"].value == 1


if __name__ == "__main__":
    name, tasks, concurrency = sys.argv[1:]
    contender = {"floor": floor, "pydantic-evals": pydantic_evals, "inspect-ai": inspect_ai}[name]
    sys.exit(not contender([f"question {number}." for number in range(int(tasks))], int(concurrency)))
