from tests.harness.manual import follow, read
from tests.harness.upstream import Raw


def model(body):
    """It embeds a text by two words, and answers with the document that it is given."""
    if "messages" in body:
        return body["messages"][0]["content"].removeprefix("Answer from this: ")
    vectors = [[float(word in text) for word in ("refund", "shipping")] for text in body["input"]]
    rows = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
    return Raw({"object": "list", "model": body["model"], "data": rows, "usage": {"prompt_tokens": 8}})


def test_a_lost_document_blocks_and_each_text_is_embedded_once(tmp_path, upstream):
    upstream.reply = model
    assert follow(read("guides/rag.md"), tmp_path) == [1]
    embedded = [text for request in upstream.requests for text in request.get("input", [])]
    assert len(embedded) == len(set(embedded)) == 4
