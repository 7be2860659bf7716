"""Finds exported JavaScript and TypeScript functions, Node servers and Next.js routes, by regular expressions."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from agenteval.commands.candidates.code import ANSWERING_NAME, MESSAGE_NAME, Candidate, Code, in_folder
from agenteval.commands.candidates.node_flow import reaches_a_model
from agenteval.commands.candidates.routes import PostRoute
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
_REQUEST = ("req", "request", "c", "ctx")  # what handlers call the parameter that has the body
_FASTER = "`next dev` starts anew for each trial. For many tasks, add `next build` to `setup` and serve `next start`."


def exports(code: Code) -> Iterator[Candidate]:
    for path in filter(code.uses_a_model, code.node):
        text = code.text(path)
        listed = " ".join(re.findall(r"(?:^export |module\.exports = )\{([^}]*)\}", text, re.MULTILINE))
        functions = list(_FUNCTION.finditer(text))
        for found, following in zip(functions, [*functions[1:], None], strict=False):
            name, first = found["declared"] or found["assigned"] or "", found["first"]
            if name[:1].isupper() or not (found["export"] or name in re.findall(r"[\w$]+", listed)):
                continue  # it is not exported, or is a component or a route's POST handler
            body = text[found.end() : following.start() if following else None]
            # agenteval passes one object, which has the message under `message`.
            takes_object = re.search(r"\bmessage\b", first) if first[0] == "{" else f"{first}.message" in body
            if not takes_object and not MESSAGE_NAME.fullmatch(first):
                continue
            if not reaches_a_model(code, path, body, re.findall(r"[\w$]+", first)):
                continue
            advice = [] if takes_object else [f"`{name}` will get one object, so declare it as ({{ message }})."]
            if path.endswith(("ts", "sx")) and not _version(code, path, "tsx"):
                advice.append("TypeScript needs Node 22.18 or later, or `npm install --save-dev tsx`.")
            score = (5 if takes_object else 3) + bool(found["default"] or ANSWERING_NAME.search(name))
            entry = {"node": f"{path}:{'default' if found['default'] else name}"}
            uses = frozenset(re.findall(r"[\w$]+", body))
            yield Candidate(score, path, entry, " ".join(advice), name=name, uses=uses)


def servers(code: Code) -> Iterator[Candidate]:
    for path in code.node:
        text = code.text(path)
        if re.search(r"\.listen\(|\bserve\(", text) and code.uses_a_model(path):
            for url_path, source in _post_handlers(text) or [("/", text)]:
                if not reaches_a_model(code, path, source, _REQUEST):
                    continue
                route = _route(code, path, url_path, source)
                advice = route.advice if "env.PORT" in text else "Have it listen on process.env.PORT."
                score, entry = route.score - bool(advice) / 2, route.entry(node_command(path))
                yield Candidate(score, path, entry, f"{advice} {route.answer_advice}".strip())


def _post_handlers(text: str) -> list[tuple[str, str]]:
    """Each POST route's path, and the source from there to the next route."""
    _, *parts = _POST_ROUTE.split(text)
    return list(zip(parts[::2], parts[1::2], strict=True))


def next_routes(code: Code) -> Iterator[Candidate]:
    for path in code.node:
        home = code.home(path)
        found = _NEXT_ROUTE.fullmatch(posixpath.relpath(path, home or "."))
        if (
            found
            and _version(code, path, "next")
            and (found[2] or "POST" in code.text(path))
            and code.uses_a_model(path)
            and reaches_a_model(code, path, code.text(path), _REQUEST)
        ):
            url_path = re.sub(r"/\([^/]*\)", "", found[1] or found[2] or "") or "/"  # a (group) is not part of the URL
            route = _route(code, path, url_path, code.text(path))
            entry = route.entry(in_folder(home, "npx --no -- next dev --hostname 127.0.0.1"))
            # It needs `setup`, because Next's bundler does not follow links out of the checkout.
            advice = f"{route.advice or _FASTER} {route.answer_advice}".strip()
            yield Candidate(route.score + 1, path, entry, advice, needs_setup=True, heavy=True)


def _route(code: Code, path: str, url_path: str, source: str) -> PostRoute:
    """The route, with the fields that its handler's `source` seems to read and to return."""
    names = []
    for destructured in re.findall(rf"\{{([^{{}}]*)\}}(?:\s*:[^=]+)?\s*=\s*\(?{_BODY}", source):
        names += _keys(destructured)
    names += re.findall(r"\bbody\??\.(\w+)", source)
    replies = (_keys(keys) for keys in re.findall(r"\.(?:json|send)\(\s*\{([^{}]*)\}", source))
    returns = next((dict.fromkeys(keys, "text") for keys in replies if keys and "error" not in keys), None)
    major = re.search(r"\d+", _version(code, path, "ai"))
    # From version 5 of the AI SDK, a UI message has `parts` in place of `content`.
    has_parts = re.search(r"UIMessage|convertToModelMessages", source) and (not major or int(major[0]) >= 5)
    return PostRoute(url_path, dict.fromkeys(names, False), returns, "ui_messages" if has_parts else "messages")


def _keys(literal: str) -> list[str]:
    return re.findall(r"(?:^|,)\s*([A-Za-z_]\w*)\s*(?=[:,=]|$)", re.sub(r"\([^()]*\)", "", literal))


def _version(code: Code, path: str, package: str) -> str:
    """The version of `package` that the file's package.json asks for. Empty if it is not listed."""
    manifest = code.json(posixpath.join(code.home(path), "package.json"))
    sections: list[Any] = [manifest.get(name) for name in ("dependencies", "devDependencies")]
    return next((str(one[package]) for one in sections if isinstance(one, dict) and package in one), "")
