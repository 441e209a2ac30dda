"""Drives the gateway with the official SDK, at its default of two retries: sdk.py URL KEY."""

import sys
from typing import Any

import openai

client = openai.OpenAI(base_url=sys.argv[1], api_key=sys.argv[2])
hello: list[Any] = [{"role": "user", "content": "Hi"}]
tools: list[Any] = [{"type": "function", "function": {"name": "fetch_invoice"}}]

reply = client.chat.completions.create(model="m", messages=hello, max_tokens=4096)
assert reply.choices[0].message.content == "Hello"
assert reply.usage and reply.usage.completion_tokens == 4096

chunks = client.chat.completions.create(model="m", messages=hello, max_tokens=10, stream=True)
assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Hello"

*_, last = client.chat.completions.create(
    model="m", messages=hello, max_tokens=4096, stream=True, stream_options={"include_usage": True}
)
assert last.usage and last.usage.completion_tokens == 4096
assert [model.id for model in client.models.list()] == ["m"]

try:
    client.chat.completions.create(model="m", messages=hello, max_tokens=1_000_000)
    sys.exit("no 402")
except openai.APIStatusError as error:
    assert error.status_code == 402
    metadata = error.response.json()["error"]["metadata"]
    assert metadata["limit_source"] == "doomstop_key_limit"


def step(history: list[Any]) -> Any:
    with client.chat.completions.stream(
        model="m",
        messages=history,
        tools=tools,
        max_tokens=100,
        extra_body={"session_id": "sdk", "script": "loop"},
    ) as stream:
        return stream.get_final_completion().choices[0].message


history = list(hello)
while (message := step(history)).tool_calls and len(history) < 40:
    history.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls:
        history.append({"role": "tool", "tool_call_id": call.id, "content": "Error: timed out"})
assert message.content.startswith("I could not fetch the invoice.\n\ndoomstop stopped this run")
assert len(history) == 1 + 2 * 2

try:
    step(history)
    sys.exit("no 403")
except openai.PermissionDeniedError as error:
    assert error.type == "session_stopped"
