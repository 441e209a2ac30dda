"""OpenAI Agents as the manual sets it up, with its tracing on. Its traces go to a stand-in for OpenAI."""

import os
import runpy
import sys

from agents import Agent, Runner
from agents.tracing import flush_traces
from agents.tracing.processors import default_exporter

default_exporter().endpoint = os.environ["TRACES_URL"]
runpy.run_path(sys.argv.pop(1))
print(Runner.run_sync(Agent(name="billing", model="gpt-5.4"), sys.argv[1]).final_output)
flush_traces()
