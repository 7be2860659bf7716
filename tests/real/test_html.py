"""The HTML report in headless Chromium. `make test-real` installs the browser."""

import os
import re
import shlex
import shutil
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from agenteval.commands.diff.result import task_diff
from agenteval.commands.run import side_by_side
from agenteval.core.findings import Finding
from agenteval.core.results.log import LogResult, ScoredCommit
from agenteval.core.results.reports import SentChange, TaskLabels
from agenteval.core.results.searches import CoverageResult, CoveredLine
from agenteval.core.results.summary import scores_of
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.renderers import render
from tests.harness.pictures import ATTACHING_AGENT, PDF, png
from tests.harness.upstream import Raw
from tests.real.installs import node_modules_with
from tests.report.built import compared, diff, drafted, hostile, large, run, traced, trial


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "Chromium was not found. Install it, or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    address = written(large(folder, 5000), folder)
    assert (folder / "report.html").stat().st_size < 9_000_000
    return address


def written(result, folder):
    (file := folder / "report.html").write_text(render(result, "html", RenderOptions(project=folder)))
    return file.as_uri()


@pytest.fixture
def visit(browser):
    """Opens a page offline. Any error, or any request but for the file itself, fails the test."""
    contexts, faults = [], []

    def open_page(address, **options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.partition("#")[0] == address.partition("#")[0] or faults.append(request.url),
        )
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


PHONE, DESK = ({"viewport": {"width": width, "height": 800}} for width in (320, 1280))
SHOWN = ".task:not([hidden])"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Each kind of page, by name."""
    folder = tmp_path_factory.mktemp("pages")
    good = traced(folder, "a", 1, ["look"], "x " * 300 + "the end", system="Be brief.\nRefund once.")
    bad = traced(folder, "b", 0, ["look", "refund"], system="Be brief.\nRefund twice.")
    odd = trial(0.5, "first " * 40 + "latecomer")
    odd.failures[0].check, odd.failures[0].labels = "max_calls", ["PLANNING_ERROR"]
    tasks = [
        compared("late refund/退款", "regressed", good, bad, tags=["refunds"]),
        task_diff(TaskLabels(id="wobbly", hash=""), "flaky", scores_of([good, odd]), scores_of([good, odd, good])),
        compared("steady", "unchanged", good, good, tags=["refunds"]),
    ]
    change = SentChange(part="system prompt", patch="-Refund once.\n+Refund twice.", tasks=[tasks[0].id])
    found = [Finding("x", "blocks", "It is worse.", "Fix it."), Finding("y", "note", "A note.", "Its fix.")]
    runs = [run({"a": good, "b": one}, model=f"acme-large-instruct-v{n}") for n, one in enumerate([good, bad])]
    results = {
        "diff": diff(tasks, "regressed", sent_changes=[change], findings=found, config_changes=["a: 1 → 2"] * 25),
        "run": runs[1],
        "models": side_by_side(runs),
    }
    texts = {name: render(result, "html", RenderOptions(project=folder)) for name, result in results.items()}
    point = {"date": "2026-01-01", "subject": "Be generous " * 9, "library_hash": "", "score": 0.9, "pass_rate": 0.8}
    points = [ScoredCommit(commit=c * 40, tasks=3, tasks_scored=3, trials=3, moved={"a": -1}, **point) for c in "ab"]
    texts["history"] = render(LogResult(ref="HEAD", commits=points), "html")
    rule = {"path": "prompts/a/long/way/down/system.md", "text": "Refund once, " * 12, "tasks": list("abcdef")}
    lines = [CoveredLine(line=n, status=one, **rule) for n, one in enumerate(("guarded", "unguarded", "unknown"))]
    covered = CoverageResult(version=results["diff"].head, error_rate=0.01, tasks=7, idle_tasks=["g"], lines=lines)
    texts["coverage"] = render(covered.amended(**drafted()), "html")
    for name, text in texts.items():
        (folder / f"{name}.html").write_text(text)
    return {name: (folder / f"{name}.html").as_uri() for name in texts}


@pytest.fixture(scope="module")
def axe():
    return (node_modules_with("axe", ["axe-core@4"]) / "axe-core/axe.min.js").read_text()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("screen", [PHONE, DESK], ids=["phone", "desk"])
@pytest.mark.parametrize("name", ["diff", "run", "models", "history", "coverage"])
def test_every_page_fits_and_is_accessible(visit, pages, axe, name, screen, scheme):
    assert_fits_and_is_accessible(visit(pages[name], color_scheme=scheme, **screen), axe)


def assert_fits_and_is_accessible(page, axe):
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    beyond = "[...document.querySelectorAll('body *')].filter(one => one.getBoundingClientRect().right > innerWidth)"
    assert page.evaluate(f"{beyond}.map(one => one.outerHTML.slice(0, 80))") == []
    page.evaluate(axe)
    found = page.evaluate("axe.run({preload: false})")
    assert [(one["id"], one["nodes"][0]["html"]) for one in found["violations"]] == [] and found["passes"]


@pytest.mark.parametrize("scripts", [True, False])
def test_pictures_show_a_pdf_is_saved_and_nothing_attached_runs(project, upstream, visit, axe, scripts):
    upstream.reply = lambda body: "A receipt."
    large_pdf = PDF + bytes(3_000_000)
    project.write("agent.py", ATTACHING_AGENT)
    project.write("attached/receipt.png", png(side=600))
    project.write("attached/terms.pdf", large_pdf)
    project.write("attached/logo.svg", '<svg xmlns="http://www.w3.org/2000/svg" onload="console.log(1)"/>')
    project.write("attached/page.html", "</pre></style><script>console.log(2)</script>" + "x" * 300)
    project.task("total", "receipt")
    project.commit()
    project.spawn("run", "-o", "report.html").communicate()  # Playwright has an event loop running in this process
    page = visit(f"{(project.path / 'report.html').as_uri()}#total", java_script_enabled=scripts, **PHONE)
    small = page.locator(".attached .picture")
    assert small.bounding_box()["width"] == small.bounding_box()["height"] == 200
    small.click()
    expect(page.locator("[role=img].picture")).to_be_in_viewport()
    page.locator(".attached", has_text="page.html").click()
    expect(page.locator("pre", has_text="<script>console.log(2)")).to_be_visible()
    with page.expect_download() as saved:
        page.get_by_text("Save terms.pdf").click()
    assert saved.value.path().read_bytes() == large_pdf
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if scripts:
        page.evaluate(axe)
        assert [one["id"] for one in page.evaluate("axe.run({preload: false})")["violations"]] == []


def command_page(project, *args):
    """The exit code of a real command, and the address of its page."""
    done = project.spawn(*args, "-o", "../report.html")  # Playwright has an event loop running in this process
    done.communicate()
    return done.returncode, (project.path.parent / "report.html").as_uri()


@pytest.fixture
def curt(project):
    """A branch whose prompt breaks the task `kind`."""
    project.write("prompt.txt", "Greet them.\nBe good.\n")
    project.task("kind", "good", input={"message": "Where is my parcel?"})
    project.branch()
    project.write("prompt.txt", "Greet them.\nBe curt.\n")
    project.commit("Save words")
    return project


def test_a_blamed_diff_has_the_input_both_answers_and_the_reason_on_a_phones_first_screen(curt, visit, axe):
    code, address = command_page(curt, "diff", "main..HEAD", "--blame")
    page = visit(address, **PHONE)
    assert code == 1 and page.locator("h2").all_inner_texts()[:5] == [
        "What broke",
        "What changed in what the model was sent",
        "Cost",
        "Next steps",
        "The suite",
    ]
    card = page.locator("[id='@broke']")
    for selector, words in [
        (".user", "parcel?"),
        (".agent", "Be good."),
        (".agent", "Be curt."),
        (".check", "good"),
    ]:
        expect(card.locator(selector, has_text=words)).to_be_in_viewport()
    expect(card).to_contain_text(re.compile(r"prompt.txt:2\s+from \w+ Save words"))
    expect(card.locator(".added mark")).to_have_text("curt")
    page.get_by_role("link", name="Next steps").click()
    expect(page.locator(".command", has_text="agenteval blame kind main..HEAD --patch")).to_be_in_viewport()
    assert_fits_and_is_accessible(page, axe)


def test_a_refusal_shows_the_edit_and_its_commands_can_be_pasted(curt, visit, axe):
    curt.task("kind", "curt", input={"message": "Where is my parcel?"})
    curt.commit()
    code, address = command_page(curt, "diff", "main..HEAD")
    page = visit(address, **PHONE)
    assert code == 3
    expect(page.locator("h1")).to_contain_text("Refused")
    expect(page.get_by_role("heading", name="kind edited")).to_be_in_viewport()
    assert_fits_and_is_accessible(page, axe)

    def paste(words):
        page.locator(".command", has_text=words).first.click()
        return shlex.split(page.evaluate("getSelection().toString()"))[1:]

    code, address = command_page(curt, *paste("--tasks-from both"))
    page = visit(address, **PHONE)
    assert code == 1
    expect(page.locator("[id='@edits']")).to_contain_text("passes the old version in 0 of")
    expect(page.locator("[id='@edits'] .added")).to_contain_text("curt")
    assert_fits_and_is_accessible(page, axe)
    curt.git(*paste("Agenteval-Accept"))
    assert command_page(curt, "diff", "main..HEAD", "--tasks-from", "both")[0] == 0


def test_an_outage_is_not_shown_as_a_pass_or_as_a_broken_task(curt, upstream, visit, axe):
    upstream.reply = lambda body: Raw({"error": {"message": "Incorrect API key provided."}}, 401)
    code, address = command_page(curt, "diff", "main..HEAD")
    page = visit(address, **PHONE)
    assert code == 4
    for words in ("Incomplete", "does not show that it is safe to merge", "refused the key"):
        expect(page.get_by_text(words).first).to_be_in_viewport()
    expect(page.get_by_role("heading", name=re.compile("What broke|The suite"))).to_have_count(0)
    assert_fits_and_is_accessible(page, axe)


@pytest.mark.parametrize("scripts", [True, False])
def test_a_link_opens_its_task_or_its_trial(visit, pages, scripts):
    page = visit(f"{pages['diff']}#{quote('late refund/退款', safe='')}", java_script_enabled=scripts)
    expect(page.locator(".task .first-difference")).to_be_visible()
    page.goto(f"{pages['diff']}#steady")
    expect(page.locator("#steady")).to_be_in_viewport()
    page.locator("article", has_text="max_calls").get_by_role("link").click()
    expect(page.locator(".trial[open] .check.failed")).to_be_in_viewport()
    expect(page.locator(".trial[open] summary")).to_contain_text("Trial 2")


def test_opening_a_task_names_it_in_the_address_and_a_long_result_expands(visit, pages):
    page = visit(pages["diff"])
    page.locator(".task > summary", has_text="steady").click()
    assert page.url.endswith("#steady")
    whole = page.locator("#steady .more p")
    expect(whole).to_be_hidden()
    page.locator("#steady .more summary").click()
    assert whole.inner_text().endswith("the end")


def test_counts_agree_with_the_rows_that_they_filter(visit, pages):
    page = visit(pages["diff"])
    links = page.locator("[data-filter]").all()
    for link in links:
        told = (
            link.inner_text() if link.get_attribute("data-filter") == "label" else link.locator("+ small").inner_text()
        )
        link.click()
        expect(page.locator(SHOWN)).to_have_count(int(re.search(r"\d+", told)[0]))
    assert len(links) == 4


def test_filters_combine_clear_and_hold_after_going_back(visit, pages):
    page = visit(pages["diff"])
    for words, count in [("latecomer", 1), ("max_calls", 1), ("tag", 0), ("l2", 3), ("refunds", 2)]:
        page.get_by_label("Filter tasks").fill(words)
        expect(page.locator(SHOWN)).to_have_count(count)
    page.get_by_label("Status").select_option("unchanged")
    page.goto("about:blank")
    page.go_back()
    expect(page.get_by_label("Status")).to_have_value("unchanged")
    expect(page.locator(SHOWN)).to_have_count(1)
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(SHOWN)).to_have_count(3)


def test_the_address_keeps_the_filters_through_links_going_back_and_a_reload(visit, pages):
    page = visit(pages["diff"])
    page.get_by_label("Filter tasks").fill("refunds")
    page.get_by_label("Status").select_option("unchanged")
    for move in (page.get_by_role("link", name="Suite").click, page.go_back, page.reload):
        move()
        expect(page.get_by_label("Filter tasks")).to_have_value("refunds")
        expect(page.locator(SHOWN)).to_have_count(1)
    page.locator(f"{SHOWN} > summary").click()
    sent_on = visit(page.url)
    expect(sent_on.locator(SHOWN)).to_have_count(1)
    expect(sent_on.locator("#steady")).to_be_in_viewport()
    page.locator("a.title").first.click()  # to a task that the filters hide
    expect(page.locator(SHOWN)).to_have_count(3)
    page.go_back()
    expect(page.locator(SHOWN)).to_have_count(1)


def test_any_address_opens_the_page_and_any_id_has_an_address(visit, tmp_path):
    ids = ["50%", "a?words=b", "late@noon"]
    address = written(run({id: trial(0) for id in ids}), tmp_path)
    page = visit(f"{address}#50%")
    expect(page.locator(".task[open] > summary code")).to_have_text("50%")
    page.goto(f"{address}#%E9?status=gone")
    expect(page.locator(SHOWN)).to_have_count(3)
    for id in ids[1:]:
        page.locator(".task > summary", has_text=id).click()
        page.reload()
        expect(page.locator(".task[open] > summary code")).to_have_text(id)


def test_each_side_of_a_trial_leads_to_its_system_prompt_and_back(visit, pages):
    page = visit(f"{pages['diff']}#{quote('late refund/退款', safe='')}")
    for side, rule in enumerate(["Refund once.", "Refund twice."]):
        page.locator(".task[open] .step.system a").nth(side).click()
        expect(page.locator("pre", has_text=rule)).to_be_in_viewport()
        page.go_back()
        expect(page.locator(".task[open] > summary")).to_be_in_viewport()


def test_the_filters_of_several_models_cover_every_model(visit, tmp_path):
    slip = trial(0.5, "forgot to sign")
    slip.failures[0].labels = ["FORMAT_ERROR"]
    runs = [run({"a": one, "b": trial(1)}, model=name) for name, one in (("weak", trial(0)), ("strong", slip))]
    page = visit(written(side_by_side(runs), tmp_path))
    page.get_by_role("link", name="FORMAT_ERROR 1").click()
    page.get_by_label("Filter tasks").fill("forgot")
    expect(page.locator(f"{SHOWN} > summary code")).to_have_text("a")


def test_five_thousand_tasks_by_keyboard_alone(visit, many):
    page = visit(many)
    expect(page.locator("h1")).to_have_text("Regressed: 10 tasks.")
    expect(page.locator("[id='@broke'] .card")).to_have_count(5)
    expect(page.locator("[id='@broke'] > p a")).to_have_count(5)
    page.keyboard.press("/")
    page.keyboard.type("task_499")
    expect(page.locator(SHOWN)).to_have_count(10)
    for key in ("Enter", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".task[open] > summary")).to_contain_text("task_4991")
    base, head = (cell.bounding_box() for cell in page.locator(".task[open] .step.user").all())
    assert base["y"] == head["y"] and base["x"] + base["width"] < head["x"]
    page.goto(f"{many}#task_0001")
    expect(page.locator(".task[open] > summary", has_text="task_0001")).to_be_in_viewport()


def test_follows_the_systems_theme_until_switched_and_then_keeps_that(visit, pages):
    page = visit(pages["diff"], color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    page.get_by_role("button", name="Light / dark").press("Enter")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_hostile_text_is_shown_and_fits_a_phone(visit, tmp_path):
    page = visit(written(hostile(tmp_path), tmp_path), **PHONE)
    page.locator(".task > summary").first.click()
    expect(page.locator(".task[open] .step.faulty")).to_contain_text("<script>window.hit=1</script>")
    assert page.evaluate("[window.hit, document.images.length, document.documentElement.scrollWidth]") == [None, 0, 320]
