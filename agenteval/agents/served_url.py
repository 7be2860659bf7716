"""`url` with `serve`: an HTTP server that each worker starts in the version's checkout."""

from agenteval.agents.command import of_program
from agenteval.agents.kind import AgentKind
from agenteval.config import AgentConfig
from agenteval.environments.workers import Launch


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.serve
    return of_program(
        Launch("server:ServedAgent", command=agent.serve, listens=True, keeps_memory=agent.preload), url=agent.url
    )
