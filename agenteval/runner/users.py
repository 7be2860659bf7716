"""Who speaks to the agent: the task's own messages, or a model that plays a user with a goal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.runner.environments.machines import Machine
from agenteval.runner.own_models import ChatMessages, OwnClient
from agenteval.suite.checks.reasoning import without_reasoning
from agenteval.suite.library.task import UserSpec

STOP = "###STOP###"
# This is version 1 of the prompt, and the version is part of task hashes.
_INSTRUCTIONS = f"""\
You play a person who is writing to an assistant. You are that person, and never the assistant.

Your goal: {{goal}}
{{persona}}
Write one short message at a time, in your own words, with no narration. Give details only when the step at hand needs \
them. Do not make up facts that are not stated above: say that you do not know them.

When your goal has been met, or it is clear that it will not be, reply with {STOP} and nothing else. \
Do not stop while the assistant is waiting for your answer."""
_GREETING = "Hello. How can I help you?"  # never the agent's words, but most APIs need a first message


class User(Protocol):
    """The side of a conversation that writes to the agent."""

    async def speak(
        self, history: ChatMessages, turns: int, machine: Machine, attempt: Attempt
    ) -> str | dict[str, Any]:
        """Returns the next message or, if the conversation is over, the fields to add to the trace's last step."""


@dataclass(frozen=True)
class ScriptedUser:
    """A user who sends the task's messages in order."""

    messages: Sequence[str]

    async def speak(
        self, history: ChatMessages, turns: int, machine: Machine, attempt: Attempt
    ) -> str | dict[str, Any]:
        return self.messages[turns] if turns < len(self.messages) else {}


@dataclass
class SimulatedUser:
    """A user played by a model, which pursues the task's goal through one conversation.

    The model is the config's `scoring.user`, which `--model` never changes. `input.message`, if given, opens the
    conversation, and the user ends it with `###STOP###`. If words come with that, such as "Yes, go ahead", the agent
    still answers them, unless `max_turns` is used up. Where that reply calls no tool it may be only a farewell, so
    `must_contain`, `must_match`, `equals`, `json` and `label` take the better of the last two answers. Bans,
    `reference` and `grounded` read both.

    The user's calls are cached, so both sides hear the same words for as long as the agent says the same. They count
    towards caps, but not towards the agent's tokens, cost or time. If the user cannot be asked, or says nothing, the
    trial is an error.
    """

    spec: UserSpec
    opening: str | None
    client: OwnClient
    _has_stopped: bool = False

    async def speak(
        self, history: ChatMessages, turns: int, machine: Machine, attempt: Attempt
    ) -> str | dict[str, Any]:
        if self.opening and not turns:
            return self.opening
        if self._has_stopped:
            return {"user_stopped": STOP, "parting_turn": turns}
        with attempt.clock.paused():
            said = await self._ask(history, turns, machine, attempt)
        if STOP in said:
            # Words that come with the mark may be the "yes" that the agent waits for, so it gets one more turn.
            last_words = said.replace(STOP, "").strip()
            self._has_stopped = True
            has_words = any(letter.isalnum() for letter in last_words)
            return last_words if has_words and turns < self.spec.max_turns else {"user_stopped": said}
        return said if turns < self.spec.max_turns else {"out_of_turns": turns}

    async def _ask(self, history: ChatMessages, turns: int, machine: Machine, attempt: Attempt) -> str:
        task, key = attempt.sample or ("", "")
        sample, replay_only = (f"user of {task}", key), attempt.route.replay_only
        try:
            reply = await self.client.ask(self._prompt(history), {}, machine, sample, replay_only=replay_only)
        except Outage as outage:
            raise Outage(f"the simulated user could not be asked: {outage}", worth_rerun=outage.worth_rerun) from None
        attempt.oldest_call = min(attempt.oldest_call, reply.attempt.oldest_call)
        said = without_reasoning(reply.text).strip()
        if not said or (STOP in said and not turns):
            self.client.forget(reply)
            what = "stopped before it had said anything" if said else "gave an empty reply"
            raise Outage(f"the simulated user {what}. Try another model in scoring.user.", worth_rerun=True)
        return said

    def _prompt(self, history: ChatMessages) -> ChatMessages:
        """The roles change places, since the model speaks as the user."""
        persona = f"Who you are: {self.spec.persona}\n" if self.spec.persona else ""
        system = {"role": "system", "content": _INSTRUCTIONS.format(goal=self.spec.goal, persona=persona)}
        swapped = [
            {"role": "assistant" if one["role"] == "user" else "user", "content": one["content"] or "(no answer)"}
            for one in history
        ]
        opens = [] if swapped and swapped[0]["role"] == "user" else [{"role": "user", "content": _GREETING}]
        return [system, *opens, *swapped]
