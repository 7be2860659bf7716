"""Keys are added to a task in any layout, and all that the file had stays."""

import pytest

from agenteval.suite.documents.adding import Addition, with_keys
from agenteval.suite.documents.parse import parse
from agenteval.suite.documents.schema import as_data

KEYS = {"expected": {"city": "Köln", "n": "1e3"}, "evaluation": {"trajectory": {"required_tools": ["find"]}}}
ADDITION = {"a": Addition(KEYS, "Pinned.", ["x", "pinned"])}
LAYOUTS = [
    ("a.yaml", "# Top é\nid: a  # why\ndescription: Hi  # more\n\n# End\n"),
    ("a.yaml", "task_id: a\ninput:\n    message: Hi"),
    ("a.yaml", "id: a\ndescription: |\n  Hi\n\n"),
    ("a.yaml", "id: a\ndescription: |\n  Hi"),
    ("a.yaml", "id: a\ndescription: >+\n  Hi\n\n"),
    ("a.yaml", "id: a\ndescription: Hi\ntools:\n- find\ntitle:\n"),
    ("a.yaml", "-   id: a\n    description: Hi\n\n# Next\n-   id: b\n    description: Ho\n"),
    ("a.yaml", "---\nid: b\ndescription: Ho\n---\nid: a\ndescription: Hi\n...\n---\n"),
    ("a.yaml", "- id: b\n  input: &in {message: Hi}\n- id: a\n  input: *in\n"),
    ("a.yaml", "- {id: a, description: Hi,}  # why\n- {id: b, description: Ho}\n"),
    ("a.yaml", "id: a\ndescription: Hi\nevaluation:\n  prefer: shorter\n"),
    ("a.yaml", "id: a\nevaluation: {prefer: shorter}\ndescription: Hi\n"),
    ("a.json", '[\n\t{\n\t\t"id": "a",\n\t\t"tags": ["x"],\n\t\t"description": "Hi \\u00e9"\n\t}\n]\n'),
    ("a.jsonl", '{"id":"b","description":"Hé"}\n\n{"id":"a","description":"Hi"}\n'),
]


def items(path, data):
    return {one.get("id", "a"): as_data(one) for document in parse(path, data, []) for _, one in document.items()}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize(("path", "text"), LAYOUTS)
def test_only_the_keys_are_added(path, text, encoding, newline):
    text = text.replace("\n", newline)
    data = with_keys(path, text.encode(encoding), ADDITION)
    edited = data.decode(encoding)
    rest = iter(edited)
    assert all(character in rest for character in text) and edited.encode(encoding) == data
    assert edited.count("\n") == edited.count(newline)
    before, after = items(path, text.encode(encoding)), items(path, data)
    assert after["a"]["expected"] == KEYS["expected"] and after.get("b") == before.get("b")
    assert after["a"]["evaluation"] == before["a"].get("evaluation", {}) | KEYS["evaluation"]
    assert after["a"].get("description") == before["a"].get("description")
    assert "# Pinned." in edited or after["a"]["tags"] == ["x", "pinned"]


def test_an_edit_that_would_reach_another_task_or_lose_a_letter_is_refused():
    assert with_keys("a.yaml", b"- &a {id: a, description: Hi}\n- {<<: *a, id: b}\n", ADDITION) is None
    old = "id: a\ndescription: Hé\n".encode("cp1252")
    assert with_keys("a.yaml", old, ADDITION).startswith(old)
    assert with_keys("a.yaml", old, {"a": Addition({"expected": {"city": "東京"}}, "", [])}) is None
