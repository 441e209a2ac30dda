"""Runs the jobs that a file names, and prints a line for each. table_test.go describes the shapes."""

import asyncio
import contextlib
import datetime
import json
import sys
import traceback
from pathlib import Path

import doomstop
import openai

PROMPT = "Read the pages."
SIDE = "Read the pages on the side."
TALK = "Just talk."
STALL = "Just talk, slowly."
MODEL = "gpt-4.1"
BROKEN_MODEL = "gpt-5-mini"
LOOP_KEYS = {"work": lambda arguments: max(arguments["n"], 0)}
MAX_RESUMES = 40

http = openai.DefaultAsyncHttpxClient()


class Job:
    def __init__(self, shape, stuck, tenant, url):
        self.shape = shape
        self.stuck = stuck
        self.url = url
        self.client = tenant and doomstop.Client(tenant=tenant, await_timeout=60, start_timeout=60)
        self.openai = openai.AsyncOpenAI(base_url=url + "/v1", http_client=http, max_retries=0)
        self.loop_keys = LOOP_KEYS if shape == "loop_key" else None
        self.ran = []
        self.results = []
        self.stops = []

    def work(self, n, error=TimeoutError):
        self.ran.append(n)
        if n < 1:
            raise error("the library is closed")
        return f"page {n}"

    def look(self):
        """Return a number that is new each time, unless the job is stuck."""
        self.ran.append(1)
        return 1 if self.stuck else len(self.ran)

    def date(self):
        return datetime.datetime(2020, 3, self.look(), 9, 30)

    def got(self, result, stop=None):
        self.results.append(str(result))
        self.stops += filter(None, [stop])

    async def stalled(self):
        await http.get(self.url + "/stalled")

    async def cancel(self, run):
        task = asyncio.ensure_future(run)
        await self.stalled()
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    async def fails(self, run):
        try:
            await run
        except Exception as error:  # noqa: BLE001
            self.got(type(error).__name__)


async def run_all(shapes):
    for fields in json.loads(Path(sys.argv[1]).read_text()):
        job = Job(**fields)
        crash = ""
        try:
            await shapes[job.shape](job)
        except doomstop.Stopped as stop:
            job.got("raised", stop.reason)
        except Exception:  # noqa: BLE001
            crash = traceback.format_exc()
        if job.client:
            await job.client.aclose(60)
        outcome = {"results": sorted(job.results), "stops": job.stops, "ran": sorted(job.ran), "crash": crash}
        print(json.dumps(outcome), flush=True)


def main(shapes):
    asyncio.run(run_all(shapes))
