import asyncio

import doomstop
from doomstop.pydantic_ai import Doomstop, stop_reason
from invoices import PROMPT, VARIANT, fail
from pydantic_ai import Agent, ModelRetry

capability = Doomstop(doomstop.Client(await_timeout=60, start_timeout=60))
model = "openai-chat:gpt-4.1" if "chat" in VARIANT else "openai:gpt-4.1"
clerk = Agent(model, capabilities=[capability])
manager = Agent(model, capabilities=[capability])


@clerk.tool_plain(retries=100)
def fetch_invoice(id: str) -> str:
    """Fetch an invoice."""
    return fail(ModelRetry)


@manager.tool_plain
async def delegate(input: str) -> str:
    """Ask the clerk."""
    return (await clerk.run(input)).output


async def stream():
    async with clerk.run_stream(PROMPT) as result:
        output = await result.get_output()
    print(stop_reason(result), output)


if "streaming" in VARIANT:
    asyncio.run(stream())
else:
    result = (manager if "nested" in VARIANT else clerk).run_sync(PROMPT)
    print(stop_reason(result), result.output)
