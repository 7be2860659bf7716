import argparse

from anthropic import Anthropic, beta_tool

ORDERS = {"A-17": "shipped"}
RETURN_DAYS = 30


@beta_tool
def order_status(order_id: str) -> str:
    """Look up where an order is."""
    return ORDERS.get(order_id, "Error: no such order")


@beta_tool
def return_policy() -> str:
    """Say how long a customer has to return an item."""
    return f"Returns are accepted for {RETURN_DAYS} days."


parser = argparse.ArgumentParser(description="Ask the shop's support agent.")
parser.add_argument("question")
runner = Anthropic().beta.messages.tool_runner(
    model="claude-haiku-4-5",
    max_tokens=1024,
    system="Answer shop customers. Use your tools, and never guess.",
    tools=[order_status, return_policy],
    messages=[{"role": "user", "content": parser.parse_args().question}],
    stream=True,
)
print("".join(block.text for block in runner.until_done().content if block.type == "text"))
