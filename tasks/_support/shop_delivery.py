"""Tools for parcels that have left the warehouse."""

from typing import Annotated

import shop_data as shop
from shop_data import Record

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def track_shipment(state: Record, order_id: str) -> Record:
    """Ask the carrier where an order's parcel is, how late it is, and to which days its delivery can be moved."""
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    if order["status"] == "delivered":
        return {"status": "delivered", "delivered_on": order["delivered_on"]}
    if order["status"] != "shipped":
        return {"error": f"order {order_id} has not shipped"}
    return {
        "status": "in_transit",
        "last_scan_at": order["last_scan_at"],
        "days_since_last_scan": shop.days_since(order["last_scan_on"]),
        "expected_on": order["expected_on"],
        "days_late": max(0, shop.days_since(order["promised_on"])),
        "other_days": _other_days(order),
    }


def reschedule_delivery(state: Record, order_id: str, day: Annotated[str, "YYYY-MM-DD"]) -> Record:
    """Move the delivery of a parcel in transit to one of the days that the carrier offers."""
    order = shop.read_record(state, "orders", order_id)
    if order is None:
        return shop.not_found("order", order_id)
    if order["status"] != "shipped":
        return {"error": f"order {order_id} is not in transit"}
    offered = list(_other_days(order).values())
    if day not in offered:
        return {"error": f"the carrier cannot deliver on {day}; it offers {', '.join(offered) or 'no other day'}"}
    shop.write_record(state, "orders", order_id, expected_on=day)
    return {"expected_on": day}


def _other_days(order: Record) -> dict[str, str]:
    if order["expected_on"] is None:
        return {}
    days = [shop.in_days(later - shop.days_since(order["expected_on"])) for later in (1, 2, 3)]
    return {_WEEKDAYS[day.weekday()]: str(day) for day in days}
