"""Exported JavaScript and TypeScript functions, Node servers and Next.js routes. The source is searched, not parsed."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from agenteval.commands.candidates.code import ANSWERING_NAME, MESSAGE_NAME, Candidate, Code, in_folder
from agenteval.commands.candidates.routes import Route
from agenteval.commands.candidates.scripts import node_command

_FUNCTION = re.compile(
    r"^(?P<export>export (?P<default>default )?|(?:module\.)?exports\.)?"
    r"(?:(?:async )?function\*? ?(?P<declared>[\w$]*)|(?:const |let )?(?P<assigned>[\w$]+)(?:: [^=\n]+)? = "
    r"(?:async ?)?(?:function\*? ?[\w$]*)?) ?\(\s*(?P<first>\{[^}]*\}|[\w$]+)",
    re.MULTILINE,
)
_POST_ROUTE = re.compile(r"""\.post\(\s*["'`](/[\w/:-]*)["'`]""")
_NEXT_ROUTE = re.compile(r"(?:src/)?(?:app((?:/.*)?)/route|pages(/api/.*?)(?:/index)?)\.[cm]?[jt]sx?")
_BODY = r"(?:await [\w.]*json\b|\w+\.body\b|JSON\.parse\()"
_FASTER = "`next dev` starts anew for each trial. For many tasks, add `next build` to `setup` and serve `next start`."


def exports(code: Code) -> Iterator[Candidate]:
    for path in filter(code.uses_a_model, code.node):
        text = code.text(path)
        listed = " ".join(re.findall(r"(?:^export |module\.exports = )\{([^}]*)\}", text, re.MULTILINE))
        functions = list(_FUNCTION.finditer(text))
        for found, following in zip(functions, [*functions[1:], None], strict=False):
            name, first = found["declared"] or found["assigned"] or "", found["first"]
            if name[:1].isupper() or not (found["export"] or name in re.findall(r"[\w$]+", listed)):
                continue  # a component, or a route's POST
            body = text[found.end() : following.start() if following else None]
            takes_ours = re.search(r"\bmessage\b", first) if first[0] == "{" else f"{first}.message" in body
            if not takes_ours and not MESSAGE_NAME.fullmatch(first):
                continue
            advice = [] if takes_ours else [f"`{name}` will get one object, so declare it as ({{ message }})."]
            if path.endswith(("ts", "sx")) and not _version(code, path, "tsx"):
                advice.append("TypeScript needs Node 22.18 or later, or `npm install --save-dev tsx`.")
            score = (5 if takes_ours else 3) + bool(found["default"] or ANSWERING_NAME.search(name))
            entry = {"node": f"{path}:{'default' if found['default'] else name}"}
            uses = frozenset(re.findall(r"[\w$]+", body))
            yield Candidate(score, path, entry, " ".join(advice), name=name, uses=uses)


def servers(code: Code) -> Iterator[Candidate]:
    for path in code.node:
        text = code.text(path)
        if re.search(r"\.listen\(|\bserve\(", text) and code.uses_a_model(path):
            routes = list(_POST_ROUTE.finditer(text))
            parts = zip(routes, [*(found.start() for found in routes[1:]), None], strict=False)
            for at, source in [(found[1], text[found.end() : end]) for found, end in parts] or [("/", text)]:
                route = _route(code, path, at, source)
                advice = route.advice if "env.PORT" in text else "Have it listen on process.env.PORT."
                yield Candidate(route.score - bool(advice) / 2, path, route.entry(node_command(path)), advice)


def next_routes(code: Code) -> Iterator[Candidate]:
    for path in code.node:
        home = code.home(path)
        found = _NEXT_ROUTE.fullmatch(posixpath.relpath(path, home or "."))
        if (
            found
            and _version(code, path, "next")
            and (found[2] or "POST" in code.text(path))
            and code.uses_a_model(path)
        ):
            at = re.sub(r"/\([^/]*\)", "", found[1] or found[2] or "") or "/"  # a group is no part of the address
            route = _route(code, path, at, code.text(path))
            entry = route.entry(in_folder(home, "npx --no -- next dev --hostname 127.0.0.1"))
            # Its bundler does not follow links out of the checkout.
            yield Candidate(route.score + 1, path, entry, route.advice or _FASTER, needs_setup=True, heavy=True)


def _route(code: Code, path: str, at: str, source: str) -> Route:
    names = [
        name for keys in re.findall(rf"\{{([^{{}}]*)\}}(?:\s*:[^=]+)?\s*=\s*\(?{_BODY}", source) for name in _keys(keys)
    ]
    names += re.findall(r"\bbody\??\.(\w+)", source)
    replies = (_keys(keys) for keys in re.findall(r"\.(?:json|send)\(\s*\{([^{}]*)\}", source))
    returns = next((dict.fromkeys(keys, "text") for keys in replies if keys and "error" not in keys), None)
    major = re.search(r"\d+", _version(code, path, "ai"))
    has_parts = re.search(r"UIMessage|convertToModelMessages", source) and (not major or int(major[0]) >= 5)
    return Route(at, dict.fromkeys(names, False), returns, "ui_messages" if has_parts else "messages")


def _keys(literal: str) -> list[str]:
    return re.findall(r"(?:^|,)\s*([A-Za-z_]\w*)\s*(?=[:,=]|$)", re.sub(r"\([^()]*\)", "", literal))


def _version(code: Code, path: str, package: str) -> str:
    """As the file's package.json asks for it. Empty where that does not."""
    manifest = code.json(posixpath.join(code.home(path), "package.json"))
    sections: list[Any] = [manifest.get(name) for name in ("dependencies", "devDependencies")]
    return next((str(one[package]) for one in sections if isinstance(one, dict) and package in one), "")
