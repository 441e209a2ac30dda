/**
 * A client's connection to the HTTP API. It only posts events, and reads commands from the replies.
 * An open stream would keep Node from exiting, and a serverless function cannot hold one.
 */

import { Backlog, type Entry, type Listener, type Reply } from "./backlog.js";
import { type Command, forAccount } from "./commands.js";
import { type Event, isPoll } from "./event.js";
import { type Body, describe, post, Throttled } from "./post.js";
import type { Settings } from "./settings.js";
import { type Timer, unref, within } from "./timers.js";

// More than one, so that a session's wait for an answer does not hold up the others' events.
const MAX_REQUESTS = 4;
// How often a wait may start again.
const MAX_ROUNDS = 8;
// How long after its last event a process stays alive to try again.
const LINGER_MS = 5000;
// How long a flush still reports a turn that was held back.
const HOLD_MS = 30_000;
const FIRST_PAUSE_MS = 50;
const LAST_PAUSE_MS = 2000;

/** Counts of events. */
export interface Stats {
  pending: number;
  delivered: number;
  /** They found the buffer full, were refused, or were still waiting at close. */
  dropped: number;
  awaited: number;
  /** They were waited for in vain. */
  unanswered: number;
}

export class Link {
  readonly settings: Settings;
  readonly counts = { delivered: 0, dropped: 0, awaited: 0, unanswered: 0 };
  /** Why events are not getting through, or "". */
  failure = "";
  closed = false;

  #backlog: Backlog;
  readonly #requests = new Set<AbortController>();
  // Each is called after every attempt, until its flush is over.
  readonly #flushes = new Set<() => void>();
  readonly #held = new Set<() => void>();
  #starter: Timer | undefined;
  #senders = 0;
  #replies = 0;
  readonly #warned = new Set<string>();
  #lastEventAt = 0;
  #warnAt = 0;
  // From Retry-After. Nothing is sent before it, however urgent.
  #notBefore = 0;
  #endPause = (): void => {};

  constructor(settings: Settings) {
    this.settings = settings;
    this.#backlog = new Backlog(settings.buffer, settings.bufferBytes);
  }

  get stats(): Stats {
    return { pending: this.#backlog.pending, ...this.counts };
  }

  warnOnce(message: string): void {
    if (!this.#warned.has(message)) {
      this.#warned.add(message);
      this.settings.warn(message);
    }
  }

  /** Queues an event, and returns whether there was room. */
  send(event: Event, listener: Listener): boolean {
    const queued = !this.closed && this.#backlog.add(event, listener);
    if (!isPoll(event)) {
      this.#lastEventAt = Date.now();
      this.counts.awaited += Number(queued && event.await === true);
      if (!queued) {
        this.counts.dropped++;
        this.warnOnce("events are being dropped, as the buffer is full or the client closed; stats counts them");
      }
    }
    // What is queued in one turn of the event loop shares a request.
    this.#starter ??= setTimeout(() => this.#startSender(), 0);
    return queued;
  }

  /**
   * Waits for what a reply will bring. The time starts again while other replies keep coming, because
   * the event is then only queued behind them: a busy process must not go unguarded.
   */
  async expect<T>(timeoutMs: number, promise: Promise<T>): Promise<T | undefined> {
    const settled = promise.then((value) => ({ value }));
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const replies = this.#replies;
      // After a blocked event loop, timers fire before the replies that came meanwhile are read.
      const result = (await within(timeoutMs, settled)) ?? (await within(0, settled));
      if (result || this.#replies === replies) {
        return result?.value;
      }
    }
    return undefined;
  }

  /** Has a flush call a function first, which queues an event that was held back. */
  hold(release: () => void): void {
    this.#held.add(release);
    unref(setTimeout(() => this.#held.delete(release), HOLD_MS));
  }

  #releaseAll(): void {
    for (const release of this.#held) {
      release();
    }
    this.#held.clear();
  }

  /** Tries again now, if a failed attempt is waiting for its turn. */
  sendNow(): void {
    this.#endPause();
  }

  /** Waits until the events so far have left, and returns whether they have. */
  async flush(timeoutMs: number): Promise<boolean> {
    this.#releaseAll();
    const backlog = this.#backlog;
    const { serial } = backlog;
    let check = (): void => {};
    const flushed = new Promise<void>((resolve) => {
      check = () => {
        if (!backlog.holds(serial)) {
          resolve();
        }
      };
    });
    this.#flushes.add(check);
    this.sendNow();
    check();
    await within(timeoutMs, flushed);
    this.#flushes.delete(check);
    return !backlog.holds(serial);
  }

  async close(timeoutMs: number): Promise<void> {
    this.#releaseAll();
    this.closed = true;
    await this.flush(timeoutMs);
    const left = this.#backlog.pending;
    if (left > 0) {
      this.settings.warn(`${left} events were dropped at close: ${this.failure || "no time was left"}`);
    }
    this.counts.dropped += left;
    this.#backlog = new Backlog(0, this.settings.bufferBytes);
    for (const request of this.#requests) {
      request.abort();
    }
    this.sendNow();
  }

  #startSender(): void {
    this.#starter = undefined;
    if (this.#backlog.ready && this.#senders < (this.failure ? 1 : MAX_REQUESTS)) {
      void this.#runSender();
    }
  }

  /** Sends until nothing is ready. In an outage one sender stays, with pauses that grow. */
  async #runSender(): Promise<void> {
    this.#senders++;
    let pauseMs = FIRST_PAUSE_MS;
    while (this.#backlog.ready) {
      if (Date.now() < this.#notBefore) {
        if (this.#senders > 1) {
          break;
        }
        await this.#pause(this.#notBefore - Date.now());
        continue;
      }
      if (await this.#attempt()) {
        pauseMs = FIRST_PAUSE_MS;
        continue;
      }
      if (this.#senders > 1 || !this.#backlog.ready) {
        break;
      }
      await this.#pause(pauseMs * (0.5 + Math.random()));
      pauseMs = Math.min(LAST_PAUSE_MS, pauseMs * 1.5);
    }
    this.#senders--;
  }

  #pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      if (Date.now() + ms > this.#lastEventAt + LINGER_MS) {
        unref(timer);
      }
      this.#endPause = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  /** Sends one batch, and returns whether it is done with. */
  async #attempt(): Promise<boolean> {
    const backlog = this.#backlog;
    const batch = backlog.take();
    const request = new AbortController();
    this.#requests.add(request);
    const lines = batch.map((entry) => entry.line);
    const body = await post(this.settings, lines, request).catch((error: unknown) => {
      if (error instanceof Throttled) {
        this.#notBefore = Date.now() + error.retryAfterMs;
      }
      return describe(error);
    });
    this.#requests.delete(request);
    if (backlog !== this.#backlog) {
      return true; // close has dropped it
    }
    const failed = typeof body === "string";
    backlog.settle(batch, (entry) => !failed || isPoll(entry.event));
    if (failed) {
      this.fail(body);
      for (const entry of batch) {
        entry.listener("failed");
      }
    } else {
      this.#succeed(batch, body);
    }
    for (const check of this.#flushes) {
      check();
    }
    return !failed;
  }

  /** Notes that events are not getting through, so that sessions stop waiting. The next reply ends that. */
  fail(cause: string): void {
    if (!this.failure) {
      this.#warnAt = Date.now() + 1000; // one lost connection is no outage
    }
    this.failure = cause;
    if (Date.now() >= this.#warnAt) {
      this.settings.warn(`cannot send events, and will keep trying: ${cause}`);
      this.#warnAt = Date.now() + 60_000;
    }
  }

  #succeed(batch: Entry[], body: Body): void {
    this.failure = "";
    this.#replies++;
    const rejected = new Set(body.rejected?.map(({ index }) => index));
    if (rejected.size > 0) {
      this.settings.warn(`${rejected.size} events were refused and are dropped: ${body.error}`);
    }
    for (const [index, { event, listener }] of batch.entries()) {
      listener(rejected.has(index) ? "refused" : replyFor(event.session_id, body));
      if (!isPoll(event)) {
        this.counts[rejected.has(index) ? "dropped" : "delivered"]++;
      }
    }
  }
}

function replyFor(sessionId: string, body: Body): Reply {
  const applies = (c: Command): boolean => forAccount(c) || c.scope === "tool" || c.session_id === sessionId;
  return {
    commands: body.commands?.filter(applies) ?? [],
    unknown: body.unknown?.includes(sessionId) ?? false,
  };
}
