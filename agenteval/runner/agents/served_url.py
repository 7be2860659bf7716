"""`url` with `serve`: an HTTP server that each worker starts in the version's checkout."""

from dataclasses import replace

from agenteval.runner.agents.command import of_program
from agenteval.runner.agents.kind import AgentKind
from agenteval.runner.agents.url import http_sessions
from agenteval.runner.environments.workers import Launch
from agenteval.suite.config.agent import AgentConfig


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.serve
    launch = Launch("server:ServedAgent", command=agent.serve, listens=True, logs_errors=True)
    return replace(of_program(launch, url=agent.url), sessions=http_sessions)
