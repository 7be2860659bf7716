"""The kinds of agent. A new one is a module here, a class in worker/, and a line below for its key in AgentConfig."""

from agenteval.runner.agents import builtin, command, node, python, served_url, url
from agenteval.runner.agents.kind import AgentKind
from agenteval.suite.config.agent import AgentConfig

KINDS = {
    "python": python.describe,
    "node": node.describe,
    "command": command.describe,
    "serve": served_url.describe,  # before `url`, which it also sets
    "url": url.describe,
    "builtin": builtin.describe,
}


def kind_of(agent: AgentConfig) -> AgentKind:
    return next(describe(agent) for key, describe in KINDS.items() if getattr(agent, key))
