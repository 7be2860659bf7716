"""`url`: an HTTP server. A turn is one POST, with no proxy and no redirect.

Cookies go from turn to turn, and never to another trial. The header `X-Agenteval-Trial` has the trial's id. An API that
needs a login, a poll or a WebSocket needs a Python function in front of it.

Without [`serve`](#serve), the server is one that is already running. Set `reuse: true`, as your word that one
conversation cannot change the next, or the verdict is `incomplete`. Git cannot say which code answers there, so no
trial is cached, and a diff between commits is refused. Run `agenteval baseline save --trials 4` before a deploy, and
`agenteval diff --baseline default` after it. Its model calls are not traced, and `--model` and `--offline` are refused.
Tool calls are taken from an AI SDK stream. A lost connection, or HTTP 401, 403, 407, 429, 502, 503 or 504, is an
outage, and any other error status is a failure.
"""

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
