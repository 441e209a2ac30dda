import type { Listener } from "./backlog.js";
import { type Command, Unavailable } from "./commands.js";
import { type Event, type Fields, isPoll, newId } from "./event.js";
import type { Link } from "./link.js";
import { Standing, type Subject } from "./standing.js";
import { type Timer, unref } from "./timers.js";

// An observe comes moments after the event that causes it; an operator's stop may come at any time.
const POLL_INTERVALS_MS = [50, 200, 1000];
const POLL_FOR_MS = 30_000;
// An older reply means that polling has ended, or that the process was frozen.
const FRESH_FOR_MS = 2500;

/** The answer to an awaited event, or undefined if none came. */
export type Answer = Promise<Command | undefined>;

/** One agent's traffic: it reports events, and keeps its standing current by polling while the agent is active. */
export class Channel {
  readonly link: Link;
  readonly subject: Subject;
  readonly standing: Standing;

  readonly #idPrefix = `${newId()}-`;
  #serial = 0;
  #heardAt = -Infinity;
  #unknown = false;
  // The events whose reply is still to come.
  #outstanding = 0;
  #waiters = new Set<() => void>();
  #poller: Timer | undefined;

  constructor(link: Link, subject: Subject) {
    this.link = link;
    this.subject = subject;
    this.standing = new Standing(subject, this.#idPrefix);
  }

  newId(): string {
    return `${this.#idPrefix}${++this.#serial}`;
  }

  /** Queues an event. It returns an answer only if it was to ask, and one can be expected. */
  emit(fields: Fields & { type: string }, ask = false): Answer | undefined {
    const awaited = ask && (this.link.settings.failClosed || !this.link.failure);
    const answer = this.#send({ ...fields, await: awaited });
    this.#schedulePoll(0, Date.now() + POLL_FOR_MS);
    return awaited ? answer : undefined;
  }

  /** Waits for an answer, for no longer than the settings allow. */
  async wait(answer: Answer): Answer {
    const command = await this.link.expect(this.link.settings.awaitTimeoutMs, answer);
    if (!command) {
      this.link.counts.unanswered++;
    }
    return command;
  }

  /** Makes the next `catchUp` wait for a reply. */
  distrust(): void {
    this.#heardAt = -Infinity;
  }

  /** Whether to ask about a call of a tool. After a long model call, the last reply is too old to say. */
  mayBePaused(tool: string): boolean {
    const outdated = this.#heardAt > -Infinity && this.#stale;
    return outdated || this.standing.pauses(tool);
  }

  /** Stops polling until the next event. */
  rest(): void {
    clearTimeout(this.#poller);
  }

  /** Waits for a reply, unless a recent one has said what is in force or doomstop is known to be down. */
  async catchUp(): Promise<void> {
    const { startTimeoutMs } = this.link.settings;
    if (this.#stale && !this.link.failure && !(await this.#nextOutcome(startTimeoutMs)) && startTimeoutMs > 0) {
      this.link.fail(`no reply within ${startTimeoutMs} ms`);
    }
  }

  /** Waits for this agent's events to be delivered, unless doomstop is down or slow. */
  async drain(): Promise<void> {
    const deadline = Date.now() + this.link.settings.startTimeoutMs;
    while (this.#outstanding > 0 && !this.link.failure && !this.link.closed && Date.now() < deadline) {
      await this.#nextOutcome(deadline - Date.now());
    }
  }

  /** Throws Unavailable unless doomstop can be asked. One lost connection gets as long to mend as an answer would. */
  async demandContact(): Promise<void> {
    if (this.#trouble) {
      this.link.sendNow();
      await this.#nextOutcome(this.link.settings.awaitTimeoutMs);
    }
    if (this.#trouble) {
      throw new Unavailable(this.#trouble);
    }
  }

  get #stale(): boolean {
    return Date.now() - this.#heardAt > FRESH_FOR_MS;
  }

  get #trouble(): string {
    return this.link.failure || (this.#stale || this.#unknown ? "the stops in force are not known" : "");
  }

  /** Waits for the end of an attempt to deliver one of this agent's events, and returns whether it came in time. */
  async #nextOutcome(timeoutMs: number): Promise<boolean> {
    if (this.link.closed) {
      return true;
    }
    let waiter = (): void => {};
    const outcome = new Promise<boolean>((resolve) => {
      waiter = () => resolve(true);
    });
    this.#waiters.add(waiter);
    this.#poll();
    const came = await this.link.expect(timeoutMs, outcome);
    this.#waiters.delete(waiter);
    return came ?? false;
  }

  #poll(): void {
    if (this.#outstanding === 0) {
      this.#send({ type: "ping" });
    }
  }

  #schedulePoll(round: number, until: number): void {
    clearTimeout(this.#poller);
    const now = Date.now();
    if (now > until || this.link.closed) {
      return;
    }
    // On a common beat, so that the polls of many sessions share requests.
    const interval = POLL_INTERVALS_MS[round] ?? 1000;
    const poll = (): void => {
      this.#poll();
      this.#schedulePoll(round + 1, until);
    };
    this.#poller = unref(setTimeout(poll, interval - (now % interval)));
  }

  #send(fields: Fields & { type: string }): Answer | undefined {
    const { sessionId, keyId, agentId, turn } = this.subject;
    const event: Event = {
      id: this.newId(),
      ...fields,
      time: Date.now(),
      tenant: this.link.settings.tenant,
      key_id: keyId,
      session_id: sessionId,
      agent_id: agentId,
      turn_id: turn.id,
    };
    let resolve: (answer?: Command) => void = () => {};
    const answer: Answer = new Promise((settle) => {
      resolve = settle;
    });
    const listener: Listener = (outcome) => {
      if (outcome !== "failed" || isPoll(event)) {
        this.#outstanding--;
      }
      if (typeof outcome === "object") {
        this.#heardAt = Date.now();
        this.#unknown = outcome.unknown;
        this.standing.update(outcome.commands);
        resolve(outcome.commands.findLast((command) => command.event_id === event.id));
      } else if (outcome === "refused" || !this.link.settings.failClosed) {
        resolve();
      }
      for (const waiter of this.#waiters) {
        waiter();
      }
    };
    if (!this.link.send(event, listener)) {
      return undefined;
    }
    this.#outstanding++;
    return answer;
  }
}
