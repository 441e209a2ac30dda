"""An agent that looks its notes up by embedding, on OpenAI's SDK or its client for Azure."""

import os
import sys

from openai import AzureOpenAI, OpenAI

if sys.argv[1] == "azure":
    client = AzureOpenAI(
        azure_endpoint=os.environ["OPENAI_BASE_URL"].removesuffix("/v1"),
        api_key=os.environ["OPENAI_API_KEY"],
        api_version="2024-10-21",
    )
    model = "billing-prod"
else:
    client = OpenAI()
    model = "gpt-4.1"

tools = [{"type": "function", "function": {"name": "fetch_invoice"}}]
messages = [{"role": "user", "content": sys.argv[2]}]
while True:
    notes = client.embeddings.create(model="text-embedding-3-small", input=[str(messages[-1])])
    assert notes.data[0].embedding
    message = client.chat.completions.create(model=model, messages=messages, tools=tools).choices[0].message
    if not message.tool_calls:
        print(message.content)
        break
    messages.append(message)
    with open("runs.txt", "a") as runs:
        print("ran", file=runs)
    messages.append({"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Error: timeout"})
