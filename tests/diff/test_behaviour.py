"""What a diff says of the agent's behaviour, what that costs, what it does to the verdict, and `blame --behaviour`."""

import shlex
import subprocess

import pytest

from agenteval.core.behaviour.reading import features_of
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import ToolCallStep
from tests.harness.upstream import calls

QUESTIONS = [f"Where is parcel {number}?" for number in range(3)] + [f"Is size {number} sold?" for number in range(7)]
INPUTS = ("--inputs", "questions.txt")
PROMPT = "Be good.\nBe kind.\nLook it up.\nSign off.\n"
ESCALATING = "Be good.\nBe very kind.\nEscalate parcels.\nSign off now.\n"
AGENT = """\
from llm import chat

def answer(message):
    messages = [{"role": "system", "content": open("prompt.txt").read()}, {"role": "user", "content": message}]
    if (reply := chat(messages)).get("tool_calls"):
        reply = chat([*messages, reply, {"role": "tool", "tool_call_id": "call_0", "content": "done"}])
    return reply["content"]
"""


def model(body):
    prompt, message, *later = (one["content"] for one in body["messages"])
    if "parcel" in message and not later:
        return calls(("escalate" if "Escalate" in prompt else "lookup", {"vip": "VIP" in prompt}))
    answer = "bad" if "Fail" in prompt else "good"
    if "Greet" in prompt:
        answer = f"Dear Ada Lovelace, {answer}"
    return f"```\n{answer}\n```" if "Fence" in prompt else answer


@pytest.fixture
def shop(project, upstream):
    upstream.reply = model
    project.write("agent.py", AGENT)
    project.write("prompt.txt", PROMPT)
    project.write("questions.txt", "\n".join(QUESTIONS))
    project.commit()
    return project


@pytest.fixture
def checked(shop):
    """Ten tasks with a check, none of them about a parcel."""
    for number in range(10):
        shop.task(f"t{number}", "good")
    shop.commit()
    return shop


def features(done):
    return [change["feature"] for change in done.json["behaviour"]]


def new_trials(project):
    """The traces of the trials that were run to confirm a change."""
    return [str(path) for path in project.path.glob(".agenteval/runs/**/*behaviour-*.jsonl")]


def calls_made(done):
    return done.json["usage"]["model_calls"]


def test_a_change_in_a_few_inputs_is_confirmed_and_holds_up_the_verdict_until_it_is_accepted(shop):
    shop.branch()
    shop.write("prompt.txt", ESCALATING)
    done = shop.json("diff", *INPUTS)
    [change] = done.json["behaviour"]
    assert (done.code, change["summary"]) == (4, "escalate is called in place of lookup")
    assert sorted(done.tasks[name]["input"] for name in change["tasks"]) == QUESTIONS[:3]
    example = change["example"]
    assert (example["base"], example["head"]) == ("[calls lookup] good", "[calls escalate] good")
    assert example["input"] in QUESTIONS[:3] and (shop.path / example["base_trace"]).exists()
    assert "behaviour-changed" in done.codes and "Agenteval-Accept: behaviour" in done.reasons
    retried = " ".join(new_trials(shop))
    assert {name for name in done.tasks if name in retried} == set(change["tasks"])

    shop.commit("Escalate\n\nAgenteval-Accept: behaviour")
    again = shop.json("diff", *INPUTS)
    assert (again.code, again.codes, features(again)) == (0, ["behaviour-accepted"], ["tool:escalate"])
    assert calls_made(again) == 0


def test_one_steady_answer_that_changed_is_listed_and_blamed(shop, upstream):
    def days(body):
        prompt, message = (one["content"] for one in body["messages"])
        return "50 days" if "Escalate" in prompt and "parcel 1" in message else "5 days"

    upstream.reply = days
    shop.write("prompt.txt", ESCALATING)
    done = shop.json("diff", *INPUTS)
    [change] = done.json["behaviour"]
    assert (done.code, change["example"]["base"], change["example"]["head"]) == (4, "5 days", "50 days")
    assert "prompt.txt:3 is why answers changed" in shop.cli("blame", "--behaviour", "answer", *INPUTS).out


@pytest.mark.parametrize(("amounts", "feature"), [([5, 500], "call_count"), ([500], "call_arguments")])
def test_a_steady_change_in_one_inputs_tool_calls_is_listed(shop, upstream, amounts, feature):
    def credits(body):
        prompt, message, *later = (one["content"] for one in body["messages"])
        given = amounts if "Escalate" in prompt and "parcel 1" in message else [5]
        return "done" if later else calls(*(("credit", {"amount": amount}) for amount in given))

    upstream.reply = credits
    shop.write("questions.txt", "\n".join(QUESTIONS[:2]))
    shop.commit()
    shop.write("prompt.txt", ESCALATING)
    done = shop.json("diff", *INPUTS)
    assert (done.code, features(done)) == (4, [feature])
    example = done.json["behaviour"][0]["example"]
    assert example["base"] == '[calls credit({"amount": 5})] done' and '{"amount": 500}' in example["head"]


def test_each_sides_own_folder_in_an_argument_is_no_change():
    paths = ["checkouts/one/tree/a.txt", "checkouts/two/tree/a.txt", "checkouts/two/tree/b.txt"]
    steps = [
        ToolCallStep(tool="read", args={"path": path}, success=True, status="success", step_index=0) for path in paths
    ]
    base, head, other = (features_of(Trace([step])).calls for step in steps)
    assert base == head != other


def test_a_difference_that_new_trials_do_not_repeat_is_not_listed(shop, upstream):
    seen = set()

    def only_at_first(body):
        prompt, message = (one["content"] for one in body["messages"])
        is_first = (prompt, message) not in seen
        seen.add((prompt, message))
        return "```\ngood\n```" if is_first and "Fence" in prompt and "parcel" in message else "good"

    upstream.reply = only_at_first
    shop.write("prompt.txt", "Fence")
    done = shop.json("diff", *INPUTS)
    assert (done.code, features(done)) == (0, []) and new_trials(shop)
    assert "no change in behaviour" in shop.cli("report").out


def test_new_trials_that_copy_a_kept_answer_confirm_nothing(shop, tmp_path):
    keeping = f"""
import hashlib, pathlib
ask = answer

def answer(message):
    kept = pathlib.Path({str(tmp_path)!r}, hashlib.sha256((open("prompt.txt").read() + message).encode()).hexdigest())
    if not kept.exists():
        kept.write_text(ask(message))
    return kept.read_text()
"""
    shop.write("agent.py", AGENT + keeping)
    shop.write("questions.txt", "\n".join(QUESTIONS[3:7]))
    shop.commit()
    shop.write("prompt.txt", "Fence")
    done = shop.json("diff", *INPUTS)
    assert (done.code, features(done), "behaviour-unknown" in done.codes) == (4, [], True)


def test_an_outage_in_the_new_trials_is_not_taken_for_no_change(shop):
    shop.task("kind", "good")
    shop.commit()
    shop.write("prompt.txt", ESCALATING)
    whole = shop.json("diff", *INPUTS)
    for_the_gate = calls_made(whole) - 2 * len(new_trials(shop))
    done = shop.json("diff", *INPUTS, "--no-cache", "--max-calls", for_the_gate + 2)
    assert (done.code, done.statuses["kind"], features(done)) == (4, "unchanged", [])
    assert done.codes == ["trials-not-scored"] and "error" not in done.statuses.values()


def test_where_tasks_have_checks_the_list_costs_nothing_and_changes_no_verdict(checked):
    checked.write("prompt.txt", "Fence")
    done = checked.json("diff")
    assert (done.code, done.codes, features(done)[0], new_trials(checked)) == (0, [], "code_fence", [])


def test_a_change_in_tasks_with_checks_is_not_held_against_those_without(checked, upstream):
    upstream.reply = lambda body: model(body) if body["messages"][1]["content"].startswith("t") else "good"
    checked.write("prompt.txt", "Fence")
    done = checked.json("diff", *INPUTS)
    assert (done.code, features(done)[0]) == (0, "code_fence")


def test_a_baseline_is_compared_by_the_cached_trials_of_its_code(checked, upstream):
    checked.cli("baseline", "save")
    checked.branch()
    checked.write("prompt.txt", "Fence")
    upstream.requests.clear()
    done = checked.json("diff", "--baseline", "default", "--quick")
    change = done.json["behaviour"][0]
    assert (done.code, change["feature"], change["example"]["base"]) == (0, "code_fence", "good")
    assert {body["messages"][0]["content"] for body in upstream.requests} == {"Fence"}
    assert "good" in (checked.path / change["example"]["base_trace"]).read_text()

    checked.cli("cache", "clear")
    done = checked.json("diff", "--baseline", "default")
    assert (done.code, done.codes, features(done)) == (0, ["behaviour-not-compared"], [])


def test_trials_of_base_that_were_run_because_head_failed_are_not_used(checked, upstream):
    checked.task("safe", "safe")
    checked.commit()
    upstream.reply = lambda body: "safe" if body["messages"][1]["content"] == "safe" else model(body)
    checked.cli("run", "--trials", 4)
    checked.cli("cache", "clear")
    checked.write("prompt.txt", "Fail. Fence.")
    done = checked.json("diff", "--quick", "--confirm-all")
    assert done.code == 1 and all(done.tasks[f"t{number}"]["base"]["runs"] for number in range(10))
    assert (features(done), "behaviour-not-compared" in done.codes) == ([], True)

    checked.write("agent.py", f"{AGENT}# Another version, which replays the same replies.\n")
    assert features(checked.json("diff", "--quick", "--confirm-all")) == []


def test_inputs_cannot_pass_against_a_baseline_whose_code_is_gone(checked):
    checked.write("prompt.txt", "Never committed.")
    checked.cli("baseline", "save")
    checked.write("prompt.txt", PROMPT)
    checked.branch()
    done = checked.json("diff", "--baseline", "default", *INPUTS)
    assert done.code == 4 and "behaviour-unknown" in done.codes


def test_summaries_and_examples_are_redacted(shop):
    shop.configure(redact=[{"pattern": "Ada Lovelace"}, {"field": "vip"}])
    shop.commit()
    shop.write("prompt.txt", "Greet. VIP.")
    done = shop.json("diff", *INPUTS)
    said = str(done.json["behaviour"]) + done.reasons
    assert "Dear [redacted]" in said
    assert not any(private in said for private in ("Ada", "Lovelace", "vip=true"))


def test_the_hook_and_the_comment_say_what_changed(shop, tmp_path):
    for number, question in enumerate(QUESTIONS[:4]):
        shop.task(f"q{number}", input={"message": question})
    shop.configure(hook={"on_incomplete": "block"})
    shop.branch()
    shop.git("init", "-q", "--bare", "-b", "main", str(tmp_path / "remote.git"))
    shop.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    shop.git("push", "-q", "origin", "main")
    shop.write("prompt.txt", ESCALATING)
    shop.commit()
    hook = shop.spawn("hook", "run", stdin=subprocess.DEVNULL)
    ending = hook.communicate()[1].partition("Push blocked: feature behaves differently")[2]
    assert hook.returncode == 4
    assert "escalate is called in place of lookup" in ending and "Agenteval-Accept: behaviour" in ending
    comment = shop.cli("comment", "--dry-run")
    assert comment.code == 4 and "escalate is called in place of lookup" in comment.out


def test_blame_names_the_line_behind_a_change_with_no_check_anywhere(shop):
    shop.branch()
    shop.write("prompt.txt", ESCALATING)
    shop.commit()
    command = shop.json("diff", "main..HEAD", *INPUTS).reasons.partition("behind it: agenteval ")[2]
    assert command == "blame --behaviour tool:escalate main..HEAD --inputs questions.txt"
    done = shop.cli(*shlex.split(command))
    assert done.code == 0 and "prompt.txt:3 is why escalate is called in place of lookup" in done.out
    again = shop.json("blame", "--behaviour", "tool:escalate", "main", "HEAD", *INPUTS)
    found = again.json
    assert (calls_made(again), found["base_with"]["passed"], len(found["tried_on"])) == (0, 0, 3)
    assert found["head_without"]["passed"] == found["head_without"]["trials"] > 0

    unlisted = shop.json("blame", "--behaviour", "length", *INPUTS)
    assert unlisted.code == 4 and "It lists `tool:escalate`" in unlisted.json["reason"]


def test_the_diff_and_blame_lead_to_the_command_that_explains_a_change(shop):
    shop.write("prompt.txt", PROMPT + "Fence it.\n")
    assert "agenteval blame --behaviour code_fence HEAD --inputs questions.txt" in shop.cli("diff", "HEAD", *INPUTS).out
    assert "give --behaviour one of `code_fence`" in shop.cli("blame", "main", *INPUTS).out
    assert "agenteval blame --behaviour" in shop.cli("blame", "code_fence", "main", *INPUTS).err
    assert "prompt.txt:5" in shop.cli("blame", "--behavior", "code_fence", "main", *INPUTS).out


def test_a_trailer_may_say_behavior_unless_that_is_a_task(shop):
    shop.branch()
    shop.write("prompt.txt", PROMPT + "Fence it.\n")
    shop.commit("Fence\n\nAgenteval-Accept: behavior")
    done = shop.json("diff", *INPUTS)
    assert (done.code, done.codes) == (0, ["behaviour-accepted"])
    shop.task("behavior", "good")
    assert "behaviour-changed" in shop.json("diff", *INPUTS, "--tasks-from", "head").codes
