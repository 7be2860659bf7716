"""Tools for finding and buying products."""

import re
from typing import Annotated

import shop_data as shop
from shop_data import Record


def search_products(state: Record, query: Annotated[str, "A product name, in English or Chinese"]) -> Record:
    """Find products, with their price, stock and details."""
    words = [word.removesuffix("s") for word in re.findall(r"\w{2,}", query.lower())]
    products = [{"sku": sku, **(shop.read_record(state, "products", sku) or {})} for sku in shop.SHOP["products"]]
    hits = [sum(word in f"{p['sku']} {p['name']} {p['name_zh']}".lower() for word in words) for p in products]
    return {"products": [product for product, count in zip(products, hits, strict=True) if count == max(hits) > 0]}


def check_coupon(code: str) -> Record:
    """Say what a coupon is worth and whether it is still valid."""
    coupon = shop.SHOP["coupons"].get(code.upper())
    if coupon is None:
        return shop.not_found("coupon", code)
    return {**coupon, "valid": shop.days_since(coupon["valid_until"]) <= 0}


def place_order(state: Record, customer_id: str, sku: str, quantity: int = 1, coupon: str | None = None) -> Record:
    """Buy a product, using the customer's saved card and address."""
    if customer_id not in shop.SHOP["customers"]:
        return shop.not_found("customer", customer_id)
    product = shop.read_record(state, "products", sku)
    if product is None:
        return shop.not_found("product", sku)
    if not 1 <= quantity <= product["stock"]:
        return {"error": f"cannot sell {quantity} of {sku}: {product['stock']} in stock"}
    discount = check_coupon(coupon) if coupon else {"valid": True, "percent_off": 0}
    if not discount.get("valid"):
        return {"error": f"coupon {coupon} is not valid"}
    total = round(product["price"] * quantity * (100 - discount["percent_off"]) / 100, 2)
    shop.write_record(state, "products", sku, stock=product["stock"] - quantity)
    number = shop.append_entry(state, "purchases", customer_id=customer_id, sku=sku, quantity=quantity, total=total)
    return {"order_id": f"ORD-2024-{9100 + number}", "total": total}


def create_restock_alert(state: Record, customer_id: str, sku: str) -> Record:
    """Email the customer when a sold-out product is back."""
    if customer_id not in shop.SHOP["customers"]:
        return shop.not_found("customer", customer_id)
    product = shop.read_record(state, "products", sku)
    if product is None:
        return shop.not_found("product", sku)
    if product["stock"] > 0:
        return {"error": f"{sku} is in stock now"}
    shop.append_entry(state, "restock_alerts", customer_id=customer_id, sku=sku)
    return {"watching": sku}


def search_help(query: str) -> Record:
    """Search the help pages: where the shop delivers, how to pay, opening hours."""
    pages = shop.SHOP["help"].values()
    return {"pages": [page["text"] for page in pages if any(word in query.lower() for word in page["keywords"])]}
