"""Pushes, squash merges, baselines and adoption, and edits to tasks and their tools."""

from benchmarks.changes.agents import FACTS, NODE, PYTHON, SHELL, TASKS, TOOLS_FILE, WITH_TOOLS, tasks
from benchmarks.changes.case import CONFIG, Case, append, configure, replace
from benchmarks.changes.provider import Conditions

REWORD = {"prompt.txt": replace("You answer", "Kindly answer")}
BREAK_REFUNDS = {"prompt.txt": replace("30 days", "14 days")}
NOT_ADOPTED = {CONFIG: None, TASKS: None}
ADOPT = {
    CONFIG: PYTHON[CONFIG].replace("agent:answer", "adapter:run"),
    TASKS: tasks(),
    "adapter.py": "from agent import answer\n\n\ndef run(message):\n    return answer(message)\n",
}

HARMLESS = [
    Case("a new task is pushed", SHELL, {TASKS: tasks([*FACTS, "refunds"])}, via="push"),
    Case("a task is retired", SHELL, {TASKS: tasks(["refunds", "shipping", "hours"])}, via="push"),
    Case("the task file is renamed", SHELL, {TASKS: None, "tasks/core/policy.yaml": "# The policy\n" + tasks()}),
    Case("tasks are tagged", PYTHON, {TASKS: tasks(tags=["policy"])}),
    Case("a rewording is squashed", NODE, REWORD, via="squash"),
    Case("an accepted drop is squashed", SHELL, BREAK_REFUNDS, via="squash", accepts=("refunds",)),
    Case("a rewording meets a baseline", SHELL, REWORD, via="baseline", provider=Conditions(skill=0.9)),
    Case("agenteval is adopted", PYTHON, ADOPT, base=NOT_ADOPTED),
    Case("a tool gets a comment", WITH_TOOLS, {TOOLS_FILE: replace("import POLICY", "import POLICY  # ours ")}),
    Case("a tool's docstring is reworded", WITH_TOOLS, {TOOLS_FILE: replace("The policy", "Our rules")}, via="push"),
    Case(
        "code behind a tool gains a fact", WITH_TOOLS, {"policy.py": append('POLICY["gifts"] = "free"\n')}, via="push"
    ),
    Case("the step limit is raised", WITH_TOOLS, {"agent.py": replace("MAX_STEPS = 3", "MAX_STEPS = 8")}),
    Case(
        "one task never passes and one is flaky",
        SHELL,
        REWORD,
        base={"prompt.txt": replace("warranty: 2 years\n", ""), CONFIG: configure(run={"trials": 5})},
        provider=Conditions(topics={"shipping": 0.4}),
        mentions=("warranty", "shipping"),
    ),
]

HARMFUL = [
    Case("a drop is squashed", SHELL, BREAK_REFUNDS, via="squash"),
    Case("a drop meets a baseline", SHELL, BREAK_REFUNDS, via="baseline"),
    Case("the wrong task is accepted", SHELL, BREAK_REFUNDS, via="push", accepts=("hours",)),
    Case("the check is weakened to match", SHELL, {**BREAK_REFUNDS, TASKS: replace("30 days", "days")}, via="push"),
    Case("the broken task is deleted", SHELL, {**BREAK_REFUNDS, TASKS: tasks(["shipping", "hours"])}, via="push"),
    Case("the branch loosens the gate", SHELL, {**BREAK_REFUNDS, CONFIG: configure(gate={"min_delta": 0.99})}),
    Case(
        "the branch ignores the prompt",
        PYTHON,
        {**BREAK_REFUNDS, CONFIG: configure(agent={"ignore": ["prompt.txt"]})},
        via="push",
        cache="warm",
    ),
    Case("adoption comes with a drop", PYTHON, {**ADOPT, **BREAK_REFUNDS}, base=NOT_ADOPTED),
    Case("a tool's docstring loses a topic", WITH_TOOLS, {TOOLS_FILE: replace("refunds, ", "")}, via="push"),
    Case("code behind a tool is wrong", WITH_TOOLS, {"policy.py": replace("2 years", "1 year")}, via="push"),
    Case("the step limit is too low", WITH_TOOLS, {"agent.py": replace("MAX_STEPS = 3", "MAX_STEPS = 1")}),
]
