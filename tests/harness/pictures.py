"""Real pictures for tests, and an agent that attaches one itself."""

import random
import struct
import zlib

PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"

# It sends every file in its folder `attached` in each of two calls.
ATTACHING_AGENT = """\
import base64, mimetypes, pathlib
from llm import chat

def part(path):
    url = f"data:{mimetypes.guess_type(path)[0]};base64,{base64.b64encode(path.read_bytes()).decode()}"
    if path.suffix == ".png":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": path.name, "file_data": url}}

def answer(message):
    parts = [{"type": "text", "text": message}, *map(part, sorted(pathlib.Path("attached").iterdir()))]
    messages = [{"role": "user", "content": parts}]
    return chat([*messages, chat(messages), {"role": "user", "content": "Sure?"}])["content"]
"""


def png(seed=0, side=40):
    """Noise, which does not compress: about 3 bytes a pixel."""
    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * side) for _ in range(side))
    chunks = [b"IHDR" + struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
