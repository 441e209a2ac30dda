"""Every dollar is counted: from workers, through outages, and from replies as SDKs give them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from conftest import Server
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion

import doomstop
from doomstop import _usage
from doomstop._commands import Command
from doomstop._merge import Entry, merge_by_key, merge_by_session
from doomstop._meter import ModelCall
from doomstop._outbox import Outbox
from doomstop._standing import Reply, Standing, Turn


@pytest.mark.parametrize(
    ("method", "way"),
    [
        ("fork", "pool"),
        ("fork", "recycled"),
        ("fork", "executor"),
        ("fork", "bare"),
        ("spawn", "pool"),
        ("spawn", "recycled"),
        ("forkserver", "executor"),
    ],
)
def test_workers_count_every_dollar(server, method, way):
    tenant = f"{method}-{way}"
    command = [sys.executable, Path(__file__).with_name("workers.py"), method, way, tenant]
    subprocess.run(command, env=os.environ | {"DOOMSTOP_URL": server.url}, check=True)
    assert server.charged(tenant, 60)


def test_merged_spend_costs_what_it_would_have(binary, tmp_path):
    server = Server(binary, tmp_path)
    server.kill()
    with doomstop.Client(server.url, buffer=20, buffer_bytes=20_000, tenant="t") as client:
        sessions = [client.session() for _ in range(100)]
        for n in range(2000):
            session = sessions[n % 100 if n > 1000 else 0]
            session.usage({"model": "gpt-4.1", "usage": {"prompt_tokens": 3000, "completion_tokens": 500}})
        assert client.stats.pending < 100
        try:
            server.start()
            assert client.flush(60)
            assert server.charged("t", 20)
        finally:
            server.kill()


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.sampled_from([1, 3, 500]), st.integers(1, 300), st.booleans())
def test_a_full_outbox_keeps_each_dollar_once(sessions, steps, sending):
    outbox = Outbox(max_events=10, max_bytes=4000)
    first = []
    for n in range(steps):
        session = f"s{n % sessions}"
        event = {"type": "usage", "id": str(n), "time": n, "step": n, "response_id": f"r{n}", "usage": {"cost": 0.5}}
        outbox.put(session, "", b'{"type": "turn"}', spend=False, awaited=False)
        assert outbox.put(session, "", json.dumps(event).encode(), spend=True, awaited=False)
        if sending and n == 0:
            first = outbox.take()
    assert outbox.stats().pending < 60

    arrived = list(first)
    if first:
        outbox.finish(first, len(first))
    while outbox.stats().pending:
        batch = outbox.take()
        arrived += batch
        if batch:
            outbox.finish(batch, len(batch))
    events = [json.loads(entry.line) for entry in arrived if entry.spend]
    assert sum(part["usage"]["cost"] for event in events for part in event.get("parts", [event])) == steps / 2


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.integers(2000, 900_000), st.randoms(use_true_random=True), st.sampled_from([merge_by_session, merge_by_key]))
def test_sums_cost_the_same_at_any_threshold(threshold, random, merge):
    def bill(entries):
        total = 0
        for event in (json.loads(entry.line) for entry in entries):
            for part in event.get("parts", [event]):
                usage = part["usage"]
                prompt = usage["input_tokens"] + usage["cache_read_input_tokens"]
                rate = 2 if prompt > threshold * part.get("requests", usage["requests"]) else 1
                total += rate * (prompt + 5 * usage["output_tokens"])
        return total

    random.seed(threshold)
    entries = []
    for n in range(200):
        requests = random.randint(1, 2)
        fresh = random.randint(1, 3) * requests
        usage = {"input_tokens": fresh, "output_tokens": random.randint(1, 900), "requests": requests}
        usage["cache_read_input_tokens"] = (threshold + random.randint(-2, 2)) * requests - fresh
        event = {"type": "usage", "id": str(n), "time": n, "step": n, "usage": usage}
        entries.append(Entry(n, 0, "s", "", json.dumps(event).encode(), spend=True))
    merged = merge(merge(entries[:100]) + entries[100:])
    assert bill(merged) == bill(entries)
    assert sum(len(json.loads(entry.line).get("parts", [0])) for entry in merged) < 25


def test_usage_is_passed_on_as_it_came():
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11, "invented": {"next_year": 3}}
    reply = {"id": "r", "model": "m", "choices": [], "created": 0, "object": "chat.completion", "usage": usage}
    plain = SimpleNamespace(**reply | {"usage": SimpleNamespace(**usage)})
    for form in (reply, json.dumps(reply), ChatCompletion(**reply), plain):
        assert _usage.find(form) == {"model": "m", "response_id": "r", "service_tier": "", "usage": usage}


def test_a_stop_ends_only_by_the_reply_to_a_later_request():
    standing = Standing("", "s", "", Turn())
    early = time.monotonic()
    standing.update(Reply([Command(id="1", action="stop", scope="session", session_id="s")], False, early))
    standing.update(Reply([], False, early - 1))
    assert standing.stop
    standing.update(Reply([], False, time.monotonic()))
    assert not standing.stop


def test_the_clients_threads_import_nothing(server):
    """A fork in the middle of their import would leave a worker unable to send."""
    code = """
import sys, threading, doomstop

def note(event, arguments):
    if event == "import" and threading.current_thread() is not threading.main_thread():
        print(arguments[0])

sys.addaudithook(note)
with doomstop.Client(sys.argv[1], always_await=True, await_timeout=60, start_timeout=60) as client:
    client.session().step()
"""
    assert subprocess.check_output([sys.executable, "-c", code, server.url], text=True) == ""


def failure(cause=None, **fields):
    error = Exception()
    vars(error).update(fields)
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "written", "output_tokens"),
    [
        (failure(status_code=429), 0, None),
        (failure(ConnectionRefusedError()), 0, None),
        (failure(TimeoutError()), 0, 1000),
        (failure(status_code=500), 200, 50),
    ],
)
def test_only_a_call_that_was_never_served_is_free(error, written, output_tokens):
    prompt = [{"type": "text", "text": "word" * 1000}, {"type": "image", "base64": "A" * 100_000}]
    cost = ModelCall("m", prompt, written).cost_of_failure(error)
    if output_tokens is None:
        assert cost is None
    else:
        assert (cost["estimated"], cost["input_tokens"] // 100, cost["output_tokens"]) == (True, 10, output_tokens)
