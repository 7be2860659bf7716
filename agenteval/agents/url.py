"""`url` alone: a server that someone else started, so git does not say which code answers."""

from agenteval.agents.kind import AgentKind
from agenteval.config import AgentConfig
from agenteval.environments.workers import Launch


def describe(agent: AgentConfig) -> AgentKind:
    return AgentKind(
        launch=Launch("server:UrlAgent", keeps_memory=True),
        arguments={"url": agent.url},
        versioned=False,
    )
