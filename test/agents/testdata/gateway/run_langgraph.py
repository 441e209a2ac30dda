"""A hand-built LangGraph, with no doomstop code. Its model streams, and does not ask for usage."""

import sys

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def fetch_invoice(id: str) -> str:
    """Fetch an invoice."""
    with open("runs.txt", "a") as runs:
        print("ran", file=runs)
    raise TimeoutError("invoice service: timeout")


model = ChatOpenAI(model="gpt-4.1", streaming=True).bind_tools([fetch_invoice])

graph = StateGraph(MessagesState)
graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
graph.add_node("tools", ToolNode([fetch_invoice], handle_tool_errors=True))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")
print(graph.compile().invoke({"messages": [sys.argv[1]]}, {"recursion_limit": 50})["messages"][-1].text)
