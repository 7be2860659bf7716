"""Names what a framework's retriever found, with ids that are the same in each checkout and trial."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

from ..document_paths import with_relative_paths
from ..isolation import CheckoutLayout

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")  # frameworks draw these anew at each load


def retrieved_document(text: str, names: Iterable[Any]) -> dict[str, str] | str:
    """An item of `retrieved`. Its id is the first of `names` that lasts, and with none it is only the text."""
    for name in map(str, filter(None, names)):
        if os.path.isabs(name):
            layout = CheckoutLayout()
            path = layout.path_in_checkout(name) or name  # an index built in the working tree names the files there
            return {"id": with_relative_paths(path, layout), "text": text}
        if not _UUID.search(name):
            return {"id": name.removeprefix("./"), "text": text}
    return text
