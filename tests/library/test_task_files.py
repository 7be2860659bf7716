"""How a task names its files, what goes into its hash, and which files are refused."""

import pytest

from agenteval.commands.drafts.proposals import ProposalReader, Refused
from agenteval.commands.importers.writing import as_yaml
from agenteval.core.errors import InputError
from agenteval.suite.config.scoring import Scoring
from agenteval.suite.library.labels import input_hash_of
from agenteval.suite.library.loading import input_files_in, load_new_task
from agenteval.suite.library.task_files import LARGEST_FILE
from agenteval.worker.input_files import InputFile
from tests.harness.library import Memory, load

PNG = b"\x89PNG\r\n\x1a\n"


def task(files="r.png"):
    return f"id: a\ninput:\n  message: Total?\n  files: {files}\n"


def paths(entry):
    return {turn: [file.path for file in files] for turn, files in entry.input_files.items()}


@pytest.mark.parametrize("text", [task(), "id: a\nturns: [{message: Hi}, {message: Total, files: r.png}]"])
def test_the_hash_covers_the_bytes_and_not_the_folder(text):
    first, moved, replaced = (
        load({"tasks/core/a.yaml": text, path: content}).entries["a"]
        for path, content in [
            ("tasks/core/r.png", PNG),
            ("tasks/_support/r.png", PNG),
            ("tasks/core/r.png", PNG + b"2"),
        ]
    )
    assert first.hash == moved.hash != replaced.hash
    assert input_hash_of(first.task) == input_hash_of(moved.task) != input_hash_of(replaced.task)


def test_an_empty_list_changes_no_hash():
    assert load(task("[]")).hash == load("id: a\ndescription: Total?").hash


def test_a_name_starts_from_the_file_that_holds_it():
    files = {
        "tasks/_defaults.yaml": "input: {files: [terms.txt]}",
        "tasks/terms.txt": "shared",
        "tasks/core/terms.txt": "own",
        "tasks/core/sales.csv": "a,b",
        "tasks/core/notes.txt": "no task names this",
        "tasks/core/a.yaml": "id: a\nturns: [{message: Hi, files: terms.txt}, {message: More, files: sales.csv}]",
    }
    library = load(files)
    assert paths(library.entries["a"]) == {1: ["tasks/terms.txt", "tasks/core/terms.txt"], 2: ["tasks/core/sales.csv"]}
    assert library.gaps == ()  # the sheet is in use
    assert input_files_in(Memory(files)) == {"tasks/terms.txt", "tasks/core/terms.txt", "tasks/core/sales.csv"}


def test_rows_that_differ_only_in_their_files_are_distinct_tasks():
    rows = "dataset: rows.csv\ninput: {message: Total, files: \"{{ scans.split(';') | optional }}\"}"
    files = {"tasks/a.yaml": rows + '\ntitle: "{{ n }}"', "tasks/s/1.png": PNG, "tasks/s/2.png": PNG}
    library = load(files | {"tasks/rows.csv": "n,scans\n1,s/1.png\n2,s\\2.png\n3,s/1.png; s/2.png\n4,\n"})
    assert {entry.task.title: paths(entry).get(1) for entry in library.entries.values()} == {
        "1": ["tasks/s/1.png"],
        "2": ["tasks/s/2.png"],
        "3": ["tasks/s/1.png", "tasks/s/2.png"],
        "4": None,
    }
    replaced = load(files | {"tasks/rows.csv": "n,scans\n1,s/1.png\n", "tasks/s/1.png": PNG + b"new"})
    assert replaced.entries.keys() < library.entries.keys()  # so a new scan is an edit, and not a new task


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("recipt.png", None, "Did you mean `receipt.png`?"),
        ("../../secret.txt", None, "outside tasks/"),
        ("/secret.txt", None, "outside tasks/"),
        ("secret.txt", None, "there is no file"),
        ("https://example.com/r.png", None, "is an address"),
        ("big.png", PNG + bytes(LARGEST_FILE), "the limit is 10 MB"),
        ("lfs.png", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
        ("letter.docx", b"PK\x03\x04\0\0", "neither a picture"),
        ("old.txt", "café".encode("cp1252"), "text in UTF-8"),
        ("page.pdf", b"<html>Not found</html>", "holds something else"),
        ("order.json", b"{}", "would itself be read as tasks"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(name, content, words):
    files = {"tasks/core/a.yaml": task(f'["{name}"]'), "tasks/core/receipt.png": PNG, "secret.txt": "x"}
    with pytest.raises(InputError) as raised:
        load(files | ({f"tasks/core/{name}": content} if content else {}))
    [problem] = [one for one in raised.value.problems if one.path == "tasks/core/a.yaml"]
    assert problem.line == 4 and name in problem.text and words in problem.text


def test_a_tasks_files_have_a_limit_together():
    with pytest.raises(InputError, match="over 20 MB"):
        load({"tasks/a.yaml": task("[r.png, r.png, r.png]"), "tasks/r.png": PNG + bytes(7 * 10**6)})


@pytest.mark.parametrize(
    ("content", "media_type"),
    [
        (PNG, "image/png"),
        (b"\xff\xd8\xff\xe0", "image/jpeg"),
        (b"GIF89a\xff", "image/gif"),
        (b"RIFF\n\0\0\0WEBP", "image/webp"),
        (b"%PDF-1.7\xff", "application/pdf"),
    ],
)
def test_the_content_decides_the_type(content, media_type):
    [file] = load({"tasks/a.yaml": task(), "tasks/r.png": content}).entries["a"].input_files[1]
    assert InputFile(file.path, file.content).media_type == media_type


def test_a_draft_gets_its_examples_files_and_may_name_none():
    library = load({"tasks/core/a.yaml": task(), "tasks/core/r.png": PNG})
    reader = ProposalReader(library.entries)
    proposal = {"id": "new", "input": {"message": "Tax?"}, "evaluation": {"must_contain": ["3"]}}
    draft = as_yaml(reader.task(proposal, "a", allows_rubric=False), "")
    assert paths(load_new_task("tasks/drafts/new.yaml", draft, library, Scoring())) == {1: ["tasks/core/r.png"]}
    with pytest.raises(Refused, match=r"input\.files"):
        reader.task(proposal | {"input": {"message": "Tax?", "files": ["other"]}}, "a", allows_rubric=False)
