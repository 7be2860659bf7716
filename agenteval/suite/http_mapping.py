"""The config keys that adapt a turn to an HTTP agent's API: their validation, and the request that they make."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote

from pydantic import AfterValidator, ValidationError
from pydantic_core import InitErrorDetails

from agenteval.core.errors import suggest
from agenteval.core.jsondata import Location, as_text, leaves, map_texts
from agenteval.suite.documents.schema import Data, Text
from agenteval.suite.templates import Template, TemplateError

_INPUT_NAMES = ("message", "messages", "ui_messages", "context")
_FILE_NAMES = ("files", "messages", "ui_messages")
_NAMES = (*_INPUT_NAMES, "files", "history", "previous", "tools", "tools_url", "trial_id", "workspace")
_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_PART_OF_PREVIOUS = re.compile(r"""("[^"]*"|'[^']*')|(?<![\w.])previous(?:\.\w+|\[[^][]*\])+""")
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_PUBLIC_HEADERS = re.compile(r"(?i)accept(-.*)?|content-type|host|origin|referer|user-agent")


class FilledRequest(NamedTuple):
    """The request for one turn, with its templates filled in but not yet its environment variables."""

    url: str
    headers: dict[str, list[str]]  # each value in parts: text, a variable's name, text, and so on
    body: Any


class RequestTemplate:
    """The text in `request`, in `headers` and in the path of `url` is a Jinja template. In `request`, a value that is
    one whole `{{ … }}` keeps its type. What is filled in is never read as a template.

    | Name | Value |
    |---|---|
    | `message`, `history`, `context`, `tools`, `tools_url`, `trial_id` | As for a command. |
    | `workspace` | The path of the trial's workspace, or null. |
    | `messages` | `history` and then the message, as OpenAI's API takes them, with any files as parts. |
    | `ui_messages` | The same, as the AI SDK's `useChat` sends them from version 5 on. |
    | `files` | This turn's files, as `{name, media_type, base64}`, with `text` too for a text file. |
    | `previous` | The last turn's whole reply. At the first turn it is null, and so is any path into it. |

    ```yaml
    request: {model: shop, stream: true, messages: "{{ messages }}"}              # OpenAI-compatible
    request: {id: "{{ trial_id }}", messages: "{{ ui_messages }}"}                # an AI SDK route
    request: {text: "{{ message }}", session: "{{ previous.session | optional }}"}  # no `session` key at first
    ```

    The body is JSON, unless `headers` has the `Content-Type` `application/x-www-form-urlencoded` or
    `multipart/form-data`. In the second, a field that holds `"{{ files }}"`, or one of them, is an upload.
    """

    def __init__(self, url: str, headers: Mapping[str, str], body: Any) -> None:
        # ${VARIABLES} are split off before templates are filled, so that a task's text cannot name one.
        parts = {"url": url, "headers": {name: _VARIABLE.split(value) for name, value in headers.items()}}
        parts["request"] = body
        self._first = {key: Template({key: map_texts(_without_previous, part)}) for key, part in parts.items()}
        self._later = {key: Template({key: part}) for key, part in parts.items()}
        self._sends_the_turn = body is None
        self.names = {name for template in self._later.values() for name in template.names}  # the variables it reads
        self.sends_files = any(name in self._later["request"].names for name in _FILE_NAMES)

    def fill(self, turn: Mapping[str, Any], conversation: Mapping[str, Any], previous: Any) -> FilledRequest:
        """`conversation` has the values of `files`, `messages` and `ui_messages`, if they are in `names`."""
        variables = {"workspace": None, **turn, **conversation, "previous": previous}
        templates = self._first if previous is None else self._later
        filled: dict[str, Any] = {}
        for template in templates.values():
            filled |= template.fill(variables, _inserted) or {}
        # A header whose value is null or empty is not sent.
        headers = {name: parts for name, parts in filled.get("headers", {}).items() if None not in parts and any(parts)}
        body = dict(turn) if self._sends_the_turn else filled.get("request")
        return FilledRequest(str(filled.get("url")), headers, body)


def _without_previous(text: str) -> str:
    """Rewrites `previous.a.b` as `previous`, so that any part of the previous reply is null at the first turn."""
    return _TAG.sub(lambda tag: _PART_OF_PREVIOUS.sub(lambda part: part[1] or "previous", tag[0]), text)


def _inserted(value: Any, location: Location, whole: bool) -> Any:
    if location[0] == "request" or (whole and value is None):
        return value
    text = "" if value is None else as_text(value)
    return quote(text, safe="", errors="replace") if location[0] == "url" else text


def variables_in(headers: Mapping[str, str]) -> list[str]:
    return [name for value in headers.values() for name in _VARIABLE.findall(value)]


def header_secrets(headers: Mapping[str, str], env: Mapping[str, str]) -> Iterator[str]:
    """The values in these headers that may be secret, to hide in case a server repeats them."""
    yield from (env.get(name, "").strip() for name in variables_in(headers))
    for name, value in headers.items():
        if not _PUBLIC_HEADERS.fullmatch(name) and not _VARIABLE.search(value) and not _TAG.search(value):
            yield re.sub(r"(?i)^(bearer|basic|token) +", "", value.strip())


def _located_error(location: Location, text: str) -> ValidationError:
    """An error that points to a place inside a key's value, which a ValueError cannot do."""
    details = InitErrorDetails(type="value_error", loc=location, input=None, ctx={"error": ValueError(text)})
    return ValidationError.from_exception_data("", [details])


@contextmanager
def _located() -> Iterator[None]:
    try:
        yield
    except TemplateError as error:
        raise _located_error(error.location, str(error)) from None


def _names_in(value: Any) -> Mapping[str, Location]:
    with _located():
        names = Template(value).names
    for name, location in names.items():
        if name not in _NAMES:
            raise _located_error(location, f"unknown name `{name}`. {suggest(name, _NAMES)}")
    return names


def _check_url(url: str) -> str:
    if not re.fullmatch(r"https?://(\$\{PORT\}|[^\s/@{}])+(/\S*)?", _TAG.sub("{}", url)):
        raise ValueError("give an http:// or https:// address, with no password. Only its path may be a template.")
    _names_in(url)
    return url


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise ValueError("a header's name may hold only letters, digits and dashes. Write `Name: value`.")
        if re.search(r"(^|\s)\$[A-Z_]{2}|\$\{", _VARIABLE.sub("", value)):
            raise _located_error((name,), "write a variable as ${NAME}, with its braces and nothing else in them.")
    _names_in({name: _VARIABLE.split(value) for name, value in headers.items()})
    return headers


def _check_request(body: Any) -> Any:
    names = _names_in(body)
    for _, text in leaves(body):
        if isinstance(text, str) and (found := _VARIABLE.search(text)) and not _TAG.search(text):
            raise ValueError(
                f"{found[0]} would be sent as it stands, since only `headers` takes variables. "
                'For the message, write "{{ message }}".'
            )
    if not names.keys() & {*_INPUT_NAMES, "files"}:
        raise ValueError('it never sends the task\'s message. Put "{{ message }}" where the server expects it.')
    return body


def _check_path(path: str) -> str:
    import jmespath
    from jmespath.exceptions import JMESPathError
    from jmespath.functions import Functions

    try:
        nodes: list[Any] = [jmespath.compile(path).parsed]
    except (JMESPathError, RecursionError):
        raise ValueError(f"not a valid JMESPath expression. {_path_advice(path)}") from None
    known = Functions.FUNCTION_TABLE
    for node in nodes:
        nodes += [child for child in node["children"] if isinstance(child, dict)]
        if node["type"] == "function_expression" and node["value"] not in known:
            raise ValueError(f"JMESPath has no function `{node['value']}`. {suggest(node['value'], known)}")
    return path


def _path_advice(path: str) -> str:
    """Suggests the JMESPath for a path that was written as in JSONPath, jq or a template."""
    plain = re.sub(r"\.(-?\d+)\b", r"[\1]", re.sub(r"^\$?\.", "", path.strip("{} ")))
    if plain != path and re.fullmatch(r"(\w+|\[-?\d+\])(\.\w+|\[-?\d+\])*", plain):
        return f"Did you mean `{plain}`?"
    return 'Write a path such as messages[-1].content, and a key with other characters as "reply-text".'


AgentUrl = Annotated[str, AfterValidator(_check_url)]
Headers = Annotated[dict[str, Text], AfterValidator(_check_headers)]
RequestBody = Annotated[Data, AfterValidator(_check_request)]
ReplyPath = Annotated[Text, AfterValidator(_check_path)]
