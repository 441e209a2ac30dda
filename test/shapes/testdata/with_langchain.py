import asyncio
import contextlib
from typing import TypedDict

import openai
from doomstop.langchain import DoomstopMiddleware
from jobs import BROKEN_MODEL, MAX_RESUMES, MODEL, PROMPT, SIDE, STALL, TALK, http, main
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    SummarizationMiddleware,
    after_model,
    wrap_tool_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool, ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

sync_http = openai.DefaultHttpxClient()
THREAD = {"configurable": {"thread_id": "chat"}}


class Report(BaseModel):
    total: int


def llm(job, name=MODEL, **options):
    clients = {"http_client": sync_http, "http_async_client": http}
    return ChatOpenAI(model=name, base_url=job.url + "/v1", max_retries=0, **clients, **options)


def work_tool(job, function=None, **options):
    def work(n: int):
        return job.work(n, ToolException)

    options |= {"name": "work", "description": "Read a page.", "handle_tool_error": True}
    return StructuredTool.from_function(function or work, **options)


def guard(job):
    return job.client and DoomstopMiddleware(job.client, loop_keys=job.loop_keys)


def agent(job, tools=None, before=(), model=None, **options):
    middleware = [*before, *filter(None, [guard(job)])]
    return create_agent(model or llm(job), tools or [work_tool(job)], middleware=middleware, **options)


def ask(prompt=PROMPT):
    return {"messages": [prompt]}


def report(job, state):
    last = state["messages"][-1]
    job.got(last.text, state.get("doomstop_stop") or last.response_metadata.get("doomstop_stop"))


async def run(job, graph, config=None):
    report(job, await graph.ainvoke(ask(), config))


async def plain(job):
    await run(job, agent(job))


loop_key = invalid_arguments = plain


def fan_out(job, worker):
    class Task(TypedDict):
        prompt: str

    def node(task: Task):
        report(job, worker(task["prompt"]))

    builder = StateGraph(MessagesState).add_node("worker", node)
    builder.add_conditional_edges(START, lambda _: [Send("worker", {"prompt": p}) for p in (PROMPT, SIDE)])
    return asyncio.to_thread(builder.compile().invoke, ask(), THREAD)


async def workers(job):
    worker = agent(job)
    await fan_out(job, lambda prompt: worker.invoke(ask(prompt)))


async def workers_as_sub_graphs(job):
    builder = StateGraph(MessagesState).add_node("worker", agent(job))
    builder.add_conditional_edges(START, lambda _: [Send("worker", ask(prompt)) for prompt in (PROMPT, SIDE)])
    async for update in builder.compile().astream(ask(), THREAD):
        report(job, update["worker"])


async def workers_as_functions(job):
    @task
    async def worker(prompt):
        report(job, await agent(job).ainvoke(ask(prompt)))

    @entrypoint()
    async def both(prompts):
        await asyncio.gather(*map(worker, prompts))

    await both.ainvoke([PROMPT, SIDE], THREAD)


async def other_job(job):
    first_has_ended = asyncio.Event()
    tasks = []

    async def later():
        await first_has_ended.wait()
        report(job, await agent(job).ainvoke(ask(SIDE), {"configurable": {"thread_id": "other"}}))

    @tool
    async def delegate():
        """Start a job."""
        tasks.append(asyncio.create_task(later()))
        return "started"

    await run(job, agent(job, [work_tool(job), delegate]), THREAD)
    first_has_ended.set()
    await tasks[0]


async def handoffs(job):
    def transfer_to(name):
        @tool(f"transfer_to_{name}")
        def transfer(runtime: ToolRuntime):
            """Hand off."""
            messages = [*runtime.state["messages"], ToolMessage("Transferred.", tool_call_id=runtime.tool_call_id)]
            return Command(goto=name, graph=Command.PARENT, update={"messages": messages})

        return transfer

    builder = StateGraph(MessagesState).add_edge(START, "a")
    for name, other in ("ab", "ba"):
        builder.add_node(name, agent(job, [work_tool(job), transfer_to(other)]), destinations=(other,))
    await run(job, builder.compile())


def hand_built(job, guard_model=True, **options):
    tools = [work_tool(job)]
    doomstop = guard(job)
    model = llm(job).bind_tools(tools)
    if doomstop and guard_model:
        model = doomstop.model(model)

    async def think(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    builder = StateGraph(MessagesState).add_node("think", think).add_edge(START, "think")
    builder.add_node("tools", doomstop.tool_node(tools) if doomstop else ToolNode(tools))
    return builder.add_conditional_edges("think", tools_condition).add_edge("tools", "think").compile(**options)


async def by_hand(job):
    await run(job, hand_built(job))


async def by_hand_with_only_tools(job):
    await run(job, hand_built(job, guard_model=False))


async def by_hand_with_workers(job):
    tools = [work_tool(job)]
    doomstop = guard(job)
    model = doomstop.model(llm(job).bind_tools(tools)) if doomstop else llm(job).bind_tools(tools)
    tool_node = doomstop.tool_node(tools) if doomstop else ToolNode(tools)

    def worker(prompt):
        messages = [prompt]
        while True:
            messages.append(model.invoke(messages))
            if not messages[-1].tool_calls:
                return {"messages": messages}
            messages += tool_node.invoke({"messages": messages[-1:]})["messages"]

    await fan_out(job, worker)


async def resuming(job, build, resume, config=THREAD):
    """Build the graph anew for each resume, as another process would."""
    saver = InMemorySaver()
    state = await build(saver).ainvoke(ask(), config)
    for _ in range(MAX_RESUMES):
        if not (await build(saver).aget_state(config)).next:
            return report(job, state)
        state = await build(saver).ainvoke(resume, config)


APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


async def by_hand_with_approval(job):
    await resuming(job, lambda saver: hand_built(job, checkpointer=saver, interrupt_before=["tools"]), None)


def approving(job, **options):
    return agent(job, before=[HumanInTheLoopMiddleware({"work": True})], **options)


async def approval(job, config=THREAD):
    await resuming(job, lambda saver: approving(job, checkpointer=saver), APPROVE, config)


async def approval_as_retry(job):
    await approval(job, {"configurable": {"thread_id": "chat", "doomstop_source": "retry"}})


async def approval_of_a_worker(job):
    def build(saver):
        builder = StateGraph(MessagesState).add_node("worker", approving(job)).add_edge(START, "worker")
        return builder.compile(checkpointer=saver)

    await resuming(job, build, APPROVE)


async def interrupting(job):
    def work(n: int):
        interrupt("May I?")
        return job.work(n, ToolException)

    await resuming(job, lambda saver: agent(job, [work_tool(job, work)], checkpointer=saver), Command(resume=True))


async def client_side_tool(job):
    front_end = work_tool(job)
    messages = [PROMPT]
    for _ in range(MAX_RESUMES):
        state = await agent(job, interrupt_before=["tools"]).ainvoke({"messages": messages}, THREAD)
        messages = state["messages"]
        if not messages[-1].tool_calls:
            return report(job, state)
        messages.append(front_end.invoke(messages[-1].tool_calls[0]))


async def new_image(job):
    def work(n: int):
        return "Here is the chart.", {"png": bytes([job.look()])}

    await run(job, agent(job, [work_tool(job, work, response_format="content_and_artifact")]))


async def new_date(job):
    def work(n: int):
        return job.date()

    await run(job, agent(job, [work_tool(job, work)]))


async def command(job):
    def work(n: int, runtime: ToolRuntime):
        return Command(update={"messages": [ToolMessage(f"list {job.look()}", tool_call_id=runtime.tool_call_id)]})

    await run(job, agent(job, [work_tool(job, work)]))


async def guardrail(job):
    @wrap_tool_call
    async def only_real_pages(request, handler):
        if request.tool_call["args"]["n"] < 1:
            return ToolMessage("That is not allowed.", tool_call_id=request.tool_call["id"], status="error")
        return await handler(request)

    await run(job, agent(job, before=[only_real_pages]))


async def guardrail_that_drops_calls(job):
    @after_model(can_jump_to=["model"])
    def only_real_pages(state, runtime):
        reply = state["messages"][-1]
        if any(call["args"]["n"] < 1 for call in reply.tool_calls):
            messages = [AIMessage("(withdrawn)", id=reply.id), HumanMessage("That is not allowed.")]
            return {"messages": messages, "jump_to": "model"}

    await run(job, agent(job, before=[only_real_pages]))


async def output_schema(job):
    await run(job, agent(job, response_format=ToolStrategy(Report)))


async def summariser(job):
    summarising = SummarizationMiddleware(llm(job), trigger=("messages", 7), keep=("messages", 4))
    await run(job, agent(job, before=[summarising]))


async def model_in_a_tool(job):
    def work(n: int):
        llm(job).invoke(TALK)
        return job.work(n, ToolException)

    await run(job, agent(job, [work_tool(job, work)]))


async def streaming_fallback(job):
    graph = agent(job, model=llm(job, BROKEN_MODEL), before=[ModelFallbackMiddleware(llm(job))])
    chunks = [
        chunk async for mode, chunk in graph.astream(ask(), stream_mode=["messages", "values"]) if mode == "values"
    ]
    report(job, chunks[-1])


async def cancelled(job):
    await job.cancel(agent(job).ainvoke(ask(STALL)))
    await plain(job)


async def left_early(job):
    async with contextlib.aclosing(agent(job).astream(ask(STALL), stream_mode="messages")) as stream:
        async for chunk, _ in stream:
            if chunk.text:
                break
    await plain(job)


async def reply_fails_its_schema(job):
    await job.fails(agent(job, response_format=ProviderStrategy(Report)).ainvoke(ask(TALK)))
    await plain(job)


async def reply_is_cut(job):
    graph = agent(job, model=llm(job, max_tokens=16), response_format=ProviderStrategy(Report))
    await job.fails(graph.ainvoke(ask(TALK)))
    await plain(job)


main(globals() | {"interrupt": interrupting})
