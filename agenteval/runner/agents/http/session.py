"""Each turn becomes a request, and its reply an answer. Text, or JSON with `output`, is read as it is.

Other JSON needs `answer`, since a check could otherwise pass on a source or an id. That and `state` are
[JMESPath](https://jmespath.org) expressions. A path that finds nothing is a crash, and the message suggests the right
one. For a state that only some turns send, write ``state: "cart || `{}`"``.

| Reply | `answer` |
|---|---|
| `{"choices": [{"message": {"content": …}}]}` | `"choices[0].message.content"` |
| `{"reply": …, "sources": […]}` | `"{output: reply, retrieved: sources}"` |
| JSON that is the answer as a whole | `"@"` |
| A stream of `data: {"type": "token", "text": "It"}` | `"[?type=='token'].text"` |
| A stream of `event: token` and `data: It` | `"[?event=='token'].data"` |
"""

import asyncio
import base64
import json
import re
from typing import Any
from urllib.parse import urlencode

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import Location, as_text, decode_or
from agenteval.core.observations import Observations, Seen
from agenteval.core.wording import shorten
from agenteval.gateway.attempt import Attempt
from agenteval.runner.agents.http.files import as_multipart, conversation_variables
from agenteval.runner.agents.http.streams import events_of, known_result, require_whole
from agenteval.runner.agents.kind import Ask, Session
from agenteval.runner.agents.paths import find, likely_path, shown, with_advice
from agenteval.runner.environments.host import Host
from agenteval.runner.environments.workers import Message
from agenteval.runner.task_files import as_input_files
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.documents.parse import parse
from agenteval.suite.http_mapping import RequestTemplate, variables_in
from agenteval.suite.templates import TemplateError
from agenteval.worker.input_files import InputFile
from agenteval.worker.results import AgentFailed, read_result

_WHILE_STARTING = 0.2  # seconds between tries
_REMOVES_COOKIE = re.compile(r"""(?i)^[^=]*=("")?(;|$)|;\s*max-age=(0|-\d+)\b|;\s*expires=[^;]*\b1970\b""")
_ADVICE = {
    400: "If it expects another body, write that in agent.request.",
    401: "If it needs a key, send that with agent.headers.",
    404: "Check the path in agent.url.",
    405: "agent.url must name a route that takes a POST.",
}
_ADVICE |= {403: _ADVICE[401], 422: _ADVICE[400]}


class HttpMapping:
    """How one version's config maps turns to HTTP requests. Calling it opens a session."""

    def __init__(self, host: Host) -> None:
        self.agent = agent = host.agent
        self._host = host
        self.template = RequestTemplate(agent.url or "", agent.headers, agent.request)
        for header, value in agent.headers.items():
            for name in variables_in({header: value}):
                if not host.env.get(name, "").strip():
                    fix = "Export it, or put it in the file that agent.env_file names."
                    raise AgentevalError(f"{self.name('headers', header)} needs {name}, which is not set. {fix}")

    def __call__(self) -> Session:
        return HttpSession(self)

    def name(self, *location: str | int) -> str:
        """The name of a config key under `agent`, with its line if this version has it."""
        key = ".".join(["agent", *(part for part in location if isinstance(part, str))])
        at: Location = ("agent", *location)
        for config in parse(CONFIG_PATH, self._host.version.revision.tree.read_if_present(CONFIG_PATH) or b"", []):
            if at[:2] in config.lines:
                return f"{key} ({CONFIG_PATH}:{config.line(at)})"
        return key


class HttpSession(Session):
    """Sends one trial's turns to the server, and keeps its cookies and previous reply between them."""

    takes_paths = False  # the server may be on another machine

    def __init__(self, mapping: HttpMapping) -> None:
        self._mapping = mapping
        self._previous: Any = None
        self._cookies: dict[str, str] = {}
        self._files_by_turn: list[list[InputFile]] = []

    async def take_turn(self, ask: Ask, turn: Message, attempt: Attempt) -> Message:
        turn = dict(turn)
        self._files_by_turn.append(as_input_files(turn.pop("files")))
        try:
            request = self._request(turn)
            if self._files_by_turn[-1]:
                attempt.observations.add(Seen.TASK_FILE_USED)
            reply = await _once_ready(ask, request, attempt)
            return self._read(reply, attempt.observations) if "status" in reply else reply
        except AgentFailed as error:
            return {"crash": str(error), "details": "", "exceptions": None}

    def _request(self, turn: Message) -> Message:
        if self._files_by_turn[-1] and not self._mapping.template.sends_files:
            names = ", ".join(file.name for file in self._files_by_turn[-1])
            fix = 'Put "{{ files }}" where the server expects them.'
            raise AgentFailed(f"the task has files ({names}), and {self._mapping.name('request')} sends none. {fix}")
        conversation = conversation_variables(turn, self._files_by_turn, self._mapping.template.names)
        try:
            url, own, body = self._mapping.template.fill(turn, conversation, self._previous)
        except TemplateError as error:
            raise AgentFailed(f"{self._mapping.name(*error.location)}: {error}") from None
        headers = {"Content-Type": ["application/json"], "X-Agenteval-Trial": [turn["trial_id"]]}
        headers |= {name.title(): parts for name, parts in own.items()}
        if self._cookies:
            *parts, last = headers.get("Cookie", [""])
            cookies = [last] if parts or last else []
            headers["Cookie"] = [*parts, "; ".join([*cookies, *map("=".join, self._cookies.items())])]
        if "multipart/form-data" in headers["Content-Type"][0] and isinstance(body, dict):
            kind, form = as_multipart(body)
            headers["Content-Type"] = [kind]
            return {"url": url, "headers": headers, "body_in_base64": base64.b64encode(form).decode()}
        return {"url": url, "headers": headers, "body": _encoded(body, headers["Content-Type"][0])}

    def _read(self, response: Message, seen: Observations) -> Message:
        text, agent = response["body"], self._mapping.agent
        status = response["status"]
        if status >= 300:
            said = response["location"] or shorten(text.strip(), 500)
            problem = f"the server answered HTTP {status}" + (f": {said}" if said else "")
            raise AgentFailed(f"{problem.rstrip('.')}. {_ADVICE[status]}" if status in _ADVICE else problem)
        self._keep_cookies(response["cookies"])
        mapped = bool(agent.answer or agent.state or agent.request)
        events = events_of(text, response["type"], guess_json_lines=mapped)
        streamed = events is not None
        if events is not None:
            require_whole(events, text)
        reply = _decoded(text) if events is None else events
        self._previous = reply

        if agent.answer:
            found = find("answer", agent.answer, reply, streamed=streamed, name_of=self._mapping.name)
            if streamed and isinstance(found, list) and all(isinstance(piece, str) for piece in found):
                found = "".join(found)
            result = found if isinstance(found, dict) and "output" in found else {"output": found}
        else:
            result = self._unmapped(reply, text.strip(), response["type"], streamed, seen)
        answer = read_result(result)
        if agent.state:
            answer["state"] = state = find("state", agent.state, reply, streamed=streamed, name_of=self._mapping.name)
            if not isinstance(state, dict):
                fix = "Name what it finds, as in `{cart: data.cart}`."
                raise AgentFailed(f"{self._mapping.name('state')} must find an object, and found {shown(state)}. {fix}")
        return answer

    def _keep_cookies(self, sent: list[str]) -> None:
        """Stores the server's cookies. Scope and age are ignored, since a trial is short and has one address."""
        for cookie in sent:
            name, _, value = cookie.partition(";")[0].partition("=")
            self._cookies[name.strip()] = value.strip()
            if _REMOVES_COOKIE.search(cookie):
                del self._cookies[name.strip()]

    def _unmapped(self, reply: Any, text: str, kind: str, streamed: bool, seen: Observations) -> Any:
        if streamed and (result := known_result(reply)):
            # With `serve`, the gateway sees the tool calls, also an inner agent's, which a stream leaves out.
            return result["output"] if self._mapping.agent.serve else result
        if streamed and kind == "text/event-stream":
            raise AgentFailed(f"the server sent a stream in a format of its own: {with_advice(reply, streamed)}")
        whole = _decoded(text) if streamed else reply
        if isinstance(whole, dict) and "output" in whole:
            return whole
        if isinstance(reply, dict | list):
            seen.add(Seen.REPLY_TAKEN_WHOLE, likely_path(reply, streamed=streamed) or "@")
        return reply if isinstance(reply, str) and kind == "application/json" else text


async def _once_ready(ask: Ask, request: Message, attempt: Attempt) -> Message:
    """Sends the request, and retries while the server is starting.

    The wait does not count towards the trial's time limit. A request that led to a model or tool call is never sent
    twice.
    """
    steps = len(attempt.recorder.steps)
    while True:
        began = attempt.clock.elapsed
        reply = await ask(request)
        if not reply.get("starting"):
            return reply
        await attempt.settle()
        if len(attempt.recorder.steps) > steps:
            return reply
        attempt.clock.add(began - attempt.clock.elapsed)
        with attempt.clock.paused():
            await asyncio.sleep(_WHILE_STARTING)


def _encoded(body: Any, kind: str) -> str:
    if "x-www-form-urlencoded" in kind and isinstance(body, dict):
        return urlencode({key: as_text(value) for key, value in body.items() if value is not None}, errors="replace")
    return body if isinstance(body, str) and "json" not in kind else json.dumps(body)


def _decoded(text: str) -> Any:
    return decode_or(text.strip(), text)
