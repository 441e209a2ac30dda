import asyncio

from doomstop.pydantic_ai import Doomstop, stop_reason
from jobs import BROKEN_MODEL, MAX_RESUMES, MODEL, PROMPT, SIDE, STALL, TALK, main
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    DeferredToolResults,
    ExternalToolset,
    ModelRetry,
    NativeOutput,
    Tool,
    ToolReturn,
)
from pydantic_ai.capabilities import ProcessHistory
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


class Report(BaseModel):
    total: int


def llm(job, name=MODEL):
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=job.openai))


def work_tool(job, function=None, **options):
    async def work(n: int):
        return job.work(n, ModelRetry)

    return Tool(function or work, name="work", **options)


def agent(job, tools=None, before=(), model=None, retries=40, **options):
    guard = [Doomstop(job.client, loop_keys=job.loop_keys or {})] if job.client else []
    tools = [work_tool(job)] if tools is None else tools
    return Agent(model or llm(job), tools=tools, capabilities=[*before, *guard], retries=retries, **options)


async def run(job, agent, prompt=PROMPT, **options):
    result = await agent.run(prompt, **options)
    job.got(result.output, stop_reason(result))


async def plain(job):
    await run(job, agent(job))


loop_key = invalid_arguments = plain


async def workers(job):
    async def delegate():
        await asyncio.gather(*(run(job, agent(job), prompt) for prompt in (PROMPT, SIDE)))

    await run(job, agent(job, [delegate]))


async def other_job(job):
    first_has_ended = asyncio.Event()
    tasks = []

    async def later():
        await first_has_ended.wait()
        await run(job, agent(job), SIDE, conversation_id="other")

    async def delegate():
        tasks.append(asyncio.create_task(later()))
        return "started"

    await run(job, agent(job, [work_tool(job), delegate]))
    first_has_ended.set()
    await tasks[0]


async def resuming(job, tools, answer, **options):
    clerk = agent(job, output_type=[str, DeferredToolRequests], **tools)
    result = await clerk.run(PROMPT, **options)
    for _ in range(MAX_RESUMES):
        if isinstance(result.output, str):
            return job.got(result.output, stop_reason(result))
        answers = answer(result.output)
        result = await clerk.run(message_history=result.all_messages(), deferred_tool_results=answers, **options)


async def approval(job, **options):
    def approve(requests):
        return DeferredToolResults(approvals={call.tool_call_id: True for call in requests.approvals})

    await resuming(job, {"tools": [work_tool(job, requires_approval=True)]}, approve, **options)


async def approval_as_retry(job):
    await approval(job, metadata={"doomstop_source": "retry"})


async def client_side_tool(job):
    def front_end(requests):
        (call,) = requests.calls
        try:
            result = job.work(call.args_as_dict()["n"], ModelRetry)
        except ModelRetry as error:
            result = error
        return DeferredToolResults(calls={call.tool_call_id: result})

    await resuming(job, {"tools": [], "toolsets": [ExternalToolset([work_tool(job).tool_def])]}, front_end)


async def new_image(job):
    async def work(n: int):
        return ToolReturn("Here is the screen.", content=[BinaryContent(bytes([job.look()]), media_type="image/png")])

    await run(job, agent(job, [work_tool(job, work)]))


async def new_date(job):
    async def work(n: int):
        return {"due": job.date()}

    await run(job, agent(job, [work_tool(job, work)]))


async def output_schema(job):
    await run(job, agent(job, output_type=Report))


async def output_validator(job):
    clerk = agent(job)

    @clerk.output_validator
    def is_a_number(text):
        if not text.isdigit():
            raise ModelRetry("Answer with a number.")
        return text

    await run(job, clerk)


async def summariser(job):
    async def summarise(messages):
        if len(messages) < 7:
            return messages
        await Agent(llm(job)).run(TALK)
        return [messages[0], *messages[-4:]]

    await run(job, agent(job, before=[ProcessHistory(summarise)]))


async def model_in_a_tool(job):
    async def work(n: int):
        await Agent(llm(job)).run(TALK)
        return job.work(n, ModelRetry)

    await run(job, agent(job, [work_tool(job, work)]))


async def streaming_fallback(job):
    async with agent(job, model=FallbackModel(llm(job, BROKEN_MODEL), llm(job))).run_stream(PROMPT) as result:
        output = await result.get_output()
    job.got(output, stop_reason(result))


async def cancelled(job):
    await job.cancel(agent(job).run(STALL))
    await plain(job)


async def left_early(job):
    async with agent(job).run_stream(STALL) as result:
        async for _ in result.stream_text(debounce_by=None):
            break
    await plain(job)


async def reply_fails_its_schema(job):
    await job.fails(agent(job, output_type=NativeOutput(Report), retries=0).run(TALK))
    await plain(job)


async def reply_is_cut(job):
    await job.fails(agent(job, output_type=NativeOutput(Report)).run(TALK, model_settings={"max_tokens": 16}))
    await plain(job)


main(globals())
