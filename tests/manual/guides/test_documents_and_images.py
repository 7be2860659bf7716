import base64
import json
import re

from tests.harness.manual import follow, read
from tests.harness.pictures import PDF


def model(body):
    """Reads the amounts in the PDF that it is sent, and adds the tax only if it is told to."""
    prompt, message = (one["content"] for one in body["messages"])
    pdf = base64.b64decode(message[1]["file"]["file_data"].partition(",")[2])
    amount, tax = map(float, re.search(rb"amount (\S+) tax (\S+)", pdf).groups())
    return json.dumps({"total": amount + tax if "includes tax" in prompt else amount})


def test_the_guide_catches_a_total_without_its_tax(tmp_path, upstream):
    upstream.reply = model
    (tmp_path / "invoices").mkdir()
    (tmp_path / "invoices/hotel.pdf").write_bytes(PDF + b"% amount 200 tax 40\n")
    (tmp_path / "invoices/taxi.pdf").write_bytes(PDF + b"% amount 18.4 tax 0\n")
    assert follow(read("guides/documents-and-images.md"), tmp_path) == [1]
