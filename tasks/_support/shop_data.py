"""The shop's records: shop.json, overlaid field by field with a trial's `state`.

A task can therefore alter an order or an account in its own `state`, and check a change at the same path.
"""

import copy
import json
from datetime import date, timedelta
from pathlib import Path
from typing import Any

Record = dict[str, Any]

SHOP: Record = json.loads(Path(__file__).with_name("shop.json").read_text(encoding="utf-8"))
TODAY = date.fromisoformat(SHOP["today"])  # fixed, so that no task changes its answer overnight


def read_record(state: Record, table: str, key: str) -> Record | None:
    if key not in SHOP[table]:
        return None
    return copy.deepcopy({**SHOP[table][key], **state.get(table, {}).get(key, {})})


def write_record(state: Record, table: str, key: str, **fields: Any) -> None:
    state.setdefault(table, {}).setdefault(key, {}).update(fields)


def append_entry(state: Record, log: str, **fields: Any) -> int:
    """Add an entry to a list in the state, and return its number, from 1."""
    state.setdefault(log, []).append(fields)
    return len(state[log])


def add_to_total(state: Record, total: str, amount: float) -> None:
    state[total] = round(state.get(total, 0) + amount, 2)


def not_found(kind: str, key: str) -> Record:
    return {"error": f"{kind} {key} was not found"}


def days_since(day: str) -> int:
    return (TODAY - date.fromisoformat(day)).days


def in_days(days: int) -> date:
    return TODAY + timedelta(days=days)


def item_in(order: Record, sku: str) -> Record | None:
    return next((item for item in order["items"] if item["sku"] == sku), None)


def price_of(items: list[Record]) -> float:
    return round(sum(item["quantity"] * item["unit_price_paid"] for item in items), 2)


def balance_of(order: Record) -> float:
    """What the customer has paid for an order and not had back."""
    return round(sum(order["payments"]) - sum(refund["amount"] for refund in order.get("refunds", [])), 2)


def pay_back(state: Record, order_id: str, order: Record, amount: float) -> Record:
    earlier = order.get("refunds", [])
    refund = {"refund_id": f"RF-{order_id[-4:]}-{len(earlier) + 1}", "amount": amount, "arrives_by": str(in_days(7))}
    write_record(state, "orders", order_id, refunds=[*earlier, refund])
    return dict(refund)
