"""Follows the graphs that LangGraph runs in this process, and every call that LangChain makes to a model.

A middleware sees only its own agent's steps. A callback handler also sees the graph around that agent, the workers
beside it, and the models that summarisers, routers and tools call.
"""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook
from langgraph.types import Command

from ._encoding import digest
from ._meter import ModelCall, characters
from ._run import Run, caller, payer
from ._usage import get

_NAMESPACE = "langgraph_checkpoint_ns"  # names a task, and is in the metadata of all that runs within it
_LEVEL = "|"  # separates the graphs in a namespace
_MAX_UNBILLED = 1000


class GraphRun(Run):
    """A run that knows its own replies, by which it is recognised when its node is entered again."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.reply_ids: list[str] = []  # the latest few
        self.refused = False  # a step, under a stop

    def last_reply_in(self, messages: list[Any]) -> int | None:
        return next((i for i in reversed(range(len(messages))) if messages[i].id in self.reply_ids), None)


@dataclass(eq=False)
class Place:
    """One invocation of a graph, or one task of it. An agent has a graph to itself, or a task that `Send` began."""

    parent: Place | None  # a task's graph, or the task in which a graph was invoked
    namespace: str = ""
    node: str = ""  # a task's, or that which a sub-graph serves
    is_task: bool = False
    is_sent: bool = False
    is_resumed: bool = False  # after an interrupt or a crash
    run: GraphRun | None = None
    # By node, the agents of sub-graphs that have returned, and may be handed the conversation again.
    waiting: dict[str, GraphRun] = field(default_factory=dict)
    # The model calls that came before any agent had opened a session.
    unbilled: list[Callable[[Run], None]] = field(default_factory=list)

    def outward(self) -> Iterator[Place]:
        place: Place | None = self
        while place:
            yield place
            place = place.parent

    @property
    def outermost(self) -> Place:
        """The graph that was invoked by itself or on a thread of its own, of which this is a part."""
        return next(place for place in self.outward() if not (place.is_task or place.namespace) or not place.parent)

    @property
    def nearest_run(self) -> GraphRun | None:
        return next((place.run for place in self.outward() if place.run), None)

    @property
    def agent_id(self) -> str:
        """It is the same after a pause, since LangGraph derives the ids of tasks from their checkpoint."""
        if not (self.namespace and self.parent):
            return uuid.uuid4().hex
        return f"{self.node[:64]}-{digest((self.parent.namespace + self.namespace).encode())[:16]}"

    def end(self) -> None:
        ended = [*self.waiting.values(), self.run]
        serves_node = self.namespace and self.node and not self.is_task
        if self.run and serves_node and self.parent and (graph := self.parent.parent):
            ended[-1] = graph.waiting.get(self.node)
            graph.waiting[self.node] = self.run
        for run in filter(None, ended):
            run.end()


@dataclass
class _Request:
    call: ModelCall
    task: Place | None
    payer: Run | None


class _Watcher(BaseCallbackHandler):
    run_inline = True  # it never waits

    def __init__(self) -> None:
        self._chains: dict[UUID, Place] = {}  # any may turn out to be a graph
        self._tasks: dict[str, Place] = {}  # by namespace
        self._requests: dict[UUID, _Request] = {}

    def task(self, metadata: Mapping[str, Any] | None) -> Place | None:
        return self._tasks.get(get(metadata, _NAMESPACE))

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        parent = self._chains.get(parent_run_id) if parent_run_id else None
        task = self.task(metadata)
        if parent and metadata and (graph := _graph_of_new_task(parent, task, tags or [], metadata)):
            self._chains[run_id] = self._begin_task(graph, metadata)
            return
        resumes = inputs is None or (isinstance(inputs, Command) and inputs.resume is not None)
        serves_node = task and not task.is_sent and not caller()
        self._chains[run_id] = Place(task, node=task.node if task and serves_node else "", is_resumed=resumes)

    def _begin_task(self, graph: Place, metadata: dict[str, Any]) -> Place:
        namespace = metadata[_NAMESPACE]
        path = metadata["langgraph_path"]
        graph.namespace = namespace.rpartition(_LEVEL)[0]
        is_sent = path[0] == "__pregel_push" and path[-1] is False
        task = Place(graph, namespace, metadata["langgraph_node"], is_task=True, is_sent=is_sent)
        self._tasks[namespace] = task
        return task

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        place = self._chains.pop(run_id, None)
        if not place:
            return
        if self._tasks.get(place.namespace) is place:
            del self._tasks[place.namespace]
        place.end()

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.on_chain_end(None, run_id=run_id)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **options: Any
    ) -> None:
        prompt = [(m.type, m.content, getattr(m, "tool_calls", None)) for batch in messages for m in batch]
        self._begin_request(run_id, prompt, options)

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **options: Any) -> None:
        self._begin_request(run_id, prompts, options)

    def _begin_request(self, run_id: UUID, prompt: object, options: dict[str, Any]) -> None:
        task = self.task(options.get("metadata"))
        if task or payer():
            model = get(options, "metadata", "ls_model_name") or ""
            call = ModelCall(model, [prompt, get(options, "invocation_params", "tools")])
            self._requests[run_id] = _Request(call, task, payer())

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **options: Any) -> None:
        if request := self._requests.get(run_id):
            pieces = get(options, "chunk", "message", "tool_call_chunks") or ()
            request.call.written += characters(token) + sum(len(piece["args"] or "") for piece in pieces)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        request = self._requests.pop(run_id, None)
        if not request:
            return
        generation = next((generation for batch in response.generations for generation in batch), None)
        message = get(generation, "message")
        if get(message, "usage_metadata", "total_cost") == 0:  # LangChain's cache has answered
            return
        request.call.written = characters(get(generation, "text")) + characters(get(message, "tool_calls"))
        reply = message or {"response_metadata": response.llm_output}
        _bill(request, functools.partial(Run.charge, call=request.call, reply=reply))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if request := self._requests.pop(run_id, None):
            _bill(request, functools.partial(Run.charge_failure, call=request.call, error=error))


def _graph_of_new_task(parent: Place, known: Place | None, tags: list[str], metadata: dict[str, Any]) -> Place | None:
    """Return the graph of a chain that begins a task. A node's parent is its graph, and a function's is its caller."""
    if any(tag.startswith("graph:step:") for tag in tags):
        return parent
    is_function = not known and metadata.get("langgraph_path", [None])[-1] is True
    calling_task = parent if parent.is_task else parent.parent
    return calling_task.parent if is_function and calling_task else None


def _bill(request: _Request, charge: Callable[[Run], None]) -> None:
    run = (request.task and request.task.nearest_run) or request.payer
    if run:
        charge(run)
    elif request.task and len(unbilled := request.task.outermost.unbilled) < _MAX_UNBILLED:
        unbilled.append(charge)


watcher = _Watcher()
register_configure_hook(ContextVar("doomstop_watcher", default=watcher), inheritable=True)
