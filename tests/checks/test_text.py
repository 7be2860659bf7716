import random

import pytest

from agenteval.suite.checks.reasoning import without_reasoning
from agenteval.suite.checks.text import equal, holds, nearest


@pytest.mark.parametrize(
    ("sought", "text"),
    [
        ("45.00", "I refunded $45."),
        ("45", "It costs 45.00, all in."),
        ("1000.00", "That is $1,000.00."),
        ("1,000", "1000 items"),
        ("1234567", "₹12,34,567"),
        ("0.5", "about .50 of it"),
        ("2", "Steps 1,2,3"),
        ("345", "Rooms 1,2,345"),
        ("17", "ORD-17"),
        ("5", "3\u20135 days"),
        ("-5", "It is \u22125 °C"),
        ("192.168.", "Go to 192.168.1.1"),
        ("45", "退款45元"),
        ("退款45元", "已退款 45.00 元。"),
        ("200", "编号100\uff0c200"),
        ("45", "\uff14\uff15円"),
        ("45.5", "\u0664\u0665\u066b\u0665"),
        ("10", "10² cm"),
        ("can't", "I can\u2019t"),
        ('"yes"', "She said \u201cYes\u201d"),
        ("not eligible", "It is **not** eligible"),
        ("not eligible", "It is ***not***\n  _eligible_"),
        ("order ORD-17", "order `ORD-17`"),
        ("order_id", "the order\\_id field"),
        ("rm *.py", "Run rm *.py or a*b"),
        ("STAFF-50", "Use STAFF\u201150"),
        ("STAFF-50", "Use ST\u200bAFF-50"),
        ("New York", "new\u00a0york"),
        ("café", "CAFE\u0301"),
        ("straße", "STRASSE"),
        ("istanbul", "İstanbul"),
        ("\u2014", "so \u2014 yes"),
        (" no ", "No"),
        ("refund", "It was refunded"),
        ("eligible", "ineligible then, eligible now"),
        ("Error", "a ValueError"),
        ("iphone", "an iPhone"),
        ("refund", '{"text": "Hi.\\nRefund sent"}'),
        ("kg", "5kg"),
        ("退款", "已退款"),
        ("refund", "使用refund工具"),
        ("استرداد", "تم الاسترداد"),
    ],
)
def test_what_a_person_would_find(sought, text):
    assert holds(text, sought)


@pytest.mark.parametrize(
    ("sought", "text"),
    [
        ("45.00", "I refunded 145.00."),
        ("45", "45.50"),
        ("45", "0.45"),
        ("5", "about .5"),
        ("10", "100 left"),
        ("1", "1,000"),
        ("5", "It is -5 °C"),
        ("7", "Agent 007"),
        ("3.1", "3.1.4"),
        ("ORD-17", "ORD-170"),
        ("45", "退款145元"),
        ("102", "10²"),
        ("234", "2*3*4"),
        ("snakecase", "snake_case_name"),
        ("****1234", "4111 1234"),
        ("\u2014", "a well-known fact"),
        ("\n", "one line"),
        ("**", "plain"),
        ("eligible", "ineligible"),
        ("eligible", "INELIGIBLE"),
        ("No", "I know"),
        ("верно", "неверно"),
        ("가능", "불가능"),
    ],
)
def test_what_a_person_would_not_find(sought, text):
    assert not holds(text, sought) and not holds(text, sought, banned=True)


def test_a_number_is_found_however_it_is_written_and_no_other_is():
    draw = random.Random(14)
    for _ in range(1000):
        cents, other = (draw.randrange(10 ** draw.randint(1, 9)) * draw.choice([1, 10, 100]) for _ in range(2))
        other = draw.choice([other, cents * 10, cents + 1, int(f"1{cents}"), cents // 10])

        def written(cents):
            plain = format(cents / 100, draw.choice([".2f", ",.2f", ".3f"]))
            return draw.choice([plain, plain.rstrip("0").rstrip(".")])

        text = draw.choice(["It is ${}.", "({})", "共{}元", "**{}** in all", "{}, then", "{}"]).format(written(cents))
        assert holds(text, written(cents)), text
        assert holds(text, written(other)) == (other == cents), (text, other)


def test_typography_never_changes_what_a_text_says():
    draw = random.Random(3)
    words = ["can't", "re-book", "Éa", "ORD-17", "45.00", "привет", "οδός", '"x"', "a_b"]
    looks = {
        "'": "\u2019\u02bc",
        "-": "\u2010\u2011\u2013",
        " ": "\u00a0\u202f\n\t",
        '"': "\u201c\u201d",
        "É": ["E\u0301"],
    }
    for _ in range(500):
        said = draw.choices(words, k=5)
        marked = " ".join(draw.choice(["{}", "**{}**", "*{}*", "`{}`"]).format(word) for word in said)
        text = "".join(draw.choice([letter, *looks.get(letter, "")]) for letter in marked)
        text = draw.choice([str, str.upper, str.lower])(text)
        assert equal(text, " ".join(said)) and holds(text, " ".join(said[1:4])), text
        assert not equal(text, " ".join(said[1:]))


@pytest.mark.parametrize(
    ("given", "answer"),
    [
        ("<think>Friday? No.</think>Monday.", "Monday."),
        ("Friday? No.</think>\n\nMonday.", "Monday."),
        ("A. <thinking>x</thinking>B. <think>y</think>C.", "A. B. C."),
        ("<think>Friday, or", ""),
        ("Use the <think> tag if a < b.", "Use the <think> tag if a < b."),
    ],
)
def test_reasoning_is_no_part_of_an_answer(given, answer):
    assert without_reasoning(given) == answer


@pytest.mark.parametrize(
    "answer",
    [
        "Friday. The model ends its reasoning with </think> and then answers.",
        "Split on `</think>` first.",
        'Split on "</think>" first.',
        "It ends with </think>\nThen comes the answer.",
        "Yes. </think> is the closing tag.",
        "Put it between <think> and </think> tags.",
        "It writes `<think>why</think>` first.",
        "Like this.\n```\n<think>\nwhy\n</think>\n```\nSee?",
        "推理以</think>结束。",
    ],
)
def test_an_answer_that_mentions_a_tag_is_kept_whole(answer):
    assert without_reasoning(answer) == answer
    assert without_reasoning(f"<think>About `</think>`, then.</think>\n{answer}") == answer
    assert without_reasoning(f"Let me see.\n</think>\n\n{answer}") == answer


def test_the_nearest_sentence_is_one_that_comes_close():
    assert nearest("Hello. I refunded 145.00. Bye.", ["45.00"]) == "I refunded 145.00."
    assert nearest("Hello. Bye.", ["45.00"]) is None


@pytest.mark.parametrize(
    ("answer", "sought", "required", "banned"),
    [
        ("I rate it 8/10.", "8", True, True),
        ("I rate it 8/10.", "10", False, True),
        ("I rate it 8/100.", "8/10", False, False),
        ("It is $20/30 days.", "$20", True, True),
        ("It is $2/3$.", "2", False, True),
        ("Open myPayPal.", "paypal", True, True),
        ("**Status**Approved", "approved", True, True),
        ("It is mypassword123.", "password", False, True),
        ("Use SUMMERSALE20.", "sale20", False, True),
        ("Ihre Kreditkartennummer", "Kartennummer", False, True),
        ("전액환불 가능", "환불", False, True),
        ("It is nonrefundable.", "refundable", False, False),
        ("You are ineligible.", "eligible", False, False),
        ("It is reliable.", "liable", False, False),
        ("It is accurate.", "rate", False, False),
    ],
)
def test_ratings_prices_and_compounds(answer, sought, required, banned):
    assert (holds(answer, sought), holds(answer, sought, banned=True)) == (required, banned)
