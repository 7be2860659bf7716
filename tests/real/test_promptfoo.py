"""promptfoo itself and agenteval, on the same suite and the same scripted answers.

Each test ends alike and sends the same messages, or the import names it in `skipped`.
PROMPTFOO_SEED gives other generated cases.
"""

import csv
import io
import json
import os
import platform
import random
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from agenteval.commands.importers.conversation import PendingImport
from agenteval.commands.importers.promptfoo.tasks import read_suite
from agenteval.runner.agents.builtin import _promptfoo_opening
from agenteval.suite.checks.promptfoo import KINDS
from tests.importers.drafts import drafts
from tests.real import promptfoo_cases as generated
from tests.real.installs import NPM_INSTALL, kept

VERSION, NODE = "promptfoo@0.126.0", "nodejs=22"
SEED = int(os.environ.get("PROMPTFOO_SEED", "1"))
CONFIG = "promptfooconfig.yaml"
QUIET = dict.fromkeys((f"PROMPTFOO_DISABLE_{name}" for name in ("TELEMETRY", "UPDATE", "SHARING")), "1")
# With telemetry off, promptfoo still reports that to its makers. This keeps its requests to the scripted model.
ONLY_THE_MODEL = """
const send = fetch;
globalThis.fetch = async (url, ...rest) => {
  if (!String(url.url ?? url).startsWith(process.env.OPENAI_BASE_URL)) throw new Error("Only the model is reached.");
  return send(url, ...rest);
};
"""
SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "number"}}}
FILES = {
    "prompt.json": json.dumps(
        [
            {"role": "system", "content": "{{ policy }}{{ unknown }}"},
            {"role": "user", "content": "Case {{n}}: {{ city }}"},
        ]
    ),
    "policy.txt": '  Say "yes" & <go>.\n',
    "schema.json": json.dumps(SCHEMA),
    "word.txt": "Paris\n",
    "checks/word.js": "module.exports = 'Paris';",
    "checks/city.js": "module.exports = (output) => output.includes(require('./word'));",
    "checks/named.mjs": "export const short = async (output, { config }) => output.length < config.most;",
    "checks/city.py": "def get_assert(output, context):\n    return context['vars']['city'] in output\n",
    "checks/shout.py": "def get_transform(output, context):\n    return output.upper()\n",
}


def one(kind, value=None, **keys):
    return {"type": kind, **({} if value is None else {"value": value}), **keys}


CITY, LAND = one("contains", "Paris"), one("contains", "France")
# Each is run as it is and with `not-`, on every one of its answers.
ASSERTIONS = [
    (one("equals", "Paris"), "Paris", "Paris\n", "paris"),
    (one("equals", 2), "2", "12"),
    (one("equals", {"a": 1, "b": [True]}), '{"b": [true], "a": 1.0}', '{"a": 1, "b": [1]}', "no"),
    (one("contains", "{{ city }}"), "In Paris.", "in paris"),
    (one("contains", 42), "It is 420", "4 2"),
    (one("contains", "file://word.txt"), "Paris!", "Rome"),
    (one("icontains", "ÉCOLE ß"), "école ß", "école ss"),
    (one("contains-any", ["Paris", 7]), "At 7", "paris"),
    (one("contains-all", 'Paris, "a, b"'), "Paris a, b", "Paris a b"),
    (one("icontains-any", "Paris,Rome"), "ROME", "Oslo"),
    (one("icontains-all", ["{{city}}", "Rome"]), "paris, rome", "rome"),
    (one("starts-with", "Yes"), "Yes, sure", " Yes", "yes"),
    (one("regex", r"^\d+$"), "12", "12\n", "١٢"),
    (one("regex", "(?i)paris"), "Paris"),
    (one("is-json"), "5", '```json\n{"n": 1}\n```', "NaN"),
    (one("is-json", SCHEMA), '{"n": 1}', '{"n": "1"}', "no"),
    (one("is-json", "file://schema.json"), '{"n": 1}', "{}"),
    (one("contains-json"), 'So: ```{"n": 1}```', "[1, 2]", "So {n: 1}", 'Cut {"a": {"n": 1', "no } {]"),
    (one("contains-json", "required: [n]"), '{"a": 1} {"n": 1}', '{"a": {"n": 1}}', "none"),
    (one("javascript", "output.length > 3"), "Paris", "no"),
    (one("javascript", "const n = Number(output); n / 10", threshold=0.5), "5", "4"),
    (one("javascript", "Number(output)"), "0.1", "0"),
    (one("javascript", "JSON.parse(output).ok"), '{"ok": true}', '{"ok": "yes"}', "no"),
    (
        one("javascript", "const pass = output === context.vars.city;\nreturn {pass, score: 0, reason: 'City'};"),
        "Paris",
        "x",
    ),
    (one("javascript", "({pass: true})"), "x"),
    (one("javascript", "const n = 1;\nn === 1"), "x"),
    (one("javascript", "file://checks/city.js"), "Paris", "Rome"),
    (one("javascript", "file://checks/named.mjs:short", config={"most": 5}), "Rome", "Paris"),
    (one("python", "json.loads(output)['ok']"), '{"ok": 0.5}', '{"ok": false}', '{"ok": "True"}', "no"),
    (one("python", "n = float(output)\nreturn {'pass': True, 'score': n, 'reason': 'n'}", threshold=0.5), "0.5", "0.4"),
    (one("python", "file://checks/city.py"), "Paris", "Rome"),
]
BOTH = ("Paris, France", "Paris", "France")
TESTS = [
    ({"assert": [CITY, LAND]}, *BOTH),
    ({"assert": [CITY, LAND | {"weight": 0}]}, *BOTH),
    ({"assert": [CITY | {"weight": 3}, LAND], "threshold": 0.75}, *BOTH),
    ({"assert": [one("assert-set", **{"assert": [CITY, LAND]})]}, *BOTH),
    ({"assert": [one("assert-set", threshold=0.5, **{"assert": [CITY, LAND]})]}, "Paris", "Rome"),
    ({"assert": [one("javascript", "Number(output)"), CITY], "threshold": 0.4}, "0.9", "0.7"),
    (
        {"assert": [one("equals", "Paris", transform="output.city")], "options": {"transform": "JSON.parse(output)"}},
        '{"city": "Paris"}',
        '{"city": "Rome"}',
        "no",
    ),
    ({"assert": [one("equals", "PARIS")], "options": {"transform": "file://checks/shout.py"}}, "Paris", "Rome"),
    ({"assert": [one("latency", threshold=600_000), CITY]}, "Paris", "Rome"),
]
CELLS = [("2", "2", "12"), ("not-icontains: ROME", "Paris", "Rome"), ("contains-all: a,b", "b a", "a")]
CELLS += [("fn: output < 3", "2", "4"), ("is-json", "{}", "{"), ("note: hi", "note: hi", "hi")]


@pytest.fixture(scope="module")
def promptfoo():
    """The command that runs it, on the Node that it needs."""

    def install(folder):
        (folder / "package.json").write_text("{}")
        yield ["micromamba", "create", "-y", "-q", "-p", folder / "node", "-c", "conda-forge", NODE]
        yield [*NPM_INSTALL, "--omit=optional", VERSION]
        # The optional packages take over 1 GB. It needs only its database's build for this machine.
        machine = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
        build = f"@libsql/{sys.platform}-{machine}{'-gnu' if sys.platform == 'linux' else ''}"
        builds = json.loads((folder / "node_modules/libsql/package.json").read_text())["optionalDependencies"]
        yield [*NPM_INSTALL, "--omit=optional", f"{build}@{builds[build]}"]

    folder = kept("promptfoo", [VERSION, NODE], install)
    return [folder / "node/bin/node", folder / "node_modules/.bin/promptfoo"]


def all_cases(rng):
    """Each test or CSV cell with its answer, and how many of the first must come over."""
    assert {assertion["type"] for assertion, *_ in ASSERTIONS} | {"assert-set"} == set(KINDS)
    single = [
        ({"assert": [assertion | {"type": prefix + assertion["type"]}]}, *answers)
        for assertion, *answers in ASSERTIONS
        for prefix in ("", "not-")
    ]
    whole = [(test, answer) for test, *answers in (*single, *TESTS, *CELLS, *generated.CARRIED) for answer in answers]
    return [*whole, *(generated.generated_test(rng) for _ in range(160)), *generated.NAMED], len(whole)


def write_suite(project, cases):
    """Gives the config. A test's number is its place among the cases."""
    tests = [test | {"vars": {"n": number}} for number, (test, _) in enumerate(cases) if isinstance(test, dict)]
    rows = [(number, cell) for number, (cell, _) in enumerate(cases) if isinstance(cell, str)]
    csv.writer(table := io.StringIO()).writerows([("n", "__expected"), *rows])
    for name, content in (FILES | generated.FILES | {"rows.csv": table.getvalue()}).items():
        project.write(name, content.encode())
    variables = {"city": "Paris", "policy": "file://policy.txt"} | generated.VARIABLES
    config = {"prompts": ["file://prompt.json"], "providers": ["openai:chat:gpt-4o-mini"]}
    config |= {"defaultTest": {"vars": variables, "options": {"disableVarExpansion": True}}}
    config |= {"tests": [*tests, "file://rows.csv"]}
    project.write(CONFIG, config)
    return config


def our_messages(project, config, prompt):
    """What the built-in agent sends once a suite with this prompt is imported. None if the import names something."""
    suite = config | {"prompts": [prompt], "tests": [{"assert": [CITY]}]}
    path, harvest = project.path / "one.json", PendingImport()
    path.write_text(json.dumps(suite))
    read_suite(path, project.path, None, harvest)
    if harvest.skipped:
        return None
    files = {name: (project.path / name).read_bytes() for name in ("one.json", "policy.txt", "greeting.txt")}
    version = SimpleNamespace(paths=files, read=lambda names: files)
    return _promptfoo_opening("one.json", version, harvest.drafts[0].task["input"])["opening"]


def filled_prompts(project, config, rng, first):
    """The prompts that come over, by number, each with our messages. Some are text, and some a chat in JSON."""
    templates = [*generated.FILLED, *generated.ODD, *(generated.template(rng) for _ in range(240))]
    filled = {}
    for number, template in enumerate(templates, first):
        prompt = f"Case {number}:\n{template}"
        if template not in generated.FILLED and rng.random() < 0.3:
            prompt = json.dumps([{"role": "user", "content": prompt}], indent=1)
        if messages := our_messages(project, config, prompt):
            filled[number] = prompt, messages
    assert filled.keys() >= set(range(first, first + len(generated.FILLED))) and len(filled) > len(templates) / 3
    print(f"{len(filled)} of {len(templates)} templates come over.")
    return filled


def number_in(request):
    return int(re.match(r"Case (\d+)", request["messages"][-1]["content"])[1])


def test_every_test_ends_as_in_promptfoo_or_is_named(empty, upstream, promptfoo, tmp_path):
    rng = random.Random(SEED)
    cases, whole = all_cases(rng)
    config = write_suite(empty, cases)
    upstream.reply = lambda body: cases[number_in(body)][1] if number_in(body) < len(cases) else "Paris"

    def sent():
        requests, upstream.requests = upstream.requests, []
        return {number_in(one): [one[key] for key in ("model", "messages", "temperature")] for one in requests}

    places = [one["where"] for one in empty.json("import", CONFIG).json["skipped"]]
    named = {config["tests"][int(re.search(r"tests\[(\d+)", place)[1])]["vars"]["n"] for place in places}
    assert [cases[number] for number in named if number < whole] == []
    assert named >= set(range(len(cases) - len(generated.NAMED), len(cases))) and len(named) < 0.25 * len(cases)
    numbers = {task["id"]: int(task["input"]["context"]["n"]) for task in drafts(empty)}
    empty.commit()
    tasks = empty.json("run").tasks
    assert [name for name, task in tasks.items() if task["errors"]] == []
    ours, our_requests = {numbers[name]: bool(task["passed"]) for name, task in tasks.items()}, sent()
    filled = filled_prompts(empty, config, rng, len(cases))

    # One run of promptfoo has all that came over. Each test names the prompt that it is for.
    tests = [test for test in config["tests"] if isinstance(test, str) or test["vars"]["n"] not in named]
    tests += ({"vars": {"n": number}, "prompts": [f"p{number}"]} for number in filled)
    prompts = [{"id": "file://prompt.json", "label": "usual"}]
    prompts += ({"raw": prompt, "label": f"p{number}"} for number, (prompt, _) in filled.items())
    default = config["defaultTest"] | {"prompts": ["usual"]}
    empty.write(CONFIG, config | {"prompts": prompts, "tests": tests, "defaultTest": default})
    env = os.environ | QUIET | {"PROMPTFOO_CONFIG_DIR": str(tmp_path / "promptfoo"), "OPENAI_API_KEY": "none"}
    env["NODE_OPTIONS"] = f"--require {json.dumps(str(empty.write('../local.cjs', ONLY_THE_MODEL)))}"
    command = [*promptfoo, "eval", "--no-cache", "--no-write", "--no-table", "--output", tmp_path / "theirs.json"]
    done = subprocess.run(command, cwd=empty.path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 100, done.stdout + done.stderr
    results = json.loads((tmp_path / "theirs.json").read_text())["results"]["results"]
    theirs, their_requests = {int(result["vars"]["n"]): result["success"] for result in results}, sent()

    assert theirs.keys() == (set(range(len(cases))) - named) | filled.keys()
    compared = sorted(theirs.keys() - filled.keys())
    different = [(*cases[number], theirs[number]) for number in compared if ours[number] != theirs[number]]
    for number, (prompt, messages) in filled.items():
        if their_requests.get(number) != ["gpt-4o-mini", messages, 0]:
            different.append((prompt, messages, their_requests.get(number)))
    assert different == [], "\n".join(map(repr, different))
    assert [our_requests[number] for number in compared] == [their_requests[number] for number in compared]
    passed = sum(theirs[number] for number in compared)
    assert 0.3 < passed / len(compared) < 0.7
    print(f"{len(compared)} tests agree, of which {passed} pass. {len(named)} more are named.")
