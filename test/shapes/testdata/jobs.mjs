// Runs the jobs that a file names, and prints a line for each. table_test.go describes the shapes.
import { readFileSync } from "node:fs";
import { Client, Stopped } from "doomstop";

export const PROMPT = "Read the pages.";
export const SIDE = "Read the pages on the side.";
export const TALK = "Just talk.";
export const STALL = "Just talk, slowly.";
export const MAX_RESUMES = 40;

class Job {
  ran = [];
  results = [];
  stops = [];

  constructor({ shape, stuck, tenant, url }) {
    Object.assign(this, { shape, stuck, url });
    this.client = tenant && new Client({ tenant, awaitTimeoutMs: 30_000, startTimeoutMs: 30_000 });
    this.loopKeys = shape === "loop_key" ? { work: ({ n }) => Math.max(n, 0) } : undefined;
  }

  work = ({ n }) => {
    this.ran.push(n);
    if (n < 1) throw new Error("the library is closed");
    return `page ${n}`;
  };

  /** Returns a number that is new each time, unless the job is stuck. */
  look() {
    this.ran.push(1);
    return this.stuck ? 1 : this.ran.length;
  }

  date = () => ({ due: new Date(Date.UTC(2020, 2, this.look(), 9, 30)) });

  got(result, stop) {
    this.results.push(String(result));
    this.stops.push(...(stop ? [stop] : []));
  }

  async fails(run) {
    await run.catch((error) => this.got(error.name));
  }

  async cancel(start) {
    const abort = new AbortController();
    const failing = start(abort.signal).catch(() => this.got("cancelled"));
    await fetch(`${this.url}/stalled`);
    abort.abort();
    await failing;
  }
}

export async function main(shapes) {
  for (const fields of JSON.parse(readFileSync(process.argv[2], "utf8"))) {
    const job = new Job(fields);
    let crash = "";
    try {
      await shapes[job.shape](job);
    } catch (error) {
      if (error instanceof Stopped) job.got("raised", error.reason);
      else crash = error.stack;
    }
    await (job.client && job.client.close(60_000));
    console.log(JSON.stringify({ results: job.results.sort(), stops: job.stops, ran: job.ran.sort(), crash }));
  }
}
