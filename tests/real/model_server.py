"""A SmolLM2 model behind llama.cpp's server or Ollama, built once by the recipe in ../shared/real-model."""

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


class Weights(NamedTuple):
    """A model, and how it is stored."""

    name: str
    quantization: str
    file: str


_CACHE = USER_CACHE / "agenteval-real-model"
_CHATML = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
# Ends the server when its stdin closes, so that it does not outlive a pytest that was killed.
_TETHER = ["sh", "-c", 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@"', "sh"]
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _run(*command, cwd=None, env=None, fetches=None):
    """A step that `fetches` something may be refused, which is no fault of ours. Any other must work."""
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True, timeout=3600)
    if done.returncode:
        said = (done.stdout + done.stderr).strip()[-1000:]
        if fetches:
            pytest.skip(f"could not download {fetches}: {said}")
        pytest.fail(f"{command} exited {done.returncode}: {said}")


@contextmanager
def _cache_lock():
    """Other checkouts share the cache."""
    _CACHE.mkdir(parents=True, exist_ok=True)
    with open(_CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(folder, package, program):
    """The path of a program from conda-forge."""
    prefix, partial = _CACHE / folder, _CACHE / f"{folder}.partial"
    with _cache_lock():
        if not (prefix / "bin" / program).exists() or partial.exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"micromamba, which installs {package}, is not on PATH")
            # A conda prefix has its own path written into it, so it cannot be built aside and moved.
            partial.touch()
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["micromamba", "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", package]
            _run(*create, fetches=package)
            partial.unlink()
    return prefix / "bin" / program


def _convert(model, recipe, quantize, weights):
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
        _run(quantize, "f16.gguf", model.file, model.quantization, cwd=aside)
        (aside / model.file).replace(weights)


def _weights_file(model):
    recipe, weights = shared("real-model"), _CACHE / model.file
    quantize = _install("llama", "llama.cpp", "llama-quantize")
    with _cache_lock():
        if not weights.exists():
            _convert(model, recipe, quantize, weights)
    return weights


def build():
    """The command that serves the model."""
    weights = _weights_file(Weights(MODEL, "Q8_0", "smol-q8.gguf"))
    template = ["--jinja", "--chat-template-file", shared("real-model") / "tools.jinja"]
    limits = ["-c", "4096", "-np", "1", "-t", "1", "-n", "200"]  # -n: the judge sets no limit, and this model rambles
    return [_install("llama", "llama.cpp", "llama-server"), "-m", weights, "--alias", MODEL, *template, *limits]


def _get(url, path):
    with _direct.open(url.removesuffix("/v1") + path, timeout=120) as reply:
        return reply.read().decode()


def tokens_generated(url):
    """By the server's own count, since it started."""
    counters = dict(line.split() for line in _get(url, "/metrics").splitlines() if not line.startswith("#"))
    return int(float(counters["llamacpp:tokens_predicted_total"]))


def _wait_until_ready(server, url, path, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):  # refused, or 503 while it loads
            return _get(url, path)
        time.sleep(0.1)
    return pytest.fail(f"the model's server did not start: {log.read_text(errors='replace')[-2000:]}")


def _free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@contextmanager
def _running(command, port, ready_path, log, env=None):
    with log.open("w") as output:
        server = subprocess.Popen(
            [*_TETHER, *command], stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True, env=env
        )
    try:
        url = f"http://127.0.0.1:{port}/v1"
        _wait_until_ready(server, url, ready_path, log)
        yield url
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.communicate()


def serving(log):
    """The base URL of a server that is stopped on the way out."""
    command, port = build(), _free_port()
    return _running([*command, "--host", "127.0.0.1", "--port", str(port), "--metrics"], port, "/health", log)


@contextmanager
def serving_with_ollama(model, home, max_tokens):
    """The same for a larger model, for which conda-forge's llama.cpp, built without AVX, is too slow."""
    weights, ollama, port = _weights_file(model), _install("ollama", "ollama=*=cpu*", "ollama"), _free_port()
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    parameters = {"num_ctx": 8192, "num_thread": 1, "num_predict": max_tokens, "seed": 1}
    lines = [f"FROM {weights}", f'TEMPLATE """{_CHATML}"""']
    lines += [f"PARAMETER {name} {value}" for name, value in parameters.items()]
    (home / "Modelfile").write_text("\n".join(lines))
    with _running([ollama, "serve"], port, "/", home / "ollama.log", env) as url:
        _run(ollama, "create", model.name, "--file", home / "Modelfile", env=env)
        yield url
