from google.adk.agents import Agent

from .tools import order_status, return_policy

root_agent = Agent(
    name="support",
    model="gemini-2.5-flash",
    instruction="Answer shop customers. Use your tools, and never guess.",
    tools=[order_status, return_policy],
)
