from langchain_core.messages import AIMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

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


tools = {one.name: one for one in (order_status, return_policy)}
model = ChatOpenAI(model="gpt-5.4-mini")
prompt = ChatPromptTemplate(
    [
        ("system", "Answer shop customers. Use your tools, and never guess."),
        ("placeholder", "{chat_history}"),
        ("user", "{question}"),
        ("placeholder", "{lookups}"),
    ]
)


def look_up(request: AIMessage) -> list:
    return [request, *(tools[call["name"]].invoke(call) for call in request.tool_calls)]


chain = RunnablePassthrough.assign(lookups=prompt | model.bind_tools(list(tools.values())) | look_up) | prompt | model
