import csv
import datetime
import io
import json
import zipfile

import jsonschema
import openpyxl
import pytest
import yaml

from agenteval.core.errors import InputError
from agenteval.suite.documents import sheets
from agenteval.suite.library.task import task_file_schema
from tests.harness.library import load

TEMPLATE = """\
dataset: %s
input: {message: "{{ question }}", context: {code: "{{ code }}"}}
expected: {total: "{{ total_due }}"}
evaluation: {must_contain: ["{{ total_due }}", "{{ day }}"]}
"""
CLEAN = 'Question,Code,Total due,Day\n"Où, when?",007,45.00,2024-01-02\n"Two\nlines",12,3,2024-12-31\n'


def hashes(library):
    return {name: entry.hash for name, entry in library.entries.items()}


def from_sheet(content, name="q.csv", template=TEMPLATE):
    return load({"tasks/faq/q.yaml": template % name, f"tasks/faq/{name.partition('#')[0]}": content})


def mistakes(*args, **keys):
    with pytest.raises(InputError) as raised:
        from_sheet(*args, **keys)
    return str(raised.value)


def only_task(keys, cell, name="q.csv"):
    template = 'dataset: %s\nid: a\ndescription: "{{ q }}"\n' + keys.replace("%", "%%")
    content = json.dumps({"q": "Hi", "x": cell}) if name.endswith("l") else f'q,x\nHi,"{cell}"\n'
    return from_sheet(content, name, template).entries["a"]


def xlsx(*rows, titles=("Cases",)):
    """A cell is a value, or a value and its number format."""
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title in titles:
        sheet = book.create_sheet(title)
        for number, row in enumerate(rows, 1):
            for column, cell in enumerate(row, 1):
                value, code = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.cell(number, column, value).number_format = code
    book.save(file := io.BytesIO())
    return file.getvalue()


def with_result(data, formula, cell):
    """As a spreadsheet program saves a formula; openpyxl works none out."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            text = old.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            new.writestr(name, text.replace(b"<f>%s</f><v></v>" % formula, b"<f>%s</f><v>%s</v>" % (formula, cell)))
    return file.getvalue()


HEADER = ["Question", "Code", "Total due", "Day"]
FIRST = ["Où, when?", (7, "000"), (45, "0.00"), (datetime.date(2024, 1, 2), "mm-dd-yy")]
SECOND = ["Two\nlines", 12, 3.0, "2024-12-31"]


def test_a_row_is_the_task_that_one_would_write():
    entry = next(entry for entry in from_sheet(CLEAN).entries.values() if "when" in entry.task.messages[0])
    by_hand = f"""\
id: {entry.id}
input: {{message: "Où, when?", context: {{code: 007}}}}
expected: {{total: 45.00}}
evaluation: {{must_contain: [45.00, 2024-01-02]}}
"""
    assert entry.hash == load(by_hand).entries[entry.id].hash
    assert (entry.task.input.context, entry.task.expected) == ({"code": "007"}, {"total": 45})
    assert entry.task.evaluation.must_contain[0] == ["45.00"]


SEMICOLONS = 'Question;Code;Total due;Day\nOù, when?;007;45.00;2024-01-02\n"Two\nlines";12;3;2024-12-31\n'
JSONL = """\
{"Question": "Où, when?", "Code": "007", "Total due": 45.00, "Day": "2024-01-02"}
{"Question": "Two\\nlines", "Code": 12, "Total due": 3, "Day": "2024-12-31", "note": null}
"""
SAME = {
    "semicolons": ("q.csv", "sep=;\n" + SEMICOLONS),
    "tabs, UTF-16": ("q.tsv", SEMICOLONS.replace(";", "\t").encode("utf-16")),
    "BOM, CRLF": ("q.csv", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
    "title, empty rows": ("q.csv", "Question,,,\nOur cases, May\n\n" + CLEAN.replace("02\n", "02\n,,,\n\n") + ", ,,\n"),
    "Excel on Windows": ("q.csv", CLEAN.replace("\n", "\r\n").encode("cp1252")),
    "twice over": ("q.csv", CLEAN + CLEAN),
    "spaces": ("q.csv", CLEAN.replace(",007,", ", 007 ,").replace("Total due", " TOTAL  DUE ")),
    "unused columns": ("q.csv", CLEAN.replace("Day", "Day,Note,Note") + ",,,,only a note\n"),
    "JSONL": ("_q.jsonl", JSONL),
    "XLSX": ("q.xlsx", xlsx(["Our cases"], [], HEADER, SECOND, [], [*FIRST, "=A1"])),
    "a formula": ("q.xlsx", with_result(xlsx(HEADER, FIRST, [*SECOND[:2], "=1+2", SECOND[3]]), b"1+2", b"3")),
    "a worksheet": ("q.xlsx#B", xlsx(HEADER, FIRST, SECOND, titles="AB")),
}


@pytest.mark.parametrize("form", SAME)
def test_a_sheet_as_people_save_it_gives_the_same_tasks(form):
    name, content = SAME[form]
    assert hashes(from_sheet(content, name)) == hashes(from_sheet(CLEAN))


def test_an_id_follows_the_input_and_not_the_answer():
    before, corrected, reworded = (hashes(from_sheet(CLEAN.replace(old, "9"))) for old in ("?!", "45.00", "when"))
    assert before.keys() == corrected.keys() and len(before.items() & corrected.items()) == 1
    assert len(before.keys() & reworded.keys()) == 1


UNCLEAR = {
    "q.yaml:3: tasks/faq/q.csv has no column `total_due`. Did you mean `totals_due`?": (
        "q.csv",
        "A title\n" + SEMICOLONS.replace("Total", "Totals"),
    ),
    "q.csv:1: two columns are named `day`": ("q.csv", CLEAN.replace("Day", "Day,day")),
    "q.csv:4: row 4 has more cells than the header": ("q.csv", CLEAN + "Hi, you,1,2,x\n"),
    "q.csv:4: row 4 has a stray or unclosed double quote": ("q.csv", CLEAN + '"Hi,1,2,x\nHo,1,2,x\n'),
    "q.yaml:4: row 4 of tasks/faq/q.csv: `evaluation.must_contain`: the cell is empty": ("q.csv", CLEAN + "Hi,1,2\n"),
    "q.yaml:2: row 4 of tasks/faq/q.csv: `input.message` is empty": ("q.csv", CLEAN + ",1,2,x\n"),
    "first used at row 4 of tasks/faq/q.csv": ("q.csv", CLEAN + "Hi,1,2,x\nHi,1,3,x\n"),
    "row 2 of tasks/faq/q.csv: `expected.total`: `45,00` would be compared as text": (
        "q.csv",
        SEMICOLONS.replace("45.00", "45,00"),
    ),
    "q.csv:1: starts with a Markdown code fence": ("q.csv", f"```csv\n{CLEAN}```\n"),
    "_q.jsonl:1: holds a JSON list": ("_q.jsonl", '[\n{"question": "Hi"}\n]'),
    "q.csv:1: has no rows": ("q.csv", ",".join(HEADER)),
    "q.csv:1: names no columns": ("q.csv", ""),
    "q.csv:1: not UTF-8": ("q.csv", b"\x1f\x8b\x08\x00\xff"),
    "row 2, column `code`, shows the error #REF!": ("q.csv", CLEAN.replace("007", "#REF!")),
    "Git LFS pointer": ("q.xlsx", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
    "lock file": ("~$q.xlsx", b"\x05owner"),
    "not a readable workbook": ("q.xlsx", CLEAN),
    "this is a workbook": ("q.csv", xlsx(HEADER)),
    "Start its name with `_`": ("q.jsonl", JSONL),
    "_q.jsonl:3: a row must be an object": ("_q.jsonl", JSONL + "[1]"),
    "must name a .csv": ("q.xls", CLEAN),
    "`dataset: q.xlsx#A`": ("q.xlsx", xlsx(HEADER, FIRST, titles="AB")),
    "row 2, column `code`, has a formula with no saved result": ("q.xlsx", xlsx(HEADER, ["Hi", "=1+2", 1, 1])),
    "row 2, column `code`, is part of a date": ("q.xlsx", xlsx(HEADER, ["Hi", (FIRST[3][0], "d-mmm"), 1, 1])),
    "has the number format `0.0E+00`": ("q.xlsx", xlsx(HEADER, ["Hi", (5, "0.0E+00"), 1, 1])),
}


@pytest.mark.parametrize("message", UNCLEAR)
def test_a_sheet_that_is_unclear_gets_its_cause(message):
    name, content = UNCLEAR[message]
    assert message in mistakes(content, name)


def test_numbers_read_as_the_spreadsheet_shows_them():
    shown = {
        (0.1 + 0.2, "General"): "0.3",
        (2.675, "0.00"): "2.68",
        (-1234.5, "#,##0.00"): "-1,234.50",
        (0.45, "0%"): "45%",
        (45, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)'): "$45.00",
        (45, "#,##0.00\\ [$€-407]"): "45.00 €",
        (datetime.time(1, 30), "h:mm"): "1:30",
        (datetime.datetime(2024, 1, 2, 9, 5), "m/d/yy h:mm"): "2024-01-02 09:05",
        (True, "General"): "TRUE",
    }
    rows = sheets.read_rows("a.xlsx", xlsx(["x"], *([cell] for cell in shown)), ["x"])
    assert [row.cells["x"] for row in rows] == list(shown.values())


@pytest.mark.parametrize(
    ("keys", "cell", "by_hand"),
    [
        ('expected: {a: "{{ x }}"}', "{{ q }}", 'expected: {a: "{{ q }}"}'),
        ('expected: {a: "{{ x }}"}', "{$any_of: [1]}", 'expected: {a: "{$any_of: [1]}"}'),
        ('expected: {a: "{{ x | string }}"}', "1,5", 'expected: {a: "1,5"}'),
        ('expected: {a: {$at_most: "{{ x }}"}}', "5", "expected: {a: {$at_most: 5}}"),
        ('expected: {a: {$matches: "^{{ x }}"}}', ".*", r"expected: {a: {$matches: '^\.\*'}}"),
        ('expected: {pattern: "{{ x }}"}', ".*", "expected: {pattern: .*}"),
        ('evaluation: {must_match: "{{ x }}"}', "C++ (a|)", r"evaluation: {must_match: 'C\+\+ \(a\|\)'}"),
        ('evaluation: {must_match: "{{ x | safe }}"}', "a|b", "evaluation: {must_match: a|b}"),
        ('evaluation: {equals: "{{ x }}"}', "null", 'evaluation: {equals: "null"}'),
        ("evaluation: {must_contain: \"{{ x.split(';') }}\"}", "a;b", "evaluation: {must_contain: [a, b]}"),
        ('evaluation: {equals: a, never_says: ["{{ x | optional }}"]}', "", "evaluation: {equals: a}"),
        ('evaluation: {equals: a, must_match: "is {{ x | optional }}"}', "", "evaluation: {equals: a}"),
        ('trials: "{{ x }}"\nexpected: {a: 1}', "3", "trials: 3\nexpected: {a: 1}"),
        ('expected: {a: "{{ x }}"}', [{"$absent": True}], "expected: {a: [{$literal: {$absent: true}}]}"),
        ('expected: {a: "{{ x }}"}', None, "expected: {a: null}"),
        ('evaluation: {equals: "{{ x }}"}', True, "evaluation: {equals: true}"),
    ],
)
def test_a_cell_is_only_data(keys, cell, by_hand):
    entry = only_task(keys, cell, "q.csv" if isinstance(cell, str) else "_q.jsonl")
    assert entry.hash == load(f"id: a\ndescription: Hi\n{by_hand}").entries["a"].hash


@pytest.mark.parametrize("cell", ["", " ", None, [], [""]])
@pytest.mark.parametrize("check", ['must_not_contain: "{{ x }}"', 'must_match: "is {{ x }}"'])
def test_an_empty_cell_never_makes_a_check_that_cannot_fail(check, cell):
    with pytest.raises(InputError, match=r"row 1 of .* the cell is empty"):
        only_task(f"evaluation: {{equals: a, {check}}}", cell, "_q.jsonl")


@pytest.mark.parametrize("cell", ["1,000", "1\u00a0234.5", "\u22123", "(3.00)", "3-", "$45", "45 €", "\uff14\uff15"])
def test_a_formatted_number_is_not_expected_as_text(cell):
    with pytest.raises(InputError, match="would be compared as text"):
        only_task('expected: {a: "{{ x }}"}', cell)
    assert only_task('expected: {a: "{{ x | string }}"}', cell).task.expected == {"a": cell}


@pytest.mark.parametrize("cell", ["2024-01-02", "3-4", "1.2.3", "(a)", "020 7946 0000", "007"])
def test_other_digits_are_expected_as_text(cell):
    assert only_task('expected: {a: "{{ x }}"}', cell).task.expected == {"a": cell}


def test_a_cell_that_is_no_number_does_not_count_as_0():
    keys = 'expected: {a: "{{ x | int + 1 }}", b: "{{ x | float }}", c: "{{ q | int(7) }}"}'
    assert only_task(keys, "2.5").task.expected == {"a": 3, "b": 2.5, "c": 7}
    with pytest.raises(InputError, match=r"row 2 of .* `n/a` is not a number"):
        only_task(keys, "n/a")


def test_a_row_left_with_no_check_is_refused():
    with pytest.raises(InputError, match=r"row 2 of .* has no check"):
        only_task('evaluation: {equals: "{{ x | optional }}"}', "")


def test_mistakes_are_not_repeated_for_every_row():
    rows = ",".join(HEADER) + "".join(f"\nQ{n},1,2," for n in range(500))
    assert mistakes(rows).startswith("10 problems")
    assert mistakes(rows.replace("2,", "2,x"), template=TEMPLATE + "tgas: a").startswith("1 problem:")


def test_what_keeps_every_row_from_running_is_told_once():
    library = from_sheet(CLEAN, template=TEMPLATE.replace("must_contain", "llm_rubric"))
    first, second = (entry.obstacles for entry in library.entries.values())
    assert first == second and "needs a judge" in first[0].text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('expected: {"{{ x }}": null}', "q.yaml:4: only values are filled"),
        ('expected: {a: "{{ Total due }}"}', "A name has no spaces"),
        ('expected: {a: "{{ x | splitt }}"}', "No filter named 'splitt'. Jinja's manual"),
    ],
)
def test_a_mistake_in_the_template_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        only_task(keys, "a")


def test_too_many_rows_are_refused():
    assert "more than 50,000 rows" in mistakes(",".join(HEADER) + "\na,b,c,d" * 50_001)


def test_a_workbook_is_measured_before_it_is_read(monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 2)
    assert len(from_sheet(xlsx(HEADER, FIRST, SECOND, [(None, "0.00")]), "q.xlsx").entries) == 2
    assert "more than 2 rows" in mistakes(xlsx(HEADER, ["Hi", "=1+2", 1, 1], FIRST, SECOND), "q.xlsx")


def test_the_editor_schema_knows_datasets_and_defaults():
    template = yaml.safe_load(TEMPLATE % "q.csv" + 'trials: "{{ n }}"')
    jsonschema.validate(template, task_file_schema())
    jsonschema.validate({"tags": ["a"]}, task_file_schema(of_defaults=True))
    for wrong in ({"tgas": "a"}, {"trials": "many"}, {"evaluation": {"must_contian": "a"}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(template | wrong, task_file_schema())


@pytest.mark.parametrize(
    "keys",
    [
        'input: {message: "{{ q }}"}\nuser: {goal: "{{ x }}"}',
        'input: {message: "{{ q }}"}\nuser: {goal: Ask., persona: "{{ x }}"}',
        'input: {message: "{{ q }}", history: [{role: user, content: "{{ x }}"}, {role: assistant, content: Hm.}]}',
    ],
)
def test_rows_that_differ_only_in_their_conversation_get_an_id_each_and_others_keep_theirs(keys):
    def ids(rows, keys=keys):
        return set(from_sheet(f"q,x\n{rows}", template=f"dataset: %s\n{keys}").entries)

    found = ids("Hi,a\nHi,b\nBye,c\nBye,c")
    assert len(found) == 3 and found == ids("Bye,c\nHi,b\nHi,a")
    assert ids("Bye,c", 'input: {message: "{{ q }}"}') < found


def test_a_json_list_gives_the_same_tasks_as_a_csv():
    rows = list(csv.DictReader(io.StringIO(CLEAN)))
    template = 'dataset: %s\ninput: {message: "{{ question }}"}\nevaluation: {must_contain: "{{ day }}"}'
    assert hashes(from_sheet(json.dumps(rows, indent=2), "_q.json", template)) == hashes(
        from_sheet(CLEAN, "q.csv", template)
    )
    assert "Start its name with `_`" in mistakes(json.dumps(rows), "q.json", template)
    assert "must hold a list" in mistakes(json.dumps({"rows": rows}), "_q.json", template)
    assert "_q.json:3: a row must be an object" in mistakes('[\n{"day": 1},\n"Hi"]', "_q.json", template)


def test_fromjson_reads_a_list_of_tools_however_it_was_saved():
    keys = """evaluation: {trajectory: {order: "{{ x | fromjson | map(attribute='name') }}"}}"""
    tools = [{"name": "find", "output": None}, {"name": "refund"}]
    wanted = only_task("evaluation: {trajectory: {order: [find, refund]}}", "").hash
    assert only_task(keys, json.dumps(tools).replace('"', '""')).hash == wanted
    assert only_task(keys, repr(tools)).hash == only_task(keys, tools, "_q.jsonl").hash == wanted
    for cell in ("find, refund", "['find' 'refund']"):
        with pytest.raises(InputError, match=r"row 2 .* is not JSON"):
            only_task(keys, cell)


def test_a_merged_cell_holds_for_each_of_its_rows():
    book = openpyxl.Workbook()
    for row in (["Title"], ["q", "a"], [], ["One", "yes"], ["Two"], ["Three"], ["Four", "no"]):
        book.active.append(row)
    for cells in ("A1:B1", "A2:A3", "B4:B5"):
        book.active.merge_cells(cells)
    book.save(file := io.BytesIO())
    rows = [tuple(row.cells.values()) for row in sheets.read_rows("q.xlsx", file.getvalue(), ["q", "a"])]
    assert rows == [("One", "yes"), ("Two", "yes"), ("Three", ""), ("Four", "no")]
