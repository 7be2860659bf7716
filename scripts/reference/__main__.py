"""Writes the reference. `make docs` runs this, and a test holds the pages current."""

from scripts.reference import made_pages

for path, text in made_pages().items():
    path.write_text(text, "utf-8")
