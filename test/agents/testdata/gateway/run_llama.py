"""Runs a plain loop in one API, with a tool that always fails, and prints how often that ran."""

import sys
from importlib import import_module

STEPS = 4
PROMPT = {"role": "user", "content": "Fetch the invoice INV-1."}
FAILURE = "Error: timeout"
NAME = "fetch_invoice"
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}


def chat(url, key, history):
    tools = [{"type": "function", "function": {"name": NAME, "parameters": SCHEMA}}]
    client = import_module("openai").OpenAI(base_url=url + "/v1", api_key=key)
    with client.chat.completions.stream(model="smol", messages=history, tools=tools, max_tokens=48) as stream:
        message = stream.until_done().current_completion_snapshot.choices[0].message
    calls = message.tool_calls or []
    history.append(message.model_dump(exclude_none=True))
    history += [{"role": "tool", "tool_call_id": call.id, "content": FAILURE} for call in calls]
    return calls


def responses(url, key, history):
    tools = [{"type": "function", "name": NAME, "parameters": SCHEMA}]
    client = import_module("openai").OpenAI(base_url=url + "/v1", api_key=key)
    *_, last = client.responses.create(model="smol", input=history, tools=tools, max_output_tokens=48, stream=True)
    calls = [item for item in last.response.output if item.type == "function_call"]
    history += [item.model_dump(exclude_none=True) for item in last.response.output]
    history += [{"type": "function_call_output", "call_id": call.call_id, "output": FAILURE} for call in calls]
    return calls


def messages(url, key, history):
    tools = [{"name": NAME, "input_schema": SCHEMA}]
    client = import_module("anthropic").Anthropic(base_url=url, api_key=key)
    with client.messages.stream(model="smol", messages=history, tools=tools, max_tokens=48) as stream:
        content = stream.get_final_message().content
    calls = [block for block in content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": FAILURE} for call in calls]
    history += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
    return calls


step = {"chat": chat, "responses": responses, "messages": messages}[sys.argv[1]]
history = [PROMPT]
runs = 0
while runs < STEPS and (calls := step(sys.argv[2], sys.argv[3], history)):
    runs += len(calls)
print(runs)
