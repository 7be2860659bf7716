"""A framework's object is an agent as it stands. So is a function with no parameters that returns one.

The object is never changed. The tools that it runs are in the trace, handoffs and answer tools too, and a structured
answer is checked as JSON. A task's tool with the name of one of the agent's own takes its calls, while the model still
reads the agent's description. The task's other tools are added to the first agent. Text files go before the message. A
file that the agent cannot take, or a context that lacks a declared field, fails the trial by name.
"""

from __future__ import annotations

import sys
from typing import Any

from ..isolation import CheckoutLayout
from .conversation import FrameworkAdapter
from .crewai import CrewAIAgent, CrewAICrew, CrewAIFlow, CrewFile
from .dspy import DSPy
from .google_adk import GoogleADK
from .langchain import LangChain, LangGraph
from .llama_index import LlamaAgent, LlamaChatEngine, LlamaIndex, LlamaQueryEngine, LlamaRetriever, LlamaWorkflow
from .openai_agents import OpenAIAgents
from .pydantic_ai import PydanticAI
from .smolagents import Smolagents

FRAMEWORKS: dict[str, type[FrameworkAdapter]] = {  # by the package and name of a base class
    "langgraph.Pregel": LangGraph,
    "langchain_core.Runnable": LangChain,
    "google.BaseAgent": GoogleADK,
    "google.BaseNode": GoogleADK,
    "google.App": GoogleADK,
    "crewai.Crew": CrewAICrew,
    "crewai.CrewBaseMeta": CrewAICrew,  # the type of a @CrewBase class
    "crewai.Agent": CrewAIAgent,
    "crewai.Flow": CrewAIFlow,
    "crewai.FlowMeta": CrewAIFlow,  # the type of a Flow's class
    "llama_index.BaseIndex": LlamaIndex,
    "llama_index.BaseQueryEngine": LlamaQueryEngine,
    "llama_index.BaseChatEngine": LlamaChatEngine,
    "llama_index.BaseRetriever": LlamaRetriever,
    "llama_index.BaseWorkflowAgent": LlamaAgent,
    "llama_index.AgentWorkflow": LlamaAgent,
    "workflows.Workflow": LlamaWorkflow,
    "agents.Agent": OpenAIAgents,
    "pydantic_ai.AbstractAgent": PydanticAI,
    "smolagents.MultiStepAgent": Smolagents,
    "dspy.Module": DSPy,
    "dspy.ProgramMeta": DSPy,  # the type of a Module's class
}


def framework_of(target: Any, layout: CheckoutLayout) -> type[FrameworkAdapter] | None:
    if isinstance(target, CrewFile):
        return CrewAICrew
    for base in type(target).__mro__:
        if framework := FRAMEWORKS.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            if framework is DSPy and hasattr(target, "run"):  # its author gave it an agent's own interface
                return None
            file = sys.modules[base.__module__].__file__ or ""
            if layout.is_installed(file) or not layout.is_here(file):  # a project may have its own `agents.Agent`
                return framework
    return None
