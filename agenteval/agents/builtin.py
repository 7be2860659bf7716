"""`builtin`: agenteval's own tool-calling loop, with the project's prompt."""

from agenteval.agents.kind import AgentKind
from agenteval.config import AgentConfig
from agenteval.environments.workers import Launch


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.builtin
    return AgentKind(
        launch=Launch("builtin:BuiltinAgent", preload=["openai"], in_our_interpreter=True),
        arguments=agent.builtin.model_dump(),
        reads_are_watched=True,
        needs_model=True,
        language="python",
    )
