from crewai.tools import tool

ORDERS = {"A-17": "shipped"}
RETURN_DAYS = 30


@tool("Order status")
def order_status(order_id: str) -> str:
    """Look up where an order is."""
    return ORDERS.get(order_id, "Error: no such order")


@tool("Return policy")
def return_policy() -> str:
    """Say how long a customer has to return an item."""
    return f"Returns are accepted for {RETURN_DAYS} days."
