"""The values that Codex CLI makes up in each run and puts among the items of a Responses request."""

import re
from typing import Any

from agenteval.core.jsondata import map_texts

_OWN_ID = re.compile(r"[a-z]+_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# It reports these with each command's output: as lines above it or, to a model that calls tools from code, as JSON.
_RUN_DETAILS = re.compile(
    r'(^Chunk ID: |"chunk_id": ?")[0-9a-f]+|(^Wall time:? |"wall_time_seconds": ?)\d[\d.e-]*', re.MULTILINE
)


def is_from_codex(body: dict[str, Any]) -> bool:
    metadata = body.get("client_metadata")
    return isinstance(metadata, dict) and any(name.startswith("x-codex-") for name in metadata)


def steady_item(item: dict[str, Any]) -> dict[str, Any]:
    """The item without the id that Codex gave it, and with a star for each command's id and duration."""
    kind = str(item.get("type"))
    if kind not in ("reasoning", "item_reference") and _OWN_ID.fullmatch(str(item.get("id"))):
        item = {name: value for name, value in item.items() if name != "id"}
    if kind.endswith("_call_output"):
        item = item | {"output": map_texts(lambda text: _RUN_DETAILS.sub(r"\1\2*", text), item.get("output"))}
    return item
