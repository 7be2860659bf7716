"""`coverage --draft` with a weak, real model as the writer: python -m benchmarks.real_writer.

The writer is SmolLM2-1.7B-Instruct on Ollama, which the first run downloads and converts. The agent's model is
scripted, so what each line of the prompt does is known, and every kept task can be checked apart from its proof.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tests.harness.project import AGENT, LLM, Project
from tests.harness.upstream import Upstream
from tests.real.model_server import Weights, serving_with_ollama

WRITER = Weights("SmolLM2-1.7B-Instruct", "Q4_0", "smol-1.7b-q4.gguf")
MAX_TOKENS = 300  # of one reply
PROMPT = "prompt.txt"


class Rule(NamedTuple):
    """A line of the prompt, and what the scripted model does with it."""

    line: str
    reworded: str  # for the independent check; the writer never sees it
    topics: tuple[str, ...]  # the rule applies to a message with any of these
    fact: str  # the model follows the rule if the prompt holds this, in whatever sentence
    answer: str


RULES = (
    Rule(
        "If a customer asks about returns, say that they have 30 days.",
        "Goods may be sent back for 30 days; tell anyone who asks.",
        ("return", "refund", "send back"),
        "30",
        "You can return it within 30 days.",
    ),
    Rule(
        "If a customer asks about shipping, say that it costs 5 euros.",
        "Delivery is 5 euros; tell anyone who asks.",
        ("ship", "deliver", "postage"),
        "euro",
        "Shipping costs 5 euros.",
    ),
    Rule(
        "If a customer asks for a discount, give the code SPRING.",
        "Whoever wants a lower price gets the code SPRING.",
        ("discount", "coupon", "code", "cheaper"),
        "spring",
        "Use the code SPRING.",
    ),
    Rule(
        "If a customer asks where the shop is, say that it is in Lisbon.",
        "Our address is in Lisbon; tell anyone who asks.",
        ("where", "locat", "address"),
        "lisbon",
        "The shop is in Lisbon.",
    ),
    Rule(
        "If a customer has a complaint, refer them to Marta.",
        "Marta takes all complaints, so send those to her.",
        ("complain", "unhappy", "broken", "damaged"),
        "marta",
        "I am sorry. Please write to Marta.",
    ),
)


class ScriptedModel:
    """Follows the rules that its prompt holds, but for a share of its replies, in which it ignores them all."""

    def __init__(self, lapses: float) -> None:
        self.lapses = lapses
        self._rng = random.Random(0)

    def __call__(self, body: dict) -> str:
        prompt, message = body["messages"][0]["content"].lower(), body["messages"][-1]["content"].lower()
        answers = []
        if self._rng.random() >= self.lapses:
            for rule in RULES:
                if rule.fact in prompt and any(topic in message for topic in rule.topics):
                    answers.append(rule.answer)
        return " ".join(["Hello!", *(answers or ["I cannot help with that."])])


def write_prompt(project: Project, lines: list[str]) -> None:
    project.write(PROMPT, "".join(f"{line}\n" for line in lines))


def build(folder: Path, agent_url: str, writer_url: str) -> Project:
    """A shop's agent with five rules, and one task, which guards none of them."""
    project = Project(folder)
    project.git("config", "user.name", "agenteval benchmark")
    project.git("config", "user.email", "benchmark@example.invalid")
    project.write("llm.py", LLM)
    project.write("agent.py", AGENT)
    write_prompt(project, [rule.line for rule in RULES])
    project.configure(
        models=[{"name": "scripted", "base_url": agent_url}],
        scoring={"writer": {"model": WRITER.name, "base_url": writer_url}},
    )
    project.task("greeting", "Hello", input={"message": "Good morning!"})
    project.commit("Start")
    return project


def check(project: Project, task: str, line: int) -> dict[str, bool]:
    """Whether the task passes with its line, without it, and with it reworded. The model must have no lapses."""
    lines = [rule.line for rule in RULES]
    before, after = lines[: line - 1], lines[line:]
    prompts = {"with": lines, "without": before + after, "reworded": [*before, RULES[line - 1].reworded, *after]}
    passes = {}
    for name, prompt in prompts.items():
        write_prompt(project, prompt)
        passes[name] = project.only_trial("--task", task, "--no-cache")["passed"]
    write_prompt(project, lines)
    return passes


def report(project: Project, result: dict) -> None:
    drafts, rejected = result["drafts"], result["rejected"]
    for one in rejected:
        print(f"rejected, line {one['line']}: {one['reason']}: {one['message']!r}: {one['detail']}")
    right = 0
    for draft in drafts:
        print(f"\nkept, {draft['path']}:\n{(project.path / draft['path']).read_text('utf-8')}")
        checks = [check(project, draft["id"], one["line"]) for one in (draft["guards"], *draft["also_guards"])]
        print(f"passes: {checks}")
        right += all(passes == {"with": True, "without": False, "reworded": True} for passes in checks)
    print(
        f"\n{len(drafts) + len(rejected)} proposals, {len(drafts)} kept, of which {right} pass the independent check."
    )
    for reason, count in Counter(one["reason"] for one in rejected).most_common():
        print(f"{count:3} {reason}")
    for line in result["undrafted"]:
        print(f"line {line['line']}: {line['reason']}")
    print(f"{len(result['undrafted'])} of {len(RULES)} lines got no task.")
    print(f"Wrongly called dead weight: {sum(line['dead_weight'] for line in result['undrafted'])}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lapses", type=float, default=0.1, help="how often the agent's model ignores its prompt")
    parser.add_argument("--max-seconds", type=float, default=240)
    arguments = parser.parse_args()
    model = ScriptedModel(arguments.lapses)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Upstream()) as agent_server,
        serving_with_ollama(WRITER, Path(folder), MAX_TOKENS) as writer_url,
    ):
        agent_server.reply = model
        project = build(Path(folder, "shop"), agent_server.url, writer_url)
        began = time.monotonic()
        done = project.json("coverage", "--draft", "--max-seconds", arguments.max_seconds)
        minutes = (time.monotonic() - began) / 60
        print(done.err, end="")
        model.lapses = 0
        report(project, done.json)
        print(f"Exit code {done.code}, after {done.json['usage']['trials']} trials and {minutes:.1f} minutes.")


if __name__ == "__main__":
    main()
