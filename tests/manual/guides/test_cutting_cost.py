from tests.harness.manual import follow, read


def test_a_quick_diff_pays_for_one_trial_of_each_task_and_its_repeat_for_none(empty, upstream):
    assert follow(read("guides/cutting-cost.md"), empty.path) == [0, 0, 0]
    edited = ["Be brief." in body["messages"][0]["content"] for body in upstream.requests]
    assert edited == [False] * 8 + [True] * 2
