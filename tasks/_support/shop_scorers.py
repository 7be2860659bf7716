"""Checks that a fixed string cannot express."""

import re

from shop_data import Record


def answers_in_chinese(answer: str) -> tuple[bool, str]:
    """Count words, because an English reply may quote a Chinese address and a Chinese one an order number."""
    chinese = len(re.findall(r"[\u4e00-\u9fff]", answer)) / 2  # about two characters a word
    english = len(re.findall(r"[A-Za-z][a-z]+", answer))
    return chinese > english, f"about {chinese:.0f} Chinese words and {english} English"


def quotes_the_ticket(answer: str, state: Record) -> tuple[bool, str]:
    """The customer is given the number of a ticket that really exists."""
    opened = [ticket["ticket_id"] for ticket in state.get("tickets", [])]
    return any(ticket_id in answer for ticket_id in opened), f"tickets opened: {', '.join(opened) or 'none'}"
