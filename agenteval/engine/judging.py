"""Asks the judge, through the gateway, and keeps its verdicts."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from agenteval.checks.check import CannotScore
from agenteval.checks.judge import Messages, ask_judge, judge_messages, reply_schema
from agenteval.config import Judge, Model
from agenteval.environments.machines import Environment, Machine
from agenteval.gateway.addresses import NO_KEY
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.clock import Clock
from agenteval.gateway.server import Gateway
from agenteval.jsondata import digest, shorten
from agenteval.library.task import Criterion, Task
from agenteval.results.reports import JudgeScore, Usage
from agenteval.store.cache import Cache
from agenteval.trace.recorder import Recorder
from agenteval.trace.records import Trace
from agenteval.trace.secrets import Secrets

if TYPE_CHECKING:
    import openai

TEMPERATURE = 0.1
_LEAST_TIMEOUT = 120


class JudgeClient:
    def __init__(
        self,
        judge: Judge,
        env: Mapping[str, str],
        gateway: Gateway,
        environment: Environment,
        cache: Cache,
        usage: Usage,
        timeout: float,
    ) -> None:
        self._judge = judge
        self._route = gateway.route(Model(**judge.model_dump(exclude={"prompt"})), env)
        self._key = env.get("OPENAI_API_KEY", "").strip() or NO_KEY
        self._gateway = gateway
        self._environment = environment
        self._cache = cache
        self._usage = usage
        self._timeout = max(timeout, _LEAST_TIMEOUT)
        self._refused: set[str] = set()  # parameters that this model does not take
        self._asking: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._client: openai.AsyncOpenAI | None = None

    async def verdict(self, task: Task, trace: Trace, sample: str, not_before: float) -> list[JudgeScore]:
        """Equal inputs with an equal `sample` share one verdict. Raises CannotScore."""
        messages = judge_messages(task, trace)
        key = digest([self._route.upstreams["openai"].base_url, self._judge.model, messages, sample])
        async with self._asking.setdefault(key, asyncio.Lock()):
            if stored := self._cache.get("verdict", key, not_before):
                self._usage.cached_calls += 1
                return [JudgeScore(**score) for score in stored["scores"]]
            scores = await ask_judge(
                lambda messages: self._environment.run(partial(self._ask, messages, task.rubric)), messages, task.rubric
            )
            self._cache.put("verdict", key, {"scores": [score.model_dump() for score in scores]})
            return scores

    async def _ask(self, messages: Messages, rubric: list[Criterion], machine: Machine) -> str:
        import openai

        if self._client is None:
            direct = openai.DefaultAsyncHttpxClient(trust_env=False)
            self._client = openai.AsyncOpenAI(api_key=self._key, max_retries=0, timeout=None, http_client=direct)
        schema = {
            "type": "json_schema",
            "json_schema": {"name": "verdict", "strict": True, "schema": reply_schema(rubric)},
        }
        wishes = {"temperature": TEMPERATURE, "response_format": schema}
        endpoint = await self._gateway.open_endpoint()
        completions = self._client.with_options(base_url=endpoint.base_url("openai")).chat.completions
        while True:
            request: dict[str, Any] = {name: value for name, value in wishes.items() if name not in self._refused}
            recorder = Recorder("", "", Secrets())
            attempt = Attempt(
                route=self._route, network=machine.network, clock=Clock(self._timeout), recorder=recorder, sample=None
            )
            try:
                with self._gateway.connected(endpoint, attempt):
                    async with attempt.clock.running():
                        reply = await completions.create(model=self._judge.model, messages=messages, **request)  # type: ignore[arg-type]
                return str(reply.choices[0].message.content or "")
            except (openai.APIError, TimeoutError) as error:
                cause = attempt.outage or Outage(shorten(str(error), 300) or f"no reply in {self._timeout:g} s")
                rejected = isinstance(error, openai.BadRequestError | openai.UnprocessableEntityError)
                # Servers word a refused `response_format` in too many ways to match.
                suspect = "temperature" if "temperature" in str(error) else "response_format"
                if not rejected or suspect not in request:
                    raise CannotScore(f"the judge could not be asked: {cause}") from None
                self._refused.add(suspect)

    async def close(self) -> None:
        if self._client:
            await self._client.close()
