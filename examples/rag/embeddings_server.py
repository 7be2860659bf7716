"""Serves all-MiniLM-L6-v2 on loopback, in the form of OpenAI's Embeddings API.

    pip install onnxruntime "tokenizers>=1" huggingface-hub
    python embeddings_server.py [PORT]

It prints its address, and then each text that it embeds, as a line of JSON.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256  # as sentence-transformers runs this model; the rest of a text is not read

session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()


def embed(token_ids: list[int]) -> list[float]:
    """The mean of the tokens' vectors, scaled to a length of 1."""
    ids = np.array([token_ids], dtype=np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    mean = session.run(None, inputs)[0][0].mean(axis=0)
    return (mean / np.linalg.norm(mean)).tolist()


class Handler(BaseHTTPRequestHandler):
    """Answers a request for embeddings."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        rows, tokens = [], 0
        for position, text in enumerate(texts):
            token_ids = tokenizer.encode(text, padding=None, truncation=Truncation(MOST_TOKENS)).ids
            rows.append({"object": "embedding", "index": position, "embedding": embed(token_ids)})
            tokens += len(token_ids)
            print(json.dumps(text), flush=True)
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        body = json.dumps({"object": "list", "model": request["model"], "data": rows, "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8089), Handler)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
