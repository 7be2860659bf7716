"""`url` alone: a server that someone else started, so git does not say which code answers."""

from collections.abc import Callable

from agenteval.agents.kind import AgentKind, Session
from agenteval.config import AgentConfig
from agenteval.environments.host import Host
from agenteval.environments.workers import Launch


def describe(agent: AgentConfig) -> AgentKind:
    return AgentKind(
        launch=Launch("server:UrlAgent", keeps_memory=True),
        arguments={"url": agent.url},
        sessions=http_sessions,
        versioned=False,
    )


def http_sessions(host: Host) -> Callable[[], Session]:
    from agenteval.agents.http.session import Api  # other kinds should not wait for JMESPath to load

    return Api(host)
