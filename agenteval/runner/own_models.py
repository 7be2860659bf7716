"""The models that agenteval itself asks, through the gateway: the judge, the simulated user and the writer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from agenteval.core.trace.secrets import Secrets
from agenteval.core.wording import shorten
from agenteval.gateway.addresses import NO_KEY
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Clock, Outage
from agenteval.gateway.own_calls import has_price
from agenteval.gateway.recorder import Recorder
from agenteval.gateway.server import Gateway
from agenteval.runner.environments.machines import Machine
from agenteval.runner.task_files import pdf_form_at
from agenteval.suite.config.models import Model, OwnModel
from agenteval.worker import messages_api, responses_api
from agenteval.worker.content_parts import for_chat, needs_messages_api

if TYPE_CHECKING:
    import openai

ChatMessages = list[dict[str, Any]]
_LEAST_TIMEOUT = 120


class Reply(NamedTuple):
    """A model's answer to one of agenteval's own requests."""

    text: str
    finish_reason: str
    attempt: Attempt


class OwnClient:
    """Sends agenteval's own requests to one model, through the gateway."""

    def __init__(self, model: OwnModel, env: Mapping[str, str], gateway: Gateway, timeout: float) -> None:
        self._model = model.model
        self._route = gateway.route(_as_entry(model), env, own=True)
        self._key = env.get("OPENAI_API_KEY", "").strip() or NO_KEY
        self._gateway = gateway
        self._timeout = max(timeout, _LEAST_TIMEOUT)
        self._refused: set[str] = set()  # parameters that this model does not take
        self._uses_responses = responses_api.is_needed(model.model or "")
        self._client: openai.AsyncOpenAI | None = None
        self._pdf_form = pdf_form_at(self._route, model.model, env)
        self.identity = (self._route.upstreams["openai"].base_url, model.model)

    async def ask(
        self,
        messages: ChatMessages,
        optional_parameters: Mapping[str, Any],
        machine: Machine,
        sample: tuple[str, str] | None = None,
        *,
        replay_only: bool = False,
    ) -> Reply:
        """Asks the model, dropping any optional parameter that it refuses.

        With a `sample`, the call is cached. Raises Outage.
        """
        import openai

        if self._client is None:
            direct = openai.DefaultAsyncHttpxClient(trust_env=False)
            self._client = openai.AsyncOpenAI(api_key=self._key, max_retries=0, timeout=None, http_client=direct)
        endpoint, route = await self._gateway.open_endpoint(), replace(self._route, replay_only=replay_only)
        client = self._client.with_options(base_url=endpoint.base_url("openai"))
        while True:
            request = {name: value for name, value in optional_parameters.items() if name not in self._refused}
            used_responses = self._uses_responses
            recorder, clock = Recorder("", "", Secrets()), Clock(self._timeout)
            attempt = Attempt(
                route=route, network=machine.network, clock=clock, recorder=recorder, sample=sample, is_the_agents=False
            )
            try:
                with self._gateway.connected(endpoint, attempt):
                    async with clock.running():
                        text, finish_reason = await self._send(client, messages, request)
                    await attempt.settle()
                return Reply(text, finish_reason, attempt)
            except (openai.APIError, TimeoutError) as error:
                if not used_responses and responses_api.is_asked_for(error):
                    self._uses_responses = True
                    continue
                cause = attempt.outage or Outage(shorten(str(error), 300) or f"no reply in {self._timeout:g} s")
                rejected = isinstance(error, openai.BadRequestError | openai.UnprocessableEntityError)
                # Servers word a refused `response_format` in too many ways to match.
                suspect = "temperature" if "temperature" in str(error) else "response_format"
                if not rejected or suspect not in request:
                    raise cause from None
                self._refused.add(suspect)

    async def _send(self, client: Any, messages: ChatMessages, parameters: dict[str, Any]) -> tuple[str, str]:
        """The reply's text, and why it ended."""
        if needs_messages_api(messages, self._pdf_form):
            known = {name: value for name, value in parameters.items() if name != "response_format"}
            reply = await messages_api.post(client, self._model, messages, **known)
            return messages_api.message_of(reply)["content"], messages_api.finish_reason_of(reply)
        if self._uses_responses:
            reply = (await responses_api.post(client, self._model, messages, **parameters)).to_dict()
            return responses_api.answer_in(reply["output"]), responses_api.finish_reason_of(reply)
        messages = for_chat(messages, self._pdf_form)
        choice = (await client.chat.completions.create(model=self._model, messages=messages, **parameters)).choices[0]
        return str(choice.message.content or ""), str(choice.finish_reason)

    def forget(self, reply: Reply) -> None:
        self._gateway.calls.forget(reply.attempt.call_keys)

    async def close(self) -> None:
        if self._client:
            await self._client.close()


@dataclass
class OwnModels:
    """The clients for judges and simulated users. Each version names its own, so a command may need several."""

    gateway: Gateway
    env: Mapping[str, str]
    timeout: float
    _clients: dict[str, OwnClient] = field(default_factory=dict)

    def client(self, model: OwnModel) -> OwnClient:
        if (name := model.model_dump_json()) not in self._clients:
            self._clients[name] = OwnClient(model, self.env, self.gateway, self.timeout)
        return self._clients[name]

    def has_price(self, model: OwnModel) -> bool:
        return has_price(_as_entry(model), self.env)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()


def _as_entry(model: OwnModel) -> Model:
    return Model(**model.model_dump(exclude={"prompt", "examples"}))
