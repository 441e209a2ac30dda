"""Measures the time that guarding adds to a call: a tool that returns 1 kB, in healthy sessions.

Start `doomstop dev` first.
"""

import secrets
import statistics
import time

import doomstop

# An output with nothing new would be a loop.
pages = ["".join(f"{secrets.token_hex(13)} and some more text\n" for _ in range(22)) for _ in range(100)]

with doomstop.Client() as client:
    times = []
    for n in range(5000):
        time.sleep(0.002)
        if n % 100 == 0:
            read = client.session().tool(lambda n: pages[n % 100], name="read")
        began = time.perf_counter()
        read(n)
        times.append((time.perf_counter() - began) * 1e6)
    print(
        f"median {statistics.median(times):.0f} µs, p99 {statistics.quantiles(times, n=100)[98]:.0f} µs, {client.stats}"
    )
