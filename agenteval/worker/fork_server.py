"""Imports a Python program's packages once, and forks for each start of that program. programs.py asks for them.

This process is started with the program's own command line, and stops in `sitecustomize`, before any of the program has
run. A fork returns from there, so the interpreter itself runs the program and ends it, as after any other start.

If the imports do anything that forks would lose or share, this process ends, and the program is started anew each time.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import importlib.util
import io
import json
import os
import site
import socket
import sys
import sysconfig
from collections.abc import Iterator
from typing import Any, Callable, NoReturn

from . import hook, observations, spawning
from .forking import Footprint
from .isolation import CheckoutLayout
from .leading_imports import Import, leading_imports
from .programs import ACCEPTED, FORK_SERVER_VARIABLE, REFUSED
from .warm_up import warm_up_litellm, warm_up_openai

_NETWORK_EVENTS = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")
_OWNER_CHECK_SECONDS = 1
_WARM_UPS: dict[str, Callable[[Any], None]] = {"openai": warm_up_openai, "litellm": warm_up_litellm}
# With no other option, uvicorn does nothing that matters to an import before it loads the app.
_PLAIN_UVICORN_OPTIONS = ("--host", "--port", "--log-level", "--no-access-log")
_UVICORN_LOADS = ("lifespan.on", "loops.auto", "protocols.http.auto", "protocols.websockets.auto")


def serve() -> None:
    """Returns only in a fork, which is then ready to run the program."""
    try:
        if os.fork():  # its worker must not have a child
            os._exit(0)
        os.setpgid(0, 0)
        server = _ForkServer()
        server.preload()
        line, request, streams = server.next_start()
    except BaseException:  # a real start will show the error, if it is the program's
        _give_up()
    try:
        with observations.own_code():
            line.close()
            server.become_program(request, streams)
    except BaseException:
        _give_up()


def _give_up() -> NoReturn:
    os._exit(1)


class _WatchedArguments(list):  # type: ignore[type-arg]
    """Stands for `sys.argv` during the imports, and notes whether they look beyond the program's name."""

    were_read = False

    def __getitem__(self, index: Any) -> Any:
        self.were_read |= index != 0
        return super().__getitem__(index)

    def __iter__(self) -> Any:
        self.were_read = True
        return super().__iter__()

    def __contains__(self, word: object) -> bool:
        self.were_read = True
        return super().__contains__(word)


class _ForkServer:
    """The imports, what they depended on, and what they left that each fork must be given."""

    def __init__(self) -> None:
        # /proc shows the variables that a process started with. A fork writes its worker's mark over this one.
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_void_p
        self._room_for_mark = getenv(FORK_SERVER_VARIABLE.encode())
        self._settings = json.loads(os.environ.pop(FORK_SERVER_VARIABLE))
        self._listener = socket.socket(fileno=self._settings["listener"])
        self._listener.set_inheritable(False)
        self._layout = CheckoutLayout()
        self._env = {**os.environ, self._settings["mark"]: "1"}  # as its worker has them
        self._arguments = sys.argv[1:]
        self._argv = _WatchedArguments(sys.argv)
        self._folder = os.getcwd()
        self._is_guarded = False
        self._imported: dict[str, Any] = {}

    def preload(self) -> None:
        gc.disable()  # all that is loaded here stays
        atexit.register(self._skip_teardown)  # first, so that it runs last
        for descriptor in range(3):
            file = os.open(f"{self._settings['scratch']}.{descriptor}", os.O_RDWR | os.O_CREAT)
            os.dup2(file, descriptor)
            os.close(file)
        os.pwrite(0, b"\n", 0)
        sysconfig.get_config_vars()  # it reads HOME, for one value that each fork corrects
        hook.disconnect()
        sys.addaudithook(self._guard)
        sys.meta_path.insert(0, hook.PatchOnImport(_WARM_UPS, self._warm_up))
        gc.freeze()
        self._footprint = Footprint()
        modules, seen_before = set(sys.modules), set(observations.seen)
        observations.seen.clear()
        with self._footprint.generators.watching_imports():
            self._import_packages()
        self._seen = set(observations.seen)
        observations.seen.update(seen_before)

        files = {name: _file_of(module) for name, module in sys.modules.items() if name not in modules}
        self._imported = {name: one for name, one in sys.modules.items() if name not in ("__main__", "builtins", "sys")}
        has_packages = any("-packages/" in file for file in files.values())
        ran_own_code = any(file and not self._layout.is_installed(file) for file in files.values())
        ran_a_program = any(kind == observations.PROGRAM_UNWATCHED for kind, _, _ in self._seen)
        read_input = os.lseek(0, 0, os.SEEK_CUR) > 0
        if not has_packages or ran_own_code or ran_a_program or read_input or os.getcwd() != self._folder:
            _give_up()
        if not self._footprint.allows_forks():
            _give_up()
        self._keep_traces_of_imports()
        gc.freeze()  # a collection would write to every page, and so copy it
        gc.enable()

    def _import_packages(self) -> None:
        """Makes the program's leading imports, with `sys.path`, `sys.argv` and `__main__` as it would have them."""
        module = self._settings["words"][-1] if sys.argv[0] == "-m" else ""
        script = "" if module else os.path.abspath(sys.argv[0])
        first = self._folder if module else os.path.dirname(os.path.realpath(script))
        loaded = {name.partition(".")[0] for name in sys.modules} - {"__main__"}
        hides_a_loaded_module = any(name.removesuffix(".py") in loaded for name in os.listdir(first))
        if hides_a_loaded_module or getattr(sys.flags, "safe_path", False):
            _give_up()
        main, argv = vars(sys.modules["__main__"]), sys.argv
        main["__file__"] = script or os.path.join(first, f"{module}.py")  # python-dotenv asks whether there is one
        sys.path.insert(0, first)
        sys.argv, self._is_guarded = self._argv, True
        for one in leading_imports(self._layout, script=script, module=module, as_main=True):
            one.run()
        if (module or os.path.basename(script)) == "uvicorn":
            for one in self._imports_of_uvicorn_app():
                one.run()
        sys.argv, self._is_guarded = argv, False
        sys.path.remove(first)
        del main["__file__"]

    def _imports_of_uvicorn_app(self) -> Iterator[Import]:
        options = [word.partition("=")[0] for word in self._arguments if word.startswith("-")]
        apps = [word.partition(":")[0] for word in self._arguments if ":" in word and not word.startswith("-")]
        is_plain = set(options) <= set(_PLAIN_UVICORN_OPTIONS) and not any("UVICORN_" in name for name in self._env)
        if is_plain and len(apps) == 1:
            yield from (Import(f"uvicorn.{name}") for name in _UVICORN_LOADS)
            sys.path.insert(0, self._folder)
            yield from leading_imports(self._layout, module=apps[0])
            sys.path.remove(self._folder)

    def _warm_up(self, package: Any) -> None:
        was_guarded, self._is_guarded = self._is_guarded, False
        if was_guarded:  # otherwise this is a fork, in which the program imports it
            with contextlib.suppress(Exception):
                _WARM_UPS[package.__name__](package)
        self._is_guarded = was_guarded

    def _guard(self, event: str, args: tuple[Any, ...]) -> None:
        """Stops before an import does what belongs in each trial: a request, or a write outside the home folder."""
        if not self._is_guarded:
            return
        writes = event == "os.mkdir" or (event == "open" and (args[2] or 0) & (os.O_WRONLY | os.O_RDWR))
        if writes and not isinstance(args[0], int):
            path = os.path.abspath(os.fsdecode(args[0]))
            if not ("/__pycache__" in path or "/agenteval-home-" in path or path in self._always_writable):
                _give_up()
        elif event in _NETWORK_EVENTS:
            _give_up()

    @property
    def _always_writable(self) -> tuple[str, str]:
        return os.devnull, self._env[observations.LOG_VARIABLE]

    def _keep_traces_of_imports(self) -> None:
        """Keeps what the imports printed, reported and set, for each fork to repeat."""
        sys.stdout.flush()
        sys.stderr.flush()
        self._printed = {number: os.pread(number, os.fstat(number).st_size, 0) for number in (1, 2)}
        with open(self._env[observations.LOG_VARIABLE], "rb") as log:
            self._reported = log.read()
        now = {**os.environ, self._settings["mark"]: "1"}
        self._set = {name: now.get(name) for name in {*now, *self._env} if now.get(name) != self._env.get(name)}

    def _suits(self, request: dict[str, Any]) -> bool:
        """Whether the imports would have found the same variables and arguments in this start."""
        env = request["env"]
        read = {name for kind, name, _ in self._seen if kind == observations.VARIABLE_READ}
        if any(kind == observations.ALL_VARIABLES_READ for kind, _, _ in self._seen):
            read = {*env, *self._env}
        if any("/agenteval-home-" in entry for entry in sys.path):  # as after `pip install --user`
            read.add("HOME")
        same_arguments = not self._argv.were_read or request["arguments"] == self._arguments
        return same_arguments and all(env.get(name) == self._env.get(name) for name in read)

    def next_start(self) -> tuple[socket.socket, dict[str, Any], list[int]]:
        """Returns only in the fork that is to run the program. Its parent waits, and sends the exit code."""
        line = self._accept_in_fork()
        _, streams, _, _ = socket.recv_fds(line, 1, 3)
        with line.makefile("rb") as lines:
            request = json.loads(lines.readline())
        suits = self._suits(request)
        if not (suits and streams):
            line.sendall(ACCEPTED if suits else REFUSED)
            os._exit(0)
        os.setpgid(0, request["group"])  # from here on it ends with the trial
        line.sendall(ACCEPTED)
        pid = os.fork()
        if pid == 0:
            return line, request, streams
        line.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)

    def _accept_in_fork(self) -> socket.socket:
        self._listener.settimeout(_OWNER_CHECK_SECONDS)
        while True:
            if self._settings["owner"]:
                os.kill(self._settings["owner"], 0)  # raises once that worker is gone
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            with contextlib.suppress(socket.timeout):
                line, _ = self._listener.accept()
                line.setblocking(True)
                if os.fork() == 0:
                    self._listener.close()
                    return line
                line.close()

    def become_program(self, request: dict[str, Any], streams: list[int]) -> None:
        mark = f"{request['mark']}=".encode()
        ctypes.memmove(self._room_for_mark, mark, len(mark))
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        for number, printed in self._printed.items():
            os.write(number, printed)
        os.chdir(self._folder)  # a reset may have replaced the folder
        env = {name: value for name, value in {**request["env"], **self._set}.items() if value is not None}
        for name in set(os.environ) - set(env):
            del os.environ[name]
        os.environ.update(env)
        with open(env[observations.LOG_VARIABLE], "ab", buffering=0) as log:
            log.write(self._reported)
        original = getattr(sys, "orig_argv", [])
        original[len(original) - len(self._arguments) :] = request["arguments"] if original else []
        sys.argv[1:] = self._argv[1:] = request["arguments"]
        site.USER_BASE = site.USER_SITE = None
        site.getusersitepackages()
        sysconfig.get_config_vars()["userbase"] = site.USER_BASE
        importlib.invalidate_caches()
        self._footprint.generators.renew()
        spawning.remember_variables()
        hook.connect()

    def _skip_teardown(self) -> None:
        """Keeps the exiting interpreter from taking the imports apart, which would cost more than the whole start.

        It is left to do so if that may be what closes a file or runs a `__del__` of the program's.
        """
        made = gc.get_objects()  # since the fork
        kinds = {kind for kind in set(map(type, made)) if issubclass(kind, io.IOBase) or _has_own_finalizer(kind)}
        if any(_is_unfinished(item) for item in made if type(item) in kinds):
            gc.unfreeze()
            return
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._imported))  # a reference that is never given up
        for name in self._imported:
            sys.modules.pop(name, None)


def _file_of(module: Any) -> str:
    return str(getattr(module, "__dict__", {}).get("__file__") or "")


def _has_own_finalizer(kind: type) -> bool:
    """HTTP clients and event loops have one too, which only closes their connections."""
    code = getattr(getattr(kind, "__del__", None), "__code__", None)
    closes_connections = ("/asyncio/", "/openai/", "/anthropic/", "/httpx", "/httpcore", "/aiohttp/", "/anyio/")
    return code is not None and not any(part in code.co_filename for part in closes_connections)


def _is_unfinished(item: Any) -> bool:
    with contextlib.suppress(ValueError):  # it is closed
        return not isinstance(item, io.IOBase) or (not item.closed and item.writable())
    return False
