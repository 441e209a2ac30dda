import asyncio

import doomstop
from doomstop.langchain import DoomstopMiddleware
from invoices import PROMPT, VARIANT, fail
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool, ToolException
from langchain_openai import ChatOpenAI


def fetch_invoice(id: str) -> str:
    """Fetch an invoice."""
    return fail(ToolException)


model = ChatOpenAI(model="gpt-4.1", streaming="streaming" in VARIANT, use_responses_api="responses" in VARIANT)
tool = StructuredTool.from_function(fetch_invoice, handle_tool_error=True)
client = doomstop.Client(await_timeout=60, start_timeout=60)
agent = create_agent(model, [tool], middleware=[DoomstopMiddleware(client)])
result = (
    asyncio.run(agent.ainvoke({"messages": [PROMPT]})) if "async" in VARIANT else agent.invoke({"messages": [PROMPT]})
)
print(result["doomstop_stop"], result["messages"][-1].text)
