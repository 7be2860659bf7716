from tests.harness.manual import follow, read

ANSWERS = {
    "Name the capital of France.": "Paris.",
    "Name the capital of Japan.": "Tokyo.",
    "Name the currency of France.": "The euro.",
    "Name the currency of Japan.": "The yen.",
}


def test_an_imported_suite_blocks_an_edit_to_its_prompt(tmp_path, upstream):
    upstream.reply = lambda body: ANSWERS[body["messages"][-1]["content"].strip()]
    assert follow(read("guides/promptfoo.md"), tmp_path) == [1]
