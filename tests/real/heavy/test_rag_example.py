"""examples/rag, on real LlamaIndex and all-MiniLM-L6-v2. Only the model that writes the answer is scripted."""

import shutil
import subprocess
import time

import pytest

from tests.harness import ROOT
from tests.real.heavy.test_llama_index import llama_index_virtualenv
from tests.real.installs import USER_CACHE, virtualenv_with

EXAMPLE = ROOT / "examples/rag"
# This goes before the app, and notes each text whose vector the app asks for.
COUNTER = """\
from openai.resources import Embeddings

def create(self, *, input, real=Embeddings.create, **options):
    with open({log!r}, "a") as log:
        log.write("text\\n" * len(input))
    return real(self, input=input, **options)

Embeddings.create = create
"""


@pytest.fixture
def embedded(tmp_path, monkeypatch):
    """Starts the example's server, and returns a function that lists the texts that it has embedded."""
    python = virtualenv_with("minilm", ["onnxruntime", "tokenizers>=1", "huggingface-hub"]) / "bin/python"
    monkeypatch.setenv("HF_HOME", str(USER_CACHE / "huggingface"))
    log = tmp_path / "embedded.log"
    with log.open("w") as out, subprocess.Popen([python, EXAMPLE / "embeddings_server.py", "0"], stdout=out) as server:
        try:
            while "\n" not in log.read_text():
                assert server.poll() is None, "the embeddings server did not start"
                time.sleep(0.1)
            monkeypatch.setenv("EMBEDDINGS_URL", log.read_text().strip())
            yield lambda: log.read_text().splitlines()[1:]
        finally:
            server.kill()


def test_a_larger_chunk_is_caught_a_reworded_document_passes_and_no_text_is_embedded_twice(
    empty, upstream, embedded, monkeypatch, tmp_path
):
    monkeypatch.setenv("VIRTUAL_ENV", str(llama_index_virtualenv()))
    shutil.copytree(EXAMPLE, empty.path, dirs_exist_ok=True)
    asked = tmp_path / "asked.log"
    empty.write("app.py", COUNTER.format(log=str(asked)) + (EXAMPLE / "app.py").read_text())
    empty.branch()

    def diff(file, old, new, *flags):
        """The result of one edit, its `recall@2`, and how many texts were newly embedded."""
        empty.git("checkout", "--", ".")
        text, before = (empty.path / file).read_text(), len(embedded())
        assert old in text
        empty.write(file, text.replace(old, new))
        asked.write_text("")
        done = empty.json("diff", "--concurrency", 2, *flags)
        [recall] = (metric for metric in done.json["metrics"] if metric["name"] == "recall@2")
        count = len(embedded()) - before
        print(f"{new}: exit {done.code}, {recall}, {count} of {len(asked.read_text().split())} texts embedded")
        return done, recall, count

    done, recall, _ = diff("app.py", "CHUNK_SIZE = 96", "CHUNK_SIZE = 1024")
    assert (done.code, done.statuses["valuables"]) == (1, "regressed"), done.reasons
    assert recall["head"] < recall["base"] == 1

    done, recall, count = diff("data/rules.md", "Dogs are welcome", "We welcome dogs")
    assert (done.code, recall["head"], count) == (0, 1, 1), done.reasons

    calls = len(upstream.requests)
    done, recall, count = diff("app.py", "CHUNK_SIZE = 96", "CHUNK_SIZE = 32 * 3", "--offline")
    assert (done.code, recall["head"], count, len(upstream.requests)) == (0, 1, 0, calls), done.reasons
    assert len(set(embedded())) == len(embedded()) and "checkouts/" not in str(embedded())
