"""A Pydantic AI agent with its own instrumentation, and nothing of doomstop."""

import sys

import exporting  # noqa: F401
from pydantic_ai import Agent, ModelRetry

Agent.instrument_all()
agent = Agent("openai-chat:gpt-4.1")


@agent.tool_plain(retries=50)
def fetch_invoice(id: str) -> str:
    raise ModelRetry("the invoice service timed out")


print(agent.run_sync(sys.argv[1], conversation_id="run-1").output)
