"""`node`: an exported JavaScript or TypeScript function."""

from agenteval.agents.kind import AgentKind
from agenteval.config import AgentConfig
from agenteval.environments.workers import Launch


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.node
    return AgentKind(
        launch=Launch("node:NodeAgent", command=["node"]),
        arguments={"entry": agent.node},
        language="node",
        entry_points=[agent.node.rpartition(":")[0]],
    )
