"""Makes the manual's reference from the code. Each module in `pages` gives the page of its name."""

import pkgutil
from importlib import import_module
from pathlib import Path

from scripts.reference import pages

FOLDER = Path(__file__).parents[2] / "docs/reference"
_NOTICE = "<!-- Made from the code by `make docs`. Edit the code, not this page. -->"


def made_pages() -> dict[Path, str]:
    """Each page's path, and the text that the code now gives it."""
    names = [module.name for module in pkgutil.iter_modules(pages.__path__)]
    blocks = {name: import_module(f"{pages.__name__}.{name}").blocks() for name in names}
    return {FOLDER / f"{name}.md": "\n\n".join([_NOTICE, *filter(None, blocks[name])]) + "\n" for name in names}
