"""`node`: an exported JavaScript or TypeScript function, ESM or CommonJS.

```ts
export async function answer({ message, context, history, files, workspace, tools, trial_id }) { … }
```

Its inputs and result are as in Python, but `tools.call` is async. TypeScript needs `tsx` among your packages, or Node
22.18.
"""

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
