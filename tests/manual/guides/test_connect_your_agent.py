from tests.harness.manual import follow, read


def test_init_finds_the_agent_and_a_diff_catches_its_broken_prompt(empty):
    assert follow(read("guides/connect-your-agent.md"), empty.path) == [1]
