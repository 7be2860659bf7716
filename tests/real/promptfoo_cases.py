"""Seeded assertions and templates for promptfoo and agenteval to run side by side. Many are odd or wrong on purpose."""

import json

VARIABLES = {
    "word": "Paris",
    "padded": "  a😀 b \n",
    "empty": "",
    "digits": "2",
    "two": 2.0,
    "zero": 0,
    "tiny": 0.00001,
    "huge": 1e21,
    "yes": True,
    "nothing": None,
    "words": ["Rome", "Oslo"],
    "mixed": [1, None, [2.5, False]],
    "bare": [],
    "user": {"name": "<A & 'b'>", "10": 1.0, "2": {}, "items": [1e-7, "é"]},
    "rows": [{"id": 1}, {"id": 2, "name": "b"}],
    "nested": "in {{word}} {{ words }}",
    "foreign": "${{ secrets.KEY }} {{ word }}",
    "filed": "file://greeting.txt",
}
FILES = {
    "greeting.txt": "Hello, {{ word }}.\n",
    "checks/throws.js": "module.exports = (output) => JSON.parse(output).n > 0;",
    "checks/broken.js": "throw new Error('Not loaded.');",
    "checks/throws.py": "def get_assert(output, context):\n    return int(output)\n",
    "checks/filed.js": "module.exports = (output, { vars }) => vars.filed === 'Hello, Paris.';",
    "checks/typed.ts": "export default (output: string): boolean => output.length > 0;",
    "checks/usage.js": "module.exports = (output, ctx) => ctx.providerResponse.tokenUsage.total > 0;",
    "checks/unpacks.js": "module.exports = (output, { test }) => test.metadata.kind === 'a';",
}
PATHS = [*VARIABLES, "gone", "gone.a.b", "user.name", "user.gone", "user.items", "user['name']", "rows[1].name"]
PATHS += ["words[0]", "words[5]", "words[-1]", "words.0", "words.length", "padded.length", "user.length", "nothing.a"]
PATHS += ["'a\\nb'", "1.50", "True", "true", "null", "none", "word[0]", "two / 4", "word ~ two", "word.upper()"]
FILTERS = ["dump", "dump(2)", "length", "upper", "lower", "trim", "safe", "default('x')", "d(zero)", "join(', ')"]
FILTERS += ["replace('a', '$&')", "join", "title", "first", "int", "tojson"]
TEXTS = [
    "",
    " ",
    "a",
    "\n",
    " b \n ",
    "}",
    "{ ",
    "%",
    '"',
    "{# note #}",
    " {#- note -#} ",
    "{% raw %}{{ x }}{% endraw %}",
]
# These must come over, so that naming everything cannot pass for agreeing.
FILLED = [
    "{{ words }} {{ user | dump }} {{ user | dump(2) }} {{ words.length }} {{ user.gone }} {{ gone.a }}",
    "{% if bare %}a{% else %}b{% endif %} {% if bare | length > 0 %}a{% else %}b{% endif %}",
    "{{ nested }} {{ foreign }} {{ filed }} {{ tiny }} {{ huge }} {{ message }}",
    "{% for row in rows -%}\n {{ loop.index }}. {{ row.name }}{% if not loop.last %}, {% endif %}\n{%- endfor %}\n",
    "{{ word }} {{\nword }}",
]
ODD = ["{% set a = 1 %}{{ a }}", "{% if not two == 3 %}a{% endif %}", "{{ user }}", "a #} b", "{{ _conversation }}"]
ODD += ["{{ message | default('x') }}", "{% for a, b in user %}{{ a }}{% endfor %}", "{{ 'a' 'b' }}", "{{ word }}\r\n"]


def expression(rng):
    return " | ".join([rng.choice(PATHS), *rng.sample(FILTERS, rng.choice([0, 0, 0, 1, 1, 2]))])


def condition(rng):
    a, b = rng.choice(PATHS), rng.choice(["'Paris'", "2", "0", "''", "null", "true", "gone", "word"])
    forms = [a, f"not {a}", f"{a} == {b}", f"{a} != {b}", f"{a} > {b}", f"{a} and not {b}", f"{a} or {b}"]
    return rng.choice([*forms, expression(rng)])


def template(rng, depth=1):
    def tag(inside, marks="%%"):
        return f"{{{marks[0]}{rng.choice(['', '', '-'])} {inside} {rng.choice(['', '', '-'])}{marks[1]}}}"

    def inner():
        return template(rng, depth - 1) if rng.random() < 0.4 else rng.choice([" x ", "y\n"])

    kind = rng.choice(["value", "value", "if", "for"] if depth else ["value"])
    if kind == "if":
        other = rng.choice(["", tag("else") + inner(), tag(f"elif {condition(rng)}") + inner()])
        middle = tag(f"if {condition(rng)}") + inner() + other + tag("endif")
    elif kind == "for":
        items = rng.choice(["words", "mixed", "bare", "rows", "gone", "user.items", "word", "user"])
        item = rng.choice(["it | dump", "it", "it.id", "loop.index0", "loop.first", "loop.revindex"])
        middle = tag(f"for it in {items}") + tag(item, "{}") + inner() + tag("endfor")
    else:
        middle = tag(rng.choice([expression] * 4 + [condition])(rng), "{}")
    return rng.choice(TEXTS) + middle + rng.choice(TEXTS)


WORDS = [
    "a",
    "B",
    "Rome",
    "oslo",
    "İ",
    "ß",
    "é",
    "e\u0301",
    "a, b",
    'say "a"',
    "\\",
    "2",
    "0.00001",
    "true",
    "null",
    " ",
]
LISTED = [
    "a",
    "B",
    "Rome",
    ",",
    ",",
    ", ",
    " ",
    '"a, b"',
    '"say \\"a\\""',
    '"say ""a"""',
    '"\\\\"',
    '""',
    '"',
    "{{words}}",
]
VALUES = [
    *WORDS,
    2,
    2.5,
    0,
    0.00001,
    True,
    None,
    ["a"],
    {"n": 1},
    "{{ words }}",
    "{{ tiny }}",
    "{{ gone }}",
    "{{foreign}}",
]
DATA = [1, 1.5, -1, True, None, "", "12", "12\n", "١٢", "a b", "😀", "a@b.c", [], [1, 1.0], [1, "a"], {}, {"n": 1}]
DATA += [{"n": None}, {"n": "a", "m": 1}, {"m": 1}]
RULES = [{"type": name} for name in ("integer", "number", "string", "object", "array", ["string", "null"])]
RULES += [{"pattern": one} for one in (r"^\d+$", r"^[\w ]+$", r"^\S\s.$", r"\bb", "^.$", r"^\p{L}")]
RULES += [{"required": ["n"]}, {"enum": [1, "12"]}, {"const": True}, {"minimum": 1}, {"exclusiveMaximum": 1}]
RULES += [{"maxLength": 1}, {"minItems": 1}, {"uniqueItems": True}, {"additionalProperties": False}]
RULES += [{"format": "email"}, {"dependencies": {"m": ["n"]}}, {"type": "string", "nullable": True}, {"typo": 1}]
IN_PROSE = ["{n: 1}", "{'n': 1}", '{"n": 1,}', '{"n": 1 // one\n}', '{"n": 1, "n": 2}', "{a b}", "{", '{"n": "}"}']
IN_PROSE += ['{"n": 1}} {', "{{n}}", '{"n": [1}', "{n: 1, n: 2}", '{"n": 1,// one\n}', "{n: http://a.b}", "{a: b: c}"]


def schema(rng, depth=1):
    own = rng.choice(RULES)
    if not depth or rng.random() < 0.5:
        return own
    part = schema(rng, depth - 1)
    return rng.choice([{"properties": {"n": part}}, {"items": part}, {"not": part}, {"anyOf": [own, part]}])


def text_assertion(rng):
    kind = rng.choice(["equals", "starts-with", "contains", "icontains"] + ["list"] * 4)
    value = rng.choice(VALUES)
    if kind == "list":
        kind = rng.choice(["", "i"]) + "contains" + rng.choice(["-any", "-all"])
        value = rng.sample(VALUES, 2) if rng.random() < 0.3 else "".join(rng.choices(LISTED, k=rng.randint(1, 4)))
    extra = rng.choice([{}] * 12 + [{"weight": 0}, {"weight": 3}, {"normalizeUnicode": True}])
    return {"type": rng.choice(["", "not-"]) + kind, "value": value, **extra}


def generated_test(rng):
    """A test, and the answer that it is given."""
    answer = " ".join(rng.sample(WORDS, rng.choice([1, 1, 3, 6])))
    kind = rng.choice(["text"] * 4 + ["schema"] * 3 + ["group"])
    if kind == "text":
        return {"assert": [text_assertion(rng)]}, answer
    if kind == "schema":
        name = rng.choice(["", "not-"]) + rng.choice(["is-json", "is-json", "contains-json"])
        return {"assert": [{"type": name, "value": schema(rng)}]}, json.dumps(rng.choice(DATA))
    group = {"type": "assert-set", "assert": [text_assertion(rng), text_assertion(rng)]}
    group |= rng.choice([{}, {"threshold": 0.5}, {"threshold": 0}, {"weight": 2}, {"weight": 0}])
    return {"assert": [group, text_assertion(rng)], **rng.choice([{}, {"threshold": 0.5}])}, answer


def code(kind, value, **keys):
    return {"assert": [{"type": kind, "value": value, **keys}]}


# Each with its answer. The first list must come over.
CARRIED = [
    (code("contains-any", "x,y,"), "a"),
    (code("contains-all", '"say \\"a\\"", b'), 'b say "a"'),
    (code("not-icontains-any", "{{ words }}"), "in rome"),
    (code("contains", "{% raw %}{{ name }}{% endraw %}"), "{{ name }}"),
    (code("is-json", {"type": "string", "pattern": r"^\d+$"}), '"12\\n"'),
    (code("not-javascript", "Number(output)"), "x"),
    (code("javascript", "1 / Number(output)"), "0"),
    (code("not-javascript", "Number(output)") | {"threshold": 0.5}, "0"),
    (code("not-javascript", "({pass: true, score: 1, reason: 'r'})") | {"threshold": 0.5}, "a"),
    (code("javascript", "file://checks/throws.js", weight=0), "no"),
    (code("javascript", "({pass: false, score: 0, reason: ''})"), "a"),
    (code("not-javascript", "({pass: false, score: NaN, reason: 'r'})"), "a"),
    (code("javascript", "({pass: true, score: 1, reason: 'r', namedScores: {recall: 0 / 0}})"), "a"),
    (code("not-javascript", "file://checks/throws.js"), "no"),
    (code("javascript", "file://checks/broken.js", weight=0), "a"),
    (code("javascript", "file://checks/throws.js:gone", weight=0), "a"),
    (code("python", "file://checks/throws.py", weight=0), "no"),
    (code("python", "float(output)"), "inf"),
    (code("not-python", "float(output)"), "nan"),
    (code("contains-json", {"required": ["n"]}), 'So: {"a": "{"} and {"n": "\\"}"}'),
    (code("javascript", "file://checks/filed.js"), "a"),
    (code("javascript", "context.test.vars.word === 'Paris' && context.providerResponse.output === output"), "a"),
    (code("equals", "a", transform="JSON.parse(output)", weight=0), "no"),
    (code("equals", "a", transform="return output.trim();\n"), " a"),
    (code("equals", "a", transform="output.trim()\n"), " a"),
    (code("equals", '{"n":0.00001}', transform="JSON.parse(output)"), '{"n": 1e-5}'),
    (code("python", "output"), "0.5 or so"),
    (code("not-contains", "a"), ""),
    *((code("contains-json", None), f"So: {text}") for text in IN_PROSE),
]
NAMED = [
    (code("equals", "é", normalizeUnicode=True), "e\u0301"),
    (code("javascript", "context.test.metadata.kind === 'a'"), "a"),
    (code("python", "context['providerResponse']['tokenUsage']['total'] > 0"), "a"),
    (code("javascript", "context.prompt.startsWith('[')"), "a"),
    *((code("javascript", f"file://checks/{name}"), "a") for name in ("typed.ts", "usage.js", "unpacks.js")),
    *((code("is-json", rule), '{"m": 1}') for rule in RULES[-4:]),
]
