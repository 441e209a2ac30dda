import asyncio
import base64

from agents import (
    Agent,
    GuardrailFunctionOutput,
    ModelSettings,
    ModelTracing,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    RunState,
    ToolGuardrailFunctionOutput,
    ToolOutputImage,
    function_tool,
    input_guardrail,
    tool_input_guardrail,
)
from doomstop.openai_agents import install, stop_reason
from jobs import MAX_RESUMES, MODEL, PROMPT, SIDE, STALL, TALK, main
from pydantic import BaseModel


class Report(BaseModel):
    total: int


def work_tool(job, function=None, **options):
    async def work(n: int):
        return job.work(n)

    return function_tool(function or work, name_override="work", **options)


def agent(job, tools=None, name="clerk", **options):
    return Agent(name, model=OpenAIResponsesModel(MODEL, job.openai), tools=tools or [work_tool(job)], **options)


async def run(job, agent, prompt=PROMPT, **options):
    result = await Runner.run(agent, prompt, max_turns=100, **options)
    job.got(result.final_output, stop_reason(result))


async def plain(job):
    await run(job, agent(job))


loop_key = invalid_arguments = plain


async def workers(job):
    @function_tool
    async def delegate():
        await asyncio.gather(*(run(job, agent(job), prompt) for prompt in (PROMPT, SIDE)))

    await run(job, agent(job, [delegate]))


async def other_job(job):
    first_has_ended = asyncio.Event()
    tasks = []

    async def later():
        await first_has_ended.wait()
        await run(job, agent(job), SIDE, run_config=RunConfig(group_id="other"))

    @function_tool
    async def delegate():
        tasks.append(asyncio.create_task(later()))
        return "started"

    await run(job, agent(job, [work_tool(job), delegate]))
    first_has_ended.set()
    await tasks[0]


async def handoffs(job):
    first = agent(job, name="a")
    first.handoffs = [agent(job, name="b", handoffs=[first])]
    await run(job, first)


async def approval(job, **options):
    clerk = agent(job, [work_tool(job, needs_approval=True)])
    result = await Runner.run(clerk, PROMPT, max_turns=100, **options)
    for _ in range(MAX_RESUMES):
        if not result.interruptions:
            return job.got(result.final_output, stop_reason(result))
        state = result.to_state()
        if job.stuck:  # as an application that stores it would
            state = await RunState.from_string(clerk, state.to_string())
        state.approve(state.get_interruptions()[0])
        result = await Runner.run(clerk, state, **options)


async def approval_as_retry(job):
    await approval(job, run_config=RunConfig(group_id="chat", trace_metadata={"doomstop_source": "retry"}))


async def new_image(job):
    async def work(n: int):
        return ToolOutputImage(image_url="data:image/png;base64," + base64.b64encode(bytes([job.look()])).decode())

    await run(job, agent(job, [work_tool(job, work)]))


async def new_date(job):
    async def work(n: int):
        return job.date()

    await run(job, agent(job, [work_tool(job, work)]))


async def guardrail(job):
    @tool_input_guardrail
    def only_real_pages(data):
        if job.stuck:
            return ToolGuardrailFunctionOutput.reject_content("That is not allowed.")
        return ToolGuardrailFunctionOutput.allow()

    await run(job, agent(job, [work_tool(job, tool_input_guardrails=[only_real_pages])]))


async def model_in_a_tool(job):
    async def work(n: int):
        await agent(job).model.get_response(None, TALK, ModelSettings(), [], None, [], ModelTracing.DISABLED)
        return job.work(n)

    await run(job, agent(job, [work_tool(job, work)]))


async def cancelled(job):
    await job.cancel(Runner.run(agent(job), STALL))
    await plain(job)


async def left_early(job):
    result = Runner.run_streamed(agent(job), STALL)
    async for event in result.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            result.cancel()
    await plain(job)


async def reply_fails_its_schema(job):
    await job.fails(Runner.run(agent(job, output_type=Report), TALK))
    await plain(job)


async def reply_is_cut(job):
    await job.fails(Runner.run(agent(job, output_type=Report, model_settings=ModelSettings(max_tokens=16)), TALK))
    await plain(job)


async def guardrail_trips(job):
    @input_guardrail
    async def too_late(*_):
        await job.stalled()
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    await job.fails(Runner.run(agent(job, input_guardrails=[too_late]), STALL))
    await plain(job)


class Installing:
    """The shapes, each with the adapter installed for its job."""

    def __getitem__(self, name):
        def shape(job):
            if job.client:
                install(job.client, loop_keys=job.loop_keys)
            return globals()[name](job)

        return shape


main(Installing())
