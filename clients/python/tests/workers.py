"""Spends $60 in worker processes, which are made and ended in the way that the arguments name."""

import asyncio
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import doomstop

method, way, tenant = sys.argv[1:]
client = doomstop.Client(tenant=tenant, start_timeout=60)


def work(_):
    session = client.session()
    for _ in range(5):
        session.step()
        session.spend(cost_usd=1)


def work_in_a_loop(n):
    async def run():
        work(n)

    asyncio.run(run())


if __name__ == "__main__":
    context = multiprocessing.get_context(method)
    client.session()  # so that a fork inherits a running client
    if way == "pool":
        with context.Pool(2) as pool:
            pool.map(work_in_a_loop, range(12))
    elif way == "recycled":
        with context.Pool(2, maxtasksperchild=1) as pool:
            pool.map(work, range(12), chunksize=3)
    elif way == "executor":
        with ProcessPoolExecutor(2, context) as executor:
            list(executor.map(work_in_a_loop, range(12)))
    else:
        for n in range(12):
            if os.fork() == 0:
                work(n)
                os._exit(0)
            os.wait()
