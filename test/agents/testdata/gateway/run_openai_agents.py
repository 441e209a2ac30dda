"""OpenAI Agents, with no doomstop code."""

import sys

from agents import Agent, Runner, function_tool


@function_tool
def fetch_invoice(id: str) -> str:
    """Fetch an invoice."""
    with open("runs.txt", "a") as runs:
        print("ran", file=runs)
    raise TimeoutError("invoice service: timeout")


agent = Agent(name="billing", model="gpt-5.4", tools=[fetch_invoice])
print(Runner.run_sync(agent, sys.argv[1], max_turns=20).final_output)
