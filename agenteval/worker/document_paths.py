"""Keeps the checkout's location out of the text that LlamaIndex makes from a document.

LlamaIndex puts a file's absolute path before each of its chunks, and takes the path's length off the chunk size. Each
checkout would so cut, embed and rank the same documents differently, which no cache key can undo. The metadata itself
keeps the absolute path, since an app may open it.
"""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from types import SimpleNamespace
from typing import Any, cast

from .hook import PatchOnImport
from .isolation import CheckoutLayout

_WORKSPACE = re.compile(r"(/[^/\s]+)*/agenteval-workspace-[0-9a-f]{16}/")


def shorten_on_import(layout: CheckoutLayout) -> None:
    sys.meta_path.insert(0, PatchOnImport(["llama_index.core.schema"], functools.partial(_patch, layout)))


def shorten_in_setup() -> None:
    """`agent.setup` has no layout, and is told only its `checkout` and `project` folders."""
    folders = SimpleNamespace(**json.loads(os.environ["AGENTEVAL_SETUP_FOLDERS"]))
    shorten_on_import(cast(CheckoutLayout, folders))


def with_relative_paths(text: str, layout: CheckoutLayout) -> str:
    """The text, with each path in the checkout given from the project's folder, and likewise in a workspace."""
    up_to_checkout = os.path.relpath(layout.checkout, layout.project)
    text = text.replace(layout.project + os.sep, "").replace(layout.checkout + os.sep, up_to_checkout + os.sep)
    return _WORKSPACE.sub("", text) if "/agenteval-workspace-" in text else text


def _patch(layout: CheckoutLayout, schema: Any) -> None:
    def shortening(real: Any) -> Any:
        @functools.wraps(real)
        def get_metadata_str(*args: Any, **options: Any) -> str:
            return with_relative_paths(real(*args, **options), layout)

        return get_metadata_str

    for kind in list(vars(schema).values()):
        if isinstance(kind, type) and "get_metadata_str" in vars(kind):
            kind.get_metadata_str = shortening(kind.get_metadata_str)  # type: ignore[attr-defined]
