from tests.harness.manual import follow, read


def model(body):
    """It knows fraud only while the prompt names it."""
    prompt, message = (one["content"] for one in body["messages"])
    if "Someone" in message and "fraud" in prompt:
        return "fraud"
    return "delivery" if "parcel" in message else "billing"


def test_a_lost_class_blocks(tmp_path, upstream):
    upstream.reply = model
    assert follow(read("guides/classifier.md"), tmp_path) == [1]
