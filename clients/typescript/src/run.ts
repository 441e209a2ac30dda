/** What the adapters share: the session of one run, and tools that report to it. */

import type { Call } from "./call.js";
import { Client } from "./client.js";
import { asRecord } from "./event.js";
import type { Step } from "./guard.js";
import type { Session } from "./session.js";

export interface GuardOptions {
  /** Makes each run a turn of this session. Runs must then not overlap. */
  session?: Session | undefined;
  /** Without a session, each run is a new session of this client. Default: one that the environment configures. */
  client?: Client | undefined;
  /** Gives tools, by name, another identity than their input. `false` exempts a tool from the loop rules. */
  // biome-ignore lint/suspicious/noExplicitAny: each function has its own tool's input
  loopKeys?: Record<string, ((input: any) => unknown) | false> | undefined;
}

// Shared, so that a process has one buffer and learns of an outage once.
let defaultClient: Client | undefined;

export class Run {
  readonly session: Session;
  readonly #options: GuardOptions;
  #finished = false;

  constructor(options: GuardOptions) {
    this.#options = options;
    if (options.session?.guard.turnUsed) {
      options.session.turn();
    }
    this.session = options.session ?? clientOf(options).session();
  }

  warn(message: string): void {
    this.session.guard.channel.link.warnOnce(message);
  }

  /** Begins a step. A refusal ends the run. */
  async beginStep(): Promise<Step> {
    try {
      return await this.session.step();
    } catch (refusal) {
      await this.finish();
      throw refusal;
    }
  }

  /** Runs a tool that returns its output. Of an async iterable, the last value is the output. */
  call(tool: string, input: unknown, execute: () => unknown): Promise<unknown> {
    const run = async (call: Call): Promise<unknown> => {
      const output = await lastOf(execute());
      // An MCP tool returns its failure.
      if (asRecord(output).isError === true) {
        call.fail(output);
      }
      return output;
    };
    return this.session.call(tool, input, run, { loopKey: this.#loopKey(tool, input) });
  }

  /** Runs a tool that yields its progress. Its output is what it returns, or else what it yielded last. */
  async *stream(tool: string, input: unknown, execute: () => AsyncIterable<unknown>): AsyncGenerator<unknown, unknown> {
    const finish = await this.session.begin(tool, input, { loopKey: this.#loopKey(tool, input) });
    let status: "ok" | "error" = "ok";
    let output: unknown;
    let iterator: AsyncIterator<unknown> | undefined;
    try {
      iterator = execute()[Symbol.asyncIterator]();
      let next = await iterator.next();
      while (!next.done) {
        output = next.value;
        yield output;
        next = await iterator.next();
      }
      output = next.value ?? output;
      return next.value;
    } catch (error) {
      status = "error";
      output = error;
      throw error;
    } finally {
      finish(status, output);
      await iterator?.return?.();
    }
  }

  /** Reports a call that the framework failed without running it, as for an unknown tool or a bad input. */
  async rejected(tool: string, input: unknown, error: unknown): Promise<void> {
    // A refusal changes nothing here. If it is a stop, the next step finds it.
    await this.session.call(tool, input, (call) => call.fail(error)).catch(() => {});
  }

  /** Reports a provider's error status, with the limit that its body names. */
  refusedByProvider(status: number, body: unknown): void {
    const { limit_source } = asRecord(asRecord(asRecord(body).error).metadata);
    this.session.providerError(status, typeof limit_source === "string" ? limit_source : "");
  }

  /** Waits for the events so far to leave, because a serverless function may be frozen next. */
  drain(): Promise<void> {
    return this.session.guard.channel.drain();
  }

  /** Ends the run, and its session unless that is the caller's. */
  async finish(): Promise<void> {
    if (!this.#options.session && !this.#finished) {
      this.session.end();
    }
    this.#finished = true;
    await this.drain();
    this.session.guard.channel.rest();
  }

  #loopKey(tool: string, input: unknown): unknown {
    const loopKeys = this.#options.loopKeys ?? {};
    const loopKey = Object.hasOwn(loopKeys, tool) ? loopKeys[tool] : undefined;
    return typeof loopKey === "function" ? loopKey(input) : loopKey;
  }
}

function clientOf(options: GuardOptions): Client {
  if (options.client) {
    return options.client;
  }
  defaultClient ??= new Client();
  return defaultClient;
}

async function lastOf(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in asRecord(result))) {
    return result;
  }
  let last: unknown;
  for await (const value of result as AsyncIterable<unknown>) {
    last = value;
  }
  return last;
}
