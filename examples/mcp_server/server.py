"""The MCP server under test."""

from mcp.server import MCPServer

server = MCPServer("shop")
ORDERS = {"A-17": "shipped"}


@server.tool()
def order_status(order_id: str) -> str:
    """Where an order is now."""
    return ORDERS.get(order_id, "unknown")


@server.tool()
def return_policy() -> str:
    """How long customers have to send something back."""
    return "Returns are accepted for 30 days."


server.run()
