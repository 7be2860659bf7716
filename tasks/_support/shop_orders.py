"""Tools to look up orders, and to change them before they ship."""

from typing import Annotated

import shop_data as shop
from shop_data import Record


def query_order(state: Record, order_id: Annotated[str, "Such as ORD-2024-1234"]) -> Record:
    """Look up an order: its customer, status, items, payments and refunds."""
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    for item in order["items"]:
        product = shop.SHOP["products"][item["sku"]]
        item.update(name=product["name"], name_zh=product["name_zh"])
    return {"order_id": order_id, **order, "total": shop.price_of(order["items"]), "today": str(shop.TODAY)}


def query_user_history(state: Record, customer_id: str) -> Record:
    """List a customer's orders, newest first."""
    if customer_id not in shop.SHOP["customers"]:
        return shop.not_found("customer", customer_id)
    orders = [query_order(state, order_id) for order_id in shop.SHOP["orders"]]
    own = [order for order in orders if order["customer_id"] == customer_id]
    own.sort(key=lambda order: order["placed_on"], reverse=True)
    return {"orders": [{key: order[key] for key in ("order_id", "status", "placed_on", "items")} for order in own]}


def cancel_order(state: Record, order_id: str) -> Record:
    """Cancel a whole order that has not shipped. The payment goes back by itself."""
    order = _unshipped(state, order_id)
    if "error" in order:
        return order
    shop.write_record(state, "orders", order_id, status="cancelled")
    return {"status": "cancelled", **shop.pay_back(state, order_id, order, shop.balance_of(order))}


def remove_order_item(state: Record, order_id: str, sku: str) -> Record:
    """Take one product off an order that has not shipped. Its price goes back by itself."""
    order = _unshipped(state, order_id)
    if "error" in order:
        return order
    item = shop.item_in(order, sku)
    if item is None:
        return shop.not_found("item", sku)
    if order["items"] == [item]:
        return {"error": "that is the order's only item; cancel the order instead"}
    shop.write_record(state, "orders", order_id, items=[other for other in order["items"] if other is not item])
    return {"removed": sku, **shop.pay_back(state, order_id, order, shop.price_of([item]))}


def change_address(state: Record, order_id: str, address: Annotated[str, "Street and city"], postcode: str) -> Record:
    """Change where an order that has not shipped will be delivered."""
    order = _unshipped(state, order_id)
    if "error" in order:
        return order
    if not (len(postcode) == 6 and postcode.isdigit()):
        return {"error": "a postcode has six digits"}
    shop.write_record(state, "orders", order_id, address=address, postcode=postcode)
    return {"address": address, "postcode": postcode}


def upgrade_shipping(state: Record, order_id: str) -> Record:
    """Switch an order that has not shipped to next-day express delivery, for a fee of 15.00."""
    order = _unshipped(state, order_id)
    if "error" in order:
        return order
    shop.write_record(state, "orders", order_id, shipping="express")
    return {"shipping": "express", "fee": 15.0, "expected_on": str(shop.in_days(1))}


def issue_invoice(state: Record, order_id: str, company: str, tax_id: str) -> Record:
    """Email a company invoice (fapiao) for an order."""
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    if "invoice" in order:
        return {"error": f"order {order_id} already has an invoice"}
    shop.write_record(state, "orders", order_id, invoice={"company": company, "tax_id": tax_id})
    return {"invoice_id": f"INV-{order_id[-4:]}", "amount": shop.price_of(order["items"])}


def _unshipped(state: Record, order_id: str) -> Record:
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    if order["status"] != "processing":
        return {"error": f"order {order_id} is already {order['status']} and can no longer be changed"}
    return order
