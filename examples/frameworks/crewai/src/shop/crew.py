from crewai import Agent, Crew, Task
from crewai.project import CrewBase, agent, crew, task

from shop.tools import order_status, return_policy


@CrewBase
class ShopCrew:
    @agent
    def clerk(self) -> Agent:
        return Agent(config=self.agents_config["clerk"], tools=[order_status, return_policy])

    @task
    def reply(self) -> Task:
        return Task(config=self.tasks_config["reply"])

    @crew
    def crew(self) -> Crew:
        return Crew(agents=self.agents, tasks=self.tasks)
