"""A SmolLM2 model behind llama.cpp's server, built once by the recipe in ../shared/real-model."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.harness import shared
from tests.real.installs import USER_CACHE

MODEL = "SmolLM2-135M-Instruct"


class Served(NamedTuple):
    """A model, how its weights are stored, and how it is served."""

    name: str
    quantization: str
    file: str
    max_tokens: int  # of one reply: the judge sets no limit, and these models ramble
    context: int = 4096


SMALLEST = Served(MODEL, "Q8_0", "smol-q8.gguf", max_tokens=200)
# Ends the server when its stdin closes, so that it does not outlive a pytest that was killed.
_TETHER = ["sh", "-c", 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@"', "sh"]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _run(*command, cwd=None, fetches=None):
    """A step that `fetches` something may be refused, which is no fault of ours. Any other must work."""
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=3600)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()[-1000:]
        if fetches:
            pytest.skip(f"could not download {fetches}: {said}")
        pytest.fail(f"{command} exited {done.returncode}: {said}")


def _install_llama(prefix):
    if (prefix / "bin/llama-server").exists() and not (prefix.parent / "llama.partial").exists():
        return
    if not shutil.which("micromamba"):
        pytest.skip("micromamba, which installs llama.cpp, is not on PATH")
    # A conda prefix has its own path written into it, so it cannot be built aside and moved.
    (partial := prefix.parent / "llama.partial").touch()
    shutil.rmtree(prefix, ignore_errors=True)
    create = ["micromamba", "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", "llama.cpp"]
    _run(*create, fetches="llama.cpp")
    partial.unlink()


def _convert(model, recipe, llama, weights):
    with tempfile.TemporaryDirectory(dir=weights.parent, prefix="converting-") as name:
        aside = Path(name)
        python = aside / "venv/bin/python"
        _run(sys.executable, "-m", "venv", aside / "venv")
        _run(
            python, "-m", "pip", "install", "-q", "gguf", "numpy", "huggingface_hub", fetches="the converter's packages"
        )
        # Fetched first, to where the recipe looks, so that a broken conversion fails and does not skip.
        files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
        download = [aside / "venv/bin/hf", "download", f"HuggingFaceTB/{model.name}", *files]
        _run(*download, "--local-dir", f"models/{model.name}", cwd=aside, fetches=model.name)
        # The recipe names the smallest model, and converts any of its family.
        (aside / "to_gguf.py").write_text((recipe / "to_gguf.py").read_text().replace(MODEL, model.name))
        _run(python, "to_gguf.py", "f16.gguf", cwd=aside)
        _run(llama / "bin/llama-quantize", "f16.gguf", model.file, model.quantization, cwd=aside)
        (aside / model.file).replace(weights)


def build(model=SMALLEST):
    """The command that serves the model."""
    recipe = shared("real-model")
    cache = USER_CACHE / "agenteval-real-model"
    cache.mkdir(parents=True, exist_ok=True)
    llama, weights = cache / "llama", cache / model.file
    with open(cache / "lock", "w") as lock:  # other checkouts share the cache
        fcntl.flock(lock, fcntl.LOCK_EX)
        _install_llama(llama)
        if not weights.exists():
            _convert(model, recipe, llama, weights)
    template = ["--jinja", "--chat-template-file", recipe / "tools.jinja"]
    limits = ["-c", str(model.context), "-np", "1", "-t", "1", "-n", str(model.max_tokens)]
    return [llama / "bin/llama-server", "-m", weights, "--alias", model.name, *template, *limits]


def _get(url, path):
    with _direct.open(url.removesuffix("/v1") + path, timeout=120) as reply:
        return reply.read().decode()


def tokens_generated(url):
    """By the server's own count, since it started."""
    counters = dict(line.split() for line in _get(url, "/metrics").splitlines() if not line.startswith("#"))
    return int(float(counters["llamacpp:tokens_predicted_total"]))


def _wait_until_ready(server, url, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):  # refused, or 503 while it loads
            return _get(url, "/health")
        time.sleep(0.1)
    return pytest.fail(f"llama-server did not start: {log.read_text(errors='replace')[-2000:]}")


@contextmanager
def serving(log, model=SMALLEST):
    """The base URL of a server that is stopped on the way out."""
    command = build(model)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command += ["--host", "127.0.0.1", "--port", str(port), "--metrics"]
    with log.open("w") as output:
        server = subprocess.Popen(
            [*_TETHER, *command], stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        )
    try:
        url = f"http://127.0.0.1:{port}/v1"
        _wait_until_ready(server, url, log)
        yield url
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.communicate()
