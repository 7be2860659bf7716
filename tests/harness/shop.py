"""A model for the small shop in the guides to CI, finding the cause and coverage."""

import json

_DELIVERY = {"id": "delivery", "input": {"message": "Is shipping free?"}, "evaluation": {"must_contain": ["4.95"]}}


def reply(body):
    """As the agent's model, it answers with the prompt's facts. As the writer, it knows one task."""
    prompt, message = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "response_format" in body:
        return _as_writer(json.loads(message))
    if "return" in message:
        days = [days for days in ("30 days", "14 days") if days in prompt and "Never state" not in prompt]
        return f"You have {days[0]}." if days else "Please see our website."
    return "That will be 4.95." if "4.95" in prompt else "Please see our website."


def _as_writer(record):
    if "examples" not in record:
        return json.dumps({"paraphrase": record["line"].replace("costs", "is priced at")})
    return json.dumps({"tasks": [_DELIVERY]})
