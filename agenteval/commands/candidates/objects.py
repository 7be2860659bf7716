"""Finds frameworks' agents in Python source (objects, classes and factories), langgraph.json and crew.jsonc."""

import ast
import posixpath
import re
from collections.abc import Iterator

from agenteval.commands.candidates.code import (
    Candidate,
    Code,
    FunctionNode,
    assignments,
    callee,
    last_name,
    names_in,
    parameters,
    run_at_import,
)

_LANGCHAIN = r"lang(chain|graph)\w*|deepagents"
_ADK = r"google\.adk|google import adk"
_INDEX = r"\w+Index(\.from_\w+)?|load_index_from_storage"
# The calls that create an agent, each with the package that a file must import for the name to mean that.
_CONSTRUCTORS = {
    r"Agent": r"agents|pydantic_ai",
    r"CodeAgent|ToolCallingAgent": r"smolagents",
    r"compile|create_(react_|deep_)?agent|AgentExecutor": _LANGCHAIN,
    r"(Llm|Sequential|Parallel|Loop)?Agent|App": _ADK,
    r"Crew": r"crewai",
    r"Predict|ChainOfThought|ReAct|ProgramOfThought|CodeAct|BestOfN|Refine": r"dspy",
    rf"{_INDEX}|(\w+(Query|Chat)Engine|(Function|ReAct|CodeAct)Agent|AgentWorkflow)(\.from_\w+)?": r"llama_index",
}
_MAIN_AGENT_NAME = re.compile(r"triage|main|root|supervisor|orchestrator|router|manager|^(agent|graph|app)$")
_HELPER_NAME = re.compile(r"(?i)guard|judge|grade|classif|summar|evaluat|sub_?(agent|graph)")
_BY_CONVENTION = 7  # the score of what a framework's own tools would run


def objects(code: Code) -> Iterator[Candidate]:
    """Agents that are created at import, and classes and functions that create one and take no arguments."""
    paths = list(filter(code.uses_a_model, code.python))
    makers: set[str] = set()
    for path in paths:
        for node in code.body(path):
            if isinstance(node, ast.ClassDef) and (score := _class_score(node, code.text(path))):
                makers.add(node.name)
                if not _needs_arguments(node):
                    yield _candidate(code, path, node.name, score, node)
    for path in paths:
        for node in code.body(path):
            if isinstance(node, FunctionNode) and _returns_an_agent(node, code.text(path), makers):
                makers.add(node.name)
                if not parameters(node):
                    yield _candidate(code, path, node.name, 4.5, node)
    # ADK's own tools look for this name, so it counts however the agent is built.
    uses_adk = any("google.adk" in code.text(path) for path in code.python)
    for path in code.python:
        for name, value in dict(assignments(run_at_import(code.body(path)))).items():
            if uses_adk and name == "root_agent" and not isinstance(value, ast.Constant):
                yield _candidate(code, path, name, _BY_CONVENTION, value)
            elif code.uses_a_model(path) and _is_agent(value, code.text(path), makers):
                yield _candidate(code, path, name, _object_score(name, value), value)


def _candidate(code: Code, path: str, name: str, score: float, source: ast.AST) -> Candidate:
    score = 0 if name.startswith("_") else score
    return Candidate(score, path, code.python_entry(path, name), name=name, uses=names_in(source))


def _object_score(name: str, value: ast.expr) -> float:
    if callee(value) == "App":
        return _BY_CONVENTION + 0.5
    score = 5 + 0.75 * bool(_MAIN_AGENT_NAME.search(name)) - 1.5 * bool(_HELPER_NAME.search(name))
    # A chain is often one step of something larger, and an index lacks the settings of an engine that is made from it.
    return score - (isinstance(value, ast.BinOp) or bool(re.fullmatch(_INDEX, _constructor(value))))


def _class_score(node: ast.ClassDef, text: str) -> float:
    """0 unless it is a CrewAI crew or flow, or a DSPy module."""
    if "CrewBase" in map(last_name, node.decorator_list):
        return _BY_CONVENTION
    bases = set(map(ast.unparse, node.bases))
    if _imports(text, "crewai") and any(re.fullmatch(r"Flow(\[.*)?", base) for base in bases):
        return _BY_CONVENTION + 0.5
    if "dspy.Module" in bases or ("Module" in bases and re.search(r"from dspy import .*\bModule\b", text)):
        return 4.75 - 1.5 * bool(_HELPER_NAME.search(node.name))
    return 0


def _needs_arguments(node: ast.ClassDef) -> bool:
    constructors = (one for one in node.body if isinstance(one, FunctionNode) and one.name == "__init__")
    return any(default is None for one in constructors for _, default in parameters(one)[1:])


def _returns_an_agent(function: FunctionNode, text: str, makers: set[str]) -> bool:
    statements = run_at_import(function.body)
    own = dict(assignments(statements))
    values = [one.value for one in statements if isinstance(one, ast.Return)]
    return any(_is_agent(own.get(one.id) if isinstance(one, ast.Name) else one, text, makers) for one in values)


def _imports(text: str, package: str) -> bool:
    return bool(re.search(rf"^\s*(from|import) ({package})\b", text, re.MULTILINE))


def _constructor(value: ast.expr) -> str:
    """The name that is called, with its class if it is one like `VectorStoreIndex.from_documents`."""
    if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and callee(value).startswith("from_"):
        return f"{last_name(value.func.value)}.{callee(value)}"
    return callee(value)


def _is_agent(value: ast.expr | None, text: str, makers: set[str]) -> bool:
    """Whether the expression creates a framework's agent or a LangChain chain.

    `text` is its file's source, and `makers` names the repository's own classes and functions that create one.
    """
    if isinstance(value, ast.BinOp) and isinstance(value.op, ast.BitOr):
        return _imports(text, _LANGCHAIN) and bool(re.search(r"(?i)llm|model|chat", ast.unparse(value)))
    if not isinstance(value, ast.Call) or ast.unparse(value.func) in ("re.compile", "regex.compile", "compile"):
        return False
    if isinstance(value.func, ast.Attribute) and re.match(r"with_|crew$", value.func.attr):
        return _is_agent(value.func.value, text, makers)
    if callee(value) in ("as_query_engine", "as_chat_engine", *makers):
        return True
    return any(
        re.fullmatch(constructor, _constructor(value)) and _imports(text, package)
        for constructor, package in _CONSTRUCTORS.items()
    )


def declared_graphs(code: Code) -> Iterator[Candidate]:
    for manifest in code.named("langgraph.json"):
        folder, declared = posixpath.dirname(manifest), code.json(manifest)
        graphs, env = declared.get("graphs"), declared.get("env")
        env_file = posixpath.normpath(posixpath.join(folder, env)) if isinstance(env, str) else None
        for order, graph in enumerate(graphs.values() if isinstance(graphs, dict) else ()):
            file, _, name = str(graph.get("path") if isinstance(graph, dict) else graph).rpartition(":")
            module = file.replace(".", "/") + ".py"
            paths = (posixpath.normpath(posixpath.join(folder, one)) for one in (file, module, f"src/{module}"))
            path = next((path for path in paths if path in code.python), None)
            if name.isidentifier() and path:
                yield Candidate(8 - order / 4, path, code.python_entry(path, name), env_file=env_file)


def declared_crews(code: Code) -> Iterator[Candidate]:
    """CrewAI's crews that are written in JSON."""
    for path in (*code.named("crew.jsonc"), *code.named("crew.json")):
        if '"agents"' in code.text(path) and '"tasks"' in code.text(path):
            yield Candidate(_BY_CONVENTION, path, {"python": path})
