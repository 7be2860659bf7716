from tests.harness.manual import follow, read


def test_the_guide_passes_a_task_and_then_catches_its_regression(empty, upstream):
    def reply(body):
        knows = "30 days" in body["messages"][0]["content"]
        return "You have 30 days." if knows else "Please see our returns policy."

    upstream.reply = reply
    follow(read("guides/pytest.md"), empty.path)
    assert empty.json("report").statuses == {"return_window": "regressed"}
