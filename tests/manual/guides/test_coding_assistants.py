from tests.harness.manual import follow, read


def test_a_careless_edit_is_caught_and_its_fix_passes(empty, upstream):
    upstream.reply = lambda body: "30 days." if "30" in body["messages"][0]["content"] else "Please see our policy."
    assert follow(read("guides/coding-assistants.md"), empty.path) == [1, 0]
