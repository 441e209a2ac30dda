"""smolagents or CrewAI, with no doomstop code. The arguments are the kind of agent and its task."""

import sys
from pathlib import Path


def fetch_invoice(id: str) -> str:
    """Fetch an invoice.

    Args:
        id: Its number, or "next".
    """
    with open("runs.txt", "a") as runs:
        print("ran", file=runs)
    if id != "next":
        raise TimeoutError("invoice service: timeout")
    count = len(Path("runs.txt").read_text().splitlines())
    return f"Invoice {count} is paid."


def run_smolagents(kind: str, task: str) -> object:
    import smolagents

    model = smolagents.OpenAIModel(model_id="gpt-4.1")
    tools = [smolagents.tool(fetch_invoice)]
    return getattr(smolagents, kind)(tools=tools, model=model, max_steps=30, verbosity_level=-1).run(task)


def run_crewai(task: str) -> object:
    from crewai import Agent, Crew, Task
    from crewai.tools import tool

    tools = [tool("fetch_invoice")(fetch_invoice)]
    agent = Agent(role="Clerk", goal="Fetch invoices.", backstory="Diligent.", llm="gpt-4.1", tools=tools, max_iter=30)
    work = Task(description=task, expected_output="What became of it.", agent=agent)
    return Crew(agents=[agent], tasks=[work], cache=False).kickoff()


kind, task = sys.argv[1:]
print(run_crewai(task) if kind == "CrewAI" else run_smolagents(kind, task))
