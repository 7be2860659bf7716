"""`node`: an exported JavaScript or TypeScript function."""

from agenteval.runner.agents.kind import AgentKind
from agenteval.runner.environments.workers import Launch
from agenteval.suite.config.agent import AgentConfig


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.node
    return AgentKind(
        launch=Launch("node:NodeAgent", command=["node"]),
        arguments={"entry": agent.node},
        language="node",
        entry_points=[agent.node.rpartition(":")[0]],
    )
