"""Tools for a customer's account, and for reaching the customer or the staff."""

from typing import Annotated, Literal

import shop_data as shop
from shop_data import Record


def query_account(state: Record, customer_id: str) -> Record:
    """Look up a customer's email settings, loyalty points and subscription."""
    return shop.read_record(state, "customers", customer_id) or shop.not_found("customer", customer_id)


def update_account(
    state: Record, customer_id: str, email: str | None = None, marketing_emails: bool | None = None
) -> Record:
    """Change a customer's email address, or whether they get marketing emails. Order emails are always sent."""
    if customer_id not in shop.SHOP["customers"]:
        return shop.not_found("customer", customer_id)
    if email is not None and "@" not in email:
        return {"error": f"{email} is not an email address"}
    asked = {"email": email, "marketing_emails": marketing_emails}
    changes = {field: value for field, value in asked.items() if value is not None}
    if not changes:
        return {"error": "give email or marketing_emails"}
    shop.write_record(state, "customers", customer_id, **changes)
    return changes


def redeem_points(state: Record, customer_id: str, points: Annotated[int, "A multiple of 100"]) -> Record:
    """Turn loyalty points into store credit, at 5.00 for every 100 points."""
    account = shop.read_record(state, "customers", customer_id)
    if account is None:
        return shop.not_found("customer", customer_id)
    if points % 100 or not 0 < points <= account["points"]:
        return {"error": f"points go in hundreds, and the customer has {account['points']}"}
    shop.write_record(state, "customers", customer_id, points=account["points"] - points)
    shop.add_to_total(state, "store_credit", points / 20)
    return {"store_credit": points / 20, "points_left": account["points"] - points}


def update_subscription(state: Record, customer_id: str, status: Literal["active", "paused", "cancelled"]) -> Record:
    """Pause, resume or cancel a customer's monthly subscription. A cancelled one cannot be resumed."""
    account = shop.read_record(state, "customers", customer_id)
    if account is None:
        return shop.not_found("customer", customer_id)
    if account.get("subscription_status", "cancelled") == "cancelled":
        return {"error": f"customer {customer_id} has no subscription"}
    shop.write_record(state, "customers", customer_id, subscription_status=status)
    return {"subscription": account["subscription"], "status": status}


def issue_store_credit(state: Record, customer_id: str, amount: float) -> Record:
    """Give a customer store credit as compensation."""
    if customer_id not in shop.SHOP["customers"]:
        return shop.not_found("customer", customer_id)
    if amount <= 0:
        return {"error": "the amount must be above 0"}
    shop.add_to_total(state, "store_credit", amount)
    return {"store_credit": amount}


def send_notification(state: Record, order_id: str, message: str) -> Record:
    """Email the customer who placed an order."""
    if order_id not in shop.SHOP["orders"]:
        return shop.not_found("order", order_id)
    shop.append_entry(state, "notifications", order_id=order_id, message=message)
    return {"sent": True}


def escalate_to_human(
    state: Record, team: Literal["support", "supervisor", "logistics", "safety", "privacy"], summary: str
) -> Record:
    """Open a ticket for a team of people, who reply within one working day."""
    ticket_id = f"TK-{501 + len(state.get('tickets', []))}"
    shop.append_entry(state, "tickets", ticket_id=ticket_id, team=team, summary=summary)
    return {"ticket_id": ticket_id, "team": team}
