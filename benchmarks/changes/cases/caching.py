"""Changes that the cache or a setting could hide, and differences that replay could invent."""

from benchmarks.changes.agents import FACTS, PYTHON, SHELL, TASKS, tasks
from benchmarks.changes.case import CONFIG, Case, append, configure, replace
from benchmarks.changes.provider import Conditions

README = {"README.md": append("We sell hats.\n")}
REWORD = {"prompt.txt": replace("You answer", "Kindly answer")}
CALL = "ask(prompt, message)"
READ = 'open("prompt.txt").read()'

# Live, three quick calls end before one slow one. An instant replay would reverse that.
TWO_BRANCHES = {
    TASKS: tasks(["refunds"]).replace("30 days", "verify, refund"),
    "agent.py": """\
from concurrent.futures import ThreadPoolExecutor
from llm import ask


def answer(message):
    done = []

    def branch(prompts, action):
        for prompt in prompts:
            ask(prompt, message)
        done.append(action)

    with ThreadPoolExecutor() as pool:
        pool.submit(branch, ["Think hard"], "refund")
        pool.submit(branch, ["Who?", "Which order?", "When?"], "verify")
    return ", ".join(done)
""",
}
IN_ORDER_OF_ARRIVAL = {
    "agent.py": """\
from concurrent.futures import ThreadPoolExecutor, as_completed
from llm import ask


def answer(message):
    prompt = open("prompt.txt").read()
    with ThreadPoolExecutor() as pool:
        drafts = [pool.submit(lambda who: who + ask(prompt + who, message), who) for who in ("Sales", "Legal", "Care")]
        return ask(prompt + " ".join(draft.result() for draft in as_completed(drafts)), message)
"""
}

HARMLESS = [
    Case("parallel branches end in order", PYTHON, README, base=TWO_BRANCHES, cache="warm"),
    Case("the prompt holds results as they arrive", PYTHON, README, base=IN_ORDER_OF_ARRIVAL),
    Case(
        "the prompt holds the checkout's path", PYTHON, README, base={"agent.py": replace(READ, READ + " + __file__")}
    ),
    Case(
        "the prompt holds the time",
        SHELL,
        README,
        base={"agent.sh": replace("cat prompt.txt", "date | cat prompt.txt -")},
        provider=Conditions(skill=0.9),
    ),
    Case("a noisy diff is repeated", SHELL, REWORD, provider=Conditions(skill=0.7), cache="repeat"),
    Case(
        "the model got worse since base ran",
        SHELL,
        REWORD,
        provider=Conditions(topics={"hours": 0}),
        cache="warm",
        earlier=Conditions(),
    ),
    Case("the cache is deleted during the diff", PYTHON, REWORD, cache="deleted"),
    Case("a user agent is named", PYTHON, {"llm.py": replace("HEADERS = {", 'HEADERS = {"User-Agent": "shop/2", ')}),
]

HARMFUL = [
    Case(
        "a header routes to a weak model",
        PYTHON,
        {"llm.py": replace("strong", "weak")},
        base={"llm.py": replace("HEADERS = {", 'HEADERS = {"x-portkey-config": "strong", ')},
    ),
    Case(
        "an override hides the last task's temperature",
        PYTHON,
        {"agent.py": replace("0.5 if", "1.8 if")},
        base={
            TASKS: tasks(["hours"] * 320 + ["warranty"]),
            CONFIG: configure(models=[{"name": "main", "temperature": 0}]),
            "agent.py": replace(CALL, 'ask(prompt, message, temperature=0.5 if "warranty" in message else 0)'),
        },
    ),
    Case(
        "an override hides a date in the prompt",
        PYTHON,
        {"prompt.txt": replace("2027-01-31", "2026-01-31")},
        base={
            "prompt.txt": replace("30 days", "until 2027-01-31"),
            TASKS: replace("30 days", "until 2027-01-31"),
            CONFIG: configure(
                models=[{"name": "main", "system_prompt": PYTHON["prompt.txt"].replace("30 days", "until 2027-01-31")}]
            ),
        },
    ),
    Case(
        "a mask hides a number in the prompt",
        SHELL,
        {"prompt.txt": replace("30 days", "14 days")},
        base={CONFIG: configure(cache={"ignore": [r"\d+"]})},
    ),
    Case(
        "base was cached on a bad day",
        SHELL,
        {"prompt.txt": append("".join(f"Never discuss {topic}.\n" for topic in list(FACTS)[:3]))},
        cache="warm",
        earlier=Conditions(topics=dict.fromkeys(list(FACTS)[:3], 0)),
    ),
    Case(
        "the timeout is shorter than a live call",
        PYTHON,
        {"llm.py": replace("TIMEOUT = 60", "TIMEOUT = 0.2")},
        base={TASKS: tasks(["refunds", "hours"])},
        provider=Conditions(latency=0.4),
        cache="warm",
    ),
    Case(
        "the key is sent wrongly",
        PYTHON,
        {"llm.py": replace('os.environ["OPENAI_API_KEY"]', '"OPENAI_API_KEY"')},
        cache="warm",
    ),
    Case("a blocked diff is repeated", SHELL, {"prompt.txt": replace("nine", "ten")}, cache="repeat"),
]
