"""An OpenAI Agents agent with OpenInference's instrumentation, and nothing of doomstop."""

import sys

import exporting
from agents import Agent, Runner, function_tool
from openinference.instrumentation import using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

# This replaces the processor that would send traces to OpenAI.
OpenAIAgentsInstrumentor().instrument(tracer_provider=exporting.provider, exclusive_processor=True)


@function_tool
def fetch_invoice(id: str) -> str:
    raise TimeoutError("the invoice service timed out")


agent = Agent(name="billing", model="gpt-4.1", tools=[fetch_invoice])
with using_session("run-1"):
    print(Runner.run_sync(agent, sys.argv[1], max_turns=50).final_output)
