/**
 * A run's calls, from the reply that asks for them to the request that shows the model their results.
 * Each is issued as soon as the model has asked for it, and its result is read from the history. So a
 * call is judged whoever answers it: a tool, a front end or the framework itself.
 */

import { fit } from "./bytes.js";
import { CallRecord } from "./call.js";
import { canonical } from "./canonical.js";
import type { Answer } from "./channel.js";
import { datesIn } from "./dates.js";
import { parse } from "./event.js";
import type { Guard } from "./guard.js";

/** By tool name, a function from its input to the call's identity, or `false` to exempt the tool. */
// biome-ignore lint/suspicious/noExplicitAny: each function has its own tool's input
export type LoopKeys = Record<string, ((input: any) => unknown) | false>;

/** A call that the model asked for. */
export interface Asked {
  /** Undefined if the framework does not tell a tool. */
  id: string | undefined;
  tool: string;
  /** A value, or the model's JSON text. */
  input: unknown;
}

export interface Result {
  output: unknown;
  failed: boolean;
}

/** By the id of its call. */
export type Results = ReadonlyMap<string, Result>;

export interface OpenCall {
  readonly asked: Asked;
  readonly record: CallRecord;
  question?: Answer | undefined;
  started?: boolean;
  refused?: boolean;
  /** Its tool has returned a failure, which the history may show as a success. */
  failed?: boolean;
}

// It has no JSON form, and so equals no other output.
const UNKNOWN = Symbol("unknown");

export class Calls {
  /** Those whose result has not been reported. */
  open: OpenCall[] = [];

  readonly #guard: Guard;
  readonly #loopKeys: LoopKeys;

  constructor(guard: Guard, loopKeys: LoopKeys) {
    this.#guard = guard;
    this.#loopKeys = loopKeys;
  }

  /** Issues the calls of a reply, but for those that began while it was still streaming. */
  announce(calls: Asked[]): void {
    const begun = this.open.map((call) => call.asked.id);
    for (const asked of calls) {
      const at = begun.indexOf(asked.id);
      if (at < 0) {
        this.#issue(asked);
      } else {
        begun.splice(at, 1);
      }
    }
  }

  /** Returns a call that may run, or rejects with Blocked. `issuedBefore` says that a run which paused has issued it. */
  async admit(asked: Asked, issuedBefore: boolean): Promise<OpenCall> {
    let call = this.#find(asked);
    if (!call && issuedBefore) {
      await this.#guard.settle();
      // No block comes before an observe or a pause. After one, the call is issued again for its verdict.
      const { channel } = this.#guard;
      call = channel.standing.observed || channel.mayBePaused(asked.tool) ? this.#issue(asked) : this.#keep(asked);
    }
    call ??= this.#issue(asked);
    call.started = true;
    try {
      await this.#guard.admit(call.question);
    } catch (refusal) {
      call.refused = true;
      this.#guard.finish(call.record, "blocked", "");
      throw refusal;
    }
    return call;
  }

  /** Reports the results that the model is about to see. After a pause, some answer calls of the run before. */
  show(results: Results, ofAPause: boolean): void {
    const ids = this.open.map((call) => call.asked.id);
    for (const { asked, record, refused, failed } of this.open) {
      const result = asked.id === undefined ? undefined : results.get(asked.id);
      const sharesItsId = ids.indexOf(asked.id) !== ids.lastIndexOf(asked.id);
      if (result && !refused) {
        this.#report(record, sharesItsId ? { output: UNKNOWN, failed: false } : result, failed);
      }
    }
    this.open = this.open.filter(({ asked, refused }) => !refused && !results.has(asked.id ?? ""));
    for (const [id, result] of ofAPause ? results : []) {
      if (id && !ids.includes(id)) {
        this.#report(new CallRecord(fit(id), "", undefined, {}), result);
      }
    }
  }

  #report(record: CallRecord, result: Result, knownToHaveFailed = false): void {
    if (result.failed || knownToHaveFailed) {
      this.#guard.finish(record, "error", result.output);
    } else {
      this.#guard.finish(record, "ok", result.output, datesIn);
    }
  }

  #find({ id, tool, input }: Asked): OpenCall | undefined {
    const waiting = this.open.filter(
      ({ asked, started }) => !started && asked.tool === tool && (id === undefined || asked.id === id),
    );
    const sameInput = (call: OpenCall): boolean => canonical(parsed(call.asked.input)) === canonical(input);
    return (waiting.length > 1 && waiting.find(sameInput)) || waiting[0];
  }

  #keep(asked: Asked): OpenCall {
    // A run that is resumed knows a call only by the framework's id.
    const taken = this.open.some((call) => call.asked.id === asked.id);
    const id = (!taken && fit(asked.id)) || this.#guard.channel.newId();
    const call = { asked, record: new CallRecord(id, asked.tool, asked.input, { loopKey: this.#loopKey(asked) }) };
    this.open.push(call);
    return call;
  }

  #issue(asked: Asked): OpenCall {
    const call = this.#keep(asked);
    call.question = this.#guard.issue(call.record);
    return call;
  }

  #loopKey({ tool, input }: Asked): unknown {
    const loopKey = Object.hasOwn(this.#loopKeys, tool) ? this.#loopKeys[tool] : undefined;
    try {
      return typeof loopKey === "function" ? loopKey(parsed(input)) : loopKey;
    } catch {
      return undefined; // nothing has validated the input yet, and one that cannot be read is its own identity
    }
  }
}

function parsed(input: unknown): unknown {
  return typeof input === "string" ? (parse(input) ?? input) : input;
}
