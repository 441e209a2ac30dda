"""What the contract's scenarios leave out: asyncio, LangGraph and many threads.

The scripted model asks for a tool at every step, at a cent a step.
"""

import asyncio
import contextlib
import os
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from unittest import mock

import pytest
from conftest import ROOT, eventually
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool, ToolException

import doomstop
from doomstop._graphs import watcher
from doomstop.langchain import DoomstopMiddleware

REPLY = {"usage": {"cost": 0.01}}


@dataclass
class Script:
    failing: bool = False
    wraps_up: bool = False
    steps: int = 50
    warned: object = None
    asked: int = 0
    ran: int = 0
    finals: int = 0
    errors: list = field(default_factory=list)

    def think(self, final):
        """Return the next call's argument, or None for an answer."""
        self.finals += final
        if self.warned and self.asked == 3:  # a real model is slower than the processor's warning
            eventually(self.warned)
        if final or self.asked == self.steps or (self.wraps_up and any("not run" in e for e in self.errors)):
            return None
        self.asked += 1
        return 0 if self.failing else self.asked

    def fetch(self, n: int) -> int:
        """Fetch a page."""
        self.ran += 1
        if self.failing:
            raise ToolException("timeout")
        return n


def plain_async(client, script, capped):
    async def run():
        session = client.session()
        script.warned = capped and (lambda: session.observed)

        @session.tool
        async def fetch(n):
            return script.fetch(n)

        with contextlib.suppress(doomstop.Stopped):
            while (n := script.think((await session.astep()).final)) is not None:
                session.usage(REPLY)
                try:
                    await fetch(n)
                except (ToolException, doomstop.Blocked) as error:
                    script.errors.append(str(error))
        return session.stopped and session.stopped.reason

    return asyncio.run(run())


class Model(BaseChatModel):
    script: object
    has_tools: bool = False
    _llm_type = "scripted"

    def bind_tools(self, tools, tool_choice=None, **_):
        assert tools
        return Model(script=self.script, has_tools=tool_choice != "none")

    def _generate(self, messages, *_, **__):
        self.script.errors = [m.content for m in messages if getattr(m, "status", "") == "error"]
        n = self.script.think(not self.has_tools)
        calls = [] if n is None else [{"name": "fetch", "args": {"n": n}, "id": f"c{len(messages)}"}]
        message = AIMessage("Done.", tool_calls=calls, response_metadata={"token_usage": REPLY["usage"]})
        return ChatResult(generations=[ChatGeneration(message=message)])


def graph(client, script, capped):
    middleware = DoomstopMiddleware(client)
    script.warned = capped and (lambda: all(p.run.session.observed for p in list(watcher._chains.values()) if p.run))
    tool = StructuredTool.from_function(script.fetch, handle_tool_error=True)
    return create_agent(Model(script=script), [tool], middleware=[middleware])


def langgraph(*args):
    return graph(*args).invoke({"messages": ["Go."]})["doomstop_stop"]


def langgraph_async(*args):
    return asyncio.run(graph(*args).ainvoke({"messages": ["Go."]}))["doomstop_stop"]


@pytest.mark.parametrize("runtime", [plain_async, langgraph, langgraph_async])
@pytest.mark.parametrize(
    ("tenant", "options", "want"),
    [
        ("", {"failing": True, "wraps_up": True}, (3, 2, 0, None)),
        ("", {"failing": True}, (6, 2, 1, "doom_loop")),
        ("steps", {}, (4, 3, 1, "max_steps")),
        ("steps-abrupt", {}, (4, 3, 0, "max_steps")),
        ("cost", {}, (4, 3, 1, "max_cost")),
        ("cost-abrupt", {}, (4, 3, 0, "max_cost")),
        ("", {"steps": 20}, (20, 20, 0, None)),
    ],
)
def test_how_a_run_ends(connect, runtime, tenant, options, want):
    client, script = connect(tenant=tenant), Script(**options)
    reason = runtime(client, script, bool(tenant))
    assert (script.asked, script.ran, script.finals, reason) == want
    assert client.flush(60)
    assert client.stats.dropped == client.stats.unanswered == 0
    assert (client.stats.awaited == 0) == ("steps" in options)


def test_five_hundred_threads_get_every_answer(server):
    """The threads keep the interpreter so busy that answers take far longer than the timeout to be read."""
    together = threading.Barrier(500)

    def work(_):
        script = Script(failing=True)
        together.wait()
        session = client.session()
        fetch = session.tool(script.fetch)
        while (n := script.think(session.step().final)) is not None:
            busy_until = time.thread_time() + 0.001
            while time.thread_time() < busy_until:
                pass
            session.usage(REPLY)
            with contextlib.suppress(ToolException, doomstop.Blocked):
                fetch(n)
        return session.stopped and session.stopped.reason, script.ran

    with doomstop.Client(server.url, await_timeout=1) as client, ThreadPoolExecutor(500) as pool:
        assert set(pool.map(work, range(500))) == {("doom_loop", 2)}
        assert client.stats.unanswered == 0


def test_middleware_made_for_each_run_shares_a_client_for_each_token(monkeypatch):
    first = DoomstopMiddleware().client
    assert DoomstopMiddleware().client is first
    monkeypatch.setenv("DOOMSTOP_TOKEN", "another tenant's")
    assert DoomstopMiddleware().client is not first


def test_a_shrinking_history_is_a_compaction(connect):
    class Summarising(AgentMiddleware):
        def wrap_model_call(self, request, handler):
            keep = len(request.messages) % 6
            return handler(request.override(messages=request.messages[-keep:]))

    client = connect()
    script = Script(steps=7)
    tool = StructuredTool.from_function(script.fetch)
    agent = create_agent(Model(script=script), [tool], middleware=[Summarising(), DoomstopMiddleware(client)])
    with mock.patch.object(doomstop.Session, "compaction") as compaction:
        agent.invoke({"messages": ["Go."]})
    assert compaction.call_count == 2


@pytest.mark.parametrize("code", re.findall(r"(?ms)^```python\n(.*?)^```$", (ROOT / "docs/clients.md").read_text()))
def test_the_manuals_examples_run(server, code, tmp_path):
    environment = os.environ | {"DOOMSTOP_URL": server.url}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=tmp_path, text=True)
    assert "doom_loop" in output
