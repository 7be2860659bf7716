"""What may hide a tool call cannot make a ban pass: a task that forbids or limits tool calls is then `incomplete`.

That is a call in a format that is not read, an output of an unknown kind, a further choice (`n`, `candidateCount`) with
a tool call that the first lacks, a background reply that the agent did not wait for, a batch or an Assistants run.
Limits on tokens and cost are treated alike. The check still holds if the agent returns its `trajectory`, or if it names
only the task's own tools. Lists of models, files, moderation, audio and images are passed on uncached, and stop
nothing.
"""

import re
from collections.abc import Collection

# Each is a pattern for the end of a POST's path, and a field of its body. Together they are unambiguous at any host.
_RUNS_A_MODEL = (
    (r"/batches", "input_file_id"),
    (r"/messages/batches", "requests"),
    (r"/threads/(thread_\w+/)?runs", "assistant_id"),
    (r":batchGenerateContent", "batch"),
    (r"/v1/responses", "prompt"),  # a stored prompt, which names the model itself
    (r"/v1/conversations(/[^/]+)?", "inputs"),  # Mistral's agents
    (r"/agentAliases/[^/]+/sessions/[^/]+/text", "inputText"),  # Bedrock's agents
    (r"/agents/[^/]+", "foundationModel"),  # and its inline agents
)
_FETCHES_A_REPLY = re.compile(r"/((responses|interactions)/[^/]+|batches/[^/]+/results)$")
# A POST to these stores, converts, classifies or counts something, or logs in. No model is offered a tool.
_HARMLESS = re.compile(
    r"/(files|uploads?|vector_stores|fileSearchStores|cachedContents|containers|skills|conversations|assistants"
    r"|moderations|audio|images|videos|ocr|\w*embeddings?|feature-extraction|rerank|classify|(de)?tokenize"
    r"|fine_tuning|traces|event_logging|oauth2?|responses/compact|api/show)([/:]|$)"
    r"|/(decisions|content_provenance_checks|guardrail-checks/invoke|guardrail/.+/apply)$"
    r"|/threads(/[^/]+/messages)?$|/cancel$|:computeTokens$|/(imagen|veo)-[^/]*:\w+$"
)


def runs_a_model(method: str, path: str, fields: Collection[str]) -> bool:
    """Whether a request to any host is known to start a model. `path` starts with a slash, and has no query."""
    return method == "POST" and any(field in fields and re.search(f"{end}$", path) for end, field in _RUNS_A_MODEL)


def may_run_a_model(method: str, path: str, fields: Collection[str]) -> bool:
    """Whether a request to a provider may start a model, or fetch its reply. A POST that is not known may."""
    if method == "GET":
        return bool(_FETCHES_A_REPLY.search(path))
    return runs_a_model(method, path, fields) or (method == "POST" and not _HARMLESS.search(path))
