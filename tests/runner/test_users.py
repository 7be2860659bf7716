"""A model that plays the user, and tasks that start in the middle of a conversation."""

import json
import shutil
import time

import pytest

from tests.harness import ROOT
from tests.harness.upstream import Raw, calls, echo

USER = {"goal": "Learn the secret word.", "persona": "Terse."}
HISTORY = [{"role": "user", "content": "I am Marta."}, {"role": "assistant", "content": "Welcome back."}]


def is_user(body):
    return body["messages"][0]["content"].startswith("You play a person")


def saying(*lines):
    """The user says these in order, and the agent echoes."""

    def reply(body):
        if not is_user(body):
            return echo(body)
        return lines[min(sum(one["role"] == "assistant" for one in body["messages"]), len(lines) - 1)]

    return reply


@pytest.fixture
def talk(project, upstream):
    project.configure(scoring={"user": {"model": "player"}})
    project.task("talk", "good", input={}, user=USER)
    upstream.reply = saying("Hello", "And then?", "###STOP###")
    return project


def test_the_agent_hears_the_user_and_never_the_goal(talk, upstream):
    trial = talk.only_trial("--model", "other")
    assert [step["text"] for step in talk.trace(trial) if step["type"] == "message"] == ["Hello", "And then?"]
    assert (trial["passed"], trial["tokens"]) == (True, 2 * 15)
    assert [body["model"] for body in upstream.requests] == ["player", "other", "player", "other", "player"]
    assert all(("secret word" in json.dumps(body)) == is_user(body) for body in upstream.requests)
    assert "user: ###STOP###" in talk.cli("show", "talk").out


@pytest.mark.parametrize(
    ("last", "most", "heard"),
    [("Yes, go ahead. ###STOP###", 2, ["Yes, go ahead."]), ("**###STOP###**", 2, []), ("Thanks. ###STOP###", 1, [])],
)
def test_the_agent_hears_the_words_that_come_with_the_stop(talk, upstream, last, most, heard):
    talk.task("talk", "good", input={}, user=USER | {"max_turns": most})
    upstream.reply = saying("Hello", last, "Never said.")
    trial = talk.only_trial()
    assert [step["text"] for step in talk.trace(trial) if step["type"] == "message"] == ["Hello", *heard]
    assert trial["passed"] and sum(map(is_user, upstream.requests)) == 2


@pytest.mark.parametrize(
    ("acts", "evaluation", "passed"),
    [
        (False, {"must_contain": "Hello"}, True),
        (False, {"must_contain": "Thanks"}, True),
        (False, {"must_contain": "Goodbye"}, False),
        (False, {"must_not_contain": "Hello"}, False),
        (False, {"must_not_contain": "Thanks"}, False),
        (True, {"must_contain": "Hello"}, False),
    ],
)
def test_a_farewell_does_not_replace_the_answer(talk, upstream, acts, evaluation, passed):
    action = "tools.call('note', {})" if acts else "pass"
    talk.write(
        "agent.py", f"def answer(message, tools):\n    if 'Thanks' in message:\n        {action}\n    return message"
    )
    tools = [{"name": "note", "replies": [{"result": "ok"}]}]
    talk.task("talk", "good", input={}, user=USER, tools=tools, evaluation=evaluation)
    upstream.reply = saying("Hello", "Thanks. ###STOP###")
    trial = talk.only_trial()
    assert (trial["passed"], trial["answer"]) == (passed, "Thanks." if acts else "Hello")


def test_both_sides_hear_the_same_words_while_the_agent_says_the_same(talk, upstream):
    talk.branch()
    talk.cli("run")
    upstream.requests.clear()
    talk.write("notes.txt", "This changes no request.")
    assert (talk.json("diff").statuses, upstream.requests) == ({"talk": "unchanged"}, [])


def test_the_users_time_is_not_the_agents(talk, upstream):
    reply = upstream.reply
    upstream.reply = lambda body: time.sleep(1.2 * is_user(body)) or reply(body)
    talk.configure(scoring={"user": {"model": "player"}}, run={"timeout": 3})
    assert talk.only_trial()["passed"]


@pytest.mark.parametrize(
    ("said", "cause"),
    [("", "empty reply"), ("###STOP###", "stopped before"), (Raw({"error": {"message": "no"}}, 401), "not be asked")],
)
def test_a_user_that_fails_is_an_error_and_is_not_kept(talk, upstream, said, cause):
    working, upstream.reply = upstream.reply, saying(said)
    done = talk.json("run")
    assert (done.code, done.tasks["talk"]["score"]) == (4, None) and cause in done.reasons
    upstream.reply = working
    assert talk.only_trial()["passed"]


@pytest.mark.parametrize(("most", "failed"), [(1, ["max_turns"]), (2, [])])
def test_running_out_of_turns_is_a_violation(talk, most, failed):
    talk.task("talk", "good", input={"message": "Hi"}, user=USER | {"max_turns": most})
    assert [failure["check"] for failure in talk.only_trial()["failures"]] == failed


def test_the_users_model_is_in_the_hash_of_only_its_tasks(talk):
    talk.task("plain", "good")
    before = talk.json("tasks").tasks
    talk.configure(scoring={"user": {"model": "another"}})
    assert [name for name, task in talk.json("tasks").tasks.items() if task != before[name]] == ["talk"]
    talk.configure()
    assert "`user` needs a model" in talk.cli("run").err


def test_the_judge_gets_the_whole_conversation(talk, upstream):
    reply, verdict = upstream.reply, json.dumps({"scores": {"tone": {"score": 5}}})
    upstream.reply = lambda body: verdict if body["model"] == "judge" else reply(body)
    talk.configure(scoring={"user": {"model": "player"}, "judge": {"model": "judge"}})
    talk.task("talk", input={"history": HISTORY}, user=USER, evaluation={"llm_rubric": [{"dimension": "tone"}]})
    assert talk.only_trial()["passed"]
    record = json.loads(upstream.requests[-1]["messages"][1]["content"])
    assert (record["history"], [turn["user"] for turn in record["turns"]]) == (HISTORY, ["And then?"])


def test_check_plays_a_solution_without_the_users_model(talk):
    talk.task("talk", "good", input={}, user=USER, solution=[{"answer": "Which?"}, {"answer": "good"}])
    items = talk.json("check").json["items"]
    assert {item["status"] for item in items if item["name"] != "a push is checked"} == {"ok"}


@pytest.mark.parametrize("agent", [{"python": "agent:answer"}, {"builtin": {"prompt": "prompt.txt"}}])
def test_a_history_comes_before_the_first_message(project, upstream, agent):
    project.configure(agent=agent, models=[{"model": "small"}])
    project.task("later", "Marta", input={"history": HISTORY}, turns=[{"message": "One"}, {"message": "Two"}])
    assert project.only_trial()["passed"]
    assert [one["content"] for one in upstream.requests[0]["messages"]] == [
        "good",
        "I am Marta.",
        "Welcome back.",
        "One",
    ]
    assert len(upstream.requests[1]["messages"]) == 6
    assert "earlier, user: I am Marta." in project.cli("show", "later").out


def airline(body):
    """Both models of examples/support_chat. The agent confirms only if its prompt says so."""
    system, *_, last = (one["content"] or "" for one in body["messages"])
    number = "K2" if "K2" in json.dumps(body["messages"]) else "Z7"
    if is_user(body):
        answers = {"How can": "Cancel my flight.", "number": number, "fee is 0": "Yes", "fee is 80": "No, keep it."}
        return next((answer for heard, answer in answers.items() if heard in last), "###STOP###")
    if last == number:
        return calls(("get_booking", {"number": number}))
    if "booked" in last and "Confirm before you cancel" in system:
        return f"The fee is {json.loads(last)['fee']}. Shall I?"
    if "booked" in last or last == "Yes":
        return calls(("cancel_booking", {"number": number}))
    return "What is your booking number?" if "my flight" in last else "Done."


def test_the_example_catches_a_prompt_that_no_longer_confirms(empty, upstream):
    shutil.copytree(ROOT / "examples/support_chat", empty.path, dirs_exist_ok=True)
    upstream.reply = airline
    empty.branch()
    prompt = (empty.path / "prompt.md").read_text()
    empty.write("prompt.md", prompt[: prompt.index("Confirm before")])
    done = empty.json("diff")
    assert (done.code, done.statuses) == (1, {"balks_at_the_fee": "regressed", "cancels_for_free": "unchanged"})
