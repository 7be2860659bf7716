import json

from tests.harness.manual import follow, read


def model(body):
    """As the agent it apologises unless told not to. As the judge it minds refunds only if the rubric says so."""
    instructions, message = (one["content"] for one in body["messages"])
    if "rubric" not in instructions:
        return "Wait for it." if "Never apologise" in instructions else "Sorry. I will look into it."
    answer = json.loads(message)["turns"][0]["answer"]
    score, reason = (4, "It apologises.") if "Sorry" in answer else (1, "It does not apologise.")
    if "no money" in instructions and "refund" in answer:
        score, reason = 1, "It promises money."
    return json.dumps({"scores": {"tone": {"score": score, "reason": reason}}, "overall_comment": ""})


def test_a_rubric_blocks_and_is_measured_against_marks(tmp_path, upstream):
    upstream.reply = model
    assert follow(read("guides/judge.md"), tmp_path) == [1]
