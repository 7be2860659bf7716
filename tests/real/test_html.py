"""The HTML report in headless Chromium. `make test-real` installs the browser."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from agenteval.report.formats import render
from tests.report.built import hostile, large


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "Chromium was not found. Install it, or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def thousand(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    address = written(large(folder), folder)
    assert (folder / "report.html").stat().st_size < 6_000_000
    return address


def written(result, folder):
    (file := folder / "report.html").write_text(render(result, "html", project=folder))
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
        page.on("request", lambda request: request.url == address.partition("#")[0] or faults.append(request.url))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def test_a_thousand_tasks_by_keyboard_alone(visit, thousand):
    page = visit(thousand)
    expect(page.locator("h1")).to_have_text("Regressed: 10 tasks.")
    page.keyboard.press("/")
    page.keyboard.type("task_099")
    expect(page.locator("details:not([hidden])")).to_have_count(10)
    for key in ("Enter", "j", "j", "k", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("details[open] summary")).to_contain_text("task_0991")
    base, head = (cell.bounding_box() for cell in page.locator("details[open] .step.message").all())
    assert base["y"] == head["y"] and base["x"] + base["width"] < head["x"]


def test_slices_filter_and_the_chart_opens_a_hidden_row(visit, thousand):
    page = visit(thousand)
    page.locator("#slices").get_by_role("link", name="rare").click()
    expect(page.locator("#shown")).to_have_text("1 of 1000")
    page.get_by_label("Status").select_option("flaky")
    expect(page.locator("#none")).to_be_visible()
    page.locator("#chart a").first.click()
    expect(page.locator("details[open] summary")).to_be_focused()
    expect(page.locator("details[open] summary")).to_be_in_viewport()


def test_follows_the_systems_theme_until_switched(visit, thousand):
    page = visit(thousand, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    page.get_by_role("button", name="Light / dark").press("Enter")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_rows_open_where_scripts_are_blocked(visit, thousand):
    page = visit(thousand, java_script_enabled=False)
    page.locator("#t1 summary").press("Enter")
    expect(page.locator("#t1 .parting")).to_be_visible()


def test_hostile_text_is_shown_and_fits_a_phone(visit, tmp_path):
    page = visit(written(hostile(tmp_path), tmp_path) + "#t1", viewport={"width": 390, "height": 800})
    expect(page.locator("details[open] .step.faulty")).to_contain_text("<script>window.hit=1</script>")
    assert page.evaluate("[window.hit, document.images.length, document.documentElement.scrollWidth]") == [None, 0, 390]
