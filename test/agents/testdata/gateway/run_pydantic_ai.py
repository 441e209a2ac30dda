"""Pydantic AI, with no doomstop code."""

import sys

from pydantic_ai import Agent, ModelRetry

agent = Agent("openai:gpt-5.4")


@agent.tool_plain(retries=20)
def fetch_invoice(id: str) -> str:
    """Fetch an invoice."""
    with open("runs.txt", "a") as runs:
        print("ran", file=runs)
    raise ModelRetry("invoice service: timeout")


print(agent.run_sync(sys.argv[1]).output)
