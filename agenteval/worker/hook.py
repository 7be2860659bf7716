"""The request hook: it sends the agent's model calls, and its calls to recorded or answered hosts, to the gateway.

It does the same with a request that must not leave the machine.

The hook has no rules of its own. Before each request it asks the gateway, which knows the model APIs and the running
task. A request that the gateway wants goes there as it is, with its origin in a header. Any other is left alone.
Each client is patched when it is imported, at the last step before the network, so that its redirects, cookies,
retries and mock transports work as ever. hook.cjs does the same for Node, and gateway/listening.py is the other end.
"""

from __future__ import annotations

import contextlib
import copy
import errno
import json
import os
import sys
from collections.abc import Container
from importlib.machinery import ModuleSpec
from typing import Any, Callable

from . import observations
from .isolation import find_later

_HEADER = "X-Agenteval-To"
_MOST_FIELDS = 100


class _GatewayClient:
    """Asks the gateway whether it wants to handle a request."""

    def __init__(self, url: str) -> None:
        self.origin, _, self._token = url.rpartition("/")
        self.host, port = self.origin[len("http://") :].split(":")
        self.port = int(port)

    def wants(self, origin: str, **request: Any) -> bool:
        import socket

        question = json.dumps({"origin": origin, **request}).encode()
        head = f"POST /{self._token}/hook HTTP/1.0\r\nContent-Length: {len(question)}\r\n\r\n"
        with socket.create_connection((self.host, self.port), None) as line, line.makefile("rb") as answer:
            line.sendall(head.encode() + question)
            status = answer.read()[9:12]
        if status == b"403":  # no trial is running, as when the agent is being imported
            observations.observe(observations.CALLED_BETWEEN_TRIALS, origin)
        return status == b"200"

    def header_for(self, origin: str) -> dict[str, str]:
        return {_HEADER: f"{self._token} {origin}"}


_gateway: Any = None  # a _GatewayClient, once this process has an endpoint


@observations.own_code()
def _diverted(method: str, url: str, body: Any) -> tuple[str, dict[str, str]] | None:
    """The URL and the extra header to send this request with, if the gateway wants it."""
    from urllib.parse import urlsplit

    if _gateway is None or url.startswith(f"{_gateway.origin}/"):
        return None
    address = urlsplit(url)
    origin = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
    if address.scheme not in ("http", "https"):
        return None
    if not _gateway.wants(origin, method=method, path=address.path, fields=_fields_of(body)):
        return None
    query = f"?{address.query}" if address.query else ""
    return _gateway.origin + address.path + query, _gateway.header_for(origin)


def _fields_of(body: Any) -> list[str]:
    with contextlib.suppress(TypeError, ValueError, AttributeError, RecursionError):  # it is not a JSON object
        return list(json.loads(body).keys())[:_MOST_FIELDS]
    return []


def _patch_httpx(httpx: Any) -> None:
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request

    def moved(request: Any) -> Any:
        body = b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else None
        if not (found := _diverted(request.method, str(request.url), body)):
            return None
        headers = [*request.headers.raw, *found[1].items()]
        same = {"stream": request.stream, "extensions": request.extensions}
        return httpx.Request(request.method, found[0], headers=headers, **same)

    # A transport of our own, since the agent's may lead to a proxy. It speaks no TLS, and keeps no connection.
    plain = {"verify": False, "limits": httpx.Limits(max_keepalive_connections=0)}

    def handle_request(self: Any, request: Any) -> Any:
        redirected = moved(request)
        return send(httpx.HTTPTransport(**plain), redirected) if redirected else send(self, request)

    async def handle_async_request(self: Any, request: Any) -> Any:
        redirected = moved(request)
        return await (
            send_async(httpx.AsyncHTTPTransport(**plain), redirected) if redirected else send_async(self, request)
        )

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request


def _patch_requests(requests: Any) -> None:
    adapter = requests.adapters.HTTPAdapter
    real_send = adapter.send

    def send(self: Any, request: Any, stream: Any = False, timeout: Any = None, *args: Any, **options: Any) -> Any:
        if not (found := _diverted(request.method, request.url, request.body)):
            return real_send(self, request, stream, timeout, *args, **options)
        redirected = request.copy()
        redirected.url = found[0]
        redirected.headers.update(found[1])
        response = real_send(adapter(max_retries=self.max_retries), redirected, stream, timeout)
        return self.build_response(request, response.raw)

    adapter.send = send


def _patch_aiohttp(aiohttp: Any) -> None:
    real_connect = aiohttp.TCPConnector.connect

    async def connect(self: Any, req: Any, *args: Any, **options: Any) -> Any:
        url, body = req.url, getattr(req.body, "_value", None)
        if "Upgrade" in req.headers or not (found := _diverted(req.method, str(url), body)):
            return await real_connect(self, req, *args, **options)
        req.headers.update(found[1])
        req.url, req.proxy = type(url)(_gateway.origin), None
        try:
            return await real_connect(self, req, *args, **options)
        finally:
            req.url = url  # only its path is sent

    aiohttp.TCPConnector.connect = connect


def _patch_urllib(urllib: Any) -> None:
    real_open = urllib.AbstractHTTPHandler.do_open

    def do_open(self: Any, http_class: Any, req: Any, **options: Any) -> Any:
        if not (found := _diverted(req.get_method(), req.full_url, req.data)):
            return real_open(self, http_class, req, **options)
        redirected = urllib.Request(
            found[0], req.data, {**dict(req.header_items()), **found[1]}, method=req.get_method()
        )
        redirected.timeout = req.timeout
        response = real_open(self, urllib.http.client.HTTPConnection, redirected)
        response.url = req.full_url
        return response

    urllib.AbstractHTTPHandler.do_open = do_open


def _patch_botocore(botocore: Any) -> None:
    real_send, no_proxy = botocore.URLLib3Session.send, botocore.ProxyConfiguration()

    def send(self: Any, request: Any) -> Any:
        if not (found := _diverted(request.method, request.url, request.body)):
            return real_send(self, request)
        session, redirected = copy.copy(self), copy.copy(request)
        session._proxy_config = no_proxy
        redirected.url, redirected.headers = found[0], type(request.headers)(request.headers, **found[1])
        response = real_send(session, redirected)
        response.url = request.url
        return response

    botocore.URLLib3Session.send = send


def _patch_lm15(transports: Any) -> None:
    """DSPy's own client, which speaks HTTP on a bare socket. One module has its sync transport, and one its async."""
    import dataclasses

    transport = getattr(transports, "StdlibTransport", None) or transports.StdlibAsyncTransport
    real_stream = transport.stream

    def stream(self: Any, request: Any) -> Any:
        if found := _diverted(request.method, request.url, request.body):
            request = dataclasses.replace(request, url=found[0], headers=[*request.headers, *found[1].items()])
        return real_stream(self, request)

    transport.stream = stream


def _patch_dspy_cache(cache: Any) -> None:
    """DSPy would answer from its own cache, so that the gateway saw no call and trials were copies of one another."""
    real_init = cache.Cache.__init__

    def init(self: Any, *_: Any, **__: Any) -> None:
        real_init(self, enable_disk_cache=False, enable_memory_cache=False, disk_cache_dir=None)

    cache.Cache.__init__ = init


def _patch_http_client(client: Any) -> None:
    """urllib3 ends here too. The body is not known yet, so the connection itself is moved to the gateway."""
    real_put = client.HTTPConnection.putrequest

    def putrequest(self: Any, method: str, url: str, *args: Any, **options: Any) -> None:
        if self.sock and self.sock is vars(self).pop("_agenteval_socket", None):
            self.sock.close()
            self.sock = None
        if not (found := _diverted(method.upper(), _whole_url(self, url), None)):
            real_put(self, method, url, *args, **options)
            return
        real_put(self, method, found[0][len(_gateway.origin) :], *args, **options)
        if self.sock:
            self.sock.close()
        self.sock = client.socket.create_connection((_gateway.host, _gateway.port), self.timeout)
        self._agenteval_socket = self.sock
        for name, value in {**found[1], "Connection": "close"}.items():
            self.putheader(name, value)

    client.HTTPConnection.putrequest = putrequest


def _whole_url(connection: Any, target: str) -> str:
    """The URL of a request on an http.client connection, also where that leads to a proxy."""
    if target.startswith(("http://", "https://")):
        return target
    host, port = connection.host, connection.port
    if connection._tunnel_host:
        host, port = connection._tunnel_host, connection._tunnel_port
    scheme, usual_port = ("https", 443) if connection.default_port == 443 else ("http", 80)
    name = f"[{host.strip('[]')}]" if ":" in host else host
    origin = f"{scheme}://{name}" if port in (None, usual_port) else f"{scheme}://{name}:{port}"
    return origin + (target if target.startswith("/") else f"/{target}")


def _patch_socket(socket: Any) -> None:
    """Any other client ends here. The gateway hears of its host, and refuses one that only it may answer for."""
    real_look_up, real_connect = socket.getaddrinfo, socket.socket.connect
    names: dict[tuple[str, int], str] = {}  # by address and port; the port is 0 if the look-up named none

    def getaddrinfo(host: Any, *args: Any, **options: Any) -> Any:
        found = real_look_up(host, *args, **options)
        if host:
            names.update((entry[4][:2], os.fsdecode(host)) for entry in found)
        return found

    def connect(self: Any, address: Any) -> Any:
        over_tcp = self.family in (socket.AF_INET, socket.AF_INET6) and self.type == socket.SOCK_STREAM
        if _gateway and over_tcp and address[:2] != (_gateway.host, _gateway.port):
            name = names.get(address[:2]) or names.get((address[0], 0), address[0])
            if _gateway.wants(f"//[{name}]:{address[1]}" if ":" in name else f"//{name}:{address[1]}"):
                raise ConnectionRefusedError(errno.ECONNREFUSED, f"agenteval cannot answer for {name} to this client")
        return real_connect(self, address)

    socket.getaddrinfo, socket.socket.connect = getaddrinfo, connect


_PATCHES: dict[str, Callable[[Any], None]] = {
    "httpx": _patch_httpx,
    "httpx2": _patch_httpx,
    "requests": _patch_requests,
    "aiohttp": _patch_aiohttp,
    "urllib.request": _patch_urllib,
    "botocore.httpsession": _patch_botocore,
    "dspy._vendor.lm15.transports._sync": _patch_lm15,
    "dspy._vendor.lm15.transports._async": _patch_lm15,
    "dspy.clients.cache": _patch_dspy_cache,
    "http.client": _patch_http_client,
    "socket": _patch_socket,
}


def _patch(module: Any) -> None:
    try:
        _PATCHES[module.__name__](module)
    except (AttributeError, TypeError):
        client = f"{module.__name__} {getattr(module, '__version__', '')}".strip()
        observations.observe(observations.CLIENT_UNHOOKED, client)


class PatchOnImport:
    """An import finder that patches each of the named modules as soon as it is imported."""

    def __init__(self, names: Container[str], patch: Callable[[Any], None]) -> None:
        self._names = names
        self._patch = patch

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = find_later(self, name, path, target) if name in self._names else None
        if spec and hasattr(spec.loader, "exec_module"):
            loader, spec.loader = spec.loader, copy.copy(spec.loader)  # a zip file's loader serves many modules

            def exec_module(module: Any) -> None:
                loader.exec_module(module)
                self._patch(module)

            spec.loader.exec_module = exec_module
        return spec or None


def install() -> None:
    """The request hook sees requests in every Python and Node process that the agent starts.

    In Python it reaches httpx, httpx2, requests, aiohttp, urllib, http.client, botocore and the client of DSPy. In Node
    it reaches `fetch`, `node:http` and `node:https`. The rest are out of reach:

    - urllib3 on its own, over HTTPS, has its writes held back, but cannot be recorded. Use `agent.direct`.
    - Another client, such as a database driver, gRPC, HTTP/2 (as Bedrock has in Node) or a WebSocket, is not traced,
      and its writes are sent. Its connection to a recorded or answered host, or under `--offline`, leaves the trial
      with no score. So does a WebSocket to an address variable such as `OPENAI_BASE_URL`.
    - Another program, such as curl, is live, even for writes and with `--offline`. A finding names each listed host
      that was not recorded.
    """
    sys.meta_path.insert(0, PatchOnImport(_PATCHES, _patch))
    for name in _PATCHES.keys() & sys.modules.keys():
        _patch(sys.modules[name])


def disconnect() -> None:
    global _gateway
    _gateway = None


def connect() -> None:
    """Points the hook at the gateway endpoint that the environment names, if it names one."""
    global _gateway
    if url := os.environ.get("AGENTEVAL_GATEWAY"):
        _gateway = _GatewayClient(url)
