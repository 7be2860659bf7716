"""Apps that embed their documents: at import, when their server starts, in `setup` or in a trial."""

import base64
import json
import struct
import sys
import time

import pytest

from agenteval.runner import resources
from tests.harness.upstream import Raw, echo

DELTA = {"method": "delta"}
WORDS = ("refund", "shipping")
RAG = """\
import glob, json, os, urllib.request
from llm import ask

def post(url, body):
    headers = {"Authorization": "Bearer " + os.environ.get("EMBEDDING_KEY", "first-key")}
    return json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)))

def embed(texts):
    reply = post(os.environ["OPENAI_BASE_URL"] + "/embeddings", {"model": "text-embedding-3-small", "input": texts})
    return [row["embedding"] for row in reply["data"]]

def build():
    texts = [open(path).read() for path in glob.glob("data/*.md")]
    return list(zip(texts, embed(texts)))

def reply(index, message):
    [wanted] = embed([message])
    return ask(max(index, key=lambda row: sum(a * b for a, b in zip(row[1], wanted)))[0])
"""
AT_IMPORT = "from rag import *\nINDEX = build()\ndef answer(message): return reply(INDEX, message)\n"
IN_TRIAL = "from rag import *\ndef answer(message): return reply(build(), message)\n"
FROM_STORAGE = "from rag import *\ndef answer(message): return reply(json.load(open('storage/index.json')), message)\n"
INGEST = """\
from rag import *
if not os.path.exists("storage"):
    index = build()
    os.mkdir("storage")
    json.dump(index, open("storage/index.json", "w"))
"""
SERVER = """\
from http.server import *
from rag import *
INDEX = build()

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(reply(INDEX, message).encode())

HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
PYTHON = {"python": "agent:answer"}
PLACES = {
    "import": (AT_IMPORT, PYTHON),
    "trial": (IN_TRIAL, PYTHON),
    "setup": (FROM_STORAGE, PYTHON | {"setup": f"{sys.executable} ingest.py"}),
    "server": (SERVER, {"url": "http://127.0.0.1:${PORT}/", "serve": [sys.executable, "agent.py"]}),
}
REFUND, SHIPPING = "A refund is paid within thirty days of the order.", "Our shipping is free for every order."
EDITED = "A refund is paid within ninety days of the order."


def vector_of(text):
    return [float(word in str(text)) for word in WORDS]


def provider(body):
    if "input" not in body:
        return echo(body)
    rows = [{"index": index, "embedding": vector_of(text)} for index, text in enumerate(body["input"])]
    return Raw({"data": rows[::-1], "usage": {"prompt_tokens": 1000 * len(rows)}})


def embedded(upstream):
    return sorted(text for body in upstream.requests for text in body.get("input", []))


@pytest.fixture
def app(project, upstream):
    def make(place, **sections):
        code, agent = PLACES[place]
        project.write("agent.py", code)
        project.configure(**{"agent": agent, "gate": DELTA} | sections)
        project.branch()
        return project

    upstream.reply = provider
    for name, text in {"rag.py": RAG, "ingest.py": INGEST, "data/a.md": REFUND, "data/b.md": SHIPPING}.items():
        project.write(name, text)
    project.write(".gitignore", "storage/\n__pycache__/\n")
    project.task("refund", "thirty")
    project.task("shipping", "free")
    return make


@pytest.mark.parametrize("place", PLACES)
def test_each_text_is_embedded_once_and_a_changed_document_is_caught(app, upstream, place):
    project = app(place)
    project.write("data/a.md", EDITED)
    done = project.json("diff")
    assert (done.code, done.statuses["refund"], done.statuses["shipping"]) == (1, "regressed", "unchanged"), done.err
    assert embedded(upstream) == sorted([REFUND, SHIPPING, EDITED, *WORDS])
    usage = done.json["usage"]
    assert usage["model_calls"] == len(upstream.requests)
    assert usage["by_model"]["text-embedding-3-small"]["cost"] == pytest.approx(5000 * 0.02 / 1e6)

    project.write("unrelated.py", "")
    upstream.requests.clear()
    assert project.json("run", "--offline").json["verdict"] != "incomplete"
    project.write("data/a.md", "A text that was never embedded.")
    done = project.json("run", "--offline")
    assert (done.code, upstream.requests) == (4, [])
    assert "an embedding is not in the cache" in done.out


@pytest.mark.parametrize("swallowed", [False, True])
@pytest.mark.parametrize("place", ["import", "setup"])
def test_an_outage_at_the_start_is_not_the_agents_crash(app, upstream, place, swallowed):
    project = app(place, models=[{"retry": {"max_attempts": 1}}])
    if swallowed:
        project.write(
            "rag.py", RAG + "\n_build = build\ndef build():\n try: return _build()\n except OSError: return []"
        )
    project.write("data/a.md", EDITED)
    upstream.reply = lambda body: Raw({}, 503) if EDITED in body.get("input", []) else provider(body)
    done = project.json("diff")
    assert (done.code, done.json["verdict"]) == (4, "incomplete")
    assert "HTTP 503" in done.out and not {"does-not-start", "no-longer-starts"} & set(done.codes)
    upstream.reply = provider
    assert project.json("diff").statuses["refund"] == "regressed"


def test_a_text_that_the_provider_rejects_is_the_agents_fault(app, upstream):
    project = app("import")
    project.write("data/a.md", EDITED)
    too_long = Raw({"error": {"message": "maximum context length exceeded"}}, 400)
    upstream.reply = lambda body: too_long if EDITED in body.get("input", []) else provider(body)
    done = project.json("diff")
    assert (done.code, "no-longer-starts" in done.codes) == (1, True)


@pytest.mark.parametrize("place", ["import", "trial"])
def test_the_trial_that_pays_is_no_slower_for_it(app, upstream, monkeypatch, place):
    monkeypatch.setattr(resources, "_LEAST_START_TIMEOUT", 0)
    project = app(place, run={"timeout": 2, "retries": 0})
    upstream.reply = lambda body: time.sleep(2.2 * (REFUND in body.get("input", []))) or provider(body)
    done = project.json("run", "--trials", "2")
    assert done.code == 0, done.out
    assert embedded(upstream) == sorted([REFUND, SHIPPING, *WORDS])
    runs = done.tasks["refund"]["runs"]
    assert [run["tokens"] for run in runs] == [15, 15]
    assert all("[1.0, 0.0]" not in str(project.trace(run)) for run in runs)


@pytest.mark.parametrize("place", ["import", "setup"])
def test_the_caps_count_embeddings(app, upstream, place):
    done = app(place, run={"max_calls": 1}).json("run")
    assert (done.code, embedded(upstream), len(upstream.requests)) == (4, sorted([REFUND, SHIPPING]), 1)


def test_no_cache_embeds_each_text_once_more(app, upstream):
    project = app("trial")
    project.cli("run")
    project.cli("run", "--no-cache", "--trials", "2")
    assert embedded(upstream) == sorted([REFUND, SHIPPING, *WORDS] * 2)


def test_stored_vectors_do_not_hide_a_refused_key(app, upstream):
    project = app("import")
    assert project.cli("run").code == 0
    project.write("rag.py", RAG.replace("first-key", "other-key"))
    upstream.reply = lambda body: Raw({}, 401) if "input" in body else provider(body)
    done = project.json("diff")
    assert (done.code, "refused the key" in done.out) == (4, True)


def test_a_kept_checkout_does_not_keep_another_versions_index(app):
    project = app("setup")
    for days in range(5):  # more versions than there are checkouts
        project.write("data/a.md", f"A refund takes {days} days.")
        assert project.only_trial("--task", "refund")["answer"] == f"A refund takes {days} days."


@pytest.mark.parametrize("place", ["import", "setup"])
def test_a_cached_trial_does_not_hide_a_new_document_in_an_ignored_folder(app, place):
    project = app(place, agent=PLACES[place][1] | {"ignore": ["data"]})
    project.write("data/a.md", "Nothing of use.")
    assert not project.only_trial("--task", "refund")["passed"]
    project.write("data/c.md", REFUND)
    assert project.only_trial("--task", "refund")["passed"]


@pytest.mark.parametrize("place", ["import", "server"])
def test_an_app_may_ask_a_question_while_it_starts(app, upstream, place):
    project = app(place)
    source = PLACES[place][0].replace("INDEX = build()", "INDEX = build()\nask('Is anyone there?')")
    project.write("agent.py", source)
    project.commit()
    project.write("data/a.md", EDITED)
    done = project.json("diff")
    assert (done.code, done.statuses["refund"]) == (1, "regressed"), done.reasons
    assert sum("Is anyone there?" in json.dumps(body) for body in upstream.requests) == 1


def test_setup_may_also_converse_with_a_model(app, upstream):
    project = app("setup")
    project.write("ingest.py", INGEST + "ask('Sum it up')\n")
    for name in ("one", "two"):
        project.write("unrelated.txt", name)
        assert project.cli("run").code == 0
    assert sum("Sum it up" in str(body) for body in upstream.requests) == 1


def test_llamaindex_embeds_no_checkouts_path_in_setup(app, upstream):
    project = app("setup")
    node = "import os\nclass Node:\n def get_metadata_str(self): return os.path.abspath('data/a.md')\n"
    project.write("llama_index/core/schema.py", node)
    project.write("ingest.py", INGEST + "from llama_index.core.schema import Node\nembed([Node().get_metadata_str()])")
    project.cli("run")
    assert "data/a.md" in embedded(upstream)


def prebuilt(app, project, **gate):
    project.write("storage/index.json", json.dumps([(text, vector_of(text)) for text in (REFUND, SHIPPING)]))
    project.write("rag.py", RAG + "CHUNK_SIZE = 512\n")
    app("setup", agent=PYTHON | {"include": ["storage"]}, gate=DELTA | gate)


@pytest.mark.parametrize(
    ("path", "text", "kind"),
    [
        ("data/a.md", EDITED, "file"),
        ("data/c.pdf", b"%PDF\xff", "file"),
        ("rag.py", RAG + "CHUNK_SIZE = 9", "chunking"),
    ],
    ids=["document", "pdf", "chunker"],
)
def test_a_change_that_an_included_index_hides_is_untested(app, project, path, text, kind):
    prebuilt(app, project, require_reach=True)
    project.write(path, text)
    done = project.json("diff")
    assert (done.code, [(one["path"], one["kind"]) for one in done.json["unreached"]]) == (4, [(path, kind)])
    assert "Build the index in agent.setup" in done.out and "agent.ignore" not in done.out


def test_a_manual_is_no_document_of_the_index(app, project):
    prebuilt(app, project, require_reach=True)
    for path in ("README.md", "docs/deploying.md", "data/README.md"):
        project.write(path, "This is how the app is deployed to the servers.")
    assert project.json("diff").code == 0


def test_an_embedded_document_that_no_task_retrieves_is_untested(app):
    project = app("import")
    project.write("data/c.md", "The shop is closed on every public holiday.")
    assert [(one["path"], one["kind"]) for one in project.json("diff").json["unreached"]] == [("data/c.md", "line")]


def packed(vector):
    return base64.b64encode(struct.pack("<2f", *vector)).decode()


def content(text):
    return {"model": "models/e", "content": {"parts": [{"text": text}]}}


def replies_to(project, upstream, requests, origin=None, code=RAG):
    """What an agent gets for these (path, body) requests, which it sends to the provider's own address."""
    origin = origin or upstream.url.removesuffix("/v1")
    project.write("rag.py", code)
    code = f"REPLIES = [post({origin!r} + path, body) for path, body in {requests!r}]"
    project.write("agent.py", f"from rag import *\n{code}\ndef answer(message): return json.dumps(REPLIES)")
    project.task("any", "[")
    return json.loads(project.trace(project.only_trial())[-2]["text"])


def test_openais_encodings_share_a_vector_and_its_settings_do_not(project, upstream):
    def reply(body):
        texts = body["input"] if isinstance(body["input"], list) and body["input"] != [1, 2] else [body["input"]]
        encode = packed if body.get("encoding_format") == "base64" else list
        return Raw({"data": [{"embedding": encode(vector_of(text))} for text in texts]})

    upstream.reply = reply
    asked = [
        {"input": "refund", "encoding_format": "base64"},
        {"input": ["shipping", "refund", "shipping"], "user": "someone"},
        {"input": ["shipping"], "encoding_format": "base64"},
        {"input": [1, 2]},
        {"input": [[3], [1, 2]]},
        {"input": ["refund"], "dimensions": 2},
        {"input": ["refund"], "model": "other"},
    ]
    replies = replies_to(project, upstream, [("/v1/embeddings", {"model": "e"} | body) for body in asked])
    vectors = [[row["embedding"] for row in one["data"]] for one in replies]
    assert vectors[:3] == [[packed([1, 0])], [[0, 1], [1, 0], [0, 1]], [packed([0, 1])]]
    sent = [body["input"] for body in upstream.requests]
    assert sent == ["refund", ["shipping"], [1, 2], [[3]], ["refund"], ["refund"]]


# For each API: its path, the request for some texts, the field that holds them, and the reply for their vectors.
APIS = {
    "azure": (
        "/openai/deployments/e/embeddings?api-version=2024-10-21",
        lambda texts: {"input": texts},
        "input",
        lambda rows: {"data": [{"object": "embedding", "index": n, "embedding": row} for n, row in enumerate(rows)]},
    ),
    "gemini": (
        "/v1beta/models/e:batchEmbedContents",
        lambda texts: {"requests": list(map(content, texts))},
        "requests",
        lambda rows: {"embeddings": [{"values": row} for row in rows]},
    ),
    "vertex": (
        "/v1/publishers/google/models/text-embedding-005:predict",
        lambda texts: {"instances": [{"content": text} for text in texts]},
        "instances",
        lambda rows: {"predictions": [{"embeddings": {"values": row}} for row in rows]},
    ),
    "ollama": ("/api/embed", lambda texts: {"model": "e", "input": texts}, "input", lambda rows: {"embeddings": rows}),
    "cohere": (
        "/v2/embed",
        lambda texts: {"model": "e", "texts": texts},
        "texts",
        lambda rows: {"embeddings": {"float": rows}},
    ),
}


@pytest.mark.parametrize("api", APIS)
def test_a_batch_is_sent_without_the_texts_that_are_stored(project, upstream, api):
    path, request, field, reply = APIS[api]
    upstream.reply = lambda body: Raw(reply(list(map(vector_of, body[field]))))
    replies = replies_to(project, upstream, [(path, request(["refund"])), (path, request(["shipping", "refund"]))])
    assert upstream.requests == [request(["refund"]), request(["shipping"])]
    assert replies[1].items() >= reply([[0, 1], [1, 0]]).items()


def test_stored_vectors_do_not_hide_a_batch_that_is_too_large(project, upstream):
    path, request, field, reply = APIS["gemini"]
    upstream.reply = lambda body: Raw(reply(list(map(vector_of, body[field]))))
    texts = list(map(str, range(101)))
    replies_to(project, upstream, [(path, request(batch)) for batch in (texts[:60], texts[60:], texts, texts)])
    assert [len(body[field]) for body in upstream.requests] == [60, 41, 101]


def test_an_api_for_single_texts_is_cached_by_its_request(project, upstream):
    upstream.reply = lambda body: Raw({"embedding": vector_of(body["prompt"])})
    asked = [("/api/embeddings", {"model": "e", "prompt": text}) for text in (*WORDS, *WORDS)]
    assert [one["embedding"] for one in replies_to(project, upstream, asked)] == [[1, 0], [0, 1]] * 2
    assert len(upstream.requests) == 2


def test_a_signed_request_to_bedrock_is_sent_whole_or_not_at_all(project, upstream, monkeypatch):
    monkeypatch.setenv("http_proxy", upstream.url.removesuffix("/v1"))
    signed = RAG.replace('"Bearer " +', '"AWS4-HMAC-SHA256 Credential=AKIA/x, SignedHeaders=host, Signature=" +')
    upstream.reply = lambda body: Raw(
        {"embeddings": list(map(vector_of, body["texts"]))} if "texts" in body else {"embedding": [1, 0]}
    )
    batches = [["refund"], ["shipping", "refund"], ["shipping"]]
    asked = [("/model/cohere.embed-english-v3/invoke", {"texts": texts}) for texts in batches]
    asked += [("/model/amazon.titan-embed-text-v2%3A0/invoke", {"inputText": "refund"})] * 2
    replies = replies_to(project, upstream, asked, "http://bedrock-runtime.test", signed)
    assert upstream.requests == [asked[0][1], asked[1][1], asked[3][1]]
    assert (replies[2]["embeddings"], replies[4]) == ([[0, 1]], {"embedding": [1, 0]})
