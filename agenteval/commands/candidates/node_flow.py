"""Follows a message through JavaScript and TypeScript source, as python_flow.py does, but by regular expressions."""

import re
from collections.abc import Iterable, Iterator

from agenteval.commands.candidates.code import SETTING_NAME, Code

_NAME = re.compile(r"[A-Za-z_$][\w$]*")
_QUOTED = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?<!:)//.*""")
_SETTING = re.compile(rf"(?<![\w$.])({SETTING_NAME.pattern})(: [\w$.\[\]]+)?,", re.IGNORECASE)
_CALL = re.compile(r"([\w$.]+)(?:<[^()]*>)?\(")
_BINDING = re.compile(
    r"(?:(?:const|let|var) (\{[^}]*\}|\[[^\]]*\]|[\w$]+)(?:\s*:[^=;]+?)?|([\w$]+))\s*(?:\+?=(?![=>])|\bof\b)\s*"
    r"|([\w$]+)\.(?:push|unshift)(?=\()"
)
_CALLBACK = re.compile(r"""([\w$.]+)\.(?:on|once|then)\((?:\s*"",)?\s*(?:async )?(?:function ?)?\(?([\w$]+)""")
_MODEL_CALL = re.compile(
    r"(.*\.)?((completions|messages|responses)\.(create|parse|stream|runTools)|(generate|stream)(Text|Object|Content\w*)"
    r"|createChatCompletion|createAgentUIStream\w*|sendMessage\w*)|.+\.(invoke|stream|streamEvents|generate)"
    r"|(.*([aA]gent|[rR]unner|[cC]hain)\.)(run|call)"
)
_MODEL_ADDRESS = re.compile(r"chat/completions|/v1/(messages|responses)|_BASE_URL")
_RUNS_ITS_ARGUMENT = re.compile(
    r"((cp|child_?[pP]rocess|shell|shelljs|vm|Bun)?\.)?"
    r"(eval|Function|exec(File)?(Sync|Async)?|execa\w*|spawn(Sync)?|runIn\w+Context)"
)


def reaches_a_model(code: Code, path: str, source: str, holders: Iterable[str]) -> bool:
    """Whether the message, which these variables of `source` hold, is sent to a model and is nowhere run."""
    is_sent = False
    pending = [(path, source, frozenset(holders))]
    for file, text, names in pending:
        bare = _SETTING.sub("", _QUOTED.sub('""', text))
        held = _spread(code, file, bare, set(names))
        for call in _CALL.finditer(bare):
            if held.isdisjoint(_NAME.findall(_expression(bare, call.end() - 1))):
                continue
            if _RUNS_ITS_ARGUMENT.fullmatch(call[1]):
                return False
            if _asks_a_model(code, file, call[1]):
                is_sent = True
            else:
                pending += [one for one in _definitions(code, file, call[1]) if one not in pending]
    return is_sent


def _asks_a_model(code: Code, path: str, name: str) -> bool:
    if name == "fetch":
        return bool(_MODEL_ADDRESS.search(code.text(path)))
    return bool(_MODEL_CALL.fullmatch(name)) or (name == "run" and "@openai/agents" in code.text(path))


def _spread(code: Code, path: str, text: str, held: set[str]) -> set[str]:
    """The variables that come to hold the message. A model's reply does not count."""
    bindings = [(found[2], found[1]) for found in _CALLBACK.finditer(text)]
    for found in _BINDING.finditer(text):
        value = _expression(text, found.end())
        if not any(_asks_a_model(code, path, name) for name in _CALL.findall(value)):
            bindings.append((found[1] or found[2] or found[3], value))
    before = -1
    while before != len(held):
        before = len(held)
        for targets, value in bindings:
            if not held.isdisjoint(_NAME.findall(value)):
                held.update(_NAME.findall(targets))
    return held


def _expression(text: str, start: int) -> str:
    """The text from `start` to the end of its statement or, if it starts with a parenthesis, to the matching one."""
    depth = 0
    for index in range(start, len(text)):
        depth += (text[index] in "([{") - (text[index] in ")]}")
        is_closed = text[index] == ")" and text[start] == "(" and not text[index + 1 :].startswith((" =>", "."))
        if depth < 0 or (depth == 0 and (text[index] in ";\n" or is_closed)):
            return text[start:index]
    return text[start:]


def _definitions(code: Code, path: str, called: str) -> Iterator[tuple[str, str, frozenset[str]]]:
    """The file, source and parameters of each function or method of this name that the file may mean."""
    name = re.escape(called.rpartition(".")[2])
    header = re.compile(
        rf"^(?P<indent>[ \t]*)(?:(?:export|default|async|const|let|function\*?|private|public|static) )*{name}"
        r"(?: = (?:async ?)?(?:function ?)?)?\((?P<parameters>[^()]*)\)(?::[^{=\n]+)? ?(?:\{|=>)",
        re.MULTILINE,
    )
    for file in code.reached_from(path) if name not in ("", "if", "for", "while", "switch", "catch") else ():
        for found in header.finditer(code.text(file)):
            body = re.split(rf"\n{found['indent']}(?=\S)", code.text(file)[found.end() :], maxsplit=1)[0]
            yield file, body, frozenset(_NAME.findall(found["parameters"]))
