/** What the adapters share: the session of one run, and tools that obey it. */

import { type Asked, Calls, type LoopKeys, type OpenCall, type Results } from "./calls.js";
import { Client } from "./client.js";
import { asRecord, newId } from "./event.js";
import type { Step } from "./guard.js";
import type { Session } from "./session.js";
import { type Spend, spendFields } from "./usage.js";

export interface GuardOptions {
  /** Makes each run a turn of this session. Runs must then not overlap. */
  session?: Session | undefined;
  /** Without a session, each run is a new session of this client. Default: one that the environment configures. */
  client?: Client | undefined;
  /** Gives tools, by name, another identity than their input. `false` exempts a tool from the loop rules. */
  loopKeys?: LoopKeys | undefined;
}

const PAUSED_CALLS = 10_000;
// A call's id that is shorter, such as "call_0", may be another run's too.
const SHORTEST_UNIQUE_ID = 16;

// Shared, so that a process has one buffer and learns of an outage once.
let defaultClient: Client | undefined;
// By the id of a call that a run left open, the session that was made up for that run.
const pausedSessions = new Map<string, string>();

export class Run {
  readonly session: Session;
  readonly calls: Calls;
  stepped = false;
  readonly #ownsSession: boolean;
  readonly #resumed: boolean;
  #finished = false;

  /**
   * Begins a turn, unless the run only goes on with one that was paused.
   * @param resumedCalls The ids of the calls that its input approves or answers, if that holds no new prompt.
   */
  constructor(options: GuardOptions, resumedCalls: string[] | undefined) {
    const pausedId = resumedCalls?.map((id) => pausedSessions.get(id)).find((id) => id);
    this.session = options.session ?? clientOf(options).session(pausedId ?? newId());
    this.calls = new Calls(this.session.guard, options.loopKeys ?? {});
    this.#ownsSession = !options.session;
    this.#resumed = resumedCalls !== undefined;
    if (this.#resumed) {
      this.session.guard.resume();
    } else if (this.session.guard.turnUsed) {
      this.session.turn();
    } else {
      this.session.guard.releaseTurn();
    }
    if (this.#resumed && this.#ownsSession && !pausedId) {
      this.warn("a resumed run names no session, so it starts a new one; give guard a session");
    }
  }

  warn(message: string): void {
    this.session.guard.channel.link.warnOnce(message);
  }

  /** Reports the results that the model is about to see, and begins a step. A refusal ends the run. */
  async beginStep(results: Results): Promise<Step> {
    this.calls.show(results, this.#resumed && !this.stepped);
    this.calls.open = [];
    this.stepped = true;
    try {
      return await this.session.step();
    } catch (refusal) {
      await this.finish();
      throw refusal;
    }
  }

  /** Charges a request to the step at hand, which may take several. */
  charge(spend: Spend): void {
    this.session.guard.chargeStep(spendFields(spend));
  }

  /** Returns a call that may run, or rejects with Blocked. One that comes before any step is left from a pause. */
  admit(asked: Asked): Promise<OpenCall> {
    return this.calls.admit(asked, this.#resumed && !this.stepped);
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

  /** Lets a later run that answers one of these calls find this session. */
  rememberCalls(calls: Asked[]): void {
    for (const { id = "" } of this.#ownsSession ? calls : []) {
      if (id.length >= SHORTEST_UNIQUE_ID) {
        pausedSessions.set(id, this.session.id);
      }
    }
    for (const id of pausedSessions.keys()) {
      if (pausedSessions.size <= PAUSED_CALLS) {
        break;
      }
      pausedSessions.delete(id);
    }
  }

  /** Ends the run, and its session unless that is the caller's or has a call under which it may go on. */
  async finish(results: Results = new Map()): Promise<void> {
    this.calls.show(results, false);
    if (this.#ownsSession && !this.#finished && this.calls.open.length === 0) {
      this.session.end();
    }
    this.#finished = true;
    await this.drain();
    this.session.guard.channel.rest();
  }
}

/** Returns what a tool has returned, untouched. An MCP tool returns its failure, and that is noted. */
export function noteFailure<T>(call: OpenCall, returned: T): T {
  const note = (output: unknown): void => {
    call.failed = asRecord(output).isError === true;
  };
  if (returned instanceof Promise) {
    returned.then(note, () => {});
  } else {
    note(returned);
  }
  return returned;
}

function clientOf(options: GuardOptions): Client {
  if (options.client) {
    return options.client;
  }
  defaultClient ??= new Client();
  return defaultClient;
}
