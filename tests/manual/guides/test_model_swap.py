from tests.harness.manual import follow, read


def test_a_smaller_model_that_misses_the_exception_is_blocked(empty, upstream):
    upstream.reply = lambda body: (
        "Sale items are final."
        if "sale" in body["messages"][-1]["content"] and body["model"] == "gpt-5.4"
        else "You have 30 days."
    )
    assert follow(read("guides/model-swap.md"), empty.path) == [1]
