from smolagents import CodeAgent, OpenAIModel, tool

ORDERS = {"A-17": "shipped"}
RETURN_DAYS = 30


@tool
def order_status(order_id: str) -> str:
    """Look up where an order is.

    Args:
        order_id: The number on the receipt.
    """
    return ORDERS.get(order_id, "Error: no such order")


@tool
def return_policy() -> str:
    """Say how long a customer has to return an item."""
    return f"Returns are accepted for {RETURN_DAYS} days."


agent = CodeAgent(
    model=OpenAIModel("gpt-5.4-mini"),
    instructions="Answer shop customers. Use your tools, and never guess.",
    tools=[order_status, return_policy],
)
