"""`command`: a program in any language, run once a turn, with no shell.

It prints text, or [a result](#what-an-agent-returns) as JSON. A non-zero exit is a crash. It reads the turn on stdin,
and calls a task's tool by a POST of the arguments to `tools_url` + `/NAME`:

```json
{"message": "Hi", "files": [], "history": [], "context": {}, "tools": [], "tools_url": "http://…", "trial_id": "9f2c…"}
```

Or make `"${MESSAGE}"` one whole argument, as in `[claude, -p, "${MESSAGE}"]`. It becomes the newest message, with a
space before a leading dash unless `--` precedes it. Stdin is then empty, and `AGENTEVAL_TURN_FILE` names a file with
the JSON.

On Linux, a Python program's packages are imported once, and each turn is a fork. That covers the imports that come
before any other code, so put slow ones above a call such as `load_dotenv()`.
"""

import re
from dataclasses import replace

from agenteval.runner.agents.kind import AgentKind
from agenteval.runner.environments.workers import Launch
from agenteval.suite.config.agent import AgentConfig
from agenteval.versions.installers import runs_node
from agenteval.worker.command import MESSAGE


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.command
    return replace(
        of_program(Launch("command:CommandAgent", command=agent.command)),
        gets_whole_turn=MESSAGE not in agent.command,
        unfilled=next(filter(_is_unfilled, agent.command), None),
    )


def _is_unfilled(word: str) -> bool:
    """Whether this argument seems meant to hold the message, but would be passed as it is typed."""
    sets_it = re.search(r"\bMESSAGE=(?!\W*MESSAGE)|\bread( -\w+)* MESSAGE\b", word)  # a script's own variable
    return word == "$MESSAGE" or (MESSAGE in word and word != MESSAGE and not sets_it)


def of_program(launch: Launch, **arguments: object) -> AgentKind:
    """Describes an agent that is started by a command line."""
    return AgentKind(
        launch=launch,
        arguments=arguments,
        language="node" if runs_node(launch.command) else None,
        entry_points=[word.partition(":")[0] for word in launch.command],
    )
