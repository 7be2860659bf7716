"""The templates, set up so that no value can become markup."""

import base64
import hashlib
import shlex
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from markupsafe import Markup

from agenteval.core.wording import plural, shorten
from agenteval.ui.report import text
from agenteval.ui.report.behaviour import task_name
from agenteval.ui.report.html.patches import lines_of
from agenteval.ui.report.scores import both_counts, counts
from agenteval.ui.report.story_verdict import suite_change

if TYPE_CHECKING:
    from jinja2 import Environment

_LONGEST_TEXT = 6000


def _as_text(value: object) -> object:
    """Shortens a string and removes its control characters. Jinja calls this on every value, before escaping it."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(text.safe, shorten(value, _LONGEST_TEXT).splitlines()))
    return value


@cache
def _environment() -> "Environment":
    # Every command loads this module with the other renderers, and only a page should wait for Jinja.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (text.score, text.points, text.signed_points, text.percent, plural, text.usage, text.some, shorten)
    about_results = (counts, both_counts, suite_change, lines_of, task_name)
    environment.filters |= {function.__name__: function for function in (*filters, *about_results)}
    environment.filters["shell_quoted"] = shlex.quote
    environment.filters["urlencode"] = lambda value: quote(value, safe="@", errors="replace")
    return environment


def fill(template: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(template).render(values))


def document(template: str, **values: Any) -> str:
    """A whole page with its style and script. It is ASCII, so that it stays right where stdout is not UTF-8."""
    style, script = (
        Markup(files(__package__).joinpath("templates", name).read_text()) for name in ("page.css", "page.js")
    )
    script_hash = Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode())
    page = fill(template, style=style, script=script, script_hash=script_hash, **values)
    return page.encode("ascii", "xmlcharrefreplace").decode()
