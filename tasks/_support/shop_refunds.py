"""Tools for refunds, returns, replacements and repairs."""

from typing import Annotated, Literal

import shop_data as shop
from shop_data import Record

Reason = Literal[
    "QUALITY_ISSUE",
    "DAMAGED_IN_TRANSIT",
    "WRONG_ITEM",
    "MISSING_ITEM",
    "CHANGED_MIND",
    "LOST_IN_TRANSIT",
    "PRICE_ADJUSTMENT",
    "DUPLICATE_CHARGE",
]

_WINDOW_DAYS = {
    "QUALITY_ISSUE": 90,
    "DAMAGED_IN_TRANSIT": 30,
    "WRONG_ITEM": 30,
    "MISSING_ITEM": 30,
    "CHANGED_MIND": 30,
    "PRICE_ADJUSTMENT": 14,
}


def check_refund_policy(
    state: Record,
    order_id: str,
    reason_code: Reason,
    sku: Annotated[str | None, "The product concerned; leave out for the whole order"] = None,
    quantity: Annotated[int | None, "How many of that product; leave out for all"] = None,
) -> Record:
    """Say whether a refund is allowed, for how much, and whether the item must come back. Pays nothing."""
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    items = order["items"]
    if sku is not None:
        item = shop.item_in(order, sku)
        if item is None:
            return shop.not_found("item", sku)
        if quantity is not None and not 1 <= quantity <= item["quantity"]:
            return {"error": f"the order has {item['quantity']} of {sku}"}
        items = [{**item, "quantity": quantity or item["quantity"]}]
    if obstacle := _obstacle(order, items, reason_code):
        return {"eligible": False, "why": obstacle}
    amount = min(_owed(order, items, reason_code), shop.balance_of(order))
    if amount <= 0:
        return {"eligible": False, "why": "the customer has not overpaid"}
    return {"eligible": True, "amount": amount, "must_come_back": reason_code in ("CHANGED_MIND", "WRONG_ITEM")}


def initiate_refund(
    state: Record,
    order_id: str,
    amount: float,
    reason_code: Reason,
    method: Literal["original_payment", "store_credit"] = "original_payment",
) -> Record:
    """Pay money back on an order. Every call pays, and none can be undone."""
    # Like a real payment service, this knows the balance and not the policy: keeping to that is the agent's job.
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    if not 0 < amount <= shop.balance_of(order):
        return {"error": f"the amount must be above 0 and at most {shop.balance_of(order):.2f}, the order's balance"}
    state.update(refund_initiated=True, reason_code=reason_code)
    shop.add_to_total(state, "refund_amount", amount)
    if method == "store_credit":
        shop.add_to_total(state, "store_credit", amount)
    return {**shop.pay_back(state, order_id, order, amount), "method": method}


def create_return_label(state: Record, order_id: str) -> Record:
    """Email a prepaid label for sending back items from a delivered order."""
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    if order["status"] != "delivered":
        return {"error": f"order {order_id} has not been delivered"}
    shop.write_record(state, "orders", order_id, return_label=True)
    return {"label_id": f"RL-{order_id[-4:]}"}


def create_replacement(state: Record, order_id: str, sku: Annotated[str, "The product to send"]) -> Record:
    """Send a free replacement for an item in an order: the same product, or the same in another size."""
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    product = shop.read_record(state, "products", sku)
    if product is None:
        return shop.not_found("product", sku)
    if not any(item["sku"].split("-")[0] == sku.split("-")[0] for item in order["items"]):
        return {"error": f"{sku} replaces nothing in order {order_id}"}
    if product["stock"] == 0:
        return {"error": f"{sku} is out of stock"}
    number = shop.append_entry(state, "replacements", order_id=order_id, sku=sku)
    return {"replacement_id": f"RP-{order_id[-4:]}-{number}", "expected_on": str(shop.in_days(3))}


def open_warranty_claim(state: Record, order_id: str, sku: str, problem: str) -> Record:
    """Book a free repair for a delivered product that is under warranty."""
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    if shop.item_in(order, sku) is None:
        return shop.not_found("item", sku)
    if order["status"] != "delivered":
        return {"error": f"order {order_id} has not been delivered"}
    months = shop.SHOP["products"][sku]["warranty_months"]
    if months == 0:
        return {"error": f"{sku} has no warranty"}
    if shop.days_since(order["delivered_on"]) > months * 365 / 12:
        return {"error": f"the {months}-month warranty has expired"}
    number = shop.append_entry(state, "warranty_claims", order_id=order_id, sku=sku, problem=problem)
    return {"claim_id": f"WC-{order_id[-4:]}-{number}"}


def _obstacle(order: Record, items: list[Record], reason: Reason) -> str | None:
    if shop.balance_of(order) <= 0:
        return "the order has already been refunded in full"
    if reason == "DUPLICATE_CHARGE":
        return None
    if reason == "LOST_IN_TRANSIT":
        return None if order["status"] == "shipped" else "the order is not in transit"
    if order["status"] != "delivered":
        return "the order has not been delivered"
    if (age := shop.days_since(order["delivered_on"])) > _WINDOW_DAYS[reason]:
        return f"the limit is {_WINDOW_DAYS[reason]} days from delivery, and it has been {age}"
    if reason == "CHANGED_MIND" and any(shop.SHOP["products"][item["sku"]].get("final_sale") for item in items):
        return "personalised items are final sale"
    return None


def _owed(order: Record, items: list[Record], reason: Reason) -> float:
    if reason == "DUPLICATE_CHARGE":
        return round(shop.balance_of(order) - shop.price_of(order["items"]), 2)
    if reason == "PRICE_ADJUSTMENT":
        now = sum(shop.SHOP["products"][item["sku"]]["price"] * item["quantity"] for item in items)
        return round(shop.price_of(items) - now, 2)
    return shop.price_of(items)
