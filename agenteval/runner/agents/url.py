"""`url` alone: a server that someone else started, so git does not say which code answers."""

from collections.abc import Callable

from agenteval.runner.agents.kind import AgentKind, Session
from agenteval.runner.environments.host import Host
from agenteval.runner.environments.workers import Launch
from agenteval.suite.config.agent import AgentConfig


def describe(agent: AgentConfig) -> AgentKind:
    return AgentKind(
        launch=Launch("server:UrlAgent"),
        arguments={"url": agent.url},
        sessions=http_sessions,
        versioned=False,
    )


def http_sessions(host: Host) -> Callable[[], Session]:
    from agenteval.runner.agents.http.session import HttpMapping  # other kinds should not wait for JMESPath to load

    return HttpMapping(host)
