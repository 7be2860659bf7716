"""DSPy programs on the real package, against a scripted model on loopback."""

import base64
import json
import re
import shutil
from itertools import count

import pytest

from agenteval.core.jsondata import leaves
from tests.harness import ROOT
from tests.harness.upstream import Raw
from tests.providers.replies import chat, message, response
from tests.real.installs import virtualenv_with

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
PDF = b"%PDF-1.4\n%%EOF\n"


def texts(part):
    return "\n".join(text for _, text in leaves(part) if isinstance(text, str))


def next_call(last):
    """Calls the tool that the question names, or else the one that fits it, and then submits its result."""
    if result := re.findall(r"shipped|lost|heavy|\d+ days", last.rpartition("<question>")[2]):
        return "submit", {"answer": result[-1]}
    question = last.rpartition("<question>")[2].strip().splitlines()[0]
    if named := re.match(r"Use (\w+) (\{.*\})", question):
        return named[1], json.loads(named[2])
    return ("order_status", {"order_id": "A-17"}) if "A-17" in question else ("return_policy", {})


@pytest.fixture
def program(empty, upstream, monkeypatch):
    numbers = count()

    def reply(body):
        """Fills each field that DSPy asks for with its name and a new number."""
        said = body.get("input") or body["messages"]
        write = response if "input" in body else message if "/messages" in upstream.paths[-1] else chat
        if "Be rejected" in texts(said[-1]):
            return Raw({"error": {"message": "no such parameter"}}, 400)
        if "tools" in body:
            return write(body, next_call(texts(said)))
        names = re.findall(r"<(\w+)>\n\{", texts(said[-1]).rpartition("Output format")[2])
        values = {name: f"{name}-{next(numbers)}" for name in names}
        if "tool_calls" in values:  # for a model that is not known to call tools itself
            tool, args = next_call(texts(said))
            values["tool_calls"] = json.dumps({"tool_calls": [{"name": tool, "args": args}]})
        return write(body, "\n\n".join(f"<{name}>\n{value}\n</{name}>" for name, value in values.items()))

    shutil.copytree(ROOT / "examples/frameworks/dspy", empty.path, dirs_exist_ok=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(virtualenv_with("dspy", ["dspy>=3.4"])))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    upstream.reply = reply
    empty.configure(agent={"python": "agent:agent"}, gate={"method": "delta"}, run={"retries": 0})
    empty.commit()
    return empty


def edit(project, old, new):
    source = (project.path / "agent.py").read_text()
    assert old in source
    project.write("agent.py", source.replace(old, new))


def use(project, source, **config):
    shutil.rmtree(project.path / "tasks", ignore_errors=True)
    project.write("program.py", f"import dspy\n{source}")
    project.configure(**{"agent": {"python": "program:program"}, "run": {"retries": 0}, **config})


def trials(project, *args):
    return {name: task["runs"][0] for name, task in project.json("run", "--concurrency", 1, *args).tasks.items()}


def calls_in(project, trial):
    steps = [step for step in project.trace(trial) if step["type"] == "tool_call" and step["tool"] != "submit"]
    return [(step["tool"], step["args"], step["result"]) for step in steps]


def test_a_regression_blocks_an_untouched_task_replays_and_a_signature_is_reached(program):
    edit(program, "RETURN_DAYS = 30", "RETURN_DAYS = 14")
    done = program.json("diff", "--concurrency", 1)
    assert (done.code, done.statuses) == (1, {"order_status": "unchanged", "return_window": "regressed"}), done.reasons
    [trial] = done.tasks["order_status"]["head"]["runs"]
    assert (trial["answer"], calls_in(program, trial)) == (
        "shipped",
        [("order_status", {"order_id": "A-17"}, "shipped")],
    )
    assert [step["cached"] for step in program.trace(trial) if step["type"] == "model_call"] == [True, True]
    edit(program, "RETURN_DAYS = 14", "RETURN_DAYS = 30")
    edit(program, "and never guess.", "and do not ever guess.")
    edit(
        program, "answer: str = dspy.OutputField()", 'answer: str = dspy.OutputField(desc="What we tell the customer.")'
    )
    done = program.json("diff", "--task", "order_status")
    assert (done.code, done.codes) == (0, []), done.reasons
    edit(program, "agent = ", 'class Refund(Support):\n    """Refund every order at once."""\n\n\nagent = ')
    done = program.json("diff", "--task", "order_status")
    assert done.codes == ["change-unreached"] and "agent.py:27 was never sent" in done.json["findings"][0]["message"]


@pytest.mark.parametrize("model", ["gpt-5.4-mini", "small"])
def test_react_gets_history_turns_and_a_tasks_tools(program, upstream, model):
    edit(program, "gpt-5.4-mini", model)
    weigh = {"name": "weigh", "parameters": {"type": "object", "properties": {"kg": {"type": "integer"}}}}
    tools = [{"name": "order_status", "replies": [{"result": "lost"}]}, weigh | {"replies": [{"result": "heavy"}]}]
    history = [{"role": "user", "content": "I am Marta."}, {"role": "assistant", "content": "Welcome back."}]
    turns = [{"message": "Where is A-17?"}, {"message": 'Use weigh {"kg": 2}'}]
    program.task("chat", "heavy", turns=turns, tools=tools, input={"history": history})
    done = program.json("run", "--task", "chat")
    [trial] = done.tasks["chat"]["runs"]
    assert calls_in(program, trial) == [("order_status", {"order_id": "A-17"}, "lost"), ("weigh", {"kg": 2}, "heavy")]
    assert trial["passed"] and done.codes == []
    assert re.search("I am Marta.*Welcome back.*A-17.*lost.*weigh", json.dumps(upstream.requests[-1]))
    assert "Look up where an order is." in str(upstream.requests[0])


MODULE = """
import threading
setting_up = threading.Thread(target=lambda: dspy.configure(track_usage=True))  # which then owns the settings
setting_up.start()
setting_up.join()

class Triage(dspy.Signature):
    question: str = dspy.InputField()
    shop: str = dspy.InputField()
    history: dspy.History = dspy.InputField()
    photo: dspy.Image | None = dspy.InputField()
    terms: dspy.File | None = dspy.InputField()
    team: str = dspy.OutputField()
    answer: str = dspy.OutputField()

class program(dspy.Module):
    def __init__(self):
        self.triage = dspy.ChainOfThought(Triage)

    def forward(self, text, shop, history, photo=None, terms=None):
        try:
            found = self.triage(question=text, shop=shop, history=history, photo=photo, terms=terms)
        except Exception:
            return "Sorry."
        return dspy.Prediction(**found, context=["Mugs break."], text=text)

if __name__ == "__main__":
    dspy.configure(lm=dspy.LM("openai/unused"))
"""


def test_a_class_gets_context_history_files_and_the_configs_model(program, upstream):
    use(program, MODULE, models=[{"model": "gpt-5.4-mini"}])
    shop = {"context": {"shop": "Mugs Ltd"}}
    files = {
        "dot.png": base64.b64decode(PIXEL),
        "two.png": base64.b64decode(PIXEL),
        "terms.pdf": PDF,
        "n.txt": "Fragile",
    }
    for name, content in files.items():
        program.write(f"tasks/core/{name}", content)
    program.task("chat", "answer", turns=[{"message": "First one"}, {"message": "Second one"}], input=shop)
    program.task("files", "answer", input={"message": "Look", "files": ["dot.png", "terms.pdf", "n.txt"], **shop})
    program.task("surplus", "answer", input={"message": "Both", "files": ["dot.png", "two.png"], **shop})
    program.task("unclear", "answer")
    program.task("hidden", "Sorry", input={"message": "Be rejected", **shop})
    ran = trials(program)
    first, second = (step for step in program.trace(ran["chat"]) if step["type"] == "answer")
    assert (list(json.loads(second["text"])), second["retrieved"]) == (["team", "answer"], ["Mugs break."])
    [later] = (json.dumps(body) for body in upstream.requests if "Second one" in str(body))
    assert re.search(f"First one.*{json.loads(first['text'])['answer']}.*Second one.*Mugs Ltd", later)
    assert ran["files"]["passed"], ran["files"]["error"]
    [with_files] = (str(body) for body in upstream.requests if "Fragile" in str(body))
    assert f"data:image/png;base64,{PIXEL}" in with_files and base64.b64encode(PDF).decode() in with_files
    assert "cannot be given two.png" in ran["surplus"]["error"]
    assert "takes `text`, `shop`. Give all but" in ran["unclear"]["error"]
    assert not ran["hidden"]["passed"] and "no such parameter" in ran["hidden"]["error"]
    assert {body["model"] for body in upstream.requests} == {"gpt-5.4-mini"}

    assert trials(program, "--task", "chat", "--model", "small")["chat"]["passed"]
    assert (upstream.requests[-1]["model"], upstream.paths[-1]) == ("small", "/v1/chat/completions")
    program.configure(agent={"python": "program:program"}, run={"retries": 0})
    assert "add `models: [{model: NAME}]`" in trials(program, "--task", "chat")["chat"]["error"]


CACHED = """
dspy.configure_cache(disk_cache_dir={folder!r})
dspy.configure(lm=dspy.LM("openai/small", api_base={url!r}, api_key="stand-in"))
program = dspy.Predict("question -> answer")

async def function(message):
    return (await program.acall(question=message)).answer
"""


@pytest.mark.parametrize("agent", [{"python": "program:program"}, {"python": "program:function", "reuse": True}])
def test_dspys_cache_makes_no_copies_and_its_client_is_traced_at_any_address(program, upstream, tmp_path, agent):
    use(program, CACHED.format(folder=str(tmp_path / "shared"), url=upstream.url), agent=agent)
    program.task("same", "answer")
    runs = program.json("run", "--trials", 3, "--concurrency", 1).tasks["same"]["runs"]
    assert len({trial["answer"] for trial in runs}) == len(upstream.requests) == 3
    assert all(re.fullmatch(r"answer-\d+", trial["answer"]) and trial["tokens"] == 15 for trial in runs)


INNER_REACT = """
from agent import order_status

class program(dspy.Module):
    async def aforward(self, question):
        return await dspy.ReAct("question -> answer", [order_status]).acall(question=question)
"""


def test_a_react_that_an_async_program_makes_gets_stand_ins(program):
    use(program, INNER_REACT)
    program.task("A-17", "lost", tools=[{"name": "order_status", "replies": [{"result": "lost"}]}])
    done = program.json("run")
    assert (done.tasks["A-17"]["runs"][0]["answer"], done.codes) == ("lost", [])


def test_a_wrapped_predictor_on_the_configs_claude_model(program, upstream, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", upstream.url)
    source = 'program = dspy.BestOfN(dspy.ChainOfThought("question -> answer"), 2, lambda *_: 1, 1)'
    use(program, source, models=[{"model": "claude-small"}])
    program.task("plain", "answer")
    program.task("earlier", "answer", input={"message": "Hi", "history": [{"role": "user", "content": "Hello"}]})
    ran = trials(program)
    assert re.fullmatch(r"answer-\d+", ran["plain"]["answer"]) and upstream.paths == ["/v1/messages"]
    assert "no input for one" in ran["earlier"]["error"]
