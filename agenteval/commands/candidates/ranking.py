"""Runs the finders and ranks what they find. To find a new kind of agent, add a finder to `find_candidates`."""

import ast
import posixpath
import re
from dataclasses import replace
from itertools import chain

from agenteval.commands.candidates import node, objects, python, python_servers, scripts
from agenteval.commands.candidates.code import Candidate, Code, FunctionNode, callee, run_at_import, walk
from agenteval.commands.candidates.python_flow import Flow

_WORTH_TRYING = 3
_CLEAR_LEAD = 1
_RUNS_THE_SCRIPT = ("input", "kickoff", "run_sync", "chat_repl", "streaming_chat_repl")


def find_candidates(code: Code) -> list[Candidate]:
    """Every candidate in code that is worth trying, the likeliest first."""
    flow = Flow(code)
    everything = chain(
        objects.declared_graphs(code),
        objects.declared_crews(code),
        python.functions(flow),
        objects.objects(code),
        python_servers.servers(flow),
        scripts.python_scripts(flow),
        scripts.node_scripts(code),
        node.exports(code),
        node.servers(code),
        node.next_routes(code),
    )
    pages = streamlit_apps(code)
    found: dict[str, Candidate] = {}
    for candidate in everything:
        if candidate.score >= _WORTH_TRYING and candidate.path not in pages:
            found.setdefault(str(candidate.entry), _with_import_advice(code, candidate))

    def weighed(candidate: Candidate) -> Candidate:
        score = candidate.score - candidate.path.count("/") / 10
        if re.search(r"agent|bot|assistant|main", posixpath.basename(candidate.path)):
            score += 0.5
        if is_aside(candidate.path):
            score -= 2
        # A candidate that another good candidate calls is probably only a part of that agent.
        others = (other for other in found.values() if other is not candidate and other.score >= candidate.score - 1.5)
        if any(candidate.name in other.uses and candidate.path in code.reached_from(other.path) for other in others):
            score -= 2
        return replace(candidate, score=score)

    return sorted(map(weighed, found.values()), key=lambda candidate: (-candidate.score, candidate.path))


def is_aside(path: str) -> bool:
    """Whether the file is in a folder that seldom holds the product itself."""
    return bool(re.search(r"(^|/)(examples?|scripts?|benchmarks?|evals?)/", path))


def streamlit_apps(code: Code) -> list[str]:
    """The Streamlit pages that use a model. What they define works only while Streamlit runs the page."""
    pages = (path for path in code.python if re.search(r"^(import|from) streamlit\b", code.text(path), re.MULTILINE))
    return sorted(filter(code.uses_a_model, pages), key=lambda path: (path.count("/"), path))


def _with_import_advice(code: Code, candidate: Candidate) -> Candidate:
    """Say so if importing the candidate's file would wait for a person or run the agent."""
    path = candidate.path
    statements = run_at_import(code.body(path)) if "python" in candidate.entry else []
    for call in walk([one for one in statements if not isinstance(one, FunctionNode | ast.ClassDef)]):
        if isinstance(call, ast.Call) and callee(call) in _RUNS_THE_SCRIPT:
            advice = f'{path}:{call.lineno} runs on import. Move it under `if __name__ == "__main__":`.'
            return replace(candidate, advice=advice)
    return candidate


def rivals(found: list[Candidate]) -> list[Candidate]:
    """The candidates that are nearly as likely as the first."""
    return [
        other for other in found[1:] if other.is_code == found[0].is_code and found[0].score - other.score < _CLEAR_LEAD
    ]
