from tests.harness import shop
from tests.harness.manual import follow, read


def test_the_guilty_line_is_found_and_only_it_is_reverted(tmp_path, upstream):
    upstream.reply = shop.reply
    assert follow(read("guides/find-the-cause.md"), tmp_path) == [1, 0]
    assert (tmp_path / "shop/prompt.md").read_text().endswith("Be friendly.\nKeep it short.\n")
