from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

ORDERS = {"A-17": "shipped"}
RETURN_DAYS = 30


def order_status(order_id: str) -> str:
    """Look up where an order is."""
    return ORDERS.get(order_id, "Error: no such order")


def return_policy() -> str:
    """Say how long a customer has to return an item."""
    return f"Returns are accepted for {RETURN_DAYS} days."


agent = FunctionAgent(
    llm=OpenAI("gpt-5.4-mini"),
    system_prompt="Answer shop customers. Use your tools, and never guess.",
    tools=[order_status, return_policy],
)
