import pytest

from agenteval.core import findings
from agenteval.suite.documents.schema import Schema
from scripts.reference import FOLDER, made_pages
from scripts.reference.choices import choices
from scripts.reference.docstrings import Undocumented
from scripts.reference.keys import keys


def test_the_reference_is_what_the_code_gives():
    assert {page: page.read_text("utf-8") for page in FOLDER.iterdir()} == made_pages(), "Run `make docs`."


def test_a_key_with_no_description_is_refused():
    class Section(Schema):
        retries: int = 1

    with pytest.raises(Undocumented, match=r"Section\.retries"):
        keys(Section)


def test_a_value_with_no_description_is_refused():
    with pytest.raises(Undocumented, match="'note'"):
        choices(findings, "Effect")
