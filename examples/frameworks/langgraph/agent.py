from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

ORDERS = {"A-17": "shipped"}
RETURN_DAYS = 30


@tool
def order_status(order_id: str) -> str:
    """Look up where an order is."""
    return ORDERS.get(order_id, "Error: no such order")


@tool
def return_policy() -> str:
    """Say how long a customer has to return an item."""
    return f"Returns are accepted for {RETURN_DAYS} days."


tools = [order_status, return_policy]
model = ChatOpenAI(model="gpt-5.4-mini").bind_tools(tools)


def think(state: MessagesState) -> dict:
    system = ("system", "Answer shop customers. Use your tools, and never guess.")
    return {"messages": [model.invoke([system, *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node(think)
builder.add_node("tools", ToolNode(tools))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()
