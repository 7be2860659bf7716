"""On the path in a checkout, so that every Python process there imports that checkout's code, and has the hook."""

import importlib
import importlib.machinery
import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    package = importlib.util.spec_from_file_location("_agenteval_worker", os.path.join(here, "..", "__init__.py"))
    if package:
        sys.modules[package.name] = importlib.util.module_from_spec(package)
    try:
        with importlib.import_module("_agenteval_worker.observations").own_code():  # Python would only print an error
            _isolate()
        _run_hidden()
    finally:
        if "AGENTEVAL_FORK_SERVER" in os.environ:
            _serve_forks()


def _run_hidden() -> None:
    hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))


def _serve_forks() -> None:
    try:
        fork_server = importlib.import_module("_agenteval_worker.fork_server")
    except Exception:  # some builds of Python lack ctypes. The program must not run in this process.
        os._exit(1)
    fork_server.serve()


def _isolate() -> None:
    if "AGENTEVAL_LAYOUT" in os.environ:
        isolation = importlib.import_module("_agenteval_worker.isolation")
        layout = isolation.CheckoutLayout()
        isolation.keep_children_here(layout)
        isolation.redirect_imports(layout)
        importlib.import_module("_agenteval_worker.watch").report_to_worker(layout)
        importlib.import_module("_agenteval_worker.document_paths").shorten_on_import(layout)
    elif "AGENTEVAL_SETUP_FOLDERS" in os.environ:
        importlib.import_module("_agenteval_worker.document_paths").shorten_in_setup()
    if os.environ.keys() & {"AGENTEVAL_LAYOUT", "AGENTEVAL_GATEWAY"}:  # `record` and `setup` set only the second
        hook = importlib.import_module("_agenteval_worker.hook")
        hook.install()
        hook.connect()


_start()
