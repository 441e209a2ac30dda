import asyncio

import doomstop
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from doomstop.openai_agents import install, stop_reason
from invoices import PROMPT, VARIANT, fail
from openai import AsyncOpenAI


@function_tool
def fetch_invoice(id: str) -> str:
    """Fetch an invoice."""
    return fail(TimeoutError)


async def stream(agent):
    result = Runner.run_streamed(agent, PROMPT)
    async for _ in result.stream_events():
        pass
    return result


install(doomstop.Client(await_timeout=60, start_timeout=60))
model = OpenAIChatCompletionsModel("gpt-4.1", AsyncOpenAI()) if "chat" in VARIANT else "gpt-4.1"
agent = Agent(name="clerk", model=model, tools=[fetch_invoice])
if "nested" in VARIANT:
    agent = Agent(name="manager", model=model, tools=[agent.as_tool("delegate", "Ask the clerk.")])
result = asyncio.run(stream(agent)) if "streaming" in VARIANT else Runner.run_sync(agent, PROMPT)
assert result.last_agent is agent
print(stop_reason(result), result.final_output)
