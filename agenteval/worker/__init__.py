"""Code that runs in the project's interpreter, which may not have agenteval.

It is loaded by path, as `_agenteval_worker`: standard library and relative imports only, back to Python 3.9.
"""

# The modules that other parts may import.
__all__ = [
    "command",
    "content_parts",
    "home",
    "input_files",
    "leftovers",
    "messages_api",
    "modules",
    "responses_api",
    "results",
]
