"""A task's files as the runner passes them on: to a trace, a server or a model.

The agent gets only this turn's files. Each trial has its own copies, and a prompt that quotes such a path still
replays. An agent that takes no `files` fails the task. Outside Linux, agenteval can tell that no file was opened only
if the temporary folder keeps times of last access.

The built-in agent and the judge get text inside `<file name="…">`, a picture as an image part, and a PDF in the
provider's form. With Claude, a PDF is sent through the Messages API, with a `max_tokens` of 8,192 unless the `models`
entry sets one.
"""

from collections.abc import Iterable, Mapping

from agenteval.core.trace.files import FileReference, reference_to
from agenteval.gateway.attempt import Route
from agenteval.gateway.own_calls import is_anthropic
from agenteval.suite.library.task_files import TaskFile
from agenteval.worker.content_parts import AS_FILE, AS_PICTURE, BY_MESSAGES_API
from agenteval.worker.input_files import InputFile


def as_input_files(files: Iterable[TaskFile]) -> list[InputFile]:
    return [InputFile(file.path, file.content) for file in files]


def references_to(files: Iterable[TaskFile]) -> list[FileReference]:
    return [reference_to(file.name, file.media_type, file.read()) for file in as_input_files(files)]


def pdf_form_at(route: Route, model: str, env: Mapping[str, str]) -> str:
    """How the model takes a PDF, at the provider that this route leads to."""
    if model.startswith("claude-") and is_anthropic(route.upstreams["openai"].base_url, env):
        return BY_MESSAGES_API
    return AS_PICTURE if model.startswith("gemini-") else AS_FILE
