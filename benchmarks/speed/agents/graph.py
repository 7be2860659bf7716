"""A LangGraph graph. agenteval is given `graph`, and the other contenders call `answer`."""

from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

model = ChatOpenAI(model="mock")
seen = []


async def respond(state):
    mark = "again" if seen else "first"
    seen.append(state["messages"][-1].content)
    reply = await model.ainvoke(state["messages"])
    return {"messages": [AIMessage(f"{mark}: {reply.content}")]}


graph = StateGraph(MessagesState).add_node(respond).add_edge(START, "respond").compile()


async def answer(message):
    state = await graph.ainvoke({"messages": [{"role": "user", "content": message}]})
    return state["messages"][-1].content
