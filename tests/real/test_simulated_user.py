"""gpt-4o's 200 conversations of tau-bench airline, with its recorded replies for both models."""

import json
import re

from tests.harness import shared
from tests.trace.test_recorded_conversations import LOG, calls_of

CHATTY = """\
import json
from llm import chat

messages = []

def answer(message, context, tools):
    messages.append({"role": "user", "content": message})
    while (reply := chat(messages, user=context["run"])).get("tool_calls"):
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = tools.call(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    messages.append(reply)
    return reply["content"]
"""


def test_all_200_conversations_go_through_the_simulated_user_into_the_trace(project, upstream):
    runs = {(run["task_id"], run["trial"]): run for run in json.loads(shared(LOG).read_bytes())}
    named = {f"{task}/{trial}": run["traj"][1:] for (task, trial), run in runs.items()}

    def reply(body):
        if body["model"] == "player":
            recorded = named[re.search(r"Your goal: (\S+)", body["messages"][0]["content"])[1]]
            said = [one["content"] for one in recorded if one["role"] == "user"]
            return [*said, "###STOP###"][sum(one["role"] == "assistant" for one in body["messages"])]
        return [*named[body["user"]], "Goodbye."][len(body["messages"])]

    def task(name, run):
        results = {}
        for tool, _, result in calls_of(run):
            results.setdefault(tool, []).append({"result": result})
        return {
            "id": name,
            "input": {"context": {"run": name}},
            "user": {"goal": name, "max_turns": 40},
            "tools": [{"name": tool, "replies": replies} for tool, replies in results.items()],
            "evaluation": {"must_match": "."},
        }

    upstream.reply = reply
    project.write("agent.py", CHATTY)
    project.configure(scoring={"user": {"model": "player"}}, run={"concurrency": 2, "timeout": 600})
    project.write("tasks/airline.json", json.dumps(list(map(task, named, runs.values()))))
    tasks = project.json("run").tasks

    assert len(tasks) == 200
    for (name, recorded), run in zip(named.items(), runs.values(), strict=True):
        made, expected = iter(calls_of(run)), []
        for one in recorded:
            if one["role"] == "tool":
                expected.append(next(made))
            elif not one.get("tool_calls"):
                expected.append(one["content"].strip() if one["role"] == "user" else one["content"])
        *steps, end = project.trace(tasks[name]["runs"][0])
        traced = [s.get("text") or (s["tool"], s["args"], s["result"]) for s in steps if s["type"] != "model_call"]
        ending = [] if "###STOP###" in expected[-1] else ["Goodbye.", "###STOP###"]
        if not ending and (last_words := expected[-1].replace("###STOP###", "").strip()):
            expected[-1:] = [last_words, "Goodbye.", "###STOP###"]
        assert [*traced, end["user_stopped"]] == expected + ending, name
