"""A program that imports litellm, which takes seconds. agenteval runs it, and the other contenders call `answer`."""

import json
import sys

import litellm

seen = []


def answer(message):
    mark = "again" if seen else "first"
    seen.append(message)
    reply = litellm.completion(model="openai/mock", messages=[{"role": "user", "content": message}])
    return f"{mark}: {reply.choices[0].message.content}"


if __name__ == "__main__":
    print(answer(json.load(sys.stdin)["message"]))
