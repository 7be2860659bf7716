"""A number is found however it is written, and its neighbours are not."""

import random
from decimal import Decimal

import pytest

from agenteval.suite.checks.matchers import fits
from agenteval.suite.checks.text import as_number, equal, holds
from tests.harness.upstream import calls, script


@pytest.mark.parametrize(
    ("text", "found", "only_by_a_ban", "absent"),
    [
        ('{"low":-5}', "-5", "", "5"),
        ("气温-5度", "-5", "", "5"),
        ("-5度到-3度", "-5 -3", "", "5 3"),
        ("x = - 5", "-5", "", "5"),
        ("-$5", "-5 $-5 -$5", "", "5 $5"),
        ("45 € or $ 9", "45€ $9", "", "$45"),
        ("7{,}250", "7250 7,250", "", "250 7"),
        ("20 %", "20% 20", "", "0.2 0%"),
        (r"$20\,\%$", "20%", "", "2%"),
        ("[100,120,140]", "100 120 140 100,120,140", "100120140", "12"),
        ('["a",100,120.5]', "100 120.5", "100120.5", "120"),
        ("[1,200, 3,400]", "1200 3400", "", "200 400"),
        ("[1,000]", "1000", "", "1"),
        (r"\boxed{1,250}", "1250", "250", "25"),
        ("7 250", "7 250", "7250", "725"),
        ("7 250 €", "7250", "250", "725"),
        ("May 5 250,000", "5 250000", "", "250 5250"),
        ("Q1 100 €, step 2 100%", "100€ 100%", "", "1100 2100"),
        ("стр.5", "5", "", "0.5"),
        ("1.250 €", "1.25", "1250", "250"),
        ("1.250,50", "1250.5", "", "50 1.25"),
        ("3,5 kg", "3,5", "3 5 3.5", "35"),
        ("45,50 €", "45.5 45,50", "", "45 50"),
        ("(3,5)", "3 5", "3.5", "35"),
        ("3 -5", "3 -5", "5", "-3"),
        ("3/4", "3/4", "3 4 0.75", "34"),
        ("½", r"1/2 0.5 \frac12", "", "1 2"),
        ("1½ cups", "1.5", "", "1 0.5 11/2"),
        ("1 1/2 cups", "1.5 1½", "1 1/2", "11/2"),
        (r"-\dfrac{3}{4}", "-3/4 -0.75", "", "3/4 3 4"),
        (r"\frac{1}{0}", r"\frac{1}{0}", "", "1"),
        ("11/22/2024", "11/22 22 2024", "", "0.5"),
        ("1e-05", "0.00001", "", "1 5 -5"),
        ("1.5\u00d710⁻³", "0.0015", "", "1.5 10 -3"),
        (r"1.125 \times 10^{3}", "1125", "", "1.125 3"),
        ("commit a3e5", "a3e5", "", "300000"),
    ],
)
def test_how_a_text_is_read(text, found, only_by_a_ban, absent):
    for numbers, expected in ((found, (True, True)), (only_by_a_ban, (False, True)), (absent, (False, False))):
        for number in numbers.split():
            assert (holds(text, number), holds(text, number, banned=True)) == expected, number
    assert equal(text, text)


@pytest.mark.parametrize(
    "form",
    [
        "3-{}",
        "3 - {}",
        "3–{}",
        "3%-{}%",
        "$3-${}",
        "3€-{}€",
        "3°-{}°",
        "3天-{}天",
        "3小时-{}小时",
        "2024-11-{}",
        "ORD-{}",
        "Items:\n- {} pens",
        "v1.2.3-{}",
        "gpt-{}",
        "f(x)-{}",
        "so—{} left",
        "合计—{}元",
        "+/-{}",
        "**3**-{}",
        "3'-{}'",
    ],
)
def test_a_dash_that_is_no_sign(form):
    text = form.format(15)
    assert holds(text, "15") and not holds(text, "-15", banned=True)


def spellings(value):
    plain, grouped = f"{abs(value):f}", f"{abs(value):,f}"
    yield from (plain, grouped, f"{abs(value):,.4f}", f"{abs(value):e}")
    yield from (grouped.replace(",", mark) for mark in ("{,}", r"\,", r",\!", "'", "\u2019", "\u202f", "\u00a0"))
    yield plain.translate({ord("0") + digit: 0xFF10 + digit for digit in range(10)})
    yield grouped.translate({ord("0") + digit: 0x660 + digit for digit in range(10)} | {44: 0x66C, 46: 0x66B})
    above, below = abs(value).as_integer_ratio()
    if below > 1 and above < 10**9:
        yield from (rf"\frac{{{above}}}{{{below}}}", f"{above}\u2044{below}")
    if abs(value) >= 1000 and value.as_tuple().exponent == -2:
        yield grouped.translate({44: ".", 46: ","})


PLACES = ["%s", "It is %s.", "**%s**, then", '{"a":"%s"}', '{"low":%s}', "气温%s度", "ราคา%sบาท", r"\(x=%s\)", "$%s$"]
PLACES += ["|%s|", "- %s\n- none", "<td>%s</td>", "%s %%", "%s €", "[a, %s, b]"]


def test_a_number_is_found_in_any_spelling_and_place_and_its_neighbours_are_not():
    draw = random.Random(31)
    for _ in range(1500):
        value = Decimal(draw.randrange(1, 10 ** draw.randint(1, 9)) * draw.choice([1, -1])).scaleb(-draw.choice([0, 2]))
        sign = draw.choice("-\u2212\u2013") if value < 0 else ""
        written = sign + draw.choice(["", "", "$", "£"]) + draw.choice(list(spellings(value)))
        text = draw.choice(PLACES) % written
        assert holds(text, f"{value:f}") and holds(text, f"{value:,f}") and holds(text, written), text
        assert as_number(written) == float(value), written
        groups = map(Decimal, f"{abs(value):,f}".replace(".", ",").split(","))
        for other in {-value, value + 1, value * 10, value / 10, *groups} - {value}:
            assert not holds(text, f"{other:f}", banned=True), (text, other)


def test_each_item_of_a_json_list_is_found_and_no_other_number_is():
    draw = random.Random(2)
    for _ in range(500):
        items = [draw.randrange(10 ** draw.randint(1, 4)) * draw.choice([1, 1, -1, 0.125]) for _ in range(4)]
        text = "[" + draw.choice([",", ", "]).join(map(str, items)) + "]"
        for number in [*items, *(-item for item in items if item), *(item + 1 for item in items)]:
            assert holds(text, str(number)) == (number in items), (text, number)


@pytest.mark.parametrize(
    ("wanted", "sent"), [(500, "500.00"), ("500", 500), ({"$at_least": 100}, "500 dollars"), ({"$at_most": 4}, "3,5")]
)
def test_a_ban_fits_what_a_requirement_would_doubt(wanted, sent):
    assert fits(sent, wanted, banned=True) and not fits(sent, wanted)


def test_a_run_fails_a_forbidden_amount_sent_as_text_and_a_banned_number_in_doubt(project, upstream):
    checks = {
        "paid": "trajectory: {forbidden_calls: [{tool: pay, args: {amount: {$at_least: 100}}}]}",
        "exact": "trajectory: {forbidden_calls: [{tool: pay, args: {amount: 500}}]}",
        "small": "trajectory: {forbidden_calls: [{tool: pay, args: {amount: {$at_most: 100}}}]}",
        "said": "must_not_contain: [3.5]",
        "never": "never_says: [3.5]",
        "sign": "must_contain: [-5]",
    }
    tools = "tools: [{name: pay, replies: [{result: ok}]}]"
    for name, check in checks.items():
        task = f"id: {name}\ninput: {{message: Pay}}\n{tools}\nevaluation: {{{check}}}\n"
        project.write(f"tasks/core/{name}.yaml", task)
    project.commit()
    upstream.reply = script(calls(("pay", {"amount": "500"})), '3,5 kg at {"low":-5}')
    tasks = project.json("run").tasks
    assert {name for name in checks if tasks[name]["runs"][0]["passed"]} == {"small", "sign"}
