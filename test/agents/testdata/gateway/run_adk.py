"""Google's ADK, with no doomstop code."""

import asyncio
import sys

from google.adk.agents import Agent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.runners import InMemoryRunner


def fetch_invoice(id: str) -> dict:
    """Fetch an invoice."""
    with open("runs.txt", "a") as runs:
        print("ran", file=runs)
    return {"error": "invoice service: timeout"}


runner = InMemoryRunner(Agent(name="billing", model="gemini-3.1-pro-preview", tools=[fetch_invoice]))
config = RunConfig(streaming_mode=StreamingMode.SSE if sys.argv[1] == "stream" else StreamingMode.NONE)
events = asyncio.run(runner.run_debug(sys.argv[2], run_config=config, quiet=True))
print("".join(part.text or "" for part in events[-1].content.parts))
