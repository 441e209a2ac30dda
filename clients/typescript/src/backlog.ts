/** The events that wait to be sent, in each session's order and within a bounded memory. */

import type { Command } from "./commands.js";
import { type Event, encode, isPoll, isRecord, newId } from "./event.js";

// Usage has as much room again, so that nothing else can crowd it out. Sizes count UTF-16 units.
const MAX_SIZE = 32 << 20;
const BATCH_SIZE = 512 << 10;
const BATCH_EVENTS = 1000;
// A batch may land twice, and the processor remembers only a session's last 64 ids.
const BATCH_PER_SESSION = 32;

/** What the server said about one session. */
export interface Reply {
  /** The answers to its awaited events, and all that is in force for it. */
  commands: Command[];
  /** It may be under a stop that the server could not find out about. */
  unknown: boolean;
}

/** Hears how each attempt to deliver an event went. One that failed is tried again, unless it is a poll. */
export type Listener = (outcome: Reply | "refused" | "failed") => void;

export interface Entry {
  event: Event;
  line: string;
  listener: Listener;
  /** It may have landed, so it must not change any more. */
  tried: boolean;
}

export class Backlog {
  /** How many events wait or are in flight, polls aside. */
  pending = 0;

  readonly #capacity: number;
  readonly #queues = new Map<string, Entry[]>();
  // A session is in one request at most, which keeps its events in order.
  readonly #inFlight = new Set<string>();
  readonly #sizes = { usage: 0, other: 0 };

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** Whether some session has events and is in no request. */
  get ready(): boolean {
    return this.#queues.size > this.#inFlight.size;
  }

  /** Queues an event, and returns whether there was room. There always is for usage. */
  add(event: Event, listener: Listener): boolean {
    const queue = this.#queues.get(event.session_id) ?? [];
    if (event.type === "usage") {
      if (this.#sizes.usage > MAX_SIZE && this.#merge(queue, event)) {
        queueMicrotask(() => listener("refused")); // it has no reply of its own to wait for
        return true;
      }
    } else if (!isPoll(event) && (this.pending >= this.#capacity || this.#sizes.other > MAX_SIZE)) {
      return false;
    }
    const entry = { event, line: encode(event), listener, tried: false };
    queue.push(entry);
    this.#queues.set(event.session_id, queue);
    this.#count(entry, 1);
    return true;
  }

  /** Returns the next events to send. They stay here until `settle`. */
  take(): Entry[] {
    const batch: Entry[] = [];
    let size = 0;
    for (const [sessionId, queue] of this.#queues) {
      if (this.#inFlight.has(sessionId)) {
        continue;
      }
      this.#inFlight.add(sessionId);
      for (const entry of queue.slice(0, BATCH_PER_SESSION)) {
        entry.tried = true;
        batch.push(entry);
        size += entry.line.length;
        if (size > BATCH_SIZE || batch.length === BATCH_EVENTS) {
          return batch;
        }
      }
    }
    return batch;
  }

  /** Ends a batch's flight. The entries that are not done go out again, after other sessions'. */
  settle(batch: Entry[], isDone: (entry: Entry) => boolean): void {
    const done = new Set(batch.filter(isDone));
    for (const entry of done) {
      this.#count(entry, -1);
    }
    for (const sessionId of new Set(batch.map((entry) => entry.event.session_id))) {
      const queue = this.#queues.get(sessionId) ?? [];
      const head = queue.splice(0, BATCH_PER_SESSION);
      queue.unshift(...head.filter((entry) => !done.has(entry)));
      this.#inFlight.delete(sessionId);
      this.#queues.delete(sessionId);
      if (queue.length > 0) {
        this.#queues.set(sessionId, queue);
      }
    }
  }

  #count(entry: Entry, sign: 1 | -1): void {
    if (!isPoll(entry.event)) {
      this.pending += sign;
      this.#sizes[entry.event.type === "usage" ? "usage" : "other"] += sign * entry.line.length;
    }
  }

  /** Adds usage to the session's latest of the same kind. The sum is priced at its mean prompt. */
  #merge(queue: Entry[], event: Event): boolean {
    const like = queue.findLast((entry) => !entry.tried && KIND.every((name) => entry.event[name] === event[name]));
    if (!like || carries(like.event) !== carries(event)) {
      return false;
    }
    const total: Event = { ...like.event, id: newId(), response_id: "", await: false, estimated: true };
    for (const name of FIGURES) {
      total[name] = sum(like.event[name], event[name]);
    }
    total.requests = sum(like.event.requests ?? 1, 1);
    this.#count(like, -1);
    like.event = total;
    like.line = encode(total);
    this.#count(like, 1);
    return true;
  }
}

const KIND = ["type", "key_id", "agent_id", "provider", "model", "service_tier", "byok"];
const FIGURES = [
  "usage",
  "input_tokens",
  "output_tokens",
  "cache_read_tokens",
  "cache_write_tokens",
  "web_searches",
  "file_searches",
  "cost_usd",
  "upstream_cost_usd",
];

/** Names the figures that an event has. A cost and a count of tokens cannot be added. */
function carries(event: Event): string {
  return ["usage", "cost_usd"].filter((name) => event[name] !== undefined).join();
}

function sum(a: unknown, b: unknown): unknown {
  if (typeof a === "number" && typeof b === "number") {
    return a + b;
  }
  if (!isRecord(a) || !isRecord(b)) {
    return a ?? b;
  }
  const members = Object.keys({ ...a, ...b }).map((name) => [name, sum(a[name], b[name])]);
  return Array.isArray(a) ? members.map(([, value]) => value) : Object.fromEntries(members);
}
