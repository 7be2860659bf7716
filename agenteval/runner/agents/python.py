"""`python`: a function, a class or a framework's object, imported into the worker."""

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
