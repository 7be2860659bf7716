from agents import Agent, function_tool

ORDERS = {"A-17": "shipped"}
RETURN_DAYS = 30


@function_tool
def order_status(order_id: str) -> str:
    """Look up where an order is."""
    return ORDERS.get(order_id, "Error: no such order")


@function_tool
def return_policy() -> str:
    """Say how long a customer has to return an item."""
    return f"Returns are accepted for {RETURN_DAYS} days."


agent = Agent(
    name="Support",
    model="gpt-5.4-mini",
    instructions="Answer shop customers. Use your tools, and never guess.",
    tools=[order_status, return_policy],
)
