"""Every relative link in the manual leads to a file, and to a heading in it."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.harness import ROOT

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
OTHER_PAGES = [*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/**/README.md")]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [urlsplit(target) for child in inline if (target := child.attrs.get("href") or child.attrs.get("src"))]


def anchors(page):
    """As GitHub makes them from headings."""
    parsed = tokens(page)
    headings = (parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_resolves():
    broken = []
    for page in MANUAL + OTHER_PAGES:
        for link in links(page):
            if link.scheme:
                continue
            target = page.parent / unquote(link.path) if link.path else page
            if not target.exists() or (link.fragment and link.fragment not in anchors(target.resolve())):
                broken.append(f"{page.relative_to(ROOT)}: {link.geturl()}")
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    assert set(MANUAL) <= {ROOT / link.path for link in links(ROOT / "README.md")}


def test_the_manual_stays_short_outside_the_reference():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL if page.parent.name != "reference") <= 18_000


def test_every_example_names_the_model_that_the_refund_agent_does():
    """Models are retired, so there must be one name to replace."""
    files = [*ROOT.glob("examples/**/agent.*"), *MANUAL, ROOT / "README.md"]
    named = {
        name for file in files if file.suffix != ".pyc" for name in re.findall(r"gpt-\d[\w.]*-[a-z]+", file.read_text())
    }
    assert named == set(re.findall(r'MODEL = "(.*)"', (ROOT / "examples/refund_agent/agent.py").read_text()))
