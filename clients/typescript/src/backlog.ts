/** The events that wait to be sent, in each session's order and within a bounded memory. */

import type { Command } from "./commands.js";
import { type Event, encode, isPoll } from "./event.js";
import { MERGES, type Merge, mergeUsage } from "./merge.js";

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
  serial: number;
  event: Event;
  line: string;
  listener: Listener;
  /** It may have landed, so it must not change any more. */
  tried: boolean;
}

export class Backlog {
  /** How many events wait or are in flight, polls aside. */
  pending = 0;
  /** Numbers the events as they come. */
  serial = 0;

  readonly #capacity: number;
  // Usage has as much room again, so that nothing else can crowd it out. Sizes count UTF-16 units.
  readonly #maxSize: number;
  readonly #queues = new Map<string, Entry[]>();
  // A session is in one request at most, which keeps its events in order.
  readonly #inFlight = new Set<string>();
  readonly #sizes = { usage: 0, other: 0 };
  #mergeAt: number;

  constructor(capacity: number, maxSize: number) {
    this.#capacity = capacity;
    this.#maxSize = maxSize;
    this.#mergeAt = maxSize;
  }

  /** Whether some session has events and is in no request. */
  get ready(): boolean {
    return this.#queues.size > this.#inFlight.size;
  }

  /** Whether an event up to a serial, polls aside, is still here. */
  holds(serial: number): boolean {
    for (const queue of this.#queues.values()) {
      const oldest = queue.find((entry) => !isPoll(entry.event));
      if (oldest && oldest.serial <= serial) {
        return true;
      }
    }
    return false;
  }

  /** Queues an event, and returns whether there was room. There always is for usage. */
  add(event: Event, listener: Listener): boolean {
    const full = this.pending >= this.#capacity || this.#sizes.other > this.#maxSize;
    if (full && event.type !== "usage" && !isPoll(event)) {
      return false;
    }
    if (this.#sizes.usage > this.#mergeAt) {
      for (const merge of MERGES) {
        if (this.#sizes.usage > this.#maxSize / 2) {
          this.#merge(merge);
        }
      }
      this.#mergeAt = Math.max(this.#maxSize, 2 * this.#sizes.usage);
    }
    this.#push({ serial: ++this.serial, event, line: encode(event), listener, tried: false });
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

  #push(entry: Entry): void {
    const queue = this.#queues.get(entry.event.session_id) ?? [];
    queue.push(entry);
    this.#queues.set(entry.event.session_id, queue);
    this.#count(entry, 1);
  }

  #count(entry: Entry, sign: 1 | -1): void {
    if (!isPoll(entry.event)) {
      this.pending += sign;
      this.#sizes[entry.event.type === "usage" ? "usage" : "other"] += sign * entry.line.length;
    }
  }

  /** Makes room by summing the usage that cannot have landed yet. */
  #merge(merge: Merge): void {
    const isFree = (entry: Entry): boolean => entry.event.type === "usage" && !entry.tried;
    const entries = [...this.#queues.values()].flat().sort((a, b) => a.serial - b.serial);
    const free = entries.filter(isFree);
    const merged = mergeUsage(
      free.map((entry) => entry.event),
      merge,
    );
    const replacements = new Map(free.map((entry, i) => [entry, merged[i]]));

    this.#queues.clear();
    for (const entry of entries) {
      this.#count(entry, -1);
      const event = replacements.has(entry) ? replacements.get(entry) : entry.event;
      if (event === entry.event) {
        this.#push(entry);
        continue;
      }
      queueMicrotask(() => entry.listener("refused"));
      if (event) {
        this.#push({ ...entry, event, line: encode(event), listener: () => {} });
      }
    }
  }
}
