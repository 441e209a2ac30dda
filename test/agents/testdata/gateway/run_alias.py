"""A plain loop that names its session, and asks for the model "smart"."""

import sys

from openai import OpenAI

client = OpenAI(default_headers={"x-session-id": "run-" + sys.argv[1]})
tools = [{"type": "function", "function": {"name": "fetch_invoice"}}]
messages = [{"role": "user", "content": sys.argv[2]}]


def ask():
    if sys.argv[1] == "whole":
        return client.chat.completions.create(model="smart", messages=messages, tools=tools)
    with client.chat.completions.stream(model="smart", messages=messages, tools=tools) as stream:
        return stream.get_final_completion()


while (message := ask().choices[0].message).tool_calls:
    messages.append(message.model_dump(exclude_none=True))
    with open("runs.txt", "a") as runs:
        print("ran", file=runs)
    messages.append({"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Error: timeout"})
print(message.content)
