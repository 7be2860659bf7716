from tests.harness import shop
from tests.harness.manual import follow, read


def test_a_bad_push_is_blocked_an_accepted_one_goes_and_drift_is_noticed(tmp_path, upstream):
    upstream.reply = shop.reply
    follow(read("guides/ci.md"), tmp_path)
    upstream.reply = lambda body: "That will be 4.95."  # the model has forgotten about returns
    follow("```console\n$ agenteval drift\nREGRESSED…\n$ echo $?\n1\n```", tmp_path / "shop")
