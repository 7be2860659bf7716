"""Draws docs/report.png from the demo's blocked diff. It needs Chromium. Run `python -m scripts.report_picture`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).parents[1] / "docs/report.png"
WIDTH = 1100


def write_demo_page(folder: Path) -> Path:
    agenteval = [sys.executable, "-m", "agenteval"]
    subprocess.run([*agenteval, "demo", folder], check=True)
    subprocess.run([*agenteval, "report", "-o", "report.html"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return folder / "report.html"


def draw(report: Path) -> None:
    """The page from its top to the end of what broke."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 1200}, color_scheme="light")
        page.goto(report.as_uri())
        height = page.evaluate("document.getElementById('@broke').getBoundingClientRect().bottom") + 20
        page.screenshot(path=PICTURE, clip={"x": 0, "y": 0, "width": WIDTH, "height": height})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        draw(write_demo_page(Path(scratch) / "demo"))
