"""A module for each page of the reference. Its `blocks()` gives the page's headings, paragraphs and tables."""
