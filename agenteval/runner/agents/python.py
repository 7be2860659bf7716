"""`python`: a function, a class with a `run` method, or a [framework's object](#frameworks).

It is called once a turn, may be async, and returns [a result](#what-an-agent-returns). A class gets a new instance for
each trial. The message comes first, under any name. Declare only those other parameters that you need:

| Parameter | Value |
|---|---|
| `context` | The task's `input.context`. |
| `history` | Earlier turns, as `{"role", "content"}` dicts. |
| `files` | The paths of this turn's files. |
| `workspace` | The path of the trial's workspace, if the task has one. |
| `tools` | The task's tools: `tools.schemas` for Chat Completions, and `tools.call(name, arguments)` or `acall`. |
| `trial_id` | New for every attempt. Keep it out of prompts, or no call will replay. |

Model calls made during the import are cached and paid for, but are in no trace.
"""

from agenteval.runner.agents.kind import AgentKind
from agenteval.runner.environments.workers import Launch
from agenteval.suite.config.agent import AgentConfig

# Slow to import, and known to be safe to share across a fork: they start no thread and read no URL at import.
_LLAMA_INDEX = ("llama_index.core", "llama_index.embeddings.openai", "llama_index.llms.openai")
_PRELOADED = ("anthropic", "httpx", "openai", "pydantic", *_LLAMA_INDEX)


def describe(agent: AgentConfig) -> AgentKind:
    assert agent.python
    module = agent.python.partition(":")[0]
    return AgentKind(
        launch=Launch("python:PythonAgent", preload=_PRELOADED, if_imported_by=module),
        arguments={"entry": agent.python},
        reads_are_watched=True,
        language="python",
        entry_points=[module],
    )
