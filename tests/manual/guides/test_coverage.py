from tests.harness import shop
from tests.harness.manual import follow, read


def test_the_unguarded_line_gets_a_draft(tmp_path, upstream):
    upstream.reply = shop.reply
    assert follow(read("guides/coverage.md"), tmp_path) == [0]
    [draft] = (tmp_path / "shop/tasks/drafts").iterdir()
    assert "Guards prompt.md:3" in draft.read_text()
