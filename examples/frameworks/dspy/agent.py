import dspy

dspy.configure(lm=dspy.LM("openai/gpt-5.4-mini"))

ORDERS = {"A-17": "shipped"}
RETURN_DAYS = 30


def order_status(order_id: str) -> str:
    """Look up where an order is."""
    return ORDERS.get(order_id, "Error: no such order")


def return_policy() -> str:
    """Say how long a customer has to return an item."""
    return f"Returns are accepted for {RETURN_DAYS} days."


class Support(dspy.Signature):
    """Answer shop customers. Use your tools, and never guess."""

    question: str = dspy.InputField()
    answer: str = dspy.OutputField()


agent = dspy.ReAct(Support, tools=[order_status, return_policy])
